"""A table compressed to the few dozen rows that a Gaussian prior's marginal needs.

The marginal needs only sums over the rows of smooth functions of their variances, so after this
one pass, integrating over the hyperparameters costs nothing per row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Floats, Ints, triangle
from shrinkcast.numerics.groups import Groups
from shrinkcast.priors.gaussian.marginal import GaussianMarginal
from shrinkcast.priors.gaussian.tiling import Tiling, tiling, tiling_of, variances_at

OfRows = Callable[[Ints], Floats]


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
        first, _, place = triangle(len(rows.design) + 1)

        def terms(at: Ints) -> Floats:
            chosen = np.concatenate([rows.design.take(at, axis=1), rows.x.take(at)[None]])
            products = np.ones((1 + first.size, at.size))
            for k, column in enumerate(chosen):
                begin = 1 + place[k, k]
                np.multiply(column, chosen[k:], out=products[begin : begin + len(chosen) - k])
            return products

        def variances(at: Ints) -> Floats:
            return np.concatenate([rows.noise[None, at], rows.shape[:, at]])

        if rows.covariance is not None:
            each = np.arange(rows.x.size)
            return cls(rows.groups, variances(each), terms(each), rows)
        return cls._gathered(rows.groups, tiling_of(rows), variances, terms)

    def __add__(self, other: Sums) -> Sums:
        groups = Groups(np.append(self.groups.code, other.groups.code), self.groups.count)
        terms = np.hstack([self.terms, other.terms])
        variances = np.hstack([self.variances, other.variances])
        tiles = tiling(groups, variances[0], variances[1:])
        return self._gathered(groups, tiles, lambda r: variances[:, r], lambda r: terms[:, r])

    @classmethod
    def _gathered(cls, groups: Groups, tiled: Tiling, variances: OfRows, terms: OfRows) -> Sums:
        tiles, rest = tiled
        own = terms(rest)
        sums = [tile.sums(terms, len(own)) for tile in tiles]
        codes = [np.full(len(s.T), tile.group) for tile, s in zip(tiles, sums, strict=True)]
        return cls(
            Groups(np.concatenate([*codes, groups.code[rest]]), groups.count),
            np.concatenate([*map(variances_at, tiles), variances(rest)], axis=1),
            np.concatenate([*sums, own], axis=1),
        )

    def marginals(self, zero_columns: Floats) -> Iterator[GaussianMarginal]:
        for groups in self.groups.batches(zero_columns.shape[1] ** 2 // 8 + 1, elements=400):
            block = self.groups.block(groups)
            terms = block.take(self.terms) * np.atleast_2d(block.real)[:, None]
            variances = block.take(self.variances)
            yield GaussianMarginal(groups, variances, terms, zero_columns[groups], self.correlated)
