"""The priors of a mixture, set against one table: their weights and their nodes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkcast.distributions.nodes import Nodes, Units
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors.base import Estimates, Status
from shrinkcast.priors.gaussian.likelihood import GaussianPrior
from shrinkcast.priors.gaussian.probes import thin_large_groups
from shrinkcast.priors.hierarchy import NodePrior
from shrinkcast.priors.mixture.calibration import log_calibration
from shrinkcast.priors.mixture.joined import THINNED_FROM, JoinedScaling
from shrinkcast.priors.normal import Normal
from shrinkcast.priors.scaling import Scaling
from shrinkcast.priors.spherical.base import SphericalPrior, fewest_free_among
from shrinkcast.priors.spherical.faith import Faith
from shrinkcast.priors.targets import as_target

NEGLIGIBLE = 1e-18
POINT_MASS = Normal(0, np.finfo(float).tiny)


@dataclass(frozen=True)
class Part:
    """One prior of a mixture. `place` is where it, or the mixture that it came in, was listed."""

    prior: NodePrior | None
    """None for the flat prior."""
    weight: float
    place: int


@dataclass(frozen=True)
class Member:
    """A prior of a mixture, and the groups in which it shrinks. In the others it is flat."""

    index: int
    prior: NodePrior
    scaling: Scaling
    shrunk: Bools

    def thinned(self, nodes: Nodes, fewest_rows: int) -> Nodes:
        if not isinstance(self.prior, GaussianPrior):
            return nodes
        rows = self.scaling.rows
        return thin_large_groups(nodes, self.scaling, np.where(rows >= fewest_rows, rows, 0))

    def superharmonic(self) -> Status:
        if isinstance(self.prior, SphericalPrior):
            return self.prior.superharmonic(fewest_free_among(self.scaling, self.shrunk))
        return self.prior.claim(self.scaling, self.shrunk).status


def log_mass(prior: NodePrior) -> float:
    """The log of the prior's total mass around its target: infinite if it is improper."""
    if isinstance(prior, SphericalPrior):
        return prior.log_mass
    return 0.0 if isinstance(prior, Normal) else np.inf


class Members(JoinedScaling):
    """The priors of a mixture as they stand to one table."""

    def __init__(self, table: Chunks[Estimates], parts: list[Part], noise_limit: float) -> None:
        targets = [0.0 if part.prior is None else as_target(part.prior.toward) for part in parts]
        if all(part.prior is None for part in parts):
            targets = [None] * len(parts)
        super().__init__(table, targets, noise_limit)
        self.shrinks = np.zeros((len(parts), self.count.size), dtype=bool)
        self.shrinking: list[Member] = []
        for index, (part, scaling) in enumerate(zip(parts, self.parts, strict=True)):
            if isinstance(part.prior, Faith) and (refusal := part.prior.refusal(scaling)):
                raise InputError(refusal)
            if part.prior is not None:
                self.shrinks[index] = scaling.free >= max(part.prior.fewest_free, 1)
                if self.shrinks[index].any():
                    self.shrinking.append(Member(index, part.prior, scaling, self.shrinks[index]))
        self.flat = np.asarray(~self.shrinks.all(axis=0))
        self.preferred = np.log([[part.weight] for part in parts]) + np.zeros(self.count.size)
        self.log_weights = self.preferred

    def changed(self, **facts: Any) -> Members:
        twin = super().changed(**facts)
        twin.parts = [part.changed(**facts) for part in self.parts]
        twin.shrinking = [replace(m, scaling=twin.parts[m.index]) for m in self.shrinking]
        return twin

    def _own_units(self, member: Member, units: Units, on_target: bool = False) -> Units:
        own = self.units_of(member.index, units).where(member.shrunk[units.groups.code])
        return replace(own, x=np.zeros_like(own.x)) if on_target else own

    def calibrate(self, table: Chunks[Units]) -> None:
        self.log_weights = self.preferred.copy()
        for member in self.shrinking:
            mass, scaling = log_mass(member.prior), member.scaling
            on_target = table.map(partial(self._own_units, member, on_target=True))
            reference = POINT_MASS if mass < np.inf else member.prior
            height = reference.integrate(on_target, scaling)[1]
            self.log_weights[member.index] += member.shrunk * log_calibration(
                scaling.free, mass, height
            )

    def integrate(self, table: Chunks[Units]) -> tuple[list[Nodes], Floats]:
        """The nodes of each prior that shrinks, and log wᵢ mᵢ as (priors, groups)."""
        nodes, terms = [], self.log_weights.copy()
        for member in self.shrinking:
            units = table.map(partial(self._own_units, member))
            found, log_marginal = member.prior.integrate(units, member.scaling)
            terms[member.index] += log_marginal
            nodes.append(found)
        return nodes, terms

    def weighted(
        self, nodes: list[Nodes], terms: Floats, thinned_from: int = THINNED_FROM
    ) -> Nodes:
        """Equation (40), as one set of nodes."""
        shares = np.exp(terms - np.logaddexp.reduce(terms))
        found = [
            (member.index, member.thinned(own, thinned_from))
            for member, own in zip(self.shrinking, nodes, strict=True)
            if shares[member.index].max() > NEGLIGIBLE
        ]
        for index, flat in enumerate(~self.shrinks & self.shrinks.any(axis=0)):
            if flat.any():
                found.append((index, self.flat_nodes(index, np.flatnonzero(flat))))
        kept = []
        for index, own in found:
            weight = own.weight * shares[index, own.groups.code]
            kept.append(
                (index, replace(own, weight=weight).take(np.flatnonzero(weight > NEGLIGIBLE)))
            )
        return self.join(kept)

    def finite_moments(self) -> Any:
        """How many moments a blank row has in each group: the fewest under any prior."""
        return np.min([m.prior.finite_moments(m.scaling.free) for m in self.shrinking], axis=0)
