import pytest


@pytest.fixture(scope="session")
def transformers():
    pytest.importorskip("sentence_transformers")
    return pytest.importorskip("transformers")
