"""The adaptive prior, and the steps from a table to its posterior's nodes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkcast.distributions.nodes import Nodes, Units
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.importance import integrate
from shrinkcast.priors.adaptive.posterior import PooledPosterior
from shrinkcast.priors.adaptive.search import locate
from shrinkcast.priors.adaptive.selection import effective_wanted, nodes_from
from shrinkcast.priors.base import Claim
from shrinkcast.priors.exchangeable import GUARDED
from shrinkcast.priors.hierarchy import NodePrior
from shrinkcast.priors.scaling import Scaling
from shrinkcast.priors.targets import Toward


@dataclass(frozen=True)
class Adaptive(NodePrior):
    """True values may be normal, sparse, heavy-tailed, skewed or in two clusters.

        μᵢ = zᵢ′β + bᵢ + √(s Dᵢ) εᵢ,   εᵢ ~ N(0, 1),   Dᵢ = vᵢ²/(vᵢ + uᵢ),

    with v = se², u = se_next², and β and s flat. Each bᵢ comes from a mixture of three
    normals (a bulk, a slab and a far tail) whose shares, shifts and widths have a fixed prior
    and are integrated out. The term in s is the guard: it makes the prior a mixture of
    harmonic priors, which is minimax by Theorem 4 of George, Liang and Xu. Rows whose se is
    over `noise_limit` times the median are shrunk as new units and take no part in the fit.

    One outlier is left alone, and does not stop the others from shrinking:

    >>> import shrinkcast as sc
    >>> fit = sc.shrink([-0.5, 0.5] * 20 + [500], 1, prior=Adaptive())
    >>> abs(fit.posterior.mean()[-3:]).round(1).tolist()
    [0.0, 0.0, 500.0]
    """

    noise_limit: float = 5
    toward: Toward = None

    def integrate(self, table: Chunks[Units], scaling: Scaling) -> tuple[Nodes, Floats]:
        parts, log_marginal = [], np.zeros(scaling.count.size)
        for found in locate(table, scaling):
            target, peaks = found.target, found.peaks
            count = scaling.count[target.groups]
            log_marginal[target.groups] = found.missed - count / 2 * np.log(2 * np.pi)
            peaks = peaks._replace(point=peaks.point.astype(target.precision))
            for sample in integrate(target.log_density, peaks, effective_wanted(count)):
                log_marginal[target.groups[sample.problems]] += sample.log_integral
                parts.append(nodes_from(sample, found, scaling.count))
        return Nodes.join(parts), log_marginal

    def posterior(self, scaling: Scaling, *fields: Any, **keywords: Any) -> PooledPosterior:
        return PooledPosterior(*fields, **keywords, scaling=scaling)

    def claim(self, scaling: Scaling, shrunk: Bools) -> Claim:
        return GUARDED
