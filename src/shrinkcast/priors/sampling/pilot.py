"""A robust regression for each group. It steers the numerics, and is no part of the prior."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from shrinkcast.model.centre import Centre, apply_by_group
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.threads import in_threads

MOST_PASSES = 200


@dataclass(frozen=True)
class RobustPilot:
    """β = origin + γ′ axes, where γ are the coefficients that are sampled."""

    origin: Floats
    """(groups, q)."""
    axes: Floats
    """(groups, q, q), a rotation that leaves the intercept alone."""
    variance: Floats
    """A robust variance of the residuals."""
    intercept: bool

    @classmethod
    def of(cls, table: Chunks[StandardisedRows], centre: Centre) -> RobustPilot:
        """Regression with Cauchy weights, stopped as soon as it is roughly right."""
        zero_columns = centre.zero_columns
        groups, q = zero_columns.shape
        origin, variance = np.zeros((groups, q)), np.ones(groups)
        last_gram, moving = np.zeros((groups, q + 2, q + 2)), np.arange(groups)
        summarise = partial(_weighted_gram, origin, variance)
        for _ in range(MOST_PASSES):
            gram = table.reduce(lambda rows: reduce(np.add, in_threads(summarise, rows.runs())))
            moving = moving[gram[moving, 0, 0] > 0]
            last_gram[moving] = gram = gram[moving] / gram[moving, :1, :1]
            matrix = gram[:, 1:-1, 1:-1] + (zero_columns[moving, None] + 1e-12) * np.eye(q)
            step = np.linalg.solve(matrix, gram[:, 1:-1, -1:])[:, :, 0]
            change = np.log((1 + gram[:, -1, -1]) / (1 + variance[moving]))
            origin[moving] += step
            variance[moving] = gram[:, -1, -1]
            still = np.vecdot(step, step) < 0.1 * (1 + variance[moving])
            moving = moving[~(still & (np.abs(change) < 0.3))]
            if moving.size == 0:
                break
        axes = _principal_axes(last_gram[:, :-1, :-1], centre.has_intercept)
        return cls(origin, axes, variance, centre.has_intercept)

    def express(self, rows: StandardisedRows) -> StandardisedRows:
        """The rows with x measured from the origin, and z along the axes."""
        design, fitted = rows.design, _fitted(rows, self.origin)
        if len(design) > self.intercept:
            design = apply_by_group(self.axes, rows.groups, design)
        location = rows.location + rows.scale * fitted
        return replace(rows, x=rows.x - fitted, location=location, design=design)

    def coefficients(self, groups: Ints, gamma: Floats) -> Floats:
        """β, (groups, q, k), from the coefficients of the live axes, (groups, rank, k)."""
        return self.origin[groups, :, None] + self.axes[groups, : gamma.shape[1]].mT @ gamma


def _fitted(rows: StandardisedRows, origin: Floats) -> Floats:
    return apply_by_group(origin[:, None], rows.groups, rows.design)[0]


def _weighted_gram(origin: Floats, variance: Floats, rows: StandardisedRows) -> Floats:
    residual = rows.x - _fitted(rows, origin)
    weight = 1 / (rows.noise + rows.groups.broadcast(variance) + residual**2)
    return rows.groups.gram(np.vstack([np.ones_like(residual), rows.design, residual]), weight)


def _principal_axes(gram: Floats, intercept: bool) -> Floats:
    """Those under the robust weights, from the Gram matrix of (1, z).

    Whitening fixes z only up to a rotation, which rounding can choose. These axes undo that,
    so that the same points are sampled however the covariates were coded or the rows ordered.
    """
    axes = np.tile(np.eye(gram.shape[1] - 1), (len(gram), 1, 1))
    first = int(intercept)
    if axes.shape[1] > first:
        vectors = np.linalg.eigh(-gram[:, 1 + first :, 1 + first :])[1].mT
        axes[:, first:, first:] = np.where(
            vectors @ gram[:, 1 + first :, :1] < 0, -vectors, vectors
        )
    return axes
