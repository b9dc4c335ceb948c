"""Numbers as people write them, as Polars expressions."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from shrinkcast.errors import InputError
from shrinkcast.files.blanks import PLAIN, UNAVAILABLE, WITHHELD, is_declared, matches
from shrinkcast.files.grid import RECORD, Grid, first_record, summarise
from shrinkcast.files.header import COUNTS, SAME_SCALE, Kind

SPACES = " \u00a0\u2009\u202f"
MINUS_SIGNS = "−–"
CURRENCIES = "$€£¥₹"
OTHER_MARK = {".": ",", ",": "."}
STARS = r"([0-9%)])\s*[*†‡]+\s*$"
KINDS_LISTED = 8
CAST = "cast "


class Survey(NamedTuple):
    """The first record of each sort in a column of text, or None."""

    number: int | None
    other: int | None  # neither a number nor a blank
    point: int | None  # a number only if the point is decimal, as 1.5
    comma: int | None  # a number only if the comma is decimal
    open_point: int | None  # 1.234
    open_comma: int | None  # 1,234
    fraction: int | None  # not whole if its mark is decimal
    unmarked: int | None  # with neither point nor comma
    padded: int | None  # 1.230
    percent: int | None
    not_percent: int | None  # and not zero
    code: int | None  # 007
    worded: int | None  # a blank, in words that deserve a note
    starred: int | None  # 0.41**
    unbracketed: int | None


class Numbers(NamedTuple):
    """The columns that hold numbers, and the file's decimal mark."""

    grid: Grid
    """With the further columns that `parsed` reads."""
    parsed: dict[str, pl.Expr]
    decimal: str
    notes: list[str]


def read_numbers(grid: Grid, kinds: Mapping[str, Kind], decimal: str | None) -> Numbers:
    """Check every cell of the given columns. Covariates that are categories are left out."""
    dtypes = grid.columns
    text = {key: kind for key, kind in kinds.items() if dtypes[key] == pl.String}
    keys = [key for key, kind in kinds.items() if key in text or _has_numeric_type(grid, key, kind)]
    casts = (_cell(grid, key).cast(pl.Float64, strict=False).alias(CAST + key) for key in keys)
    grid = grid.having(grid.cells.with_columns(casts))
    parsed = {key: pl.col(CAST + key).fill_nan(None) for key in keys}
    # Semicolons suggest a country in which 1.234 is over a thousand.
    usual = decimal or ("," if grid.separator == ";" else ".")
    if usual == "." and _all_plain(grid, text):
        return Numbers(grid, parsed, ".", [])

    surveys = {key: _survey(grid, key, kind) for key, kind in text.items()}
    notes = []
    for key, survey in list(surveys.items()):
        if text[key] == "covariate" and _is_categories(survey):
            del parsed[key], surveys[key]
            notes += _explain_categories(grid, key, survey)
    # The fit reads the words and ranges among counts, and says what is wrong with them.
    unread = [key for key in surveys if surveys[key].other is not None and text[key] != "events"]
    if unread:
        raise _not_numbers(grid, {key: text[key] for key in unread})
    _check_percentages(grid, surveys, [key for key in kinds if kinds[key] in SAME_SCALE])
    if decimal is None and any(survey.comma is not None for survey in surveys.values()):
        usual = ","
    elif decimal is None and any(survey.point is not None for survey in surveys.values()):
        usual = "."
    for key, survey in surveys.items():
        mark = decimal or _decimal_mark(grid, key, survey, text[key], usual)
        _check_cells(grid, key, survey, mark)
        parsed[key] = _parse(grid, key, survey, text[key], mark)
        notes += _explain_reading(grid, key, survey)
    return Numbers(grid, parsed, usual, notes)


def is_number(cell: pl.Expr) -> pl.Expr:
    return cell.str.contains(_pattern(".")) | cell.str.contains(_pattern(","))


def _cell(grid: Grid, key: str) -> pl.Expr:
    cell = pl.col(key)
    return pl.when(~is_declared(cell, grid.blanks)).then(cell) if grid.blanks else cell


