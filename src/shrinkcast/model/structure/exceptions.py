"""Tails for the effects: a label unlike the others, and a unit that jumps and stays.

Under normal effects the rows of either would pass for separate outliers, and be shrunk back or
left out of the forecast. So each label, and each unit's rows from some period on, is a candidate
for a shift of its own. Its z-score is that of the shift's estimate, given everything else. The
shift gets the variance that shrinks it by its posterior probability, against two alternatives: no
shift, and one outlying row.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shrinkcast.model.structure.layout import Exceptions
from shrinkcast.model.structure.solver import LEAST_RESIDUAL_SHARE, Solver
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.keys import last_of_each

ODDS_OF_LABEL, ODDS_OF_JUMP, ODDS_OF_ROW = 0.01, 0.002, 0.03
"""The prior odds of a shift whose z-score has a tail like z⁻³. A jump's are for each period."""
LEAST_ODDS = 0.1
GROSS, MASKING = 5.0, 0.1
"""Rows beyond the first z-score hide exceptions if they add the second share to the variance."""


class _Found(NamedTuple):
    log_odds: float
    """The greatest."""
    exceptions: Exceptions


def with_more_exceptions(solver: Solver) -> Exceptions | None:
    """The layout's exceptions, and those of the level, or the jumps, that are clearest now."""
    layout, of_rows = solver.layout, _row_scores(solver)[0]
    found = [_of_level(solver, place, of_rows) for place in range(len(layout.levels))]
    found += [_jumps(solver, of_rows)] if layout.variances.terms.periods else []
    best = max(found, key=lambda each: each.log_odds, default=None)
    return best.exceptions if best and best.log_odds > np.log(LEAST_ODDS) else None


def masking_variances(solver: Solver) -> Floats | None:
    """An excess variance for each gross outlier, if there are enough to hide an exception."""
    squares, precision = _row_scores(solver)
    gross = squares * (squares > GROSS**2)
    return gross / precision if gross.sum() > MASKING * solver.sites.measured.sum() else None


def _row_scores(solver: Solver) -> tuple[Floats, Floats]:
    """Each row's squared z-score, and its precision, given the other rows."""
    diagonal = solver.layout.blocks.diagonal
    precision = np.maximum(solver.p[diagonal], LEAST_RESIDUAL_SHARE * solver.inverse[diagonal])
    return solver.alpha**2 / precision * solver.sites.measured, precision


def _judged(score: Floats, precision: Floats, odds: float, of_row: Floats) -> tuple[Floats, Floats]:
    """The log odds of each shift, and its variance. `of_row` is its rows' largest z²."""

    def log_odds(prior: float, squares: Floats) -> Floats:
        return np.log(prior) + squares / 2 - 1.5 * np.log1p(squares)

    known = precision > 0
    precision = np.where(known, precision, 1)
    squares = known * score**2 / precision
    logs = log_odds(odds, squares) - np.logaddexp(0, log_odds(ODDS_OF_ROW, of_row))
    return logs, np.exp(np.minimum(logs, np.log1p(squares))) / precision


def _of_level(solver: Solver, place: int, of_rows: Floats) -> _Found:
    level, prior = solver.layout.levels[place], solver.level_variances[place]
    mean, variance = solver.effects(place)
    learned = np.where(variance < (1 - 1e-6) * prior, prior - variance, 0)
    labels = Groups(level.code, level.key.size)
    logs, added = _judged(mean / prior, learned / prior**2, ODDS_OF_LABEL, labels.max(of_rows))
    chosen, before = logs > np.log(LEAST_ODDS), solver.layout.exceptions
    more = (*before.of_labels, (place, level.key[chosen], added[chosen]))
    return _Found(logs.max(), before._replace(of_labels=more))


def _jumps(solver: Solver, of_rows: Floats) -> _Found:
    """Each row is a candidate for the first after a jump. A series keeps its likeliest."""
    layout, blocks = solver.layout, solver.layout.blocks
    after = 1.0 * (
        layout.same_metric & (layout.period[blocks.second] >= layout.period[blocks.first])
    )
    precision = blocks.each(lambda a, p: a @ p @ a.mT, after, solver.p)[blocks.diagonal]
    keys, code = np.unique(layout.series, return_inverse=True)
    series, score = Groups(code, keys.size), blocks.sparse(after) @ solver.alpha
    logs, added = _judged(score, precision, ODDS_OF_JUMP, series.max(of_rows)[code])
    logs[solver.sites.measured == 0] = -np.inf
    best = last_of_each(code, logs)
    chosen, before = best[logs[best] > np.log(LEAST_ODDS)], layout.exceptions
    jumps = np.array([layout.series[chosen], layout.period[chosen], added[chosen]])
    return _Found(logs.max(), before._replace(jumps=(*before.jumps, jumps)))
