"""The risk of an estimator under squared error, plain or weighted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.errors import InputError
from shrinkcast.model.prior import Prior
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chi import over_radius
from shrinkcast.paper.setting import Setting, positive, vector
from shrinkcast.paper.stein import JamesStein, james_stein
from shrinkcast.priors.normal import Normal
from shrinkcast.risk.gain import Comparison
from shrinkcast.risk.integrals import expect
from shrinkcast.risk.results import Risk
from shrinkcast.risk.simulation import checked_draws, measured, simulate
from shrinkcast.risk.symmetry import Symmetry, symmetry_of


def squared_error(
    rule: Prior | JamesStein | Callable[..., Any],
    mu: ArrayLike,
    se: ArrayLike,
    se_next: ArrayLike | None = None,
    *,
    weights: ArrayLike = 1,
    draws: int | None = None,
    random_state: Any = 0,
) -> Risk:
    """E Σ wᵢ (δᵢ(x) − μᵢ)² for x ~ N(μ, se²): with w = 1, equation (8) of George, Liang and Xu.

    `rule` is a prior, whose posterior mean is δ; `sc.james_stein` or a `sc.paper.JamesStein`; or
    a function from the vector x to estimates, which is always simulated. `se_next` matters only
    to priors that use it. The `weights` w are positive: one number, or one for each unit.
    `draws` and `random_state` govern a simulation, if one is needed.

    >>> import shrinkcast as sc
    >>> round(squared_error(sc.priors.Harmonic(toward=0), [0] * 10, 1).value, 9)
    2.0
    """
    mu, setting = Setting.around(mu, se, se_next)
    estimator, draws = Estimator.of(rule, setting, weights), checked_draws(draws, mu.size)

    def batch(count: int, generator: np.random.Generator) -> float:
        x = measured(mu, setting.se, count, generator)
        return estimator.mean_loss(estimator.estimates(x), mu)

    return estimator.exact_risk(mu) or simulate(batch, draws, mu.size, random_state)


def squared_error_gain(
    rule: Prior | JamesStein | Callable[..., Any],
    mu: ArrayLike,
    se: ArrayLike,
    se_next: ArrayLike | None = None,
    *,
    weights: ArrayLike = 1,
    draws: int | None = None,
    random_state: Any = 0,
) -> Risk:
    """Σ wᵢ seᵢ² − E Σ wᵢ (δᵢ(x) − μᵢ)²: how much less `squared_error` the rule has than x.

    The arguments are those of `squared_error`. A simulation scores δ and x on the same noise,
    so a small gain is measured far more precisely than by subtracting two risks.

    >>> import shrinkcast as sc
    >>> round(squared_error_gain(sc.priors.Harmonic(toward=0), [0] * 10, 2, weights=1 / 4).value, 9)
    8.0
    """
    mu, setting = Setting.around(mu, se, se_next)
    estimator = Estimator.of(rule, setting, weights)
    return estimator.gain(mu, checked_draws(draws, mu.size), random_state)


@dataclass(frozen=True)
class Estimator(Comparison):
    """A rule, the true standard errors, and the weights of its squared errors."""

    rule: Any
    setting: Setting
    weights: Floats

    @classmethod
    def of(cls, rule: Any, setting: Setting, weights: ArrayLike) -> Estimator:
        if rule is james_stein:
            rule = JamesStein()
        if isinstance(rule, JamesStein):
            setting = Setting(setting.se, setting.se)
        elif not isinstance(rule, Prior) and (not callable(rule) or isinstance(rule, type)):
            raise InputError(
                f"rule must be a prior, such as Harmonic(), or a function of x; got {rule!r}"
            )
        return cls(rule, setting, positive("weights", weights, setting.size))

    @property
    def raw_risks(self) -> Floats:
        """These are also the weights of the errors in units of se."""
        return self.weights * self.setting.se**2

    @cached_property
    def rule_symmetry(self) -> Symmetry | None:
        return symmetry_of(self.rule, self.setting)

    @cached_property
    def symmetry(self) -> Symmetry | None:
        # The loss shares the rule's symmetry only if it counts every unit alike, in units of se.
        alike = np.allclose(self.raw_risks, self.raw_risks[0], rtol=1e-12, atol=0)
        return self.rule_symmetry if alike else None

    def estimates(self, x: Floats) -> Floats:
        """δ for each row of the (copies, p) array x."""
        if isinstance(self.rule, Prior):
            fitted, rows = self.setting.fit(self.rule, x)
            return fitted.posterior(rows).moments[0].reshape(x.shape)
        results = [vector("the rule's result", self.rule(each)) for each in x]
        if wrong := [result.size for result in results if result.size != self.setting.size]:
            raise InputError(f"rule must return {x.shape[1]} estimates; it returned {wrong[0]}")
        return np.array(results)

    def mean_loss(self, estimates: Floats, mu: Floats) -> float:
        return float(np.mean((estimates - mu) ** 2 @ self.weights))

    def exact_risk(self, mu: Floats) -> Risk | None:
        """None if the risk has to be simulated."""
        if isinstance(self.rule, Normal):
            risks = normal_errors(self.rule, mu, self.setting)[1]
            return Risk(float(self.weights @ risks), 0.0, "closed form")
        if self.rule_symmetry and len(self.rule_symmetry.terms) == 1:
            return _of_one_target(self.rule_symmetry, mu / self.setting.se, self.raw_risks)
        if self.symmetry:
            return _of_several_targets(self.symmetry, mu / self.setting.se, self.raw_risks[0])
        return None

    def exact_gain(self, mu: Floats) -> Risk | None:
        risk = self.exact_risk(mu)
        return risk and Risk(float(self.raw_risks.sum()) - risk.value, risk.error, risk.method)

    def _batch(self, mu: Floats, count: int, generator: np.random.Generator) -> float:
        x = measured(mu, self.setting.se, count, generator)
        return self.mean_loss(x, mu) - self.mean_loss(self.estimates(x), mu)


def normal_errors(prior: Normal, mu: Floats, setting: Setting) -> tuple[Floats, Floats]:
    """The weight that a fixed normal prior leaves on each estimate, and each one's risk."""
    setting.target(prior.mean)
    kept = 1 / (1 + (setting.se / prior.sd) ** 2)
    return kept, (kept * setting.se) ** 2 + ((1 - kept) * (mu - prior.mean)) ** 2


