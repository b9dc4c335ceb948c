"""From the options and the file to the keywords of a library call."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

import shrinkcast
from shrinkcast.cli.correlation import read_correlation
from shrinkcast.cli.options import LEVEL_OR_LEVELS, Options, spelled
from shrinkcast.cli.priors import parse_prior
from shrinkcast.cli.wording import reworded, with_lines, with_options
from shrinkcast.distributions.base import tails
from shrinkcast.errors import InputError
from shrinkcast.files import formulas
from shrinkcast.files.atomic import check_writable
from shrinkcast.files.header import Kind, NoSuchColumn, Wanted
from shrinkcast.files.reading import read_table
from shrinkcast.files.table import Table
from shrinkcast.files.writing import check_destination, is_text, write_table

MOST_ROWS_HELD, MOST_CELLS_HELD = 1_200_000, 20_000_000
PAGE = [".html", ".htm"]


class Form(NamedTuple):
    """A form that data can take."""

    suffix: str
    """Of the functions that take it."""
    measured: tuple[str, str]
    size_next: str
    """The keyword for the next period's precision."""
    later: Kind
    """How a backtest's `later` column is read."""


ESTIMATES = Form("", ("estimate", "se"), "se_next", "number")
OBSERVATIONS = Form("_means", ("value", "unit"), "n_next", "label")
RATES = Form("_rates", ("successes", "trials"), "trials_next", "events")
LIFTS = RATES._replace(suffix="_lifts")
FORMS = (
    ESTIMATES,
    RATES,
    Form("_counts", ("events", "exposure"), "exposure_next", "events"),
    OBSERVATIONS,
)
COLUMN_OR_NUMBER: dict[str, Kind] = {
    **dict.fromkeys(("se", "se_next", "margin"), "spread"),
    **dict.fromkeys(("df", "confidence"), "size"),
    **dict.fromkeys(("exposure", "exposure_next"), "exposure"),
    **dict.fromkeys(("trials", "trials_next", "n_next"), "count"),
}
COLUMNS: dict[str, Kind] = COLUMN_OR_NUMBER | {
    **dict.fromkeys(("estimate", "value"), "number"),
    **dict.fromkeys(("low", "high"), "limit"),
    **dict.fromkeys(("successes", "events"), "events"),
    **dict.fromkeys(("unit", "metric", "test", "arm"), "label"),
    "period": "period",
}
OTHER_WAYS = {
    "estimate": ", or give --successes, --events or --value",
    "se": ", or give confidence limits with --low and --high, or a --margin",
}
NEEDS = {"period": "unit", "metric": "unit", "error_correlation": "metric"}
MEANINGS = {
    "unit": "the column that says which rows are of the same unit",
    "metric": "the column that says what each row measures",
}
NOT_FOR_THE_FIT = (
    *("covariate", "by", "level", "output", "report", "title", "exact_text"),
    *("above", "below", "fdr"),
    *("sheet", "encoding", "decimal", "blank"),
)


