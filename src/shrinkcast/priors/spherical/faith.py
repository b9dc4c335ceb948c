"""Faith's multivariate t priors."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors.base import Claim, Estimates, Model, NormalModel, Status
from shrinkcast.priors.scaling import Scaling
from shrinkcast.priors.spherical.base import SUPERHARMONIC, SphericalPrior, require_between
from shrinkcast.priors.targets import Toward, as_target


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
    def fewest_free(self) -> int:  # type: ignore[override]
        return max(3, math.floor(-2 * self.a1) + 1)

    def log_mixing(self, t: Floats) -> Floats:
        return -(self.a1 + 1) * np.log(t) - 1 / (self.a2 * t)

    @property
    def tail_power(self) -> float:
        return -self.a1 - 1

    def repels(self, free: int) -> bool:
        """Whether the density rises away from the target, as no mixture of normals does."""
        return free >= 3 and self.decay(free) < 0

    def superharmonic(self, free: int) -> Status:
        return "proved" if -free / 2 <= self.a1 <= -1 else "none"

    def claim(self, scaling: Scaling, shrunk: Bools) -> Claim:
        if self.a1 <= -1:
            return SUPERHARMONIC
        return Claim("none", f"The prior is superharmonic only for a1 ≤ −1, and a1 is {self.a1:g}.")

    def refusal(self, scaling: Scaling) -> str | None:
        """Why the table has no posterior here, if the prior repels in one of its groups."""
        free = next(filter(self.repels, np.unique(scaling.free).tolist()), None)
        if free is None:
            return None
        return (
            f"In {free:,} dimensions Faith's prior needs a1 ≥ {-free / 2:g}. At {self.a1:g} it "
            "pushes estimates away from the target, and loses to the raw numbers."
        )

    def learn(self, table: Chunks[Estimates]) -> Model[Estimates]:  # type: ignore[override]
        refusal = self.fewest_free > 3 and self.refusal(
            Scaling(table, as_target(self.toward), self.noise_limit)
        )
        return _Repelled(refusal) if refusal else super().learn(table)


class _Repelled(NormalModel):
    """A fit that can say why it has no guarantee, and nothing else."""

    name = "Faith"

    def __init__(self, reason: str) -> None:
        self.claim = Claim("none", reason)

    def posterior(self, rows: Estimates, new: bool) -> NoReturn:
        raise InputError(f"{self.claim.reason} Raise a1, or study it with sc.risk and sc.paper.")

    def typical_se(self, rows: Estimates) -> Floats:
        return rows.se

    def covers(self, rows: Estimates) -> Bools:
        return np.zeros(rows.se.size, dtype=bool)
