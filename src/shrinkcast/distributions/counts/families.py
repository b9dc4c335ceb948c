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
from shrinkcast.numerics.gammas import digamma_rise, log_gamma_bell, log_odds_quantile, log_rising

Triple = tuple[Floats, Floats, Floats]

TINY = 1e-305
GAMMA_LIMIT = 1e12
"""A gamma is a rescaled beta whose second shape is this many times its first."""
LARGEST_POISSON_MEAN = 1e18
LINK_RANGE, VARIANCE_RANGE = 130.0, (1e-16, 1e12)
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
    def link_tail(self, a: Floats, b: Floats, link: Floats, upper: Bools) -> Triple:
        """At a point on the link scale: `tail`, the density, and the slope of the log density."""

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
        """`logpmf` without the terms that are free of a and b."""

    @abstractmethod
    def logpmf(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        """The log probability of a possible count, with the rate integrated out."""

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
        return self.shapes(centre.clip(-LINK_RANGE, LINK_RANGE), variance.clip(*VARIANCE_RANGE))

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
        return mean, mean * b / (total * (total + 1))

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

    def link_tail(self, a: Floats, b: Floats, link: Floats, upper: Bools) -> Triple:
        rate, rest = special.expit(link), special.expit(-link)
        mass = special.betainc(*np.where(upper, [b, a], [a, b]), np.where(upper, rest, rate))
        total = a + b
        parts = log_gamma_bell(a, rate * total / a) + log_gamma_bell(b, rest * total / b)
        return mass, np.exp(parts - log_gamma_bell(total, 1)), a * rest - b * rate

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

    def logpmf(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        return beta_binomial.log_pmf(a, b, k, n)

    def odds_of_next(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        return (a + k) * (n - k) / ((k + 1) * (b + (n - k - 1)))

    def scores(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        total = a + b
        shared = digamma_rise(total, n)
        in_a, in_b = a * (digamma_rise(a, k) - shared), b * (digamma_rise(b, n - k) - shared)
        return (a * in_a - b * in_b) / total, -(in_a + in_b)

    def information(self, a: Floats, b: Floats, n: Floats) -> Pair:
        total = a + b
        precision = a * b / total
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

    def link_tail(self, a: Floats, b: Floats, link: Floats, upper: Bools) -> Triple:
        at, mass = b * np.exp(link), np.empty(a.shape)
        mass[:, upper] = special.gammaincc(a[:, upper], at[:, upper])
        mass[:, ~upper] = special.gammainc(a[:, ~upper], at[:, ~upper])
        return mass, np.exp(log_gamma_bell(a, at / a)), a - at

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
        return log_rising(a, k) - a * np.log1p(n / b) - k * np.log(b + n)

    def logpmf(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        return self.log_kernel(a, b, k, n) + special.xlogy(k, n) - special.gammaln(k + 1)

    def odds_of_next(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Floats:
        return (a + k) * n / ((k + 1) * (b + n))

    def scores(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        surplus = (k * b - a * n) / (b + n)
        return surplus, surplus - a * (digamma_rise(a, k) - np.log1p(n / b))

    def information(self, a: Floats, b: Floats, n: Floats) -> Pair:
        signal = n / (b + n)
        return a * signal, _about_spread(a, signal)

    def count_tail(self, a: Floats, b: Floats, k: Floats, n: Floats, upper: bool) -> Floats:
        if upper:
            return special.betainc(k + 1, a, n / (b + n))
        return special.betaincc(k + 1, a, n / (b + n))

    def rough_count_cdf(self, a: Floats, b: Floats, k: Floats, n: Floats) -> Pair:
        stretch = GAMMA_LIMIT * (a + k + 1) / np.minimum(b, np.where(n > 0, n, b))
        return beta_binomial.saddlepoint(a, b * stretch, k + 1, n * stretch)

    def draw(self, a: Floats, b: Floats, generator: np.random.Generator) -> Floats:
        return generator.gamma(a) / b

    def draw_count(self, rate: Floats, n: Floats, generator: np.random.Generator) -> Floats:
        return generator.poisson(np.minimum(rate * n, LARGEST_POISSON_MEAN)).astype(float)


def _about_spread(precision: Floats, signal: Floats) -> Floats:
    """signal²/2 for a normal model, and less where most counts are zero."""
    return signal**2 / 2 * np.minimum(1, 4 * precision / (signal + 1e-300))


BINOMIAL, POISSON = BetaBinomial(), GammaPoisson()
