"""The flat prior."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from shrinkcast.model.claims import NAIVE, Claim
from shrinkcast.model.design import Design
from shrinkcast.model.prior import Prior
from shrinkcast.numerics.arrays import Bools


@dataclass(frozen=True)
class Uniform(Prior):
    """No shrinkage: π(μ) = 1, whose forecast is the naive p_U = N(x, se² + se_next²).

    Equation (4) of George, Liang and Xu. It is minimax, and is what the guarantee compares with.

    >>> import shrinkcast as sc
    >>> sc.shrink([1.0, 7.0], 3, se_next=4, prior=Uniform()).predictive.std().tolist()
    [5.0, 5.0]
    """

    least_residual_df = np.inf

    def integrate(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise AssertionError("the flat prior shrinks no group, so it has nothing to integrate")

    def claim(self, design: Design, shrunk: Bools) -> Claim:
        return NAIVE

    def is_spherical(self) -> bool:
        return True
