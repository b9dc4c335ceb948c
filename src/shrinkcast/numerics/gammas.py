"""Differences of gamma functions, and beta quantiles, for shapes of any size."""

from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import betainccinv, betaincinv, digamma, gammaln

from shrinkcast.numerics.arrays import Floats

LARGE = 200.0
"""From here Stirling's series, to the terms kept, is right to 1e-9."""
WIDEST_FITTED = 2.0
DEGREES = (24, 18)
FIT_TOLERANCE = 1e-6


def log_rising(a: Floats, k: Floats) -> Floats:
    """log Γ(a + k) − log Γ(a), which keeps its digits when a dwarfs k.

    >>> float(np.exp(log_rising(np.array(1e15), np.array(2.0))) / 1e30).__round__(12)
    1.0
    """
    if a.max(initial=0) < 1e5:
        return gammaln(a + k) - gammaln(a)
    a, k = np.broadcast_arrays(a, k)
    top = a + k
    rise = (top - 0.5) * np.log1p(k / a) + k * (np.log(a) - 1 - 1 / (12 * a * top))
    if (small := a < LARGE).any():
        rise[small] = gammaln(top[small]) - gammaln(a[small])
    return rise


def digamma_rise(a: Floats, k: Floats) -> Floats:
    """ψ(a + k) − ψ(a), the derivative of `log_rising` in a."""
    if a.min() < 8 and a.max() < 1e5:
        return digamma(a + k) - digamma(a)
    top = a + k
    first, last = 1 / a, 1 / top
    series = 0.5 + (first + last) * (1 / 12 - (first * first + last * last) / 120)
    ratio = k * first
    rise = np.log1p(ratio) + ratio * last * series
    if (small := a < 8).any():
        rise[small] = digamma(top[small]) - digamma(a[small])
    return rise


def log_odds_quantile(a: Floats, b: Floats, q: Floats | float) -> Floats:
    """The q-quantile of log(X/(1 − X)), for X ~ Beta(a, b).

    In units of s = √(1/a + 1/b) from log(a/b), it is a smooth function of s and the mean. So
    for one q a polynomial serves every shape, some thirty times faster than inverting the cdf.

    >>> float(log_odds_quantile(np.ones(1), np.ones(1), 0.75)[0] / np.log(3)).__round__(5)
    1.0
    """
    fitted = _polynomial(float(np.min(q))) if np.min(q) == np.max(q) else None
    if fitted is None:
        return _inverted(a, b, q)
    width = np.sqrt(1 / a + 1 / b)
    across = _basis(np.minimum(width.ravel() * (2 / WIDEST_FITTED) - 1, 1), DEGREES[0])
    down = _basis(((a - b) / (a + b)).ravel(), DEGREES[1])
    found = np.log(a / b) + width * np.einsum("jn,jn->n", fitted @ across, down).reshape(a.shape)
    if (wide := width > WIDEST_FITTED).any():
        found[wide] = _inverted(a[wide], b[wide], np.min(q))
    return found


def _inverted(a: Floats, b: Floats, q: Floats | float) -> Floats:
    """The smaller of X and 1 − X is the one whose digits count."""
    a, b, q = np.broadcast_arrays(a, b, q)
    x = betaincinv(a, b, q)
    rest, high = 1 - x, x > 0.99
    rest[high] = betainccinv(b[high], a[high], q[high])
    with np.errstate(divide="ignore"):
        return np.log(x) - np.log(rest)


def _basis(x: Floats, count: int) -> Floats:
    return chebyshev.chebvander(x, count - 1).T


@lru_cache(maxsize=256)
def _polynomial(q: float) -> Floats | None:
    """Chebyshev coefficients, or None if they have not died away, as for an extreme q."""
    if not 1e-12 < q < 1 - 1e-12:
        return None
    across, down = map(chebyshev.chebpts1, DEGREES)
    width, mean = (across + 1) * WIDEST_FITTED / 2, (down[:, None] + 1) / 2
    a, b = 1 / (width**2 * (1 - mean)), 1 / (width**2 * mean)
    standard = (_inverted(a, b, q) - np.log(a / b)) / width
    fitted = np.linalg.inv(_basis(down, DEGREES[1])).T @ standard
    fitted = fitted @ np.linalg.inv(_basis(across, DEGREES[0]))
    last = max(np.abs(fitted[-1]).max(), np.abs(fitted[:, -1]).max())
    return fitted if last < FIT_TOLERANCE else None
