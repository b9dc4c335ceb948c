"""The default prior for a table in which some or all of the groups are skewed."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkcast.fit.skewed.credibility import LINEAR_PRIOR
from shrinkcast.model.design import Design
from shrinkcast.model.guard import EXCESS
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import Nodes
from shrinkcast.model.prior import Prior
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors import Adaptive


def prior_for(skewed: Bools, sizes: Ints) -> Prior:
    """For groups with these numbers of measured units."""
    others = (sizes[~skewed] > Adaptive.least_residual_df).any()
    return _PartlyNormal(skewed=skewed) if others else LINEAR_PRIOR


@dataclass(frozen=True, eq=False, kw_only=True)
class _PartlyNormal(Adaptive):
    """In a skewed group the slab holds lucky units, so it and the bulk become one normal."""

    skewed: Bools

    def integrate(
        self, likelihood: Likelihood, table: Chunks[StandardisedRows], design: Design
    ) -> tuple[Nodes, Floats]:
        nodes, log_marginal = super().integrate(likelihood, table, design)
        values, skewed = nodes.values, self.skewed[nodes.groups.code]
        assert values.share is not None and values.shift is not None and values.extra is not None
        slab = values.share[1] * (values.extra[1] + values.share[0] * values.shift[1] ** 2)
        in_bulk = np.arange(len(values.variances))[:, None] < EXCESS
        values = values._replace(
            variances=values.variances + slab * skewed * in_bulk,
            shift=values.shift * ~skewed,
            extra=values.extra * ~skewed,
        )
        return replace(nodes, values=values), log_marginal
