"""Strawderman's priors, some of which are both proper and minimax."""

from dataclasses import dataclass

import numpy as np

from shrinkcast.model.claims import Claim, Status, both_proved, unproved
from shrinkcast.model.design import Design
from shrinkcast.model.targets import Toward
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.priors.spherical.base import (
    SUPERHARMONIC,
    SphericalPrior,
    least_df_among,
    require_between,
)


@dataclass(frozen=True)
class Strawderman(SphericalPrior):
    """μ − target ~ N(0, s v0 se²), where s has density ∝ (1 + s)^(a − 2).

    Equations (7) and (26) of George, Liang and Xu, with `v0` in units of se². It is proper for
    a < 1 and harmonic at a = 2. With p dimensions to shrink, it is minimax by Theorem 3 when
    3 − p/2 ≤ a < 2, v0 ≥ 1 and se_next is proportional to se.

    >>> import shrinkcast as sc
    >>> prior = Strawderman(a=0.5, toward=0)
    >>> [sc.shrink(range(p), 1, prior=prior).guarantee.holds for p in (4, 5)]
    [False, True]
    """

    a: float
    v0: float = 1
    toward: Toward = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("a", self.a, -1e6, 1e6)
        require_between("v0", self.v0, 1e-12, 1e12)

    def log_mixing(self, t: Floats) -> Floats:
        return (self.a - 2) * np.log1p(t / self.v0)

    @property
    def tail_power(self) -> float:
        return self.a - 2

    def superharmonic_in(self, p: int) -> Status:
        return "proved" if self.a == 2 else "none"

    def claim(self, design: Design, shrunk: Bools) -> Claim:
        if self.a == 2:
            return SUPERHARMONIC
        p = least_df_among(design, shrunk)
        if not 3 - p / 2 <= self.a < 2:
            needed = f"{3 - p / 2:g} ≤ a ≤ 2 in {p:,} dimensions, and a is {self.a:g}"
        elif self.v0 < 1:
            needed = f"v0 ≥ 1, and v0 is {self.v0:g}"
        elif not design.guard.proportional:
            needed = "se_next to be one multiple of se"
        else:
            return both_proved("The prior meets Theorem 3")
        return unproved(f"Theorem 3 needs {needed}.")
