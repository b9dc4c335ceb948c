"""The most probable weights of a mixture whose components are known, for many groups at once."""

import numpy as np

from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.groups import Groups

PSEUDO_COUNT = 0.01
"""Every component has this, so that no weight is zero and the maximum is unique."""
TOLERANCE, MOST_STEPS = 1e-6, 300


def mixture_weights(groups: Groups, likelihoods: Floats, count: Floats, reward: Floats) -> Floats:
    """The (groups, components) weights w that maximise Σᵢ countᵢ log w′Lᵢ + reward′w.

    `likelihoods` is (components, rows). The problem is concave, and is solved by Newton's method
    on the weights' relative changes, under a logarithmic barrier that is lowered as it goes.

    >>> groups, count = Groups(np.zeros(2, dtype=np.intp), 1), np.array([300.0, 100.0])
    >>> mixture_weights(groups, np.eye(2), count, np.zeros(2)).round(3).tolist()
    [[0.75, 0.25]]
    """
    size = len(likelihoods)
    weights = np.full((groups.count, size), 1 / size)
    barrier = np.maximum(groups.sum(count) / size, PSEUDO_COUNT)[:, None]
    for _ in range(MOST_STEPS):
        shares = likelihoods * groups.broadcast(weights).T
        shares /= shares.sum(axis=0)
        gram = groups.gram(shares, count)
        gradient = gram.sum(axis=2) + barrier + reward * weights
        curvature = gram + barrier[..., None] * np.eye(size)
        free, along = np.linalg.solve(curvature, np.dstack([gradient, weights])).transpose(2, 0, 1)
        step = free - along * (np.vecdot(free, weights) / np.vecdot(along, weights))[:, None]
        gain = np.vecdot(step, (curvature @ step[..., None])[..., 0])[:, None]
        weights *= 1 + step / np.maximum(-step.min(axis=1, keepdims=True) / 0.8, 1)
        if barrier.max() == PSEUDO_COUNT and gain.max() < TOLERANCE:
            return weights
        barrier = np.where(gain < size * barrier, np.maximum(barrier / 5, PSEUDO_COUNT), barrier)
    raise AccuracyError("the weights of a mixture did not converge")
