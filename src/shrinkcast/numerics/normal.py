"""The standard normal distribution, to the precision of its argument."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

MILLS_SCALE = 4.5
MILLS = (0.24453773, -0.20954660, 0.25725625, 0.019460328, 0.10052000, 0.087779990)
"""A least-squares fit of Φ(−z) exp(z²/2) by falling powers of 4.5/(4.5 + z), for 0 ≤ z ≤ 14."""


def cdf(z: NDArray[Any]) -> NDArray[Any]:
    """Φ(z). In single precision it is within 2e-5 of its size, and far quicker.

    >>> z = np.linspace(-12, 5, 100)
    >>> bool(np.allclose(cdf(z.astype(np.float32)), ndtr(z), rtol=3e-5, atol=0))
    True
    """
    if z.dtype != np.float32:
        return ndtr(z)
    t = np.abs(z)
    t += MILLS_SCALE
    np.divide(MILLS_SCALE, t, out=t)
    tail = t * MILLS[0]
    for coefficient in MILLS[1:]:
        tail += coefficient
        tail *= t
    tail *= bell(z)
    return np.abs(np.subtract(z > 0, tail, out=tail), out=tail)


def bell(z: NDArray[Any]) -> NDArray[Any]:
    """exp(−z²/2)."""
    exponent = z * z
    exponent *= -0.5
    if z.dtype != np.float32:
        np.maximum(exponent, -690, out=exponent)  # underflow is slow in double precision
    return np.exp(exponent, out=exponent)
