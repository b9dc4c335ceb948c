"""How many nodes a group needs, and which of the sampled points become them."""

from __future__ import annotations

import numpy as np

from shrinkcast.distributions.nodes import Nodes
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.importance import Sample
from shrinkcast.numerics.weights import calibrated
from shrinkcast.priors.adaptive.family import COEFFICIENTS, COMPONENTS, SHIFT, SPREAD
from shrinkcast.priors.adaptive.search import Located
from shrinkcast.priors.scaling import Scaling

GOLDEN = (5**0.5 - 1) / 2


def effective_wanted(count: Ints, rank: int) -> Floats:
    """The more rows there are, the less their answers differ from one node to the next."""
    return np.clip(400 * (3000 / count) ** 0.5, 100, 400)


def nodes_wanted(count: Ints, rank: int) -> Ints:
    return np.clip(3e4 * (rank + 3) / count, 8, 400).astype(np.intp)


def nodes_from(sample: Sample, found: Located, scaling: Scaling) -> Nodes:
    """The sample, thinned."""
    target = found.target
    groups = target.groups[sample.problems]
    chosen, weight = _by_priority(sample.weight, nodes_wanted(scaling.count[groups], target.rank))
    points = np.take_along_axis(sample.points, chosen[:, None], axis=2).astype(float)
    values = target.parameters(sample.problems, points)
    weight = calibrated(weight, target.scores(sample.problems, values))
    values = values.mT
    symmetric = target.symmetric[sample.problems]
    if symmetric.any():
        mirrored = values.copy()
        mirrored[..., SHIFT] *= -1
        mirrored[..., COEFFICIENTS] *= -1
        values, weight = (
            np.hstack([values, mirrored]),
            np.hstack([weight, weight * symmetric[:, None]]),
        )
    weight /= weight.sum(axis=1, keepdims=True)
    used = weight > 0
    return Nodes(
        Groups(groups.repeat(used.sum(axis=1)), scaling.count.size),
        weight[used],
        values[used, SPREAD],
        found.frame.coefficients(groups, values[..., COEFFICIENTS])[used],
        components=values[used, COMPONENTS].reshape(-1, 3, 3),
    )


def _by_priority(weight: Floats, count: Ints) -> tuple[Ints, Floats]:
    """Priority sampling (Duffield, Lund and Thorup, 2007), with evenly spread thresholds.

    Unlike resampling, its choice is almost never changed by rounding in the weights.
    """
    priority = weight / (np.arange(1, weight.shape[1] + 1) * GOLDEN % 1)
    order = np.argsort(-priority, axis=1)
    count = np.minimum(count, weight.shape[1] - 1)[:, None]
    cut = np.take_along_axis(priority, np.take_along_axis(order, count, axis=1), axis=1)
    chosen = order[:, : count.max()]
    kept = np.maximum(np.take_along_axis(weight, chosen, axis=1), cut)
    return chosen, kept * (np.arange(chosen.shape[1]) < count)
