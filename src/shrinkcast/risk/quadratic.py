"""The risk of an estimator under squared error."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chi import over_radius
from shrinkcast.paper.setting import Setting, vector
from shrinkcast.paper.stein import JamesStein, james_stein
from shrinkcast.priors.base import Prior
from shrinkcast.priors.normal import Normal
from shrinkcast.risk.integrals import expect
from shrinkcast.risk.results import Risk
from shrinkcast.risk.simulation import checked_draws, measured, posterior_means, simulate
from shrinkcast.risk.symmetry import Symmetry, symmetry_of


def squared_error(
    rule: Prior | JamesStein | Callable[..., Any],
    mu: ArrayLike,
    se: ArrayLike,
    se_next: ArrayLike | None = None,
    *,
    draws: int | None = None,
    random_state: Any = 0,
) -> Risk:
    """E ‖δ(x) − μ‖² for x ~ N(μ, se²): equation (8) of George, Liang and Xu. For x it is Σ se².

    `rule` is a prior, whose posterior mean is δ; `sc.james_stein` or a `sc.paper.JamesStein`; or
    a function from the vector x to estimates, which is always simulated. `se_next` matters only
    to priors that use it. `draws` and `random_state` govern a simulation, if one is needed.

    >>> import shrinkcast as sc
    >>> round(squared_error(sc.priors.Harmonic(toward=0), [0] * 10, 1).value, 9)
    2.0
    """
    mu = vector("mu", mu)
    setting, draws = Setting.of(mu.size, se, se_next), checked_draws(draws, mu.size)
    setting.check_true_values(mu)
    if rule is james_stein:
        rule = JamesStein()
    if isinstance(rule, JamesStein):
        setting = Setting(setting.se, setting.se)
    if isinstance(rule, Normal):
        return Risk(float(normal_errors(rule, mu, setting)[1].sum()), 0.0, "closed form")
    symmetry = symmetry_of(rule, setting)
    if symmetry and len(symmetry.terms) == 1:
        return _of_one_target(symmetry, mu, setting.se)
    if symmetry and setting.equal:
        return _of_several_targets(symmetry, mu, setting.se[0])
    estimator = _estimator(rule, setting)

    def batch(count: int, generator: np.random.Generator) -> float:
        return (
            float(np.sum((estimator(measured(mu, setting.se, count, generator)) - mu) ** 2)) / count
        )

    return simulate(batch, draws, mu.size, random_state)


def normal_errors(prior: Normal, mu: Floats, setting: Setting) -> tuple[Floats, Floats]:
    """The weight that a fixed normal prior leaves on each estimate, and each one's risk."""
    setting.target(prior.mean)
    kept = 1 / (1 + (setting.se / prior.sd) ** 2)
    return kept, (kept * setting.se) ** 2 + ((1 - kept) * (mu - prior.mean)) ** 2


def _estimator(rule: Any, setting: Setting) -> Callable[[Floats], Floats]:
    if isinstance(rule, Prior):
        return partial(posterior_means, rule, setting=setting)
    if not callable(rule) or isinstance(rule, type):
        raise InputError(
            f"rule must be a prior, such as Harmonic(), or a function of x; got {rule!r}"
        )

    def estimate(x: Floats) -> Floats:
        result = vector("the rule's result", rule(x))
        if result.size != x.size:
            raise InputError(f"rule must return {x.size} estimates; it returned {result.size}")
        return result

    return lambda copies: np.array([estimate(x) for x in copies])


def _of_one_target(symmetry: Symmetry, mu: Floats, se: Floats) -> Risk:
    """The mean of Stein's estimate (11), for any se.

    With e the residual of x/se and θ its mean, E eᵢ² f(‖e‖²) = Var(eᵢ) E₂ f + θᵢ² E₄ f, where
    Eⱼ takes ‖e‖² to have j more dimensions.
    """
    profile, target = symmetry.terms[0].profile, symmetry.spine
    theta = target.residual(mu / se)
    noise, signal = se**2 @ target.free_share, se**2 @ theta**2
    distance2 = float(theta @ theta)
    # The tolerance is absolute, so the integrands are brought to a like size.
    scale = distance2 + target.free

    def pull(r2: Floats) -> Floats:
        return profile.pulls(r2, 1)[0]

    def overshoot(r2: Floats) -> Floats:
        first, second = profile.pulls(r2, 1)
        return (first**2 - 2 * second) * scale

    integrals = [
        over_radius(function, target.free + extra, distance2, 1, profile.kink(1))
        for function, extra in ((pull, 0), (overshoot, 2), (overshoot, 4))
    ]
    means, errors = np.transpose(integrals)
    weights = np.array([2 * noise, noise / scale, signal / scale])
    return Risk(float(se @ se - weights @ means), float(weights @ errors), "quadrature")


def _of_several_targets(symmetry: Symmetry, mu: Floats, se: float) -> Risk:
    """The mean of Stein's estimate (11), for a mixture under equal standard errors."""

    def saved(along: Floats, across2: Floats) -> Floats:
        logs = symmetry.log_terms(along, across2, 1)
        total = np.logaddexp.reduce(logs)
        slope_along = slope_across = laplacian = np.zeros_like(total)
        for term, log_term in zip(symmetry.terms, logs, strict=True):
            share, r2 = np.exp(log_term - total), term.offset(along) ** 2 + across2
            first, second = term.profile.pulls(r2, 1)
            slope_along = slope_along + share * first * term.offset(along)
            slope_across = slope_across + share * first
            laplacian = laplacian + share * term.profile.laplacian(r2, first, second)
        return slope_along**2 + slope_across**2 * across2 - 2 * laplacian

    value, error = expect(symmetry, symmetry.place(mu / se), 1, saved)
    return Risk(float(se**2 * (mu.size - value)), float(se**2 * error), "quadrature")
