"""Minimax rules and admissibility for a finite problem, each checked before it is returned."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from shrinkcast.decision.programme import ADVICE, RuleProgramme
from shrinkcast.decision.tables import (
    bayes_risk_of,
    certain_rule,
    joint_loss,
    regret_of,
    risk_of,
    risk_scale,
)
from shrinkcast.errors import AccuracyError
from shrinkcast.numerics.arrays import Floats, Ints

TOLERANCE = 1e-7  # relative to the regrets at stake
ROUNDING = 1e-14  # relative to the losses themselves
OPENING_ROUNDS = 60
QUICK_ROUNDS = 30
PASSES = 3


def solve_minimax(likelihood: Floats, loss: Floats) -> tuple[Floats, Floats]:
    """An admissible minimax rule and a least favourable prior."""
    rule = _opening(likelihood, loss)
    # A poor opening sets too coarse a scale; the next pass takes its scale from this one's rule.
    for _ in range(PASSES):
        programme = RuleProgramme(likelihood, loss, np.zeros(len(loss)), rule)
        prior = programme.minimise_worst()
        _, rule = _admissible_version(likelihood, loss, programme.rule)
        gap = risk_of(likelihood, loss, rule).max() - bayes_risk_of(likelihood, loss, prior)
        scale = risk_scale(likelihood, loss, rule)
        rounding = ROUNDING * np.abs(loss.min(axis=1)).max()
        if gap <= TOLERANCE * scale + rounding and programme.scale <= 100 * scale:
            return rule, prior
    raise AccuracyError(f"the bounds on the minimax risk stayed {gap:.2g} apart; {ADVICE}")


def solve_admissibility(
    likelihood: Floats, loss: Floats, rule: Floats
) -> tuple[Floats, None] | tuple[None, Floats]:
    """Either a positive prior for which the rule is Bayes, or a rule that dominates it."""
    # A poor rule is far from the programme's optimum, but some Bayes rule soon beats it everywhere.
    regret = regret_of(loss)
    own_regret = risk_of(likelihood, regret, rule)
    negligible = negligible_risk(loss, own_regret)
    beyond = (regret - own_regret[:, None]) / _state_units(loss, own_regret)[:, None]
    settling = np.arange(1, QUICK_ROUNDS + 1, dtype=np.float64) ** -0.5
    for chosen, excess in _replies(likelihood, beyond, settling):
        if excess.max() < 0:
            better = certain_rule(chosen, loss.shape[1])
            if (risk_of(likelihood, regret, better) < own_regret - negligible).any():
                return None, better
    prior, version = _admissible_version(likelihood, loss, rule)
    return (prior, None) if version is rule else (None, version)


def _admissible_version(likelihood: Floats, loss: Floats, rule: Floats) -> tuple[Floats, Floats]:
    """The rule, or one that dominates it, with a positive prior under which that is Bayes."""
    # One improvement is enough in theory, but a better rule is held to a finer tolerance.
    for _ in range(2 * PASSES):
        prior, better = _improve(likelihood, loss, rule)
        if better is None:
            return prior, rule
        rule = better
    raise AccuracyError(f"admissibility could not be settled to the tolerance; {ADVICE}")


def _improve(likelihood: Floats, loss: Floats, rule: Floats) -> tuple[Floats, Floats | None]:
    """The programme's prior, and its rule if that is materially better than the given one."""
    # Dominance is unchanged by rescaling any state's loss, so each is measured in its own unit.
    own_regret = risk_of(likelihood, regret_of(loss), rule)
    units = _state_units(loss, own_regret)
    negligible = negligible_risk(loss, own_regret) / units
    regret, risk = regret_of(loss) / units[:, None], own_regret / units
    programme = RuleProgramme(likelihood, regret, risk, rule)
    weights = programme.minimise_mean()
    gain = risk - risk_of(likelihood, regret, programme.rule)
    is_bayes = weights @ risk - bayes_risk_of(likelihood, regret, weights) <= weights @ negligible
    # Rounding that harms a heavily weighted state can buy a visible gain in a light one.
    bought = len(weights) * weights @ np.maximum(-gain, 0)
    prior = weights / units / (weights / units).sum()
    if is_bayes and (gain <= negligible + bought).all():
        return prior, None
    if (gain >= -negligible).all():
        return prior, programme.rule
    raise AccuracyError(f"the search for a dominating rule lost accuracy; {ADVICE}")


def negligible_risk(loss: Floats, own_regret: Floats) -> Floats:
    """In each state, the largest change in risk that counts as none, for a rule of this regret."""
    return TOLERANCE * _state_units(loss, own_regret) + ROUNDING * np.abs(loss.min(axis=1))


def _state_units(loss: Floats, own_regret: Floats) -> Floats:
    """The rule's regret in each state, or more where that is near zero.

    The floor is the cost of the state's mildest mistake, unless the rule never risks so much.
    """
    regret = regret_of(loss)
    largest = regret.max(axis=1, keepdims=True)
    mildest = np.where(regret > 1e-12 * largest, regret, largest).min(axis=1)
    floor = np.clip(own_regret.max(), 1e-9 * mildest, mildest)
    return np.where(mildest > 0, np.maximum(own_regret, floor), 1)


def _replies(likelihood: Floats, loss: Floats, steps: Floats) -> Iterator[tuple[Ints, Floats]]:
    """Bayes actions and their risks, as nature moves positive weights to the worst states."""
    prior = np.full(len(loss), 1 / len(loss))
    for step in steps:
        chosen = joint_loss(likelihood, loss, prior).argmin(axis=1)
        risk = np.einsum("sx,sx->s", likelihood, loss[:, chosen])
        yield chosen, risk
        prior *= np.exp(step * (risk - risk.max()) / (np.ptp(risk) or 1))


def _opening(likelihood: Floats, loss: Floats) -> Floats:
    """A rough minimax rule, whose actions spare the programme most of its rounds."""
    # Full steps keep circling the optimum, and so visit the actions on each side of it.
    replies = _replies(likelihood, loss, np.ones(OPENING_ROUNDS))
    late = islice(replies, 2 * OPENING_ROUNDS // 3, None)
    played = np.zeros((likelihood.shape[1], loss.shape[1]))
    for chosen, _ in late:
        played[np.arange(chosen.size), chosen] += 1
    return played / played.sum(axis=1, keepdims=True)
