"""Shrink the means of units that come as raw observations."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shrinkcast.errors import InputError, counted
from shrinkcast.fit.case_mix import CaseMix
from shrinkcast.fit.coding import Coding, Grouping
from shrinkcast.fit.default_prior import prior_or_default
from shrinkcast.fit.inputs import Columns, gather
from shrinkcast.fit.labelling import Asked
from shrinkcast.fit.means_reader import MeansReader, Noise, spreads_of
from shrinkcast.fit.observations import Tally
from shrinkcast.fit.result import Fit
from shrinkcast.fit.skewed.detection import Skew
from shrinkcast.fit.skewed.prior import prior_for
from shrinkcast.fit.skewed.two_part import TwoPartLikelihood
from shrinkcast.fit.sources import Source
from shrinkcast.fit.variances import Spreads, VariancePrior
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.fitted import fit_prior
from shrinkcast.model.prior import Prior
from shrinkcast.model.regressors import Trend
from shrinkcast.numerics.arrays import Bools
from shrinkcast.numerics.chunks import InMemory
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
    spreads = spreads_of(tally, grouping)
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
    noise = Noise(grouping, variances, logged, case_mix)
    source, columns, read = noise.table_of_units(tally, observations)
    notes = _notes(tally, spreads, noise, pooled, logged)
    reader = MeansReader(read, tuple(values), columns, coding, grouping, raw, noise, notes)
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


def _notes(tally: Tally, spreads: Spreads, noise: Noise, pooled: Bools, logged: Bools) -> list[str]:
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
