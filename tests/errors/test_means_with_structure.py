"""Raw observations with levels, periods and metrics."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import shrinkcast as sc
from shrinkcast.fit import sources

LABELS = {"levels": "town", "period": "year", "metric": "subject", "error_correlation": 0}
KEYS = ["school", "year", "subject"]


@pytest.fixture(scope="module")
def pupils():
    rng = np.random.default_rng(0)
    school, year, art = (rng.integers(count, size=1200) for count in (24, 3, 2))
    score = rng.normal(size=24)[school] + school % 4 + rng.normal(0, 2, 1200)
    labels = {"school": school, "town": school % 4, "year": 2021 + year}
    subject = np.where(art, "art", "maths")
    return pd.DataFrame(labels | {"subject": subject, "score": score * (1 + 99 * art)})


@pytest.fixture(scope="module")
def fit(pupils):
    return sc.shrink_means("score", "school", data=pupils, **LABELS)


def test_it_is_shrink_on_the_means_with_a_variance_for_each_metric(pupils, fit):
    table, expected = fit.table(), pupils.groupby(KEYS, sort=False).score.mean().reset_index()
    assert table[KEYS].equals(expected[KEYS])
    np.testing.assert_allclose(table["mean"], expected.score)
    sd = (table.se * np.sqrt(table.n)).groupby(table.subject).mean()
    np.testing.assert_allclose(sd, [200, 2], rtol=0.1)
    direct = sc.shrink("mean", "se", data=table, unit="school", **LABELS)
    np.testing.assert_allclose(table.shrunk, direct.posterior.mean())
    np.testing.assert_allclose(fit.effects().effect, direct.effects().effect)
    np.testing.assert_allclose(fit.forecast().posterior.mean(), direct.forecast().posterior.mean())


@pytest.mark.parametrize("kind", ["arrays", "polars", "lazy", "dask"])
def test_every_kind_of_input_gives_the_same_forecast(pupils, fit, kind, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 500)
    if kind == "arrays":
        given = {key: pupils[name].to_numpy() for key, name in LABELS.items() if name}
        other = sc.shrink_means(pupils.score.to_numpy(), list(pupils.school), **LABELS | given)
    else:
        polars = pl.from_pandas(pupils)
        data = {"polars": polars, "lazy": polars.lazy(), "dask": dd.from_pandas(pupils, 3)}[kind]
        other = sc.shrink_means("score", "school", data=data, **LABELS)
        assert type(other.table()) is type(data)
        np.testing.assert_allclose(
            *(
                each.predict(data=new).posterior.std()
                for each, new in [(other, data), (fit, pupils)]
            ),
            rtol=0.01,
        )
    for name in ("shrunk", "next_sd"):
        ours, theirs = (each.forecast(n_next=4).table()[name] for each in (other, fit))
        np.testing.assert_allclose(ours, theirs, rtol=0.01, atol=0.01)
    assert len(other.effects("level" if kind == "arrays" else "town")) == 8


def test_n_next_sets_the_noise_of_the_forecast(fit):
    coming = fit.forecast(n_next=4)
    table, noise = coming.table(), coming.predictive.var() - coming.posterior.var()
    assert (len(table), set(table.year)) == (48, {2024})
    np.testing.assert_allclose(np.sqrt(noise), np.where(table.subject == "art", 100, 1), rtol=0.2)


def test_a_blank_row_is_a_forecast(pupils, fit):
    blank = pd.DataFrame({"school": [3], "town": 3, "year": 2024, "subject": "maths"})
    longer = sc.shrink_means("score", "school", data=pd.concat([pupils, blank]), **LABELS)
    expected = fit.predict(unit=[3], period=2024, metric="maths").posterior
    assert longer.posterior.mean()[-1] == pytest.approx(expected.mean()[0], abs=0.03)


def test_predict_uses_known_labels_and_new_values(fit):
    new = pd.DataFrame(
        {"school": [90, 91, 92], "town": [0, 3, 9], "year": 2023, "subject": "maths"}
    )
    before = fit.predict(data=new).posterior
    assert before.mean()[0] < before.mean()[2] < before.mean()[1]
    assert before.std().argmax() == 2
    after = fit.predict(data=pd.concat([new.assign(score=x) for x in (4.0, 5, 6)])).table()
    assert after.n.tolist() == [3, 3, 3]
    assert ((before.mean() < after.shrunk) & (after.shrunk < 5)).all()


def test_skewed_values_keep_their_effects_and_their_average():
    rng = np.random.default_rng(1)
    town, unit = np.arange(400) % 20, np.repeat(np.arange(400), 10)
    truth = np.exp(0.3 * rng.normal(size=20)[town] + 0.1 * rng.normal(size=400))
    value = rng.exponential(truth[unit])
    flat, fit = (sc.shrink_means(value, unit, levels=levels) for levels in (None, town[unit]))
    errors = [np.mean((each.posterior.mean() - truth) ** 2) for each in (fit, flat)]
    assert errors[0] < 0.5 * errors[1]
    assert fit.posterior.mean().mean() == pytest.approx(value.mean(), rel=0.02)
    assert any("in two parts" in note for note in fit.notes)
    on_log_scale = np.log(truth).reshape(20, 20).mean(axis=0)
    assert np.std(fit.effects()["effect"].to_numpy() - on_log_scale) < 0.1
    alone = sc.shrink_means(value, unit, levels=0 * unit)
    np.testing.assert_allclose(alone.posterior.mean(), flat.posterior.mean())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"levels": list("xxxy")}, "level varies within unit 'b'"),
        ({"levels": list("xyxx"), "period": 1}, "within unit 'a' in one period"),
        ({"levels": ["x", "x", "y", None]}, "level is blank in row 4"),
        ({"period": [1, 1, 1, "soon"]}, r"not a number or a date \('soon'\) in row 4"),
        ({"metric": list("mmmm")}, "metric needs error_correlation"),
        ({"error_correlation": 0.5}, "it needs metric"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(sc.InputError, match=message):
        sc.shrink_means([1, 2, 3, 5], list("aabb"), **arguments)
