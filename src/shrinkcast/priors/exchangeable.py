"""The hierarchical normal prior, with and without its guard."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkcast.model.claims import GUARDED, Claim, unproved
from shrinkcast.model.design import Design
from shrinkcast.model.targets import Toward
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.quadrature import Rule, Span, integrate
from shrinkcast.numerics.scales import log_half_cauchy
from shrinkcast.priors.gaussian.marginal import GaussianMarginal
from shrinkcast.priors.gaussian.prior import GaussianPrior

TOLERANCE = 1e-7
_IDENTITY = np.eye(2)
_OF_B = _IDENTITY[1]
UNGUARDED = unproved(
    "Without its guard this prior can lose to the raw numbers when standard errors differ."
)


@dataclass(frozen=True)
class Exchangeable(GaussianPrior):
    """True values are normal around a common mean or regression line.

        μᵢ = zᵢ′β + eᵢ,   eᵢ ~ N(0, τ² cᵢ + s Dᵢ),   Dᵢ = vᵢ²/(vᵢ + uᵢ),   cᵢ = 1 − Dᵢ/max D,

    with v = se², u = se_next², β and s flat, and τ half-Cauchy at the median se. All three
    are integrated out. The term in s is the guard: it makes the prior a mixture of harmonic
    priors, which is minimax by Theorem 4 of George, Liang and Xu. With `guard=False`,
    eᵢ ~ N(0, τ²), the usual model. The guard lets a noisy row keep part of its noise, so where
    some standard errors are far above the rest, prefer `Adaptive`.

    >>> import shrinkcast as sc
    >>> x, se = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    >>> sc.shrink(x, se, prior=Exchangeable()).posterior.mean().round(1).tolist()
    [17.0, 7.9, 3.0, 7.4, 3.1, 4.4, 13.1, 9.7]
    """

    guard: bool = True
    toward: Toward = None

    def rule(self, marginal: GaussianMarginal, design: Design) -> Rule:
        residual_df = design.residual_df[marginal.groups]
        return _guarded_rule(marginal, residual_df) if self.guard else _usual_rule(marginal)

    def finite_moments(self, design: Design) -> Ints:
        return super().finite_moments(design) if self.guard else np.full(design.count.size, 2)

    def scale_df(self, residual_df: Any) -> Any:
        return residual_df - 2.0 * self.guard

    def claim(self, design: Design, shrunk: Bools) -> Claim:
        return GUARDED if self.guard else UNGUARDED


def _usual_rule(marginal: GaussianMarginal) -> Rule:
    def integrand(which: Ints, log_variance: Floats) -> tuple[Floats, Floats]:
        variance = np.exp(log_variance)
        log_m, node = marginal(which, variance, variance)
        return log_m + log_half_cauchy(variance), node

    variance, sd = marginal.rough_variance()
    centre = np.log(variance)
    return integrate(integrand, [Span(centre, sd, centre - 50, centre + 25)], [80], TOLERANCE**1.5)


def _guarded_rule(marginal: GaussianMarginal, residual_df: Ints) -> Rule:
    """Integrate over a = s max D and b = τ², as a level and a split.

    The data pin down the level, a d₀ + b c₀ at a typical unit, and say much less about how
    it is split between the two terms. In these coordinates the posterior has no thin ridge.
    """
    a, b, (d0, c0), (level_sd, split_sd) = _near_mode(marginal)
    level = a * d0 + b * c0
    # A blank row's variance needs the mean of a, and so more of its tail than the rest does.
    # b gets no such weight: when all but one se are equal, it has no mean.
    emphasis = np.where(residual_df > 4, d0 / (2 * level), 0)
    typical = np.array([d0, c0, emphasis])[:, :, None, None]

    def integrand(which: Ints, log_level: Floats, split: Floats) -> tuple[Floats, Floats]:
        d0, c0, emphasis = typical[:, which]
        level = np.exp(log_level)
        # Above τ's own scale the prior holds b still as the level grows, and so does this.
        odds = np.exp(split) * (1 + level / c0)
        part = level / (1 + odds)
        a, b = part * odds / d0, part / c0
        log_m, node = marginal(which, a, b)
        return log_m + np.log(a * (1 + emphasis * a)) + log_half_cauchy(b), node

    centre = np.log(level)
    split = np.log(a * d0 / (b * (c0 + level)))
    decay = np.maximum(residual_df / 2 - np.where(residual_df > 4, 2, 1), 0.5)
    above = 7 * level_sd + 19 / decay
    # Where the split is in doubt, it falls slowly below its mode and has a cliff above.
    cliff, ends = split + split_sd**2, _reach(split_sd, [[21], [41]])
    spans = [
        Span(centre, level_sd, centre - _reach(level_sd, 17), centre + above),
        Span(cliff, 0.6 * split_sd, split - ends[0], split + ends[1]),
    ]
    # Where the level is known closely, its posterior is nearly normal and moves no unit far.
    sizes, tolerance = (
        ([21, 47], 50 * TOLERANCE) if level_sd.max() < 0.13 else ([35, 43], TOLERANCE)
    )
    rule = integrate(integrand, spans, sizes, tolerance)
    weight = rule.weight / (1 + emphasis[rule.problem] * rule.values[:, 0])
    total = np.bincount(rule.problem, weight)
    return Rule(
        rule.problem, weight / total[rule.problem], rule.values, rule.log_integral + np.log(total)
    )


def _reach(sd: Floats, prior_tail: Any) -> Floats:
    """How far to go from the mode: a few sd, or the prior's whole tail if the data allow 0."""
    return np.minimum(7 * sd + 300 * sd**3, prior_tail)


