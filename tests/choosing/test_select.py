"""`select` against simulated truths, and on every kind of table."""

import choosing
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from choosing import EFFECTS, Picks

import shrinkcast as sc
from shrinkcast.fit import sources
from shrinkcast.fit.choosing import selection


@pytest.mark.parametrize(
    ("effects", "times_bh"), [("null", 0), ("sparse", 0.9), ("shifted", 1), ("normal", 2)]
)
def test_few_picks_are_false_and_as_many_are_true_as_with_bh(effects, times_bh):
    trial = choosing.estimates(np.random.default_rng(1), EFFECTS[effects], 1000, 12)
    picks = Picks.of([trial], 12)
    assert picks.false < 0.13
    assert picks.true >= times_bh * picks.true_bh


@pytest.mark.parametrize("kind", choosing.KINDS)
def test_every_kind_of_fit_allows_for_values_at_the_threshold(kind):
    picks = Picks.of([kind(np.random.default_rng(1), EFFECTS["shifted"], 400)])
    assert picks.false < 0.2
    # One control that every arm shares may be unlucky, and only BH takes no account of that.
    assert picks.true > 0.8 * picks.true_bh * (kind is not choosing.shared_control)


def test_many_useless_covariates_do_not_make_noise_into_picks():
    rng = np.random.default_rng(1)
    assert Picks.of([choosing.covariates(rng, EFFECTS["null"], 400) for _ in range(2)]).false == 0


def test_a_loaded_prior_judges_one_test_by_its_archive(tmp_path):
    rng, picked = np.random.default_rng(1), {}
    for effects in ("sparse", "normal"):
        fit = sc.shrink(*choosing.measured(rng, EFFECTS[effects](rng, 3000)))
        fit.save(tmp_path / "prior.json")
        saved = sc.load(tmp_path / "prior.json")
        picked[effects] = [saved.predict(x, 1).select()[0] for x in (1.0, 2.4, 4.0)]
        x = np.linspace(-3, 5, 50)
        assert (saved.predict(x, 1).select() == fit.predict(x, 1).select()).all()
    # Under the true priors, the chances of a false pick at 2.4 are 0.68 and 0.04.
    assert picked == {"sparse": [False, False, True], "normal": [False, True, True]}


def test_a_known_unit_is_judged_on_both_its_measurements():
    x = np.append(np.random.default_rng(1).normal(size=200), [2.8, 5, 6, 4.5])
    fit = sc.shrink(x, 1, unit=np.arange(x.size))
    assert fit.predict([2.8], 1, unit=[200]).select()[0]
    assert not fit.predict([2.8], 1, unit=[999]).select()[0]


def test_sure_rows_do_not_carry_doubtful_or_blank_ones():
    x = [*[9.0] * 60, *np.linspace(-1, 1, 60), np.nan]
    assert sc.shrink(x, 1).select().nonzero()[0].tolist() == list(range(60))


def test_a_rate_with_no_successes_may_be_exactly_zero():
    assert sc.shrink_rates([0] * 20 + [1, 9], 50).select(above=0).nonzero()[0].tolist() == [20, 21]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    x, se = choosing.measured(rng, EFFECTS["shifted"](rng, 600))
    return pl.DataFrame({"x": x, "se": se, "g": np.arange(600) % 2, "Selected": "yes"})


def test_tables_of_every_kind_get_the_same_column(frame, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 250)
    options = {"by": "g", "prior": sc.priors.Exchangeable()}
    threshold = frame["g"].to_numpy() * 0.5
    expected = sc.shrink("x", "se", data=frame, **options).select(threshold)
    lazy = sc.shrink("x", "se", data=frame.lazy(), **options).table(above=threshold).collect()
    spread = dd.from_pandas(frame.to_pandas(), npartitions=2)
    spread = sc.shrink("x", "se", data=spread, **options).table(above=threshold).compute()
    assert 40 < expected.sum() < 150
    for table in (lazy, spread):
        assert table["selected_2"].to_numpy().dtype == bool
        assert (table["selected_2"].to_numpy() == expected).all()


def test_below_mirrors_above_and_a_stricter_rate_picks_fewer(frame):
    fit = sc.shrink("x", "se", data=frame)
    mirrored = sc.shrink(7 - 10 * frame["x"], 10 * frame["se"]).select(below=7)
    assert (fit.select() != mirrored).sum() <= 1
    strict = fit.select(fdr=0.01)
    assert fit.select()[strict].all()
    assert 0 < strict.sum() < fit.select().sum()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "no natural threshold"),
        ({"above": 0.1, "below": 0.2}, "not both"),
        ({"above": 30}, "not a percentage"),
        ({"above": "high"}, "finite number"),
        ({"below": [0.1, 0.2]}, "each of the 3 rows"),
        ({"above": 0.1, "fdr": 10}, "between 0 and 1"),
    ],
)
def test_bad_arguments_are_named(given, message):
    with pytest.raises(sc.InputError, match=message):
        sc.shrink_rates([1, 2, 3], 10, stabilize=True).select(**given)


def test_a_rule_is_worked_out_once_and_does_not_outlive_its_arguments(monkeypatch):
    x, calls = np.random.default_rng(0).normal(0, 3, 60), []
    fit_weights = selection.fit_weights
    monkeypatch.setattr(selection, "fit_weights", lambda *a: calls.append(0) or fit_weights(*a))
    fit, threshold = sc.shrink(x, 1), np.zeros(60)
    asked = [{"above": threshold}, {"above": threshold, "fdr": 0.7}, {"below": threshold}]
    picks = [fit.select(**keywords) for keywords in asked]
    assert fit.table(below=threshold)["selected"].to_list() == picks[2].tolist()
    assert len(calls) == 1
    for keywords, picked in zip(asked, picks, strict=True):
        assert (sc.shrink(x, 1).select(**keywords) == picked).all()
    threshold -= 2
    assert fit.select(below=threshold).sum() < picks[2].sum()
