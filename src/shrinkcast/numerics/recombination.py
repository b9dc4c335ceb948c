"""Fewer nodes with the same expectations."""

from collections.abc import Callable

import numpy as np

from shrinkcast.numerics.arrays import Bools, Floats, Ints

RIDGE = 1e-13


def recombine(weight: Floats, features: Floats, tolerance: float) -> tuple[Ints, Floats]:
    """Pick nodes, and positive weights for them, that keep the mean of every feature.

    `features` is (nodes, m). If they span r dimensions to within `tolerance`, then r + 1
    nodes are enough (Carathéodory), and non-negative least squares finds them. Should it
    miss the tolerance, all the nodes are kept.

    >>> t = np.linspace(-1, 1, 50)
    >>> kept, weight = recombine(np.full(50, 1 / 50), np.c_[t, t**2], 1e-9)
    >>> kept.size, bool(np.isclose(weight @ t[kept] ** 2, np.mean(t**2)))
    (3, True)
    """
    from scipy.optimize import nnls  # slow to import, and only large tables need it

    centred = features - weight @ features
    root = np.sqrt(weight)
    directions, sizes, _ = np.linalg.svd(centred * root[:, None], full_matrices=False)
    system = np.vstack([root, directions[:, sizes > tolerance].T])
    try:
        # Columns keep their factor √weight, which steers the choice to the bulk of the mass.
        thinned = nnls(system, np.eye(len(system))[0], maxiter=50 * weight.size)[0] * root
    except RuntimeError:
        thinned = weight
    thinned = thinned / thinned.sum()
    if not np.abs(thinned @ centred).max() <= 5 * tolerance:
        thinned = weight
    kept = np.flatnonzero(thinned)
    return kept, thinned[kept]


def herd(
    weight: Floats, squares: Floats, products: Callable[[Ints, Ints], Floats], tolerance: float
) -> Floats:
    """For many samples at once, weights on a few nodes that nearly keep the features' means.

    The features have mean zero, and `squares` are their squared lengths, as (samples, nodes).
    `products(samples, nodes)` gives the inner products of one node of each with all the others.
    The node that most opposes the error is added until the error's length is under `tolerance`,
    as in Wolfe (1976). A sample that never gets there keeps all its nodes.

    >>> t = np.linspace(-1, 1, 50)
    >>> features = np.c_[t, t**2 - np.mean(t**2)]
    >>> gram, even = features @ features.T, np.full((1, 50), 1 / 50)
    >>> (weight,) = herd(even, gram.diagonal()[None], lambda _, nodes: gram[nodes], 1e-3)
    >>> int(np.count_nonzero(weight)), bool(abs(weight @ features).max() < 1e-3)
    (3, True)
    """
    result, left = weight.copy(), np.arange(len(weight))
    # Heavy and ordinary nodes are preferred, and a node gets only one turn.
    gain = appeal = np.sqrt(weight / (squares + tolerance**2))
    chosen, used = np.empty((left.size, 0), np.intp), np.empty((left.size, 0), bool)
    each, eps = left[:, None], np.finfo(squares.dtype).eps
    rows = np.empty((left.size, 0, weight.shape[1]), squares.dtype)
    while left.size:
        best = gain.argmax(axis=1, keepdims=True)
        appeal[each, best] = 0
        chosen = np.concatenate([chosen, best], axis=1)
        used = np.concatenate([used, best >= 0], axis=1)
        rows = np.concatenate([rows, products(left, best[:, 0])[:, None]], axis=1)
        own = _nearest_zero(rows.mT[each, chosen], used, max(RIDGE, 4 * eps))
        pull = (own[:, None].astype(rows.dtype) @ rows)[:, 0]
        error = np.vecdot(own, pull[each, chosen])
        gain = (error[:, None] - pull) * appeal
        going = (error > tolerance**2) & (gain.max(axis=1) > 0)
        if not going.all():
            met = error <= tolerance**2
            result[left[met]] = 0
            result[left[met, None], chosen[met]] = own[met]
            left, rows, chosen, used, appeal, gain = (
                array[going] for array in (left, rows, chosen, used, appeal, gain)
            )
            each = each[: left.size]
    return result


def _nearest_zero(gram: Floats, used: Bools, ridge: float) -> Floats:
    """The shortest average of the `used` nodes. Any that it would give no weight cease to be."""
    identity = np.eye(used.shape[1])
    gram = (1 + ridge * identity) * (gram + np.ones(1))
    while True:
        system = np.where(used[:, None] & used[..., None], gram, identity)
        weight = np.linalg.solve(system, 1.0 * used[..., None])[..., 0]
        if not weight.min() < 0:
            return weight / weight.sum(axis=1, keepdims=True)
        used &= (weight >= 0) | (weight > weight.min(axis=1, keepdims=True))
