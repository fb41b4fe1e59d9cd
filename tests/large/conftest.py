import pytest

from sklearn_sparse._engines.large import size
from sklearn_sparse._learner import parameters


@pytest.fixture
def early(monkeypatch):
    """Dictionaries count as large from 65 atoms on, which keeps tests quick."""
    monkeypatch.setattr(size, "MAX_SMALL_ATOMS", 64)
    monkeypatch.setattr(parameters, "_LARGE_BATCH", 512)
