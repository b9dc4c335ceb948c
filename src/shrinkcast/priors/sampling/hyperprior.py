"""What a sampled prior must say about its hyperparameters, for a batch of groups."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.modes import Modes

FAR_SHARE = 0.75
STUDENT_DF = 4
NEAR_THE_BULK = 20
"""A squared distance, in median standard errors. It is no part of the prior. Were it to grow with
the bulk's variance, a search for two clusters would slide toward one wide bulk."""


class Hyperprior(ABC):
    """A prior density, in coordinates that make the posterior roughly normal.

    Each group is one problem. The coordinates start with one for each coefficient. They may
    depend on the data; the prior that they express may not.
    """

    starts: Floats
    """(problems, starts, coordinates): where to look for modes from."""
    curvature: Floats
    """(problems, coordinates, coordinates): roughly what the prior alone knows."""
    skews: Floats | None = None
    """For each coordinate, how much longer its left tail is than its right: see `Skew`."""
    logarithmic: Ints
    """The coordinates that are logarithms."""
    symmetric: Bools
    """For each group, whether its posterior is unchanged when x changes sign."""

    def side(self, points: Floats) -> Bools:
        """Which points lie off a point mass of the prior. Both sides of one keep some nodes."""
        return np.zeros(points[:, 0].shape, dtype=bool)

    def second_tries(self, modes: Modes) -> tuple[Ints, Floats]:
        """Problems whose search may have missed a mode, and one more start for each."""
        return np.empty(0, np.intp), modes.point[:0, 0]

    def curvature_at(self, problems: Ints, point: Floats) -> Floats:
        return self.curvature[problems]

    @abstractmethod
    def hyperparameters(
        self, problems: Ints, points: NDArray[Any]
    ) -> tuple[Hyperparameters, NDArray[Any]]:
        """Those at (problems, coordinates, k) points, and the points' log prior density.

        It must be analytic, because complex points are used to differentiate it.
        """

    @abstractmethod
    def scores(self, problems: Ints, values: Hyperparameters) -> Floats:
        """The log prior's derivatives in the first two log variances, in logit w and in β."""


def three_shares(odds: NDArray[Any], far_ratio: NDArray[Any]) -> NDArray[Any]:
    """The shares of the bulk, the slab and the far tail, as (problems, 3, k).

    The last two have these `odds` together. The wider the far tail is, the rarer it is.
    """
    bulk = 1 / (1 + odds)
    tails = odds * bulk
    far = tails * FAR_SHARE / far_ratio
    return np.array([bulk, tails - far, far]).swapaxes(0, 1)


def pull_on_level(values: Hyperparameters) -> NDArray[Any]:
    """How far the slab and the far tail move the mean of the rows that lie in or near the bulk.

    The data fix that mean, and cannot tell a narrow slab from the bulk. So the posterior has a
    curved ridge in the intercept, but a straight one in the intercept plus this.
    """
    assert values.share is not None and values.shift is not None and values.extra is not None
    pulls = pull(values.share[:, 1:], values.shift[:, 1:], values.extra[:, 1:])
    return pulls[:, 0] + pulls[:, 1]


def pull(share: Any, shift: Any, extra: Any) -> NDArray[Any]:
    """That of one component. A start must include it, or it may lead to another mode."""
    nearness = NEAR_THE_BULK / (NEAR_THE_BULK + extra + shift * shift)
    return share * shift * (nearness * nearness)


def logit_of_share(values: Hyperparameters) -> Floats:
    assert values.share is not None
    return np.log((values.share[:, 1] + values.share[:, 2]) / values.share[:, 0])


def log_student(square: NDArray[Any], scale: Any) -> NDArray[Any]:
    """The log density, up to a constant, of a Student t variable with this square."""
    return -(STUDENT_DF + 1) / 2 * np.log(1 + square / (STUDENT_DF * scale**2))
