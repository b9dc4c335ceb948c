"""Quadrature against simulations of the fits themselves, and the search for a worst case."""

import numpy as np
import pytest
from scipy import special, stats

import shrinkcast as sc
from shrinkcast.paper import JamesStein, kl_estimate, stein_estimate
from shrinkcast.priors import Exchangeable, Faith, Harmonic, Mixture, Normal, Strawderman, Uniform
from shrinkcast.risk import kl, kl_gain, quadratic, squared_error, squared_error_gain, worst_case

MU = np.array([1.5, -0.5, 2.0, 0.3, 1.0, 2.5])
SE = np.geomspace(0.5, 2, 6)
LINE = sc.Subspace(np.arange(6.0), offset=[1, 0, 0, 0, 0, 0])
SYMMETRIC = [
    (Harmonic(toward=LINE), SE),
    (Strawderman(0, v0=2), SE),
    (Faith(-2, 1, toward=MU[::-1]), SE),
    (Exchangeable(), 1.3),
    (Exchangeable(guard=False, toward=1), 1.3),
    (Mixture([Harmonic(toward=0), Harmonic(), Uniform()]), 1.3),
    (Mixture([Normal(0, 1), Strawderman(0, toward=2), Harmonic(toward=-1)], [5, 3, 1]), 0.8),
]


def agrees_with_simulation(monkeypatch, risk):
    exact = risk()
    for module in (kl, quadratic):
        monkeypatch.setattr(module, "symmetry_of", lambda *_: None)
    simulated = risk()
    assert (exact.method, simulated.method) == ("quadrature", "simulation")
    assert exact.value == pytest.approx(simulated.value, abs=4 * simulated.error)


@pytest.mark.parametrize(("prior", "se"), SYMMETRIC)
def test_kl_gain(monkeypatch, prior, se):
    agrees_with_simulation(monkeypatch, lambda: kl_gain(prior, MU, se, se / 2, draws=800))


@pytest.mark.parametrize(("prior", "se"), SYMMETRIC)
def test_squared_error(monkeypatch, prior, se):
    agrees_with_simulation(monkeypatch, lambda: squared_error(prior, MU, se, draws=800))


@pytest.mark.parametrize(
    ("prior", "weights"),
    [(Harmonic(toward=LINE), SE**-4), (Mixture([Harmonic(toward=0), Harmonic()]), 3 / SE**2)],
)
def test_a_weighted_gain(monkeypatch, prior, weights):
    agrees_with_simulation(
        monkeypatch, lambda: squared_error_gain(prior, MU, SE, weights=weights, draws=800)
    )


@pytest.mark.parametrize("rule", [lambda x: x / (1 + SE**2), Normal(0, 1)])
def test_a_linear_rule_has_its_known_weighted_risk_and_gain(rule):
    weights, kept = np.arange(1.0, 7), 1 / (1 + SE**2)
    exact = weights @ ((kept * SE) ** 2 + ((1 - kept) * MU) ** 2)
    risk = squared_error(rule, MU, SE, weights=weights)
    gain = squared_error_gain(rule, MU, SE, weights=weights)
    assert risk.value == pytest.approx(exact, abs=4 * risk.error + 1e-12)
    assert gain.value == pytest.approx(weights @ SE**2 - exact, abs=4 * gain.error + 1e-12)


@pytest.mark.parametrize(
    ("prior", "options"),
    [
        (Harmonic(), {"pooled_df": 4.5}),
        (Strawderman(0, toward=1), {"pooled_df": 2}),
        (Strawderman(1), {"pooled_df": 3, "variance": "plugin"}),
        (Mixture([Harmonic(toward=0), Harmonic(toward=2)]), {"assumed_variance": 3}),
    ],
)
def test_an_unknown_variance(monkeypatch, prior, options):
    agrees_with_simulation(monkeypatch, lambda: kl_gain(prior, MU, SE, draws=800, **options))


def test_an_integrated_variance_gives_katos_density():
    generator = np.random.default_rng(0)

    def log_marginal(v, df):
        r2 = v * generator.noncentral_chisquare(6, MU @ MU / v, 200_000)
        s = generator.chisquare(df, r2.size)
        return np.log(special.betainc(2, df / 2, r2 / (r2 + v * s)) / r2**2)

    sample = log_marginal(0.5, 3 + 6) - log_marginal(1, 3)
    gain = kl_gain(Harmonic(toward=0), MU, 1, pooled_df=3)
    assert gain.value == pytest.approx(sample.mean(), abs=4 * stats.sem(sample))


def test_closed_forms_and_unbiased_estimates():
    generator = np.random.default_rng(3)
    x, y = (MU + se * generator.standard_normal((4000, 6)) for se in (SE, SE / 2))
    truth = stats.norm.logpdf(y, MU, SE / 2).sum(axis=1)
    normal, stein = Normal(1, 2), JamesStein(toward=LINE)
    for sample, risk in [
        (truth - stats.norm.logpdf(y, x, SE / 2).sum(axis=1), sc.risk.plugin_risk(SE, SE / 2)),
        (
            truth - stats.norm.logpdf(y, x, SE * 1.25**0.5).sum(axis=1),
            sc.risk.naive_risk(SE, SE / 2),
        ),
        (kl_estimate(normal, x, y, SE, SE / 2), kl_gain(normal, MU, SE, SE / 2)),
        (SE @ SE - stein_estimate(normal, x, SE), squared_error(normal, MU, SE)),
        (SE @ SE - stein_estimate(stein, x, SE), squared_error(stein, MU, SE)),
    ]:
        assert risk.value == pytest.approx(sample.mean(), abs=4 * stats.sem(sample))


