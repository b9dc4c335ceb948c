"""Risks and rules of a finite problem, from its tables. Nothing here checks its input."""

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints


def risk_of(likelihood: Floats, loss: Floats, rule: Floats) -> Floats:
    """The risk of a randomised rule in each state."""
    used = rule.any(axis=0)
    return np.einsum("sa,sa->s", likelihood @ rule[:, used], loss[:, used])


def joint_loss(likelihood: Floats, loss: Floats, prior: Floats) -> Floats:
    """Σ_s π(s) p(x|s) L(s, a): the posterior loss of each action, times the outcome's chance."""
    held = prior > 0
    return (likelihood[held].T * prior[held]) @ loss[held]


def bayes_risk_of(likelihood: Floats, loss: Floats, prior: Floats) -> float:
    """The least average risk that any rule has under the prior."""
    return float(joint_loss(likelihood, loss, prior).min(axis=1).sum())


def regret_of(loss: Floats) -> Floats:
    """The loss beyond that of the best action for the state."""
    return loss - loss.min(axis=1, keepdims=True)


def certain_rule(chosen: Ints | list[int], actions: int) -> Floats:
    """The rule that takes action `chosen[x]` after outcome x."""
    rule = np.zeros((len(chosen), actions))
    rule[np.arange(len(chosen)), chosen] = 1
    return rule


def risk_scale(likelihood: Floats, loss: Floats, rule: Floats) -> float:
    """The rule's largest regret: unlike the largest loss, it ignores a penalty never paid."""
    regret = regret_of(loss)
    return float(max(risk_of(likelihood, regret, rule).max(), 1e-9 * regret.max())) or 1.0
