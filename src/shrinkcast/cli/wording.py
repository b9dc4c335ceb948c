"""The library's messages in the command's terms: options for keywords, and lines for rows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields

from shrinkcast.cli.options import Options, spelled
from shrinkcast.errors import Fault, InputError
from shrinkcast.files.table import Table

OPTIONS = {field.name: spelled(field.name) for field in fields(Options)} | {
    "covariates": "--covariate",
    "later": "--later",
    "later_is": "--later-is",
}
FUNCTIONS = {
    "shrink_rates": "--successes with --trials",
    "shrink_counts": "--events with --exposure",
    "shrink_means": "--value with --unit",
}
PHRASES = {
    "level (column": "--levels (column",
    "cov and pooled_df": "--pooled-df",
    "se, or low and high, or margin": "--se, or --low and --high, or --margin",
    "as control= (--control), or None for": "with --control, or leave out --arm for",
    "with period:": "with --period:",
    "leave out period": "leave out --period",
    "fit.forecast": "shrinkcast forecast",
}
KEYWORD = "|".join(sorted(OPTIONS, key=len, reverse=True))
# Most keywords are also plain words, so each must be marked as code, or be the subject.
TERM = re.compile(
    rf"""(?P<quoted>(?<!\w)(?:'.*?'|".*?")(?!\w))
    | `?(?:sc\.)?(?P<function>{"|".join(FUNCTIONS)})`?
    | `?\bprior=(?:sc\.)?(?:priors\.)?(?P<prior>\w+\([^()]*\))`?
    | `?\b(?P<switch>{KEYWORD})=(?P<setting>True|False)`?
    | \bsuppressed=\((?P<ends>\d+,\ \d+)\)
    | (?P<aside>\ \(--[^)]*\))
    | (?P<phrase>{"|".join(map(re.escape, PHRASES))})
    | `(?P<code>{KEYWORD})=?`
    | \b(?P<joined>[a-z]+_(?:next|df|trend|is|correlation)\b|(?:levels|period|metric)(?==))=?
    | (?P<listed>(?:levels,\ period|(?<=`by`)\ or\ (?:period|metric))(?:\ (?:and|or)\ metric)?)
    | (?:^|\b(?=\w+\ \(column\ ))(?P<subject>{KEYWORD})(?=\ \(column|\ must|\ is\ |\ needs)""",
    re.VERBOSE,
)
NAMED_ROWS = re.compile(
    r"(?:(?<=\d row \()|(?<=\d rows \())row(?P<s>s?) (?P<first>\d+(?:, \d+)*)(?P<rest>[^)]*)"
)


def with_options(message: str) -> str:
    """Name options where a message names keywords. Quoted text is the user's, and is kept.

    >>> with_options("se (column 'se_next') is zero. Give se_next, or stabilize=True.")
    "--se (column 'se_next') is zero. Give --se-next, or --stabilize."
    """
    return TERM.sub(_as_option, message)


def with_lines(message: str, table: Table | None) -> str:
    """Name the file's lines where a note names rows. Without a file, they are the fit's own."""

    def renamed(rows: re.Match[str]) -> str:
        if table is None:
            return f"{rows[0]} of the fitted table"
        lines = table.lines([int(row) - 1 for row in rows["first"].split(", ")])
        return f"{table.grid.line_word}{rows['s']} {', '.join(map(str, lines))}{rows['rest']}"

    return NAMED_ROWS.sub(renamed, message)


def _as_option(term: re.Match[str]) -> str:
    if term["aside"]:  # It names the options for the words before it, which now do so themselves.
        return ""
    if term["ends"]:
        return f"--suppressed {term['ends'].replace(',', '')}"
    if term["phrase"]:
        return PHRASES[term["phrase"]]
    if term["listed"]:
        return re.sub("levels|period|metric", r"--\g<0>", term["listed"])
    if term["function"]:
        return FUNCTIONS[term["function"]]
    if term["prior"]:
        return f'--prior "{term["prior"]}"'
    if term["setting"] == "False":
        return spelled(f"no_{term['switch']}")
    keyword = term["switch"] or term["code"] or term["joined"] or term["subject"]
    return OPTIONS.get(keyword, term[0])


@contextmanager
def reworded(table: Table | None = None) -> Iterator[None]:
    """Reword the errors of library calls, on this file if there is one."""
    try:
        yield
    except InputError as error:
        cause = error.args[0]
        if table and isinstance(cause, Fault):
            cause = cause.sentence(table.grid.line_word, table.lines(cause.rows))
        raise InputError(with_options(str(cause))) from None
