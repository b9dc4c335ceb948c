"""A normal scale mixture with the user's own mixing density."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.model.claims import Claim, Status, unproved
from shrinkcast.model.design import Design
from shrinkcast.model.targets import Toward
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.memo import cached
from shrinkcast.priors.spherical.base import SphericalPrior, require_between
from shrinkcast.priors.spherical.conditions import (
    LEAST_LOG,
    LEAST_VARIANCE,
    Check,
    check_laplacian,
    check_mixing,
)

DECADES = 10.0 ** np.arange(31)


@dataclass(frozen=True)
class ScaleMixture(SphericalPrior):
    """μ − target ~ N(0, s v0 se²), where s has density ∝ h(s).

    Equation (27) of George, Liang and Xu. `h` takes s > 0, as a number or an array, and must be
    smooth; it need not be integrable. If it passes a numerical check of Theorem 3 or Theorem 1,
    the guarantee is "approximate": a grid proves nothing.

    >>> import shrinkcast as sc
    >>> prior = ScaleMixture(lambda s: 1 / (1 + s), toward=0)
    >>> sc.shrink(range(5), 1, prior=prior).guarantee.status
    'approximate'
    """

    h: Callable[[Any], Any]
    v0: float = 1
    toward: Toward = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("v0", self.v0, 1e-12, 1e12)
        if not callable(self.h):
            raise InputError(
                f"h must be a function of s, such as lambda s: 1 / (1 + s); got {self.h!r}"
            )
        if not np.isfinite(self.log_mixing(self.v0 * np.geomspace(1e-8, 1e8, 1601))).any():
            raise InputError("h must be positive somewhere between s = 1e-8 and 1e8")

    def log_mixing(self, t: Floats) -> Floats:
        s = t / self.v0
        with np.errstate(all="ignore"):
            density = self._density(s)
            # A power times an exponential gives ∞ · 0 at the far ends.
            density = np.where(np.isnan(density) & ((s < 1e-8) | (s > 1e8)), 0, density)
            wrong = ~((density >= 0) & (density < np.inf))
            if wrong.any():
                raise InputError(
                    "h must be finite, not negative, and integrable near 0; "
                    f"h({s[wrong][0]:.3g}) is {density[wrong][0]}"
                )
            return np.log(density)

    def _density(self, s: Floats) -> Floats:
        with suppress(
            TypeError, ValueError
        ):  # h may be written for one number, with `math` or `if`
            return np.broadcast_to(np.asarray(self.h(s.copy()), dtype=float), s.shape)
        try:
            return np.vectorize(self.h, otypes=[float])(s)
        except (TypeError, ValueError, ArithmeticError) as error:
            raise InputError(f"h must give a number for every s > 0: {error}") from error

    @cached
    def tail_power(self) -> float:
        """The slope of log h at the last decades before it underflows; −∞ if it still steepens."""
        log_h = self.log_mixing(self.v0 * DECADES)
        underflows = log_h[-1] < LEAST_LOG
        slopes = np.diff(log_h[log_h >= LEAST_LOG][-3:]) / np.log(10)
        if slopes.size < 2 or (underflows and abs(slopes[1] - slopes[0]) > 1e-3):
            return -np.inf
        return round(float(slopes[1]), 10)

    def superharmonic_in(self, residual_df: int) -> Status:
        passed = check_laplacian(self, residual_df, LEAST_VARIANCE, root=False)
        return "approximate" if passed else "none"

    def claim(self, design: Design, shrunk: Bools) -> Claim:
        for residual_df in np.unique(design.residual_df[shrunk]).tolist():
            self.require_finite(residual_df)
            check = self._check(design, residual_df, shrunk)
            if not check:
                return unproved(repr(check))
        return Claim("approximate", "approximate", repr(check))

    def _check(self, design: Design, residual_df: int, shrunk: Bools) -> Check:
        if not design.guard.proportional:
            return check_laplacian(self, residual_df, LEAST_VARIANCE, root=False)
        if self.v0 >= 1 and (check := check_mixing(self, self.v0, residual_df)):
            return check
        v_w = max(1 - 1 / design.guard.ratio_range[0, shrunk].min(), LEAST_VARIANCE)
        return check_laplacian(self, residual_df, v_w, root=True)
