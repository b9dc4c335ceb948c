"""Samples of rows that are the same on every run, however a table is cut into chunks."""

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints


def hash_uniform(rows: Ints) -> Floats:
    """A number in [0, 1) for each row number. Those with the lowest make a random sample.

    The numbers are a multiply-and-shift hash, so that no pattern in the rows lines up with them.

    >>> round(float(np.mean(hash_uniform(np.arange(100_000)) < 0.3)), 2)
    0.3
    """
    mixed = rows.astype(np.uint64) + np.uint64(1)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed ^= mixed >> np.uint64(30)
        mixed *= np.uint64(multiplier)
    return mixed / 2.0**64


def hash_pairs(first: Floats, second: Floats) -> Floats:
    """A number in [0, 1) for each pair of whole numbers."""
    return hash_uniform((first + 2.0**52 * hash_uniform(second.astype(np.intp))).astype(np.intp))
