"""Tables that obey the model. Run this file to measure how often they get a note anyway."""

import itertools
from collections import Counter

import numpy as np
from scipy.stats import norm

import shrinkcast as sc

TRUTHS = {
    "null": lambda rng, p: np.zeros(p),
    "normal": lambda rng, p: rng.normal(0, 1.5, p),
    "sparse": lambda rng, p: rng.normal(0, 4, p) * (rng.random(p) < 0.15),
    "heavy-tailed": lambda rng, p: rng.standard_t(1.5, p),
    "skewed": lambda rng, p: rng.lognormal(0, 1.2, p),
    "two clusters": lambda rng, p: rng.choice([-2.5, 2.5], p),
    "just significant": lambda rng, p: np.full(p, 3.0),
    "strong": lambda rng, p: rng.normal(5, 1, p),
    "genome-wide": lambda rng, p: rng.choice([-1, 1], p) * (6 + rng.exponential(1, p)),
    "very strong": lambda rng, p: rng.normal(30, 10, p),
}
ERRORS = {
    "equal": lambda rng, p: np.ones(p),
    "unequal": lambda rng, p: rng.lognormal(0, 0.4, p),
    "very unequal": lambda rng, p: rng.lognormal(0, 1.5, p),
    "two levels": lambda rng, p: rng.choice([0.5, 5], p),
}
LAYOUTS = [(8, 1), (20, 1), (60, 1), (300, 1), (3000, 1), (200, 4), (1000, 100)]
"""Rows and groups."""
FORMS = ("plain", "covariate", "rounded")


def unit_means(rng, p, draw):
    """Means of one or more observations a unit, with standard errors from the pooled variance."""
    sizes = np.ceil(rng.lognormal(rng.uniform(-0.5, 2), rng.choice([0.3, 1.2]), p)).astype(int)
    sizes[:5] += 3
    unit = np.repeat(np.arange(p), sizes)
    values = draw(rng.normal(size=p)[unit])
    means = np.bincount(unit, values) / sizes
    return means, np.sqrt(((values - means[unit]) ** 2).sum() / (unit.size - p) / sizes)


def ratings(rng, p):
    steps = rng.choice([1, 2])
    return unit_means(
        rng, p, lambda u: np.clip(np.round(steps * rng.normal(3.5 + u / 2)) / steps, 1, 5)
    )


def scores(rng, p):
    return unit_means(rng, p, lambda u: np.clip(2 * np.round(rng.normal(2.5 + u, 1.6)), 0, 10))


def prices(rng, p):
    return unit_means(rng, p, lambda u: rng.gamma(3, 10 * np.exp(u / 2)))


def arcsine_proportions(rng, p):
    trials = rng.integers(200, 2000, p)
    hits = rng.binomial(trials, rng.choice([0.003, 0.015, 0.4]) * rng.beta(3, 3, p) * 2)
    return np.arcsin(np.sqrt((hits + 0.25) / (trials + 0.5))), 0.5 / np.sqrt(trials)


def root_rates(rng, p):
    exposure = rng.lognormal(rng.uniform(0.5, 3), 0.7, p)
    events = rng.poisson(exposure * rng.gamma(3, 1 / 3, p))
    return np.sqrt((events + 0.25) / exposure), 0.5 / np.sqrt(exposure)


def whole_numbers(rng, p):
    se = rng.choice(rng.uniform(0.7, 3, 2), p)
    return np.round(rng.normal(2 + rng.lognormal(1, 0.7, p), se)), se


LEVELS = [ratings, scores, prices, arcsine_proportions, root_rates, whole_numbers]
"""Discrete or bounded estimates for which zero is no null. Their noise is only roughly normal."""


def notes_for(x, se, **options):
    """The checks do not depend on the prior, so use the one that costs nothing."""
    return sc.shrink(x, se, prior=sc.priors.Uniform(), **options).notes


