"""Keeping a spreadsheet from running the text of a CSV file as a formula."""

import re

import polars as pl

from shrinkcast.files.blanks import PLAIN, matches
from shrinkcast.files.header import distinct_names
from shrinkcast.files.numbers import is_number

FORMULA_START = r"^\s*[-=+@]"
NOTE = (
    "Text that a spreadsheet would take for a formula was written with a ' before it. "
    "--exact-text writes it unchanged."
)


def as_plain_text(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Put an apostrophe before each such cell and heading."""
    schema = frame.collect_schema()
    names = distinct_names(["'" * _is_formula_name(name) + name for name in schema])
    columns = [pl.nth(i) for i in range(len(schema))]
    for i, text in _texts(frame).items():
        columns[i] = pl.when(_is_formula(text)).then("'" + text).otherwise(text)
    return frame.select(column.alias(name) for column, name in zip(columns, names, strict=True))


def has_formulas(frame: pl.LazyFrame) -> bool:
    if any(map(_is_formula_name, frame.collect_schema())):
        return True
    found = pl.any_horizontal(False, *map(_is_formula, _texts(frame).values())).any()
    return frame.select(found).collect(engine="streaming").item()


def _texts(frame: pl.LazyFrame) -> dict[int, pl.Expr]:
    dtypes = enumerate(frame.collect_schema().dtypes())
    kinds = (pl.String, pl.Categorical, pl.Enum)
    return {i: pl.nth(i).cast(pl.String) for i, dtype in dtypes if dtype in kinds}


def _is_formula(text: pl.Expr) -> pl.Expr:
    # Most cells that start so are plain negative numbers, which a cast finds faster than patterns.
    doubtful = text.str.contains(FORMULA_START) & text.cast(pl.Float64, strict=False).is_null()
    return pl.when(doubtful).then(text).map_batches(_is_prose, pl.Boolean, is_elementwise=True)


def _is_prose(cells: pl.Series) -> pl.Series:
    if not cells.count():
        return cells.is_not_null()
    cell = pl.lit(cells)
    return pl.select(~is_number(cell) & ~matches(cell, PLAIN)).to_series()


def _is_formula_name(name: str) -> bool:
    return bool(re.match(FORMULA_START, name) and pl.select(_is_formula(pl.lit(name))).item())
