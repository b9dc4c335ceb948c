"""Metrics: what a unit's other measurements say, with errors that may be correlated."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import shrinkcast as sc
from shrinkcast.errors import InputError

UNITS, NAMES = 150, ["revenue", "clicks", "orders"]
ERRORS = np.array([[1, 0.8, 0.3], [0.8, 1, 0.5], [0.3, 0.5, 1]])
TRUTHS = np.array([[1, -0.8, 0.7], [-0.8, 1, -0.6], [0.7, -0.6, 1]])
SCALES = np.array([1000, 1, 0.01])


def table(errors, units=UNITS):
    rng = np.random.default_rng(0)
    truth, noise = (rng.multivariate_normal([0, 0, 0], each, units) for each in (TRUTHS, errors))
    se = rng.lognormal(0, 0.4, truth.shape)
    columns = {"x": truth + se * noise, "se": se, "truth": truth}
    columns = {
        name: ((values + 5 * (name != "se")) * SCALES).ravel() for name, values in columns.items()
    }
    return pl.DataFrame({"unit": np.arange(units).repeat(3), "metric": NAMES * units} | columns)


def fit_to(data, correlation, **options):
    return sc.shrink(
        "x", "se", data=data, unit="unit", metric="metric", error_correlation=correlation, **options
    )


def oracle(data, errors):
    """The posterior means and covariances under the true prior, on the unit scale."""
    x, se = (data[name].to_numpy().reshape(-1, 3) / SCALES for name in ("x", "se"))
    gain = TRUTHS @ np.linalg.inv(TRUTHS + errors * se[:, None] * se[..., None])
    return 5 + (gain @ (x - 5)[..., None])[..., 0], TRUTHS - gain @ TRUTHS


@pytest.mark.parametrize("errors", [np.eye(3), ERRORS])
def test_a_long_table_approaches_the_oracle(errors):
    data = table(errors, 1500)
    posterior, (mean, covariance) = fit_to(data, errors).posterior, oracle(data, errors)
    sd = np.sqrt(covariance.diagonal(axis1=1, axis2=2))
    assert np.sqrt(np.mean(((posterior.mean().reshape(-1, 3) / SCALES - mean) / sd) ** 2)) < 0.17
    assert_allclose(np.median(posterior.std().reshape(-1, 3) / SCALES / sd, axis=0), 1, atol=0.12)
    total = posterior.combine(np.append(1 / SCALES, np.zeros(len(data) - 3)))
    assert total.var()[0] == pytest.approx(covariance[0].sum(), rel=0.2)


def test_the_next_errors_are_correlated_too():
    fit = fit_to(table(ERRORS), ERRORS, se_next=np.tile(30 * SCALES, UNITS))
    assert_allclose(np.corrcoef(fit.predictive.rvs(3000, 0)[:, :3].T), ERRORS, atol=0.06)
    total = fit.predictive.combine(np.append(1 / SCALES, np.zeros(3 * UNITS - 3)))
    assert total.var()[0] == pytest.approx(900 * ERRORS.sum(), rel=0.01)
    assert fit.guarantee.status == "none" and np.isnan(fit.error_saved)


def test_a_labelled_matrix_may_come_in_any_order():
    data, order = table(ERRORS), [2, 0, 1]
    expected, names = fit_to(data, ERRORS).posterior.mean(), [NAMES[k] for k in order]
    indexed = pd.DataFrame(ERRORS, NAMES, NAMES).loc[NAMES[::-1], names]
    unlabelled = pl.DataFrame(ERRORS[np.ix_(order, order)], names, orient="row")
    for frame in (indexed, pl.from_pandas(indexed.reset_index()), unlabelled):
        assert_allclose(fit_to(data, frame).posterior.mean(), expected)


def test_a_metric_that_a_unit_lacks_is_what_its_others_imply():
    data = table(np.eye(3))
    lacking = (data["metric"] == "revenue") & (data["unit"] < 60)
    blank = fit_to(data.with_columns(x=pl.when(~lacking).then("x")), 0).table().filter(lacking)
    assert np.corrcoef(blank["shrunk"], blank["truth"])[0, 1] > 0.5
    predicted = fit_to(data.filter(~lacking), 0).predict(unit=np.arange(60), metric="revenue")
    assert_allclose(predicted.posterior.mean(), blank["shrunk"], atol=0.02 * SCALES[0])


def test_ranks_are_within_a_metric():
    sums = fit_to(table(np.eye(3)), 0).table().group_by("metric").agg(pl.col("rank").mean())
    assert_allclose(sums["rank"], (UNITS + 1) / 2, rtol=1e-3)


def test_a_single_metric_is_a_flat_fit():
    data = table(np.eye(3)).filter(metric="clicks")
    fit = fit_to(data, 0.5)
    assert fit.guarantee.holds
    assert_allclose(fit.posterior.mean(), sc.shrink("x", "se", data=data).posterior.mean())


def test_levels_periods_metrics_covariates_and_by_work_together():
    rng = np.random.default_rng(1)
    unit, period, metric = np.unravel_index(np.arange(48 * 4 * 2), (48, 4, 2))
    z = rng.normal(size=unit.size)
    truth = (
        rng.normal(size=8)[unit // 6] + rng.normal(size=48)[unit] * (1 - 2 * metric) + z * metric
    )
    x = truth + rng.normal(size=unit.size)
    labels = {
        "levels": unit // 6,
        "unit": unit,
        "period": period,
        "metric": metric,
        "by": unit < 24,
    }
    fit = sc.shrink(x, 1, covariates=z, error_correlation=0, **labels)
    assert np.mean((fit.posterior.mean() - truth) ** 2) < 0.3
    coming = fit.forecast().table()
    assert len(coming) == 96 and len(fit.effects()) == 16
    assert np.mean((coming["shrunk"].to_numpy() - truth[period == 3]) ** 2) < 0.35


@pytest.mark.parametrize(
    ("correlation", "message"),
    [
        (None, "metric needs error_correlation"),
        (1.5, "between -1 and 1"),
        (-0.7, "not positive definite"),
        (2 * ERRORS, "ones on its diagonal"),
        (np.triu(ERRORS), "not symmetric"),
        (np.eye(2), "there are 3 metrics"),
        (np.nan, "blank or infinite"),
        ("high", "a number, a matrix or a frame"),
        (
            pd.DataFrame(ERRORS, columns=["a", "clicks", "orders"]),
            "no column for the metric 'revenue'",
        ),
    ],
)
def test_a_matrix_that_is_no_correlation_is_refused(correlation, message):
    with pytest.raises(InputError, match=message):
        fit_to(table(ERRORS, 5), correlation)


def test_other_refusals():
    data = table(ERRORS, 5)
    with pytest.raises(InputError, match="repeated within one metric"):
        fit_to(pl.concat([data, data[:1]]), 0)
    with pytest.raises(InputError, match="predict needs each row's metric"):
        fit_to(data, 0).predict(unit=[1])
    with pytest.raises(InputError, match="add stabilize=True"):
        sc.shrink_rates([3] * 15, 9, data=data, unit="unit", metric="metric", error_correlation=0.3)
