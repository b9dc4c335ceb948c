"""The numerics of the default prior, against computations that share none of them."""

import numpy as np
import pytest
from mcmc_check import Table, compare, rms, sample
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import shrinkcast as sc
from shrinkcast.priors.sampling import cells, selection


@pytest.mark.parametrize(
    "case",
    [
        "normal:20",
        "outlier:20",
        "3-covariates:30",
        "sparse:250",
        "noisy-row-2se:20",
        "noisy-row-8se:20",
        "many-noisy:40",
        "widely-unequal:30",
    ],
)
def test_agrees_with_a_short_mcmc_run(case):
    table = Table.simulate(case)
    errors = compare(table, sample(table, steps=250 if table.x.size > 100 else 600, kept=3000))
    assert rms(errors["mean"]) < 0.025
    assert rms(errors["tail"]) < 0.005
    assert np.abs(errors["next tail"]).max() < 0.006


def test_the_joint_density_is_the_posterior_mean_of_the_likelihood():
    table = Table.simulate("sparse:12")
    fit = sc.shrink(table.x, table.se)
    y = fit.predictive.rvs(random_state=0)[0]
    draws = sample(table, steps=500, kept=10_000)
    residual, variance, logs = table.components(draws)
    pull = table.se**2 / variance
    spread = table.se**2 * (2 - pull)
    own = -(np.log(2 * np.pi * spread) + (y - table.x + pull * residual) ** 2 / spread) / 2
    given = (logsumexp(logs + own, axis=0) - logsumexp(logs, axis=0)).sum(axis=1)
    assert fit.predictive.joint_logpdf(y) == pytest.approx(
        logsumexp(given, b=1 / len(draws)), abs=0.2
    )


MIXED = sc.priors.Mixture([sc.priors.Adaptive(), sc.priors.Harmonic()])


@pytest.mark.parametrize(
    ("p", "options"),
    [(5, {}), (300, {}), (3000, {}), (250, {"pooled_df": 20}), (250, {"prior": MIXED})],
)
def test_the_joint_density_of_the_truth_is_that_of_a_precise_forecast(monkeypatch, p, options):
    table = Table.simulate(f"normal:{p}")
    table.se[0] = 100  # so that the noisy rows may be more spread
    fit = sc.shrink(table.x, table.se, **options)
    truth = fit.posterior.rvs(random_state=0)[0]
    ours = fit.posterior.joint_logpdf(truth)
    monkeypatch.setattr(cells, "LEAST_KEPT_LEVERAGE", 0)
    precise = sc.shrink(table.x, table.se, se_next=table.se / 1000, **options).predictive
    assert ours == pytest.approx(precise.joint_logpdf(truth), abs=0.5)


def test_an_unbounded_joint_density_is_refused():
    table = Table.simulate("sparse:300")
    with pytest.raises(sc.AccuracyError, match="many true values are equal"):
        sc.shrink(table.x, table.se).posterior.joint_logpdf(np.zeros(300))


def long_table(p, columns):
    """The first covariate tracks log se, and the last marks three rows."""
    table, rng = Table.simulate(f"ab-tests:{p}"), np.random.default_rng(1)
    z = np.c_[np.log(table.se), rng.normal(size=p), np.arange(p) < 3][:, :columns]
    return {
        "estimate": table.x + z.sum(axis=1),
        "se": table.se,
        "covariates": z if columns else None,
    }


@pytest.mark.parametrize(("columns", "outlier"), [(0, 0), (3, 0), (2, 1e7)])
def test_cells_and_thinning_change_little(monkeypatch, columns, outlier):
    table = long_table(4000, columns)
    table["estimate"][-1] += outlier
    y = table["estimate"] + table["se"] * np.random.default_rng(2).normal(size=4000)

    def summaries():
        fit = sc.shrink(**table)
        total_sd = fit.posterior.combine(np.ones(4000)).std()
        return fit.posterior.mean() / table["se"], total_sd, fit.predictive.joint_logpdf(y)

    quick = summaries()
    monkeypatch.setattr(cells, "LEAST_KEPT_LEVERAGE", 0)
    monkeypatch.setattr(selection, "THINNED_FROM", np.inf)
    monkeypatch.setattr(selection, "WORK_A_COLUMN", 10**9)
    slow = summaries()
    assert rms(quick[0] - slow[0]) < 0.01
    assert np.abs(quick[0] - slow[0]).max() < 0.1
    assert_allclose(quick[1], slow[1], rtol=0.1)
    assert quick[2] == pytest.approx(slow[2], abs=0.6)


@pytest.mark.parametrize("q", [1e-9, 0.025, 0.5, 0.9])
@pytest.mark.parametrize("p", [20, 500, 40_000])
def test_ppf_inverts_cdf(p, q):
    posterior = sc.shrink(**long_table(p, 0)).posterior
    assert_allclose(posterior.cdf(posterior.ppf(q)), q, rtol=1e-5)


def test_the_joint_density_finds_two_clusters_that_lie_inside_a_wide_spread():
    rng = np.random.default_rng(0)
    se, se_next = np.where(np.arange(200) < 180, 1.0, 10), rng.lognormal(0, 0.5, 200)
    truth, gains = 2 * se * (-1) ** np.arange(200), []
    for x, y in rng.normal(truth, [se, se_next], (6, 2, 200)):
        fit = sc.shrink(x, se, se_next=se_next, prior=sc.priors.Adaptive(guarantee="forecasts"))
        gains.append(fit.predictive.joint_logpdf(y) - fit.predictive.logpdf(y).sum())
    # The rows are nearly independent. A search that missed the clusters would cost about 30.
    assert min(gains) > -5
