"""Multiple shrinkage: let the data choose among priors and targets (Section 5 of the paper)."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.errors import InputError
from shrinkcast.model.claims import Claim, Status, both_proved, unproved, weakest
from shrinkcast.model.design import Design
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import Nodes
from shrinkcast.model.prior import Prior
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.model.targets import Target, finite_numbers
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors.mixture.members import Calibration, Member, calibration_of, joined_nodes

MOST_PRIORS = 200
NEGLIGIBLE = 1e-18


class Part(NamedTuple):
    """One prior of a mixture. `place` is where it, or the mixture that it came in, was listed."""

    prior: Prior
    weight: float
    place: int


@dataclass(frozen=True, init=False, eq=False)
class Mixture(Prior):
    """π = Σ wᵢ πᵢ, over any priors and targets: equation (37) of George, Liang and Xu.

    `fit.target_weights` is the posterior weight of each, equation (41), with a row for each
    group under `by`. The `weights`, equal by default, say only what you prefer: each prior is
    calibrated so that nothing depends on the units of measurement. A mixture of superharmonic
    priors is minimax (Theorem 4). That needs one guard for them all, so beside any other prior,
    `Adaptive` takes the guard for forecasts.

    >>> import shrinkcast as sc
    >>> either = Mixture([sc.priors.Harmonic(toward=-2), sc.priors.Harmonic(toward=2)])
    >>> fit = sc.shrink([1.5, 2.5, 0.8, 2.2, 3.0], 1, prior=either)
    >>> fit.target_weights.round(2).tolist(), fit.guarantee.holds
    ([0.01, 0.99], True)
    """

    priors: tuple[Prior, ...]
    weights: tuple[float, ...]
    calibration: Calibration | None = field(repr=False)

    def __init__(
        self,
        priors: Iterable[Prior],
        weights: ArrayLike | None = None,
        *,
        _calibration: Calibration | None = None,
    ) -> None:
        listed = tuple(priors) if isinstance(priors, Iterable) else ()
        if not listed or not all(isinstance(prior, Prior) for prior in listed):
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
        own = vars(self)  # the class is frozen
        own.update(priors=listed, weights=tuple((shares / shares.sum()).tolist()))
        if len(self.parts) > MOST_PRIORS:
            raise InputError(f"a Mixture takes at most {MOST_PRIORS} priors; got {len(self.parts)}")
        shrinking = [part.prior for part in self.parts if not _is_flat(part.prior)]
        capped = all(prior.guard_kind == "estimates" for prior in shrinking)
        own.update(
            calibration=_calibration,
            guard_kind="estimates" if capped else "forecasts",
            sampled=any(prior.sampled for prior in shrinking),
            least_residual_df=min(part.prior.least_residual_df for part in self.parts),
        )

    @property
    def parts(self) -> list[Part]:
        """The priors that have weight, with inner mixtures opened out."""
        parts = []
        for place, (prior, weight) in enumerate(zip(self.priors, self.weights, strict=True)):
            inner = prior.parts if isinstance(prior, Mixture) else [Part(prior, 1, place)]
            parts += [Part(part.prior, weight * part.weight, place) for part in inner]
        return [part for part in parts if part.weight > 0]

    @property
    def targets(self) -> list[Target]:
        """One for each part. A flat prior takes no covariates, unless all the parts are flat."""
        flat = None if _is_flat(self) else 0.0
        own = [flat if _is_flat(part.prior) else part.prior.targets[0] for part in self.parts]
        # A design is joined only if it has several centres, so a single one is given twice.
        return own * (1 + (len(own) == 1))

    def _members(self, design: Design) -> list[Member]:
        return [Member.of(index, part.prior, design) for index, part in enumerate(self.parts)]

    def _shrinking(self, design: Design) -> list[Member]:
        return [member for member in self._members(design) if member.shrunk.any()]

    def shrinks(self, design: Design) -> Bools:
        members = self._members(design)
        for member in members:
            if refusal := member.prior.refusal(member.design):
                raise InputError(refusal)
        return np.any([member.shrunk for member in members], axis=0)

    def calibrated(
        self, likelihood: Likelihood, table: Chunks[StandardisedRows], design: Design
    ) -> Mixture:
        members = self._members(design)
        if likelihood.unknown_scale and any(
            (m.shrunk != self.shrinks(design)).any() for m in members
        ):
            raise InputError(
                'variance="integrate" cannot take a Mixture that holds Uniform, or a prior with '
                'too few units to shrink. Leave that prior out, or use variance="plugin".'
            )
        calibration = calibration_of(members, likelihood.with_known_scale(), table, design)
        return Mixture(self.priors, self.weights, _calibration=calibration)

    def integrate(
        self, likelihood: Likelihood, table: Chunks[StandardisedRows], design: Design
    ) -> tuple[Nodes, Floats]:
        """Equation (40), as one set of nodes whose branches are the parts."""
        assert self.calibration is not None
        members, shrunk, found = self._members(design), self.shrinks(design), []
        terms = self.calibration.log_factor + np.log([[part.weight] for part in self.parts])
        for member in members:
            if member.shrunk.any():
                rows = table.map(partial(member.own_rows, design))
                nodes, log_marginal = member.prior.integrate(likelihood, rows, member.design)
                terms[member.index] += log_marginal
                found.append((member.index, nodes))
            if (shrunk & ~member.shrunk).any():
                found.append((member.index, member.flat_nodes(shrunk & ~member.shrunk)))
        log_marginal, weighted = np.logaddexp.reduce(terms), []
        for index, nodes in found:
            code = nodes.groups.code
            weight = nodes.weight * np.exp(terms[index] - log_marginal)[code]
            level = nodes.level + self.calibration.mean_origin[index, code]
            own = replace(nodes, weight=weight, branch=0 * code + index, level=level)
            weighted.append((index, own.take(np.flatnonzero(weight > NEGLIGIBLE))))
        return joined_nodes(weighted, design), log_marginal

    def target_weights(self, nodes: Nodes | None, shrunk: Bools) -> Floats:
        weights = np.outer(~shrunk, self.weights)
        if nodes is not None:
            places = np.array([part.place for part in self.parts])
            np.add.at(weights, (nodes.groups.code, places[nodes.branch]), nodes.weight)
        return weights if shrunk.size > 1 else weights[0]

    def superharmonic(self, design: Design, shrunk: Bools) -> Status:
        return weakest([m.prior.superharmonic(m.design, m.shrunk) for m in self._shrinking(design)])

    def claim(self, design: Design, shrunk: Bools) -> Claim:
        first, *_ = members = self._shrinking(design)
        if len(self.parts) == 1 or self.guard_kind == "estimates":
            return first.prior.claim(first.design, first.shrunk)
        needed = "Theorem 4 needs superharmonic priors"
        for member in members:
            if member.prior.superharmonic(member.design, member.shrunk) == "none":
                return unproved(f"{needed}, and this {member.prior.name} is not.")
        if self.superharmonic(design, shrunk) == "approximate":
            reason = f"{needed}, and for h that was only checked on a grid."
            return Claim("approximate", "approximate", reason)
        return both_proved("The priors are all superharmonic (Theorem 4)")

    def finite_moments(self, design: Design) -> Ints:
        """The fewest under any part. Where one is flat, a blank row has no distribution."""
        members = self._members(design)
        return np.min(
            [np.where(m.shrunk, m.prior.finite_moments(m.design), -1) for m in members], 0
        )

    def scale_df(self, residual_df: Any) -> Any:
        return np.min([part.prior.scale_df(residual_df) for part in self.parts], axis=0)

    def _by_member(
        self, nodes: Nodes, design: Design, change: Callable[[Member, Nodes], Nodes]
    ) -> Nodes:
        own = [(m, np.flatnonzero(nodes.branch == m.index)) for m in self._members(design)]
        return Nodes.join([change(m, nodes.take(places)) for m, places in own if places.size])

    def for_fitted_rows(self, likelihood: Likelihood, nodes: Nodes, design: Design) -> Nodes:
        return self._by_member(
            nodes, design, lambda m, own: m.prior.for_fitted_rows(likelihood, own, m.design)
        )

    def unusual_rows(
        self, nodes: Nodes, fewer: Nodes, rows: StandardisedRows, design: Design
    ) -> Bools | None:
        found = np.zeros(rows.x.size, dtype=bool)
        for member in self._shrinking(design):
            own = [
                each.take(np.flatnonzero(each.branch == member.index)) for each in (nodes, fewer)
            ]
            own_rows = design.rows_of_member(member.index, rows)
            if (
                more := member.prior.unusual_rows(own[0], own[1], own_rows, member.design)
            ) is not None:
                found |= more
        return found if found.any() else None

    def for_new_measurements(self, nodes: Nodes, fewer: Nodes, design: Design) -> Nodes:
        nodes = fewer if self.sampled else nodes
        return self._by_member(
            nodes, design, lambda m, own: m.prior.for_new_measurements(own, own, m.design)
        )

    def for_unseen_rows(self, nodes: Nodes, design: Design) -> Floats:
        """Each part's own factors, scaled so that the part keeps its weight."""
        factor = np.ones(nodes.weight.size)
        for member in self._shrinking(design):
            own = nodes.take(places := np.flatnonzero(nodes.branch == member.index))
            if (own_factor := member.prior.for_unseen_rows(own, member.design)) is not None:
                factor[places] = own.reweighted(own_factor).weight / own.weight
        return factor

    def for_correlated_errors(self) -> Mixture:
        if self.sampled:
            raise InputError("in a Mixture, Adaptive needs independent errors; use Exchangeable()")
        return self

    def is_spherical(self) -> bool:
        return all(part.prior.is_spherical() for part in self.parts)


def _is_flat(prior: Prior) -> bool:
    return prior.least_residual_df == np.inf


def priors_in(prior: Prior) -> list[Prior]:
    """The priors of a mixture, or any other prior by itself."""
    return [part.prior for part in prior.parts] if isinstance(prior, Mixture) else [prior]
