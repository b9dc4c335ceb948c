"""Shrink estimates that come with standard errors."""

from dataclasses import replace
from typing import Any, Literal

from shrinkcast.errors import InputError
from shrinkcast.fit.default_prior import prior_or_default
from shrinkcast.fit.estimates import ReadEstimates, estimate_values, open_estimates
from shrinkcast.fit.labelling import Asked
from shrinkcast.fit.pooled_variance import check_pooled_variance, with_pooled_variance
from shrinkcast.fit.result import Fit
from shrinkcast.fit.selected import check_selected, with_selection
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.fitted import fit_prior
from shrinkcast.model.prior import Prior
from shrinkcast.model.regressors import Trend
from shrinkcast.progress import progress


@progress("Fitting")
def shrink(
    estimate: Any,
    se: Any = None,
    *,
    low: Any = None,
    high: Any = None,
    margin: Any = None,
    confidence: Any = 0.95,
    log: bool = False,
    selected: float | None = None,
    se_next: Any = None,
    data: Any = None,
    unit: Any = None,
    covariates: Any = None,
    by: Any = None,
    levels: Any = None,
    period: Any = None,
    metric: Any = None,
    error_correlation: Any = None,
    prior: Prior | None = None,
    precision_trend: bool = False,
    cov: Any = None,
    cov_next: Any = None,
    df: Any = None,
    pooled_df: float | None = None,
    variance: Literal["integrate", "plugin"] = "integrate",
) -> Fit:
    """Turn noisy estimates into better ones, with a forecast of the next measurements.

    With xᵢ ~ N(μᵢ, seᵢ²) and yᵢ ~ N(μᵢ, se_nextᵢ²), the forecast is the Bayes rule

        p(y | x) = p_U(y | x) · m(w; v_w) / m(x; v)

    of George, Liang and Xu (2003, Lemma 2), where m is the prior's marginal density and w
    pools x and y. Under the default prior the estimates are minimax: whatever the true values
    are, the table's expected squared error is no more than the raw numbers'. `fit.guarantee`
    gives the weights in that error, and says whether the forecast is proved too.

    Args:
        estimate: The estimates, or the name of their column. A blank is an unseen unit.
        se: Their standard errors: values, a column, or one number.
        low: With `high`, confidence limits in place of `se`.
        high: The upper limits.
        margin: In place of `se`, the margin of error: half the width of the interval.
        confidence: That of the limits or the margin. They are taken to be from the normal
            distribution, or from Student's t if `df` or `pooled_df` is given.
        log: The estimates and limits are ratios, and `se`, `se_next` and `cov` are of their logs.
            The logs are fitted, and the results are ratios again. A mean is then geometric.
        selected: Only rows with |estimate|/se over this, such as 1.96, were reported. Each row's
            marginal is then divided by its chance of being reported, and the prior is symmetric
            about 0. That undoes the winner's curse, but no theorem applies.
        se_next: The standard errors of the next measurements. The default is `se`.
        data: A pandas, Polars, Arrow or Dask table, or a Polars LazyFrame.
        unit: The units' names, for plots and reports.
        covariates: Columns, or a p × k array, that the centre may depend on. Text is categories.
        by: A column or columns whose groups are fitted separately.
        levels: A column or columns of labels, nested or crossed, whose rows share an effect.
        period: With `unit`, each row's period: a number or a date. A unit's past then informs it.
        metric: With `unit`, what each row measures. A unit's metrics then inform each other.
        error_correlation: With `metric`, that between the errors of one unit's metrics: a number,
            a frame labelled by metric, or a matrix in their order of first appearance.
        prior: One of `shrinkcast.priors`.
        precision_trend: Let the centre move with log se. Not for an se that depends on x.
        cov: In place of `se`, the p × p covariance of correlated estimates. The default prior
            then keeps its guard, but has normal tails apart from clear outliers.
        cov_next: That of the next measurements. The default is `cov`, or `se_next` if given.
        df: The degrees of freedom of each se, if each was estimated apart. The standard errors
            are then shrunk toward each other first, as in `shrink_means`.
        pooled_df: The degrees of freedom of one variance estimate that all the standard errors,
            the next ones too, are multiples of, as in a regression.
        variance: With `pooled_df`, whether to integrate that variance out or to plug it in.

    >>> fit = shrink([-1.0, 0.2, 0.9, 2.5, 4.0, 1.1], [1, 0.5, 1, 2, 1, 0.7])
    >>> fit.guarantee.holds, bool(fit.posterior.mean().max() < 4)
    (True, True)
    """
    limits = {"low": low, "high": high, "margin": margin, "confidence": confidence}
    values = estimate_values(log, estimate=estimate, se=se, se_next=se_next, df=df, **limits)
    check_pooled_variance(pooled_df, variance, df)
    read = ReadEstimates(bool(log), pooled_df)
    asked = Asked(levels, period, metric, error_correlation)
    errors = {"cov": cov, "cov_next": cov_next, "df": df, "pooled_df": pooled_df}
    centres = {"covariates": covariates, "precision_trend": precision_trend}
    check_selected(selected, **errors, **centres, **asked._asdict())
    prior, likelihood = prior_or_default(prior, asked), NormalLikelihood()
    if asked.anything and any(given is not None for given in (cov, cov_next, pooled_df)):
        raise InputError(
            "cov and pooled_df cannot be used with levels, period or metric. For errors that are "
            "correlated across a unit's metrics, give error_correlation."
        )
    if cov is None and cov_next is None:
        source, reader = open_estimates(read, read.log, data, values, covariates, by, unit, asked)
        if df is not None:
            from shrinkcast.fit.own_df import moderating

            if moderated := moderating(reader, source.chunks):
                reader, likelihood = moderated, NormalLikelihood("moderated")
    elif by is not None or df is not None:
        raise InputError(
            "cov cannot be used with by or df. Fit each group with its own matrix, "
            "and give pooled_df for an estimated variance."
        )
    else:
        from shrinkcast.fit.correlated import open_correlated

        prior, matrices = prior.for_correlated_errors(), {"se": cov, "se_next": cov_next}
        source, reader, likelihood = open_correlated(
            prior, read, data, values, matrices, covariates, unit
        )
    likelihood = replace(with_pooled_variance(likelihood, pooled_df, variance), ratios=read.log)
    if selected is not None:
        prior, likelihood = with_selection(selected, prior, likelihood, source, reader)
    table = source.chunks.map(reader)
    trend: Trend = "precision" if precision_trend else None
    return Fit(source, reader, fit_prior(prior, likelihood, table, trend, reader.structure))
