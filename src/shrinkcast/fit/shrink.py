"""Shrink estimates that come with standard errors."""

from functools import partial
from typing import Any

from shrinkcast.fit.default_prior import prior_or_default
from shrinkcast.fit.estimates import read_estimates
from shrinkcast.fit.own_df import moderating, with_estimated_errors
from shrinkcast.fit.reader import open_table
from shrinkcast.fit.result import Fit
from shrinkcast.priors import Prior
from shrinkcast.progress import progress


@progress("Fitting")
def shrink(
    estimate: Any,
    se: Any = None,
    *,
    se_next: Any = None,
    data: Any = None,
    unit: Any = None,
    covariates: Any = None,
    by: Any = None,
    prior: Prior | None = None,
    precision_trend: bool = False,
    df: Any = None,
) -> Fit:
    """Turn noisy estimates into better ones, with a forecast of the next measurements.

    With xᵢ ~ N(μᵢ, seᵢ²) and yᵢ ~ N(μᵢ, se_nextᵢ²), the forecast is the Bayes rule

        p(y | x) = p_U(y | x) · m(w; v_w) / m(x; v)

    of George, Liang and Xu (2003, Lemma 2), where m is the prior's marginal density and w
    pools x and y. Under the default prior its Kullback–Leibler risk is never above that of
    the naive forecast p_U = N(x, se² + se_next²).

    Args:
        estimate: The estimates, or the name of their column. A blank is an unseen unit.
        se: Their standard errors: values, a column, or one number.
        se_next: The standard errors of the next measurements. The default is `se`.
        data: A pandas, Polars, Arrow or Dask table, or a Polars LazyFrame.
        unit: The units' names, for plots and reports.
        covariates: Columns, or a p × k array, that the centre may depend on. Text is categories.
        by: A column or columns whose groups are fitted separately.
        prior: One of `shrinkcast.priors`.
        precision_trend: Let the centre move with log se. Not for an se that depends on x.
        df: The degrees of freedom of each se, if each was estimated apart. The standard errors
            are then shrunk toward each other first, as in `shrink_means`.

    >>> fit = shrink([-1.0, 0.2, 0.9, 2.5, 4.0, 1.1], [1, 0.5, 1, 2, 1, 0.7])
    >>> fit.guarantee.holds, bool(fit.posterior.mean().max() < 4)
    (True, True)
    """
    prior = prior_or_default(prior)
    values = {"estimate": estimate, "se": se, "se_next": se_next, "df": df}
    make_rows = partial(read_estimates, precision_trend=precision_trend)
    source, reader = open_table(make_rows, data, values, covariates, by, unit)
    if df is not None and (moderated := moderating(reader, source.sheets)):
        model = prior.learn(source.sheets.map(moderated))
        return Fit(source, moderated, with_estimated_errors(model))
    return Fit(source, reader, prior.learn(source.sheets.map(reader)))
