"""The posterior of the effects, without the rows that they were fitted to.

It is a chain of regressions, in the order in which `Solver` eliminates the effects. The *common*
effects, which are the border's, have a joint normal distribution. A nested label's effect is normal
given those and the effects of the labels that hold it, and a unit's state given all of them.

Means are kept at each point of the cubature, since they move together as the variances do. Slopes
and variances are averaged over the points.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkcast.model.structure.effects import Effects, Part
from shrinkcast.model.structure.labels import PERIOD, UNIT, Structure
from shrinkcast.model.structure.solver import Solver
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups

NONE = -1
JITTER = 1e-15
"""This share is added to each variance, so that rounding cannot make a covariance singular."""


class Chained(NamedTuple):
    """The effects of one nested level's labels, or the units' states. The first axis is theirs.

    A state is a unit's lasting effect on each metric and then its drift, in its latest period.
    An effect is a state of length 1.
    """

    key: Floats
    """Ascending: the `Level.key`, or the unit's number."""
    parent: Ints
    """Where its label is in the next level of the chain, if there is one."""
    mean: Floats
    """(entries, points, state)."""
    covariance: Floats
    """(entries, state, state), given the effects that it is regressed on."""
    on_outer: Floats
    """(entries, state): the slope on the sum of the effects of the labels that hold it."""
    on_common: Floats
    """(entries, state, common effects)."""


class LearnedPart(NamedTuple):
    """The common effects are β for each metric; the effects of each level that is not nested; and
    the common walk's level in each period and metric."""

    number: int
    levels: tuple[int, ...]
    """Those that have effects. The next three name them by their places here."""
    level_variance: Floats
    """(levels, metrics): that of a new label's effect."""
    crossed: dict[int, Floats]
    """Each one's keys."""
    nested: dict[int, Chained]
    """Innermost first."""
    common_mean: Floats
    """(points, common effects)."""
    common_root: Floats
    """A lower-triangular square root of their covariance."""
    lasting: Floats
    """(metrics, metrics): the covariance of a new unit's lasting effects."""
    drift: Floats
    """(points, metrics, metrics)."""
    time_constant: Floats
    periods: Floats
    """Empty if the part has no effects of periods, and then there are no states."""
    step_variance: Floats
    states: Chained | None
    latest: Floats
    """The period of each state."""


class Learned(NamedTuple):
    structure: Structure
    parts: tuple[LearnedPart, ...]
    vast: float

    @classmethod
    def of(cls, effects: Effects) -> Learned:
        parts = tuple(_of_part(part, effects) for part in effects.parts)
        return cls(effects.structure, parts, effects.vast)


def follows_the_table(effects: Effects, labels: Floats, groups: Groups) -> bool:
    """Whether new rows need only what is `Learned`: each is of a new unit, or
    is later than all of its unit's measurements."""
    part = effects.structure.part[groups.code]
    measured = (effects.sites.measured > 0) & (effects.labels[UNIT] >= 0)
    for number, layout, _ in effects.parts:
        own, new = layout.rows[measured[layout.rows]], labels[:, part == number]
        if layout.variances.terms.units:
            own = own[np.isin(effects.labels[UNIT, own], new[UNIT])]
            units, unit = np.unique(new[UNIT], return_inverse=True)
            earliest = np.full(units.size, np.inf)
            np.minimum.at(
                earliest, unit, new[PERIOD] if layout.variances.terms.periods else -np.inf
            )
            if (
                effects.labels[PERIOD, own]
                >= earliest[units.searchsorted(effects.labels[UNIT, own])]
            ).any():
                return False
    return True


