"""Time the minimax solvers beside one dense `scipy.optimize.linprog` programme.

Run `python benchmarks/decision.py`. Times are CPU seconds, the best of three for shrinkcast.
The dense programme needs grids of states and actions, so on a continuous problem it gives only an
approximation; its relative error is printed beside the gap between shrinkcast's bounds.
"""

import time
from functools import partial

import numpy as np
from scipy import special, stats
from scipy.optimize import linprog

from shrinkcast import decision

GRID = np.linspace(0, 1, 201)
THETA = GRID[:, None]


def timed(job, repeats):
    """The job's result and its least CPU time."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = job()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def dense_minimax(likelihood, loss):
    """The minimax risk, from a programme with a column for every outcome and action."""
    (states, outcomes), actions = likelihood.shape, loss.shape[1]
    risks = (likelihood[:, :, None] * loss[:, None, :]).reshape(states, -1)
    return linprog(
        c=np.r_[np.zeros(outcomes * actions), 1],
        A_ub=np.c_[risks, -np.ones(states)],
        b_ub=np.zeros(states),
        A_eq=np.c_[np.kron(np.eye(outcomes), np.ones(actions)), np.zeros(outcomes)],
        b_eq=np.ones(outcomes),
    ).fun


def binomial(n):
    return stats.binom.pmf(np.arange(n + 1), n, THETA)


def divergence():
    q = GRID[1:-1]
    return special.rel_entr(THETA, q) + special.rel_entr(1 - THETA, 1 - q)


def normal_mean(m):
    theta = m * (2 * THETA - 1)
    return stats.norm.pdf(np.arange(-m - 8, m + 8.1, 0.5) - theta) / 2, (theta - theta.T) ** 2


def two_arms(n):
    rates = GRID[::5]
    chances = stats.binom.pmf(np.arange(n + 1), n, rates[:, None])
    effect = (rates - rates[:, None]).ravel()
    return np.kron(chances, chances), np.maximum(np.c_[effect, -effect], 0)


def solve(make, *arguments):
    return make(*arguments).minimax()


def main():
    absolute = binomial(60), abs(THETA - GRID)
    cases = [
        ("201 x 61 x 201, absolute loss", (decision.Problem, *absolute), absolute),
        (
            "binomial_estimation(20)",
            (decision.binomial_estimation, 20),
            (binomial(20), (THETA - GRID) ** 2),
        ),
        (
            "binomial_prediction(20)",
            (decision.binomial_prediction, 20),
            (binomial(20), divergence()),
        ),
        ("bounded_normal_mean(5)", (decision.bounded_normal_mean, 5), normal_mean(5)),
        ("treatment_choice(20)", (decision.treatment_choice, 20), two_arms(20)),
    ]
    print(f"{'problem':30} {'seconds':>8} {'gap':>8} {'linprog':>8} {'error':>8} {'ratio':>7}")
    for name, arguments, tables in cases:
        solution, ours = timed(partial(solve, *arguments), repeats=3)
        value, theirs = timed(partial(dense_minimax, *tables), repeats=1)
        gap, error = solution.gap / solution.upper, abs(value / solution.upper - 1)
        print(f"{name:30} {ours:8.3f} {gap:8.0e} {theirs:8.2f} {error:8.0e} {theirs / ours:6.0f}x")


if __name__ == "__main__":
    main()
