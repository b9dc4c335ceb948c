"""What new rows take from the fitted table, and what a saved prior has in that table's place."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from shrinkcast.fit.inputs import Columns
from shrinkcast.fit.parameters.table import Parameters
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.sources import ArraySource, Source
from shrinkcast.model.rows import Rows
from shrinkcast.model.structure.labels import PERIOD, UNIT
from shrinkcast.numerics.arrays import Floats


class Usual(NamedTuple):
    """The covariates of a new unit that comes without any."""

    covariates: Floats
    """(k, groups): the measured rows' averages."""
    period: float
    """The average period, which is when those hold."""
    slopes: Floats
    """Each one's change in a period, if that is the same for every unit, as with an age."""

    @classmethod
    def of(cls, source: Source, reader: Reader[Any]) -> Usual:
        if isinstance(source, Remembered):
            return source.usual
        count, *sums = source.chunks.map(reader).reduce(_covariate_sums)
        average = np.reshape(sums, (-1, count.size)) / np.maximum(count, 1)
        if reader.labelling is None:
            return cls(average, 0.0, np.zeros(len(average)))
        rows = reader(source.whole())
        return cls(average, float(np.mean(rows.labels[PERIOD])), _steady_slopes(rows))


class Remembered(ArraySource):
    """A table with no values: the latest rows of each unit, where there are periods.

    Otherwise it is one blank row with no name.
    """

    def __init__(
        self,
        columns: Columns,
        reader: Reader[Any],
        latest: Rows,
        usual: Usual,
        parameters: Parameters,
        effects: list[dict[str, Any]],
    ) -> None:
        """In `latest`, an estimate of 0 only marks a row that was measured."""
        super().__init__([*filter(None, [columns.unit]), *columns.by], latest.se.size, None)
        self.labels = columns
        """The fit's columns, with this table's values in those of the units and the groups."""
        self.latest, self.usual, self.parameters = latest, usual, parameters
        self.effects = effects
        """The levels' tables, as the file has them."""
        self.chunk.once(reader, lambda: replace(latest, estimate=np.full(latest.se.size, np.nan)))


def _covariate_sums(rows: Rows) -> Floats:
    """(1 + k, groups): the number of measured rows, and the sums of their covariates."""
    terms = np.vstack([np.ones(rows.se.size), rows.covariates]) * rows.measured
    return np.array([rows.groups.sum(term) for term in terms])


def _steady_slopes(fitted: Any) -> Floats:
    order = np.lexsort(fitted.labels[[PERIOD, UNIT]])
    steps = np.diff(fitted.labels[PERIOD, order]) * (np.diff(fitted.labels[UNIT, order]) == 0)
    slopes = np.diff(fitted.covariates[:, order])[:, steps > 0] / steps[steps > 0]
    if not slopes.size:
        return np.zeros(len(slopes))
    # Months and years differ in length, so a count of days is only nearly steady.
    usual = np.median(slopes, axis=1)
    return np.where(np.ptp(slopes, axis=1) <= 0.15 * np.abs(usual), usual, 0)
