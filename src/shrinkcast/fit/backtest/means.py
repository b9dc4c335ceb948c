"""Backtest units that come as raw observations."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkcast.distributions.base import tails
from shrinkcast.errors import InputError
from shrinkcast.fit.backtest.estimates import score_estimates
from shrinkcast.fit.backtest.held_out import Split, holds_out, last_period
from shrinkcast.fit.backtest.periods import Periods, read_later
from shrinkcast.fit.backtest.result import Backtest
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.inputs import gather
from shrinkcast.fit.means import shrink_means
from shrinkcast.fit.observations import Tally
from shrinkcast.fit.result import fitted_table
from shrinkcast.fit.row_order import in_fixed_order
from shrinkcast.numerics.arrays import Bools
from shrinkcast.numerics.keys import distinct_in_order
from shrinkcast.progress import progress

MARKS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@progress("Backtesting")
def backtest_means(
    value: Any,
    unit: Any,
    later: Any = None,
    *,
    later_is: Any = None,
    data: Any = None,
    covariates: Any = None,
    by: Any = None,
    levels: Any = None,
    period: Any = None,
    metric: Any = None,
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
        levels: A column or columns of labels whose units share an effect.
        period: In place of `later`, each observation's period. The last is held out.
        metric: What each observation measures. It needs `error_correlation` too.
        level: The probability of the intervals whose coverage is scored.
        **options: Those of `shrink_means`, such as `prior`.

    >>> school, year = np.repeat(np.arange(30), 8), np.tile([2024, 2025], 120)
    >>> score = np.random.default_rng(0).normal(school % 3, 2)
    >>> backtest_means(score, school, year, later_is=2025).units
    30
    """
    tails(level)
    data = in_fixed_order(data)
    by_period = holds_out(period, later=later, later_is=later_is)
    if value is None or unit is None:
        raise InputError("value and unit are needed: give their values, or columns of data=")
    if options.pop("n_next", None) is not None:
        raise InputError("n_next is not for a backtest, which counts the later rows itself")
    given = {"value": value, "unit": unit}
    source, columns = gather(data, given, covariates, by, None, levels, period, metric)
    chunk = source.whole()
    Tally.of(chunk, columns)  # so that bad cells are refused under the user's row numbers
    columns = replace(columns, unit=columns.values["unit"])
    measured = ~np.isnan(chunk.numbers(columns.values["value"]))
    if by_period:
        is_later = last_period(chunk, columns, measured)
    else:
        is_later = _later_rows(*read_later(data, value=value, later=later), later_is)
    split = Split.of(chunk, columns, measured, is_later)
    size = split.units.sum(split.scored.astype(float))[split.units.code]
    size[size == 0] = np.nan
    if by_period:
        periods = split.periods(split.fit(shrink_means, options), n_next=size[split.scored])
    else:
        fit = split.fit(shrink_means, options | {"n_next": size[~is_later]})
        means = np.full(split.units.count, np.nan)
        means[distinct_in_order(split.units.code[split.scored])] = split.later_rows(fit).estimate
        periods = Periods.of(fit, means[distinct_in_order(split.units.code[~is_later])])
        periods = periods._replace(notes=split.notes)
    df = np.maximum(fitted_table(periods.fit).whole.rows.size - 1, 0).sum()
    return score_estimates(periods, level, df)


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
