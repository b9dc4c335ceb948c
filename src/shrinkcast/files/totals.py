"""Rows that sum up the others.

A name proves nothing, since a firm may be called Total, and nor does size. So a row is left out
only when its numbers bear that out, and always with a note.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from shrinkcast.errors import ROWS_NAMED, InputError, name_places
from shrinkcast.files.grid import RECORD, Grid, summarise
from shrinkcast.files.header import COUNTS, ROWS_SEARCHED, Kind, fold
from shrinkcast.numerics.arrays import Bools, Floats

SUM = (
    r"(?:sub-?|sous-)?tota(?:l[es]?|ux|al|lt)|sum(?:me|a)?|(?:ins)?gesamt\w*|итого|всего|合計|合计"
    r"|ｔｏｔａｌ"
)
TOTAL = rf"(?i)^\s*(?:grand )?(?:{SUM})(?: g[eé]n[eé]ral| geral| \(.*\))?\s*[:.]?\s*$"
AVERAGE = r"(?i)^\s*(?:average|mean|overall|all|pooled):?\s*$"
MEAN = r"(?i)\baverage\b|\bmean\W*$"
BARE = f"{TOTAL}|{AVERAGE.removeprefix('(?i)')}"
SUMMARY = (
    rf"(?i)(?:^|\s)(?:{SUM}|average|mean|overall|all|both|persons|pooled|combined)(?:[\s:,.]|$)"
)
ROUNDING = 0.005
"""Published figures are rounded, so their sum may miss the published total by this share."""
CELLS = pl.col("^cell .*$")
"""The parsed numbers, while they stand beside the columns of a grid."""
DIGITS = 6
"""Numbers are compared to this many significant digits."""
FEWEST_PARTS = 3
"""With fewer rows, one may well equal the sum of the others by chance."""
COINCIDENCE = 0.01
"""Unless it is just called Total, a row's sums must be less likely than this by chance."""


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
    parsed = grid.having(cells)
    totals, namesakes = _subtotals(parsed, names, of_values)
    for last in (True, False):
        record, key, verdict = _end_row(parsed.without(totals), last, texts, of_values)
        if verdict == "total":
            totals.append(record)
        elif verdict == "doubtful":
            namesakes[record] = key or next(iter(numbers))

    notes = []
    if totals:
        totals.sort()
        lines = name_places(grid.line_word, [*map(grid.line, totals[:ROWS_NAMED])], len(totals))
        row = grid.cells.filter(pl.col(RECORD) == totals[0]).select(*grid.columns).collect().row(0)
        text = " ".join(str(cell).strip() for cell in row if cell is not None)[:60]
        notes.append(f"Skipped {lines} as {'totals' if totals[1:] else 'a total'}: {text!r}.")
    if kept := sorted(set(namesakes) - set(totals)):
        notes.append(
            f"{grid.quote(namesakes[kept[0]], kept[0])} was kept as data. "
            "If it sums up other rows, delete it."
        )
    return replace(grid.without(totals), notes=(*grid.notes, *notes))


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
    home = pl.coalesce(pl.when(pl.col(k).str.contains(SUMMARY)).then(pl.lit(k)) for k in names)
    running = grid.cells.select(
        RECORD, CELLS, *terms, label=label, column=column, home=home, seen=label.is_null().cum_sum()
    )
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
    count = summarise(running, seen=pl.max("seen"))["seen"]
    lengths = np.diff(rows["seen"], prepend=0, append=count)
    of_whole = _adds_up(own, whole, kinds)
    of_several = (above & (lengths[:-1] > 1)) | (below & (lengths[1:] > 1)) | of_whole
    rows = rows.with_columns(adds_up=above | below | of_whole, of_several=of_several)
    # CDC WONDER marks totals in a column of notes, and may hide some of the rows that they count.
    marked = pl.col("column").is_in([k for k in names if fold(grid.header[int(k)]) == "notes"])
    # One row of a real unit may add up by chance, but not every row with that name.
    adds_up = pl.col("adds_up")
    # A longer name, such as "All Saints" or a remark, needs most of its like to add up as well.
    telling = (pl.col("of_several").any() & (len(kinds) > 1)) | (adds_up.sum() >= FEWEST_PARTS)
    usual = pl.col("label").str.contains(BARE) | ((adds_up.mean() > 0.5) & telling).over("home")
    totals = rows.with_row_index().filter((adds_up.all().over("label") & usual) | marked)
    named = totals.filter(~pl.col("label").str.contains(BARE) & ~marked.fill_null(False))
    if named.height and totals.height < FEWEST_PARTS:
        chance = 1.0
        for i in totals["index"]:
            run = i if above[i] else i + 1
            parts = (whole[0], count) if of_whole[i] else (runs[run], lengths[run])
            chance *= _chance(own[i], *parts, grid.cells)
        if chance >= COINCIDENCE:
            raise _ambiguous(grid, named["home"][0], named[RECORD][0])
    return totals[RECORD].to_list(), dict(rows.drop_nulls("column").select(RECORD, "column").rows())


