"""A fit's table on a terminal: its main columns, and the ends of a long one."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shrinkcast.cli.job import Job
from shrinkcast.cli.text import printable, tell
from shrinkcast.errors import counted
from shrinkcast.progress import progress

MOST_ROWS = 30
MOST_GROUPS = 4
ENDS, ENDS_OF_A_GROUP = 10, 3
NARROWEST_NAME, USUAL_NAME, WIDEST_NAME = 6, 16, 32


def show_fit(job: Job, result: pl.LazyFrame, results: dict[str, str], level: float) -> None:
    """Print the columns that fit the terminal, dropping the least needed first."""
    names = [name for name in (*job.keywords["by"], job.keywords["unit"]) if name is not None]
    inputs = _input_columns(job, result, [*names, *results.values()])
    schema = result.collect_schema().names()
    # By position, since Polars takes some names for patterns.
    own = {f"name {k}": name for k, name in enumerate(names)}
    own |= {f"input {k}": name for k, name in enumerate(inputs)} | results
    result = result.select(pl.nth(schema.index(name)).alias(key) for key, name in own.items())
    groups = [f"name {k}" for k in range(len(job.keywords["by"]))]
    with progress("Making the table"):
        rows, total = _abridge(result.with_row_index("row", 1), groups)

    labels = [(name, rows[f"name {k}"].to_list()) for k, name in enumerate(names)]
    if job.keywords["unit"] is None:
        labels.append(("row", rows["row"].to_list()))
    columns = _number_columns(rows, inputs, level)
    _print(labels, columns, breaks=rows["part"].is_last_distinct() if total > MOST_ROWS else None)
    if len(rows) < total:
        within = f" of {counted(rows.n_unique(groups), 'group')}" if groups else ""
        tell(
            f"The highest and lowest{within}: {len(rows)} of {total:,} rows. -o FILE writes all.",
            stream=sys.stdout,
        )


def _input_columns(job: Job, result: pl.LazyFrame, others: list[str]) -> list[str]:
    """What was measured or, for raw observations, the fit's own summary of each unit."""
    names = [name for name in result.collect_schema() if name not in others]
    measured = [job.keywords[keyword] for keyword in job.form.measured]
    if measured[1] in others:
        return [name for name in names if name not in job.keywords["covariates"]][:2]
    return [name for name in names if name in measured]


def _abridge(result: pl.LazyFrame, groups: list[str]) -> tuple[pl.DataFrame, int]:
    """A short table whole, or else the ends of the first groups, in one pass."""
    kept, total = None, 0
    for batch in result.collect_batches():
        total += batch.height
        kept = batch if kept is None else pl.concat([kept.select(batch.columns), batch])
        if total > MOST_ROWS:
            kept = _ends(kept, groups)
    assert kept is not None
    return kept, total


def _ends(rows: pl.DataFrame, groups: list[str]) -> pl.DataFrame:
    each = ENDS_OF_A_GROUP if groups else ENDS
    group = pl.struct(groups).rle_id() if groups else pl.repeat(0, pl.len())
    if groups:
        first = rows.select(groups).unique().sort(groups).head(MOST_GROUPS)
        rows = rows.join(first, on=groups, how="semi", nulls_equal=True)
    rows = rows.filter(pl.col("shrunk").is_not_null() | pl.col("shrunk").is_null().all())
    rows = rows.sort(*groups, -pl.col("shrunk"), "row", nulls_last=True).with_columns(group=group)
    place, size = pl.int_range(pl.len()).over("group"), pl.len().over("group")
    return rows.with_columns(
        part=2 * pl.col("group") + ((place >= each) & (size > 2 * each))
    ).filter((place < each) | (place >= size - each))


def _number_columns(
    rows: pl.DataFrame, inputs: list[str], level: float
) -> list[tuple[int, str, list[str]]]:
    """Each column's need (0 is the greatest), heading and cells."""
    number = _number_format(rows["shrunk_sd"])

    def cells(key: str, write: Callable[[float], str]) -> list[str]:
        return ["" if value is None else write(value) for value in rows[key]]

    def interval(stem: str) -> list[str]:
        lows, highs = cells(f"{stem}_low", number), cells(f"{stem}_high", number)
        width = max(map(len, highs))
        return [low and f"{low} to {high:>{width}}" for low, high in zip(lows, highs, strict=True)]

    columns = [
        (3 * k, name, cells(f"input {k}", _input_format(rows[f"input {k}"], number)))
        for k, name in enumerate(inputs)
    ]
    columns += [
        (0, "shrunk", cells("shrunk", number)),
        (0, f"true, {100 * level:g}%", interval("shrunk")),
        (1, f"next, {100 * level:g}%", interval("next")),
    ]
    if "prob_positive" in rows and (rows["prob_positive"] < 0.995).any():
        columns.append((4, "P(>0)", cells("prob_positive", "{:.2f}".format)))
    return [*columns, (2, "rank", cells("rank", "{:,.1f}".format))]


def _number_format(sd: pl.Series) -> Callable[[float], str]:
    """Round to two digits of a typical uncertainty."""
    typical: Any = sd.filter(sd.is_finite() & (sd > 0)).quantile(0.25) or 1
    decimals = 1 - math.floor(math.log10(typical))
    if not -7 <= decimals <= 7:
        return "{:.3e}".format
    return lambda value: f"{value:z,.{max(decimals, 0)}f}"


def _input_format(values: pl.Series, number: Callable[[float], str]) -> Callable[[float], str]:
    return "{:,.0f}".format if ((values % 1 == 0) & (values.abs() < 1e12)).all() else number


def _print(
    labels: list[tuple[str, list[Any]]],
    columns: list[tuple[int, str, list[str]]],
    breaks: Sequence[bool] | pl.Series | None,
) -> None:
    console = Console()
    names = [
        [printable("" if cell is None else str(cell)) for cell in (heading, *cells)]
        for heading, cells in labels
    ]
    numbers = [(need, [printable(heading)[:12], *cells]) for need, heading, cells in columns]
    least = sum(min(_width(cells), USUAL_NAME) + 2 for cells in names)

    def room() -> int:
        return console.width + 2 - least - sum(_width(cells) + 2 for _, cells in numbers)

    while room() < 0 and max(numbers)[0]:
        numbers.remove(max(numbers))
    widest = min(max(USUAL_NAME + room() // len(names), NARROWEST_NAME), WIDEST_NAME)
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for cells in names:
        table.add_column(Text(cells[0]), no_wrap=True, max_width=widest)
    for _, cells in numbers:
        table.add_column(Text(cells[0]), justify="right", overflow="fold")
    for k, row in enumerate(zip(*(c[1:] for c in (*names, *(c for _, c in numbers))), strict=True)):
        table.add_row(*map(Text, row), end_section=breaks is not None and breaks[k])
    console.print(table)


def _width(cells: list[str]) -> int:
    return max(Text(cell).cell_len for cell in cells)
