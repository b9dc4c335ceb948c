"""Priors that are one normal given their variances, so that β has a closed form."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from functools import partial

import numpy as np

from shrinkcast.model.design import Design
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import Nodes
from shrinkcast.model.prior import Prior
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.quadrature import Rule
from shrinkcast.numerics.threads import in_threads
from shrinkcast.priors.gaussian.far_nodes import Refittable
from shrinkcast.priors.gaussian.marginal import GaussianMarginal
from shrinkcast.priors.gaussian.moments import closed_form_moments
from shrinkcast.priors.gaussian.new_rows import MOST_GROUPS, nodes_for_new_rows
from shrinkcast.priors.gaussian.pivoting import NEEDED_BELOW, Pivoting
from shrinkcast.priors.gaussian.probes import thin_large_groups, unusual
from shrinkcast.priors.gaussian.sums import Sums


class GaussianPrior(Prior):
    """μᵢ ~ N(zᵢ′β, s dᵢ + τ² cᵢ) with β flat. A subclass says how to integrate over s and τ²."""

    normal_tails = True
    reaches_outliers = False
    """Whether its rule is extended to the variances that a far new row would call for."""

    @abstractmethod
    def rule(self, marginal: GaussianMarginal, design: Design) -> Rule:
        """Integrate the marginal of each of its groups against the hyperprior."""

    def nodes(self, marginal: GaussianMarginal, rule: Rule, design: Design) -> Nodes:
        return marginal.over_scales(marginal.nodes(rule, design))

    def integrate(
        self, likelihood: Likelihood, table: Chunks[StandardisedRows], design: Design
    ) -> tuple[Nodes, Floats]:
        table, pivoting = table.map(_with_doubt_as_noise), None
        if design.guard.noise_range[0].min() < NEEDED_BELOW:
            pivoting = Pivoting.of(table, *design.centre.zero_columns.shape)
            table = table.map(pivoting)
        sums = table.reduce(Sums.of)
        fit = partial(self._fitted, likelihood, sums, pivoting, design)
        nodes, log_marginal = fit()
        if self.reaches_outliers and sums.correlated is None and design.count.size <= MOST_GROUPS:
            nodes = Refittable(**vars(nodes), log_marginal=log_marginal, with_row=fit)
        return nodes, log_marginal

    def _fitted(
        self,
        likelihood: Likelihood,
        sums: Sums,
        pivoting: Pivoting | None,
        design: Design,
        outlier: Floats | None = None,
    ) -> tuple[Nodes, Floats]:
        if outlier is not None:
            sums = sums.with_row(design.guard.typical, outlier)
            design = replace(design, count=design.count + 1)
        log_marginal = np.zeros(design.count.size)

        def nodes_of(marginal: GaussianMarginal) -> Nodes:
            if (scale := likelihood.unknown_scale) is not None:
                added = self.scale_df(design.residual_df)[marginal.groups, None]
                marginal = replace(marginal, scale=scale.take(marginal.groups), added_df=added)
            rule = self.rule(marginal, design)
            log_marginal[marginal.groups] = rule.log_integral
            return self.nodes(marginal, rule, design)

        marginals = sums.marginals(design.centre.zero_columns)
        nodes = Nodes.join(list(in_threads(nodes_of, marginals)))
        return nodes if pivoting is None else pivoting.undo(nodes, design), log_marginal

    def finite_moments(self, design: Design) -> Ints:
        """With s flat, a blank row's tail is heavy."""
        return np.minimum(np.maximum(design.residual_df - 3, 0), 2)

    def for_fitted_rows(self, likelihood: Likelihood, nodes: Nodes, design: Design) -> Nodes:
        return thin_large_groups(likelihood, nodes, design)

    def unusual_rows(
        self, nodes: Nodes, fewer: Nodes, rows: StandardisedRows, design: Design
    ) -> Bools | None:
        thinned = fewer.groups.sizes < nodes.groups.sizes
        return unusual(fewer, thinned, rows, design) if thinned.any() else None

    def for_new_measurements(self, nodes: Nodes, fewer: Nodes, design: Design) -> Nodes:
        return nodes_for_new_rows(nodes, design)

    def quick_moments(self, nodes: Nodes, rows: StandardisedRows) -> Floats | None:
        plain = nodes.values.noise_factor is None and len(rows.shape) == 2
        plain &= not rows.location_variance.size
        return closed_form_moments(nodes, rows) if plain else None


def _with_doubt_as_noise(rows: StandardisedRows) -> StandardisedRows:
    """The marginal cannot tell doubt about a row's location from its noise."""
    if not rows.location_variance.size:
        return rows
    return replace(rows, noise=rows.noise + rows.location_variance[0])
