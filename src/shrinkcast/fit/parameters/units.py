"""From draws on a model's linear scale to quantiles in the user's own units."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from shrinkcast.fit.parameters.linear import Linear, linear_terms, named_apart
from shrinkcast.fit.parameters.table import PROBABILITIES, Parameters, Scale
from shrinkcast.fit.reader import Reader
from shrinkcast.likelihoods.normal import NormalLikelihood
from shrinkcast.model.fitted import FittedPrior
from shrinkcast.model.likelihood import Likelihood
from shrinkcast.model.rows import Rows
from shrinkcast.model.sampled_parameters import DRAWS, normal_scores
from shrinkcast.numerics.arrays import Floats
from shrinkcast.numerics.chunks import Chunks

if TYPE_CHECKING:
    from shrinkcast.distributions.counts.families import Family

ROOT = 0.5
"""The power for a standard deviation."""
SMOOTH_BELOW = 10
"""Draws from so few nodes are replaced by a normal with their moments. More need less smoothing."""


class Term(NamedTuple):
    name: str
    draws: Floats
    scale: Scale = "value"
    power: float = 1.0
    """The draws are nearer to normal when they are raised to this; 0 stands for their logs."""
    top: float = np.inf


def parameters_of(model: FittedPrior, reader: Reader[Any], table: Chunks[Rows]) -> Parameters:
    """Every group's parameters. A group that was not fitted has a blank mean and sd."""
    scores, blank = normal_scores(1, np.random.default_rng(1))[0], np.full(DRAWS, np.nan)
    others = [
        (linear_terms(each, reader, None, 1), factor) for each, factor in model.likelihood.factors()
    ]
    groups, entries = [], []
    for group, linear in enumerate(linear_terms(model, reader, table)):
        parts = [(next(own), factor[group]) for own, factor in others]
        terms, distinct = [Term("mean", blank), Term("sd", blank)], np.inf
        if linear is not None:
            distinct = linear.population.distinct
            terms = [*_in_own_units(model, group, linear, parts)]
            terms += _correlations(model, reader, group, linear)
        slopes = named_apart(reader.adjustments(group))
        terms += [Term(name, mean + sd * scores) for name, (mean, sd) in slopes.items()]
        groups += [group] * len(terms)
        entries += [(t.name, t.scale, *_summary(t, distinct, scores)) for t in terms]
    names, scales, estimates, quantiles = zip(*entries, strict=True)
    by = {name: list(values) for name, values in reader.by_values(np.array(groups)).items()}
    return Parameters(
        by, list(names), list(scales), np.array(estimates), PROBABILITIES, np.array(quantiles)
    )


def _summary(term: Term, distinct: float, scores: Floats) -> tuple[float, Floats]:
    """The estimate and the quantiles. An sd's posterior has a long upper tail, so its median leans
    high, and its estimate is the mode of a log-normal that has its median and quartile ratio."""
    quantiles = _quantiles(term, distinct, scores).clip(max=term.top)
    least, lower, median, upper = np.interp([0.025, 0.25, 0.5, 0.75], PROBABILITIES, quantiles)
    if term.power != ROOT or not upper > 0:
        return median, quantiles
    spread = np.log(upper / max(lower, 1e-9 * upper)) / (2 * ndtri(0.75))
    return max(median * np.exp(-(spread**2)), least), quantiles


def _quantiles(term: Term, distinct: float, scores: Floats) -> Floats:
    """After smoothing by a kernel that keeps the draws' mean and variance (Liu and West, 2001)."""
    share, power = min(SMOOTH_BELOW / distinct, 1), term.power
    with np.errstate(all="ignore"):
        draws = term.draws**power if power else np.log(term.draws)
        mean = draws.mean()
        draws = mean + np.sqrt(1 - share) * (draws - mean) + np.sqrt(share) * draws.std() * scores
        ends = np.quantile(draws, PROBABILITIES)
        return ends if power == 1 else ends.clip(0) ** (1 / power) if power else np.exp(ends)


def _in_own_units(
    model: FittedPrior, group: int, linear: Linear, parts: list[tuple[Linear | None, float]]
) -> Iterator[Term]:
    likelihood, shared = model.likelihood, linear.population.shared
    if type(likelihood) is NormalLikelihood:
        yield from _of_estimates(linear, likelihood.ratios)
    else:
        yield from _of_other_data(likelihood, group, linear, parts)
    if shared and shared.time_constant is not None:
        yield Term("half-life of drift", np.log(2) * shared.time_constant)


