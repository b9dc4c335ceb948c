"""The one way in which nodes are thinned: keep the posteriors of a few probe rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtr

from shrinkcast.model.conditional import integrated_over_coefficients, measured
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import Hyperparameters
from shrinkcast.model.standardised import RowBlock
from shrinkcast.numerics.arrays import Floats, inner

TAILS = (-2.6, -1.2, 0.6, 2.0)
"""Where each probe's distribution function is matched, in its own scale from its mean."""


def probed(
    likelihood: Likelihood,
    values: Hyperparameters,
    weight: Floats,
    probes: RowBlock,
    sign: Floats | float = 1.0,
    counted: Floats | float = 1.0,
    cdf: Callable[[Floats], Floats] = ndtr,
) -> Floats:
    """What each node says of its group's probes, as (groups, features, nodes).

    A `sign` of −1 mirrors the `TAILS`, and a probe has no features unless it is `counted`. Those
    are (groups, probes, 1). For a loose tolerance, any `cdf` like the normal will do.
    """
    given = measured(likelihood, values, probes)
    given = integrated_over_coefficients(given, values, probes.design)
    share, pair = given.share.mT, (given.pair[0].mT, given.pair[1].mT)
    mean, variance = likelihood.moments(pair)
    weight, one = weight[..., None].astype(mean.dtype), np.ones(1, mean.dtype)
    averaged = partial(inner, share)

    def centred(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The components' offsets from each probe's mean, and a scale that rare wide ones swell
        less than they would its sd."""
        offset = mean - averaged(mean) @ weight
        return offset, averaged(np.sqrt(variance + offset**2)) @ weight

    offset, scale = centred(mean, variance)
    first, within = averaged(offset) / scale, averaged(variance) / scale**2
    features = [first * counted, (within + averaged(offset**2) / scale**2) * counted]
    # The tails are matched on the scale where the components are nearly normal.
    flat = pair[0].reshape(1, -1), pair[1].reshape(1, -1)
    normals = likelihood.marginals(one[None], flat, 0 * one, one).as_normals()
    centre, sd = (part.reshape(mean.shape).astype(mean.dtype, copy=False) for part in normals[1:])
    offset, width = centred(centre, sd**2)
    width, offset = width / sd, offset * sign / sd
    for z in TAILS:
        features.append(
            averaged(cdf(z * width - offset)) * (counted / float(ndtr(-abs(z))) ** 0.25)
        )
    # A total of many rows depends on the uncertainty that they share, which no one row shows.
    shared = [within.mean(axis=1, keepdims=True)]
    if values.covariance is None:
        shared += [first.mean(axis=1, keepdims=True), values.coefficients]
    features += _two_moments(np.concatenate(shared, axis=1), weight)
    return np.concatenate(features, axis=1, dtype=values.variances.dtype)


def _two_moments(values: Floats, weight: Floats) -> list[Floats]:
    """Features whose means are the first two moments of each row, once it is standardised."""
    offset, limits = values - values @ weight, np.finfo(values.dtype)
    # The floor keeps rounding error in a constant from passing for spread.
    offset /= np.sqrt((offset**2 + limits.eps**0.75 * values**2) @ weight + limits.tiny)
    return [offset, offset**2]
