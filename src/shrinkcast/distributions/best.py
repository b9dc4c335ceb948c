"""The probability that each unit is the highest of its group."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from shrinkcast.distributions.ranks import RankComponents
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups

LARGEST_STEP = 0.02
MOST_HALVINGS = 60
REACH = 7.0
FEWEST_DRAWS, MOST_DRAWS, VALUES_DRAWN = 20_000, 400_000, 4_000_000


def share_of_wins(
    groups: Groups, draw: Callable[[int, np.random.Generator], Floats], traits: Floats
) -> Floats:
    """How often each unit is highest in a fixed set of joint draws. Ties share the win.

    Units of a group that have the same `traits`, such as mean and sd, get the same answer.
    """
    size, generator = groups.code.size, np.random.default_rng(0)
    count, step = int(np.clip(VALUES_DRAWN // size, FEWEST_DRAWS, MOST_DRAWS)), VALUES_DRAWN // size
    members = [groups.block(group).flat for group in np.flatnonzero(groups.sizes)[:, None]]
    wins = np.zeros(size)
    for begin in range(0, count, step):
        draws = draw(min(step, count - begin), generator)
        for rows in members:
            highest = draws[:, rows] == np.fmax.reduce(draws[:, rows], axis=1, keepdims=True)
            wins[rows] += 1 / np.maximum(highest.sum(axis=1), 1) @ highest
    wins[np.isnan(draws[0])] = np.nan
    alike = np.unique(np.vstack([groups.code, traits]), axis=1, return_inverse=True)[1]
    return (np.bincount(alike, wins) / np.bincount(alike))[alike] / count


def probability_of_best(components: RankComponents) -> Floats:
    """For independent units: ∫ H d log Fᵢ, where H = Πⱼ Fⱼ is the distribution of the maximum.

    The line is cut until H gains little on each piece, and each piece's gain is shared among
    the units in proportion to their part of log H. So the probabilities sum to 1.
    """
    best = np.full(components.units, np.nan)
    best[components.unit] = 0
    for group in np.flatnonzero(components.groups.sizes).tolist():
        rows = components.of_group(group)
        weight, mean, sd = components.normals[:, rows]
        units, unit = np.unique(components.unit[rows], return_inverse=True)
        weight = weight / np.bincount(unit, weight)[unit]
        floor = _floor(unit, weight, mean, sd)
        contends = mean + REACH * sd > floor
        contenders, unit = np.unique(unit[contends], return_inverse=True)
        normals = weight[contends], mean[contends], sd[contends]
        best[units[contenders]] = _share_out(unit, *normals, floor)
    return best


def _log_cdfs(unit: Ints, weight: Floats, mean: Floats, sd: Floats, at: float) -> Floats:
    return np.log1p(-np.minimum(np.bincount(unit, weight * ndtr((mean - at) / sd)), 1 - 1e-15))


def _floor(unit: Ints, weight: Floats, mean: Floats, sd: Floats) -> float:
    """A value that the maximum all but surely exceeds, high enough to rule most units out."""
    low, high = (mean - REACH * sd).min(), (mean + REACH * sd).max()
    for _ in range(12):
        middle = (low + high) / 2
        below = _log_cdfs(unit, weight, mean, sd, middle).sum() < -20
        low, high = (middle, high) if below else (low, middle)
    return float(low)


def _share_out(unit: Ints, weight: Floats, mean: Floats, sd: Floats, floor: float) -> Floats:
    def point(at: float, depth: int) -> tuple[float, Floats, int]:
        return at, _log_cdfs(unit, weight, mean, sd, at), depth

    left, left_logs, _ = point(floor, 0)
    waiting = [point((mean + REACH * sd).max(), 0)]
    shares = np.zeros(left_logs.size)
    while waiting:
        right, right_logs, depth = waiting[-1]
        below, above = np.exp(left_logs.sum()), np.exp(right_logs.sum())
        # Shares change fastest in the tails of H, so pieces there are kept shorter.
        allowed = LARGEST_STEP * min(1, 4 * max(min(above, 1 - below), 1e-4) ** 0.5)
        if above - below > allowed and depth < MOST_HALVINGS:
            waiting[-1] = right, right_logs, depth + 1
            waiting.append(point((left + right) / 2, depth + 1))
            continue
        gains = right_logs - left_logs
        shares += (above - below) * gains / max(gains.sum(), 1e-300)
        left, left_logs, _ = waiting.pop()
    return shares / shares.sum()