def test_a_function_is_simulated_with_an_honest_error():
    exact = np.sum(SE**2 + MU**2) / 4
    runs = [squared_error(lambda x: x / 2, MU, SE, draws=80, random_state=k) for k in range(100)]
    scores = [(run.value - exact) / run.error for run in runs]
    assert abs(np.mean(scores)) < 0.5
    assert 0.8 < np.std(scores) < 1.35


@pytest.mark.parametrize("p", [3, 1500, 200_000])
def test_the_harmonic_risks_on_target_in_any_dimension(p):
    prior = Harmonic(toward=0)
    assert kl_gain(prior, np.zeros(p), 1).value == pytest.approx((p / 2 - 1) * np.log(2), rel=1e-9)
    assert squared_error(prior, np.zeros(p), 1).value == pytest.approx(2, abs=1e-9 * p)


def test_no_shrinkage_gains_nothing():
    assert kl_gain(Uniform(), MU, SE, SE[::-1]).value == 0
    assert kl_gain(Harmonic(), [1, 2, 3], 1).value == 0
    assert squared_error(Uniform(), MU, SE).value == pytest.approx(SE @ SE)


def test_the_usual_model_loses_under_unequal_errors_and_the_guarded_one_does_not():
    se = np.geomspace(0.37, 2.7, 20)
    usual = worst_case(Exchangeable(guard=False), se, draws=400)
    assert usual.loses
    again = kl_gain(Exchangeable(guard=False), usual.mu, se, draws=200, random_state=1)
    assert again.value < -4 * again.error
    assert kl_gain(Exchangeable(), usual.mu, se, draws=80).value > 0
    assert not worst_case(Exchangeable(), se, draws=80).loses


def test_a_guard_protects_its_own_weights_and_no_others():
    se = np.geomspace(0.5, 2, 6)
    assert not worst_case(Harmonic(), se, weights=se**-2).loses
    worst = worst_case(Harmonic(), se, weights=se**4)
    noisiest_moved = [
        squared_error_gain(Harmonic(), c * se * (se == 2), se, weights=se**4).value
        for c in np.linspace(1, 10, 19)
    ]
    assert worst.loses
    assert worst.value == pytest.approx(min(noisiest_moved), rel=0.1)


def test_a_simulated_search_finds_the_usual_models_loss_in_squared_error():
    se = np.geomspace(0.37, 2.7, 20)
    usual = worst_case(Exchangeable(guard=False), se, weights=se**-2, draws=400)
    assert usual.loses
    assert squared_error_gain(Exchangeable(), usual.mu, se, weights=se**-2, draws=80).value > 0


def test_the_search_finds_a_loss_that_the_other_units_gains_would_hide():
    se = np.append(np.ones(19), 1000)

    def rule(x):
        """James–Stein for the precise units; the noisy one is set to 0 unless it is 3 se away."""
        precise = x[:-1] * max(0, 1 - 17 / (x[:-1] @ x[:-1]))
        return np.append(precise, x[-1] * (abs(x[-1]) > 3000))

    assert squared_error_gain(rule, np.append(np.zeros(19), 3000), se, weights=se**-2).value > 10
    # With the precise units far away, only the noisy one's loss is left: at most about 4.
    assert worst_case(rule, se, weights=se**-2).value < -3


def test_worst_case_finds_the_minimum_of_a_symmetric_gain():
    prior = Strawderman(1, toward=0)
    worst = worst_case(prior, [2.0] * 3)
    scan = [kl_gain(prior, [c, 0, 0], 2).value for c in np.linspace(4, 14, 51)]
    assert min(scan) - 1e-4 < worst.value <= min(scan)
    assert worst.value == pytest.approx(kl_gain(prior, worst.mu, 2).value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kl_gain(Harmonic, MU, 1), "one of sc.priors"),
        (lambda: kl_gain(Harmonic(), 0, 1), "mu must have one value for each unit"),
        (lambda: kl_gain(Harmonic(), [1, np.nan], 1), "mu must be finite"),
        (lambda: kl_gain(Harmonic(), MU, [1, 2]), "se must be a number or 6 values"),
        (lambda: kl_gain(Harmonic(), MU, 1, 0), "se_next must be positive"),
        (lambda: kl_gain(Harmonic(toward=[1, 2]), MU, 1), "toward has 2 rows"),
        (lambda: kl_gain(Harmonic(), MU, 1, pooled_df=0), "pooled_df"),
        (lambda: kl_gain(Harmonic(), MU, 1, variance="exact"), "plugin"),
        (lambda: kl_gain(Harmonic(), MU, 1, draws=5), "draws"),
        (lambda: squared_error(lambda x: x[:2], MU, 1), "must return 6"),
        (lambda: squared_error("harmonic", MU, 1), "function of x"),
        (lambda: squared_error(Harmonic(), MU, 1, weights=-1), "weights must be positive"),
        (lambda: worst_case(Harmonic(), SE, weights=[1, 2]), "weights must be a number or 6"),
        (lambda: worst_case(Harmonic(), 1), "one value for each unit"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(sc.InputError, match=message):
        call()
