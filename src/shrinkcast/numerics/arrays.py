"""Array types and indices shared by the whole package."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]


@cache
def triangle(size: int) -> tuple[Ints, Ints, Ints]:
    """The rows and columns of an upper triangle, and where each entry of the square is in it."""
    rows, columns = np.triu_indices(size)
    place = np.empty((size, size), dtype=np.intp)
    place[rows, columns] = place[columns, rows] = np.arange(rows.size)
    return rows, columns, place
