"""Standard errors that share one estimated variance (Section 6 of the paper)."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from shrinkcast.distributions.base import Distribution
from shrinkcast.distributions.nodes import Nodes, Units
from shrinkcast.distributions.normal import Independent, NormalBased
from shrinkcast.distributions.posterior import NodePosterior, UnseenPosterior
from shrinkcast.distributions.scaled import ScaledPosterior, ScaledUnseen
from shrinkcast.distributions.stacked import Stacked
from shrinkcast.distributions.student import Student, StudentMarginals
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks, InMemory
from shrinkcast.priors.base import Estimates, Model, NormalModel
from shrinkcast.priors.gaussian.likelihood import GaussianPrior
from shrinkcast.priors.gaussian.probes import thin_large_groups
from shrinkcast.priors.hierarchy import NodeModel
from shrinkcast.priors.mixture.members import Members
from shrinkcast.priors.unknown_variance.claims import integrated_claim
from shrinkcast.priors.unknown_variance.scale import UnknownScale, posterior_df


def finite_moments(model: NodeModel, df: float) -> Ints:
    """How many of a unit's first two moments the tail of λ leaves, in each group."""
    members = model.scaling.shrinking if isinstance(model.scaling, Members) else [model]
    least = np.min([posterior_df(m.prior, m.scaling.free, df) for m in members], axis=0)
    return np.minimum(np.ceil(least) - 1, 2).astype(np.intp)


class PooledModel(NormalModel):
    """A model for known standard errors, refitted with their common scale integrated out."""

    plain_errors = False

    def __init__(self, known: NormalModel, df: float, units: Chunks[Units] | None) -> None:
        """`units` are those that `known` was fitted to, or None if it shrinks nothing."""
        self.known, self.df, self.fitted = known, df, known
        self.name, self.notes, self.claim = known.name, known.notes, integrated_claim(known)
        if units is not None:
            assert isinstance(known, NodeModel)
            self.scale = UnknownScale.of(df, known.shrunk.size)
            self.fitted = self.scale.refit(known, units)

    @classmethod
    def of(cls, known: Model[Estimates], df: float, table: Chunks[Estimates]) -> PooledModel:
        """From a model and the table that it was fitted to."""
        assert isinstance(known, NormalModel)
        if isinstance(known, NodeModel) and known.shrunk.any():
            return cls(known, df, table.map(known.fitted_units))
        return cls(known, df, None)

    @cached_property
    def nodes(self) -> Nodes:
        fitted = self.fitted
        assert isinstance(fitted, NodeModel)
        if isinstance(fitted.prior, GaussianPrior):
            return thin_large_groups(fitted.nodes, fitted.scaling, fitted.scaling.rows)
        return fitted.nodes

    def posterior(self, rows: Estimates, new: bool) -> NormalBased:
        return self._scaled(self.known.posterior(rows, new), np.zeros(rows.se.size))

    def predictive(self, rows: Estimates, posterior: Distribution) -> Distribution:
        return self._scaled(posterior, self.next_se(rows))

    def _scaled(self, part: Distribution, se_next: Floats) -> NormalBased:
        """The same rows under the unknown scale, plus the noise of a next measurement."""
        if isinstance(part, Stacked):
            parts = [(rows, self._scaled(own, se_next[rows])) for rows, own in part.parts]
            return Stacked(part.groups, parts)
        if isinstance(part, Independent):
            raw = StudentMarginals(part.mixture.location, part.mixture.scale, self.df)
            return Student(part.groups, raw)
        if isinstance(part, Student):
            return Student(part.groups, part.marginals.widened(se_next))
        if isinstance(part, UnseenPosterior):
            return ScaledUnseen(self.nodes, part.units, se_next)
        assert isinstance(part, NodePosterior) and isinstance(self.known, NodeModel)
        moments = finite_moments(self.known, self.df)[part.groups.code]
        if part.finite_moments is not None:
            moments = np.minimum(moments, part.finite_moments)
        fields = self.nodes, part.units, part.log_marginal_ratio, se_next, self.evidence
        return ScaledPosterior(*fields, finite_moments=None if moments.min() > 1 else moments)

    def evidence(self, pooled: Units, count: Ints, misfit: Floats) -> float:
        assert isinstance(self.known, NodeModel) and isinstance(self.fitted, NodeModel)
        after = self.scale.log_evidence(self.known, InMemory(pooled), count, misfit)
        return float(np.sum((after - self.fitted.log_marginal)[pooled.groups.sizes > 0]))

    def typical_se(self, rows: Estimates) -> Floats:
        return self.known.typical_se(rows)

    def covers(self, rows: Estimates) -> Bools:
        return self.known.covers(rows)

    @property
    def target_weights(self) -> Floats:
        return self.fitted.target_weights
