import pytest

from sklearn_sparse._features import held_out


@pytest.fixture
def one_fold(monkeypatch):
    """A small table is cross-validated, which only slows down a test that is not of accuracy."""
    monkeypatch.setattr(held_out, "_ENOUGH_HELD_OUT", 1)
