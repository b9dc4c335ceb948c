"""The continuous solver against reference values, closed forms and direct evaluation."""

import json
import math
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, optimize, special
from scipy.stats import binom, norm, poisson

from shrinkcast import decision
from shrinkcast.decision import ContinuousProblem
from shrinkcast.errors import InputError

RECORDS = json.loads(Path(__file__).with_name("minimax_reference.json").read_text())["records"]


def binomial_chance(theta, x, n):
    return special.comb(n, x) * theta**x * (1 - theta) ** (n - x)


def binomial(loss, n=10, **changes):
    settings = {
        "likelihood": lambda theta, x: binomial_chance(theta, x, n),
        "parameter_range": (0, 1),
        "outcomes": range(n + 1),
    }
    settings |= {} if "actions" in changes else {"action_range": (0, 1)}
    return ContinuousProblem(loss=loss, **settings | changes)


def squared(theta, action):
    return (theta - action) ** 2


def two_arms(n):
    """The whole problem: both rates free, and both counts seen."""
    return ContinuousProblem(
        lambda rates, x: binomial_chance(rates[0], x[0], n) * binomial_chance(rates[1], x[1], n),
        lambda rates, arm: np.maximum(*rates) - rates[arm],
        parameter_range=[(0, 1), (0, 1)],
        outcomes=list(product(range(n + 1), repeat=2)),
        actions=[0, 1],
    )


def normal_sign():
    edges = np.r_[-np.inf, np.linspace(-6, 6, 25), np.inf]
    return ContinuousProblem(
        lambda theta, bin: special.ndtr(edges[bin + 1] - theta) - special.ndtr(edges[bin] - theta),
        lambda theta, sign: np.maximum(-sign * theta, 0),
        parameter_range=(-6, 6),
        outcomes=range(edges.size - 1),
        actions=[-1, 1],
    )


def assert_brackets(solution, value):
    assert solution.lower <= value * (1 + 1e-11)
    assert value <= solution.upper
    assert solution.gap < 1e-6 * value


@pytest.mark.parametrize("record", RECORDS, ids=lambda r: f"{r['problem']}-{[*r.values()][1]}")
def test_reference_values(record):
    problems = {
        "binomial_squared_error": lambda: [decision.binomial_estimation(record["n"])],
        "bounded_normal_mean": lambda: [decision.bounded_normal_mean(record["m"])],
        "binomial_next_trial_kl": lambda: [decision.binomial_prediction(record["n"])],
        "normal_regret": lambda: [normal_sign()],
        "two_arm_bernoulli_regret": lambda: [
            two_arms(record["n"]),
            decision.treatment_choice(record["n"]),
        ],
    }
    for problem in problems[record["problem"]]():
        solution = problem.minimax()
        assert_brackets(solution, record["value"])
        if "prior_atoms" in record:
            assert solution.prior.atoms == pytest.approx(record["prior_atoms"], abs=1e-3)
            assert solution.prior.weights == pytest.approx(record["prior_weights"], abs=1e-3)


@pytest.mark.parametrize("n", [3, 20, 37, 64])
def test_solver_finds_the_constant_risk_rule(n):
    solution, exact = decision.binomial_estimation(n).minimax(), decision.constant_risk_rule(n)
    assert_brackets(solution, exact.risk)
    assert solution.rule == pytest.approx(exact.rule, abs=1e-3)


@pytest.mark.parametrize(
    "problem",
    [
        decision.binomial_prediction(7),
        decision.bounded_normal_mean(4),
        decision.treatment_choice(3),
    ],
    ids=repr,
)
def test_bounds_can_be_recomputed_from_the_rule_and_prior(problem):
    solution = problem.minimax()
    assert solution.certified
    assert problem.bayes_risk(solution.prior) == pytest.approx(solution.lower, rel=1e-12)
    assert problem.worst_case(solution.rule).upper == pytest.approx(solution.upper, rel=1e-9)


@pytest.mark.parametrize(
    "problem",
    [
        decision.binomial_estimation(6),
        decision.binomial_prediction(1),
        decision.binomial_prediction(12),
        decision.bounded_normal_mean(2),
        decision.treatment_choice(2),
        decision.treatment_choice(500),
    ],
    ids=repr,
)
def test_proved_curvature_and_upper_bound_hold_for_wild_rules(problem):
    rng, size = np.random.default_rng(0), len(problem.outcomes)
    (ends,) = problem.parameter_range
    theta, step = np.linspace(*ends, 2001, retstep=True)
    for _ in range(5):
        rule = rng.dirichlet([0.3, 0.3], size) if problem.actions else rng.uniform(*ends, size)
        risk = problem.risk(rule, theta)
        assert (-np.diff(risk, 2) / step**2).max() <= problem._model.curvature_of(rule)[0] + 1e-6
        worst = problem.worst_case(rule)
        assert risk.max() <= worst.upper <= worst.risk * (1 + 1e-6)


