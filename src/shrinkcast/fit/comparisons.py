"""From a table of the arms of A/B tests to one with a row for each arm that is not a control."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from shrinkcast.distributions.counts.families import BINOMIAL
from shrinkcast.errors import Fault, InputError, counted
from shrinkcast.fit.censored_counts import Censoring
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.counts import ReadCounts
from shrinkcast.fit.inputs import Columns
from shrinkcast.fit.observations import number_units, underscored
from shrinkcast.fit.sources import (
    ArraySource,
    HeldSource,
    InMemorySource,
    PartOfHeld,
    Source,
    chunk_of,
    held,
    with_results,
)
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups

COUNTS = ("successes", "trials", "trials_next")


class Comparisons(NamedTuple):
    """Each arm beside its control."""

    source: Source
    columns: Columns
    pairs: Ints
    """(2, rows): the places of the arm and of its control in the user's table."""
    notes: list[str]


def counts_of(chunk: Chunk, columns: dict[str, Column], keywords: tuple[str, ...]) -> Floats:
    """(3, rows): checked successes, trials and next trials. A blank is 0 out of 0."""
    chunk.numbers(columns[keywords[0]])  # This refuses a range, such as "<10".
    one_group = Groups(np.zeros(chunk.size, dtype=np.intp), 1)
    rows = ReadCounts(BINOMIAL, keywords, Censoring(), exact_only=True)(
        chunk, columns, one_group, np.empty((0, chunk.size)), 0
    )
    return np.array([rows.count, rows.size * rows.measured, rows.size_next])


def compare(source: Source, columns: Columns, control: Any) -> Comparisons:
    source = held(source)  # A test's rows may be in different chunks.
    chunk, given = source.whole(), columns.values
    counts = counts_of(chunk, given, COUNTS)
    labels = [given[role] for role in ("test", "arm") if role in given]
    for column in labels:
        chunk.refuse(column, chunk.unlabelled(column), "is blank", "Every row needs its name.")
    test = given.get("test", Column("test", "test", np.array(0)))
    tests, first = number_units(chunk, [test, *columns.by])
    successes = given["successes"].values
    if "arm" not in given and successes is not None and not successes.ndim and np.isnan(successes):
        pairs = np.tile(np.arange(chunk.size), (2, 1))  # These are unseen arms, with no controls.
    else:
        controls = _controls(chunk, test, given.get("arm"), control, tests, first)
        arms = np.delete(np.arange(chunk.size), controls)
        pairs = np.array([arms, controls[tests.code[arms]]])
    if not (arms := pairs[0]).size:
        raise InputError("every row is a control, so there is no lift to estimate")

    def of_arms(column: Column) -> Column:
        whole = column.values is None or not column.values.ndim
        return column if whole else replace(column, values=column.values[arms])  # type: ignore[index]

    with np.errstate(divide="ignore", invalid="ignore"):
        lift = np.divide(*(counts[0] / counts[1])[pairs]) - 1
    name, lift = underscored("raw_lift", source.names), np.where(np.isinf(lift), np.nan, lift)
    table: Source
    if isinstance(source, ArraySource):
        index = None if source.index is None else source.index[arms]
        kept = [*map(of_arms, source.columns), Column("lift", name, lift)]
        table = ArraySource(kept, arms.size, index)
    else:
        whole = chunk_of(with_results(chunk.frame[arms], {name: lift}))
        table = InMemorySource(whole, [*source.names, name])
        table = PartOfHeld(source, arms, whole) if isinstance(source, HeldSource) else table
    hidden = {"test": tests.code[arms]} | {
        f"{role} of {side}": values[rows]
        for role, values in zip(COUNTS, counts, strict=True)
        for side, rows in zip(("arm", "control"), pairs, strict=True)
    }
    values = {"lift": Column("lift", name, lift)} | {k: Column(k, k, v) for k, v in hidden.items()}
    parts = [
        np.array(list(map(str, found)), dtype=object)[code[arms]]
        for found, code in map(chunk.labels, labels)
    ]
    unit = Column("unit", "arm", parts[0] + ": " + parts[1]) if len(parts) == 2 else None
    described = Columns(
        values, list(map(of_arms, columns.covariates)), list(map(of_arms, columns.by)), unit
    )
    alone = tests.count - np.unique(tests.code[arms]).size
    notes = [f"{counted(alone, 'test')} had only a control, and so no lift."] * bool(alone)
    empty = int(np.sum(tests.sum(counts[0]) == 0))
    notes += [
        f"{counted(empty, 'test')} had no successes, and so nothing to say of a lift."
    ] * bool(empty)
    return Comparisons(table, described, pairs, notes)


def _controls(
    chunk: Chunk, test: Column, arm: Column | None, control: Any, tests: Groups, first: Ints
) -> Ints:
    """The row of each test's control."""
    if arm is None:
        return first
    labels, code = chunk.labels(arm)
    _, place, copies = np.unique(tests.code * len(labels) + code, False, True, True)
    advice = "Give one row for each arm, with its counts added up, and name each row's test."
    chunk.refuse(arm, copies[place] > 1, "is repeated within a test", advice)
    if control is None:
        return first
    # The command has only text to name a control with, even where the arms are numbered.
    named = np.array([label == control or str(label) == str(control) for label in labels])
    if not named.any():
        named = np.array([str(label).casefold() == str(control).casefold() for label in labels])
    rows = np.flatnonzero(named[code])
    controls = np.full(tests.count, -1)
    controls[tests.code[rows]] = rows
    advice = (
        "Give the name of the controls as control= (--control), or None for each test's first row."
        + " The arms are "
        + ", ".join(map(repr, labels[:6]))
        + ", …" * (len(labels) > 6)
        + "."
    )
    if rows.size:
        advice = "Every test needs a control, and one in each group of by that it is in."
    chunk.refuse(test, controls[tests.code] < 0, f"has no arm named {control!r}", advice)
    if rows.size > tests.count:
        raise InputError(f"a test has two arms that are both named {control!r}")
    return controls


@contextmanager
def naming_rows(rows: Ints) -> Iterator[None]:
    """Errors in a table made of these `rows` name them by their places in the user's table."""
    try:
        yield
    except InputError as error:
        if isinstance(fault := error.args[0], Fault):
            error.args = (replace(fault, rows=rows[fault.rows].tolist()),)
        raise
