"""Simulations of the guarantee. Each replication is one group of a single fit."""

import numpy as np
import pytest
from guarantee import (
    COVARIANCES,
    STANDARD_ERRORS,
    TRUTHS,
    capped_error,
    correlated_gain,
    forecast_error,
    gains_over_raw,
    log_score,
    mean_and_error,
    mirrored_noise,
)

import shrinkcast as sc

SE = np.exp(np.linspace(-1, 1, 40))
# The precise units agree, so the usual model concludes that the noisy ones do too.
NOISY_UNITS_DIFFER = np.where(np.arange(40) >= 36, 5 * SE * (-1) ** np.arange(40), 0)
ONE_NOISY_UNIT_DIFFERS = np.where(np.arange(40) == 39, 5 * SE, 0)


@pytest.mark.parametrize(
    ("mu", "se_next"), [(NOISY_UNITS_DIFFER, SE / 3), (2 * ONE_NOISY_UNIT_DIFFERS, SE / 2)]
)
def test_the_guard_gains_where_the_usual_model_loses(mu, se_next):
    problem = [log_score, forecast_error], mu, SE, se_next, 240
    gains, errors = gains_over_raw(sc.priors.Exchangeable(guard=False), *problem)
    assert np.all(gains < -3 * errors)
    gains, errors = gains_over_raw(sc.priors.Exchangeable(), *problem)
    assert np.all(gains > 3 * errors)


@pytest.mark.parametrize("truth", ["noisiest tenth 8 se away", "noisier half 2 se away"])
@pytest.mark.parametrize("errors", STANDARD_ERRORS)
def test_the_default_gains_in_its_own_weights(errors, truth):
    se = STANDARD_ERRORS[errors](20)
    gain, error = gains_over_raw(None, [capped_error], TRUTHS[truth](se), se, se, 100)
    assert gain > 3 * error


@pytest.mark.parametrize("kind", COVARIANCES)
def test_the_default_gains_with_correlated_errors(kind):
    cov = COVARIANCES[kind](np.geomspace(0.4, 2.5, 12))
    mu = TRUTHS["noisiest tenth 3 se away"](np.sqrt(np.diag(cov)))
    gain, error = correlated_gain(mu, cov, tables=40)
    assert gain > 3 * error


@pytest.mark.parametrize("prior", [None, sc.priors.Exchangeable(), sc.priors.Harmonic()], ids=repr)
def test_error_saved_is_unbiased(prior):
    def saved(copies):
        return copies.error_saved(copies.se**-2) / copies.se.size

    def bias(copies):
        return copies.fit.error_saved - saved(copies)

    mu = np.linspace(-1, 1, 10)
    gains, errors = gains_over_raw(prior, [saved, bias], mu, SE[::4], SE[::-4], 1200, batches=12)
    assert gains[0] > 15 * errors[0]
    assert abs(gains[1]) < 3 * errors[1]


def test_statuses():
    x = [-1.0, 0.2, 0.9, 2.5, 4.0, 1.1]
    for prior in (None, sc.priors.Exchangeable(), sc.priors.Harmonic(), sc.priors.Uniform()):
        assert sc.shrink(x, 1, prior=prior).guarantee.holds
    assert sc.shrink(x, 1, prior=sc.priors.Exchangeable(guard=False)).guarantee.status == "none"
    assert sc.shrink(x[:3], 1, prior=sc.priors.Exchangeable(guard=False)).guarantee.holds
    assert not sc.shrink(x, 1).predict([1], [1]).guarantee.covers.any()


def test_the_defaults_forecast_is_proved_only_along_its_guard():
    x, se = [-1.0, 0.2, 0.9, 2.5, 4.0, 1.1, 0.3], np.array([1, 0.5, 1, 2, 1, 0.7, 30])
    default = sc.shrink(x, se).guarantee
    assert (default.status, default.forecasts) == ("proved", "none")
    assert default.covers.all()
    assert sc.shrink(x, 1, se_next=2).guarantee.forecasts == "proved"
    assert sc.shrink(x, 1, se_next=se).guarantee.forecasts == "none"
    # These next errors make v²/(v + u) equal to min(v, 1)/2.
    matched = np.sqrt(2 * se**4 / np.minimum(se**2, 1) - se**2)
    assert sc.shrink(x, se, se_next=matched).guarantee.forecasts == "proved"
    # An equal diagonal is not enough when the errors are correlated.
    shared_control = sc.shrink(x, cov=np.eye(7) + 1).guarantee
    assert (shared_control.status, shared_control.forecasts) == ("proved", "none")
    for prior in (sc.priors.Adaptive(guarantee="forecasts"), sc.priors.Exchangeable()):
        both = sc.shrink(x, se, se_next=se[::-1], prior=prior).guarantee
        assert (both.status, both.forecasts) == ("proved", "proved")


@pytest.mark.parametrize(("variance", "df"), [("plugin", 1), ("integrate", 3)])
def test_an_estimated_variance_can_cost_the_estimates_their_guarantee(variance, df):
    prior, rng = sc.priors.Harmonic(toward=0), np.random.default_rng(0)
    mu, tables = np.full(20, 4.0), 2000
    x = mu + mirrored_noise(rng, tables, mu.size)
    se = np.sqrt(rng.chisquare(df, tables) / df).repeat(mu.size)
    by = np.arange(tables).repeat(mu.size)
    fit = sc.shrink(x.ravel(), se, by=by, prior=prior, pooled_df=df, variance=variance)
    saved = ((x - mu) ** 2 - (fit.posterior.mean().reshape(x.shape) - mu) ** 2).sum(axis=1)
    gain, error = mean_and_error(saved)
    assert gain < -3 * error
    assert not fit.guarantee.holds
    assert fit.guarantee.forecasts == "proved"
