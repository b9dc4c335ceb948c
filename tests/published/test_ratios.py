"""With `log=True`, every result is the exponential of the fit to the logs."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shrinkcast as sc

ODDS = pl.read_csv(Path(__file__).parent / "odds_ratio.csv")
RNG = np.random.default_rng(0)
X, SE = RNG.normal(0.2, 0.6, 12), RNG.uniform(0.2, 0.5, 12)
QUICK = {"prior": sc.priors.Exchangeable()}
PANEL = {"unit": np.arange(12) // 3, "period": np.arange(12) % 3}
RATIOS = ["shrunk", "shrunk_low", "shrunk_high", "next_low", "next_high"]


def assert_exponential(ratios, logs, tolerance=1e-6):
    ratios, logs = (fit.table().lazy().collect() for fit in (ratios, logs))
    assert_allclose(np.log(ratios[RATIOS].to_numpy()), logs[RATIOS].to_numpy(), atol=tolerance)
    assert_allclose(ratios["shrunk_sd"] / ratios["shrunk"], logs["shrunk_sd"], atol=tolerance)
    for same in ("prob_positive", "rank"):
        assert_allclose(ratios[same], logs[same], atol=5 * tolerance)


def test_published_odds_ratios():
    logs = sc.shrink("logOR", "SE", data=ODDS)
    assert_exponential(sc.shrink("OR", "SE", data=ODDS.lazy(), log=True), logs, 0.01)
    assert_exponential(sc.shrink("OR", low="L95", high="U95", data=ODDS, log=True), logs, 0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"se": SE, "covariates": SE**2, "by": np.arange(12) % 2, **QUICK},
        {"se": SE, "df": 5, **QUICK},
        {"se": SE, "pooled_df": 9, **QUICK},
        {"cov": np.diag(SE**2) + 0.05, "unit": np.arange(12), **QUICK},
        {"se": SE, **PANEL},
    ],
)
def test_every_kind_of_fit(options):
    ratios, logs = sc.shrink(np.exp(X), log=True, **options), sc.shrink(X, **options)
    assert_exponential(ratios, logs)
    assert_allclose(ratios.error_saved, logs.error_saved)
    new = {key: options[key] for key in ("covariates", "by", "unit", "period") if key in options}
    assert_exponential(ratios.predict(np.exp(-X), SE, **new), logs.predict(-X, SE, **new))


def test_one_ratio_is_log_normal():
    fit = sc.shrink([2.0], 0.5, log=True, prior=sc.priors.Normal(0, 0.5))
    exact, at = stats.lognorm(0.125**0.5, scale=2**0.5), np.array([[-1], [0], [0.7], [3]])
    for method in ("pdf", "cdf", "sf"):
        assert_allclose(getattr(fit.posterior, method)(at), getattr(exact, method)(at))
    assert_allclose(fit.posterior.joint_logpdf([3]), exact.logpdf(3))
    assert stats.kstest(fit.posterior.rvs(2000, 0)[:, 0], exact.cdf).pvalue > 0.01


def test_the_guarantee_and_the_backtest_are_about_the_logs():
    ratios = sc.backtest(np.exp(X), SE, np.exp(X / 2), log=True, **QUICK)
    logs = sc.backtest(X, SE, X / 2, **QUICK)
    assert_allclose(list(ratios.scores.values()), list(logs.scores.values()), atol=1e-6)
    assert "logs" in ratios.fit.guarantee.reason
    low, high = np.exp(X + np.outer([-1.959964, 1.959964], SE))
    ratios = sc.backtest(np.exp(X), low=low, high=high, log=True, **PANEL)
    logs = sc.backtest(X, SE, **PANEL)
    assert_allclose(list(ratios.scores.values()), list(logs.scores.values()), atol=1e-4)


def test_logs_are_not_taken_for_ratios():
    with pytest.raises(sc.InputError, match="not their logs"):
        sc.shrink(X, SE, log=True)
