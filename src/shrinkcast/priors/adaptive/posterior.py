"""The posterior of the units that an `Adaptive` prior was fitted to."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shrinkcast.distributions.mixture import NormalMixture
from shrinkcast.distributions.posterior import NodePosterior
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.priors.adaptive.pooling import KINDS, Pooled, pool
from shrinkcast.priors.scaling import Scaling

FEWER_STRATA_FROM = (500, 30_000, 300_000)
"""Rows. A short table has four strata, and a longer one, whose nodes differ less, has fewer."""
ROUGH_QUANTILES_FROM = 30_000
NORMALS_AT_ONCE = 48_000


@dataclass(repr=False, eq=False)
class PooledPosterior(NodePosterior):
    """Summaries come from pooled normals.

    Draws and totals use the nodes themselves, as do blank rows, whose tails are heavy.
    """

    scaling: Scaling = field(kw_only=True)

    @cached_property
    def _pooled(self) -> Pooled:
        strata = 4 - np.searchsorted(FEWER_STRATA_FROM, self.scaling.count)
        return pool(self.nodes, self.units, self.scaling.typical_d, strata)

    def _mixtures(self) -> Iterator[tuple[slice | Ints, NormalMixture]]:
        weight, mean, variance, _ = self._pooled
        exact = bool(self.scaling.count.max() < ROUGH_QUANTILES_FROM)
        step = NORMALS_AT_ONCE // len(weight)
        for begin in range(0, len(self), step):
            rows = slice(begin, begin + step)
            normals = weight[:, rows], mean[:, rows], variance[:, rows]
            place = self.units.location[rows], self.units.scale[rows]
            yield rows, NormalMixture(*normals, *place, KINDS, exact=exact)
        if self.finite_moments is not None:
            blank = np.flatnonzero(np.isinf(self.units.noise))
            fields = self.nodes, self.units.take(blank), self.log_marginal_ratio
            unpooled = NodePosterior(*fields, finite_moments=self.finite_moments[blank])
            yield from ((blank[rows], mixture) for rows, mixture in unpooled._mixtures())

    def for_comparison(self) -> PooledPosterior:
        pooled, compared = self._pooled, copy(self)
        within: Floats = np.einsum("kn,kn->n", pooled.weight, pooled.variance)
        left = np.maximum(1 - pooled.shared / within, 0.05)
        compared._pooled = pooled._replace(variance=pooled.variance * left)
        return compared
