"""Independent sets of rows, as one distribution in the rows' order."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from shrinkcast.distributions.base import Summary
from shrinkcast.distributions.normal import NormalBased
from shrinkcast.distributions.sums import Normals
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups


class Stacked(NormalBased):
    """Each part is the distribution of some of the rows, and every row is in one part."""

    def __init__(self, groups: Groups, parts: list[tuple[Ints, NormalBased]]) -> None:
        self.groups, self.parts = groups, parts

    def _assemble(self, of_part: Callable[[Ints, NormalBased], Floats]) -> Floats:
        whole = None
        for rows, part in self.parts:
            values = of_part(rows, part)
            whole = np.empty((len(values), len(self))) if whole is None else whole
            for line, filled in zip(whole, values, strict=True):
                line[rows] = filled
        assert whole is not None
        return whole

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        return self._assemble(
            lambda rows, part: part.evaluate(summary, *(a.take(rows, axis=-1) for a in arguments))
        )

    @cached_property
    def _moments(self) -> Floats:
        return self._assemble(lambda _, part: part._moments)

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        return self._assemble(lambda _, part: part.draw(count, generator))

    def log_joint_with_noise(self, y: Floats, sd: Floats) -> float:
        return sum(part.log_joint_with_noise(y[rows], sd[rows]) for rows, part in self.parts)

    def terms(self, weights: Floats) -> list[Normals]:
        used = [(weights[rows], part) for rows, part in self.parts if weights[rows].any()]
        return [term for own, part in used for term in part.terms(own)]

    def for_comparison(self) -> Stacked:
        return Stacked(self.groups, [(rows, part.for_comparison()) for rows, part in self.parts])
