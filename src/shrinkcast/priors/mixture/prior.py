"""Multiple shrinkage: let the data choose among priors and targets (Section 5 of the paper)."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.distributions.nodes import Nodes, Units
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks, InMemory
from shrinkcast.priors.base import NAIVE, NEVER_WORSE, Claim, Estimates, Prior
from shrinkcast.priors.gaussian.probes import FEWEST_FITTED
from shrinkcast.priors.hierarchy import NodeModel, NodePrior
from shrinkcast.priors.mixture.joined import THINNED_FROM, JoinedPosterior, average_units
from shrinkcast.priors.mixture.members import Members, Part
from shrinkcast.priors.scaling import Scaling
from shrinkcast.priors.targets import finite_numbers
from shrinkcast.priors.uniform import Uniform

MOST_PRIORS = 200


@dataclass(frozen=True, init=False, eq=False)
class Mixture(NodePrior):
    """π = Σ wᵢ πᵢ, over any priors and targets: equation (37) of George, Liang and Xu.

    `fit.target_weights` is the posterior weight of each, equation (41), with a row for each
    group under `by`. The `weights`, equal by default, say only what you prefer: each prior is
    calibrated so that nothing depends on the units of measurement. A mixture of superharmonic
    priors is minimax (Theorem 4). Rows are set aside by the least `noise_limit` among the priors.

    >>> import shrinkcast as sc
    >>> either = Mixture([sc.priors.Harmonic(toward=-2), sc.priors.Harmonic(toward=2)])
    >>> fit = sc.shrink([1.5, 2.5, 0.8, 2.2, 3.0], 1, prior=either)
    >>> fit.target_weights.round(2).tolist(), fit.guarantee.holds
    ([0.01, 0.99], True)
    """

    priors: tuple[Prior, ...]
    weights: tuple[float, ...]

    def __init__(self, priors: Iterable[Prior], weights: ArrayLike | None = None) -> None:
        listed = tuple(priors) if isinstance(priors, Iterable) else ()
        if not listed or not all(isinstance(prior, NodePrior | Uniform) for prior in listed):
            raise InputError(
                f"priors must be a list of sc.priors, such as Harmonic(); got {priors!r}"
            )
        shares = np.ones(len(listed)) if weights is None else finite_numbers("weights", weights)
        if shares.shape != (len(listed),) or shares.min() < 0 or shares.max() == 0:
            raise InputError(
                f"weights must be one number for each of the {len(listed)} priors, "
                "none negative and not all zero"
            )
        shares /= shares.max()
        object.__setattr__(self, "priors", listed)
        object.__setattr__(self, "weights", tuple((shares / shares.sum()).tolist()))
        if len(self.parts) > MOST_PRIORS:
            raise InputError(f"a Mixture takes at most {MOST_PRIORS} priors; got {len(self.parts)}")
        used = [part.prior for part in self.parts if part.prior is not None]
        for setting, default in ("noise_limit", np.inf), ("fewest_free", 3):
            least = min((getattr(prior, setting) for prior in used), default=default)
            object.__setattr__(self, setting, least)

    @property
    def parts(self) -> list[Part]:
        """The priors that have weight, with inner mixtures opened out."""
        parts = []
        for place, (prior, weight) in enumerate(zip(self.priors, self.weights, strict=True)):
            if isinstance(prior, Mixture):
                parts += [Part(inner.prior, weight * inner.weight, place) for inner in prior.parts]
            else:
                parts.append(Part(prior if isinstance(prior, NodePrior) else None, weight, place))
        return [part for part in parts if part.weight > 0]

    def learn(self, table: Chunks[Estimates]) -> MixtureModel:
        return MixtureModel(self, table)

    def integrate(self, table: Chunks[Units], scaling: Scaling) -> tuple[Nodes, Floats]:
        assert isinstance(scaling, Members)
        nodes, terms = scaling.integrate(table)
        return scaling.weighted(nodes, terms), np.logaddexp.reduce(terms)

    def claim(self, scaling: Scaling, shrunk: Bools) -> Claim:
        assert isinstance(scaling, Members)
        members = scaling.shrinking
        if len(scaling.parts) == 1:
            return members[0].prior.claim(members[0].scaling, members[0].shrunk)
        statuses = [member.superharmonic() for member in members]
        if "none" in statuses:
            name = type(members[statuses.index("none")].prior).__name__
            return Claim("none", f"Theorem 4 needs superharmonic priors, and this {name} is not.")
        if "approximate" in statuses:
            return Claim(
                "approximate",
                "Theorem 4 needs superharmonic priors, and for h that was only checked on a grid.",
            )
        return Claim("proved", f"The priors are all superharmonic (Theorem 4), so {NEVER_WORSE}.")


def priors_in(prior: Prior) -> list[Prior | None]:
    """The priors of a mixture, with None for a flat one; or any other prior by itself."""
    return [part.prior for part in prior.parts] if isinstance(prior, Mixture) else [prior]


class MixtureModel(NodeModel):
    """A `Mixture` fitted to each group in which at least one of its priors shrinks."""

    scaling: Members

    def __init__(self, mixture: Mixture, table: Chunks[Estimates]) -> None:
        self.prior, self.name, self.claim = mixture, "Mixture", NAIVE
        self.scaling = members = Members(table, mixture.parts, mixture.noise_limit)
        self.shrunk = members.shrinks.any(axis=0)
        self.mixture = mixture
        self._share_out(members.log_weights)
        if self.shrunk.any():
            self.claim = mixture.claim(members, self.shrunk)
            units = table.map(self.fitted_units)
            self.average = average_units(units)
            members.calibrate(units)
            self.integrate(units)

    def integrate(self, units: Chunks[Units]) -> None:
        self.own_nodes, terms = self.scaling.integrate(units)
        self.nodes = self.scaling.weighted(self.own_nodes, terms)
        self._share_out(terms)

    def _share_out(self, terms: Floats) -> None:
        self.terms, self.log_marginal = terms, np.logaddexp.reduce(terms)
        self.shares = np.zeros((len(self.mixture.priors), self.shrunk.size))
        places = [part.place for part in self.mixture.parts]
        np.add.at(self.shares, places, np.exp(terms - self.log_marginal))

    @property
    def target_weights(self) -> Floats:
        return (self.shares.T if self.shrunk.size > 1 else self.shares[:, 0]).copy()

    def _joint(self, units: Units) -> JoinedPosterior:
        blank, of_blank = (
            np.isinf(units.noise),
            units.groups.broadcast(self.scaling.finite_moments()),
        )
        moments = np.where(blank, of_blank, 2) if blank.any() else None
        nodes = self.nodes
        if np.any((self.scaling.rows >= FEWEST_FITTED) & (self.scaling.rows < THINNED_FROM)):
            nodes = self.scaling.weighted(self.own_nodes, self.terms, thinned_from=0)
        fields = nodes, units, self._log_marginal_ratio
        return JoinedPosterior(
            *fields, finite_moments=moments, average=self.average, unthinned=self.nodes
        )

    def _log_marginal_ratio(self, units: Units) -> float:
        terms = self.scaling.integrate(InMemory(units))[1]
        return float(np.sum(np.logaddexp.reduce(terms) - self.log_marginal))