def _bare(grid: Grid, key: str, kind: Kind) -> pl.Expr:
    """A cell without its stars, its ±, or what guards it from a spreadsheet, as in ="0.50"."""
    cell = _cell(grid, key).str.strip_prefix("'").str.replace(r'^="(.*)"$', "$1")
    cell = cell.str.replace(STARS, "$1").str.replace("·", ".", literal=True)
    if kind == "limit":  # An interval such as (0.9, 1.6) that was split at its comma.
        cell = cell.str.replace(r"^\s*[(\[]([^)]*)$|^([^(]*)[)\]]\s*$", "${1}${2}")
    if kind == "spread":
        cell = cell.str.replace(r"^\s*(?:±|\+/?-)", "").str.replace(r"^\s*\[(.*)\]\s*$", "(${1})")
    return cell


def _is_worded_blank(cell: pl.Expr, kind: Kind) -> pl.Expr:
    return matches(cell, UNAVAILABLE) if kind == "events" else matches(cell, UNAVAILABLE, WITHHELD)


def _is_blank(cell: pl.Expr, kind: Kind) -> pl.Expr:
    return matches(cell, PLAIN) | _is_worded_blank(cell, kind)


def _is_other(cell: pl.Expr, kind: Kind) -> pl.Expr:
    return ~is_number(cell) & ~_is_blank(cell, kind)


def _not_numbers(grid: Grid, kinds: Mapping[str, Kind]) -> InputError:
    """One error for all the columns, with an example of each kind of cell that cannot be read."""
    columns = []
    for key, kind in kinds.items():
        cells = grid.cells.filter(_is_other(_bare(grid, key, kind), kind))
        shapes = cells.group_by(pl.col(key).str.replace_all("[0-9][0-9.,]*", "0"))
        firsts = shapes.agg(pl.col(RECORD).min()).collect(engine="streaming")[RECORD].sort()
        listed = ", ".join(grid.quote(key, record) for record in firsts[:KINDS_LISTED])
        more = f" and {len(firsts) - KINDS_LISTED:,} more kinds" * (len(firsts) > KINDS_LISTED)
        verdict = "is not a number" if len(firsts) == 1 else "are not numbers"
        columns.append(f"{_name(grid, key)} has {listed}{more}, which {verdict}")
    return InputError(
        f"{'; '.join(columns)}. Give --blank TEXT for each that means there is no value; "
        "otherwise correct the cell, or delete the row if it is not data"
    )


def _check_percentages(grid: Grid, surveys: Mapping[str, Survey], same_scale: list[str]) -> None:
    """With % on an estimate and not on its standard error, one may be 100 times too large."""
    marked = [key for key in same_scale if key in surveys and surveys[key].percent is not None]
    for key in same_scale:
        if marked and key not in marked and (key not in surveys or surveys[key].number is not None):
            raise InputError(
                f"only one of {_name(grid, marked[0])} and {_name(grid, key)} has %, so their "
                "scales may differ; write % in both or in neither"
            )


def _explain_reading(grid: Grid, key: str, survey: Survey) -> list[str]:
    name, notes = _name(grid, key), []
    if survey.percent is not None:
        notes.append(f"Percentages in {name} were read as fractions: 5% is 0.05.")
    if survey.worded is not None:
        notes.append(
            f"In {name}, cells such as {grid.quote(key, survey.worded)} were read as blank."
        )
    if survey.starred is not None:
        notes.append(f"In {name}, marks such as in {grid.quote(key, survey.starred)} were ignored.")
    return notes


def _name(grid: Grid, key: str) -> str:
    return f"column {grid.header[int(key)]!r}"


def _has_numeric_type(grid: Grid, key: str, kind: Kind) -> bool:
    dtype = grid.columns[key]
    numeric = dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)
    if not numeric and kind != "covariate":
        raise InputError(f"{_name(grid, key)} should hold numbers, but its type is {dtype}")
    return numeric


