"""Independent units whose marginals are held whole: the raw numbers, and totals."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkcast.distributions.counts.skewed import SkewedMixture
from shrinkcast.distributions.joint import Blocks, Joint
from shrinkcast.distributions.marginals import Components, FiniteMixture, NormalMixture
from shrinkcast.distributions.sums import independent_terms, sum_independent
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups


@dataclass(repr=False, eq=False)
class Independent(Joint):
    groups: Groups
    marginals: FiniteMixture
    upper: Floats | None = None
    whole: bool = False
    dependent = False

    def blocks(self) -> Blocks:
        return [(slice(None), self.marginals)]

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        weight = self.marginals.components().weight
        return self.marginals.draw(draw_components(weight, count, generator), generator)

    def terms(self, weights: Floats) -> list[Components]:
        return independent_terms(self.marginals.components(), weights)

    def forecast(self, size: Floats) -> Independent:
        return replace(self, marginals=self.marginals.forecast(size), whole=self.upper is not None)


def draw_components(weight: Floats, count: int, generator: np.random.Generator) -> Ints:
    """(count, units) independent choices of a component, by (components, units) weights."""
    unit, reached = np.arange(weight.shape[1]), weight.cumsum(axis=0)
    # Each unit's cumulative weights are moved to an interval of their own, for one search.
    edges = (np.nan_to_num(reached / reached[-1]) + unit).T.ravel()
    chosen = np.searchsorted(edges, generator.random((count, unit.size)) + unit, side="right")
    return np.clip(chosen - unit * len(weight), 0, len(weight) - 1)


def total_of(joint: Joint, weights: Floats) -> Independent:
    """Σ weightᵢ · unitᵢ as one unit: a mixture of normals, or of gammas for rates and counts."""
    used = weights != 0
    if np.isnan(joint.moments[1][used]).any():
        raise InputError(
            "weights include a unit that has no variance: its group is too small, or has no counts"
        )
    total = Components(*(part[:, None] for part in sum_independent(joint.terms(weights))))
    one_unit = Groups(np.zeros(1, dtype=np.intp), 1)
    if joint.upper is None:
        return Independent(one_unit, NormalMixture(*total[:3], np.zeros(1), np.ones(1)))
    reach = weights[used] * joint.upper[used]
    low, high = reach[reach < 0].sum(), reach[reach > 0].sum()
    whole = joint.whole and bool(np.all(np.abs(weights[used]) == 1))
    # A difference has no floor at zero, so a multiple of it is taken as unbounded.
    upper = np.array([high]) if low == 0 else None
    return Independent(one_unit, SkewedMixture(total, (low, high), whole), upper, whole)
