"""What the default prior is for."""

import numpy as np
import pytest
from adaptive_simulations import behind_the_oracle, winner_covered
from guarantee import (
    TRUTHS,
    capped_error,
    forecast_error,
    gains_over_raw,
    log_score,
    unequal_se_next,
)

import shrinkcast as sc


@pytest.mark.parametrize("shape", ["normal", "sparse", "ab-tests", "skewed", "two-clusters"])
def test_forecasts_nearly_as_well_as_an_oracle(shape):
    assert behind_the_oracle(shape, seed=0) < 0.01


def test_the_winners_interval_holds_where_a_normal_priors_does_not():
    assert winner_covered(80) > 0.88
    assert winner_covered(80, sc.priors.Exchangeable()) < 0.85


@pytest.mark.parametrize(("p", "tables"), [(6, 300), (40, 60), (200, 20)])
@pytest.mark.parametrize(
    ("guarantee", "losses"),
    [("estimates", [capped_error]), ("forecasts", [log_score, forecast_error])],
)
def test_beats_the_raw_numbers_where_the_noisy_rows_are_displaced(guarantee, losses, p, tables):
    prior, se = sc.priors.Adaptive(guarantee=guarantee), np.geomspace(0.4, 2.5, p)
    mu = TRUTHS["noisiest tenth 3 se away"](se)
    gains, errors = gains_over_raw(prior, losses, mu, se, unequal_se_next(p), tables)
    assert np.all(gains > errors)


def test_an_outlier_is_left_alone_and_the_rest_shrink():
    fit = sc.shrink([-0.5, 0.5] * 20 + [500], 1)
    assert fit.posterior.mean()[-1] == pytest.approx(500, abs=0.1)
    assert np.abs(fit.posterior.mean()[:-1]).max() < 0.1
    assert np.isfinite(fit.predictive.logpdf(-500)).all()
    assert np.isfinite(fit.predictive.joint_logpdf(np.full(41, -500)))


def test_distant_clusters_each_shrink_to_their_own_centre():
    rng = np.random.default_rng(0)
    truth = rng.choice([-1000.0, 1000.0], 400)
    posterior = sc.shrink(truth + rng.normal(size=400), 1).posterior
    assert np.sqrt(np.mean((posterior.mean() - truth) ** 2)) < 0.25
    assert posterior.std().max() < 0.6
