"""Inputs that trip similar tools, under the default prior and the guarded normal."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkcast as sc

X = np.array([-1.0, 0.2, 0.9, 2.5, 4.0, 1.1])
SE = np.array([1, 0.5, 1, 2, 1, 0.7])
VALUES = ["shrunk", "shrunk_sd", "shrunk_low", "shrunk_high", "next_sd", "next_low", "next_high"]


@pytest.fixture(params=[None, sc.priors.Exchangeable()], ids=repr)
def shrink(request):
    return partial(sc.shrink, prior=request.param)


def values(fit):
    return fit.table().select(VALUES).to_numpy()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"estimate": [*X, 7], "se": [*SE, 0]}, "zero in row 7.*shrink_rates.*blank"),
        ({"estimate": [0, 0, *X], "se": [0, 0, *SE]}, "zero in rows 1, 2"),
        ({"se": SE * [1, -1, 1, 1, 1, 1]}, "se is negative in row 2"),
        ({"se_next": 0}, "se_next is zero in rows 1, 2, 3, 4, 5 and 1 more"),
        ({"estimate": [*X[:5], np.inf]}, "estimate is infinite in row 6"),
        ({"estimate": [*X[:5], "n.s."]}, r"not a number \('n.s.'\) in row 6"),
        ({"se": SE[:5]}, "se has 5 values, but the table has 6 rows"),
        ({"se": None}, "se is needed"),
        ({"estimate": [], "se": []}, "no rows"),
        ({"estimate": np.ones((6, 2))}, "one value a row"),
        ({"estimate": "lift"}, "data="),
        ({"estimate": "Lfit", "data": pl.DataFrame({"lift": X})}, "Did you mean 'lift'"),
        ({"data": "table.csv"}, "data must be"),
        ({"covariates": [1, 2, None, 4, 5, 6]}, "covariate is blank or infinite in row 3"),
        ({"covariates": {"team": [*"aabb", None, "a"]}}, "'team'.* is blank in row 5"),
        ({"estimate": [*X[:5], 1e200]}, "coded blank"),
        ({"estimate": [*X[:5], 1e17]}, "coded blank"),
        ({"prior": "harmonic"}, "sc.priors"),
        ({"prior": sc.priors.Harmonic(toward=[1, 2])}, "toward has 2 rows"),
        ({"prior": sc.priors.Harmonic(toward=0), "covariates": SE}, "cannot use covariates"),
        ({"estimate": pd.Series(X), "se": pd.Series(SE)[::-1]}, "different pandas index"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(sc.InputError, match=message):
        sc.shrink(**{"estimate": X, "se": SE} | arguments)


def test_size_limits_are_refused():
    names = np.arange(200_000).astype(str)
    with pytest.raises(sc.InputError, match="limit is 100,000"):
        sc.shrink(np.zeros(names.size), 1, by=names)
    with pytest.raises(sc.InputError, match=r"'id'.* 400 categories"):
        sc.shrink(np.zeros(400), 1, covariates={"id": names[:400]})


def test_blank_rows_are_unseen_units(shrink):
    fit = shrink([*X, None, 3, 99], [*SE, 1, None, np.inf])
    table = values(fit)
    assert_allclose(table[:6], values(shrink(X, SE)), atol=1e-9)
    assert_allclose(table[7:], table[[6, 6]])
    assert_allclose(table[6], values(shrink(X, SE).predict())[0], rtol=1e-6)
    assert fit.guarantee.covers.tolist() == [True] * 6 + [False] * 3
    assert any(note.startswith("3 rows") for note in fit.notes)


@pytest.mark.parametrize(("p", "has_mean", "has_sd"), [(4, 0, 0), (5, 1, 0), (6, 1, 1)])
def test_moments_that_do_not_exist_are_blank(p, has_mean, has_sd):
    assert np.isfinite(values(sc.shrink([*X[:p], None], 1))).all()
    fit = sc.shrink([*X[:p], None], 1, prior=sc.priors.Exchangeable())
    assert any("no finite sd" in note for note in fit.notes) != has_sd
    row = fit.table().row(-1, named=True)
    assert (row["shrunk"] is not None, row["next_sd"] is not None) == (has_mean, has_sd)
    assert row["shrunk_low"] < 0 < row["shrunk_high"]


def test_a_very_noisy_row_does_not_lead():
    rng = np.random.default_rng(0)
    x, se = rng.normal(0, 1.5, 30), rng.uniform(0.7, 1.3, 30)
    fit = sc.shrink([*x, 1000], [*se, 1000])
    assert abs(fit.posterior.mean()[-1]) < 1
    assert fit.posterior.expected_rank()[-1] > 10
    assert fit.posterior.prob_best().argmax() != 30
    assert fit.guarantee.covers.all()
    assert_allclose(values(fit)[:30], values(sc.shrink(x, se)), atol=0.06)


def test_se_next(shrink):
    blank = shrink(X, SE, se_next=[2, None, 2, 2, 2, 2])
    assert_allclose(values(blank), values(shrink(X, SE, se_next=[2, 0.5, 2, 2, 2, 2])))
    fit = shrink(X, SE, se_next=2)
    assert_allclose(fit.predictive.var(), fit.posterior.var() + 4)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_too_few_rows_stay_raw(shrink, p):
    alone = shrink(X[:p], SE[:p])
    grouped = shrink([*X[:p], *X], [*SE[:p], *SE], by=["few"] * p + ["many"] * 6)
    for fit in (alone, grouped):
        assert_array_equal(fit.posterior.mean()[:p], X[:p])
        assert_allclose(fit.predictive.std()[:p], SE[:p] * np.sqrt(2))
        assert any("at least 4 units" in note for note in fit.notes)
        assert fit.guarantee.holds


def test_identical_rows_keep_their_uncertainty(shrink):
    posterior = shrink([3.3] * 5, 1).posterior
    assert_allclose(posterior.mean(), 3.3, atol=1e-6)
    assert np.all(posterior.std() >= 5**-0.5)
    assert_allclose(posterior.expected_rank(), 3)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6), (-1, 0), (1e-200, 0)])
def test_units_of_measurement(shrink, scale, shift):
    plain, moved = shrink(X, SE), shrink(X[::-1] * scale + shift, SE[::-1] * abs(scale))
    assert_allclose(
        (moved.posterior.mean()[::-1] - shift) / scale, plain.posterior.mean(), atol=1e-6
    )
    assert_allclose(moved.posterior.std()[::-1] / abs(scale), plain.posterior.std(), atol=1e-6)
    assert_allclose(moved.posterior.expected_rank().sum(), 21)


def test_redundant_covariates(shrink):
    a = np.array([0.3, -1, 2, 0.5, 1.5, -0.2])
    expected = values(shrink(X, SE, covariates=a))
    for covariates in (np.c_[a, 2 * a], a * 1e9, np.c_[a, np.full(6, 7)], a + 1e6):
        assert_allclose(values(shrink(X, SE, covariates=covariates)), expected, atol=1e-6)


def test_sparse_categories_lose_no_row(shrink):
    lone = shrink(X, SE, covariates={"team": [*"aaaaa", "b"]})
    assert lone.posterior.mean()[-1] == pytest.approx(X[-1], abs=0.02)
    assert any("'team'" in note for note in lone.notes)
    crowded = shrink(X, SE, covariates={"team": [*"aabcde"]})
    assert_array_equal(crowded.posterior.mean(), X)
    assert any("at least 8 units" in note for note in crowded.notes)


def test_one_gross_outlier_does_not_stop_the_rest_shrinking():
    fit = sc.shrink([0.5, -0.5] * 20 + [500], 1)
    assert fit.posterior.mean()[-1] == pytest.approx(500, abs=0.5)
    assert np.abs(fit.posterior.mean()[:40]).max() < 0.2
    assert np.isfinite(fit.predictive.logpdf(-500)).all()


IDS = ["01001", "1001", "NA", "São Paulo", "=SUM(A1)", "<i>x</i>"]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_keep_their_kind_rows_and_columns(shrink, kind):
    columns = {"id": IDS, "x": X, "se": SE, "rank": range(6), "Shrunk": [*"abcdef"]}
    data = kind({name: list(cells) for name, cells in columns.items()})
    table = shrink("x", "se", data=data, unit="id").table()
    assert type(table) is type(data)
    found = pa.table(table).to_pydict()
    assert {name: found[name] for name in columns} == {k: list(c) for k, c in columns.items()}
    assert_allclose(found["shrunk_2"], shrink(X, SE).posterior.mean(), atol=1e-6)
    assert sum(found["rank_2"]) == pytest.approx(21)


def test_pandas_index_and_later_edits(shrink):
    data = pd.DataFrame({"x": X, "se": pd.array(SE, dtype="Float64")}, index=[5, 3, 3, 0, 9, 1])
    fit, from_series = shrink("x", "se", data=data), shrink(data.x, data.se)
    data.iloc[0, 0], data.index = 99, range(6)
    for table in (fit.table(), from_series.table()):
        assert table.index.tolist() == [5, 3, 3, 0, 9, 1]
        assert_allclose(table.shrunk, shrink(X, SE).posterior.mean(), atol=1e-6)


def test_predict_reads_new_rows_as_the_fit_did(shrink):
    rng = np.random.default_rng(2)
    data = pl.DataFrame({"team": [*"ab"] * 40, "size": rng.normal(size=80), "se": 1.0})
    x = np.tile([0, 3], 40) + 2 * data["size"].to_numpy() + rng.normal(0, 1.4, 80)
    fit = shrink("x", "se", data=data.with_columns(x=x), covariates=["team", "size"])
    unseen = fit.predict(data=pl.DataFrame({"size": [0.0, 1.0], "team": ["a", "b"]})).posterior
    assert_allclose(unseen.mean(), [0, 5], atol=0.6)
    measured = fit.predict(data=pl.DataFrame({"size": [0.0], "team": ["a"], "x": 3, "se": 1}))
    assert unseen.mean()[0] < measured.posterior.mean()[0] < 3
    with pytest.raises(sc.InputError, match=r"has not seen \('c'\) in row 1"):
        fit.predict(data=pl.DataFrame({"size": [0.0], "team": ["c"]}))


def test_precision_trend_is_log_se_as_a_covariate(shrink):
    trend = shrink(X, SE, precision_trend=True)
    assert_allclose(values(trend), values(shrink(X, SE, covariates=np.log(SE))), atol=1e-6)


def test_summary_reads_as_sentences(shrink):
    text = repr(shrink(X, SE))
    for phrase in ("6 units", "moved by", "error saved: about", "no worse than the raw numbers"):
        assert phrase in text


def test_hundreds_of_equal_rows_are_equally_likely_to_be_best():
    np.testing.assert_allclose(
        sc.shrink(np.zeros(600), 1).posterior.prob_best(), 1 / 600, rtol=1e-3
    )
