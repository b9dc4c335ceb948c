"""Periods as people write them, brought to the forms that a fit reads: numbers and ISO dates."""

import re
from contextlib import suppress
from datetime import datetime

import polars as pl

from shrinkcast.errors import InputError
from shrinkcast.files.grid import Grid, first_record, summarise
from shrinkcast.seasons import is_season

YEAR = r"(?:19|20)\d\d"
DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
MONTHS = ("%Y %m", "%m %Y", "%b %Y", "%B %Y", "%Y %b", "%Y %B")
SERIAL_DAY = re.compile(r"[34]\d{4}")
ADVICE = "Write the periods as in 2024-03-31, 2024-03 or 2024Q1"


def read_periods(grid: Grid, key: str) -> tuple[pl.Expr | None, list[str]]:
    """A column's periods, or None if they are text to be read as numbers; and any notes.

    What is not recognised is left as it is, for the fit to read or refuse.
    """
    dtype, name = grid.columns[key], f"column {grid.header[int(key)]!r}"
    if dtype != pl.String and not dtype.is_integer():
        return pl.col(key), []
    cell = pl.col(key).cast(pl.String).str.replace_all(r"\s+", " ").str.strip_chars()
    distinct = grid.cells.select(cell.unique(maintain_order=True)).collect(engine="streaming")
    labels = [label for label in distinct.to_series() if label]
    readings = _readings(labels) if labels else []

    def first() -> str:
        return grid.quote(key, summarise(grid.cells, at=first_record(cell == labels[0]))["at"])

    if len(readings) > 1:
        raise InputError(
            f"{name} has {first()}, and nothing in the column shows whether the day or the month "
            f"comes first. {ADVICE}"
        )
    if readings:
        read = cell.replace_strict(labels, readings[0], default=None)
        note = f"Periods such as {labels[0]!r} in {name} were read as {readings[0][0]}."
        return read, [note] * (readings[0] != labels)
    run_together = _all_match(rf"{YEAR}(?:[.,]?[1-4]|[0-5]\d)", labels)
    if run_together and len({label[:4] for label in labels}) > 1:
        raise InputError(
            f"{name} has {first()}, which looks like a year with a quarter or a week, and would "
            f"be unevenly spaced as a number. {ADVICE}"
        )
    if _all_match(r"-?[0-9]{1,15}", labels):
        note = (
            f"The periods in {name} were read as plain numbers. If they are a spreadsheet's "
            "numbers for days, format them as dates, so that months are evenly spaced."
        )
        return cell.cast(pl.Int64, strict=False), [note] * any(
            map(SERIAL_DAY.fullmatch, labels[:1])
        )
    numbers = sum(bool(re.fullmatch(r"[-+−]?\d*[.,]?\d+", label)) for label in labels)
    return (None if 2 * numbers > len(labels) else pl.when(cell != "").then(cell)), []


def _all_match(pattern: str, labels: list[str]) -> bool:
    return all(re.fullmatch(pattern, label) for label in labels)


def _readings(labels: list[str]) -> list[list[str]]:
    """The different ways in which all the labels can be read as seasons, quarters or dates.

    >>> _readings(["2010-11", "2011-12"]), _readings(["Q4 2023"]), _readings(["31/3/2024"])
    ([['2010', '2011']], [['2023Q4']], [['2024-03-31']])
    """
    if all(map(is_season, labels)):
        return [[label[:4] for label in labels]]
    if _all_match(rf"[Qq][1-4][-/ ]?{YEAR}", labels):
        return [[f"{label[-4:]}Q{label[1]}" for label in labels]]
    if _all_match(rf"{YEAR}(?:\.?\d\d|\d{{4}})", labels):  # 202403, 2024.03 or 20240331
        labels = [re.sub(r"(\d{4})\.?(\d\d)", r"\1 \2 ", label) for label in labels]
    elif any(re.fullmatch(r"\d*[.,]\d+", label) for label in labels):
        return [] if not _all_match(rf"\d\d\.{YEAR}", labels) else _dates(labels, MONTHS)
    # Dates with points always have the day before the month.
    dotted = _all_match(r"\d+\. ?\d+\. ?\d+", labels)
    return _dates(labels, DAYS[:2] if dotted else DAYS + MONTHS)


def _dates(labels: list[str], forms: tuple[str, ...]) -> list[list[str]]:
    spaced = [re.sub(r" 0?0:00(:00)?$|[-/., ]+", " ", label).strip() for label in labels]
    readings = []
    for form in forms:
        with suppress(ValueError):
            length = len("2024-03-31" if form in DAYS else "2024-03")
            reading = [datetime.strptime(text, form).isoformat()[:length] for text in spaced]
            readings += [reading] * (reading not in readings)
    return readings
