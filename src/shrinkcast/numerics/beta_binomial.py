"""The beta-binomial distribution of Y successes in n trials, for any n.

Y ≤ y exactly when the rate, Beta(a, b), is below the (y + 1)th of n uniform numbers, which is
Beta(y + 1, n − y). So a tail is a comparison of two betas, or a 2 × 2 table of their shapes.
"""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import betainc, expit, gammaln, ndtr

from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.gammas import log_odds_quantile, log_rising

MOST_SUMMED = 512
QUADRATURE_POINTS = 14
TERMS_AT_ONCE = 100_000


def log_kernel(a: Floats, b: Floats, y: Floats, n: Floats) -> Floats:
    """The log pmf without its binomial coefficient."""
    return log_rising(a, y) + log_rising(b, n - y) - log_rising(a + b, n)


def log_pmf(a: Floats, b: Floats, y: Floats, n: Floats) -> Floats:
    """For whole y from 0 to n."""
    fewer = np.minimum(y, n - y)
    return log_kernel(a, b, y, n) + log_rising(n - fewer + 1, fewer) - gammaln(fewer + 1)


def lower_tail(a: Floats, b: Floats, y: Floats, n: Floats) -> Floats:
    """P(Y ≤ y), for whole y from 0 to n − 1: a sum near either end, and an integral between.

    >>> lower_tail(np.ones(2), np.ones(2), np.array([4, 1999.0]), np.array([9, 7999.0])).round(6)
    array([0.5 , 0.25])
    """
    a, b, y, n = np.broadcast_arrays(a, b, y, n)
    tail = np.empty(y.shape)
    low = y < MOST_SUMMED
    high = ~low & (n - y <= MOST_SUMMED)
    middle = ~low & ~high
    tail[low] = _sum_down(a[low], b[low], y[low], n[low])
    tail[high] = 1 - _sum_down(b[high], a[high], (n - y - 1)[high], n[high])
    if middle.any():
        tail[middle] = _compare(a[middle], b[middle], y[middle] + 1, (n - y)[middle])
    # Neither a complement nor the integral keeps a far tail's digits, but there terms fall fast.
    far = ~low & (tail < 1e-9)
    tail[far] = np.maximum(_sum_down(a[far], b[far], y[far], n[far]), (tail * middle)[far])
    return tail.clip(0, 1)


def _sum_down(a: Floats, b: Floats, y: Floats, n: Floats) -> Floats:
    """The pmf summed over y and up to MOST_SUMMED values below it."""
    total, order = np.empty(y.size), np.argsort(-y)
    begin = 0
    while begin < y.size:
        terms = int(min(y[order[begin]], MOST_SUMMED))
        part = order[begin : begin + TERMS_AT_ONCE // (terms + 10)]
        begin += part.size
        j = np.maximum(y[part] - np.arange(terms)[:, None], 0)
        rest = n[part] - j
        with np.errstate(divide="ignore"):
            steps = np.log(j * (b[part] + rest) / ((rest + 1) * (a[part] + np.maximum(j - 1, 0))))
        last = log_pmf(a[part], b[part], y[part], n[part])
        total[part] = np.exp(last) + np.exp(last + steps.cumsum(axis=0)).sum(axis=0)
    return total


def _compare(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """P(Beta(a, b) < Beta(c, d)): the wider one's cdf, averaged over the narrower one."""
    swap = 1 / a + 1 / b < 1 / c + 1 / d
    a, b, c, d = np.where(swap, [d, c, b, a], [a, b, c, d])
    points, weights = hermegauss(QUADRATURE_POINTS)
    cdfs = [betainc(a, b, expit(log_odds_quantile(c, d, q))) for q in ndtr(points)]
    return weights @ np.array(cdfs) / weights.sum()


def saddlepoint(a: Floats, b: Floats, c: Floats, d: Floats) -> tuple[Floats, Floats]:
    """z with P(Beta(a, b) < Beta(c, d)) ≈ Φ(z), and a generous measure of its error.

    It is Barndorff-Nielsen's r* for the table of the four shapes. The error was found by
    comparison with `lower_tail`, and is infinite where the formula breaks down.
    """
    with np.errstate(all="ignore"):
        shift = (b * c - a * d) / (a + b + c + d)
        logs = [np.log1p(ratio) for ratio in (shift / a, -shift / b, -shift / c, shift / d)]
        root = np.sqrt(-2 * (a * logs[0] + b * logs[1] + c * logs[2] + d * logs[3]))
        information = 1 / (a + shift) + 1 / (b - shift) + 1 / (c - shift) + 1 / (d + shift)
        excess = np.log(information * (shift / root) ** 2) + logs[0] + logs[1] + logs[2] + logs[3]
        z = (root + excess / (2 * root)) * np.sign(shift)
        scarcity = 1 / a + 1 / b + 1 / c + 1 / d
        error = 0.02 * scarcity * np.sqrt(scarcity) + 1e-8
    sound = (root > 0.01) & np.isfinite(z) & (error < 0.5)
    return np.where(sound, z, 0), np.where(sound, error, np.inf)
