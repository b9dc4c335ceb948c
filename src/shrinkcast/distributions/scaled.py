"""Posteriors and forecasts under nodes that each scale every standard error."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkcast.distributions.nodes import Conditional, Nodes, Units
from shrinkcast.distributions.posterior import NodePosterior, UnseenPosterior
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Block

Evidence = Callable[[Units, Ints, Floats], float]
"""(w, and each group's count and Σ (y − x)²/(v + u)) → the part of log p(y | x) that needs λ."""


def _with_next_noise(
    given: Conditional, nodes: Nodes, units: Units, se_next: Floats, block: Block
) -> Conditional:
    assert nodes.noise is not None
    variance = (block.take(se_next) / block.take(units.scale)) ** 2
    added = nodes.noise[:, :, None, None] * variance[:, None, None]
    return given._replace(variance=given.variance + added)


@dataclass(repr=False, eq=False)
class ScaledUnseen(UnseenPosterior):
    """Units outside the fit, plus N(0, λ se_next²) noise at a node whose factor is λ."""

    se_next: Floats

    def given(self, nodes: Nodes, block: Block, unseen: bool = False) -> Conditional:
        truth = super().given(nodes, block, unseen)
        return _with_next_noise(truth, nodes, self.units, self.se_next, block)


@dataclass(repr=False, eq=False)
class ScaledPosterior(NodePosterior):
    """The same for the fitted units. With an `se_next` of zero it is their posterior."""

    se_next: Floats
    evidence: Evidence

    def given(self, nodes: Nodes, block: Block, unseen: bool = False) -> Conditional:
        truth = super().given(nodes, block, unseen)
        return _with_next_noise(truth, nodes, self.units, self.se_next, block)

    def log_joint_with_noise(self, y: Floats, sd: Floats) -> float:
        return super().log_joint_with_noise(y, np.hypot(sd, self.se_next))

    def _own_densities(self, blank: Bools, y: Floats, sd: Floats) -> float:
        return ScaledUnseen(self.nodes, self.units.where(blank), sd).log_joint(y)

    def _evidence(self, pooled: Units, seen: Bools, misfit: Floats) -> float:
        """With λ integrated out: Student's kernel, times M(w, s′)/M(x, s)."""
        return self.evidence(pooled, pooled.groups.take(seen).sizes, pooled.groups.sum(misfit))
