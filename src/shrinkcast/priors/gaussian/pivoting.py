"""A basis in which a few very precise rows do not drown the others.

A row whose se is 10⁻⁸ of the rest puts 10¹⁶ into every weighted sum of products, and leaves
no digits for the other rows. Once each column has had the earlier ones regressed out of it,
under those same weights, the row counts in one sum only.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkcast.model.centre import apply_by_group
from shrinkcast.model.design import Design
from shrinkcast.model.nodes import Nodes
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import Chunks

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
    def of(cls, table: Chunks[StandardisedRows], groups: int, columns: int) -> Pivoting:
        identity = np.eye(columns + 1)
        pivoting = cls(np.tile(identity, (groups, 1, 1)))
        for _ in range(PASSES):
            gram = table.map(pivoting).reduce(_gram)
            root = np.linalg.cholesky(gram + identity * np.where(gram > 0, RIDGE * gram, 1))
            lower = root / root.diagonal(axis1=1, axis2=2)[:, None]
            pivoting = cls(np.tril(np.linalg.solve(lower, pivoting.transform), -1) + identity)
        return pivoting

    def __call__(self, rows: StandardisedRows) -> StandardisedRows:
        columns = apply_by_group(self.transform, rows.groups, np.vstack([rows.design, rows.x]))
        return replace(rows, x=columns[-1], design=columns[:-1])

    def undo(self, nodes: Nodes, design: Design) -> Nodes:
        """Nodes fitted in this basis, in the rows' own."""
        if nodes.values.covariance is None:
            return nodes
        transform = self.transform[nodes.groups.code]
        basis, shift = transform[:, :-1, :-1], transform[:, -1, :-1]
        covariance = basis.mT @ nodes.values.covariance_matrices() @ basis
        values = nodes.values._replace(
            coefficients=np.einsum("ak,kab->bk", nodes.values.coefficients, basis) - shift.T,
            covariance=covariance.reshape(len(basis), -1).T,
        )
        return Nodes.of(nodes.groups, nodes.weight, values, design.has_intercept)


def _gram(rows: StandardisedRows) -> Floats:
    weight = 1 / (rows.noise + rows.shape[0])
    return rows.groups.gram(np.vstack([rows.design, rows.x]), weight)