def _near_mode(marginal: GaussianMarginal) -> tuple[Floats, Floats, Floats, Floats]:
    """Fisher scoring: a and b, the typical d and c, and the sds of the level and the split."""
    noise, shape, count = (
        marginal.variances[:, 0],
        marginal.variances[:, 1:],
        marginal.terms[:, 0],
    )
    variance = marginal.rough_variance()[0][:, None].repeat(2, axis=1)
    for _ in range(40):
        parts = variance[:, :, None] * shape
        precision = 1 / (noise + parts.sum(axis=1))
        parts *= precision[:, None]
        excess = precision * marginal.squared_residuals(precision) - count
        slope = (parts @ excess[:, :, None])[:, :, 0] / 2
        information = (parts * count[:, None]) @ parts.swapaxes(1, 2) / 2
        prior_slope = 1 / (1 + variance * _OF_B) - _OF_B / 2
        curvature = information + _IDENTITY * np.maximum(-slope, 1 - _OF_B / 2)[:, None]
        slope += prior_slope
        step = np.linalg.solve(curvature, slope[:, :, None])[:, :, 0]
        # Steps are relative, and shortened as a whole so that they follow a ridge.
        variance = variance * (1 + step / np.maximum(1, -step.min(axis=1, keepdims=True) / 0.9))
        if (step * slope).sum(axis=1).max() < 4:
            break
    typical = np.maximum((shape @ (count * precision**2)[:, :, None])[:, :, 0], 0)
    # Where all but a few units share the largest se, b hardly touches the level, however large.
    weighted = count * shape[:, 1]
    few = np.minimum(count.sum(axis=1) / 8, 30)
    typical[weighted.sum(axis=1) ** 2 < few * (weighted * shape[:, 1]).sum(axis=1), 1] = 0
    typical = np.maximum(typical / typical.sum(axis=1, keepdims=True), [1e-100, 1e-40])
    share = variance * typical
    turn = (share / share.sum(axis=1, keepdims=True))[:, ::-1] * [1, -1]
    level_information = information.sum(axis=(1, 2)) + 1
    split_information = np.einsum("ga,gab,gb->g", turn, information, turn) + 0.4
    sds = np.array([level_information, split_information]) ** -0.5
    return variance[:, 0], variance[:, 1], typical.T, sds
