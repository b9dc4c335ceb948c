"""Tables that obey the model. Run this file to measure how often they get a note anyway."""

import itertools
from collections import Counter

import numpy as np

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


if __name__ == "__main__":
    tables, noted, kinds = Counter(), Counter(), Counter()
    for design, notes in simulated_notes(repeats=40, seed=1):
        tables.update(["all", *design])
        noted.update(["all", *design] * bool(notes))
        kinds.update(note[:40] for note in notes)
    for name, count in tables.items():
        print(f"{name:20} {noted[name] / count:6.2%} of {count:,}")
    print(kinds)
