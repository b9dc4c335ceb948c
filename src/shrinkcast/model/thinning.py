"""The one way in which nodes are thinned: keep the posteriors of a few probe rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from shrinkcast.model.conditional import integrated_over_coefficients, measured
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.model.standardised import RowBlock
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.recombination import recombine

TAILS = (-2.6, -1.2, 0.6, 2.0)
"""Where each probe's distribution function is matched, in its own scale from its mean."""


def thinned(
    likelihood: Likelihood,
    nodes: Hyperparameters,
    weight: Floats,
    probes: RowBlock,
    tolerance: float,
) -> Floats:
    """New weights, mostly zero and with the same sum, for nodes of one group.

    The `tolerance` is in posterior sds of the probes.
    """
    total, used = weight.sum(), np.flatnonzero(weight)
    size, weight = weight.size, weight[used] / total
    features = probed(likelihood, nodes.map(lambda array: array[None, :, used]), weight, probes)
    kept, kept_weight = recombine(weight, features, tolerance)
    return np.bincount(used[kept], total * kept_weight, size).astype(float)


def probed(
    likelihood: Likelihood,
    values: Hyperparameters,
    weight: Floats,
    probes: RowBlock,
    sign: float = 1,
    cdf: Callable[[Floats], Floats] = ndtr,
) -> Floats:
    """What each node of one group says of the probes, as (nodes, features).

    A `sign` of −1 mirrors the `TAILS`. For a loose tolerance, any `cdf` like the normal will do.
    """
    given = measured(likelihood, values, probes)
    given = integrated_over_coefficients(given, values, probes.design)
    share, (mean, variance) = given.share[:, 0], (a[:, 0] for a in likelihood.moments(given.pair))
    offset, scale = _centred(weight, share, mean, variance)
    features = [offset / scale, (variance + offset**2) / scale**2]
    # The tails are matched on the scale where the components are nearly normal.
    one, pair = np.ones(1), (given.pair[0].reshape(1, -1), given.pair[1].reshape(1, -1))
    normals = likelihood.marginals(one[None], pair, 0 * one, one).as_normals()
    centre, sd = (part.reshape(mean.shape) for part in normals[1:])
    offset, width = _centred(weight, share, centre, sd**2)
    width, offset = width / sd, offset / (sign * sd)
    features += [cdf(z * width - offset) for z in TAILS]
    sizes = 1, 1, *ndtr(-np.abs(TAILS)) ** 0.25
    features = [
        (share * each).sum(axis=0) / size for each, size in zip(features, sizes, strict=True)
    ]
    # A total of many rows depends on the uncertainty that they share, which no one row shows.
    shared = [(share * variance / scale**2).sum(axis=0).mean(axis=1)]
    if values.covariance is None:
        shared += [features[0].mean(axis=1), *values.coefficients[0]]
    features.append(_two_moments(shared, weight))
    return np.concatenate(features, axis=1)


def _centred(
    weight: Floats, share: Floats, mean: Floats, variance: Floats
) -> tuple[Floats, Floats]:
    """The components' offsets from each probe's mean, and a scale that rare wide ones swell less
    than they would its sd."""
    offset = mean - weight @ (share * mean).sum(axis=0)
    return offset, weight @ (share * np.sqrt(variance + offset**2)).sum(axis=0)


def _two_moments(rows: list[Floats], weight: Floats) -> Floats:
    """Features whose means are the first two moments of each row, once it is standardised."""
    values = np.array(rows)
    offset = values - (values @ weight)[:, None]
    # The floor keeps rounding error in a constant from passing for spread.
    offset /= np.sqrt(offset**2 @ weight + 1e-12 * values**2 @ weight + 1e-300)[:, None]
    return np.vstack([offset, offset**2]).T
