"""Risks of symmetric rules, as integrals over the noise. Everything is in units of se."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chi import normal_rule, over_radius, radius_rule, refined, variance_rule
from shrinkcast.numerics.quadrature import Span, integrate
from shrinkcast.numerics.smooth import smoothly
from shrinkcast.paper.pseudo import masses
from shrinkcast.paper.stein import PseudoMarginal
from shrinkcast.priors.spherical.profiles import Profile
from shrinkcast.risk.results import Risk
from shrinkcast.risk.symmetry import Symmetry

NEGLIGIBLE = 1e-12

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
        return lambda along, across2: scaled.log_marginal(along, across2, v)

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


def plugin_gain(symmetry: Symmetry, place: tuple[float, float], v_w: float, df: float) -> Risk:
    """Section 6: the gain averaged over an assumed variance that is χ²(df)/df of the truth."""

    def estimate(panels: int) -> float:
        assumed, chance = variance_rule(df, panels)
        if symmetry.line is not None:
            used = chance > NEGLIGIBLE
            return float(
                chance[used] @ [gain(symmetry, place, v_w, a).value for a in assumed[used]]
            )
        means = []
        for v in (v_w, 1.0):
            r2, weight = radius_rule(symmetry.spine.free, place[1], v, panels)
            log_m = symmetry.log_marginal(np.zeros(1), r2[:, None] / assumed, v)
            means.append(weight @ log_m @ chance)
        return float(means[0] - means[1])

    return Risk(*refined(estimate, 1e-8), "quadrature")


def integrated_gain(
    profile: Profile, distance2: float, v_w: float, df: float, units: int, power: float
) -> Risk:
    """The gain over Student's t, with the factor λ on every variance integrated out.

    The marginal becomes M = E λ^(−power) m(r²/λ; v), over λ = s/χ²(df) with s ~ χ²(df). Once y
    is seen, y − x adds a degree of freedom for each unit. For the harmonic prior M is Kato's.
    """

    def mean_log_marginal(v: float, df: float, panels: int) -> float:
        r2, weight = radius_rule(profile.free, distance2, v, panels)
        estimated, chance = variance_rule(df, panels)
        over_scale = partial(_over_scale, profile, v, df, power)
        log_m = smoothly(over_scale, r2[:, None] / estimated, v)[0] - power * np.log(estimated)
        return float(weight @ log_m @ chance)

    def estimate(panels: int) -> float:
        return mean_log_marginal(v_w, df + units, panels) - mean_log_marginal(1, df, panels)

    return Risk(*refined(estimate, 1e-8), "quadrature")


def _over_scale(profile: Profile, v: float, df: float, power: float, r2: Floats) -> Floats:
    """log E τ^power m(τ r²; v) for τ ~ χ²(df)/df, as (1, points)."""

    def log_density(_: Ints, log_tau: Floats) -> tuple[Floats, Floats]:
        return df / 2 * (log_tau - np.expm1(log_tau)), log_tau[..., None]

    def integrand(which: Ints, log_tau: Floats) -> tuple[Floats, Floats]:
        log_chance, values = log_density(which, log_tau)
        log_m = profile.log_marginal(r2[which, None] * np.exp(log_tau), v)
        return log_chance + power * log_tau + log_m, values

    sd, reach = min(np.sqrt(2 / df), 1), np.sqrt(120 / df) + 60 / df
    guess = np.array([[0], [sd], [-reach], [np.log1p(reach + 4 * power / df)]])
    total = integrate(log_density, [Span(*guess)], [64], 1e-12).log_integral
    rule = integrate(integrand, [Span(*guess.repeat(r2.size, axis=1))], [64], 1e-12)
    return rule.log_integral[None] - total


def _difference(left: Floats, right: Floats) -> Risk:
    rounding = 4 * np.finfo(float).eps * (abs(left[0]) + abs(right[0]))
    return Risk(float(left[0] - right[0]), float(left[1] + right[1] + rounding), "quadrature")
