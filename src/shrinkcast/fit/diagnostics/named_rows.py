"""The notes that name rows: those that were blank, and those that were moved too far."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

from shrinkcast.errors import ROWS_NAMED, counted, name_places
from shrinkcast.fit.chunk_posterior import ChunkPosterior
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.prior import Prior
from shrinkcast.numerics.arrays import Bools

FALSE_OUTLIERS = 0.002
OUTLIERS = (
    "Shrinking moved {rows} by over {limit:.1f} standard errors, which is more than noise explains "
    "in a table of this length. This fit's prior has no heavy tails, so it pulls a real outlier in "
    "with the rest. To keep outliers, use the default prior with standard errors. Errors that are "
    "shared can then be described by levels= (--levels), or by metric= (--metric) with "
    "error_correlation."
)


def blank_rows(fitted: FittedTable, groups: Bools) -> str:
    """A phrase for the blank rows of some groups."""
    return _named(fitted, lambda part: ~part.rows.measured & part.rows.groups.broadcast(groups))


def outlier_notes(fitted: FittedTable) -> list[str]:
    """If the prior is right, a row's move is the mean of its error given the data.

    So it varies less than the error does, whatever the correlations, and Bonferroni's bound holds.
    """
    model = fitted.model
    normal = (
        type(model.likelihood) is NormalLikelihood or model.likelihood.dependent_rows() is not None
    )
    if not normal or model.nodes is None or not _lacks_tails(model.prior):
        return []
    limit = -ndtri(FALSE_OUTLIERS / 2 / model.design.count.sum())

    def too_far(part: ChunkPosterior) -> Any:
        return part.moved > limit * part.rows.se

    rows = _named(fitted, too_far)
    return [OUTLIERS.format(rows=rows, limit=limit)] if rows else []


def _lacks_tails(prior: Prior) -> bool:
    members = getattr(prior, "priors", None)
    return all(map(_lacks_tails, members)) if members else getattr(prior, "normal_tails", False)


def _named(fitted: FittedTable, chosen: Callable[[ChunkPosterior], Bools]) -> str:
    """How many rows are chosen and the first few, such as "2 rows (rows 3, 8)"; or nothing."""

    def find(part: ChunkPosterior) -> tuple[int, list[int]]:
        rows = np.flatnonzero(chosen(part)) + part.rows.first_row + 1
        return rows.size, rows[:ROWS_NAMED].tolist()

    count, first = fitted.posteriors.reduce(
        find, lambda a, b: (a[0] + b[0], (a[1] + b[1])[:ROWS_NAMED])
    )
    return f"{counted(count, 'row')} ({name_places('row', first, count)})" if count else ""
