"""Shrink the means of units that come as raw observations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkcast.errors import InputError, counted
from shrinkcast.fit.case_mix import CaseMix
from shrinkcast.fit.coding import Coding, Grouping
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.default_prior import prior_or_default
from shrinkcast.fit.inputs import Columns, gather
from shrinkcast.fit.known_units import KnownUnits
from shrinkcast.fit.labelling import Asked
from shrinkcast.fit.moments import Moments
from shrinkcast.fit.observations import Tally
from shrinkcast.fit.reader import MakeRows, Reader
from shrinkcast.fit.result import Fit
from shrinkcast.fit.skewed.detection import Skew
from shrinkcast.fit.skewed.prior import prior_for
from shrinkcast.fit.skewed.two_part import TwoPartLikelihood
from shrinkcast.fit.sources import ArraySource, Source
from shrinkcast.fit.variances import Spreads, VariancePrior
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.fitted import fit_prior
from shrinkcast.model.prior import Prior
from shrinkcast.model.regressors import Trend
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks, InMemory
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
    levels: Any = None,
    period: Any = None,
    metric: Any = None,
    error_correlation: Any = None,
    prior: Prior | None = None,
    size_trend: bool = False,
) -> Fit:
    """Shrink each unit's mean, given one row an observation. The table has one row a unit.

    A unit with n values of variance s² has se² = (d₀ s₀² + (n − 1) s²)/(d₀ + n − 1)/n, where s₀
    and d₀ are learned from all the units (Smyth, 2004), widened for what is still uncertain.
    So two close values do not make a unit precise. The means are then shrunk as by `shrink`.

    Where the noise in the means is clearly skewed, as with revenue a visitor, values that are
    never negative are fitted in two parts: the share that are not zero, and their size on the log
    scale. Other skewed values get a pooled variance and a normal prior. A prior other than the
    default is used as it is, with a pooled variance.

    Args:
        value: The observations, or the name of their column. Blanks are left out.
        unit: The unit that each belongs to.
        n_next: How many values the forecast mean is of. The default is the unit's own n.
        data: A pandas, Polars, Arrow or Dask table, or a Polars LazyFrame.
        covariates: Columns that the centre may depend on. Those that vary within a unit adjust its
            values instead, so that units are compared at the average case mix.
        by: A column or columns whose groups are fitted separately.
        levels: A column or columns of labels, nested or crossed, whose units share an effect.
        period: Each observation's period. The table then has a row for each unit and period.
        metric: What each observation measures. The table then has a row for each unit and metric.
        error_correlation: With `metric`, that between the errors of one unit's means, as in
            `shrink`.
        prior: One of `shrinkcast.priors`.
        size_trend: Let the centre move with log n.

    >>> fit = shrink_means([3, 5, 4, 9, 7, 6, 6, 1, 4, 8], list("aaabbccdde"))
    >>> fit.table()["unit", "n", "mean"].rows()[2:]
    [('c', 2, 6.0), ('d', 2, 2.5), ('e', 1, 8.0)]
    >>> bool(fit.table()["se"].min() > 0), fit.guarantee.status
    (True, 'approximate')
    """
    asked = Asked(levels, period, metric, error_correlation)
    chosen = prior_or_default(prior, asked)
    if value is None or unit is None:
        raise InputError("value and unit are needed: give their values, or columns of data=")
    values = {"value": value, "unit": unit, "n_next": n_next}
    observations, raw = gather(data, values, covariates, by, None, *asked[:3])
    tally = observations.chunks.reduce(lambda chunk: Tally.of(chunk, raw))
    grouping = Grouping(InMemory(tally.chunk), tally.columns.by)
    case_mix = None
    if tally.varying:
        case_mix, tally = _adjusted(observations, raw, grouping, tally.varying)
    spreads = _spreads(tally, grouping)
    coding = Coding(InMemory(tally.chunk), tally.columns.covariates)
    variances = VariancePrior.learn(InMemory(spreads))
    if np.isnan(variances.sd).all():
        raise InputError(
            f"no {raw.values['unit']} has two different values"
            + (f" after the adjustment for {case_mix.names}" if case_mix else "")
            + ", so the noise cannot be estimated. If each row is already an estimate, give its "
            "standard error to shrink."
        )
    trend: Trend = "size" if size_trend else None
    is_default = chosen == prior_or_default(None)
    columns_fitted = coding.width + bool(trend)
    pooled, logged, widening = Skew.of(
        tally.moments, tally.logs, spreads.groups, columns_fitted, is_default
    )
    if pooled.any():
        variances = VariancePrior.learn(InMemory(spreads), pooled)
        variances = replace(variances, sd=variances.sd * (widening if is_default else 1))
    noise = _Noise(grouping, variances, logged, case_mix)
    source, columns, read = noise.table_of_units(tally, observations)
    notes = _notes(tally, spreads, noise, pooled, logged)
    reader = _MeansReader(read, tuple(values), columns, coding, grouping, raw, noise, notes)
    reader = reader.with_labels(source, error_correlation)
    if is_default and (pooled | logged).any():
        chosen = prior_for(pooled, logged, spreads.groups.take(tally.moments.count > 0).sizes)
    table, likelihood = source.chunks.map(reader), NormalLikelihood("moderated")
    if logged.any():
        rows = reader(source.whole())
        first = TwoPartLikelihood.of(rows, logged, trend, reader.structure)
        trial = fit_prior(chosen, first, table, trend, reader.structure)
        likelihood = first.anchored(rows, trial.posterior(rows))
    return Fit(source, reader, fit_prior(chosen, likelihood, table, trend, reader.structure))


def _adjusted(
    observations: Source, raw: Columns, grouping: Grouping, varying: frozenset[int]
) -> tuple[CaseMix, Tally]:
    """Learn the slopes in one pass, and tally the adjusted values in another."""
    within = [raw.covariates[place] for place in sorted(varying)]
    columns = replace(raw, covariates=[each for each in raw.covariates if each not in within])

    def tallied(case_mix: CaseMix) -> Tally:
        adjust = partial(case_mix.adjusted, within, partial(grouping, columns=raw.by))
        return observations.chunks.reduce(partial(Tally.of, columns=columns, adjust=adjust))

    case_mix = CaseMix.unfitted(within, Coding(observations.chunks, within), len(grouping.places))
    products = tallied(case_mix).products
    assert products is not None
    case_mix = case_mix.fitted(products)
    tally = tallied(case_mix)
    squares = tally.moments.squares * case_mix.inflation[products.group]
    return case_mix, replace(tally, moments=tally.moments._replace(squares=squares))


def _spreads(tally: Tally, grouping: Grouping) -> Spreads:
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
class _Noise:
    """What a fit learned about the noise in each group's values."""

    grouping: Grouping
    variances: VariancePrior
    logged: Bools
    """The groups whose values are amounts, with a model in two parts."""
    case_mix: CaseMix | None

    def table_of_units(self, tally: Tally, like: Source) -> tuple[Source, Columns, MakeRows[Any]]:
        """One row a unit, and what reads those rows."""
        moments, spreads = tally.moments, _spreads(tally, self.grouping)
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
        return *tally.as_table(like, added), partial(_read_means, unlisted)


