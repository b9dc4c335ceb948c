"""A basis in which a few very precise rows do not drown the others.

A row whose se is 10⁻⁸ of the rest puts 10¹⁶ into every weighted sum of products, and leaves
no digits for the other rows. Once each column has had the earlier ones regressed out of it,
under those same weights, the row counts in one sum only.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkcast.distributions.nodes import Nodes, Units
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors.whitening import apply_by_group

NEEDED_BELOW = 1e-5
"""The least variance, relative to the median, at which the plain sums are good enough."""
RIDGE = 1e-10
PASSES = 3
"""Each gains as many digits as the ridge leaves."""


@dataclass(frozen=True)
class Pivoting:
    """A map of each group's (z, x). It is unit lower triangular, so the marginal is unchanged."""

    transform: Floats

    @classmethod
    def of(cls, table: Chunks[Units], groups: int, columns: int) -> Pivoting:
        identity = np.eye(columns + 1)
        pivoting = cls(np.tile(identity, (groups, 1, 1)))
        for _ in range(PASSES):
            gram = table.map(pivoting).reduce(_gram)
            root = np.linalg.cholesky(gram + identity * np.where(gram > 0, RIDGE * gram, 1))
            lower = root / root.diagonal(axis1=1, axis2=2)[:, None]
            pivoting = cls(np.tril(np.linalg.solve(lower, pivoting.transform), -1) + identity)
        return pivoting

    def __call__(self, units: Units) -> Units:
        columns = apply_by_group(self.transform, units.groups, np.vstack([units.design, units.x]))
        return replace(units, x=columns[-1], design=columns[:-1])

    def undo(self, nodes: Nodes) -> Nodes:
        """Nodes fitted in this basis, in the units' own."""
        assert nodes.covariance is not None
        transform = self.transform[nodes.groups.code]
        basis, shift = transform[:, :-1, :-1], transform[:, -1, :-1]
        return replace(
            nodes,
            coefficients=np.einsum("ka,kab->kb", nodes.coefficients, basis) - shift,
            covariance=basis.swapaxes(1, 2) @ nodes.covariance @ basis,
        )


def _gram(units: Units) -> Floats:
    weight = 1 / (units.noise + units.shape[0])
    return units.groups.gram(np.vstack([units.design, units.x]), weight)