def simulated_notes(repeats, seed=0):
    """The name of each simulated table's design, with its notes."""
    rng = np.random.default_rng(seed)
    for _, truth, errors, (p, groups) in itertools.product(range(repeats), TRUTHS, ERRORS, LAYOUTS):
        form, covariate = rng.choice(FORMS), None
        se = ERRORS[errors](rng, p)
        x = TRUTHS[truth](rng, p) + se * rng.normal(size=p)
        if form == "covariate":
            covariate = np.log(se) + rng.normal(size=p)
            x += 2 * covariate
        if form == "rounded":
            x, se = x.round(1), np.maximum(se.round(1), 0.1)
        by = np.arange(p) % groups if groups > 1 else None
        design = truth, errors, f"{p} rows in {groups}", str(form)
        yield design, notes_for(x, se, by=by, covariates=covariate)


def selected(rng, p, threshold, sd):
    """Values of z with this sd, given that they are beyond the threshold on either side."""
    return sd * norm.isf(rng.random(p) * norm.sf(threshold / sd)) * rng.choice([-1, 1], p)


def far_from_zero(rng, p):
    """Sound z with a gap around zero: clusters at ±m, or a positive quantity, skewed or not."""
    truth = rng.uniform(3, 9) + rng.choice([0, 1, 4]) * rng.exponential(1, p)
    return notes_for(rng.normal(truth * rng.choice([1, rng.choice([-1, 1])], p)), 1)


def correlated(rng, p):
    """Errors that are shared by all the rows, shared within blocks, or serial."""
    place, r = np.arange(p), rng.choice([0.3, 0.7, 0.99])
    lag, block = np.abs(place - place[:, None]), place // 10 == place[:, None] // 10
    cov = [r ** (lag > 0), block * r ** (lag > 0), r**lag][rng.integers(3)]
    truth = TRUTHS[rng.choice(list(TRUTHS))](rng, p)
    return notes_for(truth + np.linalg.cholesky(cov) @ rng.normal(size=p), None, cov=cov)


def pooled(rng, p):
    df, truth = rng.choice([2, 5, 30]), TRUTHS[rng.choice(list(TRUTHS))](rng, p)
    return notes_for(rng.normal(truth), np.sqrt(rng.chisquare(df) / df), pooled_df=df)


if __name__ == "__main__":
    tables, noted, kinds = Counter(), Counter(), Counter()
    for design, notes in simulated_notes(repeats=40, seed=1):
        tables.update(["all", *design])
        noted.update(["all", *design] * bool(notes))
        kinds.update(note[:40] for note in notes)
    for name, count in tables.items():
        print(f"{name:20} {noted[name] / count:6.2%} of {count:,}")
    print(kinds)
    rng = np.random.default_rng(1)
    for make in LEVELS:
        tables = [notes_for(*make(rng, p)) for p in (20, 60, 300, 3000) * 100]
        kinds = Counter(note[:40] for notes in tables for note in notes)
        print(f"{make.__name__:20} of {len(tables)}: {dict(kinds)}")
    for make in (far_from_zero, correlated, pooled):
        tables = [make(rng, p) for p in (10, 30, 100, 200) * 300]
        kinds = Counter(note[:40] for notes in tables for note in notes)
        print(f"{make.__name__:20} of {len(tables)}: {dict(kinds)}")
    for threshold, variance in itertools.product((1.96, 3.29, 4, 5.45), (5, 26)):
        for p in (30, 100, 300):
            tables = [notes_for(selected(rng, p, threshold, variance**0.5), 1) for _ in range(100)]
            found = sum(any("selected for" in note for note in notes) for notes in tables)
            print(f"|z| > {threshold}, variance {variance}, {p} rows: {found}% found")
    for digits in (9, 1, 0):
        tables = [notes_for(rng.normal(3.3, 1, p).round(digits), 1) for p in (3, 4, 5, 8) * 2000]
        alike = np.mean([any("vary far less" in note for note in notes) for notes in tables])
        print(f"one true value, {digits} decimals: {alike:.2%} of {len(tables):,} too alike")
