import pytest

from tests.cli.commands import Shell


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    pytest.importorskip("rispy")
    monkeypatch.chdir(tmp_path)
    return Shell(capsys, monkeypatch)
