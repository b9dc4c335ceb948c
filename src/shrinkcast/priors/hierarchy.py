"""Priors whose posterior is a set of weighted nodes, and the rows that they leave out."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from shrinkcast.distributions.nodes import Nodes, Units
from shrinkcast.distributions.normal import Independent, NormalBased
from shrinkcast.distributions.posterior import NodePosterior, UnseenPosterior
from shrinkcast.distributions.stacked import Stacked
from shrinkcast.errors import InputError, counted
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks, InMemory
from shrinkcast.priors.base import NAIVE, Claim, Estimates, NormalModel, Prior
from shrinkcast.priors.scaling import Scaling
from shrinkcast.priors.targets import Subspace, Toward, as_target


class NodePrior(Prior):
    """A prior that is normal, or a short normal mixture, given a few hyperparameters."""

    toward: Toward = None
    noise_limit: float = np.inf
    fewest_free = 3
    """The least p − q at which there is anything to gain."""

    def __post_init__(self) -> None:
        as_target(self.toward)
        if not isinstance(self.noise_limit, Real) or not float(self.noise_limit) >= 1:
            raise InputError(f"noise_limit must be at least 1, or inf; got {self.noise_limit!r}")

    @abstractmethod
    def integrate(self, table: Chunks[Units], scaling: Scaling) -> tuple[Nodes, Floats]:
        """The posterior's nodes, and log m of each group (0 if it has no rows in `table`)."""

    @abstractmethod
    def claim(self, scaling: Scaling, shrunk: Bools) -> Claim:
        """The weakest guarantee among the groups that were `shrunk`."""

    def posterior(self, scaling: Scaling, *fields: Any, **keywords: Any) -> NodePosterior:
        """A `NodePosterior` with these fields."""
        return NodePosterior(*fields, **keywords)

    def unseen(self, scaling: Scaling, nodes: Nodes, units: Units) -> UnseenPosterior:
        """The posterior of units outside the fit that have estimates of their own."""
        return UnseenPosterior(nodes, units)

    def finite_moments(self, free: Ints) -> Ints:
        """How many of a blank row's first two moments exist. With s flat its tail is heavy."""
        return np.minimum(free - 3, 2)

    def learn(self, table: Chunks[Estimates]) -> NodeModel:
        return NodeModel(self, table)


class NodeModel(NormalModel):
    """A `NodePrior` fitted to each group that is large enough."""

    def __init__(self, prior: NodePrior, table: Chunks[Estimates]) -> None:
        self.prior, self.name = prior, type(prior).__name__
        self.scaling = Scaling(table, as_target(prior.toward), prior.noise_limit)
        self.shrunk = (self.scaling.free >= prior.fewest_free) & (self.scaling.count > 0)
        self.claim = NAIVE
        if self.shrunk.any():
            self.claim = prior.claim(self.scaling, self.shrunk)
            self.integrate(table.map(self.fitted_units))

    def integrate(self, units: Chunks[Units]) -> None:
        """Find the nodes and the marginal."""
        self.nodes, self.log_marginal = self.prior.integrate(units, self.scaling)

    def _in_fit(self, rows: Estimates) -> Bools:
        return rows.se <= rows.groups.broadcast(np.where(self.shrunk, self.scaling.se_limit, 0))

    def _units(self, rows: Estimates) -> Units:
        return rows.once(self, lambda: self.scaling.standardise(rows, self._in_fit(rows)))

    def fitted_units(self, rows: Estimates) -> Units:
        return rows.once((self, "fitted"), lambda: self._units(rows).where(self._in_fit(rows)))

    def covers(self, rows: Estimates) -> Bools:
        return self._in_fit(rows) | (rows.measured & ~rows.groups.broadcast(self.shrunk))

    def typical_se(self, rows: Estimates) -> Floats:
        return rows.groups.broadcast(self.scaling.scale)

    def posterior(self, rows: Estimates, new: bool) -> NormalBased:
        if new and isinstance(self.scaling.target, Subspace):
            raise InputError("toward has no values for new rows; give covariates instead")
        fitted = np.zeros(rows.se.size, dtype=bool) if new else self._in_fit(rows)
        units = self.scaling.standardise(rows, fitted) if new else self._units(rows)
        shrunk = self.shrunk.take(rows.groups.code)
        joint = fitted | (shrunk & ~rows.measured)
        if joint.all():
            return self._joint(units)
        alone, raw = shrunk & ~joint, ~shrunk
        parts: list[tuple[Ints, NormalBased]] = []
        if joint.any():
            only_fitted = not new and np.array_equal(joint, fitted)
            together = self.fitted_units(rows) if only_fitted else units.where(joint)
            parts.append((np.flatnonzero(joint), self._joint(together)))
        if alone.any():
            unseen = self.prior.unseen(self.scaling, self.nodes, units.where(alone))
            parts.append((np.flatnonzero(alone), unseen))
        if raw.any():
            groups = rows.groups.take(raw)
            naive = Independent.normal(groups, rows.estimate[raw], rows.se[raw])
            parts.append((np.flatnonzero(raw), naive))
        return Stacked(rows.groups, parts)

    def _joint(self, units: Units) -> NodePosterior:
        moments, blank = None, np.isinf(units.noise)
        if blank.any():
            of_blank = self.prior.finite_moments(self.scaling.free)
            moments = np.where(blank, units.groups.broadcast(of_blank), 2)
        fields = self.nodes, units, self._log_marginal_ratio
        return self.prior.posterior(self.scaling, *fields, finite_moments=moments)

    def _log_marginal_ratio(self, units: Units) -> float:
        return float(
            np.sum(self.prior.integrate(InMemory(units), self.scaling)[1] - self.log_marginal)
        )

    @cached_property
    def notes(self) -> list[str]:  # type: ignore[override]
        scaling, shrunk, notes = self.scaling, self.shrunk, []
        blank = scaling.rows - scaling.measured
        if blank[shrunk].any():
            notes.append(
                f"{counted(blank[shrunk].sum(), 'row')} without an estimate or a finite standard "
                "error got the distribution of an unseen unit of median precision, outside the "
                "guarantee."
            )
        noisy = (scaling.measured - scaling.count)[shrunk].sum()
        if noisy:
            notes.append(
                f"{counted(noisy, 'row')} with a standard error over {self.prior.noise_limit:g} "
                "times the median took no part in the fit: each was shrunk as a new unit, "
                "outside the guarantee."
            )
        if not shrunk.all():
            where = "the table" if shrunk.size == 1 else counted(np.sum(~shrunk), "group")
            columns = scaling.whitening.rank[~shrunk].max()
            needed = self.prior.fewest_free + max(columns, scaling.target is None)
            fitted = f", {self.prior.fewest_free} more than the columns fitted" * bool(columns > 1)
            empty = " Rows without an estimate are left blank." * bool(blank[~shrunk].any())
            notes.append(
                f"Shrinkage needs at least {counted(max(needed, 1), 'unit')}{fitted}, so {where} "
                f"kept the raw estimates and the naive forecast.{empty}"
            )
        return notes
