"""The James–Stein estimator, and the pseudo-marginal behind it (Section 7 of the paper)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.errors import InputError
from shrinkcast.model.targets import Toward, as_target
from shrinkcast.numerics.arrays import Floats
from shrinkcast.paper.flats import Target
from shrinkcast.paper.setting import Setting, vector
from shrinkcast.priors.spherical.profiles import Profile


def james_stein(
    estimate: ArrayLike, se: ArrayLike, positive_part: bool = True, toward: Toward = 0
) -> Floats:
    """Shrink estimates by the James–Stein rule, equation (44) of George, Liang and Xu.

        δ = target + (1 − (p − 2)/‖(x − target)/se‖²) (x − target),

    with the factor floored at 0 if `positive_part`. For p ≥ 3 it beats x under the loss
    Σ (δ − μ)²/se² at every μ, although a single unit may do worse. `toward` is a number, a
    vector, a `Subspace`, or None for the weighted mean; p is the dimension left to shrink.

    >>> james_stein([2.0, 0.0, -2.0], se=2.0).tolist()
    [1.0, 0.0, -1.0]
    """
    x = vector("estimate", estimate)
    setting = Setting.of(x.size, se)
    target, profile = JamesStein(positive_part, toward).on(setting)
    residual = target.residual(x / setting.se)
    # On the target the plain rule divides by zero, and there is nothing to move.
    with np.errstate(over="ignore"):
        r2 = residual @ residual
    return x - profile.pull(r2, 1) * residual * setting.se if r2 else x


@dataclass(frozen=True)
class JamesStein:
    """The James–Stein rule, for `sc.risk` and `sc.paper` to take in place of a prior.

    Its marginal is the pseudo-marginal m_S of equations (49) and (50), and its forecast is
    p_S of (51) divided by its mass.

    >>> import shrinkcast as sc
    >>> round(sc.risk.squared_error(JamesStein(positive_part=False), [0] * 10, 1).value, 9)
    2.0
    """

    positive_part: bool = True
    toward: Toward = 0

    def __post_init__(self) -> None:
        as_target(self.toward)

    def on(self, setting: Setting) -> tuple[Target, PseudoMarginal]:
        target = Target.of(self.toward, setting)
        if target.free < 3:
            needed = setting.size - target.free + 3
            raise InputError(f"James–Stein needs at least {needed} units; got {setting.size}")
        if not setting.proportional:
            raise InputError("James–Stein's forecast needs se_next to be one multiple of se")
        return target, PseudoMarginal(target.free, bool(self.positive_part))


@dataclass(frozen=True)
class PseudoMarginal(Profile):
    """k_p r^(2 − p), capped for the positive part by a normal curve that joins it smoothly."""

    positive_part: bool

    def kink(self, v: float) -> float:
        return float(np.sqrt((self.free - 2) * v)) if self.positive_part else 0.0

    def _outer(self, r2: Floats, v: float) -> Floats:
        return np.maximum(r2, self.kink(v) ** 2)

    def pull(self, r2: Floats, v: float) -> Floats:
        return (self.free - 2) / self._outer(r2, v)

    def log_marginal(self, r2: Floats, v: float) -> Floats:
        n, outer = self.free / 2 - 1, self._outer(r2, v)
        return (outer - r2) / (2 * v) - n * (1 + np.log(outer / (2 * n)))

    def pulls(self, r2: Floats, v: float) -> tuple[Floats, Floats]:
        first = self.pull(r2, v)
        return first, first**2 * np.where(r2 < self.kink(v) ** 2, 1, self.free / (self.free - 2))
