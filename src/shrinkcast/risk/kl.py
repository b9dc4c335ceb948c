"""Kullback–Leibler risks of forecasts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.errors import InputError
from shrinkcast.model.prior import Prior
from shrinkcast.numerics.arrays import Floats
from shrinkcast.paper.setting import Setting, require_prior
from shrinkcast.paper.stein import JamesStein
from shrinkcast.priors.mixture.prior import Mixture, priors_in
from shrinkcast.priors.normal import Normal
from shrinkcast.priors.spherical.base import require_between
from shrinkcast.priors.spherical.profiles import Flat
from shrinkcast.priors.uniform import Uniform
from shrinkcast.risk import integrals
from shrinkcast.risk.gain import Comparison
from shrinkcast.risk.quadratic import normal_errors
from shrinkcast.risk.results import Risk
from shrinkcast.risk.simulation import checked_draws, measured
from shrinkcast.risk.symmetry import Symmetry, symmetry_of


def kl_gain(
    prior: Prior | JamesStein,
    mu: ArrayLike,
    se: ArrayLike,
    se_next: ArrayLike | None = None,
    *,
    pooled_df: float | None = None,
    variance: Literal["integrate", "plugin"] = "integrate",
    assumed_variance: float = 1,
    draws: int | None = None,
    random_state: Any = 0,
) -> Risk:
    """R(μ, p_U) − R(μ, p_π), in nats: how much better than naive the joint forecast is.

    By equation (17) of George, Liang and Xu it is E log m(W; v_w) − E log m(X; v_x). That is
    integrated when se_next is proportional to se and the prior is spherical around targets that
    differ in at most one direction, unless a `Mixture` integrates its scale out. Otherwise the
    fit is simulated, all rows included.

    Args:
        prior: One of `shrinkcast.priors`, or a `shrinkcast.paper.JamesStein`.
        mu: The true values.
        se: The true standard errors, and `se_next` those of the next measurements.
        pooled_df: Both forecasts estimate the common scale, with these degrees of freedom.
        variance: Whether they then "integrate" the scale out, or use the "plugin" of Section 6.
        assumed_variance: Both forecasts take every variance to be this multiple of the truth.
        draws: The number of replications, if simulating: by default 4,000, or fewer past 500 units.
        random_state: A seed or a NumPy generator for them.

    >>> import shrinkcast as sc
    >>> round(kl_gain(sc.priors.Harmonic(toward=0), [0] * 5, 1, 0.2**0.5).value, 6)
    2.687639
    """
    mu, setting = Setting.around(mu, se, se_next)
    df = None if isinstance(pooled_df, float) and pooled_df == np.inf else pooled_df
    forecaster = Forecaster(prior, setting, df, variance, assumed_variance)
    return forecaster.gain(mu, checked_draws(draws, mu.size), random_state)


def naive_risk(se: ArrayLike, se_next: ArrayLike | None = None) -> Risk:
    """The KL risk of p_U at any μ, Σ log(1 + se²/se_next²)/2, which is the minimax risk.

    >>> round(naive_risk([1] * 5, 0.2**0.5).value, 4)
    4.4794
    """
    setting = Setting.of_vectors(se, se_next)
    return Risk(float(_naive_risks(setting).sum()), 0.0, "closed form")


def plugin_risk(se: ArrayLike, se_next: ArrayLike | None = None) -> Risk:
    """The KL risk of N(x, se_next²), which takes x for μ: Σ se²/(2 se_next²) at any μ.

    >>> round(plugin_risk([1] * 5, 0.2**0.5).value, 4)
    12.5
    """
    setting = Setting.of_vectors(se, se_next)
    return Risk(float(np.sum((setting.se / setting.se_next) ** 2) / 2), 0.0, "closed form")


@dataclass(frozen=True)
class Forecaster(Comparison):
    """A prior, the true standard errors, and what is known about their scale."""

    prior: Any
    setting: Setting
    df: float | None = None
    variance: str = "integrate"
    assumed: float = 1

    def __post_init__(self) -> None:
        if self.variance not in ("integrate", "plugin"):
            raise InputError(f'variance must be "integrate" or "plugin"; got {self.variance!r}')
        require_between("assumed_variance", self.assumed, 1e-6, 1e6)
        if self.df is not None:
            require_between("pooled_df", self.df, 1, 1e12)
            if self.assumed != 1:
                raise InputError("give pooled_df or assumed_variance, not both")
        if not isinstance(self.prior, JamesStein):
            require_prior(self.prior)
        elif not self.scale_known:
            raise InputError("JamesStein takes neither pooled_df nor assumed_variance")

    @property
    def scale_known(self) -> bool:
        return self.df is None and self.assumed == 1

    @property
    def raw_risks(self) -> Floats:
        return _naive_risks(self.setting)

    @cached_property
    def symmetry(self) -> Symmetry | None:
        prior = self.prior
        # Every other prior is stated in units of se, and so moves with a misjudged scale.
        if not self.scale_known and any(isinstance(each, Normal) for each in priors_in(prior)):
            return None
        return symmetry_of(prior, self.setting)

    def exact_gain(self, mu: Floats) -> Risk | None:
        if isinstance(self.prior, Normal) and self.scale_known:
            return _normal_gain(self.prior, mu, self.setting)
        if (symmetry := self.symmetry) is None:
            return None
        place, v_w = symmetry.place(mu / self.setting.se), self.setting.pooled_share[0]
        if isinstance(self.prior, JamesStein):
            return integrals.normalised_gain(symmetry, place, v_w)
        if self.df is None:
            return integrals.gain(symmetry, place, v_w, self.assumed)
        if self.variance == "plugin":
            return integrals.plugin_gain(symmetry, place, v_w, self.df)
        profile = symmetry.terms[0].profile
        if isinstance(self.prior, Mixture):
            return None
        if isinstance(profile, Flat):
            return Risk(0.0, 0.0, "closed form")
        power = self.prior.scale_df(profile.free) / 2
        return integrals.integrated_gain(profile, place[1], v_w, self.df, mu.size, power)

    def _batch(self, mu: Floats, count: int, generator: np.random.Generator) -> float:
        setting = self.setting
        x, y = (measured(mu, se, count, generator) for se in (setting.se, setting.se_next))
        factor: Floats | float = np.sqrt(self.assumed)
        if self.df is not None:
            factor = np.sqrt(generator.chisquare(self.df, (count, 1)) / self.df)
        integrated = self.df if self.variance == "integrate" else None

        def log_density(prior: Prior) -> float:
            fitted, rows = setting.fit(prior, x, factor, integrated)
            return fitted.forecast(rows, fitted.posterior(rows)).log_joint(y.ravel())

        return float(log_density(self.prior) - log_density(Uniform())) / count


def _naive_risks(setting: Setting) -> Floats:
    return np.log1p((setting.se / setting.se_next) ** 2) / 2


def _normal_gain(prior: Normal, mu: Floats, setting: Setting) -> Risk:
    v, u = setting.se**2, setting.se_next**2
    kept, error = normal_errors(prior, mu, setting)
    spread = kept * v + u
    gain = (np.log((v + u) / spread) + 1 - (u + error) / spread) / 2
    return Risk(float(gain.sum()), 0.0, "closed form")
