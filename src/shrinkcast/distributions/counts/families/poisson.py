"""A gamma rate with Poisson counts."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from shrinkcast.distributions.counts.families.base import TINY, Family, Triple, complement
from shrinkcast.distributions.marginals import Pair
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.gammas import (
    at_least_tiny,
    digamma_deficit,
    log_gamma_bell,
    log_gap,
    log_peak,
    stirling_error,
)
from shrinkcast.numerics.log_odds import LogOdds, log_odds_quantile
from shrinkcast.numerics.saddlepoint import saddlepoint

GAMMA_LIMIT = 1e12
"""A gamma is a rescaled beta whose second shape is this many times its first."""
LARGEST_POISSON_MEAN = 1e18


class GammaPoisson(Family):
    """rate ~ Gamma(shape a, rate b) and k ~ Poisson(n · rate). Var(log rate) is about 1/a."""

    name, top = "Gamma–Poisson", np.inf

    def shapes(self, centre: Floats, variance: Floats) -> Pair:
        a = 1 / variance
        return a, a * np.exp(-centre)

    def matching(self, mean: Floats, variance: Floats) -> Pair:
        b = mean / variance
        return mean * b, b

    def updated(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        return a + k, b + n

    def moments(self, a: Floats, b: Floats) -> Pair:
        mean = a / b
        return mean, mean / b

    def cumulants(self, a: Floats, b: Floats, n: Floats | None = None) -> Triple:
        mean, variance = self.moments(a, b)
        if n is None:
            return mean, variance, 2 * variance / b
        variance = variance * n * (b + n)
        return n * mean, variance, variance * (1 + 2 * n / b)

    def logpdf(self, a: Floats, b: Floats, rate: Floats) -> Floats:
        rate = np.maximum(rate, TINY)
        return log_gamma_bell(a, rate * b / a) - np.log(rate)

    def tail(self, a: Floats, b: Floats, rate: Floats, upper: bool) -> Floats:
        if upper:
            return complement(special.gammainc, special.gammaincc, a, b * rate)
        return special.gammainc(a, b * rate)

    def link_tail(self, a: Floats, b: Floats, link: Floats, upper: Bools) -> Floats:
        rate, mass = np.exp(link), np.empty(a.shape)
        for side, own in ((True, upper), (False, ~upper)):
            mass[own] = self.tail(a[own], b[own], rate[own], side)
        return mass

    def on_link_scale(self, a: Floats, b: Floats) -> LogOdds:
        return LogOdds.of(a, GAMMA_LIMIT * (1 + a), np.log(a / b))

    def link_estimate(self, k: Floats, n: Floats) -> Pair:
        return np.log((k + 0.5) / n), 1 / (k + 0.5)

    def link_quantile(self, a: Floats, b: Floats, q: Floats | float) -> Floats:
        endless = GAMMA_LIMIT * (1 + a)
        return log_odds_quantile(a, endless, q) + np.log(endless / b)

    def inverse_cdf(self, a: Floats, b: Floats, q: Floats) -> Floats:
        return special.gammaincinv(a, q) / b

    def rate(self, link: Floats) -> Floats:
        return np.exp(link)

    def log_kernel(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        """It is put as the beta-binomial's is, with the cells a + 1 and k."""
        k, n, first, later = at_least_tiny(k), at_least_tiny(n), a + 1, a + k
        top, total = later + 1, b + n
        rate = top / total
        gap = np.abs(b * k - first * n)
        gap /= total
        deviance = log_gap(first, b * rate, gap)
        deviance *= first
        rate *= n
        deviance -= np.multiply(log_gap(k, rate, gap), k, out=rate)
        kernel = np.log(total / b / (later * np.sqrt(top)))
        kernel -= np.abs(deviance, out=deviance)
        kernel += stirling_error(top) + (np.log(a * np.sqrt(first)) - stirling_error(first))
        return kernel

    def log_best(self, k: Floats, n: Floats) -> Floats:
        return log_peak(k)

    def scores(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        total = b + n
        kept, surplus = b / total, (k * b - a * n) / total
        # The digammas' large parts and log(b/total) make one log of a ratio, which may be near 1.
        gap = surplus - n / total
        rise = log_gap(a + 1, (a + 1 + k) * kept, np.abs(gap)) * np.sign(gap)
        return surplus, surplus - a * (rise + (digamma_deficit(a) - digamma_deficit(a + k)))

    def information(self, a: Floats, b: Floats, n: Floats) -> Floats:
        return a * (n / (b + n))

    def count_tail(self, a: Floats, b: Floats, k: Floats, n: Floats, upper: bool) -> Floats:
        if upper:
            return special.betainc(k + 1, a, n / (b + n))
        return complement(special.betainc, special.betaincc, k + 1, a, n / (b + n))

    def rough_count_cdf(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Sequence[Floats]:
        k, c, n = np.array([k, k + 1, n], a.dtype)
        total = b + n
        z, error, density = saddlepoint((b * c - a * n) / total, [a], [c], 1 / a + 1 / c)
        return z, error, density * total / (a + k) / n, density / c

    def draw(self, a: Floats, b: Floats, generator: np.random.Generator) -> Floats:
        return generator.gamma(a) / b

    def draw_count(self, rate: Floats, n: Floats, generator: np.random.Generator) -> Floats:
        return generator.poisson(np.minimum(rate * n, LARGEST_POISSON_MEAN)).astype(float)
