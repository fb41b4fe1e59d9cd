"""Type names that the whole package shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Seed = int | np.random.RandomState | np.random.Generator | None
