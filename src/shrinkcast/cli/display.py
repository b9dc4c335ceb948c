"""A fit's table on a terminal: its main columns, and the ends of a long one."""

import sys
from collections.abc import Callable
from typing import Any

import polars as pl

from shrinkcast.cli.job import OBSERVATIONS, Job
from shrinkcast.cli.layout import Column, print_columns
from shrinkcast.cli.text import tell
from shrinkcast.errors import counted
from shrinkcast.fit.arms import LiftReader
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.model.rows import Rows
from shrinkcast.model.structure.labels import PERIOD
from shrinkcast.progress import progress
from shrinkcast.report.periods import in_latest_period
from shrinkcast.report.text import Digits, chance, percent

MOST_ROWS = 30
MOST_GROUPS = 4
AT_EACH_END, AT_EACH_END_OF_A_GROUP = 10, 3

Format = Callable[[Any], str]


def show_fit(job: Job, fit: Fit, result: pl.LazyFrame) -> None:
    """Print each row's names, what was measured, and the main results."""
    fitted = fitted_table(fit)
    described = fitted.reader.columns
    groups = {f"group {k}": column.name for k, column in enumerate(described.by)}
    unit = {"unit": described.unit.name} if described.unit else {}
    period = {"period": described.period.name} if described.period else {}
    shown_levels = [] if period or described.metric else described.levels[: 2 - len(unit)]
    levels = {f"level {k}": column.name for k, column in enumerate(shown_levels)}
    roles = ("mean", "n") if job.form is OBSERVATIONS else job.form.measured
    columns = described.values
    inputs = {r: columns[r].name for r in roles if r in columns and columns[r].values is None}
    inputs = {} if fitted.new else inputs
    if isinstance(fitted.reader, LiftReader):
        named = fitted.reader.raw.values
        unit = {role: named[role].name for role in ("test", "arm") if role in named}
        inputs = {"lift": columns["lift"].name}
    # By position and under our own keys, since Polars takes some names for patterns.
    place = result.collect_schema().names().index
    keyed = groups | unit | period | levels | inputs | fit.result_names
    keyed |= {"selected": result.collect_schema().names()[-1]} if job.picking else {}
    result = result.select(pl.nth(place(name)).alias(key) for key, name in keyed.items())
    result, of_period = result.with_row_index("row", 1), ""
    if period and not fitted.new:
        result, of_period = _by_period(result, fitted.whole.rows, list(groups))
    with progress("Making the table"):
        rows, total = _abridge(result, list(groups))
    if period and not fitted.new and not of_period:
        rows = rows.with_columns(part=pl.struct(*groups, "period").rle_id())

    labels = groups | period | (unit or {"row": "row"}) | levels
    names = [Column(name, _cells(rows[key], str)) for key, name in labels.items()]
    rules = rows["part"].is_last_distinct().to_list()
    numbers = _number_columns(rows, inputs, job.options.level, fitted.model.likelihood.ratios)
    if period and not fitted.new:  # There, "next" is a repeat within the row's own period.
        numbers = [column for column in numbers if not column.heading.startswith("next, ")]
    print_columns(names, numbers, rules)
    if len(rows) < total:
        noun = "metric" if described.metric and len(groups) == 1 else "group"
        within = f" of {counted(rows.n_unique(list(groups)), noun)}" if groups else ""
        shown = f"The highest and lowest{within}{of_period}: {len(rows)} of {fitted.totals.rows:,}"
        tell(f"{shown} rows. -o FILE writes all.", stream=sys.stdout)
    elif of_period:
        tell(f"These are the rows{of_period}. -o FILE writes all.", stream=sys.stdout)


def _by_period(result: pl.LazyFrame, rows: Rows, groups: list[str]) -> tuple[pl.LazyFrame, str]:
    """A short table period by period, or else each group's latest period and words to say so."""
    assert rows.labels is not None
    if rows.se.size > MOST_ROWS:
        return result.filter(pl.Series(in_latest_period(rows))), " in the latest period"
    return result.sort(*groups, pl.Series(rows.labels[PERIOD]), "row"), ""


def _abridge(result: pl.LazyFrame, groups: list[str]) -> tuple[pl.DataFrame, int]:
    """A short table whole, or else the ends of the first groups, in one pass; and its length."""
    result = result.with_columns(part=pl.lit(0, pl.Int64))
    kept, total = pl.DataFrame(schema=result.collect_schema()), 0
    for batch in result.collect_batches():
        kept, total = pl.concat([kept, batch]), total + batch.height
        if total > MOST_ROWS:
            kept = _ends(kept, groups)
    return kept, total


def _ends(rows: pl.DataFrame, groups: list[str]) -> pl.DataFrame:
    """Each group's highest and lowest rows. A new `part` starts wherever some are left out."""
    each, group = AT_EACH_END, pl.repeat(0, pl.len())
    if groups:
        each, group = AT_EACH_END_OF_A_GROUP, pl.struct(groups).rle_id()
        first = rows.select(groups).unique().sort(groups).head(MOST_GROUPS)
        rows = rows.join(first, on=groups, how="semi", nulls_equal=True)
    shrunk = pl.col("shrunk")
    rows = rows.filter(shrunk.is_not_null() | shrunk.is_null().all())
    rows = rows.sort(*groups, -shrunk, "row").with_columns(part=group.cast(pl.Int64))
    place, size = pl.int_range(pl.len()).over("part"), pl.len().over("part")
    is_top, is_bottom = place < each, place >= size - each
    return (
        rows.with_columns(part=2 * pl.col("part") + ~is_top, end=is_top | is_bottom)
        .filter("end")
        .drop("end")
    )


def _number_columns(
    rows: pl.DataFrame, inputs: dict[str, str], level: float, ratios: bool
) -> list[Column]:
    digits = Digits.for_errors(rows["shrunk_sd"].to_numpy())

    def number(value: float) -> str:
        return digits(value).replace("−", "-")  # so that it can be pasted as a number

    def interval(stem: str) -> list[str]:
        lows, highs = (_cells(rows[f"{stem}_{end}"], number) for end in ("low", "high"))
        width = max(map(len, highs))
        return [low and f"{low} to {high:>{width}}" for low, high in zip(lows, highs, strict=True)]

    columns = [
        Column(name, _cells(rows[key], _input_format(rows[key], number)), priority)
        for (key, name), priority in zip(inputs.items(), (0, 2), strict=False)
    ]
    columns += [
        Column("shrunk", _cells(rows["shrunk"], number)),
        Column(f"true, {percent(level)}", interval("shrunk")),
        Column(f"next, {percent(level)}", interval("next"), priority=1),
    ]
    if "prob_positive" in rows and (rows["prob_positive"] <= 0.99).any():
        columns.append(Column(f"P(>{ratios:d})", _cells(rows["prob_positive"], chance), priority=4))
    if "selected" in rows:
        columns.append(Column("selected", _cells(rows["selected"], lambda picked: "yes" * picked)))
    return [*columns, Column("rank", _cells(rows["rank"], "{:,.1f}".format), priority=3)]


def _cells(values: pl.Series, write: Format) -> list[str]:
    return ["" if value is None else write(value) for value in values]


def _input_format(values: pl.Series, number: Format) -> Format:
    return "{:,.0f}".format if ((values % 1 == 0) & (values.abs() < 1e12)).all() else number
