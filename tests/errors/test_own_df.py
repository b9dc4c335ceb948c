"""Standard errors with degrees of freedom of their own."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special, stats

import shrinkcast as sc
from shrinkcast.fit import sources

X = np.array([-1.0, 0.2, 0.9, 2.5, 4.0, 1.1])
SE = np.array([1, 0.5, 1, 2, 1, 0.7])


def genes(count, df, seed=0):
    rng = np.random.default_rng(seed)
    truth, sd = rng.normal(size=count), np.sqrt(6 / rng.chisquare(6, count))
    se = sd * np.sqrt(rng.chisquare(df, count) / df)
    return truth, rng.normal(truth, sd), se


def test_moderation_is_smyths():
    _, x, se = genes(300, 4)
    log = np.log(se**2) - special.digamma(2) + np.log(2)
    excess = log.var(ddof=1) - special.polygamma(1, 2)
    half = optimize.brentq(lambda h: special.polygamma(1, h) - excess, 0.1, 1e3)
    prior_variance = np.exp(log.mean() + special.digamma(half) - np.log(half))
    moderated = np.sqrt((2 * half * prior_variance + 4 * se**2) / (2 * half + 4))
    _, high = sc.shrink(x, se, df=4, prior=sc.priors.Uniform()).posterior.interval()
    np.testing.assert_allclose(high - x, moderated * stats.t.ppf(0.975, 2 * half + 4), rtol=1e-5)


def test_df_lowers_the_error_and_restores_coverage():
    truth, x, se = genes(4000, 3)
    plain, moderated = (
        sc.shrink(x, se, df=df, prior=sc.priors.Exchangeable()).posterior for df in (None, 3)
    )
    errors = [np.mean((fit.mean() - truth) ** 2) for fit in (plain, moderated)]
    covered = [np.mean(np.abs(fit.cdf(truth) - 0.5) < 0.475) for fit in (plain, moderated)]
    assert errors[1] < 0.95 * errors[0]
    assert covered[0] < 0.92 < 0.935 < covered[1] < 0.965


def test_infinite_df_is_no_df():
    fit = sc.shrink(X, SE, df=np.inf)
    np.testing.assert_array_equal(fit.posterior.mean(), sc.shrink(X, SE).posterior.mean())
    assert fit.guarantee.holds


def test_an_estimate_of_exactly_zero():
    fit = sc.shrink([*X, 0], [*SE, 1], df=4)
    assert np.isfinite(fit.table().to_numpy()).all()
    assert fit.guarantee.status == "approximate"
    assert sc.shrink(X, SE, df=4, prior=sc.priors.Normal(0, 1)).guarantee.status == "none"


def test_known_and_blank_rows_are_left_as_they_are():
    df = [np.inf, 3, 3, 3, 3, 3, np.nan]
    fit = sc.shrink([*X, np.nan], [*SE, 1], df=df, se_next=2, prior=sc.priors.Uniform())
    assert fit.posterior.std()[0] == 1
    np.testing.assert_allclose((fit.predictive.var() - fit.posterior.var())[:6], 4)


def test_a_lazy_table_and_new_rows(monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 16)
    _, x, se = genes(50, 4)
    data = pl.DataFrame({"x": x, "se": se, "df": 3 + np.arange(50) % 4})
    eager, lazy = (
        sc.shrink("x", "se", df="df", data=table, prior=sc.priors.Exchangeable())
        for table in (data, data.lazy())
    )
    np.testing.assert_allclose(lazy.table().collect()["shrunk"], eager.table()["shrunk"], atol=1e-6)
    assert eager.predict([5], [0.01], df=1).posterior.std()[0] > 0.3


@pytest.mark.parametrize("df", [0, -2, np.nan, 0.5])
def test_bad_df_is_named(df):
    with pytest.raises(sc.InputError, match="df is blank or below 1 in row 2"):
        sc.shrink(X, SE, df=[4, df, 4, 4, 4, 4])


@pytest.mark.parametrize(("power", "estimated"), [(0, True), (0, False), (1, True), (-0.5, True)])
def test_the_data_say_how_se_depends_on_df(power, estimated):
    rng = np.random.default_rng(0)
    df = np.resize([3, 300], 1000)
    truth, sd = rng.normal(size=1000), ((df + 1) / 30) ** (-power / 2)
    x, se = rng.normal(truth, sd), sd * np.sqrt(rng.chisquare(df) / df if estimated else 1)
    moderated = sc.shrink(x, se, df=df, prior=sc.priors.Uniform()).posterior.std()
    np.testing.assert_allclose(moderated, sd, rtol=0.1 if estimated else 0.25)
    covered = np.abs(sc.shrink(x, se, df=df).posterior.cdf(truth) - 0.5) < 0.475
    assert min(covered[::2].mean(), covered[1::2].mean()) > 0.9
