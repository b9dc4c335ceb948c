"""Faith's multivariate t priors."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from shrinkcast.model.claims import Claim, Status, unproved
from shrinkcast.model.design import Design
from shrinkcast.model.targets import Toward
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.priors.spherical.base import SUPERHARMONIC, SphericalPrior, require_between


@dataclass(frozen=True)
class Faith(SphericalPrior):
    """π(μ) ∝ (‖(μ − target)/se‖² + 2/a2)^−(a1 + p/2), with p dimensions to shrink.

    The t priors of Faith (1978), from Section 3 of George, Liang and Xu. They are superharmonic,
    and so minimax, for −p/2 ≤ a1 ≤ −1, and proper for a1 > 0. At a1 = −p/2 the prior is flat.
    Below that it pushes estimates away from the target: it then has a marginal, a risk and a
    `guarantee` (none), but the fit gives no distributions.

    >>> import shrinkcast as sc
    >>> [sc.shrink(range(5), 1, prior=Faith(a1, 1, toward=0)).guarantee.holds for a1 in (-1, 0)]
    [True, False]
    """

    a1: float
    a2: float
    toward: Toward = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("a1", self.a1, -1e6, 1e6)
        require_between("a2", self.a2, 1e-12, 1e12)

    @property
    def least_residual_df(self) -> int:  # type: ignore[override]
        return max(3, math.floor(-2 * self.a1) + 1)

    def log_mixing(self, t: Floats) -> Floats:
        return -(self.a1 + 1) * np.log(t) - 1 / (self.a2 * t)

    @property
    def tail_power(self) -> float:
        return -self.a1 - 1

    def repels(self, p: int) -> bool:
        """Whether the density rises away from the target, as no mixture of normals does."""
        return p >= 3 and self.decay(p) < 0

    def superharmonic_in(self, p: int) -> Status:
        return "proved" if -p / 2 <= self.a1 <= -1 else "none"

    def claim(self, design: Design, shrunk: Bools) -> Claim:
        if self.a1 <= -1:
            return SUPERHARMONIC
        return unproved(f"The prior is superharmonic only for a1 ≤ −1, and a1 is {self.a1:g}.")

    def refusal(self, design: Design) -> str | None:
        """Why the table has no posterior here, if the prior repels in one of its groups."""
        p = next(filter(self.repels, np.unique(design.residual_df).tolist()), None)
        if p is None:
            return None
        return (
            f"In {p:,} dimensions Faith's prior needs a1 ≥ {-p / 2:g}. At {self.a1:g} it "
            "pushes estimates away from the target, and loses to the raw numbers."
        )
