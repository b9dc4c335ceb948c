"""Compare fits with levels, periods and metrics with MCMC on the model that they approximate.

    python benchmarks/structure_mcmc.py [--update] [CASE ...]

The model is written again here in PyMC, from the manual, and shares no code with the package. It
needs the `bench` extra. `--update` stores the tables and the sampler's answers for the tests.
"""

import json
import logging
import sys
from pathlib import Path

import numpy as np
from structure_cases import CASES, errors, fitted

REFERENCE = Path(__file__).parents[1] / "tests" / "reference" / "structure.json"
CHAINS, DRAWS = 4, 4000


def effects(pm, pt, table):
    """Each row's η, in units of the median standard error."""
    eta = pm.Flat("intercept", shape=table["metrics"])[table["metric"]]
    for name, code in table["levels"].items():
        eta += pm.HalfCauchy(name, 1) * pm.Normal(f"{name}_z", shape=max(code) + 1)[np.array(code)]
    unit = np.array(table["unit"] or [0])
    if table["period"]:
        period, units = np.array(table["period"]), int(unit.max()) + 1
        times = np.arange(period.max() + 1)
        eta += pm.HalfCauchy("walk", 1) * pt.cumsum(pm.Normal("steps", shape=times.size))[period]
        eta += pm.HalfCauchy("lasting", 1) * pm.Normal("lasting_z", shape=units)[unit]
        rho = pt.exp(-1 / pm.LogNormal("time", np.log(3), 1.5))
        lag = np.maximum(times[:, None] - times, 0)
        root = np.tri(times.size) * rho**lag * pt.where(times == 0, 1, pt.sqrt(1 - rho**2))
        drift = pm.Normal("drift_z", shape=(units, times.size)) @ root.T
        eta += pm.HalfCauchy("drift", 1) * drift[unit, period]
    elif table["metrics"] == 2:
        z, r = pm.Normal("unit_z", shape=(2, int(unit.max()) + 1)), pm.Uniform("correlation", -1, 1)
        both = pt.stack([z[0], r * z[0] + pt.sqrt(1 - r**2) * z[1]])
        eta += pm.HalfCauchy("sd", 1, shape=2)[table["metric"]] * both[table["metric"], unit]
    return eta


def shares(pt, w, r):
    return pt.stack([1 - w, w * (1 - 0.75 / r), w * 0.75 / r])


def estimates_model(pm, pt, table):
    """Each row's components: their log weights, posterior means and posterior variances."""
    k, metric = table["metrics"], np.array(table["metric"])
    scale = np.array([np.median(np.array(table["se"])[metric == j]) for j in range(k)])[metric]
    x, v = np.array(table["x"]) / scale, (np.array(table["se"]) / scale) ** 2

    def each(distribution, name, *arguments):
        return distribution(name, *arguments, shape=k)[metric]

    d, eta = np.minimum(v, 1), effects(pm, pt, table)
    bulk = each(pm.HalfFlat, "s") * d + each(pm.HalfCauchy, "tau", 1) ** 2 * (1 - d)
    slab = each(pm.HalfStudentT, "slab", 4, 2) ** 2
    r = pt.sqrt(1 + each(pm.HalfStudentT, "far", 4, 4) ** 2)
    m = 1.5 * pm.StudentT("shift", nu=4, shape=k)[metric] * pt.sqrt(1 + slab)
    share = shares(pt, pt.sigmoid(each(pm.Normal, "w", -2.5, 2)), r)
    centre, extra = eta + pt.stack([0 * m, m, m * r]), pt.stack([0 * m, slab, slab * r**2])
    # The first axis is whether the noisy rows are more spread.
    excess = each(pm.HalfCauchy, "excess", 1) ** 2 * (v - d)
    variance = bulk + extra + pt.stack([0 * excess, excess])[:, None]
    logs = pt.log(share) - ((x - centre) ** 2 / (variance + v) + pt.log(variance + v)) / 2
    of_rows, member = pt.logsumexp(logs, axis=1), 1.0 * (metric == np.arange(k)[:, None])
    chance = 0.05 / np.sqrt((member * v).max(axis=1))
    branches = of_rows @ member.T + np.log([1 - chance, chance])
    pm.Potential("likelihood", pt.logsumexp(branches, axis=0).sum())
    of_branch = (branches - pt.logsumexp(branches, axis=0))[:, metric]
    weight = pt.exp(logs - of_rows[:, None] + of_branch[:, None])
    kept = variance / (variance + v)
    return weight, scale * (centre + kept * (x - centre)), scale**2 * kept * v


