"""Integrating out λ, the factor by which every reported variance is wrong.

Under the prior dσ/σ, what is known of λ is that s/λ ~ χ²ₖ, and s = k before any forecast is
scored. A prior that is normal given a and b is taken in units of the true standard errors,
and then λ has a closed form. For any other, it is one more integral: see `search`.
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkcast.distributions.nodes import Nodes, Units
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.quadrature import Rule
from shrinkcast.numerics.scales import NEGLIGIBLE, inverse_chi_square_rule, log_moment
from shrinkcast.priors.exchangeable import Exchangeable
from shrinkcast.priors.gaussian.likelihood import GaussianPrior, Likelihood
from shrinkcast.priors.hierarchy import NodeModel, NodePrior
from shrinkcast.priors.mixture.members import Members
from shrinkcast.priors.normal import Normal
from shrinkcast.priors.scaling import Scaling
from shrinkcast.priors.spherical.base import SphericalPrior
from shrinkcast.priors.unknown_variance.search import search_scale


@dataclass(frozen=True)
class UnknownScale:
    """k and s, for each group."""

    df: Floats
    squares: Floats

    @classmethod
    def of(cls, df: float, groups: int) -> UnknownScale:
        return cls(np.full(groups, df), np.full(groups, df))

    def refit(self, model: NodeModel, units: Chunks[Units]) -> NodeModel:
        """A model like one for known standard errors, with λ in its nodes and its marginal."""
        twin, scaling = copy(model), model.scaling
        if isinstance(scaling, Members):
            _check_members(scaling, model)
        elif not has_closed_form(model.prior):
            found = search_scale(model.prior, units, scaling, self.df, self.squares)
            twin.nodes, twin.log_marginal = found
            return twin
        twin.scaling = scaling.changed(recasts=(*scaling.recasts, self._recast))
        twin.integrate(units)
        return twin

    def log_evidence(
        self, model: NodeModel, pooled: Chunks[Units], count: Ints, misfit: Floats
    ) -> Floats:
        """Each group's Student kernel for `count` new values, and its log M(w, s′)."""
        after = UnknownScale(self.df + count, self.squares + misfit)
        kernel = log_moment(self.df, self.squares, count, misfit)
        return kernel + after.refit(model, pooled).log_marginal

    def _recast(
        self, known: Likelihood, prior: GaussianPrior, table: Any, scaling: Scaling
    ) -> Likelihood:
        groups = known.groups
        count = posterior_df(prior, scaling.free[groups], 0)
        fields = groups, known.variances, known.terms, known.dead
        return _StudentLikelihood(*fields, known, self.df[groups], self.squares[groups], count)


def has_closed_form(prior: NodePrior | None) -> bool:
    return isinstance(prior, GaussianPrior) and not isinstance(prior, Normal)


def posterior_df(prior: NodePrior, free: Ints, df: float) -> Floats:
    """The degrees of freedom for λ once x is seen.

    A flat prior on a variance is flat in any units, so it must not be rescaled with λ. That
    gives back two degrees of freedom, and makes `Harmonic` exactly the prior of Kato (2009).
    """
    flat = prior.tail_power == 0 if isinstance(prior, SphericalPrior) else True
    if isinstance(prior, Exchangeable | Normal):
        flat = isinstance(prior, Exchangeable) and prior.guard
    return df + free - 2.0 * flat


def _check_members(members: Members, model: NodeModel) -> None:
    closed = all(has_closed_form(member.prior) for member in members.shrinking)
    if not closed or members.flat[model.shrunk].any():
        raise InputError(
            'variance="integrate" cannot take a Mixture that holds Adaptive, Normal, Uniform, or '
            'a prior with too few units to shrink. Leave that prior out, or use variance="plugin".'
        )


@dataclass(frozen=True)
class _StudentLikelihood(Likelihood):
    """`known` with every variance, the prior's too, multiplied by λ and λ integrated out."""

    known: Likelihood
    df: Floats
    squares: Floats
    count: Floats

    def __call__(self, which: Ints, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        log_height, misfit, node = self.known.parts(which, a, b)
        df, squares, count = (each[which, None] for each in (self.df, self.squares, self.count))
        log_m = log_height + log_moment(df, squares, count, misfit)
        return log_m.reshape(a.shape), np.dstack([node, (squares + misfit) / (df + count)])

    def nodes(self, rule: Rule, count: int) -> Nodes:
        """Each node becomes several, one for each value of λ given it."""
        relative = self.known.nodes(rule._replace(values=rule.values[:, :-1]), count)
        relative = replace(relative, noise=rule.values[:, -1])
        df = (self.df + self.count)[rule.problem]
        parts = [(relative.take(np.flatnonzero(df == each)), each) for each in np.unique(df)]
        return Nodes.join([over_scales(*part) for part in parts])


def over_scales(nodes: Nodes, df: float) -> Nodes:
    """Nodes in units of λ, whose `noise` is λ's estimate, as nodes in plain units."""
    assert nodes.noise is not None
    factor, weight = inverse_chi_square_rule(df)
    matters = weight * np.maximum(factor, 1) ** (df > 2)
    # Nothing is gained by keeping nodes much lighter than those that the prior's rule dropped.
    lightest = np.clip(nodes.weight.min() / 10, NEGLIGIBLE / 100, NEGLIGIBLE * 10)
    node, scale = np.nonzero(nodes.weight[:, None] * matters > lightest)
    noise, weight = nodes.noise[node] * factor[scale], nodes.weight[node] * weight[scale]
    chosen = nodes.take(node)
    return replace(
        chosen,
        weight=weight / chosen.groups.sum(weight)[chosen.groups.code],
        spread=chosen.spread * noise[:, None],
        covariance=None if chosen.covariance is None else chosen.covariance * noise[:, None, None],
        noise=noise,
    )
