"""The hierarchical normal prior, with and without its guard."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkcast.model.claims import GUARDED, Claim, unproved
from shrinkcast.model.design import Design
from shrinkcast.model.targets import Toward
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.quadrature import Rule, Span, integrate
from shrinkcast.numerics.scales import log_half_cauchy
from shrinkcast.priors.gaussian.marginal import GaussianMarginal
from shrinkcast.priors.gaussian.prior import GaussianPrior

TOLERANCE = 1e-7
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

    reaches_outliers = True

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
    a, b, d0, c0, level_sd, split_sd = _near_mode(marginal)
    level, df = a * d0 + b * c0, _unpacked(residual_df[None])[0]
    # A blank row's variance needs the mean of a, and so more of its tail than the rest does.
    # b gets no such weight: when all but one se are equal, it has no mean.
    typical = np.array([d0, c0, (df > 4) * d0 / (2 * level)]).reshape(3, -1, 1, 1)

    def integrand(which: Ints, log_level: Floats, split: Floats) -> tuple[Floats, Floats]:
        d0, c0, emphasis = typical[:, which]
        level = np.exp(log_level)
        # Above τ's own scale the prior holds b still as the level grows, and so does this.
        odds = np.exp(split) * (1 + level / c0)
        b = level / c0 / (1 + odds)
        a = b * odds * (c0 / d0)
        log_m, node = marginal(which, a, b)
        return log_m + np.log(a * (1 + emphasis * a)) + log_half_cauchy(b), node

    centre = np.log(level)
    split = np.log(a * d0 / (b * (c0 + level)))
    decay = np.maximum(df / 2 - 1 - (df > 4), 0.5)
    above = 7 * level_sd + 19 / decay
    # Where the split is in doubt, it falls slowly below its mode and has a cliff above.
    low, high = split - _reach(split_sd, 21), split + _reach(split_sd, 41)
    spans = [
        Span(centre, level_sd, centre - _reach(level_sd, 17), centre + above),
        Span(split + split_sd**2, 0.6 * split_sd, low, high),
    ]
    # Where the level is known closely, its posterior is nearly normal and moves no unit far.
    doubt = float(level_sd.max())
    sizes = [int(min(16 + 50 * doubt, 35)) | 1, int(min(37 + 10 * doubt, 43)) | 1]
    rule = integrate(integrand, spans, sizes, TOLERANCE * (50 if doubt < 0.13 else 1))
    weight = rule.weight / (1 + typical[2].take(rule.problem) * rule.values[:, 0])
    total = np.bincount(rule.problem, weight)
    return Rule(
        rule.problem, weight / total[rule.problem], rule.values, rule.log_integral + np.log(total)
    )


def _reach(sd: Floats, prior_tail: float) -> Floats:
    """How far to go from the mode: a few sd, or the prior's whole tail if the data allow 0."""
    return np.minimum(7 * sd + 300 * sd**3, prior_tail)


def _unpacked(values: NDArray[Any]) -> list[Any]:
    """The rows of (m, groups) values. One group's are scalars, whose arithmetic is quicker."""
    return list(values[:, 0] if values.shape[1] == 1 else values)


def _near_mode(marginal: GaussianMarginal) -> tuple[Floats, ...]:
    """Fisher scoring: a and b, the typical d and c, and the sds of the level and the split.

    It leaves β at the design's least-squares fit, from which x is measured.
    """
    (noise, d, c), count = marginal.variances.swapaxes(0, 1), marginal.terms[:, 0]
    squares, shapes = marginal.terms[:, -1], np.array([d, c, d * d, d * c, c * c])
    rough = marginal.rough_variance()[0]
    # The prior of a is flat, so it starts no lower than the rows could tell from zero.
    faint = np.vecdot(count, (d / (noise + rough[:, None])) ** 2) ** -0.5
    a, b = _unpacked(np.array([np.fmax(rough, faint), rough]))
    for _ in range(40):
        total = noise + (a * d.T + b * c.T).T
        weight = 0.5 / total**2
        by_a, by_b = _unpacked(np.vecdot(shapes[:2], weight * (squares - count * total)))
        d0, c0, aa, ab, bb = _unpacked(np.vecdot(shapes, weight * count))
        # These are the slopes and the information in log a and log b.
        by_a, by_b, aa, ab, bb = a * by_a, b * by_b, a * a * aa, a * b * ab, b * b * bb
        bend_a, bend_b = aa + np.maximum(-by_a, 1), bb + np.maximum(-by_b, 0.5)
        by_a, by_b, determinant = by_a + 1, by_b + 1 / (1 + b) - 0.5, bend_a * bend_b - ab * ab
        step_a = (bend_b * by_a - ab * by_b) / determinant
        step_b = (bend_a * by_b - ab * by_a) / determinant
        # Steps are relative, and shortened as a whole so that they follow a ridge.
        shortening = np.maximum(1, np.minimum(step_a, step_b) / -0.9)
        a, b = a * (1 + step_a / shortening), b * (1 + step_b / shortening)
        if (step_a * by_a + step_b * by_b).max() < 4:
            break
    # Where all but a few units share the largest se, b hardly touches the level, however large.
    units, of_c, of_square = _unpacked(np.vecdot([np.ones(c.shape), c, c * c], count))
    d0, c0 = abs(d0), abs(c0) * (of_c**2 >= np.minimum(units / 8, 30) * of_square)
    d0, c0 = d0 / (d0 + c0) + 1e-100, c0 / (d0 + c0) + 1e-40
    of_a, of_b = a * d0 / (a * d0 + b * c0), b * c0 / (a * d0 + b * c0)
    split_information = of_b**2 * aa - 2 * of_a * of_b * ab + of_a**2 * bb + 0.4
    return a, b, d0, c0, (aa + 2 * ab + bb + 1) ** -0.5, split_information**-0.5
