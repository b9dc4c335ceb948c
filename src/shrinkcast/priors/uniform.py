"""The flat prior."""

from dataclasses import dataclass

import numpy as np

from shrinkcast.distributions.normal import Independent
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors.base import NAIVE, Estimates, NormalModel, Prior


@dataclass(frozen=True)
class Uniform(Prior):
    """No shrinkage: π(μ) = 1, whose forecast is the naive p_U = N(x, se² + se_next²).

    Equation (4) of George, Liang and Xu. It is minimax, and is what the guarantee compares with.

    >>> import shrinkcast as sc
    >>> sc.shrink([1.0, 7.0], 3, se_next=4, prior=Uniform()).predictive.std().tolist()
    [5.0, 5.0]
    """

    def learn(self, table: Chunks[Estimates]) -> NormalModel:
        return _Naive(table.reduce(lambda rows: int(np.sum(~rows.measured))))


class _Naive(NormalModel):
    name = "Uniform"
    claim = NAIVE

    def __init__(self, blank: int) -> None:
        if blank:
            self.notes = [f"Rows without an estimate have no result under this prior: {blank:,}."]

    def posterior(self, rows: Estimates, new: bool) -> Independent:
        return Independent.normal(rows.groups, rows.estimate, rows.se)

    def typical_se(self, rows: Estimates) -> Floats:
        return rows.se

    def covers(self, rows: Estimates) -> Bools:
        return rows.measured
