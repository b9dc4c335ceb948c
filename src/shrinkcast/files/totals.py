"""Rows that sum up the others.

A name proves nothing, since a firm may be called Total, and nor does size. So a row is left out
only when its numbers bear that out, and always with a note.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from shrinkcast.errors import ROWS_NAMED, InputError, name_places
from shrinkcast.files.grid import RECORD, Grid, summarise
from shrinkcast.files.header import COUNTS, Kind, fold
from shrinkcast.numerics.arrays import Bools, Floats

SUM = (
    r"(?:sub-?|sous-)?tota(?:l[es]?|ux|al|lt)|sum(?:me|a)?|(?:ins)?gesamt\w*|итого|всего|合計|合计"
)
TOTAL = rf"(?i)^\s*(?:grand )?(?:{SUM})(?: g[eé]n[eé]ral| geral| \(.*\))?\s*[:.]?\s*$"
AVERAGE = r"(?i)^\s*(?:average|mean|overall|all|pooled):?\s*$"
SUMMARY = rf"(?i)(?:^|\s)(?:{SUM}|average|mean|overall|all|both|pooled|combined)(?:[\s:,.]|$)"
ROUNDING = 0.005
"""Published figures are rounded, so their sum may miss the published total by this share."""
CELLS = pl.col("^cell .*$")
"""The parsed numbers, while they stand beside the columns of a grid."""
FEWEST_PARTS = 3
"""With fewer rows, one may well equal the sum of the others by chance."""


def without_totals(grid: Grid, numbers: Mapping[str, pl.Expr], kinds: Mapping[str, Kind]) -> Grid:
    """Drop subtotals anywhere, and a total at either end. `numbers` are the parsed columns."""
    texts = [
        key for key, dtype in grid.columns.items() if dtype == pl.String and key not in numbers
    ]
    # In a matrix the rows are named as the columns are, and one called "total" is like any other.
    if not numbers or (len(numbers) > 1 and _is_matrix(grid, texts[:1])):
        return grid
    values = [number.cast(pl.Float64, strict=False) for number in numbers.values()]
    of_values = [kinds[key] for key in numbers]
    limits = [value for value, kind in zip(values, of_values, strict=True) if kind == "limit"]
    if len(limits) == 2:
        values, of_values = [*values, (limits[1] - limits[0]).abs()], [*of_values, "spread"]
    cells = grid.cells.with_columns(value.alias(f"cell {i}") for i, value in enumerate(values))
    # A group called Total is fitted apart from its parts, and so does no harm.
    names = [key for key in texts if kinds.get(key) != "group"]
    parsed = replace(grid, cells=cells if grid.streamed else cells.collect().lazy())
    totals, namesakes = _subtotals(parsed, names, of_values)
    for last in (True, False):
        totals += _total_at_end(_without(parsed, totals), last, texts, of_values)

    notes = []
    if totals:
        totals.sort()
        lines = name_places(grid.line_word, [*map(grid.line, totals[:ROWS_NAMED])], len(totals))
        row = grid.cells.filter(pl.col(RECORD) == totals[0]).drop(RECORD).collect().row(0)
        text = " ".join(str(cell).strip() for cell in row if cell is not None)[:60]
        notes.append(f"Skipped {lines} as {'totals' if totals[1:] else 'a total'}: {text!r}.")
    if kept := sorted(set(namesakes) - set(totals)):
        notes.append(
            f"{grid.quote(namesakes[kept[0]], kept[0])} was kept as data. "
            "If it sums up other rows, delete it."
        )
    return replace(_without(grid, totals), notes=(*grid.notes, *notes))


def _without(grid: Grid, records: list[int]) -> Grid:
    return (
        replace(grid, cells=grid.cells.filter(~pl.col(RECORD).is_in(records))) if records else grid
    )


def _is_matrix(grid: Grid, keys: list[str]) -> bool:
    names = grid.cells.select(keys).head(len(grid.header)).collect(engine="streaming")
    return bool(keys) and set(names.to_series()) <= set(grid.header)


def _close(cells: Floats, target: Floats, tolerance: float = ROUNDING) -> Bools:
    return np.isclose(cells, target, rtol=tolerance, atol=0) & (target != 0)


def _terms(columns: int) -> list[pl.Expr]:
    """What is summed over a total's parts: each column, its square, and its blanks."""
    values = (pl.col(f"cell {i}") for i in range(columns))
    terms = [term for v in values for term in (v, v * v, v.is_null().cast(pl.Float64))]
    return [term.fill_null(0).alias(f"term {i}") for i, term in enumerate(terms)]


def _adds_up(cells: Floats, sums: Floats, kinds: list[Kind]) -> Bools:
    """Whether each row of `cells` is the total of some parts, given the sums of their `_terms`."""
    total, squares, blanks = sums[..., 0::3], sums[..., 1::3], sums[..., 2::3]
    # The standard error of a sum is the root of the sum of squares.
    in_quadrature = _close(cells, np.sqrt(abs(squares))) & np.equal(kinds, "spread")
    exact = _close(cells, total) | in_quadrature
    # A total includes the counts that were suppressed.
    possible = np.isnan(cells) | (cells == total) | ((blanks > 0) & (cells > total))
    return (exact | possible).all(axis=-1) & exact.any(axis=-1)


