"""Posteriors and forecasts under nodes that each scale every standard error."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shrinkcast.distributions.nodes import Conditional, Nodes, Units
from shrinkcast.distributions.posterior import NodePosterior, UnseenPosterior
from shrinkcast.numerics.arrays import Floats, Ints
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
        """Lemma 2 with λ integrated out: Student's forecast, times M(w, s′)/M(x, s)."""
        sd, blank = np.hypot(sd, self.se_next), np.isinf(self.units.noise)
        total = 0.0
        if blank.any():
            alone = ScaledUnseen(self.nodes, self.units.where(blank), sd[blank])
            total += alone.log_joint(y[blank])
        if blank.all():
            return total
        units, y, sd = self.units.where(~blank), y[~blank], sd[~blank]
        seen = ~np.isnan(y)
        change = np.where(seen, (y - units.location) / units.scale - units.x, 0)
        v, u = units.noise, (sd / units.scale) ** 2
        pooled = replace(
            units, x=units.x + change * v / (v + u), noise=np.where(seen, v * u / (v + u), v)
        )
        total -= np.log(np.sqrt(2 * np.pi * (v + u)) * units.scale)[seen].sum()
        count, misfit = units.groups.take(seen).sizes, units.groups.sum(change**2 / (v + u))
        return total + self.evidence(pooled, count, misfit)
