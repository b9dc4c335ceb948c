"""The default prior."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.model.claims import Claim
from shrinkcast.model.design import Design
from shrinkcast.model.guard import EXCESS, GuardKind
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import Nodes
from shrinkcast.model.prior import Prior
from shrinkcast.model.targets import Toward
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.priors.adaptive.guarded import guarded_claim, weak_prior_on_guard
from shrinkcast.priors.adaptive.hyperprior import AdaptiveHyperprior
from shrinkcast.priors.sampling.pilot import RobustPilot
from shrinkcast.priors.sampling.prior import SampledPrior
from shrinkcast.priors.sampling.table import Table

NEGLIGIBLE_MOVE = 0.003
"""In median standard errors."""


@dataclass(frozen=True)
class Adaptive(SampledPrior):
    """True values may be normal, sparse, heavy-tailed, skewed or in two clusters.

    In units of the median se, with v = se², d = min(v, 1) and h = max(v − 1, 0),

        μᵢ = zᵢ′β + bᵢ + √(s dᵢ + a hᵢ) εᵢ,   εᵢ ~ N(0, 1),

    with β and s flat. Each bᵢ comes from a mixture of three normals (a bulk, a slab and a far
    tail) whose shares, shifts and widths have a fixed prior and are integrated out. a is nearly
    always 0 beforehand, and lets the data say that the noisy rows are more spread. The term in s
    is the guard: it makes the prior a mixture of harmonic priors, as in Theorem 4 of George,
    Liang and Xu, so the estimates beat the raw numbers in Σ dᵢ (δᵢ − μᵢ)²/vᵢ².

    With `guarantee="forecasts"`, dᵢ is proportional to vᵢ²/(vᵢ + se_nextᵢ²) and a is 0. That
    proves the joint forecast too, for any standard errors, but shrinks the noisy rows less.

    One outlier is left alone, and does not stop the others from shrinking:

    >>> import shrinkcast as sc
    >>> fit = sc.shrink([-0.5, 0.5] * 20 + [500], 1, prior=Adaptive())
    >>> abs(fit.posterior.mean()[-3:]).round(1).tolist()
    [0.0, 0.0, 500.0]
    """

    guarantee: Literal["estimates", "forecasts"] = "estimates"
    toward: Toward = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.guarantee not in ("estimates", "forecasts"):
            raise InputError(
                f'guarantee must be "estimates" or "forecasts"; got {self.guarantee!r}'
            )

    @property
    def guard_kind(self) -> GuardKind:  # type: ignore[override]
        return self.guarantee

    def hyperprior(
        self, design: Design, table: Table, groups: Ints, pilot: RobustPilot
    ) -> AdaptiveHyperprior:
        return AdaptiveHyperprior(design, table, groups, pilot)

    def claim(self, design: Design, shrunk: Bools) -> Claim:
        return guarded_claim(design)

    def for_fitted_rows(self, likelihood: Likelihood, nodes: Nodes, design: Design) -> Nodes:
        """Without the nodes at which a > 0, if they are too unlikely to move any row."""
        excess, weight = nodes.values.variances[EXCESS:].sum(axis=0), nodes.weight
        total, chance = nodes.groups.sum(weight), nodes.groups.sum(weight * (excess > 0))
        kept_share = nodes.groups.sum(weight * excess / (1 + excess)) / (total + 1e-300)
        largest_move = kept_share * np.sqrt(np.maximum(design.guard.noise_range[1] - 1, 0))
        negligible = (largest_move < NEGLIGIBLE_MOVE) & (chance < total / 2)
        dropped = (excess > 0) & negligible[nodes.groups.code]
        factor = total / (total - chance * negligible + 1e-300)
        kept = nodes.take(np.flatnonzero(~dropped))
        return replace(kept, weight=kept.weight * kept.groups.broadcast(factor))

    def for_unseen_rows(self, nodes: Nodes, design: Design) -> Floats:
        return weak_prior_on_guard(nodes, design)

    def for_correlated_errors(self) -> Prior:
        from shrinkcast.priors.adaptive.correlated import AdaptiveNormal
        from shrinkcast.priors.exchangeable import Exchangeable

        capped = self.guarantee == "estimates"
        return AdaptiveNormal(self.toward) if capped else Exchangeable(toward=self.toward)
