"""Shrink rates that come as counts: successes in trials, or events over an exposure."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkcast.distributions.counts.censored import ENDLESS, stand_in
from shrinkcast.distributions.counts.families import BINOMIAL, POISSON, Family
from shrinkcast.errors import InputError
from shrinkcast.fit.censored_counts import Censoring
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.default_prior import prior_or_default
from shrinkcast.fit.labelling import Asked
from shrinkcast.fit.reader import open_table
from shrinkcast.fit.result import Fit
from shrinkcast.likelihoods.count_rows import Counts
from shrinkcast.likelihoods.counts import CountLikelihood
from shrinkcast.likelihoods.stabilised import StabilisedLikelihood
from shrinkcast.model.fitted import fit_prior
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.prior import Prior
from shrinkcast.model.regressors import Trend
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import fieldwise
from shrinkcast.numerics.groups import Groups
from shrinkcast.priors.rates import RatePrior
from shrinkcast.progress import progress

LARGEST_COUNT = 1e12
EXPOSURE_RANGE = (1e-30, 1e30)


@progress("Fitting")
def shrink_rates(
    successes: Any,
    trials: Any,
    trials_next: Any = None,
    *,
    data: Any = None,
    unit: Any = None,
    covariates: Any = None,
    by: Any = None,
    levels: Any = None,
    period: Any = None,
    metric: Any = None,
    error_correlation: Any = None,
    suppressed: tuple[float, float] | None = None,
    size_trend: bool = False,
    stabilize: bool = False,
    prior: Prior | None = None,
) -> Fit:
    """Shrink proportions, and forecast each unit's next number of successes.

    The model is successesᵢ ~ Binomial(trialsᵢ, rateᵢ). The rates come from a mixture of three
    betas (a bulk, a shifted slab and a rare wide part), with the logit of the centre linear in
    the covariates, and the hyperparameters integrated out. It extends the single beta of Gelman
    et al., Bayesian Data Analysis, section 5.3, and is right for zeros, rare events and outliers.

    Args:
        successes: Whole numbers, or the name of their column. A blank is an unseen unit. A count
            may be a range, as text: "<10", "<=5", "1-9", "1 to 9" or ">100". Its likelihood is then
            the sum of those counts' probabilities. "<10" leaves out 0 if the table shows zeros.
        trials: Values, a column, or one number. A unit with no trials is unseen.
        trials_next: The trials that the forecast is for. The default is `trials`.
        data: A pandas, Polars, Arrow or Dask table, or a Polars LazyFrame.
        unit: The units' names, for plots and reports.
        covariates: Columns, or a p × k array, that the mean may depend on. Text is categories.
        by: A column or columns whose groups are fitted separately.
        levels: A column or columns of labels, nested or crossed, whose rows share an effect.
        period: With `unit`, each row's period: a number or a date. A unit's past then informs it.
        metric: With `unit`, what each row measures. A unit's metrics then inform each other.
        error_correlation: With `metric`, that between the errors of one unit's metrics: a number,
            a frame labelled by metric, or a matrix in their order of first appearance.
            It must be 0 unless `stabilize` is set.
        suppressed: The least and the greatest count that a blank, or a word such as "Suppressed"
            or "*", stands for in a row whose trials are known.
        size_trend: Let the centre move with log trials, as when better units are tried more.
        stabilize: Shrink arcsin √rate as a normal estimate instead. That has an approximate
            guarantee, but is biased when counts are small.
        prior: With `stabilize`, one of `shrinkcast.priors`, on that scale.

    >>> fit = shrink_rates([0, 3, 10, 40, 0], [5, 10, 10, 100, 0], trials_next=10)
    >>> fit.posterior.mean().round(1).tolist()
    [0.2, 0.3, 0.9, 0.4, 0.5]
    >>> fit.predictive.pmf(np.arange(11)[:, None]).sum(axis=0).round(9).tolist()
    [1.0, 1.0, 1.0, 1.0, 1.0]
    """
    values = {"successes": successes, "trials": trials, "trials_next": trials_next}
    asked = Asked(levels, period, metric, error_correlation)
    described = data, unit, covariates, by, asked
    return _fit(
        BINOMIAL, values, *described, Censoring.of(suppressed), size_trend, stabilize, prior
    )


@progress("Fitting")
def shrink_counts(
    events: Any,
    exposure: Any,
    exposure_next: Any = None,
    *,
    data: Any = None,
    unit: Any = None,
    covariates: Any = None,
    by: Any = None,
    levels: Any = None,
    period: Any = None,
    metric: Any = None,
    error_correlation: Any = None,
    suppressed: tuple[float, float] | None = None,
    size_trend: bool = False,
    stabilize: bool = False,
    prior: Prior | None = None,
) -> Fit:
    """Shrink rates of events, and forecast each unit's next number of events.

    The model is eventsᵢ ~ Poisson(exposureᵢ · rateᵢ), and the rates come from a mixture of three
    gammas, which extends the one of Clayton and Kaldor (1987). The log of the centre is linear in
    the covariates. Rates are events per unit of exposure, which need not be whole. The keywords
    are those of `shrink_rates`; `stabilize` works on √rate.

    >>> fit = shrink_counts([0, 2, 9, 14, 31], [0.5, 1.0, 3.5, 8.0, 12.0])
    >>> bool(1 < fit.posterior.mean()[0] < 2.5), fit.guarantee.status
    (True, 'none')
    >>> hidden = shrink_counts([0, "*", "*", 14, 31], [0.5, 1.0, 3.5, 8.0, 12.0], suppressed=(1, 9))
    >>> hidden.notes[0][:47]
    '2 rows gave only a range for the count (1 to 9)'
    """
    values = {"events": events, "exposure": exposure, "exposure_next": exposure_next}
    asked = Asked(levels, period, metric, error_correlation)
    described = data, unit, covariates, by, asked
    return _fit(POISSON, values, *described, Censoring.of(suppressed), size_trend, stabilize, prior)


def _fit(
    family: Family,
    values: dict[str, Any],
    data: Any,
    unit: Any,
    covariates: Any,
    by: Any,
    asked: Asked,
    censoring: Censoring,
    size_trend: bool,
    stabilize: bool,
    prior: Prior | None,
) -> Fit:
    if prior is not None and not stabilize:
        raise InputError("prior is for normal estimates: with counts it needs stabilize=True")
    read = ReadCounts(family, tuple(values), censoring, exact_only=bool(stabilize))
    source, reader = open_table(read, data, values, covariates, by, unit, asked)
    measured, censored, zeros, least = source.chunks.map(reader).reduce(
        _survey, fieldwise(np.add, np.add, np.add, min)
    )
    if censored and zeros:
        read = replace(read, censoring=replace(censoring, least_positive=min(least, ENDLESS)))
        source, reader = open_table(read, data, values, covariates, by, unit, asked)
    table = source.chunks.map(reader)
    if not measured:
        first, second, _ = values
        raise InputError(f"every row has blank {first}, or blank or zero {second}: nothing to fit")
    likelihood: Likelihood
    if stabilize:
        prior, likelihood = prior_or_default(prior, asked), StabilisedLikelihood(top=family.top)
    elif reader.structure and reader.structure.error_correlation is not None:
        raise InputError(
            "exact counts have independent errors, so error_correlation must be 0. For large "
            "counts with correlated errors, add stabilize=True."
        )
    else:
        prior, likelihood = RatePrior(family, size_trend), CountLikelihood(family, bool(censored))
    trend: Trend = "size" if size_trend else None
    return Fit(source, reader, fit_prior(prior, likelihood, table, trend, reader.structure))


def _survey(rows: Counts) -> tuple[int, int, int, float]:
    """How many rows are measured, censored and exactly zero, and the least other exact count."""
    exact = rows.count[rows.measured & ~rows.censored]
    least = float(exact.min(initial=np.inf, where=exact > 0))
    return int(rows.measured.sum()), int(rows.censored.sum()), int(np.sum(exact == 0)), least


@dataclass(frozen=True)
class ReadCounts:
    """Checks a chunk's counts. A row is an unseen unit unless it has a count and a size over 0."""

    family: Family
    keywords: tuple[str, ...]
    """Those of the counts, their sizes and the next sizes."""
    censoring: Censoring
    exact_only: bool = False

    def __call__(
        self,
        chunk: Chunk,
        columns: dict[str, Column],
        groups: Groups,
        covariates: Floats,
        first_row: int,
    ) -> Counts:
        family, (counts, sizes, following) = self.family, map(columns.get, self.keywords)
        assert counts and sizes
        read_size = _trials if family is BINOMIAL else _exposures
        size = read_size(chunk, sizes)
        low, high = self.censoring.read(chunk, counts, size > 0)
        count, bounds = _whole_numbers(chunk, counts, low), np.zeros((2, 1))
        if family is BINOMIAL:
            chunk.refuse(counts, count > size, f"is more than {sizes}", "Are the two swapped?")
        else:
            advice = "Events need some exposure; leave it blank if it is unknown."
            chunk.refuse(sizes, (size == 0) & (count > 0) & (low == high), "is zero", advice)
        size_next = np.where(size > 0, size, np.nan)
        if following:
            given = read_size(chunk, following)
            size_next = np.where(np.isnan(given), size_next, given)
        seen = (size > 0) & ~np.isnan(count)
        if (ranged := seen & (high > low)).any():
            advice = "stabilize needs exact counts, so leave it out."
            chunk.refuse(counts, ranged & self.exact_only, "is only a range", advice)
            most = family.most(size)
            # A range that holds every possible count says nothing.
            seen &= ~ranged | (low > 0) | (high < most)
            high = np.where(high > LARGEST_COUNT, ENDLESS, np.minimum(high, most))
            bounds = np.where(ranged & seen & (np.minimum(high, most) > low), [low, high], 0)
            count = np.where(bounds[1] > 0, stand_in(*bounds), count)
        count, known = np.where(seen, count, 0), np.where(seen, size, np.nan)
        # Half a count keeps the standard error of a zero positive.
        padded = (count + 0.5) / (known + 1 / family.top)
        se = np.sqrt(padded * (1 - padded / family.top) / known)
        described = groups, covariates, first_row, count / known, se, family
        return Counts(*described, count, np.nan_to_num(size), size_next, bounds=bounds)


def _trials(chunk: Chunk, column: Column) -> Floats:
    return _whole_numbers(chunk, column, chunk.numbers(column))


def _whole_numbers(chunk: Chunk, column: Column, values: Floats) -> Floats:
    chunk.refuse(column, values < 0, "is negative", "Leave the cell blank if it is unknown.")
    chunk.refuse(column, values > LARGEST_COUNT, f"is over the limit of {LARGEST_COUNT:.0e}")
    whole = np.rint(values)
    # A count that was rebuilt as rate × trials is whole only to within rounding.
    broken = np.abs(values - whole) > 1e-9 + 1e-14 * whole
    chunk.refuse(column, broken, "is not a whole number", "Give counts, not rates or percentages.")
    return whole


def _exposures(chunk: Chunk, column: Column) -> Floats:
    values, (least, most) = chunk.numbers(column), EXPOSURE_RANGE
    chunk.refuse(column, values < 0, "is negative", "Leave the cell blank if it is unknown.")
    extreme = (values > most) | ((values > 0) & (values < least))
    chunk.refuse(column, extreme, f"is outside {least:g} to {most:g}", "Use another unit.")
    return values