@dataclass(frozen=True)
class Job:
    """A library function, the file that it is to be run on, and its keywords."""

    form: Form
    function: Callable[..., Any]
    table: Table
    keywords: dict[str, Any]
    options: Options

    @property
    def picking(self) -> dict[str, Any]:
        """The options for `select` that were given."""
        given = {keyword: getattr(self.options, keyword) for keyword in ("above", "below", "fdr")}
        return {keyword: value for keyword, value in given.items() if value is not None}

    def run(self, **more: Any) -> Any:
        frame = self.table.frame
        cells = self.table.rows * len(self.table.grid.header)
        large = self.table.rows > MOST_ROWS_HELD or cells > MOST_CELLS_HELD
        stream = self.table.grid.streamed and large
        return self.function(data=frame if stream else frame.collect(), **self.keywords, **more)

    def summary(self, result: Any, earlier_notes: Sequence[str] = ()) -> list[str]:
        """What a result prints, and the notes on reading the file."""
        lines = [with_options(line) for line in repr(result).splitlines()]
        # Only labels that gather rows together can change a result.
        gathering = [
            name for key in ("by", "covariates", "levels") for name in self.keywords.get(key, [])
        ]
        gathering += [self.keywords["test"]] if self.form is LIFTS else []
        gathering += [self.keywords["metric"]] if self.options.metric else []
        if self.form is OBSERVATIONS or self.options.period or self.options.metric:
            gathering.append(self.keywords["unit"])
        notes = [*map(with_options, earlier_notes), *self.table.notes]
        notes += self.table.spelling_notes(gathering)
        if self.form is LIFTS and self.keywords["arm"] is None:
            notes.append("With no --arm, each test's first row was taken as its control.")
        lines += [f"Note: {note}" for note in notes]
        # Observations and arms are gathered, and a backtest by period fits only some rows.
        held_out = self.options.period and not isinstance(result, shrinkcast.Fit)
        file = None if self.form in (OBSERVATIONS, LIFTS) or held_out else self.table
        return [with_lines(line, file) for line in lines]

    def save(
        self, result: Any, write_report: Callable[[str], None], others: Mapping[str, Any] = {}
    ) -> list[str]:
        """Write the files that were asked for, with any `others` by their paths, and say so."""
        tables, report = {self.options.output: result, **others}, self.options.report
        notes = self._formula_notes([table for path, table in tables.items() if is_text(path)])
        tables.pop("-", None)
        for path, table in tables.items():
            # A result that is held has just been searched, and need not be again.
            safe = not notes and path == self.options.output and isinstance(table, pl.DataFrame)
            write_table(
                table, path, like=replace(self.table, exact_text=True) if safe else self.table
            )
        if report:
            write_report(report)
        return notes + [f"Wrote {path}." for path in (*tables, report) if path]

    def _formula_notes(self, results: list[Any]) -> list[str]:
        if self.table.exact_text or (self.options.output == "-" and sys.stdout.isatty()):
            return []
        # A lazy result has the file's own text, and to read the result would compute it twice.
        frames = (self.table.frame if isinstance(r, pl.LazyFrame) else r.lazy() for r in results)
        found = any(formulas.has_formulas(self.table.restore(frame)) for frame in frames)
        return [f"Note: {formulas.NOTE}"] * found


def prepare(
    command: str,
    file: str,
    options: Options,
    effects: str | None = None,
    save: str | None = None,
    **more: Any,
) -> Job:
    """Check all that can be checked without the file, and then read it."""
    given = given_in(asdict(options) | more)
    form = form_of(given)
    _check_options(command, given, form)
    if "prior" in given:
        given["prior"] = parse_prior(given["prior"])
    _check_effects(effects, options)
    check_outputs(options, [file, options.error_correlation], effects, save)

    wanted = wanted_for(given, form)
    described = [
        *(Wanted(name, "covariate") for name in options.covariate),
        *(Wanted(name, "group") for name in options.by),
        *(Wanted(name, "label") for name in options.levels),
    ]
    table = read(file, options, wanted, described, given)
    if form not in (OBSERVATIONS, LIFTS) and command == "shrink":
        check_destination(options.output, rows=table.rows)
    keywords = given | found_in(table, wanted)
    keywords["covariates"] = [table.names[name] for name in options.covariate]
    keywords["by"] = [table.names[name] for name in options.by]
    if options.levels:
        keywords["levels"] = [table.names[name] for name in options.levels]
    if options.error_correlation is not None:
        keywords["error_correlation"] = read_correlation(
            options.error_correlation, table, str(keywords["metric"]), options
        )
    if form is not LIFTS:
        keywords.setdefault("unit", first_column_if_free(table, distinct=bool(options.levels)))
    return Job(form, getattr(shrinkcast, command + form.suffix), table, keywords, options)


