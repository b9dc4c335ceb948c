"""Shrink the means of units that come as raw observations."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkcast.errors import InputError, counted
from shrinkcast.fit.coding import Coding, Grouping
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.default_prior import prior_or_default
from shrinkcast.fit.inputs import Columns, gather
from shrinkcast.fit.known_units import KnownUnits
from shrinkcast.fit.observations import Tally
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.result import Fit
from shrinkcast.fit.skewed_noise import LINEAR_PRIOR, assess_skewness
from shrinkcast.fit.sources import ArraySource, Source
from shrinkcast.fit.variances import Spreads, VariancePrior
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.fitted import fit_prior
from shrinkcast.model.prior import Prior
from shrinkcast.model.regressors import Trend
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.numerics.groups import Groups
from shrinkcast.progress import progress


@progress("Fitting")
def shrink_means(
    value: Any,
    unit: Any,
    n_next: Any = None,
    *,
    data: Any = None,
    covariates: Any = None,
    by: Any = None,
    prior: Prior | None = None,
    size_trend: bool = False,
) -> Fit:
    """Shrink each unit's mean, given one row an observation. The table has one row a unit.

    A unit with n values of variance s² has se² = (d₀ s₀² + (n − 1) s²)/(d₀ + n − 1)/n, where s₀
    and d₀ are learned from all the units (Smyth, 2004), widened for what is still uncertain.
    So two close values do not make a unit precise. The means are then shrunk as by `shrink`.

    Where the noise in the means is clearly skewed, as with revenue a visitor, all the units get
    the pooled variance, and the default prior is `Exchangeable(guard=False)`.

    Args:
        value: The observations, or the name of their column. Blanks are left out.
        unit: The unit that each belongs to.
        n_next: How many values the forecast mean is of. The default is the unit's own n.
        data: A pandas, Polars, Arrow or Dask table, or a Polars LazyFrame.
        covariates: Columns that describe the units, and so are constant within each.
        by: A column or columns whose groups are fitted separately.
        prior: One of `shrinkcast.priors`.
        size_trend: Let the centre move with log n.

    >>> fit = shrink_means([3, 5, 4, 9, 7, 6, 6, 1, 4, 8], list("aaabbccdde"))
    >>> fit.table()["unit", "n", "mean"].rows()[2:]
    [('c', 2, 6.0), ('d', 2, 2.5), ('e', 1, 8.0)]
    >>> bool(fit.table()["se"].min() > 0), fit.guarantee.status
    (True, 'approximate')
    """
    chosen = prior_or_default(prior)
    if value is None or unit is None:
        raise InputError("value and unit are needed: give their values, or columns of data=")
    values = {"value": value, "unit": unit, "n_next": n_next}
    observations, raw = gather(data, values, covariates, by)
    tally = observations.chunks.reduce(lambda chunk: Tally.of(chunk, raw))
    grouping = Grouping(InMemory(tally.chunk), tally.columns.by)
    spreads = _spreads(tally, grouping)
    coding = Coding(InMemory(tally.chunk), tally.columns.covariates)
    noise = assess_skewness(
        tally.moments, spreads.groups, coding(tally.chunk, tally.columns.covariates)
    )
    prior = LINEAR_PRIOR if prior is None and noise.linear else chosen
    variances = VariancePrior.learn(InMemory(spreads), noise.pooled)
    if np.isnan(variances.sd).all():
        raise InputError(
            f"no {raw.values['unit']} has two different values, so the noise cannot be "
            "estimated. If each row is already an estimate, give its standard error to shrink."
        )
    source, columns = _table_of_units(tally, observations, grouping, variances)
    notes = _notes(tally, spreads, variances, noise.pooled)
    reader = _MeansReader(
        _read_means, tuple(values), columns, coding, grouping, raw, variances, notes
    )
    trend: Trend = "size" if size_trend else None
    return Fit(
        source,
        reader,
        fit_prior(prior, NormalLikelihood("moderated"), source.chunks.map(reader), trend),
    )


def _spreads(tally: Tally, grouping: Grouping) -> Spreads:
    groups = grouping(tally.chunk, tally.columns.by)
    return Spreads(groups, tally.moments.sd, np.maximum(tally.moments.count - 1, 0))


def _table_of_units(
    tally: Tally, like: Source, grouping: Grouping, variances: VariancePrior
) -> tuple[Source, Columns]:
    seen = tally.moments.count > 0
    sd = variances.moderated_sd(_spreads(tally, grouping))
    added = {
        "n": tally.moments.count.astype(np.int64),
        "mean": np.where(seen, tally.moments.mean, np.nan),
        "se": sd / np.sqrt(np.where(seen, tally.moments.count, np.nan)),
    }
    return tally.as_table(like, added)


def _read_means(
    chunk: Chunk, columns: dict[str, Column], groups: Groups, covariates: Floats, first_row: int
) -> Estimates:
    size, mean, se = (chunk.numbers(columns[role]) for role in ("n", "mean", "se"))
    se_next = se
    if "n_next" in columns:
        size_next = chunk.numbers(columns["n_next"])
        se_next = np.where(np.isnan(size_next), se, se * np.sqrt(size / size_next))
    mean = np.where(np.isnan(se), np.nan, mean)
    return Estimates(groups, covariates, first_row, mean, se, se_next, size=np.nan_to_num(size))


@dataclass(frozen=True, eq=False)
class _MeansReader(Reader[Estimates]):
    """Reads the table of units, and makes one from new observations."""

    raw: Columns
    variances: VariancePrior
    notes_on_values: list[str]

    @property
    def notes(self) -> list[str]:
        return [*self.notes_on_values, *super().notes]

    def for_new_rows(
        self, fitted: Source, /, *measured: Any, **given: Any
    ) -> tuple[Source, Reader[Estimates]]:
        raw = replace(self.raw, unit=self.raw.values["unit"])
        observed = Reader(self.make_rows, self.keywords, raw, self.coding, self.grouping)
        observations, reader = observed.for_new_rows(fitted, *measured, **given)
        tally = self._tally(fitted, observations, reader.columns)
        source, columns = _table_of_units(tally, observations, self.grouping, self.variances)
        named = reader.columns.unit is not None or given.get("data") is not None
        return source, replace(self, columns=columns if named else replace(columns, unit=None))

    def _tally(self, fitted: Source, observations: Source, columns: Columns) -> Tally:
        """The new units, each with a name and a group even if the call gave none."""
        if columns.unit is None and isinstance(observations, ArraySource):
            names = np.array([f"new {k + 1}" for k in range(observations.chunk.size)], dtype=object)
            unit = Column("unit", "unit", names)
            columns = replace(columns, values=columns.values | {"unit": unit})
        tally = observations.chunks.reduce(lambda chunk: Tally.of(chunk, columns))
        if not self.grouping.width or columns.by or columns.unit is None:
            return tally
        assert self.columns.unit and tally.columns.unit
        new = InMemory(tally.chunk)
        known = KnownUnits(fitted, self.columns.unit, self, new, tally.columns.unit)
        groups = known.groups(tally.chunk, len(self.grouping.places))
        by = [Column("by", name, values) for name, values in self.by_values(groups.code).items()]
        return replace(tally, columns=replace(tally.columns, by=by))

    def continuing(self, chunk: Chunk, rows: Any, earlier: Any) -> Estimates:
        """A known unit's old values say how noisy its new and its next ones are."""
        old_sd, new_sd = (part.se * np.sqrt(part.size) for part in (earlier, rows))
        # Each variance is weighted by its degrees of freedom, plus one for the old one's prior.
        new_df = np.maximum(rows.size - 1, 0)
        share = new_df / np.maximum(earlier.size + new_df, 1)
        sd = np.hypot(np.sqrt(1 - share) * old_sd, np.sqrt(share) * np.nan_to_num(new_sd))
        sd = np.where(earlier.measured, sd, new_sd)
        se = np.where(rows.measured, sd / np.sqrt(np.maximum(rows.size, 1)), np.nan)
        se_next = np.where(rows.measured, se, earlier.se_next)
        if "n_next" in self.columns.values:
            asked = sd / np.sqrt(chunk.numbers(self.columns.values["n_next"]))
            se_next = np.where(np.isnan(asked), se_next, asked)
        return replace(rows, se=se, se_next=se_next)


def _notes(tally: Tally, spreads: Spreads, variances: VariancePrior, skewed: Bools) -> list[str]:
    lost = np.isnan(variances.sd)[spreads.groups.code]
    pooled = skewed[spreads.groups.code]
    borrowed = int(np.sum((tally.moments.count > 0) & ~spreads.informative & ~lost & ~pooled))
    notes = {
        f"{counted(tally.blank, 'blank value')} took no part in the means.": tally.blank,
        f"{counted(borrowed, 'unit')} with one value, or identical values, borrowed the "
        "variance of the others.": borrowed,
        f"The values are skewed, so {counted(int(pooled.sum()), 'unit')} got a pooled variance: "
        "a unit's own is low when its mean is, and would bias the estimates.": pooled.any(),
        f"{counted(int(lost.sum()), 'unit')} got no result: no unit in the group has two different "
        "values, so its noise cannot be estimated.": lost.any(),
    }
    return [note for note, applies in notes.items() if applies]
