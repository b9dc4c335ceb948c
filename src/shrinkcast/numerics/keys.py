"""Choosing among the rows that share a key."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkcast.numerics.arrays import Ints


def distinct_in_order(code: Ints) -> Ints:
    """The distinct codes, in order of first appearance."""
    return code[np.sort(np.unique(code, return_index=True)[1])]


def last_of_each(key: NDArray[Any], *by: NDArray[Any]) -> Ints:
    """For each key, ascending, the row that comes last when sorted `by`, as in `np.lexsort`."""
    order = np.lexsort((*by, key))
    return order[np.append(np.diff(key[order]) > 0, True)]
