"""How often the 95% intervals of `fit.parameters()` hold the truth, in simulated tables.

    python benchmarks/parameters.py [TABLES] [WORD]

WORD keeps only the settings whose names hold it.
"""

import sys
from collections import defaultdict
from functools import partial

import numpy as np
from scipy.special import expit

import shrinkcast as sc

SHAPES = {
    "normal": lambda r, n: r.normal(size=n),
    "t(5)": lambda r, n: r.standard_t(5, n) * 0.6**0.5,
    "exponential": lambda r, n: r.exponential(size=n) - 1,
    "sparse": lambda r, n: (r.random(n) < 0.2) * r.normal(size=n) * 5**0.5,
}


def estimates(r, n, shape="normal", sd=1.0, **keywords):
    z, se = r.normal(3, 2, n), np.exp(0.4 * r.normal(size=n))
    x = 2 + 0.5 * z + sd * SHAPES[shape](r, n) + se * r.normal(size=n)
    return sc.shrink(x, se, covariates={"z": z}, **keywords), {"mean": 2, "z": 0.5, "sd": sd}


def rates(r, n):
    trials = np.ceil(100 * np.exp(r.normal(size=n)))
    fit = sc.shrink_rates(r.binomial(trials.astype(int), r.beta(4, 36, n)), trials)
    return fit, {"mean": 0.1, "sd": (0.09 / 41) ** 0.5}


def counts(r, n):
    z, exposure = r.normal(size=n), 5 * np.exp(r.normal(size=n))
    z -= z.mean()
    rate = 2 * np.exp(0.3 * z) * r.gamma(9, 1 / 9, n)
    fit = sc.shrink_counts(r.poisson(rate * exposure), exposure, covariates={"z": z})
    return fit, {"mean": 2, "z": np.exp(0.3)}


def means(r, n):
    unit = np.arange(n).repeat(8)
    age = r.normal(size=unit.size)
    age -= age.mean()
    value = 5 + r.normal(size=n)[unit] + 2 * age + 3 * r.normal(size=unit.size)
    return sc.shrink_means(value, unit, covariates={"age": age}), {"mean": 5, "sd": 1, "age": 2}


def levels(r, schools, size, sd=1.0):
    school = np.arange(schools).repeat(size)
    z, se = r.normal(size=school.size), np.exp(0.4 * r.normal(size=school.size))
    truth = 2 + 0.5 * z + sd * r.normal(size=schools)[school] + 0.7 * r.normal(size=z.size)
    x = truth + se * r.normal(size=z.size)
    fit = sc.shrink(x, se, covariates={"z": z}, levels={"school": school})
    return fit, {"mean": 2, "z": 0.5, "sd": 0.7, "sd(school)": sd}


def rates_in_levels(r, schools, size):
    school = np.arange(schools).repeat(size)
    z = r.normal(size=school.size)
    logit = -1 + 0.3 * z + 0.4 * r.normal(size=schools)[school] + 0.2 * r.normal(size=z.size)
    fit = sc.shrink_rates(
        r.binomial(80, expit(logit)), 80, covariates={"z": z}, levels={"school": school}
    )
    spread = expit(-1 + 0.4 * r.normal(size=20_000)).std()
    return fit, {"z": np.exp(0.3), "sd(school)": spread}


def periods(r, n, length):
    drift = [0.8 * r.normal(size=n)]
    for _ in range(length - 1):
        drift.append(0.7 * drift[-1] + 0.8 * 0.51**0.5 * r.normal(size=n))
    walk = 0.3 * r.normal(size=length).cumsum()
    truth = walk[:, None] + r.normal(size=n) + np.array(drift) + 0.4 * r.normal(size=(length, n))
    x = (truth + 0.6 * r.normal(size=truth.shape)).ravel()
    fit = sc.shrink(x, 0.6, unit=np.tile(np.arange(n), length), period=np.arange(length).repeat(n))
    return fit, {
        "mean": walk[-1],
        "sd": 0.4,
        "sd(unit)": 1,
        "sd(drift)": 0.8,
        "sd(period step)": 0.3,
        "half-life of drift": np.log(0.5) / np.log(0.7),
    }


def metrics(r, n):
    truth = r.multivariate_normal([1, 1], [[1, 0.6], [0.6, 1]], n).ravel()
    x, labels = truth + 0.7 * r.normal(size=2 * n), np.tile(["a", "b"], n)
    fit = sc.shrink(x, 0.7, unit=np.arange(n).repeat(2), metric=labels, error_correlation=0)
    return fit, {"mean": 1, "sd": 1, "correlation with a": 0.6}


SETTINGS = {
    **{f"normal, {n:,} rows": partial(estimates, n=n) for n in (8, 30, 300, 3000, 30_000)},
    **{f"{shape}, 300 rows": partial(estimates, n=300, shape=shape) for shape in [*SHAPES][1:]},
    **{f"sd of 0.3 se, {n} rows": partial(estimates, n=n, sd=0.3) for n in (15, 300)},
    "sd of 0.1 se, 100 rows": partial(estimates, n=100, sd=0.1),
    "Exchangeable, 30 rows": partial(estimates, n=30, prior=sc.priors.Exchangeable()),
    **{f"rates, {n:,} rows": partial(rates, n=n) for n in (20, 300, 3000)},
    "counts, 200 rows": partial(counts, n=200),
    "means, 100 units": partial(means, n=100),
    "levels, 8 of 10 rows": partial(levels, schools=8, size=10),
    "levels, 60 of 8 rows": partial(levels, schools=60, size=8),
    "levels, 30 of 5 rows, weak": partial(levels, schools=30, size=5, sd=0.3),
    "rates in levels, 30 of 8 rows": partial(rates_in_levels, schools=30, size=8),
    "periods, 100 units in 8": partial(periods, n=100, length=8),
    "metrics, 200 units": partial(metrics, n=200),
}


def coverage(simulate, tables):
    """The share of intervals that hold each term's true value."""
    hits = defaultdict(list)
    for seed in range(tables):
        fit, truth = simulate(np.random.default_rng(seed))
        for row in fit.parameters().iter_rows(named=True):
            if row["term"] in truth:
                hits[row["term"]].append(row["low"] <= truth[row["term"]] <= row["high"])
    return {term: np.mean(own) for term, own in hits.items()}


if __name__ == "__main__":
    tables, word = int([*sys.argv[1:2], 400][0]), "".join(sys.argv[2:])
    for name, simulate in SETTINGS.items():
        if word in name:
            shares = coverage(simulate, tables)
            print(f"{name}: " + ", ".join(f"{t} {s:.1%}" for t, s in shares.items()), flush=True)
