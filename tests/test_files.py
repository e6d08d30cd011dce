"""A file appears whole or not at all."""

import os

import pytest

from skactive._utils import draft_of


@pytest.fixture
def path(tmp_path):
    (tmp_path / "kept.txt").write_text("old")
    return tmp_path / "kept.txt"


def write(path, text, meanwhile=lambda: None):
    with draft_of(path) as draft:
        draft.write_text(text)
        meanwhile()


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failure_half_way_leaves_the_earlier_file(path, failure):
    def fail():
        raise failure

    with pytest.raises(failure):
        write(path, "ne", fail)
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["kept.txt", "new.txt"])
def test_what_someone_saves_meanwhile_is_kept(path, name):
    target = path.with_name(name)
    with pytest.raises(FileExistsError, match="changed by someone else"):
        write(target, "new", lambda: target.write_text("answers"))
    assert target.read_text() == "answers"


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_links_and_permissions_stay(path):
    path.chmod(0o600)
    (link := path.with_name("link.txt")).symlink_to(path)
    write(link, "new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )
