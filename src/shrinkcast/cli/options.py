"""The options that the commands for tables share. Each is named for the keyword that it sets."""

from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

ESTIMATES = Group.create_ordered("Estimates with standard errors")
RATES = Group.create_ordered("Or rates")
LIFTS = Group.create_ordered("Or the arms of A/B tests, with --successes and --trials")
COUNTS = Group.create_ordered("Or counts")
OBSERVATIONS = Group.create_ordered("Or raw observations")
LATER = Group.create_ordered("The later period")
MODEL = Group.create_ordered("Model")
STRUCTURE = Group.create_ordered("How the rows are related")
PICKS = Group.create_ordered("Whom to pick, in a column named selected")
OUTPUT = Group.create_ordered("Output")
READING = Group.create_ordered("Reading the file")

LEVEL_OR_LEVELS = (
    "--level is the probability of each interval, such as 0.9, and --levels names a column of "
    "labels, such as schools."
)

FILE = Parameter(
    help="A text table, Excel or Parquet; - is standard input.", allow_leading_hyphen=True
)


def option(group: Group, metavar: str, help: str, **more: Any) -> Parameter:
    return Parameter(group=group, metavar=metavar, help=help, **more)


def flag(group: Group, help: str, **more: Any) -> Parameter:
    return Parameter(group=group, help=help, show_default=False, **more)


def repeated(group: Group, help: str) -> Parameter:
    return option(group, "COL", f"{help} May be repeated.", negative="", show_default=False)


