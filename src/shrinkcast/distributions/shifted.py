"""A distribution moved by a known amount for each unit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shrinkcast.distributions.base import Summary
from shrinkcast.distributions.normal import NormalBased
from shrinkcast.distributions.sums import Normals
from shrinkcast.numerics.arrays import Floats


class Shifted(NormalBased):
    """The units of `base`, each plus its `shift`."""

    def __init__(self, base: NormalBased, shift: Floats) -> None:
        self.base, self.shift, self.groups = base, shift, base.groups

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        return self.base.evaluate(
            lambda block, by, *rest: summary(replace(block, location=block.location + by), *rest),
            self.shift,
            *arguments,
        )

    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        return self.base.draw(count, generator) + self.shift

    def log_joint_with_noise(self, y: Floats, sd: Floats) -> float:
        return self.base.log_joint_with_noise(y - self.shift, sd)

    def terms(self, weights: Floats) -> list[Normals]:
        first, *rest = self.base.terms(weights)
        return [first._replace(mean=first.mean + weights @ self.shift), *rest]

    def for_comparison(self) -> Shifted:
        return Shifted(self.base.for_comparison(), self.shift)
