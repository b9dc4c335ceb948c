"""Notes on the result of `predict`: which units were known, and why any result is blank."""

import operator
from collections.abc import Hashable
from typing import Any

import numpy as np

from shrinkcast.errors import counted
from shrinkcast.fit.columns import Chunk
from shrinkcast.fit.diagnostics.repeated_names import NameSketch
from shrinkcast.fit.diagnostics.wording import in_groups
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.labelled_rows import LabelledRows
from shrinkcast.fit.remembered import Remembered
from shrinkcast.model.structure.labels import FIRST_LEVEL
from shrinkcast.numerics.arrays import Ints
from shrinkcast.numerics.chunks import fieldwise


def predicted_notes(fitted: FittedTable) -> list[str]:
    """The notes that apply to new rows."""
    new_rows, source = fitted.chunk_model.new_rows, fitted.training[0]
    assert new_rows is not None
    labelled = isinstance(new_rows, LabelledRows)
    notes = _labelled_notes(fitted, new_rows) if labelled else _flat_notes(fitted, new_rows)
    keeps_none = isinstance(source, Remembered) and not source.latest.measured.any()
    if keeps_none and fitted.reader.columns.unit and fitted.totals.measured < fitted.totals.rows:
        notes.append(
            "A saved prior keeps its units only where there are periods, so a row with a name but "
            "no value got the prior of a new unit."
        )
    return notes


def _flat_notes(fitted: FittedTable, new_rows: Any) -> list[str]:
    chunk_model = fitted.chunk_model
    unshrunk, unit = ~fitted.model.shrunk, fitted.reader.columns.unit

    def count(chunk: Chunk) -> tuple[Ints, NameSketch]:
        part, is_known = chunk_model(chunk), new_rows(chunk).known
        groups, moved = part.rows.groups, np.zeros(chunk.size, dtype=bool)
        if new_rows.average is None and is_known.any():
            given = new_rows.reader.coding(chunk, new_rows.reader.columns.covariates, ~is_known)
            same = np.isclose(given, part.rows.covariates, rtol=1e-7, atol=0) | np.isnan(given)
            moved = ~same.all(axis=0)
        no_moments = ~np.isfinite(part.posterior.moments[1]) & ~groups.broadcast(unshrunk)
        kinds = is_known, ~is_known, moved, no_moments
        return np.array([groups.take(kind).sizes for kind in kinds]), NameSketch.of(
            chunk, unit, groups
        )

    by_group, names = fitted.source.chunks.reduce(count, fieldwise(np.add, operator.add))
    known, unknown, moved, no_moments = by_group.sum(axis=1)
    at_fault = np.flatnonzero(unshrunk & (by_group[:2].sum(axis=0) > 0))
    labels: list[Hashable] = list(fitted.reader.grouping.places)
    notes = {
        f"{counted(known, 'row')} named a unit of the fit, and got its posterior, updated by any "
        "value given here. Give only new values: one that the fit has already would count "
        "twice.": known,
        f"{counted(unknown, 'row')} had a name that the fit does not have, and got the prior of a "
        "new unit.": unknown and new_rows.known is not None,
        f"{counted(moved, 'row')} gave a known unit other covariates than it had in the fit. "
        "Those of the fit were used.": moved,
        "No covariates were given, so a new unit has the average covariates of the fit.": (
            unknown and new_rows.average is not None
        ),
        f"Nothing was shrunk{in_groups(at_fault, labels)}: the fit has too few units with values, "
        "or a flat prior. A unit with values keeps its raw estimate, and one without has no "
        "result.": at_fault.size,
        f"{counted(no_moments, 'row')} had no finite mean or sd, since so few units leave the "
        "distribution of an unseen one with heavy tails. Use the intervals.": no_moments,
    }
    repeated = names.notes(fitted.source.chunks, unit)
    return [*(note for note, applies in notes.items() if applies), *repeated]


def _labelled_notes(fitted: FittedTable, new_rows: Any) -> list[str]:
    """For a fit with levels, periods or metrics."""
    reader, (rows, earlier, known) = fitted.reader, new_rows(fitted.source.whole())
    assert reader.labelling is not None
    again = 0 if earlier is None else int((earlier.measured & rows.measured).sum())
    unknown = int((~known).sum())
    unshrunk = np.flatnonzero(~fitted.model.shrunk & (rows.groups.sizes > 0))
    notes = {
        f"{counted(again, 'row')} gave a value for a row that the fit has already, and updated it. "
        "Give only new values: one that the fit has already would count twice.": again,
        f"{counted(unknown, 'row')} had a name that the fit does not have, and got the prior of a "
        "new unit.": unknown and reader.labelling.units and reader.columns.unit,
        "No covariates were given, so a new unit has the average covariates of the fit.": (
            unknown and reader.coding.width and not reader.columns.covariates
        ),
        f"Nothing was shrunk{in_groups(unshrunk, list(reader.grouping.places))}: the fit has too "
        "few units with values. A unit with values keeps its raw estimate, and one without has no "
        "result.": unshrunk.size,
    }
    for column, codes in zip(reader.columns.levels, rows.labels[FIRST_LEVEL:], strict=False):
        new = int((codes < 0).sum())
        notes[
            f"{counted(new, 'row')} had a label of {column.name!r} that the fit does not have."
        ] = new
    return [note for note, applies in notes.items() if applies]
