"""Each false statement in the 2003 draft, as a counterexample. docs/paper.md lists them."""

import numpy as np
import pytest
from scipy.special import roots_genlaguerre

import shrinkcast as sc
from shrinkcast.paper import JamesStein, check_theorem_3, marginal
from shrinkcast.priors import Faith, Harmonic, Mixture, ScaleMixture, Strawderman

SE_NEXT = 0.2**0.5


def at(p, norm):
    return norm * np.eye(p)[0]


def gain(prior, mu, **options):
    return sc.risk.kl_gain(prior, mu, 1, SE_NEXT, **options).value


def rounds_to(text):
    return pytest.approx(float(text), abs=0.5 * 10.0 ** -len(text.partition(".")[2]))


def either_side(a, distance):
    return Mixture([Strawderman(a, toward=distance), Strawderman(a, toward=-distance)])


@pytest.mark.parametrize(
    ("prior", "mu", "loss"),
    [
        (Strawderman(1, toward=0), at(3, 4), "-0.038"),
        (Strawderman(1.4, toward=0), at(3, 6), "-0.0030"),
        (Strawderman(0.5, v0=0.5, toward=0), at(5, 6), "-0.0067"),
        (Faith(-3.5, 1, toward=0), at(5, 0), "-1.16"),
        (either_side(0.5, 2), at(5, 0), "-0.270"),
        (either_side(1.9, 8), at(5, 0), "-0.0012"),
    ],
)
def test_priors_that_lose_have_no_guarantee(prior, mu, loss):
    assert gain(prior, mu) == rounds_to(loss)
    guarantee = sc.shrink(mu, 1, se_next=SE_NEXT, prior=prior).guarantee
    assert not guarantee.holds
    assert guarantee.status == "none"


@pytest.mark.parametrize(("p", "a"), [(3, 1.5), (5, 0.5), (8, -1)])
def test_the_true_edge_of_strawdermans_range_is_minimax(p, a):
    prior = Strawderman(a, toward=0)
    assert sc.shrink(np.arange(p), 1, prior=prior).guarantee.holds
    assert not sc.risk.worst_case(prior, np.ones(p), SE_NEXT).loses


def test_faiths_prior_is_flat_at_the_edge_of_its_range():
    fit = sc.shrink(at(5, 3), 1, prior=Faith(-2.5, 1, toward=0))
    assert fit.guarantee.holds
    assert fit.posterior.mean().tolist() == at(5, 3).tolist()
    assert gain(Faith(-2.5, 1, toward=0), at(5, 0)) == 0
    assert 0 < gain(Faith(-2.49, 1, toward=0), at(5, 0)) < 0.02


def misjudged(ratio, mu):
    """The draft holds the prior's own variance still while the noise is misjudged."""
    return gain(Strawderman(0.5, v0=1 / ratio, toward=0), mu, assumed_variance=ratio)


def test_a_plug_in_variance_breaks_strawdermans_guarantee():
    assert misjudged(2, at(5, 5)) == rounds_to("-0.209")
    ratios, weights = roots_genlaguerre(24, 0)
    kept = weights > 1e-9
    averaged = weights[kept] @ [misjudged(ratio, at(5, 8)) for ratio in ratios[kept]]
    assert averaged == rounds_to("-0.0053")

    prior = Strawderman(0.5, toward=0)
    assert gain(prior, at(5, 8), assumed_variance=2) < 0
    fit = sc.shrink(at(5, 8), 1, prior=prior, pooled_df=2, variance="plugin")
    assert not fit.guarantee.holds


@pytest.mark.parametrize("ratio", [0.01, 0.5, 2, 100])
@pytest.mark.parametrize("norm", [0, 2, 8, 40])
def test_a_plug_in_variance_is_safe_with_the_harmonic_prior(ratio, norm):
    assert gain(Harmonic(toward=0), at(5, norm), assumed_variance=ratio) > 0


@pytest.mark.parametrize(
    ("rule", "slope"), [(JamesStein(), "0.5000"), (Harmonic(toward=0), "0.336")]
)
def test_condition_ii_fails_even_for_the_best_marginals(rule, slope):
    def along_path(v):
        return marginal(rule, at(5, 4 - np.sqrt(v)), v).log_value

    assert (along_path(1.0001) - along_path(0.9999)) / 2e-4 == rounds_to(slope)


def test_browns_formula_needs_its_factor_of_v():
    def gain_down_to(v):
        return sc.risk.kl_gain(Strawderman(0.5, toward=0), at(5, 2), 1, (v / (1 - v)) ** 0.5).value

    slope = (gain_down_to(0.4001) - gain_down_to(0.3999)) / 2e-4
    assert slope == pytest.approx(-1.40114624, abs=1e-6)


def test_strawderman_beats_harmonic_only_near_the_target():
    harmonic, strawderman = Harmonic(toward=0), Strawderman(0.5, toward=0)
    found = [gain(prior, np.full(5, c)) for c in (0, 2) for prior in (strawderman, harmonic)]
    assert found == [rounds_to(text) for text in ("3.419", "2.688", "0.073", "0.185")]
    assert gain(harmonic, at(5, 300)) == pytest.approx(9 * (5 / 6) / (2 * 300**2), rel=1e-3)


def test_estimating_the_variance_costs_nothing_at_the_target():
    plugged = gain(Harmonic(toward=0), at(7, 0), pooled_df=100, variance="plugin")
    assert plugged == pytest.approx(2.5 * np.log(6))


def test_theorem_3_needs_a_finite_marginal():
    def h(s):
        return (1 + s) ** 1.5

    assert not check_theorem_3(h, 5)
    with pytest.raises(sc.InputError, match="infinite marginal"):
        sc.shrink(at(5, 1), 1, prior=ScaleMixture(h, toward=0))


@pytest.mark.parametrize("p", [3, 5, 9])
@pytest.mark.parametrize("norm", [0, 3, 12])
def test_the_normalised_james_stein_forecast_dominates(p, norm):
    assert gain(JamesStein(), at(p, norm)) > 0


def test_the_harmonic_prior_needs_the_right_metric():
    """With se_next out of proportion, the plain harmonic prior loses and `Harmonic` gains."""
    mu, se_next = at(5, 3), np.array([5, 0.05, 0.05, 0.05, 0.05]) ** -0.5
    found = sc.risk.kl_gain(Harmonic(toward=0), mu, 1, se_next)
    assert found.value == pytest.approx(0.039, abs=4 * found.error + 0.0005)

    generator = np.random.default_rng(0)
    share = se_next**2 / (1 + se_next**2)

    def mean_log_marginal(v):
        noise = np.sqrt(v) * generator.standard_normal((2000, 5))
        return marginal(Harmonic(toward=0), mu + np.vstack([noise, -noise]), v).log_value.mean()

    plain = mean_log_marginal(share) - mean_log_marginal(np.ones(5))
    assert plain == pytest.approx(-0.216, abs=0.025)
