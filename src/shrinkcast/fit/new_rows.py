"""The rows given to `predict`, completed with what the fit knows of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shrinkcast.errors import InputError, counted, name_rows
from shrinkcast.fit.columns import Chunk
from shrinkcast.fit.known_units import UNKNOWN, KnownUnits, filled
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.remembered import Remembered, Usual
from shrinkcast.fit.sources import Source
from shrinkcast.numerics.arrays import Bools, Floats


class Matched(NamedTuple):
    """One chunk of new rows."""

    rows: Any
    """The new values only."""
    earlier: Any
    """Each known unit's row of the fit, and a blank row for the others; None if none is known."""
    known: Bools


@dataclass(frozen=True, eq=False)
class NewRows:
    """Reads new rows. It holds neither table, so it can be sent to wherever a chunk is."""

    reader: Reader[Any]
    known: KnownUnits | None
    """None unless both the fit and the new rows have names."""
    average: Floats | None
    """(k, groups): the fit's average covariates, if the new rows came without any."""

    @classmethod
    def of(
        cls, source: Source, reader: Reader[Any], fitted: Source, fitted_reader: Reader[Any]
    ) -> NewRows:
        known = average = None
        if (
            fitted_reader.columns.unit
            and reader.columns.unit
            and reader.knows_units
            and not isinstance(fitted, Remembered)
        ):
            known = KnownUnits(
                fitted,
                fitted_reader.columns.unit,
                fitted_reader,
                source.chunks,
                reader.columns.unit,
            )
        if reader.coding.width and not reader.columns.covariates:
            average = Usual.of(fitted, fitted_reader).covariates
        return cls(reader, known, average)

    def __call__(self, chunk: Chunk) -> Matched:
        return chunk.once(self, lambda: self._read(chunk))

    def _read(self, chunk: Chunk) -> Matched:
        reader, columns, known = self.reader, self.reader.columns, self.known
        if known and reader.grouping.width and not columns.by:
            groups = known.groups(chunk, len(reader.grouping.places))
        else:
            groups = reader.grouping(chunk, columns.by)
        place = known.locate(chunk, groups) if known else np.full(chunk.size, UNKNOWN)
        is_known, earlier = place != UNKNOWN, None
        if self.average is None:
            covariates = reader.coding(chunk, columns.covariates, needed=~is_known)
        else:
            covariates = self.average[:, groups.code]
        if known and is_known.any():
            blank = reader.blank_rows(groups, covariates, chunk.first_row)
            earlier = filled(blank, known.arrays, place)
            # A unit has one true value, and so one set of covariates: those of the fit.
            covariates = earlier.covariates
        rows = reader.make_rows(chunk, columns.values, groups, covariates, chunk.first_row)
        require_covariates(reader, rows, is_known)
        if earlier is not None:
            rows = reader.continuing(chunk, rows, earlier)
        return Matched(rows, earlier, is_known)


def require_covariates(reader: Reader[Any], rows: Any, known: Bools) -> None:
    lacking = rows.measured & ~known
    if reader.coding.width and not reader.columns.covariates and lacking.any():
        raise InputError(
            f"the fit has {counted(len(reader.coding.codings), 'covariate')}; got 0. A new unit "
            f"with a value needs them, as in {name_rows(lacking, rows.first_row + 1)}."
        )
