"""Skewed noise as a likelihood."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.stacked import Stacked
from shrinkcast.fit.moments import Moments
from shrinkcast.fit.skewed.noise import Posterior, SkewedNoise
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.claims import Claim, unproved
from shrinkcast.model.likelihood import PriorFacts
from shrinkcast.model.node_mixture import NodeMixture
from shrinkcast.model.rows import Estimates
from shrinkcast.numerics.arrays import Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class SkewedLikelihood(NormalLikelihood):
    """Normal errors give the posteriors their shapes and their dependence. Each unit of a skewed
    group is then moved and stretched to the mean and sd that its own noise implies."""

    noise: SkewedNoise

    def wanted(self, rows: Any) -> Posterior:
        arguments = Moments(*rows.moments), rows.groups, rows.covariates
        return rows.once(self.noise, lambda: self.noise.posterior(*arguments))

    def as_estimates(self, rows: Any) -> Estimates:
        """With the pooled variance, but neither outliers nor lucky values may pass for spread."""
        noise, each, wanted = self.noise, rows.groups.broadcast, self.wanted(rows)
        pooled = np.abs(each(noise.scale)) / np.sqrt(rows.size.clip(1))
        far = np.abs(rows.estimate - each(noise.origin + noise.scale * noise.overall[0]))
        luck = np.abs(rows.estimate - wanted.mean) / np.sqrt(each(noise.credibility.design.count))
        se = np.max([pooled, luck, far * wanted.outlying], axis=0)
        return replace(rows, se=np.where(se > 0, se, rows.se))

    def restored(self, posterior: Joint, rows: Any) -> Joint:
        return _with_moments(posterior, *self.wanted(rows)[:2])

    def claim(self, prior: PriorFacts) -> Claim:
        return unproved("The values are skewed, and the minimax theorem is about normal errors.")

    def name(self, prior_name: str) -> str:
        return "Log-normal"

    def error_saved(self, rows: Estimates, posterior: Joint) -> Floats:
        return np.zeros(2)


def _with_moments(joint: Joint, mean: Floats, sd: Floats) -> Joint:
    """A unit stays as it is if it was not shrunk, or either sd is NaN."""
    if isinstance(joint, Stacked):
        parts = [(at, _with_moments(part, mean[at], sd[at])) for at, part in joint.parts]
        return Stacked(joint.groups, parts)
    if not isinstance(joint, NodeMixture):
        return joint
    rows, stretch = joint.rows, sd / joint.moments[1]
    moved = np.array([mean + stretch * (rows.location - joint.moments[0]), stretch * rows.scale])
    location, scale = np.where(stretch > 0, moved, [rows.location, rows.scale])
    return replace(joint, rows=replace(rows, location=location, scale=scale))
