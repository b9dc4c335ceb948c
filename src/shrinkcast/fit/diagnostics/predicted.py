"""Notes on the result of `predict`: which units were known, and why any result is blank."""

import operator

import numpy as np

from shrinkcast.errors import counted
from shrinkcast.fit.columns import Chunk
from shrinkcast.fit.diagnostics.repeated_names import NameSketch
from shrinkcast.fit.diagnostics.wording import in_groups
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.remembered import Remembered
from shrinkcast.model.structure.labels import FIRST_LEVEL
from shrinkcast.numerics.arrays import Ints
from shrinkcast.numerics.chunks import fieldwise

TWICE = "Give only new values: one that the fit has already would count twice."


def predicted_notes(fitted: FittedTable) -> list[str]:
    """The notes that apply to new rows."""
    new_rows, reader = fitted.chunk_model.new_rows, fitted.reader
    assert new_rows is not None
    unshrunk, unit, labelling = ~fitted.model.shrunk, reader.columns.unit, reader.labelling
    averaged = reader.coding.width and not reader.columns.covariates

    def count(chunk: Chunk) -> Ints:
        part, is_known = fitted.chunk_model(chunk), new_rows(chunk).known
        groups, moved = part.rows.groups, np.zeros(chunk.size, dtype=bool)
        again = moved if part.earlier is None else part.earlier.measured & part.rows.measured
        if not (labelling or averaged) and is_known.any():
            given = reader.coding(chunk, reader.columns.covariates, ~is_known)
            same = np.isclose(given, part.rows.covariates, rtol=1e-7, atol=0) | np.isnan(given)
            moved = ~same.all(axis=0)
        no_moments = ~np.isfinite(part.posterior.moments[1]) & ~groups.broadcast(unshrunk)
        kinds = [is_known, ~is_known, again, moved, no_moments]
        kinds += [*(part.rows.labels[FIRST_LEVEL:] < 0)] if labelling else []
        return np.array([groups.take(kind).sizes for kind in kinds])

    def survey(chunk: Chunk) -> tuple[Ints, NameSketch]:
        groups = new_rows(chunk).rows.groups
        return count(chunk), NameSketch.of(chunk, None if labelling else unit, groups)

    by_group, names = fitted.source.chunks.reduce(survey, fieldwise(np.add, operator.add))
    known, unknown, again, moved, no_moments, *new_labels = by_group.sum(axis=1)
    at_fault = np.flatnonzero(unshrunk & (by_group[:2].sum(axis=0) > 0))
    has_names = unit and labelling.units if labelling else getattr(new_rows, "known", None)
    notes = {
        f"{counted(known, 'row')} named a unit of the fit, and got its posterior, updated by any "
        f"value given here. {TWICE}": known and not labelling,
        f"{counted(again, 'row')} gave a value for a row that the fit has already, and updated it. "
        f"{TWICE}": again and labelling,
        f"{counted(unknown, 'row')} had a name that the fit does not have, and got the prior of a "
        "new unit.": unknown and has_names,
        f"{counted(moved, 'row')} gave a known unit other covariates than it had in the fit. "
        "Those of the fit were used.": moved,
        "No covariates were given, so a new unit has the average covariates of the fit.": (
            unknown and averaged
        ),
        f"Nothing was shrunk{in_groups(at_fault, list(reader.grouping.places))}: the fit has too "
        "few units with values, or a flat prior. A unit with values keeps its raw estimate, and "
        "one without has no result.": at_fault.size,
        f"{counted(no_moments, 'row')} had no finite mean or sd, since so few units leave the "
        "distribution of an unseen one with heavy tails. Use the intervals.": no_moments,
        **{
            f"{counted(new, 'row')} had a label of {column.name!r} that the fit does not have.": new
            for column, new in zip(reader.columns.levels, new_labels, strict=False)
        },
    }
    repeated = [] if labelling else names.notes(fitted.source.chunks, unit)
    return [
        *(note for note, applies in notes.items() if applies),
        *_forgotten_units(fitted),
        *repeated,
        *_absent_column(fitted),
    ]


def _absent_column(fitted: FittedTable) -> list[str]:
    """A table with sizes but no values is forecast, though its column may only be misnamed."""
    reader = fitted.training[1]
    had, has = reader.given_columns.values, fitted.reader.given_columns.values
    value, size = reader.keywords[:2]
    if size == "unit" or not all(role in own for role in (value, size) for own in (had, has)):
        return []
    absent = had[value].values is None and had[value].name not in fitted.source.names
    if not absent or has[size].values is not None or fitted.totals.measured:
        return []
    return [f"The table has no column {had[value].name!r}, so no row was taken as measured."]


def _forgotten_units(fitted: FittedTable) -> list[str]:
    source, reader = fitted.training
    if not (isinstance(source, Remembered) and fitted.reader.columns.unit):
        return []
    without = np.flatnonzero(source.latest.groups.take(source.latest.measured).sizes == 0)
    if 0 < without.size < len(reader.grouping.places):
        return [
            f"The saved prior keeps no units{in_groups(without, list(reader.grouping.places))}, "
            "for lack of periods to learn from. A forecast leaves those out, and a row with one "
            "of their names is taken as a new unit."
        ]
    if without.size and fitted.totals.measured < fitted.totals.rows:
        return [
            "A saved prior keeps its units only where there are periods, so a row with a name but "
            "no value got the prior of a new unit."
        ]
    return []
