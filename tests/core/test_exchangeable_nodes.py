"""The thinned and the extended rules of `Exchangeable`, against a dense grid over its variances."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

import shrinkcast as sc

PRIOR = sc.priors.Exchangeable()


def table(rows, sd, seed=0):
    rng = np.random.default_rng(seed)
    se = rng.lognormal(0, 0.5, rows)
    se /= np.median(se)
    return rng.normal(0, np.hypot(sd, se)), se


def on_a_grid(x, se, d, highest):
    """The weights of a grid over s and τ², and each row's posterior means and sds there."""
    s = np.exp(np.linspace(-13, highest + 4, 170))[:, None, None]
    tau2 = np.exp(np.linspace(-26, highest, 170))[:, None]
    prior = (s * d + tau2 * (1 - d)).reshape(-1, x.size)
    precision = 1 / (prior + se**2)
    information = precision.sum(axis=1, keepdims=True)
    residual = x - (precision @ x)[:, None] / information
    logs = (np.log(precision) - precision * residual**2).sum(axis=1) - np.log(information[:, 0])
    area = s * np.sqrt(tau2) / (1 + tau2)
    shrinkage = se**2 * precision
    sd = np.sqrt(prior * shrinkage + shrinkage**2 / information)
    return softmax(logs / 2 + np.log(area).ravel()), x - shrinkage * residual, sd


@pytest.mark.parametrize("sd, outlier", [(0, 0), (1, 0), (1, 15)])
def test_the_intervals_of_a_long_table_hold_their_tails(sd, outlier):
    x, se = table(150, sd)
    x[0] += outlier
    weight, mean, sd = on_a_grid(x, se, (se / se.max()) ** 2, highest=3)
    result = sc.shrink(x, se, prior=PRIOR).table()
    for column, tail in ("shrunk_low", 0.025), ("shrunk_high", 0.975):
        held = weight @ norm.cdf(result[column].to_numpy(), mean, sd)
        np.testing.assert_allclose(held, tail, atol=5e-5)


@pytest.mark.parametrize("rows, spread", [(20, 1), (120, 1), (120, 0)])
@pytest.mark.parametrize("far", [12, 60])
def test_a_far_new_row_is_as_if_it_had_been_fitted(rows, spread, far):
    x, se = table(rows, 1)
    x *= spread
    d = np.append(se, 1) ** 2 / se.max() ** 2
    weight, mean, sd = on_a_grid(np.append(x, far), np.append(se, 1), d, highest=9)
    expected = weight @ mean[:, -1]
    spread = np.sqrt(weight @ (sd[:, -1] ** 2 + (mean[:, -1] - expected) ** 2))
    posterior = sc.shrink(x, se, prior=PRIOR).predict(far, 1).posterior
    assert abs(posterior.mean()[0] - expected) < 0.03 * spread
    assert abs(posterior.std()[0] - spread) < 0.03 * spread


def test_groups_are_thinned_as_they_would_be_alone():
    x, se = np.hstack([table(130, 0), table(170, 1, seed=1), table(9, 1, seed=2)])
    by = np.repeat([0, 1, 2], [130, 170, 9])
    together = sc.shrink(x, se, by=by, prior=PRIOR)
    for group in range(3):
        alone = sc.shrink(x[by == group], se[by == group], prior=PRIOR)
        np.testing.assert_allclose(
            together.posterior.ppf(0.975)[by == group], alone.posterior.ppf(0.975), atol=2e-4
        )
        new = together.predict(30, 1, by=[group]), alone.predict(30, 1)
        np.testing.assert_allclose(*(own.posterior.mean() for own in new), atol=0.05)


def test_a_narrow_posterior_is_found_far_from_the_first_guess():
    rng = np.random.default_rng(124)
    x, se_next = 100 * rng.standard_cauchy(3000), rng.lognormal(0, 1, 3000)
    posterior = sc.shrink(x, 1, se_next=se_next, prior=PRIOR).posterior
    # The prior variance is millions of times the noise, so the rows stay where they are.
    np.testing.assert_allclose(posterior.mean(), x, atol=0.1)
    np.testing.assert_allclose(posterior.std(), 1, atol=1e-3)
