"""Normal scale mixtures: the paper's spherically symmetric priors."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from shrinkcast.errors import AccuracyError, InputError
from shrinkcast.model.claims import Status, both_proved
from shrinkcast.model.design import Design
from shrinkcast.model.guard import GUARD
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.quadrature import Rule, Span, integrate
from shrinkcast.priors.gaussian.marginal import GaussianMarginal
from shrinkcast.priors.gaussian.prior import GaussianPrior

TOLERANCE = 1e-12
MOST_NODES = 5000
MOST_PRECISE = 1e-6
# This far above the bulk in log t, the integrand is a power of t to the last digit.
POWER_LAW_FROM = 70
SUPERHARMONIC = both_proved("The prior is superharmonic (Theorem 1)")

Kernel = Callable[[Ints, Floats], tuple[Floats, Floats]]
"""(problems, t) → the log likelihood at each t, and values to keep there."""


class SphericalPrior(GaussianPrior):
    """μ − target ~ N(0, t M) with t ~ g(t), in the metric M = D · max(v/D).

    When se_next is proportional to se, M = se², so this is the paper's prior on x/se. The
    paper's p is here the number of units less the dimension of the target.
    """

    @abstractmethod
    def log_mixing(self, t: Floats) -> Floats:
        """log g(t), up to a constant."""

    @property
    @abstractmethod
    def tail_power(self) -> float:
        """The power of t that g(t) follows as t grows."""

    @abstractmethod
    def superharmonic_in(self, p: int) -> Status:
        """Whether the marginal is known to be superharmonic, as Theorem 4 and Section 6 need."""

    def superharmonic(self, design: Design, shrunk: Bools) -> Status:
        return self.superharmonic_in(least_df_among(design, shrunk))

    def is_spherical(self) -> bool:
        return True

    def scale_df(self, residual_df: Any) -> Any:
        return residual_df - 2.0 * (self.tail_power == 0)

    def decay(self, p: Any) -> Any:
        """The posterior of t has the tail t^(−decay), so the marginal is finite if decay > 0."""
        return p / 2 - 1 - self.tail_power

    def require_finite(self, p: int) -> None:
        if self.decay(p) <= 0:
            raise InputError(
                f"{type(self).__name__} has an infinite marginal in {p} dimensions, so there "
                f"is no posterior: its mixing density grows as s^{self.tail_power:g}, and must "
                f"grow more slowly than s^{p / 2 - 1:g}"
            )

    def finite_moments(self, design: Design) -> Ints:
        return (np.ceil(2 * self.decay(design.residual_df)) - 1).clip(0, 2).astype(np.intp)

    def rule(self, marginal: GaussianMarginal, design: Design) -> Rule:
        self._check_precision(marginal, design)
        metric = (design.guard.largest_reduction * design.guard.ratio_range[1])[
            marginal.groups, None
        ]

        def kernel(which: Ints, t: Floats) -> tuple[Floats, Floats]:
            return marginal(which, t * metric[which], np.zeros_like(t))

        return self.over_scales(
            kernel, design.residual_df[marginal.groups], *marginal.rough_variance()
        )

    def _check_precision(self, marginal: GaussianMarginal, design: Design) -> None:
        """A precise row that is pulled toward a fitted centre inherits the centre's rounding."""
        if not marginal.zero_columns.size:
            return
        noise, d = marginal.variances[:, 0], marginal.variances[:, 1]
        variance = marginal.rough_variance()[0][:, None]
        pulled = (
            noise / (noise + variance / design.guard.typical[GUARD, marginal.groups, None] * d) ** 2
        )
        if ((1 + variance) * pulled).max() > MOST_PRECISE**-2:
            raise InputError(
                f"{type(self).__name__} cannot fit a centre when an se is under about "
                f"{MOST_PRECISE:g} of the median se, or of the spread of the estimates. "
                "Use Exchangeable(), or give toward a point."
            )

    def over_scales(self, kernel: Kernel, p: Ints, variance: Floats, sd: Floats) -> Rule:
        """∫ kernel(t) g(t) dt, given a guess at t and at the sd of its log for each problem."""
        decay, centre = np.minimum(self.decay(p), 1e3), np.log(variance)
        if decay.min() <= 0:
            self.require_finite(int(p.min()))

        def integrand(which: Ints, log_t: Floats) -> tuple[Floats, Floats]:
            if log_t.shape[1] > MOST_NODES:
                raise AccuracyError(
                    "the integral over the prior's scale did not converge: its mixing density "
                    "must be smooth, and must not underflow where the estimates put the scale"
                )
            # A slowly decaying tail runs far past the largest double, so it is extrapolated.
            held = np.minimum(log_t, centre[which, None] + POWER_LAW_FROM)
            t = np.exp(held)
            log_m, values = kernel(which, t)
            return log_m + self.log_mixing(t) + held - decay[which, None] * (log_t - held), values

        high = centre + np.maximum(POWER_LAW_FROM, 35 / decay)
        return integrate(integrand, [Span(centre, sd, centre - 40, high)], [96], TOLERANCE)

    @property
    def log_mass(self) -> float:
        """log ∫ g(t) dt, which is infinite for an improper prior."""
        if self.decay(0) <= 0:
            return np.inf
        one = np.ones(1)
        rule = self.over_scales(lambda _, t: (0 * t, t[..., None]), np.zeros(1, np.intp), one, one)
        return float(rule.log_integral[0])


def least_df_among(design: Design, shrunk: Bools) -> int:
    """The dimension of the smallest group, where a condition on p is hardest to meet."""
    return int(design.residual_df[shrunk].min())


def require_between(name: str, value: Any, low: float, high: float) -> None:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}; got {value!r}")
