"""The beta-binomial distribution of Y successes in n trials, for any n.

Y ≤ y exactly when the rate, Beta(a, b), is below the (y + 1)th of n uniform numbers, which is
Beta(y + 1, n − y). So a tail is a comparison of two betas, or a 2 × 2 table of their shapes.
"""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import betainc, expit

from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.gammas import at_least_tiny, log_gap, log_peak, stirling_error
from shrinkcast.numerics.log_odds import LogOdds

MOST_SUMMED = 512
QUADRATURE_POINTS = 14
TERMS_AT_ONCE = 100_000


def log_kernel(a: Floats, b: Floats, y: Floats, n: Floats) -> Floats:
    """The log pmf, less that of the binomial whose rate is y/n.

    Stirling's form makes it minus half the deviance of the table (a + 1, b + 1; y, n − y), and
    some small terms. Each cell is the same `gap` from its fitted value. So no term is much larger
    than √y, and single precision can serve.
    """
    hits, misses, first, second = at_least_tiny(y), at_least_tiny(n - y), a + 1, b + 1
    later = a + y, b + misses
    share, rest = later[0] + 1, later[1] + 1
    total = share + rest
    kernel = _small_terms(*later, share, rest, total)
    kernel -= _small_terms(a, b, first, second, first + second)
    share /= total
    rest /= total
    gap = second * hits
    gap -= first * misses
    gap /= total
    np.abs(gap, out=gap)

    def term(cell: Floats, margin: Floats, fitted: Floats, out: Floats) -> Floats:
        log_gap(cell, np.multiply(margin, fitted, out=out), gap)
        return np.multiply(out, cell, out=out)

    prior, trials = first + second, hits + misses
    deviance = term(first, prior, share, total)
    deviance -= term(hits, trials, share, share)
    deviance -= term(second, prior, rest, share)
    deviance += term(misses, trials, rest, rest)
    kernel -= np.abs(deviance, out=deviance)
    return kernel


def _small_terms(a: Floats, b: Floats, first: Floats, second: Floats, total: Floats) -> Floats:
    """log B(a, b) without its terms y log y, given a + 1, b + 1 and their total."""
    terms = total / first
    terms /= second
    np.sqrt(terms, out=terms)
    both = a + b
    terms *= both / a
    both += 1
    both /= b
    terms *= both
    np.log(terms, out=terms)
    terms += stirling_error(first)
    terms += stirling_error(second)
    terms -= stirling_error(total)
    return terms


def log_pmf(a: Floats, b: Floats, y: Floats, n: Floats) -> Floats:
    """For whole y from 0 to n."""
    return log_kernel(a, b, y, n) + (log_peak(y) + log_peak(n - y) - log_peak(n))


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
    narrower = LogOdds.of(c, d, np.log(c / d))._replace(width=np.sqrt(1 / c + 1 / d))
    cdfs = [betainc(a, b, expit(narrower.rough_quantile(z))) for z in points]
    return weights @ np.array(cdfs) / weights.sum()
