"""The probability that each unit is the highest of its group."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shrinkcast.distributions.marginals import average
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.normal import cdf
from shrinkcast.numerics.threads import in_threads

SCENARIO_BUDGET, LEAST_GROUP_BUDGET, MOST_SCENARIOS = 16_000, 1500, 1024
"""The budgets are in contenders × scenarios: for the whole table, and the least for a group."""
FEWEST_SCENARIOS, MOST_HELD = 64, 3_000_000
"""Fewer scenarios would miss a rare one. They are used only to bound contenders × scenarios."""
LARGEST_GAIN = 0.05
MOST_HALVINGS, LEADERS = 60, 10_000
REACH = 6.0
"""In sds. A normal has no mass to speak of beyond this."""
FEWEST_DRAWS, MOST_DRAWS, VALUES_DRAWN, VALUES_AT_ONCE = 200, 400_000, 20_000_000, 2_000_000


def integrated_wins(
    groups: Groups, normals: Floats, scenarios: Callable[[Ints, int], Floats]
) -> Floats:
    """For units that are independent within a scenario, such as a value of the hyperparameters.

    The marginal `normals` rule most units out. The fewer are left, the more scenarios are
    averaged over.
    """
    known = np.isfinite(normals.sum(axis=(0, 1)))
    best = np.where(known, 0.0, np.nan)
    rows, groups = np.flatnonzero(known), groups.take(known)
    present = np.flatnonzero(groups.sizes)
    budget = max(SCENARIO_BUDGET // max(present.size, 1), LEAST_GROUP_BUDGET)

    def of_group(group: Ints) -> None:
        units = rows[groups.block(group).flat]
        weight, mean, sd = marginal = normals.take(units, axis=2)
        # The highest of any units is a floor for the highest of all, so the likeliest will do.
        hope = -average(weight, mean + 3 * sd)
        leaders = np.argpartition(hope, min(LEADERS, hope.size - 1))[:LEADERS]
        floor = _Maximum(marginal[:, :, None, leaders]).bracket()[0]
        units = units[(_tops(weight, mean, sd) >= floor).any(axis=0)]
        fewest = np.clip(MOST_HELD // units.size, 1, FEWEST_SCENARIOS)
        count = int(np.clip(budget // units.size, fewest, MOST_SCENARIOS))
        best[units] = _Maximum(scenarios(units, count)).shares()

    list(in_threads(of_group, present[:, None]))
    return best


def _tops(weight: Floats, mean: Floats, sd: Floats) -> Floats:
    """Where each normal has no mass left to speak of, which is sooner if it has little weight."""
    room = REACH**2 + 2 * np.log(np.maximum(weight, 1e-300))
    return np.where(room > 0, mean + np.sqrt(np.abs(room)) * sd, -np.inf)


class _Normals(NamedTuple):
    """The components of all the units in all the scenarios, end to end."""

    scenario: Ints
    cell: Ints
    """Which scenario and unit."""
    weight: NDArray[np.float32]
    mean: Floats
    sd: Floats
    top: Floats

    def take(self, places: Ints) -> "_Normals":
        return _Normals._make(each.take(places) for each in self)


class _Maximum:
    """The highest of independent normal mixtures, whose cdf is H = Πᵢ Fᵢ, in each scenario."""

    def __init__(self, normals: Floats) -> None:
        """`normals` is (3, components, scenarios, units)."""
        self.shape = normals.shape[2:]
        weight, mean, sd = normals.reshape(3, -1)
        tops, cell = _tops(weight, mean, sd), np.arange(weight.size) % np.prod(self.shape)
        parts = cell // self.shape[1], cell, weight.astype(np.float32), mean, sd, tops
        self.normals = _Normals(*parts).take(np.flatnonzero(tops > -np.inf))

    def _log_cdfs(self, at: Floats) -> Floats:
        """log Fᵢ at one point a scenario, as (scenarios, units)."""
        scenario, cell, weight, mean, sd, _ = self.normals
        z = mean - at.take(scenario)
        z /= sd
        tails = cdf(z.clip(-12, 12, out=z).astype(np.float32))
        tails *= weight
        minus = np.bincount(cell, tails, self.shape[0] * self.shape[1]) * -1.0
        return np.log1p(np.maximum(minus, 1e-15 - 1, out=minus), out=minus).reshape(self.shape)

    def _drop_below(self, low: Floats) -> None:
        """Leave out the normals that have no mass above `low`, if that is worth a copy."""
        kept = self.normals.top >= low.take(self.normals.scenario)
        if np.count_nonzero(kept) < 0.8 * kept.size:
            self.normals = self.normals.take(np.flatnonzero(kept))

    def bracket(self) -> tuple[Floats, Floats]:
        """Values that the maximum all but surely lies between."""
        own, scenarios = self.normals, Groups(self.normals.scenario, self.shape[0])
        low, top = scenarios.min(own.mean - REACH * own.sd), scenarios.max(own.top)
        high = top
        for _ in range(10):
            middle = (low + high) / 2
            below = self._log_cdfs(middle).sum(axis=1) < -12
            low, high = np.where(below, middle, low), np.where(below, high, middle)
            self._drop_below(low)
        return low, top

    def shares(self) -> Floats:
        """∫ H d log Fᵢ, averaged over the scenarios.

        The line is cut until H gains little on each piece, and each piece's gain is shared among
        the units in proportion to their parts of log H. So the probabilities sum to 1.
        """
        left, top = self.bracket()
        left_logs = self._log_cdfs(left)
        width, shares = (top - left) / 8, np.zeros(self.shape[1])
        finest = width / 2.0**MOST_HALVINGS
        below = np.exp(left_logs.sum(axis=1))
        while ((below < 1 - 1e-6) & (left < top)).any():
            right_logs = self._log_cdfs(left + width)
            gain = np.exp(right_logs.sum(axis=1)) - below
            # Shares change fastest in the tails of H, so the pieces there are kept shorter.
            tail = np.maximum(np.minimum(below + gain, 1 - below), 1e-4)
            allowed = LARGEST_GAIN * np.minimum(1, 4 * np.sqrt(tail))
            taken = (gain <= allowed) | (width <= np.maximum(finest, 1e-15 * np.abs(left)))
            parts = right_logs - left_logs
            shares += (taken * gain / np.maximum(parts.sum(axis=1), 1e-300)) @ parts
            right_logs[~taken] = left_logs[~taken]
            left, left_logs, below = left + taken * width, right_logs, below + taken * gain
            width = np.minimum(width * np.clip(0.7 * allowed / (gain + 1e-300), 0.1, 2), top - left)
            self._drop_below(left)
        return shares / shares.sum()


def counted_wins(
    groups: Groups,
    draw: Callable[[int, np.random.Generator], Floats],
    traits: Floats,
    values: int = VALUES_DRAWN,
) -> Floats:
    """How often each unit is highest in a fixed set of joint draws. Ties share the win.

    This serves counts and correlated units, which no scenario makes independent and continuous.
    Units of a group that have the same `traits`, such as mean and sd, get the same answer.
    """
    size, generator = groups.code.size, np.random.default_rng(0)
    count = int(np.clip(values // size, FEWEST_DRAWS, MOST_DRAWS))
    step = 1 + VALUES_AT_ONCE // size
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