def _ambiguous(grid: Grid, key: str, record: int) -> InputError:
    return InputError(
        f"the row {grid.quote(key, record)} has the sum or the mean of other rows, and a word such "
        "as Total or All in its name, but that may be chance; delete it if it sums them up, and "
        "otherwise join that word to the rest of its name, as in Total_Wine"
    )


def _end_row(
    grid: Grid, last: bool, texts: list[str], kinds: list[Kind]
) -> tuple[int, str | None, Literal["total", "doubtful", "data"]]:
    """The last or the first record, the column of its name, and whether it sums up the others."""
    found = (grid.cells.tail(1) if last else grid.cells.head(1)).collect(engine="streaming")
    record, own = found[RECORD][0], np.array(found.row(0)[-len(kinds) :], dtype=float)
    labels = {key: text.strip() for key in texts if (text := found[key][0]) and text.strip()}
    # After the row's name, a word such as "all" may be part of a description.
    name = next(iter(labels), None)
    words = {key: SUMMARY if key == name else BARE for key in labels}
    key = next((key for key in labels if re.search(words[key], labels[key])), None)
    shared = pl.lit(False) if key is None else (pl.col(key) == found[key][0]).any()
    others = grid.cells.filter(pl.col(RECORD) != record)
    parts, is_shared, *rest = (
        others.select(
            pl.len(), shared.alias("shared"), *(t.sum() for t in _terms(len(kinds))), CELLS.min()
        )
        .collect(engine="streaming")
        .row(0)
    )
    sums, least = np.split(np.array(rest, dtype=float), [3 * len(kinds)])
    total, blanks = sums[0::3], sums[2::3]
    if not parts or is_shared:
        return record, key, "data"
    unnamed = bool(texts) and not labels
    enough = parts >= FEWEST_PARTS and (np.isfinite(own).sum() > 1 or unnamed)
    if (key or enough) and _adds_up(own, sums, kinds):
        bare = unnamed or (key and re.match(BARE, labels[key]))
        sure = bare or _chance(own, sums, parts, others) < COINCIDENCE
        if key and not sure:
            raise _ambiguous(grid, key, record)
        return record, key or name, "total" if sure else "doubtful"
    if key is None:
        return record, key, "data"
    is_total, is_average = (bool(re.match(word, labels[key])) for word in (TOTAL, AVERAGE))
    if parts > 1 and _close(own, total / np.maximum(parts - blanks, 1)).all():
        sure = is_total or is_average or (own.size > 1 and bool(re.search(MEAN, labels[key])))
        if own.size > 1 and not sure:
            raise _ambiguous(grid, key, record)
        return record, key, "total" if sure else "doubtful"
    # A pooled estimate is more precise than any part, and a total may count hidden rows.
    spreads, counts = np.equal(kinds, "spread"), np.isin(kinds, COUNTS)
    precise, large = (own < least)[spreads].any(), counts.any() and (own >= total)[counts].all()
    pooled = (precise or large) and (own <= 2 * total)[counts & (blanks == 0)].all()
    if (is_total or is_average) and (pooled or _close(own, total).any() or np.isnan(own).any()):
        return record, key, "total"
    unchecked = is_total and not (spreads | counts).any()
    if (large and parts >= FEWEST_PARTS) or (last and (is_average or unchecked)):
        raise InputError(
            f"the {'last' if last else 'first'} row, {grid.quote(key, record)}, may sum up the "
            "others; delete it if it does, and otherwise rename it or move it to the middle"
        )
    # One row is always the most precise, and it may well be "All-cause mortality".
    return record, key, "doubtful" if precise else "data"


def _chance(own: Floats, sums: Floats, parts: int, others: pl.LazyFrame) -> float:
    """Roughly that of a real row's coming so near the sums of the others.

    Small or round numbers agree easily: 6 is one of only six values up to its size, and so is 60
    after 10, 20 and 30. And the more parts there are, the less often is a row as large as them all.
    """
    some = others.select(CELLS).head(ROWS_SEARCHED).collect(engine="streaming").to_numpy()
    size = np.abs(own, where=np.isfinite(own) & (own != 0), out=np.full(own.size, np.nan))
    unit = 10.0 ** (np.ceil(np.log10(size)) - DIGITS)
    multiples = np.nan_to_num(np.vstack([own, some]) / unit).clip(-1e18, 1e18).round()
    step = np.gcd.reduce(multiples.astype(np.int64)) * unit
    miss = np.abs(own - [sums[0::3], np.sqrt(sums[1::3])]).min(axis=0).clip(step)
    return float(np.nanprod(np.minimum(miss / size, 1))) / max(parts - 2, 1)
