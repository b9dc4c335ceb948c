"""Raw observations: the table of units, its kinds, and the inputs that trip similar tools."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import shrinkcast as sc
from shrinkcast.fit import sources

NORMAL = sc.priors.Exchangeable()


@pytest.fixture(scope="module")
def pupils():
    rng = np.random.default_rng(1)
    school = rng.permutation(np.repeat(np.arange(30), rng.integers(1, 25, 30)))
    return pd.DataFrame(
        {
            "school": [f"{k:03}" for k in school],
            "score": rng.normal(size=30)[school] + rng.normal(size=school.size) * (1 + school % 3),
            "kind": np.where(school % 2, "town", "country"),
            "wealth": rng.normal(size=30)[school],
        }
    )


def means(data, **options):
    return sc.shrink_means("score", "school", data=data, prior=NORMAL, **options)


def test_one_row_a_unit_in_order_of_appearance(pupils):
    table = means(pupils, covariates=["kind", "wealth"]).table()
    expected = pupils.groupby("school", sort=False)["score"].agg(["size", "mean"])
    assert list(table.columns[:6]) == ["school", "n", "mean", "se", "kind", "wealth"]
    assert table["school"].tolist() == expected.index.tolist()
    assert table["n"].tolist() == expected["size"].tolist()
    np.testing.assert_allclose(table["mean"], expected["mean"], atol=1e-14)


def test_without_a_trend_it_is_shrink_on_the_table(pupils):
    table = means(pupils, size_trend=False).table()
    direct = sc.shrink(table["mean"], table["se"], prior=NORMAL).posterior
    np.testing.assert_allclose(table["shrunk"], direct.mean(), atol=1e-12)


@pytest.mark.parametrize("kind", ["polars", "arrow", "lazy", "dask", "lists", "series"])
def test_every_kind_of_input_gives_the_same_table(pupils, kind, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 50)
    polars = pl.from_pandas(pupils)
    if kind in ("lists", "series"):
        as_given = list if kind == "lists" else pd.Series
        value, unit, by = (as_given(pupils[name]) for name in ("score", "school", "kind"))
        table = sc.shrink_means(value, unit, by=by, prior=NORMAL).table()
        assert isinstance(table, pl.DataFrame if kind == "lists" else pd.DataFrame)
    else:
        data = {
            "polars": polars,
            "arrow": polars.to_arrow(),
            "lazy": polars.lazy(),
            "dask": dd.from_pandas(pupils, npartitions=4),
        }[kind]
        table = means(data, by="kind").table()
        assert type(table) is type(data)
        table = table.collect() if kind == "lazy" else table.compute() if kind == "dask" else table
    expected = means(pupils, by="kind").table()
    for name in ("n", "se", "shrunk", "next_high", "rank"):
        np.testing.assert_allclose(np.array(table[name]), expected[name], atol=1e-7)


def test_by_is_separate_fits_and_a_name_may_recur(pupils):
    both = pd.concat([pupils.assign(test="a"), pupils.assign(test="b", score=pupils.score * 1e6)])
    table = means(both, by="test").table()
    alone = means(pupils).table()["shrunk"]
    np.testing.assert_allclose(table["shrunk"], np.append(alone, alone * 1e6), rtol=1e-4)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (-1, 0), (1, 1e6)])
def test_units_of_measurement_do_not_matter(pupils, scale, shift):
    moved = means(pupils.assign(score=pupils.score * scale + shift)).posterior
    np.testing.assert_allclose(
        (moved.mean() - shift) / scale, means(pupils).posterior.mean(), atol=1e-6
    )


def test_single_identical_and_close_values_borrow_a_variance():
    rng = np.random.default_rng(2)
    value = [*rng.normal(size=200), 4, 0.1, 0.1, 0.1, 3, 3.0001]
    unit = [*np.arange(200) // 10, 20, 21, 21, 21, 22, 22]
    fit = sc.shrink_means(value, unit)
    table = fit.table()
    np.testing.assert_allclose(table["se"][-3:] * table["n"][-3:].sqrt(), 1, rtol=0.25)
    assert "2 units with one value, or identical values" in fit.notes[0]
    assert fit.guarantee.status == "approximate"


def test_blank_values_are_counted_and_an_empty_unit_keeps_its_row(pupils):
    extra = pd.DataFrame({"school": ["000", "new"], "score": np.nan})
    fit = means(pd.concat([pupils, extra]))
    table = fit.table()
    np.testing.assert_allclose(table["shrunk"][:-1], means(pupils).table()["shrunk"], atol=1e-6)
    assert (table["school"].iloc[-1], table["n"].iloc[-1]) == ("new", 0)
    assert np.isfinite(table["shrunk_sd"].iloc[-1])
    assert "2 blank values" in fit.notes[0]


def test_one_unit_gets_students_interval():
    value = np.array([1.0, 4, 2, 8])
    interval = sc.shrink_means(value, ["a"] * 4).posterior.interval()
    expected = stats.t.interval(0.95, 3, value.mean(), stats.sem(value))
    np.testing.assert_allclose(np.ravel(interval), expected, rtol=1e-4)


def test_a_group_of_single_values_gets_no_result_and_a_note(pupils):
    extra = pd.DataFrame({"school": ["x", "y"], "score": [1.0, 2.0], "kind": "island"})
    fit = means(pd.concat([pupils, extra]), by="kind")
    assert fit.table()["shrunk"].isna().tolist() == [False] * 30 + [True] * 2
    assert any("2 units got no result" in note for note in fit.notes)


def test_n_next_sets_the_noise_of_the_forecast(pupils):
    fit = means(pupils, n_next=4)
    table = fit.table()
    noise = fit.predictive.var() - fit.posterior.var()
    np.testing.assert_allclose(noise, table["se"] ** 2 * table["n"] / 4)


def test_predict_takes_new_observations(pupils):
    fit = means(pupils, covariates="kind")
    new = pd.DataFrame({"school": list("pqq"), "score": [9, 9, 9.01], "kind": "town"})
    table = fit.predict(data=new).table()
    assert table["n"].tolist() == [1, 2]
    assert 0 < table["shrunk"][0] < table["shrunk"][1] < 9
    unseen = fit.predict(data=new.drop(columns="score")).posterior
    assert np.abs(unseen.mean()).max() < 1 < unseen.std().min() * 2


def test_numbered_categories_stay_categories(pupils):
    region = pupils.school.astype(int) % 3
    table = means(pupils.assign(region=region.astype("category")), covariates="region").table()
    as_text = means(pupils.assign(region=region.astype(str)), covariates="region").table()
    assert table["region"].dtype == "category"
    np.testing.assert_allclose(table["shrunk"], as_text["shrunk"], atol=1e-9)


def test_values_may_be_mixed_with_a_frame(pupils):
    shuffled = pupils.set_index(pupils.index[::-1])
    unit = shuffled["school"].tolist()
    table = sc.shrink_means("score", unit, data=shuffled, prior=NORMAL).table()
    assert table.equals(means(pupils).table().rename(columns={"school": "unit"}))


def test_columns_named_like_the_summaries_survive(pupils):
    data = pupils.rename(columns={"school": "n", "wealth": "mean"})
    table = sc.shrink_means("score", "n", data=data, covariates="mean", prior=NORMAL).table()
    assert list(table.columns[:5]) == ["n", "n_", "mean_", "se", "mean"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"value": [1, 2, np.inf, 4]}, "value is infinite in row 3"),
        ({"value": [1, 2, "x", 4]}, "value is not a number"),
        ({"unit": ["a", None, "b", "b"]}, "unit is blank in row 2"),
        ({"unit": list("abcd")}, "no unit has two different values"),
        ({"unit": list("abc")}, "3 values"),
        ({"unit": None}, "value and unit are needed"),
        ({"n_next": 0}, "n_next is not positive"),
        ({"n_next": [1, 1, 2, 3]}, "n_next varies within unit 'b'"),
        ({"covariates": [[1, 0], [2, 0], [3, 0], [3, 1]]}, "two different values after the adj"),
        ({"covariates": [1, 1, 3, np.nan]}, "blank or infinite in row 4"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(sc.InputError, match=message):
        sc.shrink_means(**{"value": [1, 2, 3, 5], "unit": list("aabb")} | arguments)


@pytest.mark.parametrize("spread_of_sd", [0, 0.7])
def test_intervals_cover_with_few_values_a_unit(spread_of_sd):
    rng = np.random.default_rng(3)
    truth, sd = rng.normal(size=4000), np.exp(spread_of_sd * rng.normal(size=4000))
    unit = np.repeat(np.arange(4000), rng.integers(2, 6, 4000))
    fit = sc.shrink_means(rng.normal(truth[unit], sd[unit]), unit, prior=NORMAL)
    low, high = fit.posterior.interval()
    assert 0.93 < np.mean((low < truth) & (truth < high)) < 0.97


@pytest.mark.parametrize("n", [3, 10, 100])
def test_variances_that_span_orders_of_magnitude_are_not_pulled_together(n):
    rng = np.random.default_rng(0)
    sd, unit = np.exp(3 * rng.normal(size=1000)), np.repeat(np.arange(1000), n)
    truth = rng.normal(size=1000)
    table = sc.shrink_means(rng.normal(truth[unit], sd[unit]), unit).table()
    ratio = (table["se"] * np.sqrt(n) / sd).to_numpy()[np.argsort(sd)]
    # Student's widening alone makes the ratio about 2 for three values.
    for extreme in (ratio[:30], ratio[-30:]):
        assert 0.8 < np.median(extreme) < (4 if n == 3 else 1.7)
    errors = [(((table[name] - truth) / sd) ** 2).sum() for name in ("shrunk", "mean")]
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.parametrize(("n", "skewed"), [(5, False), (30, False), (100, False), (100, True)])
def test_means_with_a_tenth_of_themselves_as_standard_error_are_left_alone(n, skewed):
    rng = np.random.default_rng(0)
    truth, unit = 1000 * np.exp(2 * rng.normal(size=300)), np.repeat(np.arange(300), n)
    noise = rng.exponential(size=unit.size) - 1 if skewed else rng.normal(size=unit.size)
    table = sc.shrink_means(truth[unit] * (1 + 0.1 * np.sqrt(n) * noise), unit).table()
    raw, shrunk = table["mean"].to_numpy(), table["shrunk"].to_numpy()
    assert shrunk[raw.argmax()] == pytest.approx(raw.max(), rel=0.05)
    assert np.sum((shrunk / truth - 1) ** 2) < 1.1 * np.sum((raw / truth - 1) ** 2)
