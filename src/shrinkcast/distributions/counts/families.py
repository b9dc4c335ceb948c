"""The two conjugate pairs: a beta rate with binomial counts, and a gamma rate with Poisson ones.

A rate's distribution is a pair of arrays (a, b). A count k comes with its size n, which is the
trials or the exposure.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from shrinkcast.distributions.marginals import Pair
from shrinkcast.numerics import beta_binomial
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

Triple = tuple[Floats, Floats, Floats]

TINY = 1e-305
GAMMA_LIMIT = 1e12
"""A gamma is a rescaled beta whose second shape is this many times its first."""
LARGEST_POISSON_MEAN = 1e18
LINK_RANGE = {np.dtype(np.float32): 45.0, np.dtype(np.float64): 130.0}
VARIANCE_RANGE = {np.dtype(np.float32): (1e-10, 1e4), np.dtype(np.float64): (1e-16, 1e12)}
"""Beyond these on the link scale, a beta's or a gamma's shapes could overflow."""


class Family(ABC):
    """What the count models need of a conjugate pair. Arguments broadcast."""

    name: str
    top: float
    """The greatest possible rate."""

    @abstractmethod
    def shapes(self, centre: Floats, variance: Floats) -> Pair:
        """(a, b) with this mean on the link scale, where it has about this variance."""

    @abstractmethod
    def matching(self, mean: Floats, variance: Floats) -> Pair:
        """(a, b) with these moments."""

    @abstractmethod
    def updated(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        """The posterior after a count."""

    @abstractmethod
    def moments(self, a: Floats, b: Floats) -> Pair:
        """The rate's mean and variance."""

    @abstractmethod
    def cumulants(self, a: Floats, b: Floats, n: Floats | None = None) -> Triple:
        """The first three cumulants of the rate or, given `n`, of a count."""

    @abstractmethod
    def logpdf(self, a: Floats, b: Floats, rate: Floats) -> Floats:
        """The rate's log density, for a possible rate."""

    @abstractmethod
    def tail(self, a: Floats, b: Floats, rate: Floats, upper: bool) -> Floats:
        """The rate's cdf, or its complement, for a possible rate."""

    @abstractmethod
    def link_tail(self, a: Floats, b: Floats, link: Floats, upper: Bools) -> Floats:
        """The same at a point on the link scale, for flat arrays."""

    @abstractmethod
    def on_link_scale(self, a: Floats, b: Floats) -> LogOdds:
        """The rate's distribution there, in the form that gives its tails quickly."""

    @abstractmethod
    def link_estimate(self, k: Floats, n: Floats) -> Pair:
        """A count's own estimate on the link scale, and its variance, with half a count added."""

    @abstractmethod
    def link_quantile(self, a: Floats, b: Floats, q: Floats | float) -> Floats:
        """A quantile of the rate, on the link scale."""

    @abstractmethod
    def inverse_cdf(self, a: Floats, b: Floats, q: Floats) -> Floats:
        """The same as a rate, for a q that differs from one rate to the next."""

    @abstractmethod
    def rate(self, link: Floats) -> Floats:
        """The inverse of the link, which is the logit or the log."""

    @abstractmethod
    def log_kernel(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        """`logpmf` less `log_best`, which is free of a and b."""

    @abstractmethod
    def log_best(self, k: Floats, n: Floats) -> Floats:
        """The log probability of a count at its own rate, k/n."""

    @abstractmethod
    def odds_of_next(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        """The probability of the count k + 1 over that of k."""

    @abstractmethod
    def scores(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        """The derivatives of `logpmf` in the centre of `shapes`, and in the log of its variance."""

    @abstractmethod
    def information(self, a: Floats, b: Floats, n: Floats) -> Pair:
        """Roughly the Fisher information of a count about the same two."""

    @abstractmethod
    def count_tail(self, a: Floats, b: Floats, k: Floats, n: Floats, upper: bool) -> Floats:
        """P(count ≤ k), or its complement, for a possible count below the greatest."""

    @abstractmethod
    def rough_count_cdf(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        """z such that P(count ≤ k) is near Φ(z), and how far z may be out."""

    @abstractmethod
    def draw(self, a: Floats, b: Floats, generator: np.random.Generator) -> Floats:
        """Random rates."""

    @abstractmethod
    def draw_count(self, rate: Floats, n: Floats, generator: np.random.Generator) -> Floats:
        """Random counts."""

    def quantile(self, a: Floats, b: Floats, q: Floats | float) -> Floats:
        return self.rate(self.link_quantile(a, b, q))

    def bounded_shapes(self, centre: Floats, variance: Floats) -> Pair:
        """The `shapes`, for any centre and variance."""
        reach, limits = LINK_RANGE[centre.dtype], VARIANCE_RANGE[variance.dtype]
        return self.shapes(centre.clip(-reach, reach), variance.clip(*limits))

    def logpmf(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        """The log probability of a possible count, with the rate integrated out."""
        return self.log_kernel(a, b, k, n) + self.log_best(k, n)

    def log_split(self, earlier: Pair | Floats, later: Pair | Floats) -> Floats:
        """log p(later | earlier) less the rise in `log_kernel` when the two counts are added.

        That is free of the prior, so any prior gives it.
        """
        one = np.ones_like(later[0])
        kernels = (self.log_kernel(one, one, *each) for each in (earlier, np.add(earlier, later)))
        return (
            self.logpmf(*self.updated(one, one, *earlier), *later) + next(kernels) - next(kernels)
        )

    def link_variance(self, a: Floats, b: Floats) -> Floats:
        """The variance that `shapes` was given."""
        return 1 / a + 1 / (b * self.top)

    def most(self, n: Floats) -> Floats:
        """The greatest possible count."""
        return np.where(n > 0, self.top, 0) * n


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
        return (special.betaincc if upper else special.betainc)(a, b, rate)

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

    def odds_of_next(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        return (a + k) * (n - k) / ((k + 1) * (b + np.maximum(n - k - 1, 0)))

    def scores(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        total, misses = a + b, n - k
        # With 1 added to each shape, the large parts of the digammas are logs of ratios near 1.
        gap = ((b + 1) * k - (a + 1) * misses) / (total + n + 2)
        shared = digamma_deficit(total + n + 1) + 1 / (total + n)
        shared -= digamma_deficit(total + 1) + 1 / total
        in_a, in_b = (
            shape
            * (
                np.log1p(np.maximum(shift / (shape + 1), np.finfo(gap.dtype).eps - 1))
                + (digamma_deficit(shape) - digamma_deficit(shape + count) + shared)
            )
            for shape, count, shift in ((a, k, gap), (b, misses, -gap))
        )
        return a / total * in_a - b / total * in_b, -(in_a + in_b)

    def information(self, a: Floats, b: Floats, n: Floats) -> Pair:
        total = a + b
        precision = a * (b / total)
        signal = np.maximum(n - 1, 0) / (total + n)
        return precision * n / (total + n) * (1 + 1 / total), _about_spread(precision, signal)

    def count_tail(self, a: Floats, b: Floats, k: Floats, n: Floats, upper: bool) -> Floats:
        if upper:
            return beta_binomial.lower_tail(b, a, n - k - 1, n)
        return beta_binomial.lower_tail(a, b, k, n)

    def rough_count_cdf(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        return beta_binomial.saddlepoint(a, b, k + 1, n - k)

    def draw(self, a: Floats, b: Floats, generator: np.random.Generator) -> Floats:
        return generator.beta(a, b)

    def draw_count(self, rate: Floats, n: Floats, generator: np.random.Generator) -> Floats:
        return generator.binomial(n.astype(np.int64), rate).astype(float)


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
        return (special.gammaincc if upper else special.gammainc)(a, b * rate)

    def link_tail(self, a: Floats, b: Floats, link: Floats, upper: Bools) -> Floats:
        at, mass = b * np.exp(link), np.empty(a.shape)
        mass[upper] = special.gammaincc(a[upper], at[upper])
        mass[~upper] = special.gammainc(a[~upper], at[~upper])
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

    def odds_of_next(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        return (a + k) * n / ((k + 1) * (b + n))

    def scores(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        total = b + n
        kept, surplus = b / total, (k * b - a * n) / total
        # The digammas' large parts and log(b/total) make one log of a ratio, which may be near 1.
        gap = surplus - n / total
        rise = log_gap(a + 1, (a + 1 + k) * kept, np.abs(gap)) * np.sign(gap)
        return surplus, surplus - a * (rise + (digamma_deficit(a) - digamma_deficit(a + k)))

    def information(self, a: Floats, b: Floats, n: Floats) -> Pair:
        signal = n / (b + n)
        return a * signal, _about_spread(a, signal)

    def count_tail(self, a: Floats, b: Floats, k: Floats, n: Floats, upper: bool) -> Floats:
        if upper:
            return special.betainc(k + 1, a, n / (b + n))
        return special.betaincc(k + 1, a, n / (b + n))

    def rough_count_cdf(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        stretch = GAMMA_LIMIT * (a + k + 1) / np.minimum(b, n)
        return beta_binomial.saddlepoint(a, b * stretch, k + 1, n * stretch)

    def draw(self, a: Floats, b: Floats, generator: np.random.Generator) -> Floats:
        return generator.gamma(a) / b

    def draw_count(self, rate: Floats, n: Floats, generator: np.random.Generator) -> Floats:
        return generator.poisson(np.minimum(rate * n, LARGEST_POISSON_MEAN)).astype(float)


def _about_spread(precision: Floats, signal: Floats) -> Floats:
    """signal²/2 for a normal model, and less where most counts are zero."""
    return signal**2 / 2 * np.minimum(1, 4 * precision / at_least_tiny(signal))


BINOMIAL, POISSON = BetaBinomial(), GammaPoisson()