Text = str | None
Save = Annotated[Text, option(OUTPUT, "FILE", "Write what was learned as .json, for predict.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RowOptions:
    # Those that describe the rows and the output. A saved prior needs no others.
    estimate: Annotated[Text, option(ESTIMATES, "COL", "The estimates. Default: estimate.")] = None
    se: Annotated[Text, option(ESTIMATES, "COL|N", "Their standard errors. Default: se.")] = None
    low: Annotated[Text, option(ESTIMATES, "COL", "Or their lower confidence limits,")] = None
    high: Annotated[Text, option(ESTIMATES, "COL", "and their upper ones.")] = None
    margin: Annotated[Text, option(ESTIMATES, "COL|N", "Or their margins of error.")] = None
    confidence: Annotated[
        Text, option(ESTIMATES, "COL|P", "Of the limits or margins. Default: 0.95.")
    ] = None
    se_next: Annotated[Text, option(ESTIMATES, "COL|N", "The se of the next measurements.")] = None
    df: Annotated[Text, option(ESTIMATES, "COL|N", "Each se's own degrees of freedom.")] = None
    successes: Annotated[Text, option(RATES, "COL", "Such as clicks.")] = None
    trials: Annotated[Text, option(RATES, "COL|N", "Such as views.")] = None
    trials_next: Annotated[Text, option(RATES, "COL|N", "The trials next time.")] = None

    test: Annotated[Text, option(LIFTS, "COL", "The test that a row belongs to.")] = None
    arm: Annotated[Text, option(LIFTS, "COL", "Without it, each test's control is first.")] = None
    control: Annotated[Text, option(LIFTS, "TEXT", "The control arm. Default: control.")] = None

    events: Annotated[Text, option(COUNTS, "COL", "Such as accidents.")] = None
    exposure: Annotated[Text, option(COUNTS, "COL|N", "Such as miles driven.")] = None
    exposure_next: Annotated[Text, option(COUNTS, "COL|N", "The exposure next time.")] = None
    value: Annotated[Text, option(OBSERVATIONS, "COL", "One a row. Needs --unit.")] = None
    n_next: Annotated[Text, option(OBSERVATIONS, "COL|N", "A unit's number next time.")] = None

    unit: Annotated[Text, option(MODEL, "COL", "The units' names.")] = None
    covariate: Annotated[tuple[str, ...], repeated(MODEL, "The centre may depend on it.")] = ()
    by: Annotated[tuple[str, ...], repeated(MODEL, "Fit each of its groups apart.")] = ()
    levels: Annotated[
        tuple[str, ...], repeated(STRUCTURE, "Rows with the same label share an effect.")
    ] = ()
    period: Annotated[Text, option(STRUCTURE, "COL", "Numbers or dates. Needs --unit.")] = None
    metric: Annotated[Text, option(STRUCTURE, "COL", "What a row measures. Needs --unit.")] = None
    above: Annotated[float | None, option(PICKS, "N", "Pick true values over this.")] = None
    below: Annotated[float | None, option(PICKS, "N", "Or pick those under this.")] = None
    fdr: Annotated[float | None, option(PICKS, "P", "The share of false picks. Default: 0.1.")] = (
        None
    )

    level: Annotated[float, option(OUTPUT, "P", "The probability of each interval.")] = 0.95
    output: Annotated[
        str,
        option(
            OUTPUT,
            "FILE",
            "Write the table as .csv, .tsv, .xlsx or .parquet.",
            alias="-o",
            show_default=False,
            allow_leading_hyphen=True,
        ),
    ] = "-"
    report: Annotated[Text, option(OUTPUT, "FILE", "Write a one-page report as .html.")] = None
    title: Annotated[Text, option(OUTPUT, "TEXT", "The heading of the report.")] = None
    exact_text: Annotated[
        bool, flag(OUTPUT, "In CSV, put no ' before text that looks like a formula.", negative="")
    ] = False

    sheet: Annotated[Text, option(READING, "NAME", "The sheet of a workbook.")] = None
    encoding: Annotated[Text, option(READING, "NAME", "Such as shift-jis, if needed.")] = None
    decimal: Annotated[Text, option(READING, "MARK", ", or . to settle what 1,234 is.")] = None
    blank: Annotated[
        tuple[str, ...],
        option(
            READING,
            "TEXT",
            "A cell that means there is no value. May be repeated.",
            negative="",
            show_default=False,
            allow_leading_hyphen=True,
            json_list=False,
        ),
    ] = ()


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options(RowOptions):
    log: Annotated[
        bool | None, flag(ESTIMATES, "They are ratios, and any se is of the log.", negative="")
    ] = None
    selected: Annotated[
        float | None, option(ESTIMATES, "Z", "Only rows with |estimate|/se over Z were reported.")
    ] = None
    pooled_df: Annotated[
        float | None, option(ESTIMATES, "N", "Those of one variance behind every se.")
    ] = None
    variance: Annotated[
        Text, option(ESTIMATES, "HOW", "With --pooled-df: integrate (the default) or plugin.")
    ] = None
    suppressed: Annotated[
        tuple[int, int] | None,
        option(COUNTS, "MIN MAX", "What blank or hidden events or successes may be.", negative=""),
    ] = None
    prior: Annotated[
        Text,
        option(
            MODEL,
            "NAME",
            "adaptive (the default), exchangeable, harmonic, uniform, or one with arguments, "
            'such as "normal(0, 0.01)" or "adaptive(guarantee=\'forecasts\')".',
        ),
    ] = None
    precision_trend: Annotated[
        bool | None, flag(MODEL, "With --se: let the centre move with log se.", negative="")
    ] = None
    size_trend: Annotated[bool | None, flag(MODEL, "Without --se: let it move with log size.")] = (
        None
    )
    stabilize: Annotated[
        bool | None, flag(MODEL, "Fit rates or counts on a scale with normal errors.", negative="")
    ] = None
    error_correlation: Annotated[
        Text,
        option(STRUCTURE, "N|FILE", "Of the errors of a unit's metrics: a number or a matrix."),
    ] = None


def spelled(keyword: str) -> str:
    """The option that sets a keyword.

    >>> spelled("se_next")
    '--se-next'
    """
    return "--" + keyword.replace("_", "-")
