"""Costly functions of a squared distance, evaluated at many points from a few."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from shrinkcast.numerics.arrays import Floats

DEGREES = (48, 144, 432)
POINTS_AT_ONCE = 500


def smoothly(functions: Callable[[Floats], Floats], r2: Floats, v: float) -> Floats:
    """`functions` at r2, as (functions, *r2.shape). They must be smooth in log(r² + v).

    A Chebyshev series is used if its last terms vanish, and otherwise every point is evaluated.

    >>> r2 = np.linspace(0, 50, 1000)
    >>> bool(np.allclose(smoothly(lambda r2: 1 / (3 + r2[None]), r2, 1), 1 / (3 + r2), 1e-11, 0))
    True
    """
    wanted = np.log(r2.ravel() + v)
    low, width = wanted.min(), np.ptp(wanted)

    def on_unit_interval(at: Floats) -> Any:
        return functions(np.exp(low + width * (at + 1) / 2) - v).T

    for degree in DEGREES:
        if 2 * degree > r2.size or width == 0:
            break
        series: Any = chebyshev.chebinterpolate(on_unit_interval, degree)
        if (np.abs(series[-4:]) < 1e-13 * np.maximum(np.abs(series).max(axis=0), 10)).all():
            values: Any = chebyshev.chebval(2 * (wanted - low) / width - 1, series)
            return values.reshape(-1, *r2.shape)
    parts = np.array_split(r2.ravel(), r2.size // POINTS_AT_ONCE + 1)
    return np.hstack([functions(part) for part in parts]).reshape(-1, *r2.shape)
