"""The default prior for a table in which some or all of the groups are skewed."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkcast.model.design import Design
from shrinkcast.model.guard import EXCESS, GUARD
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import Nodes
from shrinkcast.model.prior import Prior
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors import Adaptive, Exchangeable
from shrinkcast.priors.rates import MEAN_SD


def prior_for(pooled: Bools, logged: Bools, sizes: Ints) -> Prior:
    """For groups with these numbers of measured units."""
    others = (sizes[~pooled] > Adaptive.least_residual_df).any()
    return _ForSkew(pooled=pooled, logged=logged) if others else Exchangeable(guard=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class _ForSkew(Adaptive):
    pooled: Bools
    """In these groups the slab would hold lucky units, so it and the bulk become one normal."""
    logged: Bools
    """On the log scale a flat prior on the spread would give absurd means. In these groups the
    spread has the exponential prior that it has for counts."""

    @property
    def name(self) -> str:
        return "Adaptive"

    def integrate(
        self, likelihood: Likelihood, table: Chunks[StandardisedRows], design: Design
    ) -> tuple[Nodes, Floats]:
        nodes, log_marginal = super().integrate(likelihood, table, design)
        values, code = nodes.values, nodes.groups.code
        assert values.share is not None and values.shift is not None and values.extra is not None
        tails = values.share * (values.extra + values.shift**2)
        bulk = (values.variances * design.guard.typical[:, code]).sum(axis=0)
        logs = -design.scale[code] * np.sqrt(bulk + tails.sum(axis=0)) / MEAN_SD
        logs -= np.log(values.variances[GUARD]) / 2
        nodes = nodes.reweighted(np.exp((logs - nodes.groups.max(logs)[code]) * self.logged[code]))
        pooled, in_bulk = self.pooled[code], np.arange(len(values.variances))[:, None] < EXCESS
        values = values._replace(
            variances=values.variances + tails[1] * pooled * in_bulk,
            shift=values.shift * ~pooled,
            extra=values.extra * ~pooled,
        )
        return replace(nodes, values=values), log_marginal