def test_a_proved_curvature_finds_a_spike_between_grid_points():
    width = 2e-5
    problem = binomial(
        lambda theta, _: np.exp(-(((theta - 0.123456) / width) ** 2) / 2),
        n=1,
        actions=["only"],
        curvature=lambda rule: 1 / width**2,
    )
    assert problem.worst_case(["only", "only"]).upper == pytest.approx(1, rel=1e-6)


def test_the_normal_rule_keeps_its_bound_between_quadrature_nodes():
    solution = decision.bounded_normal_mean(3).minimax()
    atoms, weights = solution.prior

    def posterior_mean(x):
        return special.softmax(np.log(weights) - (x - atoms) ** 2 / 2) @ atoms

    assert solution.action(1.234) == pytest.approx(posterior_mean(1.234), abs=1e-6)
    for theta in (0, 0.6, 1.122, 3):
        risk, _ = integrate.quad(
            lambda x, t: (posterior_mean(x) - t) ** 2 * norm.pdf(x - t), -14, 14, args=(theta,)
        )
        assert risk <= solution.upper
        assert risk == pytest.approx(solution.problem.risk(solution.rule, theta)[0], abs=1e-7)


@pytest.mark.parametrize(
    "loss",
    [
        lambda t, a: abs(t - a),
        lambda t, a: np.maximum(abs(t - a) - 0.05, 0),
        lambda t, a: special.huber(0.1, t - a),
        lambda t, a: np.exp(3 * (a - t)) - 3 * (a - t) - 1,
        lambda t, a: 1e-12 * (t - a) ** 4,
    ],
    ids=["absolute", "insensitive", "huber", "linex", "quartic"],
)
def test_own_losses_against_direct_evaluation(loss):
    solution = binomial(loss, n=6).minimax()
    (atoms, weights), x = solution.prior, np.arange(7)
    theta = np.linspace(0, 1, 20_001)[:, None]
    assert (binom.pmf(x, 6, theta) * loss(theta, solution.rule)).sum(1).max() <= solution.upper
    joint = binom.pmf(x[:, None], 6, atoms) * weights
    bayes_risk = (joint @ loss(atoms[:, None], np.r_[theta[:, 0], atoms])).min(axis=1).sum()
    assert solution.lower <= bayes_risk * (1 + 1e-12)
    assert solution.gap < 1e-6 * solution.upper
    assert not solution.certified


def test_another_family_with_a_two_point_prior():
    problem = ContinuousProblem(
        lambda theta, x: poisson.pmf(x, theta),
        squared,
        parameter_range=(0, 0.5),
        outcomes=range(15),
        action_range=(0, 0.5),
    )
    # Any count above 0 reveals θ = m. Equal risks at 0 and m then fix the estimate after a 0.
    assert_brackets(problem.minimax(), (0.5 / (1 + math.exp(0.25))) ** 2)


def test_regret_takes_off_the_best_loss():
    problem = binomial(lambda theta, action: squared(theta, action) + 10 * theta, n=4)
    assert_brackets(problem.minimax(regret=True), 1 / 36)


def test_a_minimax_risk_of_zero():
    solution = binomial(lambda theta, stake: stake**2 / 2 - theta * stake).minimax()
    assert -1e-9 < solution.lower <= solution.upper < 1e-9  # at θ = 0, any stake loses


def test_a_loss_that_jumps():
    solution = binomial(lambda theta, high: (theta > 0.3) != high, actions=[False, True]).minimax()
    assert solution.upper == pytest.approx(0.5)  # no test can separate rates either side of 0.3


def test_infinite_risk_is_reported_as_such():
    assert decision.binomial_prediction(5).worst_case(np.arange(6) / 5).upper == np.inf


def stoye_regret(n):
    def regret(z):
        return z / n**0.5 * binom.cdf(n - 1, 2 * n - 1, (1 + z / n**0.5) / 2)

    found = optimize.minimize_scalar(lambda z: -regret(z), bounds=(0, 1), options={"xatol": 1e-9})
    return -found.fun


