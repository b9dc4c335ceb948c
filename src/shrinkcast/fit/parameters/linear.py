"""A group's parameters on the scale where its model is linear, in the covariates' own units."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkcast.fit.reader import Reader
from shrinkcast.fit.subtables import free_name
from shrinkcast.model.design import Design
from shrinkcast.model.fitted import FittedPrior
from shrinkcast.model.rows import Estimates, Rows
from shrinkcast.model.sampled_parameters import Population, populations
from shrinkcast.model.targets import Subspace
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.groups import Groups

ALIASED = 1e-5
TRENDS = {"size": "log size", "precision": "log precision"}


@dataclass(frozen=True)
class Linear:
    """Draws, which are NaN for a term that cannot be estimated."""

    intercept: Floats
    centre: Floats
    """That of a row with the average covariates."""
    slopes: dict[str, Floats]
    population: Population
    """Its shifts and variances are on this scale too."""
    variances: dict[str, Floats]
    """Those of the shared effects, by the name of their sd."""

    def scaled(self, factor: Floats | float) -> Linear:
        """With every distance from the centre multiplied by `factor`."""
        own = self.population
        return Linear(
            self.centre + factor * (self.intercept - self.centre),
            self.centre,
            {term: factor * slope for term, slope in self.slopes.items()},
            own._replace(shift=factor * own.shift, variance=factor**2 * own.variance),
            {term: factor**2 * variance for term, variance in self.variances.items()},
        )

    def moved(self, change: Floats) -> Linear:
        return replace(self, intercept=self.intercept + change, centre=self.centre + change)


def named_apart(slopes: dict[str, Any]) -> dict[str, Any]:
    """A covariate that is called `mean` has the term `mean_2`."""
    reserved = ["mean", "sd", *TRENDS.values()]
    return {free_name(t, slopes) if t in reserved else t: own for t, own in slopes.items()}


def linear_terms(
    model: FittedPrior, reader: Reader[Any], table: Chunks[Rows] | None, seed: int = 0
) -> Iterator[Linear | None]:
    """Each group's in turn, or None if it was not fitted."""
    design = model.design
    baseline, changes = reader.coding.contrasts(reader.columns.covariates)
    changes = named_apart(changes)
    if trend := design.regressors.trend:
        changes = {term: np.append(change, 0) for term, change in changes.items()}
        changes[TRENDS[trend]] = np.eye(baseline.size + 1)[-1]
    for group, population in enumerate(populations(model, table, seed)):
        if population is None:
            yield None
            continue
        centres, steps = _at_probes(design, group, baseline, list(changes.values()), population)
        intercept, middle, *moved = centres
        slopes = {
            t: (own - middle) / step for t, own, step in zip(changes, moved, steps, strict=True)
        }
        centre = middle
        if len(design.centres) == 1 and design.has_intercept:
            centre = design.scale[group] * (
                design.centre.pilot[group, 0] + population.coefficients[0]
            )
        own = Linear(centre, centre, {}, population, _variances(population, reader))
        yield replace(own.scaled(design.scale[group]), intercept=intercept, slopes=slopes)


def _at_probes(
    design: Design, group: int, baseline: Floats, changes: list[Floats], population: Population
) -> tuple[Floats, Floats]:
    """The centres of made-up rows: at the baseline, in the middle of the covariates' ranges, and
    moved from there by each change. Each change is taken so many steps, which are returned too."""
    regressors, count = design.regressors, len(changes) + 2
    middle, half = regressors.middle[:, group], regressors.half_range[:, group]
    # A step as long as the range keeps the digits of a covariate such as a date.
    steps = np.array([half[change > 0][0] for change in changes])
    steps[np.isinf(steps)] = np.nan
    if any(isinstance(centre.target, Subspace) for centre in design.centres):
        return np.full((count, population.share.shape[1]), np.nan), steps
    if regressors.trend:
        baseline = np.append(baseline, regressors.median_log_size[group])
    moves = np.reshape(changes, (len(changes), middle.size)) * np.nan_to_num(steps)[:, None]
    points = np.vstack([baseline, middle, middle + moves]).T
    log_size = points[-1] if regressors.trend else np.zeros(count)
    se = np.exp(-log_size / 2) if regressors.trend == "precision" else np.full(count, np.nan)
    groups, blank = Groups(np.full(count, group), design.count.size), np.full(count, np.nan)
    covariates = points[: len(points) - bool(regressors.trend)]
    probes = Estimates(groups, covariates, 0, blank, se, blank, np.exp(log_size))
    rows = design.standardise(probes, np.zeros(count, dtype=bool))
    centres = rows.location[:, None] + rows.scale[:, None] * (
        rows.design.T @ population.coefficients
    )
    centres[_aliased(design, group, np.vstack([np.ones(count), regressors(probes)]))] = np.nan
    return centres, steps


def _aliased(design: Design, group: int, columns: Floats) -> Bools:
    """The probes whose centre, or whose change from the middle one's, the rows cannot tell."""
    contrasts = np.hstack([columns[:, :1], columns[:, 1:] - columns[:, 1:2]])
    sizes = [
        np.abs(c.aliasing[group] @ contrasts) for c in design.centres if c.aliasing is not None
    ]
    return (np.vstack([0 * contrasts, *sizes]) > ALIASED * np.abs(contrasts).max(axis=0)).any(
        axis=0
    )


def _variances(population: Population, reader: Reader[Any]) -> dict[str, Floats]:
    shared, columns = population.shared, reader.columns
    if shared is None:
        return {}
    found = {f"sd({columns.levels[k].name})": own for k, own in shared.of_levels.items()}
    if shared.of_units is not None and shared.of_steps is not None:
        assert columns.unit and columns.period
        found[f"sd({columns.unit.name})"], found["sd(drift)"] = shared.of_units
        found[f"sd({columns.period.name} step)"] = shared.of_steps
    return found