def _all_plain(grid: Grid, kinds: Mapping[str, Kind]) -> bool:
    """Whether a cast reads every cell, which spares most files the patterns below."""
    plain = {}
    for key, kind in kinds.items():
        cell = _cell(grid, key)
        is_plain = pl.col(CAST + key).is_not_null() | (cell.fill_null("NA") == "NA")
        if kind == "covariate":
            is_plain &= ~_is_code(cell)
        elif kind in (*COUNTS, "exposure"):
            is_plain &= ~cell.str.contains(r"\.[0-9]{3}$")  # 12.000 may be twelve thousand
        plain[key] = is_plain.all()
    return all(summarise(grid.cells, **plain).values())


def _is_code(cell: pl.Expr) -> pl.Expr:
    return cell.str.contains(r"^ *0[0-9]+ *$")


def _pattern(mark: str) -> str:
    """Match a number with this decimal mark, such as -$1,234.50, (12.5), 3 % or 1e-3."""
    group = f"[{OTHER_MARK[mark]}{SPACES}'’]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    sign, gap, currency = f"[-+{MINUS_SIGNS}]?", f"[{SPACES}\t]*", f"[{CURRENCIES}]?"
    digits = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE]{sign}[0-9]+)?"
    size = f"{currency}{gap}{digits}{gap}[%{CURRENCIES}]?"
    signed = f"{sign}(?:{size}|(?i:inf|infinity))|{currency}{sign}{digits}"
    return rf"^{gap}(?:{signed}|{currency}\({size}\)){gap}$"


def _survey(grid: Grid, key: str, kind: Kind) -> Survey:
    cell, point, comma = pl.col("bare"), pl.col("point"), pl.col("comma")
    cells = grid.cells.with_columns(bare=_bare(grid, key, kind)).with_columns(
        point=cell.str.contains(_pattern(".")),
        comma=cell.str.contains(_pattern(",")),
        has_point=cell.str.contains(".", literal=True),
        has_comma=cell.str.contains(",", literal=True),
        percent=cell.str.contains("%", literal=True),
    )
    number, either = point | comma, point & comma
    sorts = {
        "number": number,
        "other": ~number & ~_is_blank(cell, kind),
        "point": point & ~comma,
        "comma": comma & ~point,
        "open_point": either & pl.col("has_point"),
        "open_comma": either & pl.col("has_comma"),
        "fraction": number & cell.str.contains("[.,]0*[1-9]"),
        "unmarked": number & ~pl.col("has_point") & ~pl.col("has_comma"),
        "padded": number & cell.str.contains(r"\.[0-9]{2}0\s*$"),
        "percent": number & pl.col("percent"),
        "not_percent": number & ~pl.col("percent") & cell.str.contains("[1-9]"),
        "code": _is_code(cell),
        "worded": _is_worded_blank(cell, kind),
        "starred": number & pl.col(key).str.contains(STARS),
        "unbracketed": number & ~cell.str.contains("(", literal=True),
    }
    return Survey(**summarise(cells, **{sort: first_record(is_) for sort, is_ in sorts.items()}))


def _is_categories(survey: Survey) -> bool:
    """Words and codes are categories, but a word among measurements is a slip, to be refused."""
    has_labels = survey.other is not None or survey.code is not None
    has_labels |= survey.worded is not None and survey.number is None
    return has_labels and survey.point is None and survey.comma is None


def _explain_categories(grid: Grid, key: str, survey: Survey) -> list[str]:
    label = survey.code if survey.other is None else survey.other
    if survey.number is None or label is None:
        return []
    return [f"Took {_name(grid, key)} as categories, because of {grid.quote(key, label)}."]


