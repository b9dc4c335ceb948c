"""The one way in which a row's many components, one for each kind and node, become a few.

Components are put in strata. Within a stratum, each row's components are replaced by a single
one with their weight, mean and variance. So the row's own mean and variance are kept exactly,
and its quantiles cost little.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkcast.distributions.marginals import average
from shrinkcast.model.conditional import per_kind
from shrinkcast.model.nodes import NodeBlock
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Block
from shrinkcast.numerics.memo import cached
from shrinkcast.numerics.memory import Room

NOISE_FACTOR_WIDTH = 0.5
"""The width of a stratum in log λ."""
MOST_STEPS = 8
"""Strata run this many widths to each side of the average."""
MINOR = 0.02
"""A branch with less weight than this is one stratum, and so is a kind with less share."""
RESOLUTION = 0.01
"""Prior variances below this, which is the square of 0.1 median se, are not told apart."""

Moments = tuple[Floats, Floats, Floats]
"""The shares, means and variances of components."""


class Merged(NamedTuple):
    """The posteriors of some rows, in the precision that they were made in."""

    rows: Ints
    origin: Floats
    """Roughly each row's mean."""
    strata: Floats
    """(3, strata, rows): the weights, the means less the origin, and the variances."""
    kinds: Floats
    """The same with one component of each kind, and without the uncertainty in a level that all
    rows share. Rows are ranked by these."""
    noise_factor: Floats
    """(strata + kinds, rows), or no rows unless the scale of the standard errors is unknown."""


@dataclass(frozen=True)
class Strata:
    """A stratum for each kind and node of some groups."""

    nodes: NodeBlock
    label: Ints
    """(kinds, groups, nodes). It counts from 0 within each group."""

    @cached
    def count(self) -> int:
        return int(self.label.max()) + 1

    @cached
    def matrix(self) -> Floats:
        """(kinds, groups, strata + 2, nodes). A product with it gives the sums over each stratum,
        those over all the nodes, and the covariance with the level."""
        weight, level = self.nodes.weight, self.nodes.level
        level = level - np.vecdot(weight, level)[:, None]
        level /= np.sqrt(np.vecdot(weight, level**2) + 1e-300)[:, None]
        (kinds, groups, nodes), precision = self.label.shape, self.nodes.values.variances.dtype
        matrix = np.zeros((kinds, groups, self.count + 2, nodes), precision)
        starts = np.arange(0, matrix.size, matrix[0, 0].size).reshape(kinds, groups, 1)
        matrix.ravel()[self.label * nodes + starts + np.arange(nodes)] = weight.astype(precision)
        matrix[:, :, -2], matrix[:, :, -1] = weight, level * weight
        return matrix

    def add_up(self, share: Floats, mean: Floats, variance: Floats, sums: Floats) -> Floats:
        """From arrays of (kinds, groups, nodes, rows), fill in `sums`, and give each row's mean.

        A row's `share` of each component is multiplied by the node's weight. The `sums` are of
        the powers 0, 1 and 2, and are (3, strata + kinds + 1, groups, rows), with the level last.
        """
        share = share.astype(mean.dtype, copy=False)
        share = share if share.shape == mean.shape else np.broadcast_to(share, mean.shape)
        kinds, groups, _, rows = mean.shape
        products = np.empty((3, kinds, groups, self.count + 2, rows), mean.dtype)
        np.matmul(self.matrix, share, out=products[0])
        # Moments about the row's own mean lose few digits, however far that is from zero.
        offset = share * mean
        origin = (self.matrix[:, :, -2:-1] @ offset).sum(axis=0)
        np.subtract(mean, origin, out=offset)
        weighted = offset * share
        np.matmul(self.matrix, weighted, out=products[1])
        offset *= offset
        offset += variance
        offset *= share
        np.matmul(self.matrix, offset, out=products[2])
        products[..., :-2, :].sum(axis=1, out=sums[:, : self.count].swapaxes(1, 2))
        sums[:, -1 - kinds : -1] = products[..., -2, :]
        products[1, :, :, -1].sum(axis=0, out=sums[1, -1])
        return origin

    def noise_factors(self, factor: Floats) -> Floats:
        """The average in each stratum and then over all the nodes, as (strata + 1, groups, 1)."""
        weight = self.matrix[:, :, :-1].sum(axis=0, dtype=float) + 1e-300
        return (weight @ factor.mT / weight.sum(axis=2, keepdims=True)).swapaxes(0, 1)


Piece = tuple[NodeBlock, Block, Strata]


def room_for(pieces: list[Piece]) -> Room:
    """The shape and the precision of the sums in which some pieces are merged."""
    count = max(strata.count for *_, strata in pieces) + pieces[0][0].values.kinds + 1
    rows = sum(block.indices.size for _, block, _ in pieces)
    return (3, count, rows), np.result_type(*{p[0].values.variances.dtype for p in pieces})


