"""How sure it is that a unit is the highest of its group, or the lowest."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shrinkcast.distributions.base import distribution_of
from shrinkcast.distributions.best import integrated_wins
from shrinkcast.fit.chunk_posterior import ChunkPosterior
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.sources import InMemorySource
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.report.periods import shown_rows

NEGLIGIBLE = 1e-7
MOST_TAKEN_JOINTLY = 10_000
"""So many rows all but fix the hyperparameters, which are what makes them dependent."""


def winning_chances(fitted: FittedTable, groups: Sequence[int], lowest: bool) -> dict[int, float]:
    """By row number, for the shown rows of these groups. One with no chance may be left out.

    A short table's come from its joint distribution. In a long one, or in one period of a table,
    the units are taken as independent, and only each chunk's contenders are kept.
    """
    if not groups:
        return {}
    short = isinstance(fitted.source, InMemorySource) and fitted.totals.rows <= MOST_TAKEN_JOINTLY
    if short and shown_rows(fitted.whole).all():
        posterior = distribution_of(fitted.whole.posterior)
        chances = posterior.prob_bottom(1) if lowest else posterior.prob_best()
        return dict(enumerate(np.nan_to_num(chances).tolist()))
    sign = np.array([1, -1 if lowest else 1, 1])[:, None, None]

    def wins(code: Ints, normals: Floats) -> Floats:
        own = Groups(code, len(fitted.reader.grouping.places))
        return integrated_wins(own, normals, lambda units, _: normals[:, :, None, units])

    def contenders(part: ChunkPosterior) -> list[tuple[Ints, Ints, Floats]]:
        code = part.rows.groups.code
        rows = np.flatnonzero(shown_rows(part) & np.isin(code, groups))
        normals = sign * part.posterior.normals[..., rows]
        kept = wins(code[rows], normals) > NEGLIGIBLE
        return [(rows[kept] + part.rows.first_row, code[rows[kept]], normals[..., kept])]

    found = zip(*fitted.posteriors.reduce(contenders), strict=True)
    rows, code, normals = (np.concatenate(parts, axis=-1) for parts in found)
    return dict(zip(rows.tolist(), wins(code, normals).tolist(), strict=True))
