"""Each note fires on the kind of table that it names, and seldom on a sound one."""

import numpy as np
import polars as pl
import pytest
from report.simulated_tables import notes_for, simulated_notes

import shrinkcast as sc
from shrinkcast.fit import sources
from shrinkcast.fit.diagnostics import diagnose
from shrinkcast.fit.result import fitted_table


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


def test_a_trend_that_the_fit_allows_for_gets_no_note():
    x, se = better_measured_more(np.random.default_rng(3), 300)
    assert len(notes_for(x, se)) == 1
    assert notes_for(x, se, precision_trend=True) == []
    assert notes_for(x, se, covariates=np.log(se)) == []


def test_counts_and_means_model_their_own_trend():
    rng = np.random.default_rng(10)
    trials = rng.integers(5, 600, 200)
    hits = rng.binomial(trials, 0.1 + trials / 3000)
    unit = np.repeat(np.arange(200), trials // 20 + 1)
    means = sc.shrink_means(rng.normal(trials[unit] / 200), unit)
    assert (
        diagnose(fitted_table(sc.shrink_rates(hits, trials)).posteriors)
        == diagnose(fitted_table(means).posteriors)
        == []
    )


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
