"""Finite problems: worked cases, and random ones against brute force over all certain rules."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linprog
from scipy.stats import binom

from shrinkcast import decision
from shrinkcast.decision import Problem, programme
from shrinkcast.errors import InputError

thorough = settings(max_examples=60, deadline=None, derandomize=True, database=None)
GUESS = Problem([[0.7, 0.3], [0.3, 0.7]], [[0, 1], [1, 0]])


def distributions(shape):
    """Small whole-number weights, so that zeros and ties are common."""

    def normalise(weights):
        weights = weights + (weights.sum(axis=-1, keepdims=True) == 0)
        return weights / weights.sum(axis=-1, keepdims=True)

    return arrays(int, shape, elements=st.integers(0, 3), fill=st.nothing()).map(normalise)


@st.composite
def problems(draw, states=None):
    states = states or draw(st.integers(1, 4))
    outcomes, actions = draw(st.integers(1, 4)), draw(st.integers(1, 3))
    loss = arrays(int, (states, actions), elements=st.integers(-2, 4), fill=st.nothing())
    return Problem(draw(distributions((states, outcomes))), draw(loss))


def all_risks(problem, regret=False):
    """The risks of every rule that does not randomise: rules × states."""
    loss = problem.loss - regret * problem.loss.min(axis=1, keepdims=True)
    rules = product(range(loss.shape[1]), repeat=len(problem.outcomes))
    return np.array([(problem.likelihood * loss[:, rule]).sum(axis=1) for rule in rules])


def room_to_improve(problem, rule):
    """The most total risk that a mixture of certain rules saves without costing any state."""
    risks, own = all_risks(problem), problem.risk(rule)
    mixture = linprog(risks.sum(axis=1), risks.T, own + 1e-12, [np.ones(len(risks))], [1])
    return own.sum() - mixture.fun


@thorough
@given(problems(), st.booleans())
def test_minimax_closes_the_duality_gap_and_is_admissible(problem, regret):
    solution, risks = problem.minimax(regret), all_risks(problem, regret)
    assert solution.lower == pytest.approx((risks @ solution.prior).min(), abs=1e-12)
    assert solution.upper == pytest.approx(problem.risk(solution.rule, regret=regret).max())
    assert 0 <= solution.gap < 1e-9
    assert room_to_improve(problem, solution.rule) < 1e-7


@thorough
@given(problems(), st.data())
def test_admissibility_agrees_with_brute_force_and_proves_its_verdict(problem, data):
    rule = data.draw(distributions((len(problem.outcomes), len(problem.actions))))
    verdict = problem.admissibility(rule)
    assert verdict.admissible == (room_to_improve(problem, rule) < 1e-7)
    if verdict:
        assert verdict.prior.min() > 0
        best = (all_risks(problem) @ verdict.prior).min()
        assert verdict.prior @ problem.risk(rule) == pytest.approx(best, abs=1e-9)
    else:
        assert problem.dominates(verdict.better_rule, rule)
        assert room_to_improve(problem, verdict.better_rule) < 1e-7


@thorough
@given(problems(), st.data())
def test_bayes_rule_is_best_on_average_and_admissible_despite_zero_weights(problem, data):
    prior = data.draw(distributions(len(problem.states)))
    rule, best = problem.bayes(prior), (all_risks(problem) @ prior).min()
    assert problem.bayes_risk(prior) == pytest.approx(best, abs=1e-12)
    assert problem.bayes_risk(prior, rule) == pytest.approx(best, abs=1e-12)
    assert room_to_improve(problem, rule) < 1e-7
    assert problem.admissibility(rule).admissible


@thorough
@given(problems(states=2))
def test_risk_set_is_the_hull_of_the_certain_rules(problem):
    angles = np.linspace(0, 2 * np.pi, 97)
    directions = np.array([np.cos(angles), np.sin(angles)])
    extent = (all_risks(problem) @ directions).max(axis=0)
    assert (problem.risk_set() @ directions).max(axis=0) == pytest.approx(extent, abs=1e-12)


@thorough
@given(problems(), st.data())
def test_rao_blackwell_never_raises_a_convex_risk(coarse, data):
    # Splitting each outcome by a coin that ignores the state adds noise and no information.
    likelihood = np.kron(coarse.likelihood, data.draw(distributions(3)))
    power = data.draw(st.sampled_from([1, 2, 4]))
    problem = Problem(
        likelihood, lambda s, a: abs(s - a) ** power, states=coarse.states, actions=range(4)
    )
    rule = data.draw(distributions((likelihood.shape[1], 4)))
    estimates, outcome = problem.mean_action(rule), np.arange(likelihood.shape[1]) // 3
    assert problem.is_sufficient(outcome)
    for statistic in (None, outcome):
        assert problem.risk(problem.equivalent_rule(rule, statistic)) == pytest.approx(
            problem.risk(rule)
        )
        averaged = problem.rao_blackwell(estimates, statistic)
        assert likelihood @ averaged == pytest.approx(likelihood @ estimates)
        assert (problem.risk(averaged) <= problem.risk(estimates) + 1e-12).all()
    assert (problem.risk(estimates) <= problem.risk(rule) + 1e-12).all()


@thorough
@given(problems())
def test_minimal_statistic_merges_exactly_the_proportional_outcomes(problem):
    group, p = problem.sufficient_statistic(), problem.likelihood
    for x, y in product(np.flatnonzero(p.any(axis=0)), repeat=2):
        proportional = np.allclose(np.outer(p[:, x], p[:, y]), np.outer(p[:, y], p[:, x]))
        assert (group[x] == group[y]) == proportional


def test_the_sum_of_tosses_is_minimal_and_turns_the_first_toss_into_the_mean():
    tosses, rates = list(product((0, 1), repeat=4)), [0.0, 0.2, 0.7]
    likelihood = [[np.prod([p if t else 1 - p for t in x]) for x in tosses] for p in rates]
    problem = Problem(likelihood, np.eye(3), outcomes=tosses)
    assert problem.sufficient_statistic().tolist() == [sum(x) for x in tosses]
    assert problem.is_sufficient(sum)
    assert not problem.is_sufficient(max)
    assert problem.rao_blackwell([x[0] for x in tosses]) == pytest.approx(np.mean(tosses, axis=1))
    with pytest.raises(InputError, match=r"not sufficient.*\(0, 0, 0, 1\) and \(0, 0, 1, 1\)"):
        problem.equivalent_rule([0] * 16, max)


def test_vanishing_probabilities_still_tell_outcomes_apart():
    problem = Problem(binom.pmf(np.arange(201), 200, [[0.1], [0.8]]), np.eye(2))
    assert problem.sufficient_statistic().tolist() == list(range(201))


def test_only_the_fair_coin_is_minimax_without_data():
    assert Problem([[1], [1]], [[0, 1], [1, 0]]).minimax().rule.tolist() == [[0.5, 0.5]]


def test_a_rule_can_be_beaten_by_a_mixture_alone():
    verdict = Problem([[1], [1]], [[0, 1, 0.6], [1, 0, 0.6]]).admissibility([2])
    assert verdict.better_rule[0, 2] == 0


def test_a_bayes_rule_for_zero_weights_can_be_dominated():
    problem = Problem([[1], [1]], [[0, 0], [2, 1]])
    assert problem.bayes_risk([1, 0], [0]) == problem.bayes_risk([1, 0])
    assert problem.admissibility([0]).better_rule.tolist() == [[0, 1]]


def test_posterior():
    assert GUESS.posterior([0.25, 0.75], 1) == pytest.approx([0.125, 0.875])
    certain = Problem(np.eye(2), np.eye(2))
    assert np.isnan(certain.posterior([1, 0])[1]).all()
    with pytest.raises(InputError, match="cannot happen"):
        certain.posterior([1, 0], 1)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e6)])
def test_units_and_an_unused_penalty_do_not_matter(scale, shift):
    loss = np.array([[0, 1, 1e9], [4, 0, 1e9]]) * scale + shift
    rule = Problem([[0.9, 0.1], [0.2, 0.8]], loss).minimax().rule
    assert rule == pytest.approx(np.array([[10 / 17, 7 / 17, 0], [0, 1, 0]]), abs=1e-8)


@pytest.mark.parametrize("seed", range(220, 240))
def test_minimax_rule_passes_admissibility_when_states_differ_vastly_in_scale(seed):
    rng = np.random.default_rng(seed)
    likelihood = rng.dirichlet(np.full(5, 0.1), 5)
    problem = Problem(likelihood, rng.random((5, 5)) * 10 ** rng.uniform(0, 9, (5, 1)))
    assert problem.admissibility(problem.minimax().rule).admissible


def unstructured(states, outcomes, actions):
    rng = np.random.default_rng(0)
    return Problem(rng.dirichlet(np.ones(outcomes), states), rng.random((states, actions)))


def test_a_dense_programme_is_solved_by_interior_point_or_refused(monkeypatch):
    problem = unstructured(100, 100, 30)
    expected = problem.minimax()
    monkeypatch.setattr(programme, "DENSE_ENTRIES", 0)
    assert problem.minimax().rule == pytest.approx(expected.rule, abs=1e-6)
    monkeypatch.setattr(programme, "MOST_ENTRIES", 0)
    with pytest.raises(InputError, match="too large to solve"):
        problem.minimax()


def test_a_large_grid_matches_the_dense_programme():
    grid = np.linspace(0, 1, 201)
    problem = Problem(binom.pmf(np.arange(61), 60, grid[:, None]), abs(grid[:, None] - grid))
    solution = problem.minimax()
    assert solution.upper == pytest.approx(0.0457407058, rel=1e-7)  # from benchmarks/decision.py
    assert solution.gap < 1e-9
    assert problem.admissibility(solution.rule).admissible


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Problem([[1, 0], [0.5, 0.4]], np.eye(2)), "sums to 0.9 in row 2"),
        (lambda: Problem([[1.5, -0.5]], [[0]]), "negative probability in row 1"),
        (lambda: Problem([[1], [0.5, 0.5]], np.eye(2)), "rows of equal length"),
        (lambda: Problem([0.5, 0.5], [[0]]), "table of states × outcomes"),
        (lambda: Problem(np.eye(2), np.eye(3)), "2 rows but loss has 3"),
        (lambda: Problem(np.eye(2), [[0, 1], [np.inf, 0]]), "loss has a missing.* row 2"),
        (lambda: Problem(np.eye(2), np.eye(2), states=["a"]), "1 names"),
        (lambda: Problem(np.eye(2), np.eye(2), actions=["a", "a"]), "'a' 2 times"),
        (lambda: Problem(np.eye(2), np.eye(2), outcomes="ab"), "must be a list"),
        (lambda: Problem(np.eye(2), np.subtract), "numeric `states` and `actions`"),
        (lambda: Problem(np.full((1, 4000), 1 / 4000), np.ones((1, 4000))), "too many"),
        (lambda: Problem(np.full((1, 30_000), 1 / 30_000), [[0]]).minimax(), "past the limit"),
        (lambda: Problem(np.eye(501), np.ones((501, 1))).minimax(), "at most 500"),
        (lambda: GUESS.risk([0]), "needs 2 actions"),
        (lambda: GUESS.risk([0, "go"]), "no action 'go'"),
        (lambda: GUESS.risk(np.ones((2, 2))), "rule must sum to 1"),
        (lambda: GUESS.risk(np.eye(3)), "2 rows"),
        (lambda: GUESS.posterior([1, 0], [1]), "no outcome"),
        (lambda: GUESS.bayes([1]), "needs 2 weights"),
        (lambda: GUESS.bayes([1, 1]), "prior must sum to 1"),
        (lambda: GUESS.is_sufficient([0]), "needs 2 values"),
        (lambda: decision.Problem(np.eye(3), np.eye(3)).risk_set(), "two states"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
