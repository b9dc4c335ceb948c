"""A robust origin and standard axes for each group. They steer the numerics, not the prior."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shrinkcast.distributions.nodes import Units
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors.scaling import Scaling
from shrinkcast.priors.whitening import apply_by_group

MOST_PASSES = 200


@dataclass(frozen=True)
class Frame:
    """β = origin + γ′ axes, where γ are the coefficients that get sampled."""

    origin: Floats
    """(groups, q)."""
    axes: Floats
    """(groups, q, q), a rotation that leaves the intercept alone."""
    spread: Floats
    """A robust variance of the residuals."""
    intercept: bool

    @classmethod
    def of(cls, table: Chunks[Units], scaling: Scaling) -> Frame:
        """Regression with Cauchy weights, stopped as soon as it is roughly right."""
        dead, intercept = scaling.whitening.dead, scaling.target is None
        groups, q = dead.shape
        origin, spread, kept = (
            np.zeros((groups, q)),
            np.ones(groups),
            np.zeros((groups, q + 2, q + 2)),
        )
        moving = np.arange(groups)
        for _ in range(MOST_PASSES):
            gram = table.reduce(lambda units: _weighted_gram(units, origin, spread))
            moving = moving[gram[moving, 0, 0] > 0]
            kept[moving] = gram = gram[moving] / gram[moving, :1, :1]
            matrix = gram[:, 1:-1, 1:-1] + (dead[moving, None] + 1e-12) * np.eye(q)
            step = np.linalg.solve(matrix, gram[:, 1:-1, -1:])[:, :, 0]
            change = np.log((1 + gram[:, -1, -1]) / (1 + spread[moving]))
            origin[moving] += step
            spread[moving] = gram[:, -1, -1]
            settled = (np.abs(change) < 0.3) & (np.vecdot(step, step) < 0.1 * (1 + spread[moving]))
            moving = moving[~settled]
            if moving.size == 0:
                break
        return cls(origin, _standard_axes(kept[:, :-1, :-1], intercept), spread, intercept)

    def express(self, units: Units) -> Units:
        """The units with x measured from the origin, and z along the axes."""
        design = units.design
        if len(design) > self.intercept:
            design = apply_by_group(self.axes, units.groups, design)
        return replace(units, x=_residual(units, self.origin), design=design)

    def coefficients(self, groups: Ints, gamma: Floats) -> Floats:
        """β, (groups, k, q), from the coefficients of the live axes, (groups, k, rank)."""
        return self.origin[groups, None] + gamma @ self.axes[groups, : gamma.shape[2]]


def _residual(units: Units, origin: Floats) -> Floats:
    return units.x - apply_by_group(origin[:, None], units.groups, units.design)[0]


def _weighted_gram(units: Units, origin: Floats, spread: Floats) -> Floats:
    residual = _residual(units, origin)
    weight = 1 / (units.noise + units.groups.broadcast(spread) + residual**2)
    return units.groups.gram(np.vstack([np.ones_like(residual), units.design, residual]), weight)


def _standard_axes(gram: Floats, intercept: bool) -> Floats:
    """Principal axes under the robust weights, from the Gram matrix of (1, z).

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
