"""Memory for results that are made piece by piece and kept."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Room = tuple[tuple[int, ...], DTypeLike]
"""The shape and the type of an array."""


def carved(rooms: list[Room]) -> list[NDArray[Any]]:
    """Arrays of zeros that share one allocation. A large one gets large pages, which cost the
    operating system far less than small ones, above all on several threads.

    >>> carved([((2,), float), ((1, 3), np.int8)])
    [array([0., 0.]), array([[0, 0, 0]], dtype=int8)]
    """
    sizes = [prod(shape) * np.dtype(kind).itemsize // 8 + 1 for shape, kind in rooms]
    whole, arrays = np.zeros(sum(sizes)), []
    for (shape, kind), size in zip(rooms, sizes, strict=True):
        arrays.append(whole[:size].view(kind)[: prod(shape)].reshape(shape))
        whole = whole[size:]
    return arrays
