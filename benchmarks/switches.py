"""Check each place where the method changes with the table's size.

    python benchmarks/switches.py

A switch earns its place if it makes some job at least three times faster, and if the answer does
not jump there. Each is timed on and off at a large size, and the two answers are compared at the
size where it first takes effect. Differences are in posterior sds, or in shares of the group.
"""

from collections.abc import Callable
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from timing import best_of, duration, heading, row, simulated

import shrinkcast as sc
from shrinkcast.distributions import joint, ranks
from shrinkcast.model.prior import Prior
from shrinkcast.priors.gaussian import prior, probes, tiling
from shrinkcast.priors.sampling import cells, selection, thinning

NEVER = 10**18


def moments(posterior):
    return np.array([posterior.mean(), posterior.std()]), posterior.std()


def limits(posterior):
    return np.array(posterior.interval()), posterior.std()


def expected_ranks(posterior):
    return posterior.expected_rank(), len(posterior)


def rank_intervals(posterior):
    return np.array(posterior.rank_interval()), len(posterior)


class Switch(NamedTuple):
    name: str
    turned_off: Any
    prior: Prior
    answer: Callable
    first_size: int
    large_size: int


DEFAULT, NORMAL = sc.priors.Adaptive(), sc.priors.Exchangeable()
SWITCHES = [
    Switch(
        "cells in place of rows",
        patch.object(cells, "LEAST_KEPT_LEVERAGE", 0),
        *(DEFAULT, moments, 101, 10**5),
    ),
    Switch(
        "thinning a sample of nodes",
        patch.object(thinning, "herd", lambda weight, *_: weight),
        *(DEFAULT, moments, selection.THINNED_FROM, 10**6),
    ),
    Switch(
        "ranks on a grid",
        patch.object(ranks, "MOST_PAIRED", NEVER),
        *(DEFAULT, expected_ranks, 90, 3000),
    ),
    Switch(
        "rank intervals without draws",
        patch.object(joint, "ENOUGH_DRAWS", 0),
        *(DEFAULT, rank_intervals, 2001, 2001),
    ),
    Switch(
        "`Exchangeable`: interpolated sums",
        patch.object(tiling, "FEWEST_TILED", NEVER),
        *(NORMAL, moments, 65, 10**4),
    ),
    Switch(
        "`Exchangeable`: thinning the quadrature",
        patch.object(probes, "FEWEST_FITTED", NEVER),
        *(NORMAL, limits, probes.FEWEST_FITTED, 10**4),
    ),
    Switch(
        "`Exchangeable`: moments without mixtures",
        patch.object(prior.GaussianPrior, "quick_moments", lambda *_: None),
        *(NORMAL, moments, 20, 1000),
    ),
]


def job(switch, size):
    table = simulated(size)
    return lambda: switch.answer(sc.shrink(*table, prior=switch.prior).posterior)


def main():
    heading("Switches", "method", "from", "jump (rms)", "rows", "with", "without", "ratio")
    for switch in SWITCHES:
        small, large = job(switch, switch.first_size), job(switch, switch.large_size)
        (answer, scale), on = small(), best_of(large)
        with switch.turned_off:
            (plain, _), off = small(), best_of(large)
        jump = np.sqrt(np.mean(((answer - plain) / scale) ** 2))
        sizes = f"{switch.first_size:,}", f"{jump:.1g}", f"{switch.large_size:,}"
        row(switch.name, *sizes, duration(on), duration(off), f"{off / on:.2g}")


if __name__ == "__main__":
    main()