def counts_model(pm, pt, table):
    count, size = np.array(table["count"], float), np.array(table["size"], float)
    noise = 1 / (count + 0.5) + table["binomial"] / (size - count + 0.5 * table["binomial"])
    eta = np.median(np.sqrt(noise)) * effects(pm, pt, table)
    level = np.median(np.sqrt(noise)) * pm.modelcontext(None)["intercept"][0]
    level += 0 if table["binomial"] else np.log(np.median(size))
    pm.Potential("jeffreys", -pt.log(pt.cosh(level / 2)))
    bulk, slab = pm.Exponential("sigma", 2) ** 2, pm.HalfStudentT("slab", 4, 0.5) ** 2
    r, m = pt.sqrt(1 + pm.HalfStudentT("far", 4, 4) ** 2), pm.Normal("shift", 0, 1.5)
    share = shares(pt, pt.sigmoid(pm.Normal("w", -3.5, 2)), r)[:, None]
    odds = pt.exp(eta + pt.stack([0 * m, m, m])[:, None])
    variance = bulk + pt.stack([0 * m, slab, slab * r**2])[:, None]
    if table["binomial"]:
        a = (1 + odds) / variance
        logs = pm.logp(pm.BetaBinomial.dist(n=size, alpha=a, beta=a / odds), count)
        mean = (a + count) / (a + a / odds + size)
        spread = mean * (1 - mean) / (a + a / odds + size + 1)
    else:
        a = 1 / variance + 0 * odds
        logs = pm.logp(pm.NegativeBinomial.dist(mu=odds * size, alpha=a), count)
        mean = (a + count) / (a / odds + size)
        spread = mean / (a / odds + size)
    logs += pt.log(share)
    pm.Potential("likelihood", pt.logsumexp(logs, axis=0).sum())
    return pt.exp(logs - pt.logsumexp(logs, axis=0))[None], mean[None], spread[None]


def sampled(table):
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    logging.disable(logging.INFO)
    with pm.Model() as model:
        weight, mean, variance = (counts_model if "count" in table else estimates_model)(
            pm, pt, table
        )
        centre = pm.Deterministic("mean", (weight * mean).sum(axis=(0, 1)))
        pm.Deterministic("variance", (weight * (variance + (mean - centre) ** 2)).sum(axis=(0, 1)))
    compiled = nutpie.compile_pymc_model(model)
    options = {"chains": CHAINS, "cores": 1, "seed": 0, "progress_bar": False}
    trace = nutpie.sample(compiled, draws=DRAWS, tune=1000, target_accept=0.9, **options).posterior
    mean, variance, chosen = (
        trace["mean"].values,
        trace["variance"].values,
        np.array(table["total"]),
    )
    sd = np.sqrt(mean.var(axis=(0, 1)) + variance.mean(axis=(0, 1)))
    total = mean @ chosen
    return {
        "mean": mean.mean(axis=(0, 1)).tolist(),
        "sd": sd.tolist(),
        "mean_error": (mean.mean(axis=1).std(axis=0, ddof=1) / np.sqrt(CHAINS)).tolist(),
        "total_mean": total.mean(),
        "total_sd": np.sqrt(total.var() + (variance @ chosen**2).mean()),
    }


def main():
    stored = json.loads(REFERENCE.read_text()) if REFERENCE.exists() else {}
    print(
        "| case | means (se) | sampler's own | sds (ratio) | total (its sd) | total's sd (ratio) |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for name in [word for word in sys.argv[1:] if word in CASES] or CASES:
        table = CASES[name](np.random.default_rng(list(CASES).index(name)))
        if "--update" in sys.argv or name not in stored:
            stored[name] = {"table": table, "reference": sampled(table)}
            REFERENCE.write_text(json.dumps(stored, separators=(",", ":")) + "\n")
        found = errors(fitted(stored[name]["table"]), **stored[name])
        print(f"| {name} |", " | ".join(f"{value:.3f}" for value in found), "|", flush=True)


if __name__ == "__main__":
    main()
