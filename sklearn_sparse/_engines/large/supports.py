"""The engines that work on shortlists."""

import numpy as np

from ..interface import Engine

_BLOCK_ROWS = 512  # enough for a fast product, since each block reads all atoms again
_BLOCK_ENTRIES = 2**20


class SparseEngine(Engine):
    """An engine whose codes need never be dense."""

    @property
    def block_rows(self) -> int:
        return int(np.clip(_BLOCK_ENTRIES // self.problem.atoms.shape[1], 1, _BLOCK_ROWS))