def _subtotals(grid: Grid, names: list[str], kinds: list[Kind]) -> tuple[list[int], dict[int, str]]:
    """The totals of runs of rows; and the records that are called Total, each with its column."""
    used = summarise(grid.cells, **{key: pl.col(key).str.contains(SUMMARY).any() for key in names})
    if not (names := [key for key in names if used[key]]):
        return [], {}
    label = pl.coalesce(pl.when(pl.col(key).str.contains(SUMMARY)).then(key) for key in names)
    column = pl.coalesce(pl.when(pl.col(k).str.contains(TOTAL)).then(pl.lit(k)) for k in names)
    terms = [term * label.is_null() for term in _terms(len(kinds))]
    running = grid.cells.select(RECORD, CELLS, *terms, label=label, column=column)
    sums = pl.col("^term.*$")
    rows = running.with_columns(sums.cum_sum()).drop_nulls("label").collect(engine="streaming")
    whole = running.select(sums.sum()).collect(engine="streaming").to_numpy()
    own, so_far = rows.select(CELLS).to_numpy(), rows.select(sums).to_numpy()
    runs = np.diff(so_far, axis=0, prepend=0 * whole, append=whole)
    above, below = _adds_up(own, runs[:-1], kinds), _adds_up(own, runs[1:], kinds)
    # A total of totals stands next to one of them, with no other row between.
    adjacent = ~runs[1:-1].any(axis=1) & rows["column"].is_not_null().to_numpy()[1:]
    for i in np.flatnonzero(adjacent):
        above[i + 1] |= above[i] and rows["label"][int(i)] == rows["label"][int(i) + 1]
    rows = rows.with_columns(adds_up=above | below | _adds_up(own, whole, kinds))
    # CDC WONDER marks totals in a column of notes, and may hide some of the rows that they count.
    marked = pl.col("column").is_in([k for k in names if fold(grid.header[int(k)]) == "notes"])
    # One row of a real unit may add up by chance, but not every row with that name.
    totals = rows.filter(pl.col("adds_up").all().over("label") | marked)
    return totals[RECORD].to_list(), dict(rows.drop_nulls("column").select(RECORD, "column").rows())


def _total_at_end(grid: Grid, last: bool, texts: list[str], kinds: list[Kind]) -> list[int]:
    """The record of the last or the first row, if it sums up all the others."""
    found = (grid.cells.tail(1) if last else grid.cells.head(1)).collect(engine="streaming")
    record, own = found[RECORD][0], np.array(found.row(0)[-len(kinds) :], dtype=float)
    labels = {key: text.strip() for key in texts if (text := found[key][0]) and text.strip()}
    key = next((key for key in labels if re.search(SUMMARY, labels[key])), None)
    shared = pl.lit(False) if key is None else (pl.col(key) == found[key][0]).any()
    others = grid.cells.filter(pl.col(RECORD) != record).select(
        pl.len(), shared.alias("shared"), *(term.sum() for term in _terms(len(kinds))), CELLS.min()
    )
    parts, is_shared, *rest = others.collect(engine="streaming").row(0)
    sums, least = np.split(np.array(rest, dtype=float), [3 * len(kinds)])
    if not parts or is_shared:
        return []
    unnamed = bool(texts) and not labels
    enough = parts >= FEWEST_PARTS and (np.isfinite(own).sum() > 1 or unnamed)
    if (key or enough) and _adds_up(own, sums, kinds):
        return [record]
    if key is None:
        return []
    total, blanks = sums[0::3], sums[2::3]
    if parts > 1 and _close(own, total / np.maximum(parts - blanks, 1)).all():
        return [record]
    # A pooled estimate is more precise than any part, and a total may count hidden rows.
    spreads, counts = np.equal(kinds, "spread"), np.isin(kinds, COUNTS)
    pooled = (own < least)[spreads].any() or (counts.any() and (own >= total)[counts].all())
    is_total, is_average = (bool(re.match(word, labels[key])) for word in (TOTAL, AVERAGE))
    mostly_shown = (own <= 2 * total)[counts & (blanks == 0)].all()
    borne_out = (pooled and mostly_shown) or _close(own, total).any() or np.isnan(own).any()
    if (is_total or is_average) and borne_out:
        return [record]
    unchecked = is_total and not (spreads | counts).any()
    if (pooled and parts >= FEWEST_PARTS) or (last and (is_average or unchecked)):
        raise InputError(
            f"the {'last' if last else 'first'} row, {grid.quote(key, record)}, may sum up the "
            "others; delete it if it does, and otherwise rename it or move it to the middle"
        )
    return []