def _read_means(
    unlisted: Floats,
    chunk: Chunk,
    columns: dict[str, Column],
    groups: Groups,
    covariates: Floats,
    first_row: int,
) -> _Means:
    """`unlisted` has each unit's sd, slope_se and moments, which the table does not show."""
    size, mean, se = (chunk.numbers(columns[role]) for role in ("n", "mean", "se"))
    own = unlisted[:, first_row : first_row + chunk.size]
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
class _MeansReader(Reader[Estimates]):
    """Reads the table of units, and makes one from new observations."""

    raw: Columns
    noise: _Noise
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
        known = KnownUnits(fitted, self.columns.unit, self, new, columns.unit)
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


def _notes(
    tally: Tally, spreads: Spreads, noise: _Noise, pooled: Bools, logged: Bools
) -> list[str]:
    lost = np.isnan(noise.variances.sd)[spreads.groups.code]
    pooled, logged = pooled[spreads.groups.code], logged[spreads.groups.code]
    borrowed = int(
        np.sum((tally.moments.count > 0) & ~spreads.informative & ~lost & ~pooled & ~logged)
    )
    notes = {
        f"{counted(tally.blank, 'blank value')} took no part in the means.": tally.blank,
        f"{counted(borrowed, 'unit')} with one value, or identical values, borrowed the "
        "variance of the others.": borrowed,
        f"The values are skewed, so {counted(int(pooled.sum()), 'unit')} got a pooled variance: "
        "a unit's own is low when its mean is, and would bias the estimates.": pooled.any(),
        "The values are skewed, or their noise grows with their mean, so "
        f"{counted(int(logged.sum()), 'unit')} got a model in two parts: the share of values that "
        "are not zero, and the size of those on the log scale.": logged.any(),
        f"{counted(int(lost.sum()), 'unit')} got no result: no unit in the group has two different "
        "values, so its noise cannot be estimated.": lost.any(),
    }
    adjusted = []
    if noise.case_mix and tally.products:
        adjusted = noise.case_mix.notes(tally.products, noise.variances.moderated_sd(spreads))
    return [*adjusted, *(note for note, applies in notes.items() if applies)]
