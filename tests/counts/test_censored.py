"""Counts that are only ranges, against SciPy's sums, plain Monte Carlo and the hidden counts."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import shrinkcast as sc
from shrinkcast.distributions.counts.censored import (
    CHANCE,
    ENDLESS,
    SLOPES,
    Observed,
    Updating,
    in_range,
    stand_in,
)
from shrinkcast.distributions.counts.families import BINOMIAL, POISSON
from shrinkcast.fit import sources
from shrinkcast.priors.sampling import cells

BOTH = [sc.shrink_rates, sc.shrink_counts]
PRIORS = np.array([[0.05, 2], [3, 50], [3, 5000], [40, 200], [5000, 9000], [2000, 1e6]]).T


def hide(counts):
    return np.where(counts < 10, "<10", counts.astype(str))


def simulated(rng, rows, effect=0.0):
    size = np.ceil(400 * rng.lognormal(0, 1, rows)).astype(int)
    rate = 0.04 * np.exp(rng.normal(effect, 0.4, rows))
    return rng.binomial(size, rate), size, rate


def ranges_in(fit):
    return next(note for note in fit.notes if "only a range" in note).split("(")[1].split(")")[0]


@pytest.mark.parametrize("family", [BINOMIAL, POISSON])
@pytest.mark.parametrize(("low", "high"), [(0, 9), (1, 4), (20, 99), (0, 299), (101, ENDLESS)])
def test_a_range_has_the_sum_of_its_counts_probabilities(family, low, high):
    (a, b), n = PRIORS, 1000
    k = np.arange(low, min(high, n if family is BINOMIAL else 40_000) + 1)[:, None]
    law = stats.betabinom(n, a, b) if family is BINOMIAL else stats.nbinom(a, b / (b + n))
    logs = law.logpmf(k)
    weight = np.exp(logs - logsumexp(logs, axis=0))
    ranges = np.outer([low, high, n], np.ones(a.size))
    np.testing.assert_allclose(
        in_range(family, (a, b), ranges, CHANCE)[0] + logs[0],
        logsumexp(logs, axis=0),
        atol=1e-4,
        rtol=1e-3,
    )
    updating = Updating(
        Observed(family, stand_in(*ranges[:2]), ranges[2], list(ranges)), a, b, SLOPES
    )
    means, variances = family.moments(*family.updated(a, b, k, n))
    mean = (weight * means).sum(axis=0)
    variance = (weight * (variances + (means - mean) ** 2)).sum(axis=0)
    np.testing.assert_allclose(family.moments(*updating.updated()), [mean, variance], rtol=2e-3)
    matched = family.moments(*family.updated(a, b, *updating.equivalent()))
    np.testing.assert_allclose(matched, [mean, variance], rtol=2e-2)
    scores = (weight * np.array(family.scores(a + 0 * k, b + 0 * k, k, n))).sum(axis=1)
    np.testing.assert_allclose(updating.scores(), scores, rtol=2e-3, atol=1e-3)


def test_the_posterior_is_that_of_the_model():
    """The reference weights draws from the documented hyperprior, and sums over each range."""
    cells = ["<5", 12, "<5", 30, 7, "1-9", 19, 9, "<5", 41]
    exposure = np.array([2, 6, 1, 10, 5, 3, 8, 2, 6, 14]) / 5.5
    counts = [np.arange(5) if c == "<5" else np.arange(1, 10) if c == "1-9" else [c] for c in cells]
    u = stats.qmc.Sobol(6, seed=0).random_base2(14).T
    intercept, sigma = 1 + 2.5 * u[0], stats.expon.ppf(u[1], scale=0.5)
    w, shift = expit(stats.norm.ppf(u[2], -3.5, 2)), stats.norm.ppf(u[3], 0, 1.5)
    slab, far = (np.array([[0.5], [4]]) * stats.t.ppf(0.5 + u[4:] / 2, 4)) ** 2
    f = 0.75 / np.sqrt(1 + far)
    share = np.array([1 - w, w * (1 - f), w * f])
    a = 1 / (sigma**2 + np.array([0 * slab, slab, slab * (1 + far)]))
    b = a / np.exp(intercept + np.outer([0, 1, 1], shift))
    rows = [(np.array(k)[:, None, None], n) for k, n in zip(counts, exposure, strict=True)]
    masses = [share * stats.nbinom.pmf(k, a, b / (b + n)) for k, n in rows]
    node = np.prod([mass.sum(axis=(0, 1)) for mass in masses], axis=0) / np.cosh(intercept / 2)
    node /= node.sum()

    fit = sc.shrink_counts(cells, exposure)
    ends, later, joint = np.array(fit.posterior.interval(0.9)), np.arange(10) + 3, node.copy()
    for row, ((k, n), mass) in enumerate(zip(rows, masses, strict=True)):
        given = mass / (mass.sum(axis=(0, 1)) + 1e-300)
        weight, shape, rate = given * node, a + k, b + n
        mean = np.sum(weight * shape / rate)
        sd = np.sqrt(np.sum(weight * shape * (shape + 1) / rate**2) - mean**2)
        assert abs(fit.posterior.mean()[row] - mean) < 0.05 * sd
        assert fit.posterior.std()[row] == pytest.approx(sd, rel=0.04)
        tails = [np.sum(weight * stats.gamma.cdf(end * rate, shape)) for end in ends[:, row]]
        np.testing.assert_allclose(tails, [0.05, 0.95], atol=0.025)
        joint *= (given * stats.nbinom.pmf(later[row], shape, rate / (rate + n))).sum(axis=(0, 1))
    assert fit.predictive.joint_logpdf(later) == pytest.approx(np.log(joint.sum()), abs=0.3)


def test_a_published_table_has_nearly_the_mean_of_its_hidden_counts():
    table = pl.read_csv(Path(__file__).with_name("suppressed.csv"))
    hidden, full = (sc.shrink_counts(c, "people", data=table) for c in ("deaths", "hidden_deaths"))
    assert hidden.posterior.mean().mean() == pytest.approx(full.posterior.mean().mean(), rel=0.05)
    assert hidden.table()["deaths"].to_list() == table["deaths"].to_list()


@pytest.mark.parametrize("shrink", BOTH)
@pytest.mark.parametrize("keyword", ["covariates", "levels", "period"])
def test_a_third_censored_keeps_the_coverage_and_the_mean(shrink, keyword):
    rng = np.random.default_rng(0)
    label = np.arange(900) // 3
    effect = rng.normal(0, 0.3, 300)[label]
    counts, size, rate = simulated(rng, 900, effect)
    options = {
        "covariates": {"covariates": effect, "size_trend": True},
        "levels": {"levels": label},
        "period": {"unit": label, "period": np.arange(900) % 3},
    }[keyword]
    fit, full = (shrink(each, size, **options) for each in (hide(counts), counts))
    low, high = fit.posterior.interval(0.95)
    assert 0.93 < np.mean((low < rate) & (rate < high)) < 0.97
    assert fit.posterior.mean().mean() == pytest.approx(full.posterior.mean().mean(), rel=0.03)
    if keyword == "period":
        coming, expected = (each.forecast().posterior.mean().mean() for each in (fit, full))
        assert coming == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("shrink", BOTH)
def test_groups_streams_and_cells_give_the_answers_of_the_rows(shrink, monkeypatch):
    counts, size, _ = simulated(np.random.default_rng(1), 430)
    # The first chunk has no range in it.
    order = np.argsort(-counts, kind="stable")
    counts, size, first = hide(counts[order]), size[order], order < 400
    table = pl.DataFrame({"k": counts, "n": size, "first": first})
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 150)
    found = shrink("k", "n", data=table.lazy(), by="first").posterior.mean()
    monkeypatch.setattr(cells, "LEAST_KEPT_LEVERAGE", 0)
    alone = shrink(counts[first], size[first]).posterior
    assert np.nanmax(np.abs(found[first] - alone.mean()) / alone.std()) < 0.06


@pytest.mark.parametrize("shrink", BOTH)
def test_cells_keep_the_next_counts_of_censored_rows(shrink, monkeypatch):
    rng = np.random.default_rng(0)
    size, rate = rng.integers(20, 400, 500), rng.beta(4, 36, 500)
    count, later = rng.binomial(size, rate, (2, 500))
    hidden = np.where(count < 10, "<10", count.astype(str))
    binned = shrink(hidden, size).predictive.joint_logpdf(later)
    monkeypatch.setattr(cells, "LEAST_KEPT_LEVERAGE", 0)
    assert binned == pytest.approx(shrink(hidden, size).predictive.joint_logpdf(later), abs=0.5)


@pytest.mark.parametrize("levels", [None, np.arange(60) % 6])
def test_a_new_range_is_the_mixture_of_its_counts(levels):
    fit = sc.shrink_counts(*simulated(np.random.default_rng(2), 60)[:2], levels=levels)
    chance = fit.predict([np.nan] * 3, 200).predictive.pmf([3, 4, 5])
    means = [fit.predict([k], 200).posterior.mean()[0] for k in (3, 4, 5)]
    found = fit.predict(["3-5"], 200).posterior.mean()[0]
    assert found == pytest.approx(np.average(means, weights=chance), rel=0.003)


@pytest.mark.parametrize(
    ("cells", "suppressed", "expected"),
    [
        (["<10", 12, "15"], None, "0 to 9"),
        (["<10", 12, 0], None, "1 to 9"),
        (["<10", 3, 0], None, "0 to 9"),
        (["0-9", 12, 0], None, "0 to 9"),
        (["<10", 12, 15], (1, 9), "1 to 9"),
        ([" <= 5", "≥20", "6 to 8"], None, "0 to 5; 6 to 8; 20 or more"),
        (["Fewer than 5", "100+", "5–7"], None, "0 to 4; 5 to 7; 100 or more"),
        (["Suppressed", "*", 12], (1, 9), "1 to 9"),
        ([None, np.nan, 12], (0, 4), "0 to 4"),
    ],
)
def test_ranges_are_read_as_they_are_written(cells, suppressed, expected):
    assert ranges_in(sc.shrink_counts(cells, 100, suppressed=suppressed)) == expected


def test_every_way_to_write_a_range_gives_one_answer():
    size, fits = [50, 80, 120, 200], []
    for written in (["1-9", 12, "1 to 9", 25], [None, 12, None, 25], ["*", "12", "", "25"]):
        frame = pd.DataFrame({"k": written, "n": size})
        fits += [sc.shrink_rates(written, size, suppressed=(1, 9))]
        fits += [sc.shrink_rates("k", "n", data=frame, suppressed=(1, 9))]
    assert np.ptp([fit.posterior.mean() for fit in fits], axis=0).max() == 0


def test_rows_that_say_nothing_are_unseen():
    fit = sc.shrink_rates(["<10", None, 12, 25], [5, None, 80, 200], suppressed=(0, 9))
    unseen = [fit.predict().posterior.mean()[0], fit.predict(trials=500).posterior.mean()[0]]
    np.testing.assert_allclose([*fit.posterior.mean()[:2], *unseen], unseen[0])


@pytest.mark.parametrize("held_out", [False, True])
def test_a_backtest_scores_later_ranges_fairly(held_out):
    rng = np.random.default_rng(3)
    first, size, rate = simulated(rng, 300)
    later, scores = rng.poisson(size * rate), []
    for shown in (hide(later), later.astype(str)):
        given = {"events": hide(first), "exposure": size, "later": shown}
        if held_out:
            unit, period = np.arange(600) % 300, np.arange(600) // 300
            both = np.append(hide(first), shown)
            given = {"events": both, "exposure": size[unit], "unit": unit, "period": period}
        scores.append(sc.backtest_counts(**given).scores)
    ranged, exact = scores
    assert ranged["log_score"].shrinkcast > exact["log_score"].shrinkcast + 0.3
    assert ranged["log_score"].minus_naive > 0 and 0.92 < ranged["coverage"].shrinkcast < 0.99
    np.testing.assert_allclose(ranged["weighted_error"][:3], exact["weighted_error"][:3], rtol=0.15)


@pytest.mark.parametrize(
    ("cell", "options", "words"),
    [
        ("Suppressed", {}, r"'Suppressed'\) in row 2. .* suppressed=\(1, 9\)"),
        ("*", {}, "suppressed="),
        ("9-1", {}, "Write a count as"),
        ("<0", {}, "Write a count as"),
        ("<2.5", {"suppressed": (1, 9)}, "Write a count as"),
        (">100", {}, "more than trials"),
        ("<10", {"stabilize": True}, "stabilize needs exact counts"),
        *[(3, {"suppressed": bad}, "must be the least") for bad in (9, (9, 1), (0.5, 9), "*")],
    ],
)
def test_refusals(cell, options, words):
    with pytest.raises(sc.InputError, match=words) as error:
        sc.shrink_rates([12, cell, 20], 50, **options)
    assert "blank" not in str(error.value)


def test_a_count_with_no_top_keeps_its_floor():
    """Its interval has a long upper tail, and must not reach down among the other rates."""
    others = np.random.default_rng(4).poisson(100, 20)
    posterior = sc.shrink_counts([">900", *others], 1).posterior
    low, high = np.array(posterior.interval(0.95))[:, 0]
    assert 800 < low < 1000 and high > 2000


@pytest.mark.parametrize("seed", [0, 3, 6])
def test_levels_with_ranges_that_some_components_make_certain(seed):
    random, region = np.random.default_rng(seed), np.repeat(np.arange(8), 20)
    logs = 0.4 * random.normal(size=8)[region] + 0.2 * random.normal(size=160)
    rate, people = 0.001 * (1 + seed % 2) * np.exp(logs), random.integers(1000, 12_000, 160)
    deaths = [k if k > 9 else "<10" for k in random.poisson(people * rate).tolist()]
    shrunk = sc.shrink_counts(deaths, people, levels=region).posterior.mean()
    assert np.sqrt(np.mean(np.log(shrunk / rate) ** 2)) < 0.35
