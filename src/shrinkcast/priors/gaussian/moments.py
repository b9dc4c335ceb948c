"""The posterior means and sds under a Gaussian prior, without forming any row's mixture.

With the shrinkage factor B, the prior variance S and γ = (1, −β), the mean given a node is
x − B γ′(x, z) and the variance is S B. Their averages over the nodes depend on a row only through
its variances, and smoothly. So a large table needs them at a few points, and no thinning.
"""

import numpy as np

from shrinkcast.model.nodes import NodeBlock, Nodes
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Floats, Ints, triangle, triangle_in_square
from shrinkcast.numerics.groups import Block
from shrinkcast.numerics.threads import in_threads
from shrinkcast.priors.gaussian.tiling import tiling_of

ELEMENTS_AT_ONCE = 200_000


def closed_form_moments(nodes: Nodes, rows: StandardisedRows) -> Floats:
    """(2, rows), in the user's units."""
    (tiles, rest, groups, variances), width = tiling_of(rows), len(rows.design) + 1
    (first, second, _), moments = triangle(width), np.empty((2, rows.x.size))
    ones, halves = np.ones(width), 2.0 - (first == second)
    at_tiles = np.empty((1 + width + first.size, tiles.group.size if tiles else 0))

    def of_rows(at: Ints, averages: Floats) -> None:
        row = np.concatenate([rows.x.take(at)[None], rows.design.take(at, axis=1)])
        linear, covariance = averages[1 : width + 1], averages[width + 1 :]
        covariance *= row.take(first, 0)
        covariance *= row.take(second, 0)
        linear *= row
        moments[0][at] = row[0] - ones @ linear
        moments[1][at] = np.sqrt(averages[0] + np.abs(halves @ covariance))

    def of_points(block: Block) -> None:
        averages = _averages(nodes.block(block.groups), block.take(variances))
        at = block.take(points).ravel()
        if tiles:
            own = at < 0
            at_tiles[:, at[own]] = averages.compress(own, axis=1)
            at, averages = at[~own], averages.compress(~own, axis=1)
        of_rows(at, averages)

    # Each point is a row, or else has a negative index among the tiles' points.
    points = np.concatenate([np.arange(-at_tiles.shape[1], 0), rest])
    list(in_threads(of_points, groups.blocks(nodes.groups.sizes + width**2, ELEMENTS_AT_ONCE)))
    if tiles:
        tiles.interpolate(at_tiles, of_rows)
    moments *= rows.scale
    moments[0] += rows.location
    return moments


def _averages(nodes: NodeBlock, variances: Floats) -> Floats:
    """E[S B], E[B γ] and the triangle of Cov[B γ], at (groups, 3, points) values of v, d and c."""
    given, weight = nodes.values, nodes.weight[:, None]
    groups, q, count = given.coefficients.shape
    first, second, _ = triangle(q + 1)
    one = np.ones((groups, 1, count))
    values = np.concatenate([one, given.variances, one, -given.coefficients], axis=1)
    products = values[:, 3:].take(first, 1) * values[:, 3:].take(second, 1)
    if given.covariance is not None:
        products[:, q + 1 :] += given.covariance.take(triangle_in_square(q), axis=1)
    relative = np.ones(variances.shape)
    np.divide(variances[:, 1:], variances[:, :1], out=relative[:, 1:])
    factor = values[:, :3].mT @ relative
    linear = (values[:, 1:] * weight) @ np.reciprocal(factor, out=factor)
    covariance = (products * weight) @ np.square(factor, out=factor)
    within, linear = (linear[:, :2] * variances[:, 1:]).sum(axis=1, keepdims=True), linear[:, 2:]
    covariance -= linear.take(first, 1) * linear.take(second, 1)
    averages = np.concatenate([within, linear, covariance], axis=1)
    return averages.swapaxes(0, 1).reshape(averages.shape[1], -1)
