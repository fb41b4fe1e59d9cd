import pytest

from sklearn_sparse._engines.large import size


@pytest.fixture
def early(monkeypatch):
    """Dictionaries count as large from 65 atoms on, which keeps tests quick."""
    monkeypatch.setattr(size, "MAX_SMALL_ATOMS", 64)
