"""Expectation propagation between the effects and the rows' own terms.

1. With normal own terms the model is a linear mixed model. Its variances are fitted, and it gives
   each row a cavity.
2. Given their cavities the rows are a flat table, to which the prior is fitted as usual.
3. Each row's site is matched to its posterior there. An outlier's site says almost nothing, so it
   does not drag the rows that share its effects.
4. The mixed model is fitted to the sites, and the steps repeat until the cavities stop moving.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from shrinkcast.errors import AccuracyError
from shrinkcast.model.design import Design
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.nodes import Hyperparameters, Nodes
from shrinkcast.model.prior import Prior
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.model.structure.cubature import Cubature, at_mode, refined
from shrinkcast.model.structure.effects import Effects, Part, gathered
from shrinkcast.model.structure.exceptions import masking_variances, with_more_exceptions
from shrinkcast.model.structure.labels import Structure, Terms
from shrinkcast.model.structure.layout import CoefficientPrior, Layout
from shrinkcast.model.structure.settling import (
    MOST_SWEEPS,
    SETTLED,
    Damping,
    cavities_of,
    movement,
    settled,
)
from shrinkcast.model.structure.sites import Cavities, Sites, first_sites, updated_sites
from shrinkcast.model.structure.variances import Variances
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import InMemory
from shrinkcast.numerics.groups import Groups

REFIT, UNSETTLED = 0.06, 0.25
"""If the cavities' `movement` is over the first, the prior of the own terms is fitted again. A fit
that cannot get under the second is refused."""
MOST_REFITS, MOST_ROUNDS_OF_EXCEPTIONS = 16, 8
VAST = 1e7
"""The noise of a blank row, over the largest variance in the table."""


def fit_effects(
    prior: Prior,
    likelihood: Likelihood,
    design: Design,
    structure: Structure,
    rows: StandardisedRows,
    labels: Floats,
    shrunk: Bools,
) -> tuple[Effects, Nodes]:
    """The effects, and the nodes of the rows' own terms, for a table in memory."""
    in_fit = shrunk[rows.groups.code]
    used = in_fit & ~rows.blank
    squares = rows.groups.sum(rows.x**2 / (1 + rows.noise)), rows.groups.sum(1 / (1 + rows.noise))
    total = np.maximum(squares[0] / (squares[1] + 1e-300) - 1, 0.5)
    vast = VAST * total.max()
    sites = first_sites(rows, used, vast)
    # A group that is too small to shrink shares nothing with the others.
    sites.own[~in_fit] = vast
    parts = _first_parts(prior, design, structure, rows, labels, shrunk, total, used)
    padded = prior.with_intercept_prior(rows)
    if rows.counts.size:
        parts, cavities = _at_modes(parts, sites)
        parts, sites, cavities = _without_tails(
            likelihood, padded, parts, sites, cavities, structure, shrunk
        )

    parts, cavities = _each_part(parts, sites, _with_exceptions)

    own_design, damping = design.with_intercept_only(), Damping()
    for refits in range(1, MOST_REFITS + 1):
        fitted_to, flat = cavities, InMemory(cavities.placed(rows).where(used))
        nodes = prior.integrate(likelihood, flat, own_design)[0]
        update = partial(
            updated_sites, likelihood, prior.for_fitted_rows(likelihood, nodes, design), padded
        )
        sites = update(cavities, sites).damped(sites, damping.step)
        # In a tiny table the variances can wander along a ridge for ever, so at last they are held.
        if refits <= MOST_REFITS // 2:
            parts, cavities = _refined(_at_modes(parts, sites, own_factor=0)[0], sites)
        else:
            cavities = cavities_of(parts, sites)
        moved = movement(cavities, fitted_to, sites, rows.groups)
        if moved < REFIT or refits == MOST_REFITS:
            break
        damping.record(moved)
    if moved > UNSETTLED:
        raise AccuracyError("the effects of the levels, periods or metrics did not settle")
    if moved > SETTLED:
        sites, cavities = settled(partial(cavities_of, parts), update, sites, cavities, rows.groups)
    return Effects(structure, tuple(parts), rows, labels, sites, cavities, vast), nodes


