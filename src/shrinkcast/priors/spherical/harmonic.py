"""Stein's harmonic prior."""

from dataclasses import dataclass

import numpy as np

from shrinkcast.model.claims import Claim, Status
from shrinkcast.model.design import Design
from shrinkcast.model.likelihood import PriorFacts
from shrinkcast.model.targets import Toward
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.priors.spherical.base import SUPERHARMONIC, SphericalPrior


@dataclass(frozen=True)
class Harmonic(SphericalPrior):
    """π(μ) ∝ ‖μ − target‖^(2 − (p − q)), which is μ ~ N(target, t I) with t flat.

    Equations (6) and (25) of George, Liang and Xu, whose p_H is `Harmonic(toward=0)`. Left
    out, `toward` is the span of the intercept and covariates, of dimension q. At the target
    the posterior variance is 2/p of the estimate's:

    >>> import shrinkcast as sc
    >>> sc.shrink([0] * 5, 1, prior=Harmonic(toward=0)).posterior.var().round(9).tolist()
    [0.4, 0.4, 0.4, 0.4, 0.4]
    """

    toward: Toward = None

    def log_mixing(self, t: Floats) -> Floats:
        return np.zeros_like(t)

    @property
    def tail_power(self) -> float:
        return 0

    def superharmonic_in(self, residual_df: int) -> Status:
        return "proved"

    def claim(self, design: Design, shrunk: Bools) -> Claim:
        return SUPERHARMONIC

    def facts(self, design: Design, shrunk: Bools) -> PriorFacts:
        return super().facts(design, shrunk)._replace(matches_kato=design.guard.proportional)
