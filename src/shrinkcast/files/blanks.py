"""The ways in which tables say that a number is missing, as patterns for Polars and `re`."""

from collections.abc import Sequence

import polars as pl

PLAIN = r"n\.?/?a\.?|<na>|-?nan|null|none|missing|\\N|[-–—.…]*|#n/a|#[a-z/0_]+[!?]"
"""These need no note."""
UNAVAILABLE = (
    r"(?:data )?not (?:available|applicable|reported|calculated|computed|estimable|measured|stated)"
    r"|no data|unavailable|unknown|n\.?/?[dr]\.?|\(x\)|\(na\)|\[[xz]\]|:|\.[a-z]|#getting_data"
)
WITHHELD = (
    r"(?:data )?suppressed|withheld|masked|redacted|confidential|unreliable|\([ds]\)|\[[cu]\]"
    r"|(?:number of cases )?too (?:few|small)(?: [a-z]+)*|(?:insufficient|not enough) data"
)
"""A count that is withheld is small, which a blank would not say, so only other cells are blank."""


def matches(cell: pl.Expr, *patterns: str) -> pl.Expr:
    return cell.str.contains(rf"(?i)^\s*(?:{'|'.join(patterns)})\s*$")


def is_declared(cell: pl.Expr, blanks: Sequence[str]) -> pl.Expr:
    """Whether a cell of any type is one of the user's own `blanks`. A code -99 is also -99.0."""
    texts = pl.Series(blanks, dtype=pl.String).str.strip_chars().str.to_lowercase()
    codes = texts.cast(pl.Float64, strict=False).drop_nulls()
    text = cell.cast(pl.String).str.strip_chars().str.to_lowercase()
    is_code = text.cast(pl.Float64, strict=False).is_in(codes.to_list())
    return (text.is_in(texts.to_list()) | is_code).fill_null(False)
