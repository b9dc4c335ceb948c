"""A beta rate with binomial counts."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from shrinkcast.distributions.counts.families.base import TINY, Family, Triple, complement
from shrinkcast.distributions.marginals import Pair
from shrinkcast.numerics import beta_binomial
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.gammas import digamma_deficit, log_gamma_bell, log_peak
from shrinkcast.numerics.log_odds import LogOdds, log_odds_quantile
from shrinkcast.numerics.saddlepoint import saddlepoint


class BetaBinomial(Family):
    """rate ~ Beta(a, b) and k ~ Binomial(n, rate). Var(logit rate) is about 1/a + 1/b."""

    name, top = "Beta–Binomial", 1.0

    def shapes(self, centre: Floats, variance: Floats) -> Pair:
        odds = np.exp(centre)
        a = (1 + odds) / variance
        return a, a / odds

    def matching(self, mean: Floats, variance: Floats) -> Pair:
        rest = np.maximum(1 - mean, 1e-16)
        total = np.maximum(mean * rest / variance - 1, 1e-9)
        return total * mean, total * rest

    def updated(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        return a + k, b + (n - k)

    def moments(self, a: Floats, b: Floats) -> Pair:
        total = a + b
        mean = a / total
        return mean, mean * (b / total) / (total + 1)

    def cumulants(self, a: Floats, b: Floats, n: Floats | None = None) -> Triple:
        (mean, variance), total = self.moments(a, b), a + b
        skew = (1 - 2 * mean) / (total + 2)
        if n is None:
            return mean, variance, 2 * variance * skew
        variance = variance * n * (total + n)
        return n * mean, variance, variance * skew * (total + 2 * n)

    def logpdf(self, a: Floats, b: Floats, rate: Floats) -> Floats:
        total, rate, rest = a + b, np.maximum(rate, TINY), np.maximum(1 - rate, TINY)
        parts = log_gamma_bell(a, rate * total / a) + log_gamma_bell(b, rest * total / b)
        return parts - log_gamma_bell(total, 1) - np.log(rate * rest)

    def tail(self, a: Floats, b: Floats, rate: Floats, upper: bool) -> Floats:
        if upper:
            return complement(special.betainc, special.betaincc, a, b, rate)
        return special.betainc(a, b, rate)

    def link_tail(self, a: Floats, b: Floats, link: Floats, upper: Bools) -> Floats:
        a, b, link = np.where(upper, [b, a, -link], [a, b, link])
        return special.betainc(a, b, special.expit(link))

    def on_link_scale(self, a: Floats, b: Floats) -> LogOdds:
        return LogOdds.of(a, b, np.log(a / b))

    def link_estimate(self, k: Floats, n: Floats) -> Pair:
        successes, failures = k + 0.5, n - k + 0.5
        return np.log(successes / failures), 1 / successes + 1 / failures

    def link_quantile(self, a: Floats, b: Floats, q: Floats | float) -> Floats:
        return log_odds_quantile(a, b, q)

    def inverse_cdf(self, a: Floats, b: Floats, q: Floats) -> Floats:
        return special.betaincinv(a, b, q)

    def rate(self, link: Floats) -> Floats:
        return special.expit(link)

    def log_kernel(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        return beta_binomial.log_kernel(a, b, k, n)

    def log_best(self, k: Floats, n: Floats) -> Floats:
        return log_peak(k) + log_peak(n - k) - log_peak(n)

    def scores(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        total, misses = a + b, n - k
        # With 1 added to each shape, the large parts of the digammas are logs of ratios near 1.
        gap, shared = (b + 1) * k, total + n
        gap -= (a + 1) * misses
        gap /= shared + 2
        shared = np.add(digamma_deficit(shared + 1), np.divide(1, shared, out=shared), out=shared)
        shared -= digamma_deficit(total + 1) + 1 / total

        def by_log(shape: Floats, count: Floats, ratio: Floats) -> Floats:
            np.log1p(ratio.clip(np.finfo(ratio.dtype).eps - 1, np.inf, out=ratio), out=ratio)
            small = digamma_deficit(shape + count)
            small -= digamma_deficit(shape)
            small -= shared
            ratio -= small
            return np.multiply(ratio, shape, out=ratio)

        in_a, in_b = by_log(a, k, gap / (a + 1)), by_log(b, misses, np.divide(gap, -1 - b, out=gap))
        by_centre = in_a * (a / total)
        in_a += in_b
        by_centre -= np.multiply(in_b, b / total, out=in_b)
        return by_centre, np.negative(in_a, out=in_a)

    def information(self, a: Floats, b: Floats, n: Floats) -> Floats:
        total = a + b
        return a * (b / total) * (1 + 1 / total) * (n / (total + n))

    def count_tail(self, a: Floats, b: Floats, k: Floats, n: Floats, upper: bool) -> Floats:
        if upper:
            return beta_binomial.lower_tail(b, a, n - k - 1, n)
        return beta_binomial.lower_tail(a, b, k, n)

    def rough_count_cdf(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Sequence[Floats]:
        k, c, d = np.array([k, k + 1, n - k], a.dtype)
        hits, prior = a + k, a + b
        total = prior + (c + d)
        information = (hits + 1) / a * (b + d) / b * prior / total * (1 / c + 1 / d)
        z, error, density = saddlepoint((b * c - a * d) / total, (a, d), (b, c), information)
        density *= prior + (k + d)
        return z, error, density / hits / d, density / c / (b + (d - 1))

    def draw(self, a: Floats, b: Floats, generator: np.random.Generator) -> Floats:
        return generator.beta(a, b)

    def draw_count(self, rate: Floats, n: Floats, generator: np.random.Generator) -> Floats:
        return generator.binomial(n.astype(np.int64), rate).astype(float)
