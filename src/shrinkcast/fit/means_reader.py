"""The table of units that raw observations make, for a fit and for its new rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.fit.case_mix import CaseMix
from shrinkcast.fit.coding import Grouping
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.inputs import Columns, gather
from shrinkcast.fit.known_units import KnownUnits
from shrinkcast.fit.moments import Moments
from shrinkcast.fit.observations import Tally
from shrinkcast.fit.reader import MakeRows, Reader
from shrinkcast.fit.remembered import Remembered
from shrinkcast.fit.sources import ArraySource, Source
from shrinkcast.fit.variances import Spreads, VariancePrior
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks, InMemory
from shrinkcast.numerics.groups import Groups


def spreads_of(tally: Tally, grouping: Grouping) -> Spreads:
    groups = grouping(tally.chunk, tally.columns.by)
    return Spreads(groups, tally.moments.sd, np.maximum(tally.moments.count - 1, 0))


@dataclass(frozen=True, kw_only=True)
class _Means(Estimates):
    sd: Floats
    """That of one value. A unit with no values has its group's."""
    slope_se: Floats
    """The part of `se` that comes from the adjustment for the case mix."""
    moments: Floats
    """The fields of `Moments`, as are the next, for the logs of the positive values."""
    logs: Floats
    count_next: Floats


@dataclass(frozen=True)
class Noise:
    """What a fit learned about the noise in each group's values."""

    grouping: Grouping
    variances: VariancePrior
    logged: Bools
    """The groups whose values are amounts, with a model in two parts."""
    case_mix: CaseMix | None

    def table_of_units(self, tally: Tally, like: Source) -> tuple[Source, Columns, MakeRows[Any]]:
        """One row a unit, and what reads those rows."""
        moments, spreads = tally.moments, spreads_of(tally, self.grouping)
        sd, seen = self.variances.moderated_sd(spreads), moments.count > 0
        if (self.logged[spreads.groups.code] & (moments.mean < 0)).any():
            raise InputError(
                "a new unit has a negative mean, but the fit is of amounts that are never "
                "negative. Fit the old and the new values together."
            )
        count, slope_se = np.where(seen, moments.count, np.nan), np.zeros(seen.size)
        means = [Column("mean", "mean", np.where(seen, moments.mean, np.nan))]
        if self.case_mix and tally.products:
            raw = Column("raw_mean", "mean", np.where(seen, tally.products.means[-1], np.nan))
            means = [raw, replace(means[0], name="adjusted_mean")]
            slope_se = self.case_mix.slope_se(tally.products)
        added = [
            Column("n", "n", moments.count.astype(np.int64)),
            *means,
            Column("se", "se", np.hypot(sd / np.sqrt(count), slope_se)),
        ]
        unlisted = np.array([sd, slope_se, *moments, *tally.logs])
        return *tally.as_table(like, added), ReadMeans(unlisted)


@dataclass(frozen=True, eq=False)
class ReadMeans:
    unlisted: Floats | None
    """Each unit's sd, slope_se and moments, which the table does not show; None if saved."""

    def __call__(
        self,
        chunk: Chunk,
        columns: dict[str, Column],
        groups: Groups,
        covariates: Floats,
        first_row: int,
    ) -> _Means:
        size, mean, se = (chunk.numbers(columns[role]) for role in ("n", "mean", "se"))
        own = np.full((2 + 2 * len(Moments._fields), chunk.size), np.nan)
        if self.unlisted is not None:
            own = self.unlisted[:, first_row : first_row + chunk.size]
        of_none = np.array(Moments.of_each(np.array([np.nan])))
        moments, logs = (np.where(size > 0, each, of_none) for each in np.split(own[2:], 2))
        size_next = chunk.numbers(columns["n_next"]) if "n_next" in columns else np.nan
        size_next = np.where(np.isnan(size_next) & (size > 0), size, size_next)
        se_next = own[0] / np.sqrt(size_next)
        mean, size = np.where(np.isnan(se), np.nan, mean), moments[0]
        return _Means(
            groups,
            covariates,
            first_row,
            mean,
            se,
            se_next,
            size,
            sd=own[0],
            slope_se=own[1],
            moments=moments,
            logs=logs,
            count_next=size_next,
        )