def _first_parts(
    prior: Prior,
    design: Design,
    structure: Structure,
    rows: StandardisedRows,
    labels: Floats,
    shrunk: Bools,
    total: Floats,
    used: Bools,
) -> list[Part]:
    mean, precision = prior.coefficient_prior(design)
    precision = np.where(shrunk[:, None] & (design.centre.zero_columns == 0), precision, 1)
    metric, parts = structure.metric[rows.groups.code], []
    of_rows = Groups(structure.part[rows.groups.code], int(structure.part.max()) + 1)
    for number in np.unique(structure.part[shrunk]):
        groups = np.flatnonzero(structure.part == number)

        def by_metric(values: Floats, absent: float, groups: Ints = groups) -> Floats:
            result = np.full((structure.metrics, *values.shape[1:]), absent)
            result[structure.metric[groups]] = values[groups]
            return result

        own = np.arange(metric.size)[of_rows.block(np.array([number])).flat]
        terms = Terms.of(labels[:, own[used[own]]], structure.metrics)
        variances = Variances(terms, by_metric(1.0 * shrunk * design.guard.present, 0.0) > 0)
        coefficients = CoefficientPrior(by_metric(mean, 0.0), by_metric(precision, 1.0))
        layout = Layout(
            own, labels, metric, rows.design, variances, coefficients, structure.error_correlation
        )
        start = variances.start(by_metric(total, 1.0))
        parts.append(Part(number, layout, Cubature(start, np.eye(start.size))))
    return parts


def _each_part(
    parts: list[Part], sites: Sites, fit: Callable[[Part, Sites], tuple[Cubature, Cavities]]
) -> tuple[list[Part], Cavities]:
    found = [fit(part, sites.take(part.layout.rows)) for part in parts]
    parts = [part._replace(cubature=rule) for part, (rule, _) in zip(parts, found, strict=True)]
    return parts, gathered(parts, [cavities for _, cavities in found], sites.value.size)


def _at_modes(
    parts: list[Part], sites: Sites, own_factor: float | None = None
) -> tuple[list[Part], Cavities]:
    """Searched for from where they were, or from this log factor on the own variances."""

    def fit(part: Part, sites: Sites) -> tuple[Cubature, Cavities]:
        start = part.cubature.centre.copy()
        if own_factor is not None:
            start[: part.layout.variances.terms.metrics] = own_factor
        cubature, solver = at_mode(part.layout, sites, start)
        return cubature, solver.cavities()

    return _each_part(parts, sites, fit)


def _with_exceptions(part: Part, sites: Sites) -> tuple[Cubature, Cavities]:
    """The mode, after the part's layout has been given the exceptions that it needs."""
    cubature, solver = at_mode(part.layout, sites, part.cubature.centre)
    for _ in range(MOST_ROUNDS_OF_EXCEPTIONS):
        if (exceptions := with_more_exceptions(solver)) is not None:
            part.layout.allow(exceptions)
        elif (excess := masking_variances(solver)) is not None:
            sites = sites._replace(excess=sites.excess + excess)
        else:
            break
        cubature, solver = at_mode(part.layout, sites, cubature.centre)
    return cubature, solver.cavities()


def _refined(parts: list[Part], sites: Sites) -> tuple[list[Part], Cavities]:
    return _each_part(parts, sites, lambda part, own: refined(part.cubature, part.layout, own))


def _without_tails(
    likelihood: Likelihood,
    rows: StandardisedRows,
    parts: list[Part],
    sites: Sites,
    cavities: Cavities,
    structure: Structure,
    shrunk: Bools,
) -> tuple[list[Part], Sites, Cavities]:
    """Counts start from their own rough estimates, which are biased if they are small. A few
    rounds with only a bulk bring the sites near enough for the whole prior to be fitted."""
    groups, damping = np.flatnonzero(shrunk), Damping()
    for _ in range(MOST_SWEEPS):
        centres = {part.number: part.cubature.centre for part in parts}
        logs = [centres[structure.part[group]][structure.metric[group]] for group in groups]
        values = Hyperparameters(
            np.eye(len(rows.shape), 1) * np.exp(logs), np.zeros((1, groups.size))
        )
        nodes = Nodes.of(Groups(groups, shrunk.size), np.ones(groups.size), values, True)
        found = updated_sites(likelihood, nodes, rows, cavities, sites)
        sites = found._replace(own=sites.own, excess=sites.excess).damped(sites, damping.step)
        before, (parts, cavities) = cavities, _at_modes(parts, sites)
        if (moved := movement(cavities, before, sites, rows.groups)) < SETTLED:
            break
        damping.record(moved)
    return parts, sites, cavities
