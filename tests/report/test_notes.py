"""Each note fires on the kind of table that it names, and seldom on a sound one."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from report.simulated_tables import (
    LEVELS,
    correlated,
    far_from_zero,
    notes_for,
    pooled,
    selected,
    simulated_notes,
)
from scipy.stats import norm

import shrinkcast as sc
from shrinkcast.fit import sources
from shrinkcast.fit.diagnostics import repeated_names
from shrinkcast.fit.result import fitted_table

INPUTS = Path(__file__).parent / "inputs"


def published(rng, p):
    """Significant results, and one in thirty of the rest."""
    se = rng.lognormal(0, 0.4, 30 * p)
    x = rng.normal(0.5, np.hypot(1, se))
    kept = (np.abs(x / se) > 1.96) | (rng.random(se.size) < 1 / 30)
    return x[kept][:p], se[kept][:p]


def proportions(rng, p):
    trials = rng.integers(30, 600, p)
    x = np.maximum(rng.binomial(trials, rng.beta(8, 72, p)), 1) / trials
    return x, np.sqrt(x * (1 - x) / trials)


def percentages(rng, p):
    return 100 * np.array(proportions(rng, p))


def rounded_proportions(rng, p):
    return np.round(proportions(rng, p), 3)


def rates(rng, p):
    exposure = rng.uniform(5, 50, p)
    events = np.maximum(rng.poisson(exposure), 1)
    return events / exposure, np.sqrt(events) / exposure


def correlations(rng, p):
    r = np.tanh(rng.normal(0.1, 0.5, p))
    return r, (1 - r**2) / 4


def better_measured_more(rng, p):
    se = rng.lognormal(0, 0.5, p)
    return rng.normal(-1.5 * np.log(se), np.hypot(1, se)), se


def interval_widths_for_errors(rng, p):
    se = rng.lognormal(0, 0.4, p)
    return rng.normal(0, np.hypot(0.5, se)), 3.92 * se


def sound(rng, p):
    se = rng.lognormal(0, 0.4, p)
    return rng.normal(0, np.hypot(1, se)), se


BROKEN = [
    (published, "selected for significance"),
    (proportions, "computed from the estimates"),
    (percentages, "computed from the estimates"),
    (rounded_proportions, "computed from the estimates"),
    (rates, "computed from the estimates"),
    (correlations, "nearly a function of the estimates"),
    (better_measured_more, "precision_trend=True"),
    (interval_widths_for_errors, "vary far less"),
]


@pytest.mark.parametrize(("make", "words"), BROKEN)
def test_a_broken_table_gets_its_own_note_and_no_other(make, words):
    rng = np.random.default_rng(0)
    notes = [notes_for(*make(rng, 200)) for _ in range(20)]
    assert sum(len(found) == 1 and words in found[0] for found in notes) >= 17


def test_sound_tables_seldom_get_a_note():
    assert np.mean([bool(notes) for _, notes in simulated_notes(repeats=2)]) < 0.02


def test_strong_effects_are_not_mistaken_for_selection():
    rng = np.random.default_rng(1)
    for effect in (2.46, 3, 4, 6):
        assert notes_for(rng.normal(effect, 1, 20_000), 1) == []


def test_the_square_root_of_a_rate_is_sound():
    rng = np.random.default_rng(2)
    exposure = rng.uniform(5, 50, 300)
    assert notes_for(np.sqrt((rng.poisson(exposure) + 0.25) / exposure), 0.5 / exposure**0.5) == []


def test_small_tables_of_rare_events_on_the_arcsine_scale_hide_no_counts():
    rng, found = np.random.default_rng(18), 0
    for trials in np.exp(rng.uniform(2.5, 6.5, (200, 50))).astype(int):
        x = np.arcsin(np.sqrt((rng.binomial(trials, 0.03) + 0.25) / (trials + 0.5)))
        found += any("computed from the estimates" in n for n in notes_for(x, 0.5 / trials**0.5))
    assert found <= 4


def test_a_trend_that_the_fit_allows_for_gets_no_note():
    x, se = better_measured_more(np.random.default_rng(3), 300)
    assert len(notes_for(x, se)) == 1
    assert notes_for(x, se, precision_trend=True) == []
    assert notes_for(x, se, covariates=np.log(se)) == []


def sized_fits(rng, slope, **options):
    trials = rng.integers(5, 600, 200)
    hits = rng.binomial(trials, 0.1 + slope * trials / 3000)
    unit = np.repeat(np.arange(200), trials // 20 + 1)
    return [
        sc.shrink_rates(hits, trials, **options),
        sc.shrink_rates(hits, trials, stabilize=True, **options),
        sc.shrink_counts(hits, trials, **options),
        sc.shrink_means(rng.normal(slope * trials[unit] / 200), unit, **options),
    ]


def test_counts_and_means_model_their_own_trend():
    for fit in sized_fits(np.random.default_rng(10), 1, size_trend=True):
        assert fitted_table(fit).diagnosis.notes == []


def test_a_clear_trend_with_size_is_suggested():
    for slope in (0, 1):
        for fit in sized_fits(np.random.default_rng(10), slope, size_trend=False):
            assert sum("set size_trend=True" in note for note in fit.notes) == slope
            assert "assumptions" not in fit.guarantee.reason


def test_heavy_tailed_rates_are_no_trend_with_size():
    rng = np.random.default_rng(0)
    exposure = rng.lognormal(2, 1, (20, 500))
    events = rng.poisson(exposure * (rng.pareto(1.2, (20, 500)) + 1))
    for table in zip(events, exposure, strict=True):
        fit = sc.shrink_counts(*table, size_trend=False, stabilize=True, prior=sc.priors.Uniform())
        assert fitted_table(fit).diagnosis.notes == []


def top_hits(rng, p, threshold=5.45, sides=2):
    """The first p estimates whose z is beyond a threshold."""
    se = rng.lognormal(0, 0.3, 400_000)
    z = rng.normal(0, max(threshold / 3, 1.2), se.size)
    kept = {2: np.abs(z), 1: z, -1: -z}[sides] > threshold
    return (z * se)[kept][:p], se[kept][:p]


@pytest.mark.parametrize("sides", [2, 1, -1])
@pytest.mark.parametrize("threshold", [1.28, 1.64, 2.58, 3.29, 5.45, 8])
def test_selection_is_found_at_any_threshold(threshold, sides):
    rng = np.random.default_rng(11)
    notes = [notes_for(*top_hits(rng, 100, threshold, sides)) for _ in range(5)]
    assert [len(found) == 1 and "selected for" in found[0] for found in notes] == [True] * 5


@pytest.mark.parametrize("sides", [2, 1])
@pytest.mark.parametrize("threshold", [3, 4, 5.45])
@pytest.mark.parametrize(("rows", "fewest"), [(30, 14), (300, 20), (3000, 20)])
def test_selected_noise_is_found_in_small_large_and_rounded_tables(rows, fewest, threshold, sides):
    rng, found = np.random.default_rng(14), 0
    for _ in range(20):
        z = norm.isf(rng.random(rows) * norm.sf(threshold)) * rng.choice([1, -1][:sides], rows)
        se = rng.choice([0.3, 0.35, 0.4], rows)
        found += any("selected for" in note for note in notes_for((z * se).round(2), se))
    assert found >= fewest


def test_an_edge_at_zero_is_no_selection():
    """Positive estimates cannot be told from those of a quantity that is never negative."""
    notes = notes_for(*top_hits(np.random.default_rng(12), 200, 0, sides=1))
    assert not any("selected for" in note for note in notes)


@pytest.mark.parametrize("make", LEVELS)
def test_discrete_and_bounded_levels_keep_their_guarantee(make):
    rng = np.random.default_rng(15)
    fits = [sc.shrink(*make(rng, p), prior=sc.priors.Uniform()) for p in (60, 300, 3000) * 10]
    assert sum(not fit.guarantee.holds for fit in fits) <= 1


def test_a_real_trend_between_zero_and_one_is_no_mark_of_proportions():
    rng = np.random.default_rng(16)
    for _ in range(40):
        se = 0.02 * rng.lognormal(0, 0.5, 300)
        x = rng.normal(0.7 - 0.02 * np.log(se / 0.02), np.hypot(0.05, se))
        assert not any("computed from the estimates" in note for note in notes_for(x, se))


@pytest.mark.parametrize("digits", [0, 1, 9])
@pytest.mark.parametrize("rows", [3, 4, 5])
def test_studies_that_agree_by_chance_get_a_note_at_the_stated_level(rows, digits):
    """Equal true values are the worst case. At 1%, over 12 of 500 has a chance of 0.002."""
    rng = np.random.default_rng(17)
    errors = rng.uniform(0.8, 1.5, (500, rows))
    assert sum(bool(notes_for(rng.normal(3.3, se).round(digits), se)) for se in errors) <= 12


def test_published_top_hits_have_no_guarantee():
    fit = sc.shrink("beta", "se", data=pl.read_csv(INPUTS / "top_hits.csv"))
    assert "selected for significance" in fit.notes[0]
    assert (fit.guarantee.status, fit.guarantee.covers.any()) == ("none", False)
    assert "selected for significance" in fit.guarantee.reason
    assert np.isnan(fit.error_saved)
    assert "error saved" not in repr(fit)


@pytest.mark.parametrize(("make", "words"), BROKEN)
def test_a_broken_assumption_voids_the_guarantee_of_its_group(make, words):
    rng = np.random.default_rng(0)
    x, se = np.hstack([sound(rng, 200), make(rng, 400)])
    group = np.repeat(["sound", "broken"], [200, 400])
    fit = sc.shrink(x, se, by=group, prior=sc.priors.Uniform())
    (note,) = fit.notes
    assert "in group 'broken'" in note
    if make is better_measured_more:
        assert fit.guarantee.holds
        assert fit.guarantee.covers.all()
    else:
        assert fit.guarantee.status == "none"
        assert words in fit.guarantee.reason
        assert fit.guarantee.covers.tolist() == (group == "sound").tolist()


def test_errors_may_follow_the_true_values_but_not_the_estimates():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        truth = 1000 * np.exp(2 * rng.normal(size=300))
        x = rng.normal(truth, 0.1 * truth)
        assert sc.shrink(x, 0.1 * truth, prior=sc.priors.Uniform()).guarantee.holds
        for rows in (50, 300):
            (note,) = notes_for(x[:rows], 0.1 * x[:rows])
            assert "nearly a function of the estimates" in note


def test_a_narrow_pile_far_from_zero_is_too_little_spread():
    rng = np.random.default_rng(13)
    for x in (np.full(5, 3.3), rng.normal(5, 0.3, 60), rng.normal(-8, 0.5, 3000)):
        (note,) = notes_for(x, 1)
        assert "vary far less" in note


def repeats(fit):
    return [note for note in fit.notes if "each row was taken as a separate unit" in note]


@pytest.mark.parametrize("kind", ["polars", "pandas", "lazy", "dask"])
def test_a_repeated_name_gets_a_note(kind, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 4)
    table = pl.read_csv(INPUTS / "repeated_unit.csv").sort("week", "shop")
    data = {
        "polars": table,
        "pandas": table.to_pandas(),
        "lazy": table.lazy(),
        "dask": dd.from_pandas(table.to_pandas(), npartitions=3),
    }[kind]
    (note,) = repeats(sc.shrink_rates("sales", "visits", data=data, unit="shop"))
    assert note.startswith("The name 'a' repeats in unit (column 'shop')")
    assert "periods" in note
    assert "levels" in note
    assert not repeats(sc.shrink("sales", 2, data=data, unit="shop", by="week"))


def test_blank_and_distinct_names_are_no_repeat():
    x = [-1.0, 0.2, 0.9, 2.5, 4.0, 1.1]
    fit = sc.shrink(x, 1, unit=[None, None, "1", 1, "01", np.nan])
    assert not repeats(fit)
    assert repeats(fit.predict([1, 2], 1, unit=["01", "01"]))
    assert "name 7 repeats" in repeats(sc.shrink(x, 1, unit=[1, 7, 3, 4, 5, 7]))[0]


def test_repeats_far_apart_are_found_from_a_few_of_the_names(monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 500)
    monkeypatch.setattr(repeated_names, "MOST_NAMES", 50)
    table = pl.DataFrame({"id": np.arange(4000) % 2000, "x": np.arange(4000.0)})
    for rows, found in ((2000, 0), (4000, 1)):
        fit = sc.shrink("x", 1, data=table[:rows].lazy(), unit="id", prior=sc.priors.Uniform())
        assert len(repeats(fit)) == found


def test_errors_that_are_shared_may_leave_little_spread():
    x = np.random.default_rng(9).normal(0, 0.3, 30)
    assert notes_for(x, 1) != []
    assert sc.shrink(x, cov=0.09 * np.eye(30) + 0.91).notes == []
    assert notes_for(x, 1, pooled_df=2) == notes_for(x, 1, pooled_df=2, variance="plugin") == []


def test_groups_at_different_levels_and_precisions_are_no_trend():
    rng = np.random.default_rng(4)
    x, se = np.hstack([sound(rng, 100), np.multiply(sound(rng, 100), 5) + np.array([[40], [0]])])
    assert notes_for(x, se) != []
    assert notes_for(x, se, by=np.repeat(["a", "b"], 100)) == []


def test_a_small_group_at_fault_is_named_beside_a_huge_one():
    rng = np.random.default_rng(5)
    x, se = np.hstack([sound(rng, 200_000), published(rng, 100)])
    (note,) = notes_for(x, se, by=np.repeat(["clicks", "papers"], [200_000, 100]))
    assert "selected for significance in group 'papers':" in note


def test_groups_too_small_to_judge_are_judged_together():
    (note,) = notes_for(*published(np.random.default_rng(6), 500), by=np.arange(500) % 100)
    assert "selected for significance across the groups" in note


@pytest.mark.parametrize("factor", [1e-150, 1e150])
def test_notes_do_not_depend_on_the_units(factor):
    for make in (published, better_measured_more, interval_widths_for_errors):
        x, se = make(np.random.default_rng(7), 200)
        assert notes_for(x * factor, se * factor) == notes_for(x, se) != []


def test_chunks_and_blank_rows_leave_the_notes_as_they_were(monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 70)
    x, se = better_measured_more(np.random.default_rng(8), 300)
    table = pl.DataFrame({"x": [*x, None], "se": [*se, 1.0]})
    assert notes_for("x", "se", data=table.lazy())[1:] == notes_for(x, se) != []


def test_a_hard_edge_is_found_among_widely_spread_values():
    z = np.random.default_rng(0).normal(0, 26**0.5, 10**5)
    assert "selected for" in notes_for(z[abs(z) > 5.45][:100], 1)[0]


@pytest.mark.parametrize("threshold", [2.58, 3.29, 4.42, 5.45])
@pytest.mark.parametrize(("rows", "variance", "fewest"), [(30, 5, 17), (100, 26, 14)])
def test_a_hard_edge_is_found_at_customary_thresholds(rows, variance, fewest, threshold):
    rng = np.random.default_rng(19)
    notes = [notes_for(selected(rng, rows, threshold, variance**0.5), 1) for _ in range(20)]
    assert sum("selected for" in "".join(found) for found in notes) >= fewest


@pytest.mark.parametrize("make", [far_from_zero, correlated, pooled])
def test_gaps_at_zero_and_shared_errors_are_no_selection(make):
    rng = np.random.default_rng(20)
    assert sum("selected for" in "".join(make(rng, p)) for p in (10, 30, 100) * 30) <= 1


def test_a_floor_of_whole_numbers_is_no_hard_edge():
    x = 1 + np.random.default_rng(21).geometric(0.4, 200)
    assert "selected for" not in "".join(notes_for(x, 1))


def test_selection_is_found_with_a_covariance_or_a_pooled_variance():
    x, se = pl.read_csv(INPUTS / "top_hits.csv").select("beta", "se").to_numpy().T
    serial = 0.3 ** np.abs(np.subtract.outer(range(x.size), range(x.size)))
    for errors in (
        {"cov": np.diag(se**2)},
        {"cov": serial * np.outer(se, se)},
        {"se": se, "pooled_df": 50},
        {"se": se, "pooled_df": 50, "variance": "plugin"},
    ):
        fit = sc.shrink(x, **errors, prior=sc.priors.Harmonic())
        assert "selected for significance" in fit.notes[0]
        assert fit.guarantee.status == "none"


def test_an_outlier_that_a_prior_without_tails_pulls_in_is_named():
    x = np.r_[8, np.random.default_rng(0).normal(size=199)]
    either = sc.priors.Mixture([sc.priors.Harmonic(toward=0), sc.priors.Harmonic(toward=1)])
    for errors in (
        {"cov": np.eye(200), "prior": sc.priors.Exchangeable()},
        {"se": 1, "prior": sc.priors.Exchangeable()},
        {"se": 1, "prior": either},
    ):
        fit = sc.shrink(x, **errors)
        (note,) = fit.notes
        assert note.startswith("Shrinking moved 1 row (row 1) by over 4.4 standard errors")
        assert fit.guarantee.holds
    assert sc.shrink(x, 1).notes == sc.shrink(x[1:], cov=np.eye(199)).notes == []


@pytest.mark.parametrize("kind", ["polars", "lazy", "dask"])
def test_blank_rows_and_outliers_are_named_across_chunks(kind, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 30)
    x = np.random.default_rng(0).normal(size=200)
    x[[1, 40, 41, 90, 120, 150, 197, 199]], x[170] = np.nan, 8
    table = pl.DataFrame({"x": x, "group": ["a"] * 198 + ["b"] * 2})
    data = {"polars": table, "lazy": table.lazy(), "dask": dd.from_pandas(table.to_pandas(), 3)}
    fit = sc.shrink("x", 1, data=data[kind], by="group", prior=sc.priors.Exchangeable())
    unseen, too_small, outlier = fit.notes
    assert unseen.startswith("7 rows (rows 2, 41, 42, 91, 121 and 2 more) without an estimate")
    assert too_small.endswith("1 row (row 200) without an estimate got no result.")
    assert "1 row (row 171)" in outlier
