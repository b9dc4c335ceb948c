"""Thinning the sampled nodes of many groups at once, with some of their own rows as probes."""

from __future__ import annotations

from math import ceil
from operator import itemgetter

import numpy as np

from shrinkcast.model.merging import RESOLUTION
from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.model.standardised import RowBlock
from shrinkcast.model.thinning import probed
from shrinkcast.numerics.arrays import VALUES_A_CALL, Bools, Floats
from shrinkcast.numerics.recombination import herd
from shrinkcast.priors.sampling.table import Table

PROBES_BY_X, PROBES_BY_NOISE, PROBES_BY_LEVERAGE = np.linspace(0, 1, 20), np.linspace(0, 1, 4), 24
PROBE_TOLERANCE = 0.01
LEAST_CARE = 0.05
"""The errors of an unlikely branch count in proportion to its weight, but no less than this."""


def thinned(
    table: Table, values: Hyperparameters, weight: Floats, side: Bools, parts: int
) -> Floats:
    """The `weight` moved onto a few nodes. They are dealt into `parts`, and each `side` of each
    part keeps its own total."""
    (groups, count), precision = weight.shape, table.rows.x.dtype
    values = values._replace(variances=values.variances + RESOLUTION)
    place = np.arange(ceil(count / parts) * parts).reshape(-1, parts).T.ravel()
    # The last node fills up the shorter parts, with no weight.
    node = np.minimum(place, count - 1)
    weight, side = weight[:, node] * (place < count), side[:, node].reshape(groups * parts, 1, -1)
    values = values.map(lambda array: array.take(node, axis=2).astype(precision))
    # From here on the leading axis has each part of each group, and the next has the two sides.
    member = np.concatenate([~side, side], axis=1)
    shares = member * weight.reshape(side.shape)
    total = shares.sum(axis=2, keepdims=True)
    shares /= total + 1e-300
    care = (member * np.maximum(parts * total, LEAST_CARE)).sum(axis=1, keepdims=True)

    probes, sign, counted = _probes(table)
    grams = np.empty((len(side), side.shape[2], side.shape[2]), precision)
    step = ceil(VALUES_A_CALL / (values.kinds * node.size * probes.x.shape[2]))
    for begin in range(0, groups, step):
        some, own = slice(begin, begin + step), slice(begin * parts, (begin + step) * parts)
        nodes, rows = values.map(itemgetter(some)), probes.map(itemgetter(some))
        features = probed(
            table.likelihood, nodes, weight[some], rows, sign[some], counted[some], _logistic
        )
        features = features.reshape(*features.shape[:2], parts, -1).swapaxes(1, 2)
        features = features.reshape(-1, *features.shape[2:])
        # Each side keeps its own means, so its features are measured from those.
        features -= features @ shares[own].mT.astype(precision) @ member[own].astype(precision)
        features *= care[own].astype(precision)
        grams[own] = features.mT @ features
    which, sides = np.nonzero(total[..., 0])
    squares = grams.diagonal(axis1=1, axis2=2)[which]
    shares[which, sides] = herd(
        shares[which, sides], squares, lambda own, nodes: grams[which[own], nodes], PROBE_TOLERANCE
    )
    return (total * shares).sum(axis=1).reshape(groups, -1)[:, np.argsort(place)[:count]]


def _probes(table: Table) -> tuple[RowBlock, Floats, Floats]:
    """Rows from the whole range of x and of the noise, and those with most leverage.

    With them go a sign that changes with that of x, so that a table and its negative thin alike,
    and whether each row counts: one that was taken for its leverage must have much.
    """
    rows, count = table.rows, table.multiplicity
    # Many cells have the same noise, and its rounding error must not choose among them.
    z, noise = rows.x[:, 0] / np.sqrt(1 + rows.noise[:, 0]), rows.noise[:, 0].astype(np.float32)
    padding, each = count == 0, np.arange(len(count))[:, None]
    sign = np.copysign(1, np.vecdot(np.sin(z), ~padding))[:, None]
    last = (~padding).sum(axis=1, keepdims=True) - 1
    chosen = [
        np.lexsort((sign * z, *keys, padding))[each, np.rint(last * steps).astype(np.intp)]
        for keys, steps in (((), PROBES_BY_X), ((noise,), PROBES_BY_NOISE))
    ]
    counted = [np.ones_like(part) for part in chosen]
    if (rows.design != 1).any():
        leverage = (rows.design**2).sum(axis=1) * ~padding / count.sum(axis=1, keepdims=True)
        order = np.argsort(-leverage, kind="stable")
        chosen.append(order.take(range(PROBES_BY_LEVERAGE), axis=1, mode="clip"))
        counted.append(leverage[each, chosen[-1]] > 0.02)
    at = np.concatenate(chosen, axis=1)
    probes = rows.map(lambda array: np.ascontiguousarray(array[each, :, at].mT))
    return probes, sign[..., None], np.concatenate(counted, axis=1).astype(z.dtype)[..., None]


def _logistic(z: Floats) -> Floats:
    """The normal distribution function less a half, to about 0.01, in a fifth of the time."""
    return np.tanh(0.85 * z) / 2
