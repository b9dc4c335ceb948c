"""Small tables with structure, on which the fit is compared with MCMC."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

import shrinkcast as sc


def described(size, levels=None, unit=None, period=None, metric=None, total=None):
    levels = {name: code.tolist() for name, code in (levels or {}).items()}
    total = np.array(next(iter(levels.values()))) == 0 if total is None else total
    return {
        "levels": levels,
        "unit": unit if unit is None else unit.tolist(),
        "period": period if period is None else period.tolist(),
        "metrics": 1 if metric is None else 2,
        "metric": [0] * size if metric is None else metric.tolist(),
        "total": (1.0 * total).tolist(),
    }


def measured(rng, truth, **description):
    se = rng.lognormal(0, 0.35, truth.size)
    x = truth + se * rng.normal(size=truth.size)
    return {
        "x": x.round(4).tolist(),
        "se": se.round(4).tolist(),
        **described(x.size, **description),
    }


def one_level(groups, each, between, within=0.7, outlier=0):
    def make(rng):
        group = np.arange(groups).repeat(each)
        truth = between * rng.normal(size=groups)[group] + within * rng.normal(size=group.size)
        truth[1] += outlier
        return measured(rng, truth, levels={"group": group})

    return make


def two_levels(nested):
    def make(rng):
        inner = np.arange(24).repeat(4)
        outer = inner // 4 if nested else rng.permutation(inner % 6)
        truth = rng.normal(size=24)[inner] + rng.normal(size=6)[outer] + rng.normal(0, 0.5, 96)
        return measured(rng, truth, levels={"outer": outer, "inner": inner})

    return make


def panel(rng):
    unit, period = np.divmod(np.flatnonzero(rng.random(25 * 6) < 0.85), 6)
    drift = rng.normal(0, 0.6, (25, 6)).cumsum(axis=1) + rng.normal(size=(25, 1))
    truth = drift[unit, period] + 0.3 * period + rng.normal(0, 0.3, unit.size)
    return measured(rng, truth, unit=unit, period=period, total=unit == 0)


def metrics(rng):
    unit, metric = np.divmod(np.arange(120), 2)
    truth = 1.2 * rng.normal(size=60)[unit] + rng.normal(0, 0.6, 120)
    return measured(rng, truth, unit=unit, metric=metric, total=unit == 0)


def counts(binomial, centre, size):
    def make(rng):
        group = np.arange(15).repeat(8)
        link = centre + rng.normal(0, 0.7, 15)[group] + rng.normal(0, 0.2, 120)
        sizes = np.ceil(size * rng.lognormal(0, 0.5, 120)).astype(int)
        count = rng.binomial(sizes, expit(link)) if binomial else rng.poisson(sizes * np.exp(link))
        data = {"count": count.tolist(), "size": sizes.tolist(), "binomial": binomial}
        return data | described(120, levels={"group": group})

    return make


CASES = {
    "five groups of 12": one_level(5, 12, 1.0),
    "five groups of 4": one_level(5, 4, 1.5),
    "no group variance": one_level(12, 6, 0.0),
    "60 groups of 2": one_level(60, 2, 1.0),
    "one gross outlier": one_level(10, 6, 1.0, outlier=40),
    "one doubtful outlier": one_level(10, 6, 1.0, outlier=5.5),
    "nested": two_levels(nested=True),
    "crossed": two_levels(nested=False),
    "25 units of 6 periods": panel,
    "60 units of 2 metrics": metrics,
    "rare counts": counts(False, -5.0, 50),
    "rare rates": counts(True, -4.0, 30),
    "common rates": counts(True, -1.0, 60),
}


def fitted(table):
    structure = {
        "levels": table["levels"] or None,
        "unit": table["unit"],
        "period": table["period"],
    }
    if table["metrics"] > 1:
        structure |= {"metric": table["metric"], "error_correlation": 0}
    if "x" in table:
        return sc.shrink(table["x"], table["se"], **structure)
    function = sc.shrink_rates if table["binomial"] else sc.shrink_counts
    return function(table["count"], table["size"], **structure)


class Errors(NamedTuple):
    mean: float
    """The root mean square, in standard errors, as is the sampler's own."""
    of_sampler: float
    sd_ratio: float
    total: float
    """In the total's own sds."""
    total_sd_ratio: float


def errors(fit, table, reference):
    mean, posterior = np.array(reference["mean"]), fit.posterior
    se = (
        table["se"]
        if "se" in table
        else np.sqrt(mean * (1 - mean * table["binomial"]) / table["size"])
    )
    total = posterior.combine(table["total"])
    return Errors(
        np.sqrt(np.mean(((posterior.mean() - mean) / se) ** 2)),
        np.sqrt(np.mean((np.array(reference["mean_error"]) / se) ** 2)),
        np.median(posterior.std() / reference["sd"]),
        abs(total.mean()[0] - reference["total_mean"]) / reference["total_sd"],
        total.std()[0] / reference["total_sd"],
    )
