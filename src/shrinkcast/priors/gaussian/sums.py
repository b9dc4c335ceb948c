"""A table compressed to the few dozen rows that a Gaussian prior's marginal needs.

The marginal needs only sums over the rows of smooth functions of their variances, so after this
one pass, integrating over the hyperparameters costs nothing per row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Floats, Ints, pairwise_products
from shrinkcast.numerics.groups import Groups
from shrinkcast.priors.gaussian.marginal import GaussianMarginal
from shrinkcast.priors.gaussian.tiling import Tiling, tiling, tiling_of

POINTS_AT_ONCE = 1600


@dataclass(frozen=True)
class Sums:
    """Rows that each stand for some units, or for a signed share of many."""

    groups: Groups
    variances: Floats
    """The noise, and then the shape."""
    terms: Floats
    """The count of units, then the sums of products of z and x."""
    correlated: StandardisedRows | None = None
    """The rows themselves, if their errors are correlated, since sums cannot stand for those."""

    @classmethod
    def of(cls, rows: StandardisedRows) -> Sums:
        def terms(at: Ints) -> Floats:
            chosen = np.concatenate([rows.design.take(at, axis=1), rows.x.take(at)[None]])
            products = np.empty((1 + len(chosen) * (len(chosen) + 1) // 2, at.size))
            products[0] = 1
            pairwise_products(chosen, out=products[1:])
            return products

        if rows.covariance is not None:
            variances = np.vstack([rows.noise, rows.shape])
            return cls(rows.groups, variances, terms(np.arange(rows.x.size)), rows)
        return cls._gathered(tiling_of(rows), terms)

    def __add__(self, other: Sums) -> Sums:
        groups = Groups(np.append(self.groups.code, other.groups.code), self.groups.count)
        terms = np.hstack([self.terms, other.terms])
        variances = np.hstack([self.variances, other.variances])
        return self._gathered(tiling(groups, variances[0], variances[1:]), lambda at: terms[:, at])

    def with_row(self, shape: Floats, square: Floats) -> Sums:
        """Each group gains a row of the median se, with this shape and x², and with z = 0."""
        own = np.flatnonzero(self.groups.sizes)
        terms = np.zeros((len(self.terms), own.size))
        terms[0], terms[-1] = 1, square[own]
        return self + Sums(
            Groups(own, self.groups.count), np.vstack([terms[0], shape[:, own]]), terms
        )

    @classmethod
    def _gathered(cls, tiled: Tiling, terms: Callable[[Ints], Floats]) -> Sums:
        own = terms(tiled.rest)
        if tiled.tiles:
            own = np.concatenate([tiled.tiles.sums(terms, len(own)), own], axis=1)
        return cls(tiled.groups, tiled.variances, own)

    def marginals(self, zero_columns: Floats) -> Iterator[GaussianMarginal]:
        for groups in self.groups.batches(zero_columns.shape[1] ** 2 // 8 + 1, POINTS_AT_ONCE):
            block = self.groups.block(groups)
            terms = (block.take(self.terms).swapaxes(0, 1) * block.real).swapaxes(0, 1)
            variances = block.take(self.variances)
            yield GaussianMarginal(groups, variances, terms, zero_columns[groups], self.correlated)