def _of_one_target(symmetry: Symmetry, mu: Floats, weights: Floats) -> Risk:
    """The mean of Stein's estimate (11), with μ and the weights in units of se.

    With e the residual of x/se and θ its mean, E eᵢ² f(‖e‖²) = Var(eᵢ) E₂ f + θᵢ² E₄ f, where
    Eⱼ takes ‖e‖² to have j more dimensions.
    """
    profile, target = symmetry.terms[0].profile, symmetry.spine
    theta = target.residual(mu)
    noise, signal = weights @ target.free_share, weights @ theta**2
    distance2 = float(theta @ theta)
    # The tolerance is absolute, so the integrands are brought to a like size.
    scale = distance2 + target.free

    def shrinkage(r2: Floats) -> Floats:
        return profile.pulls(r2, 1)[0]

    def overshoot(r2: Floats) -> Floats:
        first, second = profile.pulls(r2, 1)
        return (first**2 - 2 * second) * scale

    integrals = [
        over_radius(function, target.free + extra, distance2, 1, profile.kink(1))
        for function, extra in ((shrinkage, 0), (overshoot, 2), (overshoot, 4))
    ]
    means, errors = np.transpose(integrals)
    factors = np.array([2 * noise, noise / scale, signal / scale])
    return Risk(float(weights.sum() - factors @ means), float(factors @ errors), "quadrature")


def _of_several_targets(symmetry: Symmetry, mu: Floats, weight: float) -> Risk:
    """The mean of Stein's estimate (11), for a mixture, with μ and one weight in units of se."""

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

    value, error = expect(symmetry, symmetry.place(mu), 1, saved)
    return Risk(float(weight * (mu.size - value)), float(weight * error), "quadrature")
