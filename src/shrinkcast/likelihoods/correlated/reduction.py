"""Fewer components for normal mixtures, held as (3, components, rows) weights, means, variances."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkcast.numerics.arrays import Floats


def reduced(mixture: Floats, count: int) -> Floats:
    """At most `count` components, each with the weight, mean and variance of those it replaces.

    Leaders are picked one by one, as the component that is worst served so far, and each of the
    others joins the nearest by symmetric KL divergence. Only the root of a weight counts, so that
    rare tails are kept.
    """
    if count >= mixture.shape[1]:
        return mixture
    weight, mean, variance = mixture
    nearest, label = np.full(weight.shape, 1e100), np.zeros(weight.shape, np.intp)
    importance, row = np.sqrt(weight), np.arange(weight.shape[1])
    for number in range(count):
        centre, spread = mixture[1:, (importance * nearest).argmax(axis=0), row]
        apart = (variance - spread) ** 2 + (mean - centre) ** 2 * (variance + spread)
        apart /= variance * spread
        label[apart < nearest] = number
        np.minimum(nearest, apart, out=nearest)
    cell, weight = (label * row.size + row).ravel(), weight + 1e-200

    def sums(values: Floats | float) -> NDArray[Any]:
        return np.bincount(cell, (weight * values).ravel(), count * row.size).reshape(count, -1)

    mass = sums(1)
    centre = sums(mean) / (mass + 1e-300)
    spread = sums(variance + (mean - centre[label, row]) ** 2) / (mass + 1e-300)
    return np.array([mass, *np.where(mass > 0, [centre, spread], [centre[:1], spread[:1]])])
