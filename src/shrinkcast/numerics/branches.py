"""Importance sampling of a density that is a sum of branches, such as a spike and a slab."""

from typing import NamedTuple

import numpy as np

from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.importance import LogDensity, Sample, integrate
from shrinkcast.numerics.modes import Modes
from shrinkcast.numerics.weights import normalise

NEGLIGIBLE = 1e-8
LEAST_SHARE = 0.06
"""Of the effort. It lets even a rare branch be weighed, and leaves it a few points."""


class Branches(NamedTuple):
    samples: list[Sample]
    probability: Floats
    """Of each problem, among the branches of its density."""
    log_integral: Floats
    """Of each density."""


def integrate_branches(
    log_density: LogDensity, modes: Modes, effective: Floats, batch: int = 128
) -> Branches:
    """Each density is the sum of a run of equally many problems, and has one `effective` size.

    Laplace's approximation shares that size out among the branches.
    """
    log_mass = (modes.height - np.linalg.slogdet(modes.curvature)[1] / 2).max(axis=1)
    rough = normalise(log_mass.reshape(effective.size, -1))[0]
    wanted = (effective[:, None] * np.maximum(rough, LEAST_SHARE)).ravel()
    live = np.flatnonzero(rough.ravel() > NEGLIGIBLE)
    found = integrate(
        lambda problems, points: log_density(live[problems], points),
        Modes(*(array[live] for array in modes)),
        wanted[live],
        batch,
    )
    samples, logs = [], np.full(rough.size, -np.inf)
    for sample in found:
        samples.append(sample._replace(problems=live[sample.problems]))
        logs[samples[-1].problems] = sample.log_integral
    probability, log_integral = normalise(logs.reshape(rough.shape))
    return Branches(samples, probability.ravel(), log_integral)
