"""The marginal m(z; v) of any prior, and what the paper builds from it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.errors import InputError
from shrinkcast.model.prior import Prior
from shrinkcast.numerics.arrays import Floats
from shrinkcast.paper.flats import Target
from shrinkcast.paper.setting import Setting, paired, points, positive, require_prior
from shrinkcast.paper.stein import JamesStein
from shrinkcast.priors.spherical.faith import Faith
from shrinkcast.priors.spherical.profiles import Profile, profile_of


@dataclass(frozen=True)
class Marginal:
    """m(z; v) and its derivatives in z. The fields stay finite where m itself underflows."""

    log_value: Floats
    log_gradient: Floats
    """∇ log m. The posterior mean is z + v ∇ log m (Brown, 1971)."""
    curvature: Floats
    """(∂²m/∂zᵢ²)/m for each unit. Its sum is Δm/m."""

    @property
    def value(self) -> Floats:
        return np.exp(self.log_value)

    @property
    def gradient(self) -> Floats:
        return self.value[..., None] * self.log_gradient

    @property
    def laplacian(self) -> Floats:
        return self.value * self.curvature.sum(axis=-1)


def marginal(
    prior: Prior | JamesStein,
    z: ArrayLike,
    v: ArrayLike | None = None,
    se: ArrayLike = 1,
    se_next: ArrayLike | None = None,
) -> Marginal:
    """m(z; v) = ∫ N(z; μ, v) π(μ) dμ, equation (13) of George, Liang and Xu, up to a constant.

    Priors are stated relative to the standard errors, so `se` and `se_next` fix π, as they do
    in `shrink`. The variance `v`, which is se² by default, then varies with π held still.
    `z` is one vector, or an array of them along its last axis.

    >>> import shrinkcast as sc
    >>> m = marginal(sc.priors.Harmonic(toward=0), [0.0] * 5, v=0.5)
    >>> round(float(m.laplacian / m.value), 9)
    -6.0
    """
    z = points("z", z)
    setting = Setting.of(z.shape[-1], se, se_next)
    ratio = np.ones(setting.size) if v is None else positive("v", v, setting.size) / setting.se**2
    return _marginal(prior, z, ratio, setting)


def stein_estimate(prior: Prior | JamesStein, x: ArrayLike, se: ArrayLike = 1) -> Floats:
    """An unbiased estimate of the squared error that the posterior mean saves over x.

    It is Σ seᵢ⁴ [(∂ᵢ log m)² − 2 ∂ᵢ²m/m], which is equation (11) of the paper when se = 1.

    >>> float(stein_estimate(JamesStein(), [3, 0, 0, 0, 0]).round(9))
    1.0
    """
    x = points("x", x)
    setting = Setting.of(x.shape[-1], se)
    m = _marginal(prior, x, np.ones(setting.size), setting)
    return (m.log_gradient**2 - 2 * m.curvature) @ setting.se**4


def kl_estimate(
    prior: Prior | JamesStein,
    x: ArrayLike,
    y: ArrayLike,
    se: ArrayLike = 1,
    se_next: ArrayLike | None = None,
) -> Floats:
    """log m(w; v_w) − log m(x; v_x): the unbiased estimate, from (17), of the KL risk saved.

    >>> import shrinkcast as sc
    >>> round(float(kl_estimate(sc.priors.Harmonic(toward=0), [0] * 4, [0] * 4) / np.log(2)), 9)
    1.0
    """
    x, y = paired(x, y)
    setting = Setting.of(x.shape[-1], se, se_next)
    at_w = _marginal(prior, setting.pooled(x, y), setting.pooled_share, setting)
    return at_w.log_value - _marginal(prior, x, np.ones(setting.size), setting).log_value


def shrinkage_factor(
    prior: Prior | JamesStein,
    x: ArrayLike,
    y: ArrayLike,
    se: ArrayLike = 1,
    se_next: ArrayLike | None = None,
) -> Floats:
    """b(x, y) = m(w; v_w)/m(x; v_x) = p(y | x)/p_U(y | x), equation (29) of the paper.

    >>> import shrinkcast as sc
    >>> round(float(shrinkage_factor(sc.priors.Harmonic(toward=0), [0] * 4, [0] * 4)), 9)
    2.0
    """
    return np.exp(kl_estimate(prior, x, y, se, se_next))


def _marginal(prior: Prior | JamesStein, z: Floats, ratio: Floats, setting: Setting) -> Marginal:
    """`ratio` is v/se²."""
    if isinstance(prior, JamesStein):
        return _of_profile(*prior.on(setting), z, ratio, setting)
    require_prior(prior)
    if isinstance(prior, Faith) and prior.repels((target := Target.of(prior.toward, setting)).free):
        return _of_profile(target, profile_of(prior, target.free), z, ratio, setting)
    return _of_posterior(prior, z, ratio, setting)


def _of_profile(
    target: Target, profile: Profile, z: Floats, ratio: Floats, setting: Setting
) -> Marginal:
    if not setting.proportional or np.ptp(ratio) > 1e-9 * ratio[0]:
        raise InputError("this marginal needs v and se_next² to be multiples of se²")
    residual = target.residual(z / setting.se)
    r2 = (residual**2).sum(axis=-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):  # plain James–Stein has a pole
        first, second = profile.pulls(r2, ratio[0])
        curvature = (second * residual**2 - first * target.free_share) / setting.se**2
        log_value = profile.log_marginal(r2, ratio[0])[..., 0][()]
        return Marginal(log_value, -first * residual / setting.se, curvature)


def _of_posterior(prior: Prior, z: Floats, ratio: Floats, setting: Setting) -> Marginal:
    """The derivatives come from the posterior's first two moments, by Tweedie's formulas."""
    copies = z.reshape(-1, setting.size)
    fitted, rows = setting.fit(prior, copies)
    if not fitted.shrunk.all():
        return Marginal(np.zeros(z.shape[:-1])[()], 0 * z, 0 * z)
    standardised = fitted.design.standardise(rows, rows.measured)
    noise = standardised.noise * np.tile(ratio, len(copies))
    posterior, log_value = fitted.refitted(replace(standardised, noise=noise))
    mean, sd = posterior.moments.reshape(2, *z.shape)
    v = ratio * setting.se**2
    log_gradient = (mean - z) / v
    curvature = log_gradient**2 + (sd**2 / v - 1) / v
    return Marginal(log_value.reshape(z.shape[:-1])[()], log_gradient, curvature)
