"""Backtest units that come as raw observations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkcast.distributions.base import tails
from shrinkcast.errors import InputError, counted
from shrinkcast.fit.backtest.estimates import score_estimates
from shrinkcast.fit.backtest.periods import read_later
from shrinkcast.fit.backtest.result import Backtest
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.inputs import gather
from shrinkcast.fit.means import shrink_means
from shrinkcast.fit.observations import Tally, number_units
from shrinkcast.fit.result import fitted_table
from shrinkcast.fit.row_order import in_fixed_order
from shrinkcast.numerics.arrays import Bools
from shrinkcast.progress import progress

MARKS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@progress("Backtesting")
def backtest_means(
    value: Any,
    unit: Any,
    later: Any,
    *,
    later_is: Any = None,
    data: Any = None,
    covariates: Any = None,
    by: Any = None,
    level: float = 0.95,
    **options: Any,
) -> Backtest:
    """Fit the earlier observations with `shrink_means`, and score each unit's later mean.

    All three methods use that fit's standard errors, and are otherwise as in `backtest`.

    Args:
        value: The observations of both periods, one a row, or the name of their column.
        unit: The unit that each belongs to.
        later: True or 1 for a later observation, and False or 0 for an earlier one.
        later_is: If `later` has other labels, such as years, the one that the later rows have.
        data: A table, as for `shrink_means`. The columns used are held in memory.
        covariates: Columns that describe the units.
        by: A column or columns whose groups are fitted separately.
        level: The probability of the intervals whose coverage is scored.
        **options: Those of `shrink_means`, such as `prior`.

    >>> school, year = np.repeat(np.arange(30), 8), np.tile([2024, 2025], 120)
    >>> score = np.random.default_rng(0).normal(school % 3, 2)
    >>> backtest_means(score, school, year, later_is=2025).units
    30
    """
    tails(level)
    data = in_fixed_order(data)
    is_later = _later_rows(*read_later(data, value=value, later=later), later_is)
    source, columns = gather(data, {"value": value, "unit": unit}, covariates, by)
    chunk = source.whole()
    Tally.of(chunk, columns)  # so that bad cells are refused under the user's row numbers
    units = number_units(chunk, [columns.values["unit"], *columns.by])[0]
    values = chunk.numbers(columns.values["value"])
    counted_later = is_later & ~np.isnan(values)
    size = units.sum(counted_later.astype(float))
    size[size == 0] = np.nan
    means = units.sum(np.where(counted_later, values, 0)) / size

    def earlier(column: Column) -> NDArray[Any]:
        labels, code = chunk.labels(column)
        return np.array(labels, dtype=None if chunk.is_numeric(column) else object)[code[~is_later]]

    code = units.code[~is_later]
    fit = shrink_means(
        values[~is_later],
        earlier(columns.values["unit"]),
        size[code],
        covariates={column.name: earlier(column) for column in columns.covariates},
        by={column.name: earlier(column) for column in columns.by},
        **options,
    )
    fitted = code[np.sort(np.unique(code, return_index=True)[1])]
    df = np.maximum(fitted_table(fit).whole.rows.size - 1, 0).sum()
    result = score_estimates(fit, means[fitted], level, df)
    if unseen := units.count - fitted.size:
        result.notes.append(f"{counted(unseen, 'unit')} with only later rows went unscored.")
    return result


def _later_rows(chunk: Chunk, column: Column, later_is: Any) -> Bools:
    labels, code = chunk.labels(column)
    blank = chunk.unlabelled(column)
    chunk.refuse(column, blank, "is blank", "Every observation needs its period.")
    texts = list(map(_text, labels))
    if later_is is None:
        unclear = np.array([text not in MARKS for text in texts])[code]
        advice = "To use other labels, give the later period's as later_is."
        chunk.refuse(column, unclear, "is not true or false, nor 1 or 0", advice)
    marks = np.array([MARKS[t] if later_is is None else t == _text(later_is) for t in texts])
    if marks.all() or not marks.any():
        found = ", ".join(map(repr, labels[:6])) + ", …" * (len(labels) > 6)
        raise InputError(
            f"{column} marks {'every' if marks.any() else 'no'} row as later, and a backtest "
            f"needs both periods. Its values are {found}."
        )
    return marks[code]


def _text(label: Any) -> str:
    """One spelling for 2025, 2025.0 and "2025", since files give any of them."""
    return str(label).strip().casefold().removesuffix(".0")
