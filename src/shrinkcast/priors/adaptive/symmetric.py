"""The default prior for rows that were selected for significance.

Such rows say little about where the population is centred or how it leans, and their signs have
often been made positive. So the centre is fixed, and the slab and the far tail share it. No theorem
applies, so the guard's flat prior is of no use: √s is half-Cauchy, and any table can be fitted.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkcast.model.design import Design
from shrinkcast.model.guard import GUARD
from shrinkcast.model.nodes import Hyperparameters, Nodes
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.scales import log_half_cauchy
from shrinkcast.priors.adaptive.hyperprior import AdaptiveHyperprior
from shrinkcast.priors.adaptive.prior import Adaptive
from shrinkcast.priors.sampling.pilot import RobustPilot
from shrinkcast.priors.sampling.starts import Guesses
from shrinkcast.priors.sampling.table import Table


@dataclass(frozen=True)
class SymmetricAdaptive(Adaptive):
    """`Adaptive` with no shifts, about the number `toward`."""

    least_residual_df = 1

    @property
    def name(self) -> str:
        return "symmetric Adaptive"

    def hyperprior(
        self, design: Design, table: Table, groups: Ints, pilot: RobustPilot
    ) -> SymmetricHyperprior:
        return SymmetricHyperprior(design, table, groups, pilot)

    def for_unseen_rows(self, nodes: Nodes, design: Design) -> Floats:
        return np.ones(nodes.weight.size)


class SymmetricHyperprior(AdaptiveHyperprior):
    """The shift's coordinate stays, but nothing depends on it."""

    def guesses(
        self, x: Floats, noise: Floats, count: Floats, variance: Floats, intercept: bool
    ) -> tuple[Guesses, Floats]:
        """Selection leaves the rows more spread than their population, so the bulk may be anything
        up to that. Where it is narrow, most of the rows come from the slab."""
        squares = x**2 - noise
        spread = np.vecdot(count, np.minimum(squares, 25 * variance[:, None, None]))
        spread = np.maximum(spread / count.sum(axis=2), 1)
        bulk, slab = spread ** np.array([[0, 0, 0.5, 1], [0.5, 1, 1, 1]])[:, None]
        far = np.maximum(squares.max(axis=2) / (16 * slab), 4)
        zero = np.zeros_like(bulk)
        return Guesses(zero, bulk / 2, zero + 0.1, zero, slab, far), zero[:, 0]

    def hyperparameters(
        self, problems: Ints, points: NDArray[Any]
    ) -> tuple[Hyperparameters, NDArray[Any]]:
        values, log_prior = super().hyperparameters(problems, points)
        assert values.shift is not None
        guard = values.variances[:, GUARD]
        log_prior += log_half_cauchy(guard) - np.log(guard)
        return values._replace(shift=np.zeros_like(values.shift)), log_prior

    def scores(self, problems: Ints, values: Hyperparameters) -> Floats:
        scores = super().scores(problems, values)
        scores[:, GUARD] = 1 / (1 + values.variances[:, GUARD]) - 0.5
        return scores
