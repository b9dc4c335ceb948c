"""Array types and indices shared by the whole package."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

VALUES_A_CALL = 250_000
"""A NumPy call on this many lasts long enough for another thread to use the time. On many more it
would wait for memory."""

# Until glibc has seen one large block freed, it gives the system back every array of that size, and
# pays for fresh pages with the next. That can double the time of a calculation.
np.empty(2**24, np.uint8)


@cache
def triangle(size: int) -> tuple[Ints, Ints, Ints]:
    """The rows and columns of an upper triangle, and where each entry of the square is in it."""
    rows, columns = np.triu_indices(size)
    place = np.empty((size, size), dtype=np.intp)
    place[rows, columns] = place[columns, rows] = np.arange(rows.size)
    return rows, columns, place


@cache
def triangle_in_square(size: int) -> Ints:
    """Where the entries of the `triangle` are in a flattened square."""
    return np.ravel_multi_index(triangle(size)[:2], (size, size))


def inner(one: Floats, other: Floats) -> Floats:
    """The sum of their products over the first axis. The other axes broadcast."""
    return np.einsum("k...,k...->...", one, other)


def pairwise_products(columns: Floats, out: Floats | None = None) -> Floats:
    """The products of (..., q, rows) columns with each other, in the order of the `triangle`."""
    *leading, q, rows = columns.shape
    out = np.empty((*leading, q * (q + 1) // 2, rows), columns.dtype) if out is None else out
    for k, begin in enumerate(triangle(q)[2].diagonal().tolist()):
        into = out[..., begin : begin + q - k, :]
        np.multiply(columns[..., k : k + 1, :], columns[..., k:, :], out=into)
    return out
