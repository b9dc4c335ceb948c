"""Risks by simulation, in batches of replications."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats
from shrinkcast.progress import progress
from shrinkcast.risk.results import Risk

BATCHES = 40
FEWEST_DRAWS, USUAL_DRAWS, MOST_DRAWS = 2 * BATCHES, 4000, 100_000_000
USUAL_ROWS, ROWS_AT_ONCE = 2_000_000, 50_000

Batch = Callable[[int, np.random.Generator], float]
"""(an even number of replications, a generator) → their mean."""


def checked_draws(draws: Any, size: int, usual: int = USUAL_DRAWS) -> int:
    """The number of replications. The default falls as the table grows."""
    if draws is None:
        return min(max(USUAL_ROWS // size, FEWEST_DRAWS), usual)
    if not isinstance(draws, Integral) or not FEWEST_DRAWS <= int(draws) <= MOST_DRAWS:
        raise InputError(
            f"draws must be a whole number from {FEWEST_DRAWS} to {MOST_DRAWS:,}; got {draws!r}"
        )
    return int(draws)


def simulate(batch: Batch, draws: int, size: int, random_state: Any) -> Risk:
    """The mean of independent batches, whose spread gives its standard error."""
    generator = np.random.default_rng(random_state)
    each = 2 * max(min(draws // (2 * BATCHES), ROWS_AT_ONCE // (2 * size)), 1)
    means = np.empty(-(-draws // each))
    with progress("Simulating", means.size) as advance:
        for index in range(means.size):
            means[index] = batch(each, generator)
            advance(1)
    return Risk(float(means.mean()), float(means.std(ddof=1) / np.sqrt(means.size)), "simulation")


def measured(mu: Floats, se: Floats, count: int, generator: np.random.Generator) -> Floats:
    """(count, p) measurements in mirror-image pairs, which cancels the noise that is linear."""
    noise = se * generator.standard_normal((count // 2, mu.size))
    return mu + np.concatenate([noise, -noise])