def _decimal_mark(grid: Grid, key: str, survey: Survey, kind: Kind, usual: str) -> str:
    if survey.point is not None and survey.comma is not None:
        raise InputError(
            f"{_name(grid, key)} mixes decimal marks: {grid.quote(key, survey.point)} and "
            f"{grid.quote(key, survey.comma)}; write them the same way"
        )
    if survey.point is not None or survey.comma is not None:
        return "." if survey.comma is None else ","
    among_whole_counts = kind in COUNTS and survey.unmarked is not None
    # Exposures that are all like 10.000, or like 1.230 beside 850, may well be in thousands.
    uneven = survey.padded is not None and survey.unmarked is not None
    round_sizes = kind == "exposure" and (survey.fraction is None or uneven)
    if survey.open_comma is not None:
        mark, record = ",", survey.open_comma
    elif survey.open_point is not None and (usual == "," or among_whole_counts or round_sizes):
        mark, record = ".", survey.open_point
    else:
        return "."
    # Counts are whole, and are not written with three decimals on some rows only.
    grouped = survey.fraction is not None or survey.unmarked is not None
    if kind in COUNTS and grouped and None in (survey.open_point, survey.open_comma):
        return OTHER_MARK[mark]
    raise InputError(
        f"{_name(grid, key)} has {grid.quote(key, record)}, and nothing in the column shows "
        f"whether {mark!r} is a decimal mark or separates thousands; give --decimal {mark!r} "
        f"if it is decimal, or --decimal {OTHER_MARK[mark]!r} if not"
    )


def _check_cells(grid: Grid, key: str, survey: Survey, mark: str) -> None:
    name = _name(grid, key)
    if (misfit := survey.comma if mark == "." else survey.point) is not None:
        raise InputError(
            f"{name} has {grid.quote(key, misfit)}, which does not agree with --decimal {mark!r}"
        )
    if survey.percent is not None and survey.not_percent is not None:
        raise InputError(
            f"{name} has {grid.quote(key, survey.percent)} but "
            f"{grid.quote(key, survey.not_percent)}; write % on every row or on none"
        )


def _parse(grid: Grid, key: str, survey: Survey, kind: Kind, mark: str) -> pl.Expr:
    """Read cells that have passed `_check_cells`."""
    cell = _bare(grid, key, kind)
    changes = dict.fromkeys(f"{OTHER_MARK[mark]}{SPACES}{CURRENCIES}\t'’%)", "")
    changes |= dict.fromkeys(MINUS_SIGNS, "-") | {mark: "."}
    # Accountants put losses in brackets, and journals put standard errors in them.
    changes["("] = "" if kind == "spread" and survey.unbracketed is None else "-"
    number = cell.str.replace_many(changes).cast(pl.Float64, strict=False).fill_nan(None)
    number = number if survey.percent is None else number / 100
    if survey.other is None:
        return number
    # Where hidden counts have a mark of their own, one that is said to be missing is not hidden.
    missing = _is_worded_blank(cell, kind) | is_declared(pl.col(key), grid.blanks)
    number = pl.when(missing).then(pl.lit("not available")).otherwise(number.cast(pl.String))
    return pl.when(_is_other(cell, kind)).then(cell).otherwise(number)


def lossless_types(
    frame: pl.LazyFrame, positions: list[int], mark: str
) -> dict[str, type[pl.DataType]]:
    """Give a numeric type to those text columns whose numbers say all that the text does.

    That excludes 01001, +44, 12E3, ids of over 15 digits, and 1.10 beside 1.1.
    """
    integer = "(?:0|-?[1-9][0-9]{0,14})"
    real = f"(?:{integer}|-0)(?:[{mark}][0-9]{{1,20}})?(?:[eE][-+][0-9]{{1,2}})?"
    questions = {}
    for i in positions:
        cell = pl.nth(i)
        decimals = cell.str.len_bytes() - cell.str.find(mark, literal=True)
        padded = cell.str.contains(f"[{mark}][0-9]+0$").any()
        questions[f"whole {i}"] = cell.str.contains(f"^{integer}$").all() & (cell.count() > 0)
        questions[f"real {i}"] = (
            cell.str.contains(f"^{real}$").all()
            & (cell.count() > 0)
            & (~padded | (decimals.min() == decimals.max()))
        )
    found = summarise(frame, **questions)
    names = frame.collect_schema().names()
    return {
        names[i]: pl.Int64 if found[f"whole {i}"] else pl.Float64
        for i in positions
        if found[f"real {i}"]
    }