def _of_part(part: Part, effects: Effects) -> LearnedPart:
    layout, theta, variances = part.layout, part.cubature.points, part.layout.variances
    terms, k = variances.terms, variances.terms.metrics
    lasting, drift = [*variances.covariances(theta), *np.zeros((2, len(theta), k, k))][:2]
    origin = np.append(layout.coefficients.mean, np.zeros(layout.width))[: layout.width]
    first = np.flatnonzero(layout.blocks.diagonal == layout.blocks.ends[:-1])
    measured = np.where(effects.sites.measured[layout.rows] > 0, layout.period, -np.inf)
    latest = np.maximum.reduceat(measured, first) if terms.periods else np.empty(0)

    means, covariance, chain = [], np.zeros((layout.width,) * 2), _Averages(len(theta))
    for point, solver in enumerate(part.solvers(effects.sites)):
        means.append(origin + layout.summed_steps(solver.steps))
        covariance += solver.summed_root @ solver.summed_root.T / len(theta)
        found = [_of_level(solver, depth) for depth in range(len(layout.nested))]
        if terms.periods:
            found.append(_of_units(solver, first, latest, lasting[point], drift[point]))
        chain.add(found)

    rows = [layout.levels[place].row for place in layout.nested]
    codes = [
        *(layout.levels[place].code for place in layout.nested),
        np.full(layout.rows.size, NONE),
    ]
    nested = {
        place: Chained(layout.levels[place].key, codes[depth + 1][rows[depth]], *chain[depth])
        for depth, place in enumerate(layout.nested)
    }
    states = None
    if terms.periods:
        unit, seen = effects.labels[UNIT, layout.rows[first]], np.flatnonzero(np.isfinite(latest))
        kept = seen[np.argsort(unit[seen])]
        states = Chained._make(each[kept] for each in (unit, codes[0][first], *chain[len(nested)]))
        latest = latest[kept]
    average = np.exp(theta).mean(axis=0)
    return LearnedPart(
        int(part.number),
        terms.levels,
        average[k : variances.walk].reshape(-1, k),
        {place: layout.levels[place].key for place in layout.first_column},
        nested,
        np.array(means),
        np.linalg.cholesky(covariance + np.diag(JITTER * np.diagonal(covariance))),
        lasting.mean(axis=0),
        drift,
        np.exp(theta[:, -1]) if terms.periods else np.ones(len(theta)),
        layout.periods[: layout.periods.size * terms.periods],
        average[variances.walk : variances.of_units],
        states,
        latest,
    )


class _Averages:
    """The last four fields of each `Chained`, gathered point by point."""

    def __init__(self, points: int) -> None:
        self.points, self.means, self.sums = points, [], []  # type: ignore[var-annotated]

    def add(self, found: list[list[Floats]]) -> None:
        self.means.append([own[0] for own in found])
        before = self.sums or [[0.0] * 3] * len(found)
        self.sums = [list(map(np.add, a, b[1:])) for a, b in zip(before, found, strict=True)]

    def __getitem__(self, link: int) -> list[Floats]:
        mean = np.stack([own[link] for own in self.means], axis=1)
        return [mean, *(total / self.points for total in self.sums[link])]


def _of_level(solver: Solver, depth: int) -> list[Floats]:
    own, mean = solver.nested[depth], solver.effects(solver.layout.nested[depth])[0]
    found = mean, own.gain[:, None], own.gain / own.variance - 1, -own.gain[:, None] * own.of_border
    return [each[:, None] for each in found]


def _of_units(
    solver: Solver, first: Ints, latest: Floats, lasting: Floats, drift: Floats
) -> list[Floats]:
    """For units whose rows begin at `first`. A jump that a unit has made is part of what lasts."""
    layout, k = solver.layout, len(lasting)
    since = latest.repeat(np.diff(first, append=layout.rows.size)) - layout.period
    decay = np.exp(-np.abs(since) / np.exp(solver.theta[-1]))[:, None]
    jumps = np.broadcast_to(layout.added_within, layout.kind.size)[layout.blocks.diagonal]
    jumps = jumps[:, None] * np.eye(k)[layout.metric]
    with_rows = np.hstack([lasting[layout.metric] + jumps, drift[layout.metric] * decay])
    gain = solver.unit_precision @ with_rows
    prior = np.zeros((first.size, 2 * k, 2 * k))
    prior[:, :k, :k] = lasting + np.maximum.reduceat(jumps, first)[:, None] * np.eye(k)
    prior[:, k:, k:] = drift
    ends, row = np.append(first, len(gain)), np.arange(len(gain))
    sums = [sparse.csr_array((own, row, ends)) for own in gain.T]
    return [
        np.add.reduceat(with_rows * solver.alpha[:, None], first),
        prior - np.stack([own @ with_rows for own in sums], axis=1),
        -np.add.reduceat(gain, first),
        -np.stack([(own @ layout.border).toarray() for own in sums], axis=1),
    ]
