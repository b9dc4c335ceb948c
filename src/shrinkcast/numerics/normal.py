"""The standard normal distribution, to the precision of its argument."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr

MILLS_SCALE = 4.25
MILLS = (
    *(-0.063445091, 0.206412899, -0.140206066, 0.175344997),
    *(0.0376559507, 0.0974996889, 0.0928159589, 0.0939216035),
)
"""A minimax fit of Φ(−z) exp(z²/2) by falling powers of 4.25/(4.25 + z), for 0 ≤ z ≤ 14."""
FURTHEST = {4: 11.0, 8: 40.0}
"""For 4 and 8 bytes, a z whose tail is negligible. Further out it underflows, which is slow."""


def cdf(z: NDArray[Any], height: NDArray[Any] | None = None) -> NDArray[Any]:
    """Φ(z). In single precision it is five times as quick, and more so given `bell(z)`.

    >>> z = np.linspace(-12, 5, 100)
    >>> bool(np.allclose(cdf(z.astype(np.float32)), ndtr(z), rtol=2e-5, atol=2e-7))
    True
    """
    if z.dtype != np.float32:
        return ndtr(z)
    tail = _mills(z)
    tail *= bell(z) if height is None else height
    return np.abs(np.subtract(z > 0, tail, out=tail), out=tail)


def log_cdf(z: NDArray[Any]) -> NDArray[Any]:
    """log Φ(z), which does not underflow.

    >>> z = np.linspace(-30, 5, 100)
    >>> bool(np.allclose(log_cdf(z.astype(np.float32)), log_ndtr(z), rtol=1e-6, atol=2e-6))
    True
    """
    if z.dtype != np.float32:
        return log_ndtr(z)
    logs, above = np.log(_mills(z)) - z * z / 2, z > 0
    logs[above] = np.log1p(-np.exp(logs[above]))
    return logs


def _mills(z: NDArray[Any]) -> NDArray[Any]:
    """Φ(−|z|) exp(z²/2)."""
    t = np.abs(z)
    t += MILLS_SCALE
    np.divide(MILLS_SCALE, t, out=t)
    ratio = t * MILLS[0]
    for coefficient in MILLS[1:]:
        ratio += coefficient
        ratio *= t
    return ratio


def bell(z: NDArray[Any]) -> NDArray[Any]:
    """exp(−z²/2)."""
    exponent = z * z
    exponent *= -0.5
    if z.dtype != np.float32:
        np.maximum(exponent, -690, out=exponent)  # underflow is slow in double precision
    return np.exp(exponent, out=exponent)
