"""Backtests with levels and metrics, and those that hold out the last period."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import shrinkcast as sc

PANEL = {"unit": "shop", "period": "year"}
KINDS = {"": ("x", "se"), "_rates": ("sold", "visits"), "_counts": ("sold", "visits")}


@pytest.fixture(scope="module")
def shops():
    """Shop 0 opens in the last year, shop 1 closes before it, and shop 2 misses the one before."""
    rng = np.random.default_rng(0)
    shop, year = np.repeat(np.arange(60), 4), np.tile(np.arange(2021, 2025), 60)
    truth = 0.5 * (rng.normal(size=60)[shop] + rng.normal(size=6)[shop % 6])
    se, visits = rng.uniform(0.5, 1, 240), rng.integers(20, 40, 240)
    table = pd.DataFrame({"shop": shop, "year": year, "town": shop % 6, "se": se, "visits": visits})
    table["x"], table["sold"] = (
        rng.normal(truth, se),
        rng.binomial(visits, stats.logistic.cdf(truth)),
    )
    return table.drop([0, 1, 2, 7, 10]).sample(frac=1, random_state=0)


def last_values(table, keys=("shop",)):
    earlier = table[table.year < 2024].sort_values("year").groupby(list(keys)).tail(1)
    return earlier.merge(table[table.year == 2024], "left", list(keys), suffixes=("", "_next"))


@pytest.mark.parametrize("kind", KINDS)
def test_it_scores_the_forecast_against_rivals_that_have_the_last_values(shops, kind):
    backtest, shrink = (getattr(sc, name + kind) for name in ("backtest", "shrink"))
    (value, size), pairs = KINDS[kind], last_values(shops)
    result = backtest(value, size, data=shops, levels="town", **PANEL)
    flat = backtest(value, size, f"{value}_next", f"{size}_next", data=pairs)
    assert result.units == flat.units == 58
    for name, score in result.scores.items():
        assert score[1:3] == pytest.approx(flat.scores[name][1:3], rel=1e-4)

    earlier = shops[shops.year < 2024]
    later = pairs.set_index("shop").loc[earlier.shop.unique()]
    fit = shrink(value, size, data=earlier, levels="town", **PANEL)
    coming = fit.forecast(later[f"{size}_next"].to_numpy()).predictive
    log_score = np.nanmean((coming.logpmf if kind else coming.logpdf)(later[f"{value}_next"]))
    assert result.scores["log_score"].shrinkcast == pytest.approx(log_score, abs=5e-3)
    assert result.scores["log_score"].minus_naive > 0
    assert "1 unit with no later value" in result.notes[0]
    assert "1 unit with only later rows" in result.notes[1]


@pytest.mark.parametrize("kind", ["arrays", "polars", "lazy", "dask"])
def test_every_kind_of_table_gives_the_same_scores(shops, kind):
    expected = sc.backtest("x", "se", data=shops, **PANEL).scores["log_score"]
    if kind == "arrays":
        x, se, shop, year = (shops[name].to_numpy() for name in ("x", "se", "shop", "year"))
        result = sc.backtest(x, se, unit=shop, period=year)
    else:
        polars = pl.from_pandas(shops)
        data = {"polars": polars, "lazy": polars.lazy(), "dask": dd.from_pandas(shops, 3)}[kind]
        result = sc.backtest("x", "se", data=data, **PANEL)
    assert result.scores["log_score"] == pytest.approx(expected, abs=2e-3)


def test_several_periods_beat_the_last_one_alone():
    rng = np.random.default_rng(3)
    unit, period = np.divmod(np.arange(2500), 5)
    x = rng.normal(rng.normal(size=500)[unit] + 0.3 * rng.normal(size=2500))
    result = sc.backtest(x, 1, unit=unit, period=period)
    score = result.scores["log_score"]
    assert score.minus_plug_in > 3 * score.minus_plug_in_se
    assert 0.93 < result.scores["coverage"].shrinkcast < 0.97


def test_estimated_errors_are_moderated_in_the_last_period_too(shops):
    lucky = shops.assign(se=np.where(shops.year == 2024, 0.1, shops.se))
    assert sc.backtest("x", "se", data=lucky, df=4, **PANEL).scores["coverage"].shrinkcast > 0.9


def test_a_bare_matrix_follows_the_metrics_of_the_whole_table(shops):
    rng = np.random.default_rng(1)
    table = pd.concat([shops.assign(m=m, x=shops.x + rng.normal(size=len(shops))) for m in "abc"])
    table = pd.concat([table.tail(1).assign(shop=99, year=2024), table], ignore_index=True)
    matrix = np.array([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]])
    bare, named = (
        sc.backtest("x", "se", data=table, metric="m", error_correlation=given, **PANEL)
        for given in (matrix, pd.DataFrame(matrix, list("cab"), list("cab")))
    )
    assert bare.scores == named.scores
    pairs = last_values(table, ("shop", "m"))
    assert bare.scores["squared_error"].naive == pytest.approx(
        ((pairs.x - pairs.x_next) ** 2).mean()
    )


@pytest.mark.parametrize("kind", KINDS)
def test_levels_and_metrics_go_to_the_fit_when_later_is_given(shops, kind):
    (value, size), pairs = KINDS[kind], last_values(shops).assign(m="a")
    pairs = pd.concat([pairs, last_values(shops[shops.year != 2023]).assign(m="b")])
    options = {"unit": "shop", "levels": "town", "metric": "m", "error_correlation": 0}
    columns = value, size, f"{value}_next", f"{size}_next"
    result = getattr(sc, f"backtest{kind}")(*columns, data=pairs, **options)
    assert len(result.fit.effects()) == 12
    assert result.scores["log_score"].minus_naive > 0


@pytest.mark.parametrize("years", [2, 4])
@pytest.mark.parametrize("skewed", [False, True])
def test_later_observations_never_reach_their_forecast(shops, years, skewed):
    table = shops[shops.year > 2024 - years]
    table = table.loc[table.index.repeat(6)].reset_index(drop=True)
    rng = np.random.default_rng(2)
    table["x"] += rng.exponential(4, len(table)) if skewed else rng.normal(size=len(table))
    result = sc.backtest_means("x", data=table, **PANEL)
    pairs = last_values(table.groupby(["shop", "year"], as_index=False).x.mean()).dropna()
    coming = sc.shrink_means("x", data=table[table.year < 2024], **PANEL).forecast(n_next=6)
    both = pairs.merge(coming.table(), on="shop")
    error = result.scores["squared_error"]
    assert error.naive == pytest.approx(((both.x - both.x_next) ** 2).mean())
    assert error.shrinkcast == pytest.approx(((both.shrunk - both.x_next) ** 2).mean(), rel=1e-3)


def test_observations_take_levels_with_later(shops):
    result = sc.backtest_means("x", "shop", "year", later_is=2024, data=shops, levels="town")
    assert (result.units, len(result.fit.effects())) == (58, 6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"later": [1, 2, 3, 4]}, "later cannot be used with period"),
        ({"se_next": 2}, "se_next cannot be used with period"),
        ({"period": None}, "later is needed"),
        ({"unit": None}, "period needs unit"),
        ({"unit": list("abcd")}, "no unit has a value in both periods"),
        ({"unit": list("abcd"), "period": 1}, "needs data in two periods"),
        ({"covariates": list("xxxy")}, r"has not seen \('y'\) in row 4"),
        ({"se": [1, 1, 1, -1]}, "se is negative in row 4"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    given = {"estimate": [1, 2, 3, 4], "se": 1, "unit": list("aabb"), "period": [1, 2, 1, 2]}
    with pytest.raises(sc.InputError, match=cause):
        sc.backtest(**given | arguments)
