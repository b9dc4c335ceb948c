"""Gamma functions and densities, and beta quantiles, for shapes of any size."""

from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import betainc, betainccinv, betaincinv, digamma, gammaln, logit

from shrinkcast.numerics.arrays import Floats

LARGE = 200.0
"""From here Stirling's series, to the terms kept, is right to 1e-9."""
CANCELLING = 1e5
"""From here a difference of two log gammas is not."""
WIDEST_FITTED = 2.0
DEGREES = (24, 18)
FIT_TOLERANCE = 1e-6


def log_rising(a: Floats, k: Floats) -> Floats:
    """log Γ(a + k) − log Γ(a), which keeps its digits when a dwarfs k.

    >>> float(np.exp(log_rising(np.array(1e15), np.array(2.0))) / 1e30).__round__(12)
    1.0
    """
    small = a < LARGE
    if 3 * np.count_nonzero(small) < small.size:
        rise, redone, other = _by_stirling(a, k), small, _by_gammaln
    else:
        rise, redone, other = _by_gammaln(a, k), a > CANCELLING, _by_stirling
    if redone.any():
        a, k, redone = np.broadcast_arrays(a, k, redone)
        rise[redone] = other(a[redone], k[redone])
    return rise


def _by_gammaln(a: Floats, k: Floats) -> Floats:
    return np.asarray(gammaln(a + k) - gammaln(a))


def _by_stirling(a: Floats, k: Floats) -> Floats:
    top = a + k
    return np.asarray((top - 0.5) * np.log1p(k / a) + k * (np.log(a) - 1 - 1 / (12 * a * top)))


def log_gamma_bell(a: Floats, t: Floats | float) -> Floats:
    """The log density of log T at log t, where T is a gamma of shape a and mean 1."""
    stirling = np.log(a / (2 * np.pi)) / 2 - 1 / (12 * a)
    peak = np.where(a < LARGE, a * (np.log(a) - 1) - gammaln(a), stirling)
    with np.errstate(divide="ignore"):
        return peak + a * (np.log(t) - (t - 1))


def digamma_rise(a: Floats, k: Floats) -> Floats:
    """ψ(a + k) − ψ(a), the derivative of `log_rising` in a."""
    if a.min() < 8 and a.max() < CANCELLING:
        return digamma(a + k) - digamma(a)
    top = a + k
    first, last = 1 / a, 1 / top
    series = 0.5 + (first + last) * (1 / 12 - (first * first + last * last) / 120)
    ratio = k * first
    rise = np.log1p(ratio) + ratio * last * series
    if (small := a < 8).any():
        a, small = np.broadcast_to(a, top.shape), np.broadcast_to(small, top.shape)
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
    """Solve for whichever of X and 1 − X is not near 1, where it would have no digits."""
    a, b, q = np.broadcast_arrays(a, b, q)
    high = betainc(a, b, 0.5) < q
    near = np.empty(a.shape)
    near[~high] = betaincinv(a[~high], b[~high], q[~high])
    near[high] = betainccinv(b[high], a[high], q[high])
    return np.where(high, -1, 1) * logit(near)


def _basis(x: Floats, count: int) -> Floats:
    """Chebyshev's polynomials, (count, x), made in place: twice as fast as `chebvander`."""
    basis, twice = np.empty((count, x.size)), 2 * x
    basis[0], basis[1] = 1, x
    for degree in range(2, count):
        np.multiply(twice, basis[degree - 1], out=basis[degree])
        basis[degree] -= basis[degree - 2]
    return basis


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
