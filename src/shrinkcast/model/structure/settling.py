"""Passing messages between sites and cavities until they stop changing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkcast.errors import AccuracyError
from shrinkcast.model.structure.effects import Part, gathered
from shrinkcast.model.structure.sites import Cavities, Sites
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.groups import Groups

SETTLED = 0.015
"""A root mean square move, in sds of the rows' predictions."""
MOST_SWEEPS = 80


@dataclass
class Damping:
    """The share of each update that is taken. It halves when the moves stop shrinking."""

    step: float = 1.0
    last_move: float = np.inf

    def record(self, move: float) -> None:
        if move > 0.8 * self.last_move:
            self.step = max(self.step / 2, 0.1)
        self.last_move = move


def settled(
    cavities_given: Callable[[Sites], Cavities],
    update: Callable[[Cavities, Sites], Sites],
    sites: Sites,
    cavities: Cavities,
    groups: Groups,
) -> tuple[Sites, Cavities]:
    """Pass messages, with all the variances held, until either kind stops changing."""
    damping = Damping()
    for _ in range(MOST_SWEEPS):
        before, sites = sites, update(cavities, sites).damped(sites, damping.step)
        if _root_mean_square(sites.distance(before), sites, groups) < SETTLED:
            return sites, cavities
        earlier, cavities = cavities, cavities_given(sites)
        if (moved := movement(cavities, earlier, sites, groups)) < SETTLED:
            return sites, cavities
        damping.record(moved)
    raise AccuracyError("the effects of the levels, periods or metrics did not settle")


def cavities_of(parts: list[Part], sites: Sites) -> Cavities:
    found = [rule.cavities(layout, sites.take(layout.rows)) for _, layout, rule in parts]
    return gathered(parts, found, sites.value.size)


def movement(cavities: Cavities, before: Cavities, sites: Sites, groups: Groups) -> float:
    return _root_mean_square(cavities.distance(before, sites), sites, groups)


def _root_mean_square(squares: Floats, sites: Sites, groups: Groups) -> float:
    """The largest over the groups, of their measured rows."""
    totals = groups.sum(np.where(sites.measured > 0, squares, 0))
    return float(np.sqrt((totals / np.maximum(groups.sum(sites.measured), 1)).max()))
