"""Risks of symmetric rules, as integrals over the noise. Everything is in units of se."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy.special import betainc

from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chi import normal_rule, over_radius, radius_rule, refined, variance_rule
from shrinkcast.paper.pseudo import masses
from shrinkcast.paper.stein import PseudoMarginal
from shrinkcast.risk.results import Risk
from shrinkcast.risk.symmetry import Symmetry

Field = Callable[[Floats, Floats], Floats]
"""A function of `along` and of the square of `across`, which broadcast against each other."""


def expect(symmetry: Symmetry, place: tuple[float, float], v: float, field: Field) -> Floats:
    """E field(Z) and its error, for Z ~ N(μ, vI) with μ at `place`."""
    free, kink = symmetry.spine.free, symmetry.terms[0].profile.kink(v)
    if symmetry.line is None:
        return np.array(over_radius(lambda r2: field(np.zeros(1), r2), free, place[1], v, kink))

    def estimate(panels: int) -> float:
        along, weight = normal_rule(place[0], v, 2 * panels)
        return over_radius(lambda r2: weight @ field(along[:, None], r2), free, place[1], v)[0]

    return np.array(refined(estimate, 1e-9))


def gain(symmetry: Symmetry, place: tuple[float, float], v_w: float, assumed: float = 1) -> Risk:
    """Equation (17), for a forecaster who takes every variance to be `assumed` times its size."""

    def log_marginal(v: float) -> Field:
        return lambda along, across2: reduce(
            np.logaddexp, scaled.log_terms(along, across2, v), -np.inf
        )

    # To that forecaster, distances are shorter by √assumed and the noise is that much smaller.
    root = np.sqrt(assumed)
    scaled, seen = symmetry.in_units_of(root), (place[0] / root, place[1] / assumed)
    at_w, at_x = (expect(scaled, seen, v / assumed, log_marginal(v)) for v in (v_w, 1.0))
    return _difference(at_w, at_x)


def normalised_gain(symmetry: Symmetry, place: tuple[float, float], v_w: float) -> Risk:
    """The gain of p_S divided by its mass."""
    profile = symmetry.terms[0].profile
    assert isinstance(profile, PseudoMarginal)
    at_w = expect(symmetry, place, v_w, lambda _, r2: profile.log_marginal(r2, v_w))
    at_x = over_radius(
        lambda r2: profile.log_marginal(r2, 1) + np.log(masses(profile, r2, v_w)),
        profile.free,
        place[1],
        1,
    )
    return _difference(at_w, np.array(at_x))


def plugin_gain(symmetry: Symmetry, distance2: float, v_w: float, df: float) -> Risk:
    """Section 6: the gain averaged over an assumed variance that is χ²(df)/df of the truth."""

    def estimate(panels: int) -> float:
        assumed, chance = variance_rule(df, panels)
        means = []
        for v in (v_w, 1.0):
            r2, weight = radius_rule(symmetry.spine.free, distance2, v, panels)
            terms = symmetry.log_terms(np.zeros(1), r2[:, None] / assumed, v)
            means.append(weight @ reduce(np.logaddexp, terms) @ chance)
        return means[0] - means[1]

    return Risk(*refined(estimate, 1e-8), "quadrature")


def kato_gain(free: int, distance2: float, v_w: float, df: float, units: int) -> Risk:
    """The harmonic prior with the variance integrated out, against Student's t (Kato, 2009).

    The marginal is r^(2 − p) I_ξ(p/2 − 1, df/2) with ξ = r²/(r² + v s) and s ~ χ²(df). Once y
    is seen, y − x adds one degree of freedom a unit.
    """
    n = free / 2 - 1

    def mean_log_marginal(v: float, df: float, panels: int) -> float:
        r2, weight = radius_rule(free, distance2, v, panels)
        ratio, chance = variance_rule(df, panels)
        share = betainc(n, df / 2, 1 / (1 + v * df * ratio / r2[:, None]))
        # The share underflows only where the noise has no mass.
        return weight @ (np.log(np.maximum(share, 1e-308)) @ chance - n * np.log(r2))

    def estimate(panels: int) -> float:
        return mean_log_marginal(v_w, df + units, panels) - mean_log_marginal(1, df, panels)

    return Risk(*refined(estimate, 1e-8), "quadrature")


def _difference(left: Floats, right: Floats) -> Risk:
    rounding = 4 * np.finfo(float).eps * (abs(left[0]) + abs(right[0]))
    return Risk(float(left[0] - right[0]), float(left[1] + right[1] + rounding), "quadrature")
