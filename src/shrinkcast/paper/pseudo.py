"""The forecast built from the James–Stein pseudo-marginal, which is not a density until scaled."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.model.targets import Toward
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chi import REACH, gauss_legendre, log_chi_density, refined
from shrinkcast.numerics.smooth import smoothly
from shrinkcast.paper.marginals import kl_estimate
from shrinkcast.paper.setting import Setting, paired, points
from shrinkcast.paper.stein import JamesStein, PseudoMarginal


def pseudo_mass(
    x: ArrayLike, se: ArrayLike = 1, se_next: ArrayLike | None = None, toward: Toward = 0
) -> Floats:
    """∫ p_S(y | x) dy, for p_S of equation (51) of George, Liang and Xu. It is at most 1.

    >>> round(float(pseudo_mass([0] * 5, 1, 0.2**0.5)), 3)
    0.366
    """
    x = points("x", x)
    setting = Setting.of(x.shape[-1], se, se_next)
    target, profile = JamesStein(toward=toward).on(setting)
    r2 = (target.residual(x / setting.se) ** 2).sum(axis=-1)
    return masses(profile, r2, setting.pooled_share[0])[()]


def pseudo_logpdf(
    x: ArrayLike,
    y: ArrayLike,
    se: ArrayLike = 1,
    se_next: ArrayLike | None = None,
    toward: Toward = 0,
    normalised: bool = True,
) -> Floats:
    """log p_S(y | x), equation (51) of George, Liang and Xu, divided by its mass if `normalised`.

    The normalised version is a true density, and it dominates p_U for p ≥ 3.

    >>> plain = pseudo_logpdf([0] * 5, [1] * 5, normalised=False)
    >>> round(float(np.exp(plain - pseudo_logpdf([0] * 5, [1] * 5))), 3)
    0.541
    """
    x, y = paired(x, y)
    naive = Setting.of(x.shape[-1], se, se_next).naive_logpdf(x, y)
    log_density = naive + kl_estimate(JamesStein(toward=toward), x, y, se, se_next)
    return log_density - np.log(pseudo_mass(x, se, se_next, toward)) if normalised else log_density


def masses(profile: PseudoMarginal, r2: Floats, v_w: float) -> Floats:
    """E m_S(W; v_w)/m_S(x; 1) for W ~ N(x, 1 − v_w), at each squared distance of x."""

    def log_mean(r2: Floats) -> Floats:
        """Without the division, which has a kink, it is smooth in x."""
        return np.log([[_mass(profile, each, v_w) for each in r2]]) + profile.log_marginal(r2, 1)

    return np.minimum(np.exp(smoothly(log_mean, r2, 1)[0] - profile.log_marginal(r2, 1)), 1)


def _mass(profile: PseudoMarginal, r2: Floats, v_w: float) -> float:
    gap, free = max(1 - v_w, np.finfo(float).eps), profile.free
    shift = float(np.sqrt(r2 / gap))
    # m_S draws W toward the target, as a posterior would, and far out of N(x, gap)'s bulk.
    kept = 1 - gap * min(float(profile.pull(r2, 1)), 1)
    centre, reach = np.sqrt(kept**2 * r2 / gap + kept * free), REACH * free**0.25
    at_x, kink = profile.log_marginal(r2, 1), profile.kink(v_w) / np.sqrt(gap)

    def estimate(panels: int) -> float:
        r, weight = gauss_legendre(max(centre - reach, 0), centre + reach, panels, kink)
        log_ratio = profile.log_marginal(gap * r * r, v_w) - at_x
        return float(weight @ np.exp(log_chi_density(r, free, shift) + log_ratio))

    return refined(estimate, 1e-9)[0]
