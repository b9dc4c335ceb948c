"""Each unit's posterior as a few normals, in place of three for every node.

Nodes are put in strata by the width of their bulk. Within a stratum, a unit's normals of one
kind are replaced by a single normal with their weight, mean and variance. So the unit's own
mean and variance are kept exactly, and its quantiles cost little.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkcast.distributions.nodes import Nodes, Units
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.priors.adaptive.family import COEFFICIENTS, EXTRA, SHARE, SHIFT, SPREAD
from shrinkcast.priors.adaptive.likelihood import NOISE, X, columns_of, shrinkage

KINDS = 3
ELEMENTS_AT_ONCE = 24_000


class Pooled(NamedTuple):
    """The posteriors of some rows."""

    weight: Floats
    """(strata · kinds, rows), as are the mean and the variance."""
    mean: Floats
    variance: Floats
    shared: Floats
    """The part of each row's variance that comes from the level that all rows share."""


def pool(nodes: Nodes, units: Units, typical_d: Floats, strata: Ints) -> Pooled:
    """Pool into each group's number of `strata`. A blank row's result means nothing."""
    columns = columns_of(units)
    columns[NOISE, np.isinf(units.noise)] = 1
    shape = KINDS * (strata.max() + 1), units.x.size
    whole = np.zeros(shape), np.zeros(shape), np.ones(shape), np.empty((1, units.x.size))
    used = 0
    for groups in units.groups.batches(nodes.groups.sizes, 10 * ELEMENTS_AT_ONCE):
        values, weights = _prepared(nodes.of(groups), typical_d[groups], strata[groups])
        used = max(used, KINDS * (weights.shape[2] - 1))
        step = max(ELEMENTS_AT_ONCE // values.shape[2], 8)
        longest = units.groups.sizes[groups].max()
        together = max(step // longest, 1)
        for first in range(0, groups.size, together):
            some = slice(first, first + together)
            for begin in range(0, units.groups.sizes[groups[some]].max(), step):
                block = units.groups.block(groups[some], begin, begin + step)
                parts = _pooled(block.take(columns), values[some], weights[some])
                for into, part in zip(whole, parts, strict=True):
                    into[: len(part), block.flat] = part
    return Pooled(whole[0][:used], whole[1][:used], whole[2][:used], whole[3][0])


def _prepared(nodes: Nodes, typical_d: Floats, strata: Ints) -> tuple[Floats, Floats]:
    """Parameters, and weights of (groups, nodes, strata + 1), the last for the shared level."""
    assert nodes.components is not None
    shapes = nodes.components.reshape(strata.size, -1, 3 * KINDS)
    values = np.dstack([nodes.spread, shapes, nodes.coefficients]).mT.copy()
    stratum = _strata(values, nodes.weight, typical_d[:, None], strata[:, None])
    level = values[:, COEFFICIENTS][:, :1].sum(axis=1)
    level -= np.vecdot(nodes.weight, level)[:, None]
    level /= np.sqrt(np.vecdot(nodes.weight, level**2) + 1e-300)[:, None]
    members = [stratum == number for number in range(stratum.max() + 1)]
    return values, (np.stack([*members, level], axis=1) * nodes.weight[:, None]).mT


def _strata(values: Floats, weight: Floats, d: Floats, count: Ints) -> Ints:
    """Equal shares of the weight, in order of the bulk's variance.

    Two clusters can trade the roles of bulk and slab. The nodes on the less likely side of
    such a trade come last, and never share a stratum with the others.
    """
    a, b = values[:, SPREAD].swapaxes(0, 1)
    lean = values[:, SHIFT.start + 1] / np.sqrt(1 + values[:, EXTRA.start + 1])
    lean *= (values[:, SHARE.start] < 0.75) & (np.abs(lean) > 1.5)
    traded = lean * np.vecdot(weight, lean)[:, None] < 0
    order = np.argsort(np.log(a * d + b * (1 - d)) + 1e3 * traded, axis=1)
    each, reached = np.arange(len(order))[:, None], np.empty_like(weight)
    reached[each, order] = weight[each, order].cumsum(axis=1)
    return np.minimum((reached - weight / 2) * count, count - 1).astype(np.intp) + traded


def _pooled(table: Floats, values: Floats, weights: Floats) -> list[Floats]:
    """The fields of `Pooled`, for the block's rows end to end."""
    x, noise = table[:, X, :, None], table[:, NOISE, :, None]
    reach = max((x * x / noise).max(), noise.max() / noise.min())
    worthwhile = x.size * values.shape[2] > ELEMENTS_AT_ONCE / 4
    single = worthwhile and reach < 1e5 and np.abs(values).max() < 1e25
    precision: type = np.float32 if single else float
    table, values, weights = (a.astype(precision, copy=False) for a in (table, values, weights))
    share, moved, squares = shrinkage(table, values)
    # Moments about the unit's mean at any one node lose few digits.
    origin = (share[..., :1] * moved[..., :1]).sum(axis=0)
    moved -= origin
    squares += moved * moved
    squares *= share
    moved *= share
    # In memory, the sums have rows innermost: (kinds, groups, strata + 1, rows).
    mass, first, second = (weights.mT @ terms.mT for terms in (share, moved, squares))
    shared = first[:, :, -1].sum(axis=0) ** 2
    mass = mass[:, :, :-1].astype(float) + 1e-30
    first = first[:, :, :-1] / mass
    lost = np.finfo(second.dtype).eps * first**2 + 1e-30 * noise.mT / mass
    variance = np.maximum(second[:, :, :-1] / mass - first**2, lost)
    normals = mass / mass.sum(axis=(0, 2), keepdims=True), (x - origin).mT - first, variance
    return [*(a.transpose(2, 0, 1, 3).reshape(-1, x.size) for a in normals), shared.reshape(1, -1)]