@dataclass(frozen=True, eq=False)
class MeansReader(Reader[Estimates]):
    """Reads the table of units, and makes one from new observations."""

    raw: Columns
    noise: Noise
    notes_on_values: list[str]

    @property
    def notes(self) -> list[str]:
        return [*self.notes_on_values, *super().notes]

    def adjustments(self, group: int) -> dict[str, tuple[float, float]]:
        return self.noise.case_mix.terms(group) if self.noise.case_mix else {}

    def for_new_rows(
        self, fitted: Source, /, *measured: Any, **given: Any
    ) -> tuple[Source, Reader[Estimates]]:
        raw = replace(self.raw, unit=self.raw.values["unit"])
        if self.noise.case_mix and given.get("data") is not None:
            # Known units need only the covariates that adjust, and blank rows only the others.
            names = gather(given["data"], {})[0].names
            given.setdefault("covariates", [c.name for c in raw.covariates if c.name in names])
        observed = Reader(self.make_rows, self.keywords, raw, self.coding, self.grouping)
        observations, reader = observed.for_new_rows(fitted, *measured, **given)
        tally = self._tally(fitted, observations, reader.columns)
        source, columns, read = self.noise.table_of_units(tally, observations)
        if reader.columns.unit is None and given.get("data") is None:
            columns = replace(columns, unit=None)
        return source, replace(self, make_rows=read, columns=columns)

    def _tally(self, fitted: Source, observations: Source, columns: Columns) -> Tally:
        """The new units, each with a name and a group even if the call gave none."""
        if columns.unit is None and isinstance(observations, ArraySource):
            names = np.array([f"new {k + 1}" for k in range(observations.chunk.size)], dtype=object)
            unit = Column("unit", "unit", names)
            columns = replace(columns, values=columns.values | {"unit": unit})
        by_name = self.grouping.width and not columns.by and columns.unit is not None
        adjust = None
        if case_mix := self.noise.case_mix:
            given, all_fitted = columns.covariates, self.raw.covariates
            # A full set of covariates is matched by position, and a part of them by name.
            like = all_fitted if len(given) == len(all_fitted) else given
            mix = [column.name for column in case_mix.columns]
            within = [new for new, old in zip(given, like, strict=True) if old.name in mix]
            columns = replace(columns, covariates=[each for each in given if each not in within])
            group_of: Callable[[Chunk], Groups] = partial(self.grouping, columns=columns.by)
            if by_name:
                group_of = self._by_name(fitted, observations.chunks, columns)
            adjust = partial(case_mix.adjusted, within, group_of)
        tally = observations.chunks.reduce(lambda chunk: Tally.of(chunk, columns, True, adjust))
        if not by_name:
            return tally
        groups = self._by_name(fitted, InMemory(tally.chunk), tally.columns)(tally.chunk)
        by = [Column("by", name, values) for name, values in self.by_values(groups.code).items()]
        return replace(tally, columns=replace(tally.columns, by=by))

    def _by_name(
        self, fitted: Source, new: Chunks[Chunk], columns: Columns
    ) -> Callable[[Chunk], Groups]:
        """What finds the groups of known units that came without their `by` columns."""
        assert self.columns.unit and columns.unit
        unit = fitted.labels.unit if isinstance(fitted, Remembered) else self.columns.unit
        known = KnownUnits(fitted, unit or self.columns.unit, self, new, columns.unit)
        return partial(known.groups, count=len(self.grouping.places))

    def continuing(self, chunk: Chunk, rows: Any, earlier: Any) -> Estimates:
        """A known unit's old values say how noisy its new and its next ones are."""
        # Each variance is weighted by its degrees of freedom, plus one for the old one's prior.
        new_df = np.maximum(rows.size - 1, 0)
        share = new_df / np.maximum(earlier.size + new_df, 1)
        joined = np.hypot(np.sqrt(1 - share) * earlier.sd, np.sqrt(share) * rows.sd)
        sd = np.where(earlier.measured, joined, rows.sd)
        se = np.where(rows.measured, sd / np.sqrt(np.maximum(rows.size, 1)), np.nan)
        se_next, se = np.where(rows.measured, se, earlier.se_next), np.hypot(se, rows.slope_se)
        if "n_next" in self.columns.values:
            asked = sd / np.sqrt(chunk.numbers(self.columns.values["n_next"]))
            se_next = np.where(np.isnan(asked), se_next, asked)
        count_next = np.where(np.isnan(rows.count_next), earlier.count_next, rows.count_next)
        return replace(rows, se=se, se_next=se_next, sd=sd, count_next=count_next)