def _of_other_data(
    likelihood: Likelihood, group: int, linear: Linear, parts: list[tuple[Linear | None, float]]
) -> Iterator[Term]:
    from shrinkcast.distributions.counts.families import BINOMIAL, POISSON
    from shrinkcast.fit.skewed.two_part import TwoPartLikelihood
    from shrinkcast.likelihoods.counts import CountLikelihood
    from shrinkcast.likelihoods.lifts import LiftLikelihood
    from shrinkcast.likelihoods.stabilised import StabilisedLikelihood

    if isinstance(likelihood, CountLikelihood):
        yield from _of_rates(likelihood.family, linear)
    elif isinstance(likelihood, StabilisedLikelihood):
        family = BINOMIAL if likelihood.top == 1 else POISSON
        yield from _of_rates(family, _unstabilised(family, linear))
    elif isinstance(likelihood, TwoPartLikelihood) and likelihood.logged[group]:
        yield from _of_rates(POISSON, _of_product(linear, parts))
    elif isinstance(likelihood, LiftLikelihood):
        # The arms were fitted as if they were independent, which leaves the mean too sure.
        noise = normal_scores(1, np.random.default_rng(2))[0]
        widened = linear.moved(np.sqrt(likelihood.centre_variance[group]) * noise)
        mean, *rest = _of_estimates(widened, True)
        yield from (Term("mean", mean.draws - 1), *rest)
    else:
        yield from _of_estimates(linear, likelihood.ratios)


def _of_estimates(linear: Linear, ratios: bool) -> Iterator[Term]:
    mean = linear.intercept + linear.population.mean_shift
    for name, draws in ({"mean": mean} | linear.slopes).items():
        scale: Scale = "ratio" if ratios and draws is not mean else "value"
        yield Term(name, np.exp(draws), scale, 0) if ratios else Term(name, draws)
    for name, variance in ({"sd": linear.population.own_variance} | linear.variances).items():
        yield Term(name, np.sqrt(variance), "log" if ratios else "value", ROOT)


def _of_rates(family: Family, linear: Linear) -> Iterator[Term]:
    """Each sd is that of the rates around an average row's, if nothing else varied."""
    own = linear.population

    def moments(link: Floats, variance: Floats) -> tuple[Floats, Floats]:
        return family.moments(*family.shapes(link.clip(-130, 130), variance.clip(1e-16)))

    with np.errstate(over="ignore"):
        mean = (own.share * family.rate(linear.intercept + own.shift)).sum(axis=0)
        yield Term("mean", mean, power=0, top=family.top)
        for name, slope in linear.slopes.items():
            yield Term(name, np.exp(slope), "odds ratio" if family.top == 1 else "ratio", 0)
    means, variances = moments(linear.centre + own.shift, own.variance)
    yield Term(
        "sd", np.sqrt(own._replace(shift=means, variance=variances).own_variance), power=ROOT
    )
    for name, variance in linear.variances.items():
        yield Term(name, np.sqrt(moments(linear.centre + own.mean_shift, variance)[1]), power=ROOT)


def _unstabilised(family: Family, linear: Linear) -> Linear:
    """From the arcsine or the root to the logit or the log, to first order around the mean."""
    from shrinkcast.distributions.counts.transformed import Transform

    own, back = linear.population, Transform.of_rates(family.top, 1).back
    centre, sd = linear.centre + own.mean_shift, np.sqrt(own.own_variance)
    rate = ((back(centre - sd) + back(centre + sd)) / 2).clip(1e-300, family.top * (1 - 1e-16))
    rest = 1 - rate / family.top
    centred = replace(linear, population=own._replace(shift=own.shift - own.mean_shift))
    return centred.scaled(2 / np.sqrt(rate * rest)).moved(np.log(rate / rest) - linear.centre)


def _of_product(sizes: Linear, parts: list[tuple[Linear | None, float]]) -> Linear:
    """The log of the share of positive values, to first order, added to the log of their size."""
    own, slopes, variances = sizes.population, dict(sizes.slopes), dict(sizes.variances)
    variance = own.own_variance
    intercept, centre = (
        at + own.mean_shift + variance / 2 for at in (sizes.intercept, sizes.centre)
    )
    for shares, factor in ((each, factor) for each, factor in parts if each and factor):
        intercept, centre = (
            total - np.logaddexp(0, -at - shares.population.mean_shift)
            for total, at in ((intercept, shares.intercept), (centre, shares.centre))
        )
        logs = shares.scaled(factor)
        variance = variance + logs.population.own_variance
        for into, added in ((slopes, logs.slopes), (variances, logs.variances)):
            into |= {name: into.get(name, 0) + draws for name, draws in added.items()}
    one = np.ones((1, DRAWS))
    single = own._replace(share=one, shift=0 * one, variance=variance[None])
    return Linear(intercept, centre, slopes, single, variances)


def _correlations(
    model: FittedPrior, reader: Reader[Any], group: int, linear: Linear
) -> list[Term]:
    """Those between the true values of a unit's metrics, each listed under the later of the two."""
    if not (model.effects and (shared := linear.population.shared) and shared.correlations):
        return []
    part, metric = model.effects.structure.part[:group], model.effects.structure.metric
    earlier = np.flatnonzero((part == model.effects.structure.part[group]) & model.shrunk[:group])
    *_, names = reader.by_values(earlier).values()
    pairs = zip(names, metric[earlier], strict=True)
    return [Term(f"correlation with {name}", shared.correlations[other]) for name, other in pairs]
