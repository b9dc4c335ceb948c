"""Ratios and relative lifts, whose logs are what is modelled."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.mapped import Map, Mapped
from shrinkcast.distributions.marginals import Components, Marginals, Pair
from shrinkcast.distributions.ranks import RankComponents, RankReference
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.memo import cached


@dataclass(frozen=True)
class Exponential(Map):
    """value = exp(x) − 1 + `neutral`, which is a ratio if that is 1 and a lift if it is 0."""

    neutral: float

    def forward(self, value: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(value.clip(0)) if self.neutral else np.log1p(value.clip(-1))

    def back(self, x: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(x) if self.neutral else np.expm1(x)

    def log_jacobian(self, value: Floats) -> Floats:
        x = self.forward(value)
        return np.where(np.isinf(x), -np.inf, -x)

    def moments(self, base: Marginals) -> Pair:
        return self.from_logs(*base.moments())

    def from_logs(self, mean: Floats, sd: Floats) -> Pair:
        """The geometric mean, and the log's sd times the slope there.

        Under heavy tails a ratio's own mean is set by values of negligible probability. It would
        also rank A over B and, with the ratios inverted, B over A.
        """
        with np.errstate(over="ignore"):
            return self.back(mean), np.exp(mean) * sd


RATIOS, LIFTS = Exponential(1.0), Exponential(0.0)


class Ratios(Mapped[Exponential]):
    """Units whose logs have the distribution `base`."""

    def __init__(self, base: Joint, transform: Exponential) -> None:
        super().__init__(base, transform)
        self.neutral = transform.neutral

    @cached
    def moments(self) -> Floats:
        return np.array(self.transform.from_logs(*self.base.moments))

    def forecast(self, size: Floats) -> Ratios:
        return Ratios(self.base.forecast(size), self.transform)

    def terms(self, weights: Floats) -> list[Components]:
        raise NotImplementedError("ratios are combined through their logs")

    def ranks_in(self, reference: RankReference, own: RankComponents) -> Floats:
        return self.base.ranks_in(reference, own)

    def prob_best(self) -> Floats:
        return self.base.prob_best()


def logs_of(joint: Joint) -> Joint:
    """The logs of ratios or lifts, which is the scale of their rows; any other joint as it is."""
    return joint.base if isinstance(joint, Ratios) else joint
