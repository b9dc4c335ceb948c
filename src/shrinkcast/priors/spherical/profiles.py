"""A spherical prior's marginal as a function of the squared distance r² from its target."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc, gammaln, hyp1f1

from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chi import over_radius
from shrinkcast.numerics.smooth import smoothly
from shrinkcast.priors.spherical.base import SphericalPrior
from shrinkcast.priors.spherical.faith import Faith
from shrinkcast.priors.spherical.harmonic import Harmonic


@dataclass(frozen=True)
class Profile(ABC):
    """m(z; v) in `free` dimensions, up to a constant, with z and v in units of se."""

    free: int

    @abstractmethod
    def log_marginal(self, r2: Floats, v: float) -> Floats: ...

    @abstractmethod
    def pulls(self, r2: Floats, v: float) -> tuple[Floats, Floats]:
        """−2 m′/m and 4 m″/m, differentiating in r². The first makes ∇ log m = −first · z."""

    def kink(self, v: float) -> float | None:
        """The distance at which m is not smooth."""
        return None

    def laplacian(self, r2: Floats, first: Floats, second: Floats) -> Floats:
        """Δm/m, from the `pulls`."""
        return r2 * second - self.free * first


def profile_of(prior: SphericalPrior, free: int) -> Profile:
    if isinstance(prior, Faith) and prior.repels(free):
        return _Repelling(free, prior)
    if free < prior.least_residual_df:
        return Flat(free)
    return _Harmonic(free) if isinstance(prior, Harmonic) else _Mixed(free, prior)


class Flat(Profile):
    def log_marginal(self, r2: Floats, v: float) -> Floats:
        return np.zeros_like(r2)

    def pulls(self, r2: Floats, v: float) -> tuple[Floats, Floats]:
        return np.zeros_like(r2), np.zeros_like(r2)


@dataclass(frozen=True)
class Fixed(Profile):
    """A normal prior whose variance is `spread`."""

    spread: float

    def log_marginal(self, r2: Floats, v: float) -> Floats:
        return -(self.free * np.log(v + self.spread) + r2 / (v + self.spread)) / 2

    def pulls(self, r2: Floats, v: float) -> tuple[Floats, Floats]:
        precision = np.full_like(r2, 1 / (v + self.spread))
        return precision, precision**2


class _Harmonic(Profile):
    """Equation (25). Each derivative in r² is the same integral in two more dimensions."""

    def log_marginal(self, r2: Floats, v: float) -> Floats:
        n, half = self.free / 2 - 1, r2 / (2 * v)
        # The regularised incomplete gamma function underflows below its median.
        near, result = half < n, np.empty_like(half)
        inner, outer = half[near], half[~near]
        result[near] = np.log(hyp1f1(1, n + 1, inner) / n) - inner
        result[~near] = np.log(gammainc(n, outer)) + gammaln(n) - n * np.log(outer)
        return result - n * np.log(v)

    def pulls(self, r2: Floats, v: float) -> tuple[Floats, Floats]:
        base, first, second = (_Harmonic(self.free + j).log_marginal(r2, v) for j in (0, 2, 4))
        return np.exp(first - base), np.exp(second - base)


@dataclass(frozen=True)
class _Mixed(Profile):
    """Equation (28): ∫ (v + t)^(−p/2) exp(−r²/2(v + t)) g(t) dt."""

    prior: SphericalPrior

    def log_marginal(self, r2: Floats, v: float) -> Floats:
        return smoothly(lambda r2: self._log_integrals(r2, v)[:1], r2, v)[0]

    def pulls(self, r2: Floats, v: float) -> tuple[Floats, Floats]:
        first, second = np.exp(smoothly(lambda r2: self._log_integrals(r2, v)[1:], r2, v))
        return first, second

    def _log_integrals(self, r2: Floats, v: float) -> Floats:
        """log m, and the logs of the two pulls."""

        def kernel(which: Ints, t: Floats) -> tuple[Floats, Floats]:
            precision = 1 / (v + t)
            log_m = (self.free * np.log(precision) - r2[which, None] * precision) / 2
            return log_m, precision[..., None]

        floor = np.sqrt(2 / self.free)
        spread = np.hypot(np.maximum(r2 / self.free - v, 0), floor * v)
        sd = np.minimum(floor * (1 + v / spread), 1)
        rule = self.prior.over_scales(kernel, np.full(r2.size, self.free), spread, sd)
        means = [np.bincount(rule.problem, rule.weight * rule.values[:, 0] ** j) for j in (1, 2)]
        return np.array([rule.log_integral, *np.log(means)])


@dataclass(frozen=True)
class _Repelling(Profile):
    """E (‖Z‖² + 2/a2)^power for Z ~ N(z, vI), where the power is positive."""

    prior: Faith

    def log_marginal(self, r2: Floats, v: float) -> Floats:
        return self._log_mean(r2, v, 0)

    def pulls(self, r2: Floats, v: float) -> tuple[Floats, Floats]:
        power = -self.prior.decay(self.free)
        base, first, second = (self._log_mean(r2, v, order) for order in range(3))
        return -2 * power * np.exp(first - base), 4 * power * (power - 1) * np.exp(second - base)

    def _log_mean(self, r2: Floats, v: float, order: int) -> Floats:
        """Each derivative in r² passes to the function, and adds two dimensions."""
        power, floor = -self.prior.decay(self.free) - order, 2 / self.prior.a2

        def at(z2: float) -> float:
            typical = z2 + v * self.free + floor
            mean, _ = over_radius(
                lambda r2: ((r2 + floor) / typical) ** power, self.free + 2 * order, z2, v
            )
            return np.log(mean) + power * np.log(typical)

        return np.vectorize(at, otypes=[float])(r2)
