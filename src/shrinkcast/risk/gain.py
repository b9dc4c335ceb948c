"""A rule's gain over the raw numbers in one loss, as a function of the true values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np

from shrinkcast.numerics.arrays import Floats
from shrinkcast.risk.results import Risk
from shrinkcast.risk.simulation import simulate
from shrinkcast.risk.symmetry import Symmetry


class Comparison(ABC):
    """What `worst_case` needs to know about a loss."""

    @property
    @abstractmethod
    def symmetry(self) -> Symmetry | None:
        """Set only if the gain is exact, and depends on μ through `symmetry.place` alone."""

    @property
    @abstractmethod
    def raw_risks(self) -> Floats:
        """Each unit's part of the raw numbers' risk, which shows how much the loss counts it."""

    @abstractmethod
    def exact_gain(self, mu: Floats) -> Risk | None:
        """None if the gain has to be simulated."""

    @abstractmethod
    def _batch(self, mu: Floats, count: int, generator: np.random.Generator) -> float:
        """The mean gain over an even number of replications."""

    def gain(self, mu: Floats, draws: int, random_state: Any) -> Risk:
        return self.exact_gain(mu) or simulate(
            partial(self._batch, mu), draws, mu.size, random_state
        )

    def rough_gain(self, mu: Floats, count: int, seed: Any) -> float:
        """The gain from a single batch, without an error."""
        exact = self.exact_gain(mu)
        return exact.value if exact else self._batch(mu, count, np.random.default_rng(seed))
