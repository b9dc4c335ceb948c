"""`value_of_test` against a closed form, and against testing and shipping simulated units."""

import numpy as np
import pytest
from scipy.stats import norm

import shrinkcast as sc


@pytest.mark.parametrize("side", ["above", "below"])
def test_a_normal_prior_has_the_closed_form(side):
    fit = sc.shrink([0.0], 1, prior=sc.priors.Normal(0.3, 2))
    se = np.array([1e-6, 0.1, 1, 30])
    spread, gap = 4 / np.hypot(2, se), (0.3 - 1) * (1 if side == "above" else -1)
    expected = gap * norm.cdf(gap / spread) + spread * norm.pdf(gap / spread)
    assert fit.value_of_test(se, **{side: 1}) == pytest.approx(expected, abs=2e-4)
    assert fit.value_of_test(np.inf, **{side: 1}) == pytest.approx(max(gap, 0))


def test_ratios_gain_in_their_logs():
    x = np.random.default_rng(0).normal(0, 0.3, 50)
    of_logs = sc.shrink(x, 0.1).value_of_test(0.2, above=np.log(1.1))
    assert sc.shrink(np.exp(x), 0.1, log=True).value_of_test(0.2, 1.1) == pytest.approx(of_logs)


@pytest.mark.parametrize("kind", ["rates", "counts"])
def test_the_gain_of_counts_is_that_of_each_outcome_times_its_chance(kind):
    rng, shrink = np.random.default_rng(0), getattr(sc, f"shrink_{kind}")
    fit = shrink(rng.binomial(50, rng.beta(3, 20, 300)), 50)
    counts = np.arange(21.0 if kind == "rates" else 150.0)
    chance = fit.predict(np.nan, 20).predictive.pmf(counts[:, None])[:, 0]
    gain = chance @ np.maximum(fit.predict(counts, 20).posterior.mean() - 0.15, 0)
    assert fit.value_of_test(20, above=0.15) == pytest.approx(gain, rel=0.03)


def test_each_group_gains_what_its_simulated_units_do():
    rng = np.random.default_rng(0)
    group, sparse = np.arange(8000) % 2, (rng.random(8000) < 0.2) * rng.normal(0, 3, 8000)
    truth = np.where(group, rng.normal(-0.5, 1, 8000), sparse)
    fit = sc.shrink(rng.normal(truth), 1, by=group)
    shipped = fit.predict(rng.normal(truth, 1.5), 1.5, by=group).posterior.mean() > 0
    values = fit.value_of_test([1.5, 0.5])
    assert values[0] == pytest.approx(np.bincount(group, truth * shipped) / 4000, abs=0.02)
    assert (values[1] > values[0]).all()


def test_bad_sizes_are_refused():
    with pytest.raises(sc.InputError, match="positive"):
        sc.shrink([0.0], 1, prior=sc.priors.Normal(0, 1)).value_of_test(-1)
    with pytest.raises(sc.InputError, match="whole number of trials"):
        sc.shrink_rates([1, 2, 3], 10, stabilize=True).value_of_test(0.01, above=0.2)
