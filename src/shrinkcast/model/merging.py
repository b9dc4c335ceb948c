"""The one way in which a row's many components, one for each kind and node, become a few.

Components are put in strata. Within a stratum, each row's components are replaced by a single
one with their weight, mean and variance. So the row's own mean and variance are kept exactly,
and its quantiles cost little.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from shrinkcast.distributions.marginals import average
from shrinkcast.model.conditional import per_kind
from shrinkcast.model.nodes import Hyperparameters, NodeBlock
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Block
from shrinkcast.numerics.memory import Room, carved
from shrinkcast.numerics.threads import in_threads

NOISE_FACTOR_WIDTH = 0.5
"""The width of a stratum in log λ."""
MOST_STEPS = 8
"""Strata run this many widths to each side of the average."""
MINOR = 0.02
"""A branch with less weight than this is one stratum, and so is a kind with less share."""
RESOLUTION = 0.01
"""Prior variances below this, which is the square of 0.1 median se, are not told apart."""
MERGED_AT_ONCE = 100_000

Moments = tuple[Floats, Floats, Floats]
"""The shares, means and variances of components, as (kinds, groups, nodes, rows). A row's share of
one is multiplied by the node's weight."""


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

    def take(self, places: Ints, rows: Ints) -> Merged:
        """Those in some `places`, to stand for other `rows`."""
        return Merged(rows, *(each[..., places] if each.size else each for each in self[1:]))


class Strata:
    """A stratum for each kind and node of some groups."""

    def __init__(self, nodes: NodeBlock, label: Ints) -> None:
        """`label` is (kinds, groups, nodes), and counts from 0 within each group."""
        self.nodes, self.label, self.count = nodes, label, int(label.max()) + 1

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


Piece = tuple[NodeBlock, Block, Strata]


def merge(pieces: Iterable[Piece], moments: Callable[[NodeBlock, Block], Moments]) -> list[Merged]:
    """The pieces' rows, in lots that have like numbers of strata and suit the processor's cache."""
    lots = list[_Lot]()
    for piece in sorted(pieces, key=lambda piece: -piece[2].count):
        if not lots or lots[-1].size * lots[-1].count > MERGED_AT_ONCE:
            lots.append(_Lot(piece[2].count, piece[0].values))
        lots[-1].append(piece)
    rooms = carved([lot.room() for lot in lots])
    jobs = [
        (lot, sums, *piece) for lot, sums in zip(lots, rooms, strict=True) for piece in lot.pieces
    ]
    list(in_threads(lambda job: _Lot.add_up(*job, moments), jobs))
    return list(in_threads(lambda job: _Lot.merged(*job), zip(lots, rooms, strict=True)))


class _Lot:
    """Pieces whose rows are put end to end, with `count` strata each.

    Their `sums` are of the powers 0, 1 and 2, as (3, strata + kinds + 1, rows). In the last place
    are each row's mean and its covariance with the level.
    """

    def __init__(self, count: int, values: Hyperparameters) -> None:
        self.count, self.kinds, self.precision = count, values.kinds, values.variances.dtype
        self.pieces, self.size = list[tuple[slice, Piece]](), 0

    def append(self, piece: Piece) -> None:
        begin, self.size = self.size, self.size + piece[1].indices.size
        self.pieces.append((slice(begin, self.size), piece))
        self.precision = np.promote_types(self.precision, piece[0].values.variances.dtype)

    def room(self) -> Room:
        return (3, self.count + self.kinds + 1, self.size), self.precision

    @np.errstate()
    def add_up(
        self, sums: Floats, own: slice, piece: Piece, moments: Callable[[NodeBlock, Block], Moments]
    ) -> None:
        # A longer buffer makes NumPy copy whatever it broadcasts. `errstate` puts the length back.
        np.setbufsize(256)
        (share, mean, variance), matrix = moments(*piece[:2]), piece[2].matrix()
        share = share.astype(mean.dtype, copy=False)
        share = share if share.shape == mean.shape else np.broadcast_to(share, mean.shape)
        products = np.empty((3, *matrix.shape[:3], mean.shape[3]), mean.dtype)
        np.matmul(matrix, share, out=products[0])
        # Moments about the row's own mean lose few digits, however far that is from zero.
        # That origin is rounded as it will be stored, so that the offsets make up the difference.
        weighted = share * mean
        origin = (matrix[:, :, -2:-1] @ weighted).sum(axis=0).astype(sums.dtype, copy=False)
        offset = mean - origin
        np.matmul(matrix, np.multiply(offset, share, out=weighted), out=products[1])
        offset *= offset
        offset += variance
        offset *= share
        np.matmul(matrix, offset, out=products[2])
        sums = sums[..., own].reshape(*sums.shape[:2], len(origin), -1)
        products[..., :-2, :].sum(axis=1, out=sums[:, : piece[2].count].swapaxes(1, 2))
        sums[:, self.count : -1], sums[0, -1] = products[..., -2, :], origin[:, 0]
        products[1, :, :, -1].sum(axis=0, out=sums[1, -1])

    def merged(self, sums: Floats) -> Merged:
        count, limits = self.count, np.finfo(self.precision)
        (origin, level, _), (mass, mean, variance) = sums[:, -1], sums[:, :-1]
        # A mass that underflowed must not divide a sum that did not.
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
        within = average(mass[count:], variance[count:])
        variance[count:] *= (1 - level**2 / within).clip(0.05, 1)
        rows = np.concatenate([block.indices for _, (_, block, _) in self.pieces])
        return Merged(rows, origin, sums[:, :count], sums[:, count:-1], self._noise_factor())

    def _noise_factor(self) -> Floats:
        unknown = self.pieces[0][1][0].values.noise_factor is not None
        factor = np.ones((self.count + self.kinds, self.size * unknown))
        for own, (nodes, _, strata) in self.pieces:
            if nodes.values.noise_factor is not None:
                weight = strata.matrix()[:, :, :-1].sum(axis=0, dtype=float) + 1e-300
                found = weight @ nodes.values.noise_factor.mT / weight.sum(axis=2, keepdims=True)
                into = factor[:, own].reshape(len(factor), len(weight), -1).swapaxes(0, 1)
                into[:, : strata.count], into[:, self.count :] = found[:, :-1], found[:, -1:]
        return factor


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
    if np.isfinite(level_width).any():
        label = label * 3 + np.sign(_steps(nodes.level, weight, level_width) - MOST_STEPS) + 1
    branch = nodes.branch + (nodes.branch.max() + 1) * np.arange(len(weight))[:, None]
    branch_weight = np.bincount(branch.ravel(), weight.ravel())[branch]
    label = label * (branch_weight > MINOR) + (label.max() + 1) * nodes.branch
    return _renumbered(label)


def _steps(logs: Floats, weight: Floats, width: Floats | float) -> Ints:
    """How many widths each value is from its group's mean, as a number from 0 up."""
    steps = np.rint((logs - np.vecdot(logs, weight)[..., None]) / width)
    return steps.clip(-MOST_STEPS, MOST_STEPS).astype(np.intp) + MOST_STEPS


def _renumbered(label: Ints) -> Ints:
    """Each group's labels as 0, 1, 2 and so on."""
    width = label.max() + 1
    place = label + np.arange(0, width * label.shape[1], width)[:, None]
    used = np.zeros((label.shape[1], width), dtype=bool)
    used.ravel()[place] = True
    return (used.cumsum(axis=1) - 1).take(place)
