"""Tables of significant results, against plain Monte Carlo over the prior and against the truth."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit, log_ndtr, logsumexp, ndtr

import shrinkcast as sc
from shrinkcast.fit import sources
from shrinkcast.priors.sampling import cells

X = np.array([2.1, -2.0, 1.4, 3.6, -1.9, 2.4, 4.4, 2.2, -6.0, 2.9, 1.2])
SE = np.array([1.0, 1.0, 0.7, 1.5, 0.6, 1.2, 2.0, 0.9, 1.0, 1.4, 0.5])
TOP_HITS = Path(__file__).parents[1] / "report" / "inputs" / "top_hits.csv"


def top_hits(rng, rows, threshold, sd=1.5):
    se = rng.lognormal(0, 0.3, rows)
    total = np.hypot(sd, se)
    z = stats.norm.isf(rng.random(rows) * stats.norm.sf(threshold * se / total))
    x = z * total * rng.choice([-1, 1], rows)
    return x, se, rng.normal(x * (sd / total) ** 2, sd * se / total)


class Reference:
    """The documented model, for a table whose median se is 1. Arrays are (kinds, draws, rows)."""

    def __init__(self, x, se, threshold, centre=0.0):
        u = stats.qmc.Sobol(7, seed=0).random_base2(14).T[:, :, None]
        s, tau2, a = stats.halfcauchy.ppf(u[:3]) ** 2
        w = expit(stats.norm.ppf(u[3], -2.5, 2))
        slab, far = (np.array([[[2]], [[4]]]) * stats.t.ppf(0.5 + u[4:6] / 2, 4)) ** 2
        v, f = se**2, 0.75 / np.sqrt(1 + far)
        d = np.minimum(v, 1)
        bulk = s * d + tau2 * (1 - d) + a * (u[6] < 0.05 / se.max()) * (v - d)
        prior = np.array([bulk, bulk + slab, bulk + slab * (1 + far)])
        log_share, sd = np.log([1 - w, w * (1 - f), w * f]), np.sqrt(prior + v)
        sides = [log_ndtr((sign * centre - threshold * se) / sd) for sign in (1, -1)]
        reported = logsumexp(log_share + np.logaddexp(*sides), axis=0)
        logs = log_share + stats.norm.logpdf(x, centre, sd)
        marginal = logsumexp(logs, axis=0)
        log_weight = (marginal - reported).sum(axis=1, keepdims=True)
        self.node = np.exp(log_weight - logsumexp(log_weight))
        self.share = np.exp(logs - marginal)
        self.mean, self.variance = centre + (x - centre) * prior / sd**2, prior * v / sd**2

    def average(self, values):
        return (self.node * self.share * values).sum(axis=(0, 1))


@pytest.mark.parametrize(
    ("x", "threshold", "centre"),
    [(X, 1.96, 0.0), (X, 1.96, 0.8), (X + 3.5 * SE * np.sign(X), 5.45, 0.0)],
)
def test_the_posterior_is_that_of_the_model(x, threshold, centre):
    right = Reference(x, SE, threshold, centre)
    mean = right.average(right.mean)
    sd = np.sqrt(right.average(right.variance + (right.mean - mean) ** 2))
    prior = sc.priors.Adaptive(toward=centre) if centre else None
    posterior = sc.shrink(x, SE, selected=threshold, prior=prior).posterior
    assert np.abs((posterior.mean() - mean) / sd).max() < 0.06
    np.testing.assert_allclose(posterior.std(), sd, rtol=0.06)
    for end, tail in zip(posterior.interval(0.9), (0.05, 0.95), strict=True):
        reached = right.average(ndtr((end - right.mean) / np.sqrt(right.variance)))
        np.testing.assert_allclose(reached, tail, atol=0.03)


def test_only_the_first_measurements_count_as_selected_in_a_joint_density():
    right, y = Reference(X, SE, 1.96), 0.3 * X
    each = (right.share * stats.norm.pdf(y, right.mean, np.sqrt(right.variance + SE**2))).sum(0)
    expected = np.log(right.node[:, 0] @ each.prod(axis=1))
    found = sc.shrink(X, SE, selected=1.96).predictive.joint_logpdf(y)
    assert found == pytest.approx(expected, abs=0.15)


def test_a_new_row_is_not_taken_to_be_selected():
    """Its update is Tweedie's formula for the marginal of an unseen, unselected unit."""
    fit = sc.shrink(*top_hits(np.random.default_rng(0), 300, 1.96)[:2], selected=1.96)
    unseen = fit.predict([np.nan] * 2, 1.0).predictive.logpdf([0.49, 0.51])
    expected = 0.5 + np.diff(unseen)[0] / 0.02
    assert fit.predict([0.5], [1.0]).posterior.mean()[0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("threshold", [1.96, 5.45, 40])
def test_top_hits_are_covered_and_have_less_error(threshold):
    """The rows of one table share the error in its prior, so coverage is judged on several."""
    x, se, truth = top_hits(np.random.default_rng(1), 480, threshold)
    fit = sc.shrink(x, se, selected=threshold, by=np.arange(480) // 60)
    low, high = fit.posterior.interval(0.95)
    assert np.mean((low < truth) & (truth < high)) > 0.9
    assert np.sum((fit.posterior.mean() - truth) ** 2) < 0.7 * np.sum((x - truth) ** 2)
    assert fit.guarantee.status == "none" and np.isnan(fit.error_saved)
    assert len(fit.notes) == 1 and f"over {threshold} standard errors" in fit.notes[0]


def test_the_note_names_the_threshold_that_corrects_a_published_table():
    table = pl.read_csv(TOP_HITS)
    for too_low in (None, 1.96):
        assert (
            "set selected=5.45" in sc.shrink("beta", "se", data=table, selected=too_low).notes[-1]
        )
    found = sc.shrink("beta", "se", data=table, selected=5.45).table()
    assert found["truth"].is_between(found["shrunk_low"], found["shrunk_high"]).mean() > 0.9


@pytest.mark.parametrize("threshold", [1.96, 3, 4, 5.45])
def test_the_threshold_is_found(threshold):
    x, se, _ = top_hits(np.random.default_rng(2), 1000, threshold)
    assert f"or set selected={threshold} " in sc.shrink(x, se, prior=sc.priors.Uniform()).notes[0]


def test_signs_that_were_made_positive_change_nothing():
    signed, positive = (sc.shrink(x, SE, selected=1.96).posterior for x in (X, np.abs(X)))
    np.testing.assert_allclose(np.abs(signed.mean()), positive.mean(), atol=1e-3)


def test_ratios_and_limits_are_selected_on_the_log_scale():
    low, high = np.exp(X + np.outer([-1, 1], stats.norm.isf(0.025) * SE))
    ratios = sc.shrink(np.exp(X), low=low, high=high, log=True, selected=1.96).posterior
    expected = sc.shrink(X, SE, selected=1.96).posterior.interval(0.95)
    np.testing.assert_allclose(np.log(ratios.interval(0.95)), expected, atol=1e-3)


def test_even_one_row_is_shrunk_and_a_blank_is_unseen():
    marginal, strong = (sc.shrink([z, None], 1, selected=1.96).posterior.mean() for z in (2.1, 12))
    assert 0.3 < marginal[0] < 1.3 and 11 < strong[0] < 12 and marginal[1] == 0


def test_groups_streams_and_cells_give_the_answers_of_the_rows(monkeypatch):
    rng = np.random.default_rng(3)
    x, se, _ = np.hstack([top_hits(rng, 700, 5.45), top_hits(rng, 30, 5.45, sd=4)])
    table = pl.DataFrame({"x": x, "se": se, "trait": np.arange(730) < 700})
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 300)
    found = sc.shrink("x", "se", data=table.lazy(), by="trait", selected=5.45).posterior.mean()
    monkeypatch.setattr(cells, "LEAST_KEPT_LEVERAGE", 0)
    for rows in (slice(700), slice(700, None)):
        alone = sc.shrink(x[rows], se[rows], selected=5.45).posterior
        assert np.abs((found[rows] - alone.mean()) / alone.std()).max() < 0.05


def test_a_known_prior_needs_no_correction():
    fit = sc.shrink([4.0], 1, prior=sc.priors.Normal(0, 1), selected=1.96)
    assert fit.posterior.mean() == pytest.approx([2])


def test_a_backtest_gains_where_plain_shrinking_does_not():
    rng = np.random.default_rng(4)
    x, se, truth = top_hits(rng, 150, 1.96, sd=0.7)
    later = rng.normal(truth * np.sign(x), se)
    ours, plain = (
        sc.backtest(np.abs(x), se, later, selected=given).scores["log_score"].minus_naive
        for given in (1.96, None)
    )
    assert ours > 0.5 and plain < 0


def test_rows_short_of_the_threshold_pass_only_if_rounding_explains_them():
    sc.shrink([1.9, 2.5, 3.0], 1, selected=1.96)
    with pytest.raises(sc.InputError, match=r"well under 1.96 standard errors .* rows 1, 3"):
        sc.shrink([0.4, 2.5, -1.5], 1, selected=1.96)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"selected": 0.05}, "give selected=1.96"),
        ({"selected": 5e-8}, "give selected=5.45"),
        ({"selected": 0}, "from 1 to 100"),
        ({"selected": np.nan}, "from 1 to 100"),
        ({"selected": True}, "one number"),
        ({"selected": "p"}, "one number"),
        ({"covariates": SE}, "with covariates"),
        ({"precision_trend": True}, "with precision_trend"),
        ({"levels": X > 0}, "with levels"),
        ({"df": 10}, "with df"),
        ({"pooled_df": 10}, "with pooled_df"),
        ({"se": None, "cov": np.diag(SE**2)}, "with cov"),
        ({"prior": sc.priors.Exchangeable()}, "needs the default prior"),
        ({"prior": sc.priors.Adaptive(toward=X)}, "needs the default prior"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(sc.InputError, match=words):
        sc.shrink(X, **{"se": SE, "selected": 1.96} | options)
