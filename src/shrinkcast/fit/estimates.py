"""Check a chunk's estimates and standard errors."""

import numpy as np

from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.groups import Groups

ZERO_SE = (
    "That is usually a proportion with no successes, for which shrink_rates "
    "(--successes and --trials) is right, or a coded blank, which should be left blank."
)


def read_estimates(
    chunk: Chunk,
    columns: dict[str, Column],
    groups: Groups,
    covariates: Floats,
    first_row: int,
) -> Estimates:
    """A row is blank unless it has both an estimate and a finite standard error."""
    estimate = chunk.numbers(columns["estimate"])
    advice = "Leave the cell blank if there is no estimate."
    chunk.refuse(columns["estimate"], np.isinf(estimate), "is infinite", advice)
    se = se_next = _standard_errors(chunk, columns["se"], ZERO_SE)
    if "se_next" in columns:
        advice = "For the true values, use the posterior; a blank se_next means se."
        se_next = _standard_errors(chunk, columns["se_next"], advice)
        se_next = np.where(np.isnan(se_next), se, se_next)
    if np.isnan(se).any():
        estimate = np.where(np.isnan(se), np.nan, estimate)
    return Estimates(groups, covariates, first_row, estimate, se, se_next)


def _standard_errors(chunk: Chunk, column: Column, advice_on_zero: str) -> Floats:
    se = chunk.numbers(column)
    if se.min() > 0 and se.max() < np.inf:
        return se
    chunk.refuse(column, se < 0, "is negative", "A standard error must be positive.")
    chunk.refuse(column, se == 0, "is zero", advice_on_zero)
    return np.where(np.isinf(se), np.nan, se)
