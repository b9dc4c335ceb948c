"""Independent sets of rows, as one distribution in the rows' order."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shrinkcast.distributions.joint import Blocks, Joint
from shrinkcast.distributions.marginals import Components
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import cached


class Stacked(Joint):
    """Each part is the distribution of some rows, in rising order. Every row is in one part."""

    def __init__(self, groups: Groups, parts: list[tuple[Ints, Joint]]) -> None:
        self.groups, self.parts = groups, parts
        self.whole = parts[0][1].whole
        self.dependent = any(part.dependent for _, part in parts)
        if parts[0][1].upper is not None:
            self.upper = self._assembled(lambda part: np.asarray(part.upper))

    def _assembled(self, of_part: Callable[[Joint], Floats]) -> Floats:
        values = [of_part(part) for _, part in self.parts]
        result = np.empty((*values[0].shape[:-1], len(self)))
        for (rows, _), own in zip(self.parts, values, strict=True):
            result[..., rows] = own
        return result

    def blocks(self) -> Blocks:
        return ((rows[at], block) for rows, part in self.parts for at, block in part.blocks())

    @cached
    def moments(self) -> Floats:
        return self._assembled(lambda part: part.moments)

    @cached
    def normals(self) -> Floats:
        return self._assembled(lambda part: part.normals)

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        return self._assembled(lambda part: part.draw(count, generator))

    def scenarios(self, units: Ints, count: int) -> Floats:
        result = super().scenarios(units, count)
        for rows, part in self.parts:
            place = np.searchsorted(rows, units).clip(max=rows.size - 1)
            if (inside := rows[place] == units).any():
                result[..., inside] = part.scenarios(place[inside], count)
        return result

    def log_joint(self, y: Floats) -> float:
        return sum(part.log_joint(y[rows]) for rows, part in self.parts)

    def terms(self, weights: Floats) -> list[Components]:
        used = [(weights[rows], part) for rows, part in self.parts if weights[rows].any()]
        return [term for own, part in used for term in part.terms(own)]

    def forecast(self, size: Floats) -> Stacked:
        parts = [(rows, part.forecast(size[rows])) for rows, part in self.parts]
        return Stacked(self.groups, parts)
