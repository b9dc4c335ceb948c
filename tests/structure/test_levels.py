"""Levels: what rows learn from their groups, and what a user can ask of the fit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import rankdata

import shrinkcast as sc
from shrinkcast.errors import InputError
from shrinkcast.fit import sources

GROUPS, EACH = 20, 8


@pytest.fixture(scope="module")
def data():
    rng, group = np.random.default_rng(0), np.arange(GROUPS).repeat(EACH)
    effect, se = rng.normal(0, 2, GROUPS), rng.lognormal(0, 0.3, group.size)
    z, other = rng.normal(size=group.size), rng.integers(0, 4, group.size)
    truth = effect[group] + 0.5 * z + rng.normal(0, 0.5, group.size)
    x, name = truth + se * rng.normal(size=group.size), [f"s{k}" for k in range(group.size)]
    columns = {"name": name, "g": [f"g{k}" for k in group], "h": other, "z": z, "x": x, "se": se}
    return pl.DataFrame(columns | {"truth": truth, "effect": effect[group], "half": group % 2})


@pytest.fixture(scope="module")
def fit(data):
    return sc.shrink("x", "se", data=data, unit="name", levels="g", covariates="z")


def error(fit, data):
    return np.mean((fit.posterior.mean() - data["truth"].to_numpy()) ** 2)


def test_levels_beat_ignoring_the_groups_and_fitting_them_apart(fit, data):
    flat, apart = (sc.shrink("x", "se", data=data, covariates="z", by=by) for by in (None, "g"))
    assert error(fit, data) < 0.5 * error(flat, data)
    assert error(fit, data) < 0.8 * error(apart, data)
    assert (fit.guarantee.status, fit.guarantee.forecasts) == ("approximate", "none")


def test_effects_are_near_the_true_ones(fit, data):
    table, truth = fit.effects("g"), data["effect"].to_numpy()[::EACH]
    assert table.columns == ["g", "rows", "effect", "effect_sd", "effect_low", "effect_high"]
    assert table["g"].to_list() == data["g"].to_list()[::EACH]
    assert table["rows"].to_list() == [EACH] * GROUPS
    assert np.std(table["effect"].to_numpy() - truth) < 0.5
    low, high = table["effect_low", "effect_high"].to_numpy().T
    assert np.sum((low < truth) & (truth < high)) >= 17
    with pytest.raises(InputError, match=r"no level 'G'\. Its levels are 'g'"):
        fit.effects("G")


@pytest.mark.parametrize("size", [30, 1e3, 1e6])
def test_an_outlier_keeps_its_value_and_does_not_drag_its_group(fit, data, size):
    x = data["x"].to_numpy() + size * (np.arange(len(data)) == 0)
    moved = sc.shrink(x, "se", data=data, levels="g", covariates="z").posterior.mean()
    without = sc.shrink("x", "se", data=data[1:], levels="g", covariates="z").posterior.mean()
    assert moved[0] == pytest.approx(x[0], abs=1)
    assert_allclose(moved[1:], without, atol=0.25)


@pytest.mark.parametrize("size", [30, 1e4])
def test_a_whole_group_far_away_stays_there(data, size):
    shift = size * (data["g"] == "g0").to_numpy()
    far = sc.shrink(data["x"].to_numpy() + shift, "se", data=data, levels="g", covariates="z")
    assert np.mean((far.posterior.mean() - shift - data["truth"].to_numpy()) ** 2) < 0.4


@pytest.mark.parametrize("crossed", [False, True])
def test_one_exceptional_group_among_alike_ones_keeps_its_level(crossed):
    group, found = np.arange(500) // 5, []
    for rng in map(np.random.default_rng, range(5)):
        levels = np.c_[group, rng.integers(0, 150, 500)] if crossed else group
        posterior = sc.shrink(rng.normal(5.0 * (group == 0)), 1, levels=levels).posterior
        found.append([posterior.mean()[:5].mean(), np.abs(posterior.mean()[5:]).mean()])
    exceptional, others = np.mean(found, axis=0)
    assert exceptional == pytest.approx(5, abs=0.5) and others < 0.15


def test_ranks_and_wins_when_most_rows_share_a_new_label(fit):
    posterior = fit.predict(levels=["g2"] + ["new"] * 50).posterior
    draws = posterior.rvs(8000, 0)
    assert_allclose(posterior.expected_rank(), rankdata(-draws, axis=1).mean(axis=0), atol=1.5)
    assert posterior.prob_best()[0] == pytest.approx(np.mean(draws.argmax(axis=1) == 0), abs=0.02)


def test_wins_of_rates_agree_with_their_draws():
    group = np.arange(24) % 4
    posterior = sc.shrink_counts(
        np.random.default_rng(0).poisson(10 + 3 * group), 100, levels=group
    ).posterior
    wins = np.bincount(posterior.rvs(5000, 0).argmax(axis=1), minlength=24) / 5000
    assert_allclose(posterior.prob_best(), wins, atol=0.035)


def test_units_order_and_labels_do_not_matter(fit, data):
    changed = data.reverse().with_columns(x=7 - 1e6 * pl.col("x"), se=1e6 * pl.col("se"))
    labels = changed["g"].str.slice(1).cast(int)
    other = sc.shrink("x", "se", data=changed, levels=labels, covariates="z").posterior
    assert_allclose((7 - other.mean()[::-1]) / 1e6, fit.posterior.mean(), atol=1e-3)


def test_each_by_group_is_fitted_as_if_alone(data):
    both = sc.shrink("x", "se", data=data, levels=["g", "h"], by="half")
    alone = sc.shrink("x", "se", data=data.filter(half=1), levels=["g", "h"])
    assert_allclose(both.table().filter(half=1)["shrunk"], alone.posterior.mean(), atol=0.03)
    assert both.effects("h").columns[:2] == ["half", "h"] and len(both.effects("h")) == 8


def test_a_group_too_small_to_shrink_keeps_its_raw_numbers(data):
    by = np.arange(len(data)) < 2
    posterior = sc.shrink("x", "se", data=data, levels="g", by=by).posterior
    assert_allclose([posterior.mean()[:2], posterior.std()[:2]], data["x", "se"][:2].to_numpy().T)
    difference = posterior.combine(np.append([1, -1], np.zeros(len(data) - 2)))
    assert difference.std()[0] == pytest.approx(np.hypot(*data["se"][:2]), rel=1e-3)


@pytest.mark.parametrize("kind", ["posterior", "predictive"])
def test_draws_sums_and_ranks_agree_on_what_rows_share(fit, kind):
    distribution = getattr(fit, kind)
    draws, first = distribution.rvs(6000, 0), 1.0 * (np.arange(GROUPS * EACH) < EACH)
    assert_allclose(draws.std(axis=0), distribution.std(), rtol=0.08)
    for weights in (first, first * (-1) ** np.arange(first.size)):
        total = distribution.combine(weights)
        assert total.std()[0] == pytest.approx((draws @ weights).std(), rel=0.05)
    assert distribution.combine(first).var()[0] > 1.2 * distribution.var() @ first
    assert_allclose(distribution.expected_rank(), rankdata(-draws, axis=1).mean(axis=0), atol=2)


def test_a_blank_row_and_predict_both_use_the_group(fit, data):
    blank = pl.DataFrame({"g": ["g3", "other"], "z": 0.0, "se": 1.0})
    longer = sc.shrink(
        "x", "se", data=pl.concat([data, blank], how="diagonal"), levels="g", covariates="z"
    )
    predicted = fit.predict(data=blank).posterior
    assert_allclose(longer.posterior.mean()[-2:], predicted.mean(), atol=0.02)
    assert_allclose(
        longer.posterior.interval(),
        np.hstack([fit.posterior.interval(), predicted.interval()]),
        atol=0.1,
    )
    assert predicted.mean()[0] == pytest.approx(data["effect"][3 * EACH], abs=0.8)
    assert predicted.std()[1] > 2 * predicted.std()[0]
    assert "1 row had a label of 'g' that the fit does not have." in fit.predict(data=blank).notes


def test_new_rows_of_a_new_label_inform_each_other_as_in_a_refit(data):
    old, new = data[EACH:], data[:EACH]
    fitted = sc.shrink("x", "se", data=old, levels="g", covariates="z")
    whole = sc.shrink("x", "se", data=data, levels="g", covariates="z")
    assert_allclose(
        fitted.predict(data=new).posterior.mean(), whole.posterior.mean()[:EACH], atol=0.15
    )
    outlying = new.with_columns(x=pl.col("x") + 500 * (pl.col("name") == "s0"))
    mean = fitted.predict(data=outlying).posterior.mean()
    assert mean[0] == pytest.approx(outlying["x"][0], abs=1)
    assert_allclose(mean[1:], fitted.predict(data=new[1:]).posterior.mean(), atol=0.1)


def test_a_known_unit_needs_only_its_name(fit):
    assert_allclose(fit.predict(unit=["s9", "s2"]).posterior.mean(), fit.posterior.mean()[[9, 2]])
    mean, variance = fit.posterior.mean()[9], fit.posterior.var()[9]
    updated = fit.predict([mean + 1], 0.5, unit=["s9"]).posterior.mean()[0]
    assert updated == pytest.approx(mean + variance / (variance + 0.25), abs=0.08)


@pytest.mark.parametrize("labels", [np.zeros(GROUPS * EACH), np.arange(GROUPS * EACH)])
def test_a_level_with_nothing_to_share_gives_the_flat_fit(data, labels):
    fit, flat = (sc.shrink("x", "se", data=data, levels=levels) for levels in (labels, None))
    assert fit.table().equals(flat.table()) and fit.guarantee.holds
    assert "has a single label, or a label for each row" in fit.notes[0]
    assert fit.effects()["effect"].is_null().all()
    assert np.isfinite(fit.predict([1.0], 1, levels=[0]).posterior.mean()).all()


def test_lazy_pandas_and_dask_tables_come_back_as_they_went_in(fit, data, monkeypatch):
    frames = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 50)
    indexed = data.to_pandas().set_axis(np.arange(len(data))[::-1])
    kinds = {
        "collect": data.lazy(),
        "copy": indexed,
        "compute": frames.from_pandas(data.to_pandas(), npartitions=3),
    }
    for finish, frame in kinds.items():
        other = sc.shrink("x", "se", data=frame, levels="g", covariates="z")
        table = getattr(other.table(), finish)()
        assert_allclose(table["rank"], fit.table()["rank"])
        assert isinstance(other.effects(), pl.DataFrame if finish == "collect" else pd.DataFrame)


def test_rare_counts_keep_their_total_and_gain_from_their_groups():
    rng, group = np.random.default_rng(1), np.arange(60).repeat(20)
    rate, size = 0.002 * rng.lognormal(0, 0.8, 60)[group], rng.lognormal(4, 0.5, group.size)
    count = rng.poisson(rate * size)
    shared, flat = (sc.shrink_counts(count, size, levels=g).posterior.mean() for g in (group, None))
    assert shared @ size == pytest.approx(count.sum(), rel=0.06)
    assert np.mean((shared - rate) ** 2) < 0.6 * np.mean((flat - rate) ** 2)


@pytest.mark.parametrize("count", [0, 10])
def test_counts_that_are_all_at_one_end_get_a_fit(count):
    posterior = sc.shrink_rates([count] * 40, 10, levels=np.arange(40) // 5).posterior
    assert_allclose(posterior.mean(), count / 10, atol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": ["a", "b", None, "a", "b"]}, "level is blank in row 3"),
        ({"levels": ["a", "b", " ", "a", "b"]}, "level is blank in row 3"),
        ({"levels": list("ababa"), "prior": sc.priors.Harmonic()}, "need the prior Adaptive"),
        ({"levels": list("ababa"), "pooled_df": 5}, "cannot be used with levels"),
        ({"levels": list("abab")}, "has 4 values"),
        ({"covariates": None, "error_correlation": 0}, "needs metric"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        sc.shrink([1, 2, 3, 4, 5], 1, **options)


def test_sizes_past_the_limits_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match=r"labels of crossed levels come to .* the limit"):
        sc.shrink(rng.normal(size=30_000), 1, levels=rng.integers(0, 5000, (30_000, 2)))
    with pytest.raises(InputError, match="levels= "):
        sc.shrink(np.arange(400), 1, covariates=[f"c{k // 2}" for k in range(400)])
