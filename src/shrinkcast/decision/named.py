"""Three classical estimation problems, each with a proved bound on the curvature of its risks."""

from collections.abc import Callable

import numpy as np
from scipy import special

from shrinkcast.decision import checks
from shrinkcast.decision.continuous import ContinuousProblem
from shrinkcast.numerics.arrays import Floats

MOST_TRIALS = 1_000
MOST_TRIALS_TO_PREDICT = 300
LARGEST_BOUND = 30
# The trapezoid rule with these converges geometrically for a normal density times a smooth rule.
NODE_SPACING, NODE_REACH = 0.25, 8.5


def binomial_estimation(n: int) -> ContinuousProblem:
    """Estimate θ in [0, 1] from X ~ Binomial(n, θ), under squared error.

    The minimax risk is 1/(4(1 + √n)²), which the solver is not told.

    >>> round(binomial_estimation(9).minimax().upper, 6)
    0.015625
    """
    n = checks.count(n, "n", most=MOST_TRIALS)
    return _binomial_problem(n, lambda theta, action: (theta - action) ** 2, convexity=2)


def binomial_prediction(n: int) -> ContinuousProblem:
    """Give the probability q that the next trial succeeds, after X ~ Binomial(n, θ).

    The loss is KL(θ ‖ q) = θ log(θ/q) + (1 − θ) log((1 − θ)/(1 − q)), in nats.

    >>> binomial_prediction(1).minimax().rule.round(4).tolist()
    [0.2, 0.8]
    """

    def divergence(theta: Floats, q: Floats) -> Floats:
        # Logs of θ and q apart, not of their ratio, are one a row or column instead of one a cell.
        surprise = np.where(theta > 0, theta * np.log(q), 0)
        surprise += np.where(theta < 1, (1 - theta) * np.log1p(-q), 0)
        return -surprise - special.entr(theta) - special.entr(1 - theta)

    n = checks.count(n, "n", most=MOST_TRIALS_TO_PREDICT)
    # f″ = 1/θ + 1/(1 − θ), and 1/θ ≥ E[n/(K + 1)] when K ~ Binomial(n − 1, θ).
    k = np.arange(n)
    return _binomial_problem(n, divergence, convexity=n / (k + 1) + n / (n - k))


def bounded_normal_mean(m: float) -> ContinuousProblem:
    """Estimate θ, known to lie in [−m, m], from X ~ N(θ, 1), under squared error.

    A rule is a table at the quadrature nodes `.outcomes`; a solution's `action(x)` takes any x.

    >>> solution = bounded_normal_mean(1).minimax()
    >>> solution.prior.atoms.tolist(), round(solution.action(0.3), 4)  # tanh(0.3)
    ([-1.0, 1.0], 0.2913)
    """
    m = checks.positive(m, "m", most=LARGEST_BOUND)
    steps = np.ceil((m + NODE_REACH) / NODE_SPACING)
    nodes = NODE_SPACING * np.arange(-steps, steps + 1)

    def curvature(rule: Floats) -> float:
        # With z = x − θ and e = δ(x) − θ, R″ = E[(ze − 2)² − 2 − e²] ≥ −2 − R. And if δ is within
        # b of x clipped to [−m, m], then |e| ≤ b + |z|, so R ≤ (b + 1)².
        return 2 + (1 + np.abs(rule - np.clip(nodes, -m, m)).max()) ** 2

    return ContinuousProblem(
        likelihood=lambda theta, x: np.exp(-((x - theta) ** 2) / 2) / (2 * np.pi) ** 0.5,
        loss=lambda theta, action: (theta - action) ** 2,
        parameter_range=(-m, m),
        outcomes=nodes,
        widths=NODE_SPACING,
        action_range=(-m, m),
        curvature=curvature,
    )


def _binomial_problem(
    n: int, loss: Callable[[Floats, Floats], Floats], convexity: float | Floats
) -> ContinuousProblem:
    """For a loss θ L(1, a) + (1 − θ) L(0, a) + f(θ), where f is convex.

    f″ must be at least the polynomial of degree n − 1 with the Bernstein coefficients `convexity`.
    """

    def likelihood(theta: Floats, x: Floats) -> Floats:
        ways = -np.log(n + 1) - special.betaln(x + 1, n - x + 1)
        # The floor makes 0 log 0 zero, and still underflows to a chance of zero.
        success, failure = np.maximum([np.log(theta), np.log1p(-theta)], -1e4)
        return np.exp(ways + x * success + (n - x) * failure)

    def curvature(rule: Floats) -> float:
        # R − f is a polynomial of degree n + 1 with these Bernstein coefficients, and its second
        # derivative is an average of their second differences, times n(n + 1).
        share = np.arange(n + 2) / (n + 1)
        coefficients = share * np.r_[0, loss(np.ones(1), rule)]
        coefficients += (1 - share) * np.r_[loss(np.zeros(1), rule), 0]
        return -(n * (n + 1) * np.diff(coefficients, 2) + convexity).min()

    return ContinuousProblem(
        likelihood,
        loss,
        parameter_range=(0, 1),
        outcomes=range(n + 1),
        action_range=(0, 1),
        curvature=curvature,
    )
