"""What a fit learned about the effects that its rows share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.model.structure.cubature import Cubature
from shrinkcast.model.structure.labels import PERIOD, Structure, series_keys
from shrinkcast.model.structure.layout import Layout
from shrinkcast.model.structure.sites import Cavities, Sites
from shrinkcast.model.structure.solver import Solver
from shrinkcast.numerics.arrays import Floats, Ints


class Part(NamedTuple):
    """The rows of one `by` group, and the posterior of their effects' variances."""

    number: int
    layout: Layout
    cubature: Cubature

    @property
    def average_variances(self) -> Floats:
        """The θ at which each variance has its posterior mean."""
        mean = np.log(np.exp(self.cubature.points).mean(axis=0))
        return np.where(self.layout.variances.is_log_variance, mean, self.cubature.centre)

    def solvers(self, sites: Sites) -> Iterator[Solver]:
        """One for each point of the cubature, given the whole table's `sites`."""
        own = sites.take(self.layout.rows)
        return (Solver(self.layout, theta, own) for theta in self.cubature.points)


class LevelEffects(NamedTuple):
    """The posterior of one level's effects in one part: an even mixture of normals."""

    row: Ints
    """A row of the table that has each effect."""
    mean: Floats
    """(points, effects), on the standardised scale, as is the variance."""
    variance: Floats


@dataclass(frozen=True, eq=False)
class Effects:
    """A site for every row of the table, from which any effect's posterior follows."""

    structure: Structure
    parts: tuple[Part, ...]
    rows: StandardisedRows
    labels: Floats
    sites: Sites
    cavities: Cavities
    vast: float
    """The noise that stands for no measurement."""

    def of_level(self, level: int) -> Iterator[LevelEffects]:
        """For each part in which that one of `structure.level_names` has effects."""
        for part in self.parts:
            if level in (levels := part.layout.variances.terms.levels):
                place = levels.index(level)
                found = np.array([solver.effects(place) for solver in part.solvers(self.sites)])
                row = part.layout.rows[part.layout.levels[place].row]
                yield LevelEffects(row, found[:, 0], found[:, 1])

    def speaking_rows(self) -> Ints:
        """The row whose posterior each row has, which is nearly always itself.

        If only one period has data, nothing says how units change. A unit's blank rows in other
        periods are then the same true value as its measured row.
        """
        row = np.arange(self.labels.shape[1])
        for layout in (part.layout for part in self.parts):
            if not layout.variances.terms.periods and np.ptp(self.labels[PERIOD, layout.rows]):
                own = layout.rows[np.argsort(-self.sites.measured[layout.rows], kind="stable")]
                key = series_keys(self.labels[:, own], self.rows.groups.take(own))
                _, first, same = np.unique(key, return_index=True, return_inverse=True)
                row[own] = own[first[same]]
        return row


def gathered(parts: list[Part], cavities: list[Cavities], size: int) -> Cavities:
    """The cavities of a table's `size` rows, from those of its parts."""
    k = len(cavities[0].mean) if cavities else 1
    whole = Cavities(np.zeros((k, size)), np.eye(k)[..., None].repeat(size, axis=2))
    for part, own in zip(parts, cavities, strict=True):
        whole.mean[:, part.layout.rows], whole.covariance[..., part.layout.rows] = own
    return whole
