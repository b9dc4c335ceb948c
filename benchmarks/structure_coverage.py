"""How often 95% intervals cover, in simulated tables with levels, periods and metrics.

    python benchmarks/structure_coverage.py [WORD ...]

"New" is a row of a new label for levels, the coming period for periods, and a metric that the unit
lacks for metrics. Each is judged against its true value.
"""

import sys

import numpy as np
from scipy.special import expit

import shrinkcast as sc

ROWS_IN_ALL, MOST_TABLES = 30_000, 150


def covered(interval, truth):
    low, high = map(np.asarray, interval)
    return np.mean((low <= truth) & (truth <= high))


def own_terms(rng, size, heavy):
    return 0.5 * (rng.standard_t(3, size) if heavy else rng.normal(size=size))


def fit_to(rng, kind, link, **structure):
    """A fit to data whose true values have this link, and the inverse of the link."""
    if kind == "estimates":
        se = rng.lognormal(0, 0.4, link.size)
        return sc.shrink(link + se * rng.normal(size=link.size), se, **structure), lambda x: x
    size = np.ceil(rng.lognormal(4, 0.7, link.size)).astype(int)
    if kind == "rates":
        count = rng.binomial(size, expit(link / 2 - 1))
        return sc.shrink_rates(count, size, **structure), lambda x: expit(x / 2 - 1)
    count = rng.poisson(size * np.exp(link / 2 - 4.5))
    return sc.shrink_counts(count, size, **structure), lambda x: np.exp(x / 2 - 4.5)


def levels(groups, each, between=1.0, kind="estimates", heavy=False):
    def run(rng):
        group, effect = np.arange(groups).repeat(each), between * rng.normal(size=groups)
        link = effect[group] + own_terms(rng, group.size, heavy)
        fit, truth = fit_to(rng, kind, link, levels={"group": group})
        table, new = fit.effects("group"), between * rng.normal(size=20) + own_terms(rng, 20, heavy)
        on_link = 1 if kind == "estimates" else 0.5
        return (
            covered(fit.posterior.interval(), truth(link)),
            covered((table["effect_low"], table["effect_high"]), on_link * effect),
            covered(fit.predict().posterior.interval(), truth(new)),
        )

    return groups * each, run


def periods(units, count, kind="estimates", heavy=False):
    def run(rng):
        drift = rng.normal(0, 0.8, (units, count + 1))
        for time in range(count):
            drift[:, time + 1] = 0.7 * drift[:, time] + np.sqrt(1 - 0.7**2) * drift[:, time + 1]
        link = drift + rng.normal(size=(units, 1)) + rng.normal(0, 0.3, count + 1).cumsum()
        link += own_terms(rng, link.shape, heavy)
        unit, period = np.nonzero(rng.random((units, count)) < 0.85)
        fit, truth = fit_to(rng, kind, link[unit, period], unit=unit, period=period)
        coming = fit.forecast().posterior.interval()
        rows = covered(fit.posterior.interval(), truth(link[unit, period]))
        return rows, np.nan, covered(coming, truth(link[np.unique(unit), -1]))

    return units * count, run


def metrics(units, count, correlation=0.0):
    def run(rng):
        truth = rng.normal(size=(units, 2)) @ rng.normal(size=(2, count))
        truth = (truth + own_terms(rng, truth.shape, False)).ravel()
        errors = np.sqrt(1 - correlation) * rng.normal(size=(units, count))
        errors += np.sqrt(correlation) * rng.normal(size=(units, 1))
        (unit, metric), se = (
            np.divmod(np.arange(truth.size), count),
            rng.lognormal(0, 0.4, truth.size),
        )
        lacking = rng.random(truth.size) < 0.15
        x = np.where(lacking, np.nan, truth + se * errors.ravel())
        fit = sc.shrink(x, se, unit=unit, metric=metric, error_correlation=correlation)
        ends = np.array(fit.posterior.interval())
        return (
            covered(ends[:, ~lacking], truth[~lacking]),
            np.nan,
            covered(ends[:, lacking], truth[lacking]),
        )

    return units * count, run


DESIGNS = {
    "5 groups of 10": levels(5, 10),
    "30 groups of 5": levels(30, 5),
    "200 groups of 2": levels(200, 2),
    "30 groups of 20, heavy tails": levels(30, 20, heavy=True),
    "30 groups of 10, rates": levels(30, 10, kind="rates"),
    "30 groups of 10, rare counts": levels(30, 10, kind="counts"),
    "12 units of 5 periods": periods(12, 5),
    "100 units of 8 periods": periods(100, 8),
    "100 units of 8 periods, heavy tails": periods(100, 8, heavy=True),
    "60 units of 6 periods, rates": periods(60, 6, kind="rates"),
    "30 units of 3 metrics": metrics(30, 3),
    "200 units of 5 metrics": metrics(200, 5),
    "200 units of 3 metrics, errors correlated 0.7": metrics(200, 3, 0.7),
}


def coverage(name, tables):
    run = DESIGNS[name][1]
    return np.mean([run(np.random.default_rng(seed)) for seed in range(tables)], axis=0)


def main():
    print("| design | tables | rows | effects | new |\n|---|--:|--:|--:|--:|")
    for name, (rows, _) in DESIGNS.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            tables = min(ROWS_IN_ALL // rows, MOST_TABLES)
            shares = ("" if np.isnan(share) else f"{share:.1%}" for share in coverage(name, tables))
            print(f"| {name} | {tables} |", " | ".join(shares), "|", flush=True)


if __name__ == "__main__":
    main()
