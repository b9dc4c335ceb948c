"""The posterior means and sds under a Gaussian prior, without forming any row's mixture.

With the shrinkage factor B, the prior variance S and γ = (1, −β), the mean given a node is
x − B γ′(x, z) and the variance is S B. Their averages over the nodes depend on a row only through
its variances, and smoothly. So a large table needs them at a few points, and no thinning.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from shrinkcast.model.nodes import Nodes
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Floats, Ints, triangle
from shrinkcast.priors.gaussian.tiling import tiling_of, variances_at


def closed_form_moments(nodes: Nodes, rows: StandardisedRows) -> Floats:
    """(2, rows), in the user's units."""
    moments = np.empty((2, rows.x.size))
    first, second, _ = triangle(len(rows.design) + 1)
    for at, averages in _averages(nodes, rows):
        x = rows.x.take(at)
        row = np.concatenate([x[None], rows.design.take(at, axis=1)])
        linear, covariance = averages[1 : len(row) + 1], averages[len(row) + 1 :]
        between = np.einsum("an,an->n", covariance * row.take(first, 0), row.take(second, 0))
        moments[0][at] = x - np.einsum("an,an->n", linear, row)
        moments[1][at] = np.sqrt(averages[0] + np.maximum(between, 0))
    moments *= rows.scale
    moments[0] += rows.location
    return moments


def _averages(nodes: Nodes, rows: StandardisedRows) -> Iterator[tuple[Ints, Floats]]:
    """Rows with their `_Averager` values, interpolated where the rows are crowded."""
    (tiles, rest), averager = tiling_of(rows), None
    for tile in tiles:
        averager = _averager(nodes, np.array([tile.group]), averager)
        variances = variances_at(tile)
        yield from tile.interpolate(averager(variances[:1], variances[None, 1:]))
    cost = nodes.groups.sizes + (len(rows.design) + 2) ** 2
    for block in rows.groups.take(rest).blocks(cost, elements=100_000):
        at, averager = block.take(rest), _averager(nodes, block.groups, averager)
        yield at.ravel(), averager(rows.noise[at], rows.shape[:, at].swapaxes(0, 1))


def _averager(nodes: Nodes, groups: Ints, last: _Averager | None) -> _Averager:
    return last if last and last.groups == groups.tolist() else _Averager(nodes, groups)


class _Averager:
    """E[S B], E[B γ] and the triangle of Cov[B γ], over the nodes of some groups."""

    def __init__(self, nodes: Nodes, groups: Ints) -> None:
        self.groups, (weight, given, *_) = groups.tolist(), nodes.block(groups)
        _, q, count = given.coefficients.shape
        values = np.ones((groups.size, 4 + q, count))
        values[:, 1:3] = given.variances
        values[:, 4:] = -given.coefficients
        self.first, self.second, _ = triangle(q + 1)
        products = values[:, 3 + self.first] * values[:, 3 + self.second]
        if given.covariance is not None:
            entries = q * (self.first[q + 1 :] - 1) + self.second[q + 1 :] - 1
            products[:, q + 1 :] += given.covariance[:, entries]
        self.halves = 1.0 + (self.first != self.second)[:, None]
        self.variances = values[:, :3].swapaxes(1, 2)
        self.linear = values[:, 1:] * weight[:, None]
        self.quadratic = products * weight[:, None]

    def __call__(self, noise: Floats, shape: Floats) -> Floats:
        """For (groups, rows) variances. Off-diagonal covariances are doubled, for both halves."""
        relative = np.ones((len(noise), 3, noise.shape[1]))
        np.divide(shape, noise[:, None], out=relative[:, 1:])
        factor = self.variances @ relative
        np.divide(1, factor, out=factor)
        linear = self.linear @ factor
        factor *= factor
        linear_part = linear[:, 2:]
        covariance = self.quadratic @ factor
        covariance -= linear_part.take(self.first, 1) * linear_part.take(self.second, 1)
        covariance *= self.halves
        within = (linear[:, :2] * shape).sum(axis=1, keepdims=True)
        averages = np.concatenate([within, linear_part, covariance], axis=1)
        return averages.swapaxes(0, 1).reshape(averages.shape[1], -1)
