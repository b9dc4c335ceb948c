"""What a prior shrinks toward, with its columns made orthonormal in each group."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkcast.model.rows import Estimates
from shrinkcast.model.targets import Subspace, Target
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import cached

SMALLEST_EIGENVALUE = 1e-12


@dataclass(frozen=True)
class Centre:
    """A fixed target, or else the span of an intercept and the regressors."""

    target: Target
    whitening: Floats
    """(groups, q, raw columns). A column past the group's rank is all zeros."""
    rank: Ints
    pilot: Floats
    """(groups, q): least-squares coefficients, which only move the origin of x near the data."""
    column_sd: Floats
    """(groups, q): the sd of the whitened columns' coefficients, if the regressors' have sd 1."""
    aliasing: Floats | None = None
    """(groups, regressors, raw columns), or None without an intercept. It takes to 0 the
    combinations of the raw columns' coefficients that the rows can tell apart."""
    residual_square: Floats | None = None
    """The weighted mean square of x about the least-squares fit."""

    @classmethod
    def of(cls, target: Target, gram: Floats) -> Centre:
        """From each group's weighted mean products of a one, the raw columns and x."""
        if target is None:
            mean = gram[:, 1:-1, :1]
            slopes, slope_sd, unseen = _whitening(gram[:, 1:-1, 1:-1] - mean * mean.mT)
            whitening = np.zeros((len(gram), 1 + slopes.shape[1], 1 + slopes.shape[2]))
            whitening[:, 0, 0] = 1
            whitening[:, 1:, :1], whitening[:, 1:, 1:] = -slopes @ mean, slopes
            sd = np.concatenate([np.full((len(gram), 1), np.inf), slope_sd], axis=1)
            aliasing, products = np.concatenate([-unseen @ mean, unseen], axis=2), gram[:, :-1, -1:]
        else:
            (whitening, sd, _), products = _whitening(gram[:, 1:-1, 1:-1]), gram[:, 1:-1, -1:]
            aliasing = None
        pilot = (whitening @ products)[:, :, 0]
        left = gram[:, -1, -1] - np.vecdot(pilot, pilot)
        return cls(target, whitening, (sd > 0).sum(axis=1), pilot, sd, aliasing, left)

    @property
    def has_intercept(self) -> bool:
        return self.target is None

    @property
    def width(self) -> int:
        return self.whitening.shape[1]

    @cached
    def zero_columns(self) -> Floats:
        """(groups, q): 1 for a column of zeros, and otherwise 0."""
        return (self.column_sd == 0).astype(float)

    def intercept(self) -> Centre:
        """This centre's first column alone."""
        whitening, pilot, sd = (a[:, :1] for a in (self.whitening, self.pilot, self.column_sd))
        return Centre(None, whitening, np.minimum(self.rank, 1), pilot, sd)

    def at(self, rows: Estimates, regressors: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """The rows' whitened columns, and the origins of their x."""
        offset, columns = raw_columns(self.target, rows, regressors)
        design = apply_by_group(self.whitening, rows.groups, columns[1 - self.has_intercept :])
        return design, offset + scale * apply_by_group(self.pilot[:, None], rows.groups, design)[0]


def raw_columns(
    target: Target, rows: Estimates, regressors: Floats
) -> tuple[Floats | float, Floats]:
    """The target's offset, and a row of ones followed by the directions that it spans."""
    ones = np.ones((1, rows.se.size))
    if target is None:
        return 0.0, np.concatenate([ones, regressors]) if len(regressors) else ones
    if not isinstance(target, Subspace):
        return target, ones
    here = slice(rows.first_row, rows.first_row + rows.se.size)
    size = np.abs(target.basis).max(axis=0)
    offset = np.broadcast_to(target.offset, len(target.basis))[here]
    return offset, np.vstack([ones, (target.basis[here] / np.where(size, size, 1)).T])


def _whitening(covariance: Floats) -> tuple[Floats, Floats, Floats]:
    """Maps to the principal components, scaled to variance 1; those components' own sds; and the
    directions in which the columns do not vary.

    Columns that repeat each other are first scaled to count as one, so that a copy of a
    covariate does not widen a proper prior on its slope.
    """
    if not covariance.size:
        return covariance, covariance.sum(axis=2), covariance
    variances, axes = np.linalg.eigh(covariance)
    unseen = axes.mT * (variances <= SMALLEST_EIGENVALUE)[:, :, None]
    share = np.sqrt((axes**2 * (variances > SMALLEST_EIGENVALUE)[:, None]).sum(axis=2))
    variances, axes = np.linalg.eigh(-covariance * share[:, None] * share[:, :, None])
    sd = np.sqrt(np.where(-variances > SMALLEST_EIGENVALUE, -variances, 0))
    maps = axes.mT * share[:, None] / np.where(sd > 0, sd, np.inf)[:, :, None]
    width = (sd > 0).sum(axis=1).max()
    return maps[:, :width], sd[:, :width], unseen


def apply_by_group(matrices: Floats, groups: Groups, columns: Floats) -> Floats:
    """Multiply each row's column by its group's matrix."""
    if len(columns) == 1:
        return groups.broadcast(matrices[:, :, 0]).T * columns
    result = np.empty((matrices.shape[1], columns.shape[1]))
    for block in groups.blocks(len(columns)):
        product = matrices[block.groups] @ block.take(columns)
        result[:, block.flat] = product.swapaxes(0, 1).reshape(
            len(result), len(product) * product.shape[2]
        )
    return result