@pytest.mark.parametrize("n", [20, 33, 5_000, 10**6, 10**9])
def test_treatment_choice_at_real_sample_sizes(n):
    solution = decision.treatment_choice(n).minimax()
    assert_brackets(solution, stoye_regret(n))
    assert solution.rule.tolist() == [[1, 0], [0.5, 0.5], [0, 1]]


def test_treatment_bounds_hold_in_the_whole_problem():
    solution, whole = decision.treatment_choice(20).minimax(), two_arms(20)
    rule = [[solution.action(seen).get(arm, 0) for arm in "AB"] for seen in whole.outcomes]
    rates = list(product(np.linspace(0, 1, 61), repeat=2))
    assert 0.99 * solution.upper < whole.risk(rule, rates).max() <= solution.upper
    prior = solution.rates, solution.prior.weights
    assert whole.bayes_risk(prior) == pytest.approx(solution.lower, rel=1e-12)


@pytest.mark.parametrize("rates", [(0.1, 0.15), (0.9, 0.6), (0, 0.02), (1, 0.97), (0.3, 0.3)])
def test_regret_at_any_rates_sums_over_the_counts(rates):
    whole, by_lead = two_arms(20), np.array([[0.9, 0.1], [1, 0], [0.3, 0.7]])
    (expected,) = whole.risk([by_lead[1 + np.sign(b - a)] for a, b in whole.outcomes], rates)
    assert decision.treatment_choice(20).regret_at(by_lead, *rates) == pytest.approx(expected)


def test_regret_at_the_hardest_rates_meets_the_bounds_in_a_large_test():
    solution = decision.treatment_choice(10**6).minimax()
    assert_brackets(solution, solution.problem.regret_at(solution.rule, *solution.rates[0]))


@pytest.mark.parametrize("regret", [0.12, 0.05, 0.01, 0.001, 2e-5])
def test_trials_for_regret_is_the_first_n_that_is_enough(regret):
    n = decision.trials_for_regret(regret)
    assert stoye_regret(n) <= regret < stoye_regret(n - 1)


def test_one_trial_is_enough_for_a_large_regret():
    assert decision.trials_for_regret(0.125) == decision.trials_for_regret(5) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: binomial(squared, outcomes=range(10)), "must sum to 1.* at θ = 1"),
        (lambda: binomial(squared, parameter_range=(0, 2)), "negative, infinite or NaN"),
        (lambda: binomial(squared, parameter_range=(1, 0)), "low below high"),
        (lambda: binomial(squared, parameter_range=(0, np.inf)), "finite"),
        (lambda: binomial(squared, parameter_range=[(0, 1)] * 3), "or two such"),
        (lambda: binomial(squared, action_range=None), "either `actions`"),
        (lambda: binomial(squared, outcomes=range(6000)), "past the limit"),
        (lambda: binomial(squared, widths=[1, 1]), "widths"),
        (lambda: binomial(lambda t, a: abs(t - a) ** 0.5), "not convex"),
        (lambda: binomial(lambda t, a: math.exp(t - a)), "NumPy"),
        (lambda: binomial(lambda t, a: squared(t, a) / t), "infinite or NaN at θ = 0"),
        (lambda: binomial(squared).minimax(tolerance=0), "tolerance"),
        (lambda: binomial(squared).risk([0.5], 0.5), "needs 11 actions"),
        (lambda: binomial(squared).bayes_risk(([2], [1])), "within parameter_range"),
        (lambda: decision.binomial_estimation(2.5), "whole number"),
        (lambda: decision.binomial_prediction(10**4), "past the limit"),
        (lambda: decision.bounded_normal_mean(0), "positive"),
        (lambda: decision.treatment_choice("10"), "finite number"),
        (lambda: decision.treatment_choice(3).minimax().action("C ahead"), "no outcome"),
        (lambda: decision.treatment_choice(3).minimax().action((1, 4)), "past the limit of 3"),
        (lambda: decision.treatment_choice(3).minimax().action(2), "must be a pair"),
        (lambda: decision.treatment_choice(3).regret_at(["A"] * 3, 5, 0.1), "between 0 and 1"),
        (lambda: decision.bounded_normal_mean(1).minimax().action([0, 1]), "the form of"),
        (lambda: binomial(squared, outcomes=[(1, 2), 3]), "tuples of one length"),
        (lambda: decision.trials_for_regret(1e-300), "billions"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
