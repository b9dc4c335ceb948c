"""Periods: a unit's past, the coming period, and the ways in which periods are written."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import rankdata

import shrinkcast as sc
from shrinkcast.errors import InputError

UNITS, PERIODS = 50, 6


@pytest.fixture(scope="module")
def panel():
    """It runs one period beyond the data. Units enter and leave."""
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(UNITS, 1)) + rng.normal(0, 0.4, (UNITS, PERIODS + 1)).cumsum(axis=1)
    unit, period = np.nonzero(rng.random(truth.shape) < 0.85)
    truth, se = truth[unit, period] + 0.2 * period, rng.lognormal(0, 0.3, unit.size)
    columns = {"unit": unit, "year": 2015 + period, "x": truth + se * rng.normal(size=se.size)}
    return pl.DataFrame(columns | {"se": se, "truth": truth})


@pytest.fixture(scope="module")
def data(panel):
    return panel.filter(pl.col("year") < 2015 + PERIODS)


@pytest.fixture(scope="module")
def fit(data):
    return sc.shrink("x", "se", data=data, unit="unit", period="year")


def test_the_past_forecasts_better_than_the_last_period_alone(fit, data, panel):
    coming = fit.forecast().table()
    assert coming["unit"].to_list() == list(range(UNITS)) and set(coming["year"]) == {2021}
    last = sc.shrink("x", "se", data=data.filter(year=2020)).table()["unit", "shrunk"]
    both = panel.filter(year=2021).join(coming, "unit").join(last, "unit")
    errors = [((both[name] - both["truth"]) ** 2).mean() for name in ("shrunk", "shrunk_right")]
    assert errors[0] < 0.7 * errors[1]


def test_a_forecast_widens_with_its_steps_and_its_standard_error(fit, data):
    one, three = fit.forecast(), fit.forecast(2, steps=3)
    assert set(three.table()["year"]) == {2023}
    assert (three.posterior.std() > one.posterior.std()).all()
    assert_allclose(three.predictive.var() - three.posterior.var(), 4)
    latest = data.group_by("unit", maintain_order=True).last()["se"]
    assert_allclose(one.predictive.var() - one.posterior.var(), latest**2)
    assert_allclose(fit.forecast("se").predictive.var(), one.predictive.var())


def test_a_blank_row_of_a_later_period_is_the_forecast(fit, data):
    blank = pl.DataFrame({"unit": range(UNITS), "year": 2021})
    longer = pl.concat([data, blank], how="diagonal_relaxed")
    both, coming = sc.shrink("x", "se", data=longer, unit="unit", period="year"), fit.forecast()
    assert_allclose(
        both.posterior.mean(), [*fit.posterior.mean(), *coming.posterior.mean()], atol=0.01
    )
    # Each set of ranks is about 0.2 from the average ranks of its own draws.
    assert_allclose(both.table()["rank"][-UNITS:], coming.table()["rank"], atol=0.3)
    assert both.forecast().table()["year"][0] == 2021


def test_ranks_are_within_a_period_and_ignore_what_all_units_share(fit):
    sums = fit.table().group_by("year").agg(pl.col("rank").sum(), n=pl.len())
    assert_allclose(sums["rank"], sums["n"] * (sums["n"] + 1) / 2, rtol=1e-4)
    coming = fit.forecast(steps=30).posterior
    ranks = rankdata(-coming.rvs(4000, 0), axis=1).mean(axis=0)
    assert_allclose(coming.expected_rank(), ranks, atol=0.025 * UNITS)


def test_predict_knows_old_rows_old_units_and_new_ones(fit, data):
    row = data.with_row_index().filter(unit=3)[1]
    predicted = fit.predict(unit=[3, 3, 99], period=[row["year"][0], 2021, 2021]).posterior
    assert predicted.mean()[0] == pytest.approx(fit.posterior.mean()[row["index"][0]])
    assert predicted.mean()[1] == pytest.approx(fit.forecast().posterior.mean()[3], abs=1e-4)
    assert predicted.std()[2] > 1.3 * predicted.std()[1]


def test_next_period_values_are_shrunk_as_in_a_refit(fit, panel):
    whole = sc.shrink("x", "se", data=panel, unit="unit", period="year").table().filter(year=2021)
    predicted = fit.predict(data=panel.filter(year=2021)).posterior.mean()
    assert np.sqrt(np.mean((predicted - whole["shrunk"].to_numpy()) ** 2)) < 0.15


@pytest.mark.parametrize("size", [15, 1000])
def test_a_unit_that_is_always_far_out_is_forecast_there(data, size):
    shifted = data.with_columns(x=pl.col("x") + size * (pl.col("unit") == 0))
    coming = sc.shrink("x", "se", data=shifted, unit="unit", period="year").forecast()
    assert coming.posterior.mean()[0] == pytest.approx(shifted.filter(unit=0)["x"].mean(), abs=2.5)


@pytest.mark.parametrize(("size", "start"), [(20, 4), (20, 8), (100, 3), (6, 6)])
def test_a_unit_that_jumps_and_stays_is_forecast_at_its_new_level(size, start):
    rng, (unit, period) = np.random.default_rng(0), np.divmod(np.arange(1000), 10)
    truth = rng.normal(size=100)[unit] + size * ((unit == 0) & (period >= start))
    fit = sc.shrink(rng.normal(truth), 1, unit=unit, period=period)
    coming = fit.forecast().posterior
    assert_allclose(
        [*fit.posterior.mean()[:10], coming.mean()[0]], [*truth[:10], truth[9]], atol=1.5
    )
    assert np.median(coming.std()) < 0.6


def test_a_rate_that_jumps_and_stays_is_forecast_at_its_new_level():
    rng, (unit, period) = np.random.default_rng(0), np.divmod(np.arange(600), 10)
    rate = np.where((unit == 0) & (period >= 6), 0.38, rng.uniform(0.05, 0.1, 60)[unit])
    fit = sc.shrink_rates(rng.binomial(500, rate), 500, unit=unit, period=period)
    assert fit.forecast().posterior.mean()[0] == pytest.approx(0.38, abs=0.04)


def test_a_covariate_that_follows_the_period_goes_on_rising():
    rng, (unit, period) = np.random.default_rng(0), np.divmod(np.arange(400), 8)
    level, age = rng.normal(size=50), period + rng.integers(20, 40, 50)[unit]
    fit = sc.shrink(rng.normal(level[unit] + 5 * age), 1, unit=unit, period=period, covariates=age)
    assert_allclose(fit.forecast(steps=2).posterior.mean(), level + 5 * (age[7::8] + 2), atol=1.5)


def test_one_wild_value_does_not_move_the_forecast(fit, data):
    wild = data.with_columns(x=pl.col("x") + 60 * (pl.int_range(pl.len()) == 2))
    coming = sc.shrink("x", "se", data=wild, unit="unit", period="year").forecast()
    assert_allclose(coming.posterior.mean(), fit.forecast().posterior.mean(), atol=0.35)


@pytest.mark.parametrize(
    ("written", "following"),
    [
        (lambda k: 10 + k / 4, 11.5),
        (lambda k: str(2015 + k), "2021"),
        (lambda k: date(2015 + k, 1, 1), date(2021, 1, 1)),
        (lambda k: (pd.Timestamp("2023-08-31") + pd.offsets.MonthEnd(k)).date(), date(2024, 2, 29)),
        (lambda k: datetime(2024, 1, 1 + 2 * k, 9), datetime(2024, 1, 13, 9)),
        (lambda k: f"2024-{k + 7:02}", "2025-01"),
        (lambda k: f"2024-03-{1 + 5 * k:02}", "2024-03-31"),
        (lambda k: f"2023-W{k + 1:02}", "2023-W07"),
        (lambda k: f"{2020 + k // 4}Q{1 + k % 4}", "2021Q3"),
    ],
)
def test_every_way_of_writing_even_periods_gives_the_same_fit(fit, data, written, following):
    periods = [written(year - 2015) for year in data["year"]]
    other = sc.shrink(
        "x", "se", data=data.with_columns(year=pl.Series(periods)), unit="unit", period="year"
    )
    assert other.forecast().table()["year"][0] == following
    assert_allclose(other.forecast().posterior.mean(), fit.forecast().posterior.mean(), atol=1e-6)


@pytest.mark.parametrize("kind", ["M8[ns]", "M8[Y]", "period"])
def test_numpy_and_pandas_dates(fit, data, kind):
    years = data["year"].cast(str).to_numpy().astype("M8[Y]")
    frame = data.to_pandas()
    frame["year"] = (
        pd.PeriodIndex(data["year"].cast(str).to_list(), freq="Y")
        if kind == "period"
        else years.astype("M8[ns]")
    )
    other = sc.shrink(
        "x", "se", data=frame, unit="unit", period=years if kind == "M8[Y]" else "year"
    )
    assert_allclose(other.forecast().table()["shrunk"], fit.forecast().posterior.mean(), atol=1e-6)


def test_a_long_gap_counts_as_long(data):
    late = data.with_columns(year=pl.col("year") + 20 * (pl.col("year") == 2020))
    fit = sc.shrink("x", "se", data=late, unit="unit", period="year")
    near, far = fit.predict(unit=[0, 0], period=[2020, 2030]).posterior.std()
    assert near < far and fit.forecast().table()["year"][0] == 2041


def test_a_single_period_is_a_flat_fit_whose_values_stay(data):
    one = data.filter(year=2020)
    fit, flat = (
        sc.shrink("x", "se", data=one, unit="unit", period="year"),
        sc.shrink("x", "se", data=one),
    )
    assert_allclose(fit.posterior.mean(), flat.posterior.mean())
    assert_allclose(fit.forecast().posterior.interval(), flat.posterior.interval())
    assert "Only one period has data" in fit.notes[0]
    longer = pl.concat([one, one.with_columns(year=2021, x=None)], how="vertical_relaxed")
    mean = sc.shrink("x", "se", data=longer, unit="unit", period="year").posterior.mean()
    assert_allclose(mean, np.tile(flat.posterior.mean(), 2), atol=0.1)


def test_a_forecast_of_counts_is_for_the_trials_asked(data):
    hits = np.random.default_rng(0).binomial(200, 1 / (1 + np.exp(1 - data["truth"] / 3)))
    fit = sc.shrink_rates(hits, 200, data=data, unit="unit", period="year")
    coming = fit.forecast(trials_next=50)
    assert_allclose(coming.predictive.mean(), 50 * coming.posterior.mean())
    assert_allclose(fit.forecast().predictive.mean(), 200 * coming.posterior.mean())
    with pytest.raises(InputError, match="forecast takes trials_next and steps"):
        fit.forecast(exposure_next=3)


@pytest.mark.parametrize(
    ("unit", "period", "message"),
    [
        (list("aabbb"), [1, 2, 1, 2, 2], r"repeated within one period \('b'\) in rows 4, 5"),
        (list("aabbb"), [1, 2, 1, None, 3], "period is blank in row 4"),
        (["a", "a", None, "b", "b"], [1, 2, 1, 2, 3], "unit is blank in row 3"),
        (list("aabbb"), [1, 2, 1, "spring", 3], r"not a number or a date \('spring'\)"),
        (list("aabbb"), [1, 2, 1, "2024-01-01", 3], "is a date among numbers in row 4"),
        (None, [1, 2, 1, 2, 3], "period needs unit"),
        (list("aabbb"), [202311, 202312, 202311, 202312, 202401], "dates written as numbers"),
        (list("aabbc"), ["2010-11", "2011-12"] * 2 + ["2010-11"], "looks like seasons"),
    ],
)
def test_refusals(unit, period, message):
    with pytest.raises(InputError, match=message):
        sc.shrink([1, 2, 3, 4, 5], 1, unit=unit, period=period)


def test_forecast_needs_periods_and_whole_steps(fit):
    with pytest.raises(InputError, match="forecast needs a fit with unit and period"):
        sc.shrink([1, 2, 3, 4, 5], 1).forecast()
    with pytest.raises(InputError, match="steps must be a whole number"):
        fit.forecast(steps=0)


@pytest.mark.parametrize(("steps", "day"), [(1, 15), (5, 19), (6, 22)])
def test_a_panel_of_weekdays_is_forecast_on_a_weekday(steps, day):
    days = [date(2024, 1, day) for day in (4, 5, 8, 9, 10, 11, 12)]
    x = np.random.default_rng(0).normal(size=28)
    fit = sc.shrink(x, 1, unit=np.arange(4).repeat(7), period=days * 4)
    assert fit.forecast(steps=steps).table()["period"][0] == date(2024, 1, day)
