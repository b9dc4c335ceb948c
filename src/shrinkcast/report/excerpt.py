"""Chosen rows of a fit, with everything that is shown about them."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from shrinkcast.distributions.base import tails
from shrinkcast.fit.answers import Answerer
from shrinkcast.fit.columns import Sheet
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.report.selection import Selection
from shrinkcast.report.text import plain

if TYPE_CHECKING:
    from shrinkcast.fit.result import Fit


@dataclass(frozen=True)
class Excerpt:
    """Each field has one entry a unit, so an excerpt can be indexed and joined as a whole."""

    row: Ints
    group: Ints
    name: NDArray[np.object_]
    estimate: Floats
    se: Floats
    se_next: Floats
    shrunk: Floats
    shrunk_sd: Floats
    next_unit: Floats
    posterior: Selection
    predictive: Selection

    def __len__(self) -> int:
        return self.row.size

    def __getitem__(self, units: Any) -> Excerpt:
        return Excerpt(*(getattr(self, field.name)[units] for field in fields(self)))

    def __add__(self, other: Excerpt) -> Excerpt:
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        joined: list[Any] = [
            np.append(a, b) if isinstance(a, np.ndarray) else a + b for a, b in pairs
        ]
        return Excerpt(*joined)

    def at(self, rows: Ints) -> Excerpt:
        """The units with these row numbers, from an excerpt in the table's order."""
        return self[np.searchsorted(self.row, rows)]

    def raw_interval(self, level: float) -> Floats:
        return self.estimate + ndtri(tails(level))[:, None] * self.se

    def true_interval(self, level: float) -> Floats:
        return self.posterior.quantiles(tails(level))

    def next_interval(self, level: float) -> Floats:
        """On the scale of the estimates."""
        return self.predictive.quantiles(tails(level)) / self.next_unit


def excerpt(fit: Fit, rows: Ints) -> Excerpt:
    """The rows with these numbers, once each and in the table's order, from one pass."""
    wanted, answerer = np.unique(rows), fit.answerer

    def of_chunk(sheet: Sheet) -> list[Excerpt]:
        here = wanted - sheet.first_row
        here = here[(here >= 0) & (here < sheet.size)]
        if not here.size:
            return []
        # Plots of different kinds ask for the same rows.
        return [sheet.once((answerer, here.tobytes()), lambda: _of_sheet(answerer, sheet, here))]

    first, *rest = fit.source.sheets.reduce(of_chunk)
    return sum(rest, first)


def _of_sheet(answerer: Answerer, sheet: Sheet, here: Ints) -> Excerpt:
    answer, unit = answerer(sheet), answerer.reader.columns.unit
    rows, row = answer.rows, here + sheet.first_row
    if unit is None:
        names = [f"row {number + 1:,}" for number in row]
    else:
        labels, code = sheet.labels(unit)
        names = [plain(labels[place]) for place in code[here]]
    return Excerpt(
        row,
        rows.groups.code[here],
        np.array(names, dtype=object),
        rows.estimate[here],
        rows.se[here],
        getattr(rows, "se_next", rows.se)[here],
        answer.posterior.mean()[here],
        answer.posterior.std()[here],
        np.broadcast_to(answer.model.next_unit(rows), sheet.size)[here],
        Selection.of(answer.posterior, here),
        Selection.of(answer.predictive, here),
    )
