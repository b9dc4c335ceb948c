"""Weighted samples, with the points of each problem along the last axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkcast.numerics.arrays import Bools, Floats, Ints

GOLDEN = (5**0.5 - 1) / 2
POINTS_A_CONTROL = 5
NEGLIGIBLE = 1e-8


def normalise(log_weight: NDArray[Any]) -> tuple[Floats, Floats]:
    """Weights that sum to 1 along axis 1, and the log of what they summed to.

    >>> weight, log_total = normalise(np.log([[1.0, 3.0]]))
    >>> weight.round(9).tolist(), np.exp(log_total).round(9).tolist()
    ([[0.25, 0.75]], [4.0])
    """
    top = log_weight.max(axis=1, keepdims=True)
    weight = log_weight - top
    np.exp(weight, out=weight)
    total = weight.sum(axis=1, keepdims=True)
    weight /= total
    return weight, (top + np.log(total))[:, 0]


def effective_size(weight: Floats) -> Floats:
    """Kish's effective sample size, of weights that sum to 1."""
    return 1 / np.einsum("...k,...k->...", weight, weight)


def resample(weight: Floats, count: int) -> Ints:
    """`count` indices a problem, at evenly spaced places in the cumulative weight.

    Sort the points by what matters most beforehand, and the choice is stratified by it.

    >>> resample(np.array([[0.5, 0.0, 0.25, 0.25]]), 4).tolist()
    [[0, 0, 2, 3]]
    """
    copies = np.diff(np.rint(weight.cumsum(axis=1) * count).astype(np.intp), prepend=0)
    return (
        np.broadcast_to(np.arange(weight.shape[1]), weight.shape)
        .repeat(copies.ravel())
        .reshape(-1, count)
    )


def subsample(weight: Floats, count: Ints) -> tuple[Ints, Floats]:
    """Indices of `count` distinct points a problem, and their weights, which are 0 for padding.

    This is priority sampling (Duffield, Lund and Thorup, 2007) with evenly spread thresholds.
    Unlike resampling, its choice is almost never changed by rounding in the weights.

    >>> chosen, weight = subsample(np.array([[0.0, 0.75, 0.0, 0.25]]), np.array([2]))
    >>> chosen.tolist(), weight.tolist()
    ([[1, 3]], [[0.75, 0.25]])
    """
    size, each = weight.shape[1], np.arange(len(weight))[:, None]
    priority = np.divide(weight, np.arange(1, size + 1) * GOLDEN % 1, order="C")
    # A sort is several times as quick as an argsort, so each value's last bits carry its place.
    bits, last = priority.view(np.int64), 2 ** size.bit_length() - 1
    bits |= last
    bits -= np.arange(size)
    priority.sort(axis=1)
    count, bits = np.minimum(count, size)[:, None], bits[:, ::-1]
    cut = (bits[each, count % size] & ~last).view(float) * (count < size)
    chosen = ~bits[:, : count.max()] & last
    kept = np.maximum(weight[each, chosen], cut) * (np.arange(chosen.shape[1]) < count)
    return chosen, kept / kept.sum(axis=1, keepdims=True)


def subsample_sides(weight: Floats, side: Bools, count: Ints, fewest: int) -> tuple[Ints, Floats]:
    """A `subsample` in which the points on each `side` keep their total weight.

    An unlikely side is given about `fewest` more points, unless it is negligible.

    >>> rare = np.arange(100)[None] < 10
    >>> chosen, weight = subsample_sides(np.where(rare, 1e-6, 1 / 90), rare, np.array([20]), 5)
    >>> int((chosen < 10).sum()), round(float(weight[chosen < 10].sum()), 9)
    (5, 1e-05)
    """
    sides, each = np.array([~side, side]), np.arange(len(weight))[:, None]
    mass = np.vecdot(sides, weight)[..., None]
    boost = np.maximum(fewest / count[:, None] / (mass + 1e-300), 1) * (mass > NEGLIGIBLE)
    chosen, kept = subsample(weight * np.where(side, boost[1], boost[0]), count + fewest)
    parts = sides[:, each, chosen] * kept
    kept = (parts * (mass / (parts.sum(axis=2, keepdims=True) + 1e-300))).sum(axis=0)
    return chosen, kept / kept.sum(axis=1, keepdims=True)


def calibrated(weight: Floats, controls: Floats) -> Floats:
    """Weights adjusted so that `controls`, (problems, m, k), have their known mean of zero.

    This is the regression estimator with control variates, applied twice because a weight is
    never allowed to turn negative. A problem with few points for each control is left alone.

    >>> controls = np.linspace(-0.8, 1.2, 20)[None, None]
    >>> float(np.vecdot(calibrated(np.full((1, 20), 0.05), controls), controls[0]).round(4)[0])
    0.0
    """
    m = controls.shape[1]
    enough = np.count_nonzero(weight, axis=1)[:, None] >= POINTS_A_CONTROL * m
    ridge = 1e-6 * np.eye(m)
    for _ in range(2):
        weighted = controls * weight[:, None]
        squares = weighted @ controls.mT
        squares += ridge * (squares + 1e-290)
        slopes = np.linalg.solve(squares, weighted.sum(axis=2, keepdims=True))
        weight = weight * np.maximum(1 - enough * (slopes.mT @ controls)[:, 0], 0.05)
        weight /= weight.sum(axis=1, keepdims=True)
    return weight


def coupled(first: Floats, second: Floats) -> tuple[Floats, Ints, Ints]:
    """A joint distribution on pairs of points that has these margins, and most mass on equal pairs.

    >>> [part.tolist() for part in coupled(np.array([0.75, 0.25]), np.array([0.5, 0.5]))]
    [[0.5, 0.25, 0.25], [0, 1, 0], [0, 1, 1]]
    """
    common, points = np.minimum(first, second), np.arange(first.size)
    left = [(weight - common).cumsum() for weight in (first, second)]
    edges = np.unique(np.concatenate([[0], *left]))
    middles = (edges[1:] + edges[:-1]) / 2
    one, other = (np.append(points, np.searchsorted(ends[:-1], middles)) for ends in left)
    return np.append(common, np.diff(edges)), one, other
