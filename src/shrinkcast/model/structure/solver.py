"""The normal mixed model of one part, at one value of θ.

The sites' values are x = η + e + ε, with the covariance V apart from the border's columns F. With
W = V⁻¹ and the border's prior precision Q, everything follows from

    P = W − W F (Q + F′W F)⁻¹ F′W    and    α = P x,

as in restricted maximum likelihood (Gilmour, Thompson and Cullis, 1995). Only P's entries within
each unit are ever formed.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from shrinkcast.errors import AccuracyError
from shrinkcast.model.structure.blocks import product, square_root
from shrinkcast.model.structure.layout import Layout, Level
from shrinkcast.model.structure.sites import Cavities, Sites
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.memo import cached

LEAST_RESIDUAL_SHARE = 1e-9
"""Of a row's precision. A row that has a coefficient to itself has none, and a flat cavity."""


class _Eliminated(NamedTuple):
    """A nested level, which takes Σ gain · a a′ from W, with a sum over its labels."""

    level: Level
    a: Floats
    """W, as it is before this level, times the rows' loadings."""
    variance: Floats
    """The prior one of each label. The gain is the posterior one, given the later effects."""
    gain: Floats
    of_border: Floats
    """(labels, border): a′F."""


class Solver:
    def __init__(
        self, layout: Layout, theta: Floats, sites: Sites, errors: Floats | None = None
    ) -> None:
        """The `sites` are in the layout's order. `errors` may replace their errors' covariance."""
        self.layout, self.theta, self.sites = layout, theta, sites
        self.scaled_own = sites.own * np.exp(theta)[layout.metric]
        self.own = self.scaled_own + sites.excess
        self.errors = (
            error_covariance(layout, sites.noise, sites.measured) if errors is None else errors
        )
        self.of_kinds, self.jacobian = layout.variances.within_unit(theta, layout.kinds)
        self.level_variances = [
            np.exp(theta)[level.parameter] + added
            for level, added in zip(layout.levels, layout.of_labels, strict=True)
        ]
        self.inverse, self._log_det_within = layout.blocks.inverse(self._within_units())
        self.unit_precision = layout.blocks.sparse(self.inverse)
        self.nested = self._eliminate_nested()
        self.prior_variance = layout.span * np.exp(theta)[layout.parameter]
        self.usual_share = np.ones(layout.span.size)
        """The part of each of those variances that is not an exception's."""
        for place, column in layout.first_column.items():
            own = column - layout.coefficients.mean.size + np.arange(layout.levels[place].row.size)
            self.usual_share[own] = self.prior_variance[own] / self.level_variances[place]
        self.prior_variance /= self.usual_share
        self._factor_border()
        self.steps = self.root @ (self.summed_root.T @ self._on_border(sites.value - layout.offset))
        """The posterior mean of the border's unknowns."""
        fitted = layout.offset + layout.border @ layout.summed_steps(self.steps)
        self.alpha = self._times_w(sites.value - fitted)

    def _within_units(self) -> Floats:
        matrix = self.of_kinds.take(self.layout.kind)
        matrix += self.errors
        matrix += self.layout.added_within
        matrix[self.layout.blocks.diagonal] += self.own
        return matrix

    def _eliminate_nested(self) -> list[_Eliminated]:
        layout, found = self.layout, []
        levels = [layout.levels[place] for place in layout.nested]
        waiting = [
            self.unit_precision @ (each.loading * np.ones(layout.rows.size)) for each in levels
        ]
        for depth, (place, level) in enumerate(zip(layout.nested, levels, strict=True)):
            a, variance = waiting[depth], self.level_variances[place]
            precision = totals(level.code, a * level.loading)
            left = 1 / (1 + variance * precision)
            cell = level.code[:, None] * layout.width + layout.columns
            of_border = totals(
                cell.ravel(), (a[:, None] * layout.values).ravel(), left.size * layout.width
            ).reshape(left.size, -1)
            found.append(_Eliminated(level, a, variance, variance * left, of_border))
            for outer in range(depth + 1, len(levels)):
                share = totals(level.code, a * levels[outer].loading) / (precision + 1e-300)
                along = a * share[level.code]
                # In this order nothing is lost to rounding when the loadings are equal.
                waiting[outer] = waiting[outer] - along + along * left[level.code]
        return found

    def _factor_border(self) -> None:
        """R, with R R′ the posterior covariance of the border's unknowns."""
        layout = self.layout
        matrix = layout.transposed_border @ (self.unit_precision @ layout.border)
        matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
        for each in self.nested:
            matrix -= (each.of_border.T * each.gain) @ each.of_border
        matrix = layout.summed_steps(layout.summed_steps(matrix, True).T, True)
        prior = np.append(layout.coefficients.precision, 1 / self.prior_variance)
        matrix[np.diag_indices(layout.width)] += prior
        factor, failed = lapack.dpotrf(matrix)
        if failed:
            raise AccuracyError(
                "the effects vary too much, beside the standard errors, to be told apart in "
                "double precision; subtract each group's rough level from its estimates first"
            )
        self.root = lapack.dtrtri(factor)[0]
        self.summed_root = layout.summed_steps(self.root)

    def _times_w(self, values: Floats) -> Floats:
        result = self.unit_precision @ values
        for each in self.nested:
            shape = each.gain.size, each.a.size
            sums = sparse.csc_array((each.a, each.level.code, np.arange(shape[1] + 1)), shape)
            result -= (((sums @ values).T * each.gain).take(each.level.code, -1) * each.a).T
        return result

    def _on_border(self, values: Floats) -> Floats:
        return self.layout.transposed_border @ self._times_w(values)

    def times_p(self, values: Floats) -> Floats:
        """P @ values, for a vector or a matrix."""
        fitted = self.summed_root @ (self.summed_root.T @ self._on_border(values))
        return self._times_w(values - self.layout.border @ fitted)

    @cached
    def _nested_loadings(self) -> list[Floats]:
        """a′F R, for each nested level."""
        return [each.of_border @ self.summed_root for each in self.nested]

    @cached
    def p(self) -> Floats:
        """P's blocks."""
        layout, result = self.layout, self.inverse.copy()
        for run, border in zip(layout.blocks.runs, layout.border_runs, strict=True):
            shape, blocks = (-1, run.size, layout.width), run.of(result)
            loading = product(blocks, (border @ self.summed_root).reshape(shape))
            for each, of_labels in zip(self.nested, self._nested_loadings, strict=True):
                code = each.level.code[run.rows][:: run.size]
                a = each.a[run.rows].reshape(-1, run.size, 1)
                gained = a * each.gain[code, None, None]
                loading -= gained * of_labels[code, None]
                blocks -= gained * a.mT
            blocks -= (
                loading @ loading.mT if run.size > 1 else np.vecdot(loading, loading)[..., None]
            )
        return result

    def effects(self, place: int) -> tuple[Floats, Floats]:
        """The posterior means and variances of one level's effects."""
        layout, level = self.layout, self.layout.levels[place]
        if place in layout.first_column:
            columns = layout.first_column[place] + np.arange(level.row.size)
            return self.steps[columns], self._border_variances[columns]
        depth = layout.nested.index(place)
        own, variance = self.nested[depth], self.level_variances[place]
        loading = self._nested_loadings[depth] * own.gain[:, None]
        posterior = own.gain.copy()
        stages = list(zip(self.nested, self._nested_loadings, strict=True))
        for outer, of_labels in stages[depth + 1 :]:
            parent, share = outer.level.code[level.row], variance * totals(level.code, outer.a)
            posterior += outer.gain[parent] * share**2
            loading -= (share * outer.gain[parent])[:, None] * of_labels[parent]
        mean = variance * totals(level.code, self.alpha)
        return mean, posterior + np.vecdot(loading, loading)

    @cached
    def _border_variances(self) -> Floats:
        return np.vecdot(self.root, self.root)

    def log_likelihood(self) -> float:
        """Up to a constant that is free of θ and of the sites."""
        log_det = self._log_det_within
        log_det += np.log(self.prior_variance).sum() - 2 * np.log(self.root.diagonal()).sum()
        for each in self.nested:
            log_det += np.log(each.variance / each.gain).sum()
        return float(log_det + (self.sites.value - self.layout.offset) @ self.alpha) / -2

    def gradient(self) -> Floats:
        """Of the log likelihood in θ: ½ tr((α α′ − P) ∂V)."""
        layout, size, of_units = self.layout, self.theta.size, self.layout.variances.of_units
        surprise = layout.blocks.outer(self.alpha) - self.p
        total = totals(layout.metric, surprise[layout.blocks.diagonal] * self.scaled_own, size)
        total[of_units:] += totals(layout.kind, surprise) @ self.jacobian
        squares = (self.steps**2 + self._border_variances)[layout.coefficients.mean.size :]
        total += totals(
            layout.parameter, (squares / self.prior_variance - 1) * self.usual_share, size
        )
        for place in layout.nested:
            (mean, variance), parameter = self.effects(place), layout.levels[place].parameter
            prior = self.level_variances[place]
            by_variance = (mean**2 + variance - prior) / prior**2
            total += totals(parameter, by_variance * np.exp(self.theta)[parameter], size)
        return total / 2

    def information(self) -> Floats:
        """The average information about θ: ½ (∂V α)′ P (∂V α)."""
        layout, rows, blocks = self.layout, np.arange(self.alpha.size), self.layout.blocks
        of_effects = np.zeros((layout.width, self.theta.size))
        columns = np.arange(layout.coefficients.mean.size, layout.width)
        of_effects[columns, layout.parameter] = self.steps[columns] * self.usual_share
        changes = layout.border @ layout.summed_steps(of_effects)
        changes[rows, layout.metric] = self.scaled_own * self.alpha
        for each in self.nested:
            code, parameter = each.level.code, each.level.parameter
            changes[rows, parameter[code]] = (
                np.exp(self.theta)[parameter] * totals(code, self.alpha)
            )[code]
        by_kind = self.alpha[blocks.second], layout.kind, blocks.ends
        changes[:, layout.variances.of_units :] = (
            sparse.csr_array(by_kind, (rows.size, len(self.jacobian))) @ self.jacobian
        )
        return changes.T @ self.times_p(changes) / 2

    def cavities(self) -> Cavities:
        """Each row's η given the other rows: the leave-one-out formulas of Dubrule (1983)."""
        diagonal, noise = self.layout.blocks.diagonal, self.sites.noise
        p = np.maximum(self.p[diagonal], LEAST_RESIDUAL_SHARE * self.inverse[diagonal])
        mean, variance = self.sites.value - self.alpha / p, 1 / p - self.own
        if self.layout.error_correlation is None:
            return Cavities(mean[None], np.maximum(variance - noise, 0)[None, None])
        # The other rows of a unit then also say something of this row's error ε.
        error_mean, error_variance = self.error_moments()
        with_value = self.layout.blocks.each(product, self.errors, self.p)[diagonal] / p
        error_mean -= with_value * self.alpha
        error_variance += with_value**2 * p
        with_effects = with_value - error_variance
        covariance = [
            [variance - with_value - with_effects, with_effects],
            [with_effects, error_variance],
        ]
        return Cavities(np.array([mean - error_mean, error_mean]), np.array(covariance))

    @cached
    def error_matrix(self) -> Any:
        return self.layout.blocks.sparse(self.errors)

    def error_moments(self) -> tuple[Floats, Floats]:
        """The posterior mean and variance of each row's ε, and so of x − μ."""
        blocks = self.layout.blocks
        explained = blocks.each(lambda e, p: product(product(e, p), e), self.errors, self.p)
        return self.error_matrix @ self.alpha, (self.errors - explained)[blocks.diagonal]

    def times_error_covariance(self, weights: Floats) -> Floats:
        """The posterior covariance of ε, times a vector or a matrix."""
        return self.error_matrix @ (weights - self.times_p(self.error_matrix @ weights))

    def draw_errors(self, count: int, generator: np.random.Generator) -> Floats:
        """(rows, count) posterior draws of ε: prior draws of everything, corrected by the data."""
        layout, rows = self.layout, self.alpha.size

        def normals(variance: Floats) -> Floats:
            return np.sqrt(variance)[:, None] * generator.standard_normal((variance.size, count))

        def correlated(matrix: Floats) -> Floats:
            return layout.blocks.sparse(layout.blocks.each(square_root, matrix)) @ normals(
                np.ones(rows)
            )

        precision = layout.coefficients.precision.ravel()
        border = normals(
            np.append(1 / np.where(precision > 0, precision, np.inf), self.prior_variance)
        )
        errors = correlated(self.errors)
        values = errors + normals(self.own) + layout.border @ layout.summed_steps(border)
        if layout.variances.matrices or layout.added_within.any():
            values += correlated(self.of_kinds[layout.kind] + layout.added_within)
        for each in self.nested:
            values += (normals(each.variance)[each.level.code].T * each.level.loading).T
        return errors + self.error_matrix @ (self.alpha[:, None] - self.times_p(values))


def error_covariance(layout: Layout, noise: Floats, correlated: Floats) -> Floats:
    """The blocks for errors with this `noise`. Only rows marked `correlated` can be so."""
    if layout.error_correlation is None:
        matrix = np.zeros(layout.kind.size)
    else:
        sd = np.sqrt(noise) * correlated
        matrix = layout.error_correlation[layout.kind] * layout.blocks.outer(sd)
    matrix[layout.blocks.diagonal] = noise
    return matrix


def totals(code: Ints, values: Floats, size: int = 0) -> Floats:
    return np.bincount(code, values, size).astype(float, copy=False)
