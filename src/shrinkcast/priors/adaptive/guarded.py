"""What the default prior and its version for correlated errors share: the guard's consequences."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkcast.model.claims import GUARDED, ON_AVERAGE, Claim
from shrinkcast.model.design import Design
from shrinkcast.model.guard import GUARD
from shrinkcast.model.nodes import Nodes
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.scales import log_half_cauchy

EXCESS_CHANCE = 0.05
"""η is this times median se / max se."""
SPIKE, SPIKE_EDGE = -20.5, -16.0
"""Where the coordinate of a is centred when a is 0, and where it starts to mean log a."""
UNSEEN_POWER = 1.25

ESTIMATES_PROVED = (
    f"The prior is guarded, so {ON_AVERAGE}, these estimates are no worse than the raw numbers. "
    "The misses are measured in standard errors; the more precise half of the rows count in full, "
    "and the others in proportion to their precision."
)
FORECASTS_TOO = Claim(
    "proved", "proved", f"{ESTIMATES_PROVED} The joint forecast is no worse either."
)
ESTIMATES_ONLY = Claim("proved", "none", f"{ESTIMATES_PROVED} Nothing is proved for the forecasts.")


def guarded_claim(design: Design) -> Claim:
    if design.guard.kind == "forecasts":
        return GUARDED
    return FORECASTS_TOO if design.guard.along_reduction else ESTIMATES_ONLY


def excess_variance(
    coordinate: NDArray[Any], largest_noise: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """a, and the log prior density of its coordinate.

    With probability η, √a is half-Cauchy and the coordinate is log a. Otherwise a is 0, and the
    coordinate is normal about `SPIKE`. So the point mass is one more mode of a single density.
    """
    chance, excess = EXCESS_CHANCE / np.sqrt(largest_noise), np.exp(coordinate)
    present = coordinate.real > SPIKE_EDGE
    slab = np.log(chance / np.pi) + log_half_cauchy(excess)
    spike = np.log((1 - chance) / (2 * np.pi) ** 0.5) - (coordinate - SPIKE) ** 2 / 2
    return excess * present, np.where(present, slab, spike)


def weak_prior_on_guard(nodes: Nodes, design: Design) -> Floats:
    """A proper prior on s with a very long tail, to stand in for the flat one.

    The flat prior is there for the theorem, which says nothing of unseen units. In a small table
    it would give them absurdly wide intervals.
    """
    typical = design.guard.typical[GUARD, nodes.groups.code]
    return (1 + nodes.values.variances[GUARD] * typical) ** -UNSEEN_POWER