def given_in(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, and that are keywords of the fit."""
    given = {keyword: value for keyword, value in options.items() if value not in (None, ())}
    return {keyword: value for keyword, value in given.items() if keyword not in NOT_FOR_THE_FIT}


def found_in(table: Table, wanted: dict[str, Wanted]) -> dict[str, Any]:
    """Each keyword's column, or else the number that was given for it, or else None."""
    return {key: table.names.get(own.name, _as_number(own.name)) for key, own in wanted.items()}


def form_of(given: dict[str, Any]) -> Form:
    """The form that the options point to. `--unit` points to none, since every form has it."""
    chosen = {
        form: keyword
        for form in FORMS
        for keyword in reversed(form.measured)
        if keyword in given and keyword != "unit"
    }
    if len(chosen) > 1:
        first, second, *_ = map(spelled, chosen.values())
        raise InputError(f"{first} and {second} are for different forms of data; give one of them")
    if not given.keys() & {"test", "arm", "control"}:
        return next(iter(chosen), ESTIMATES)
    if chosen.keys() - {RATES}:
        raise InputError("--test, --arm and --control go with --successes and --trials")
    return LIFTS


def _check_options(command: str, given: dict[str, Any], form: Form) -> None:
    functions = (getattr(shrinkcast, name + form.suffix) for name in (command, "shrink"))
    taken = {keyword for function in functions for keyword in signature(function).parameters}
    if command == "backtest" and "n_next" in given:
        raise InputError("--n-next is not for a backtest, which counts the later rows itself")
    for keyword in given:
        if keyword not in taken:
            measured = "--test" if form is LIFTS else " and ".join(map(spelled, form.measured))
            raise InputError(f"{spelled(keyword)} does not go with {measured}")
    if command == "backtest" and not given.keys() & {"later", "period"}:
        raise InputError(
            "backtest needs --later, or else --unit and --period to hold out the last period. "
            "See --help."
        )
    if "low" in given and given["low"] == given.get("high"):
        raise InputError("--low and --high need a column each; split the interval into two")
    for keyword, needed in NEEDS.items():
        if keyword in given and needed not in given:
            raise InputError(f"{spelled(keyword)} needs {spelled(needed)}, {MEANINGS[needed]}")


def _check_effects(effects: str | None, options: Options) -> None:
    if effects is None:
        return
    if not options.levels:
        raise InputError("--effects needs --levels, the column whose effects are to be written")
    if effects in ("", "-") or os.path.realpath(effects) == os.path.realpath(options.output):
        raise InputError("--effects needs a file of its own")


def check_outputs(
    options: Options, inputs: list[str | None], effects: str | None = None, save: str | None = None
) -> None:
    """Refuse what cannot be written, or would overwrite one of the `inputs`."""
    with reworded():
        tails(options.level)
    if options.title is not None and options.report is None:
        raise InputError("--title is the heading of a report, so it needs --report")
    for source in filter(None, inputs):
        for destination in (options.output, effects or "-"):
            check_destination(destination, source)
        for option, path, ends in (("report", options.report, PAGE), ("save", save, [".json"])):
            if path is not None:
                check_writable(path, source)
                if Path(path).suffix.lower() not in ends:
                    raise InputError(f"--{option} {path} should end in {ends[0]}")


def needed(given: dict[str, Any], form: Form) -> tuple[str, ...]:
    """The keywords that must have columns. Without its option, each is a column's own name."""
    if form is ESTIMATES and given.keys() & {"low", "high"}:
        return ("estimate", "low", "high")
    if form is ESTIMATES and "margin" in given:
        return ("estimate", "margin")
    return (*form.measured, "test") if form is LIFTS else form.measured


def wanted_for(given: dict[str, Any], form: Form) -> dict[str, Wanted]:
    """The column for each keyword. One that looks like a number is that number if absent."""
    kinds = COLUMNS | {"later": form.later}
    names = {keyword: keyword for keyword in needed(given, form)} | given
    wanted = {}
    for keyword, name in names.items():
        if keyword in kinds:
            is_number = keyword in COLUMN_OR_NUMBER and _as_number(name) is not None
            wanted[keyword] = Wanted(name, kinds[keyword], optional=is_number)
    if form is LIFTS:
        wanted.setdefault("arm", Wanted("arm", "label", optional="control" not in given))
    if "later" in given and form is not OBSERVATIONS and form.size_next not in given:
        # A score means little without the later period's own precision.
        wanted[form.size_next] = Wanted(form.size_next, kinds[form.size_next], optional=True)
    return wanted


def read(
    file: str,
    options: Options,
    wanted: dict[str, Wanted],
    described: list[Wanted],
    given: dict[str, Any],
) -> Table:
    try:
        table = read_table(
            file,
            [*wanted.values(), *described],
            sheet=options.sheet,
            encoding=options.encoding,
            decimal=options.decimal,
            blanks=options.blank,
        )
    except NoSuchColumn as error:
        if error.name in options.levels and _as_number(error.name.rstrip("%")) is not None:
            raise InputError(f"there is no column {error.name!r}. {LEVEL_OR_LEVELS}") from None
        keyword = next((key for key, own in wanted.items() if own.name == error.name), None)
        if keyword is None or keyword in given:
            raise
        others = OTHER_WAYS.get(error.name, "")
        raise InputError(f"{error}. Name the column with {spelled(keyword)}{others}.") from None
    return replace(table, exact_text=options.exact_text)


def _as_number(text: str) -> float | None:
    try:
        return int(text) if text.isdecimal() and len(text) < 16 else float(text)
    except ValueError:
        return None


def first_column_if_free(table: Table, distinct: bool) -> str | None:
    """Tables nearly always start with their names. One with levels may start with another level."""
    first = table.frame.collect_schema().names()[0]
    if distinct and table.frame.select(pl.nth(0).is_duplicated().any()).collect().item():
        return None
    return None if first in table.names.values() else first