@np.errstate()
def merge(
    pieces: list[Piece], sums: Floats, moments: Callable[[NodeBlock, Block], Moments]
) -> Merged:
    """The rows of some pieces, end to end. The list is emptied, to let go of their matrices."""
    # A longer buffer makes NumPy copy whatever it broadcasts. `errstate` puts the length back.
    np.setbufsize(256)
    values, precision = pieces[0][0].values, sums.dtype
    count = sums.shape[1] - values.kinds - 1
    rows = np.concatenate([block.indices for _, block, _ in pieces])
    factor = np.ones((count + values.kinds, 0 if values.noise_factor is None else rows.size))
    origin, end = sums[0, -1], rows.size
    while pieces:
        nodes, block, strata = pieces.pop()
        own, shape = slice(end - block.indices.size, end), (block.groups.size, -1)
        into, end = sums[..., own].reshape(*sums.shape[:2], *shape), own.start
        origin[own] = strata.add_up(*moments(nodes, block), into).ravel()
        if nodes.values.noise_factor is not None:
            found, into = strata.noise_factors(nodes.values.noise_factor), factor[:, own]
            into = into.reshape(len(into), *shape)
            into[: strata.count], into[count:] = found[:-1], found[-1]
    shared, (mass, mean, variance) = sums[1, -1] ** 2, sums[:, :-1]
    # A mass that underflowed must not divide a sum that did not.
    limits = np.finfo(precision)
    least = max(1e8 * float(limits.tiny), 1e-100)
    mass += least
    whole = variance[count:].sum(axis=0)
    mean /= mass
    variance /= mass
    square = mean * mean
    variance -= square
    # The floor covers rounding, and gives an empty stratum the variance of the whole.
    square *= 2 * limits.eps
    square += (mass < 2 * least) * whole
    np.maximum(variance, square, out=variance)
    variance[count:] *= np.maximum(1 - shared / average(mass[count:], variance[count:]), 0.05)
    return Merged(rows, origin, sums[:, :count], sums[:, count:-1], factor)


def of_groups(nodes: NodeBlock, groups: slice | Ints) -> NodeBlock:
    """Those of some of the groups, without the padding that only the others need."""
    own = groups, ..., slice(np.flatnonzero(nodes.weight[groups].any(axis=0))[-1] + 1)
    values = nodes.values.map(lambda array: array[own])
    return NodeBlock(nodes.weight[own], values, nodes.branch[own], nodes.level[own])


def labels_by_variance(
    nodes: NodeBlock, typical_shape: Floats, noise: float, width: float, level_width: Floats
) -> Ints:
    """Components whose posterior log variances, at this `noise`, are within one `width`.

    Nodes whose level is over half a `level_width` from the mean are also kept apart. Where the
    hyperparameters are well known that leaves one stratum for each kind.
    """
    values, weight = nodes.values, nodes.weight
    offset = nodes.level - np.vecdot(weight, nodes.level)[:, None]
    variance = (typical_shape[:, None] @ values.variances)[:, 0]
    variance = variance + np.vecdot(weight, offset**2)[:, None] + RESOLUTION
    variance = variance[None] + (0 if values.extra is None else per_kind(values.extra)[..., 0])
    steps = _steps(-np.log(1 / variance + 1 / noise), weight, width)
    if values.share is not None:
        steps *= np.vecdot(values.share, weight[:, None]).T[..., None] > MINOR
    label = (np.arange(len(steps))[:, None, None] * (2 * MOST_STEPS + 1) + steps) + 1
    if values.noise_factor is not None:
        log_factor = np.log(values.noise_factor[:, 0])
        label = label * (2 * MOST_STEPS + 1) + _steps(log_factor, weight, NOISE_FACTOR_WIDTH)
    label = label * 3 + np.sign(_steps(nodes.level, weight, level_width) - MOST_STEPS) + 1
    branches = nodes.branch[:, None] == np.arange(nodes.branch.max() + 1)[:, None]
    branch_weight = np.take_along_axis(np.vecdot(branches, weight[:, None]), nodes.branch, 1)
    label = label * (branch_weight > MINOR) + (label.max() + 1) * nodes.branch
    return _renumbered(label)


def _steps(logs: Floats, weight: Floats, width: Floats | float) -> Ints:
    """How many widths each value is from its group's mean, as a number from 0 up."""
    steps = np.rint((logs - np.vecdot(logs, weight)[..., None]) / width)
    return steps.clip(-MOST_STEPS, MOST_STEPS).astype(np.intp) + MOST_STEPS


def _renumbered(label: Ints) -> Ints:
    """Each group's labels as 0, 1, 2 and so on."""
    group = np.arange(label.shape[1])[:, None]
    used = np.zeros((group.size, label.max() + 1), dtype=bool)
    used[group, label] = True
    return (used.cumsum(axis=1) - 1)[group, label]
