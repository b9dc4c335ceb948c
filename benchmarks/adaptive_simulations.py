"""How well the default prior forecasts, on simulated tables.

python benchmarks/adaptive_simulations.py [oracle] [winner] [ranks]
"""

import sys
from itertools import product

import numpy as np
from mcmc_check import EFFECTS

import shrinkcast as sc

SHAPES = {
    **{name: draw for name, draw in EFFECTS.items() if name not in ("none", "outlier")},
    "lognormal": lambda rng, p: rng.lognormal(size=p),
}


def log_normal(y, mean, variance):
    return -(np.log(2 * np.pi * variance) + (y - mean) ** 2 / variance) / 2


def behind_the_oracle(shape, seed, p=3000):
    """The mean log score of a forecaster who knows the effects' distribution, less ours."""
    rng = np.random.default_rng(seed)
    se, truth = rng.lognormal(0, 0.4, p), SHAPES[shape](rng, p)
    x, y = truth + se * rng.normal(size=(2, p))
    # A million more effects, rounded, stand for the distribution. The table's own fill its tails.
    known = np.append(SHAPES[shape](rng, 10**6), truth)
    atoms, counts = np.unique(known.round(1), return_counts=True)
    given_x = np.exp(log_normal(x[:, None], atoms, se[:, None] ** 2)) * counts
    density = (given_x * np.exp(log_normal(y[:, None], atoms, se[:, None] ** 2))).sum(axis=1)
    return np.mean(np.log(density / given_x.sum(axis=1)) - sc.shrink(x, se).predictive.logpdf(y))


def winner_covered(tables, prior=None, p=500):
    """How often the 95% interval holds the highest estimate's replication."""
    rng = np.random.default_rng(0)
    truth = EFFECTS["ab-tests"](rng, tables * p) / 3
    se = rng.lognormal(0, 0.4, tables * p)
    x, y = truth + se * rng.normal(size=(2, tables * p))
    fit = sc.shrink(x, se, by=np.arange(tables).repeat(p), prior=prior)
    winner = x.reshape(tables, p).argmax(axis=1) + p * np.arange(tables)
    return np.mean(np.abs(fit.predictive.cdf(y)[winner] - 0.5) < 0.475)


def oracle():
    print("Log score a unit behind the oracle, over five tables of 3,000")
    for shape in SHAPES:
        behind = [behind_the_oracle(shape, seed) for seed in range(5)]
        print(f"{shape:14}{np.mean(behind):8.4f} (worst {max(behind):.4f})", flush=True)


def winner():
    print("Coverage of the winner's replication, over 1,000 tables of 500")
    for prior in (sc.priors.Adaptive(), sc.priors.Exchangeable(), sc.priors.Uniform()):
        print(f"{type(prior).__name__:14}{winner_covered(1000, prior):8.3f}", flush=True)


def errors_of_ranking(posterior, draws=20_000):
    """The largest error of an expected rank, as a share of the rows, and of a `prob_best`."""
    places = (-posterior.rvs(draws, random_state=0)).argsort(axis=1).argsort(axis=1) + 1
    rank = np.abs(posterior.expected_rank() - places.mean(axis=0)) / places.shape[1]
    return rank.max(), np.abs(posterior.prob_best() - (places == 1).mean(axis=0)).max()


def ranks():
    print("Largest errors of rank and prob_best against 20,000 joint draws, over six tables")
    priors = sc.priors.Adaptive(), sc.priors.Exchangeable(), sc.priors.Exchangeable(guard=False)
    for prior, p in product(priors, (6, 20, 200, 1000)):
        rng, errors = np.random.default_rng(p), []
        for shape, has_covariate in product(("none", "normal", "ab-tests"), (False, True)):
            se = rng.lognormal(0, 0.4, p)
            x = EFFECTS[shape](rng, p) + se * rng.normal(size=p)
            covariates = rng.normal(size=(p, 1)) if has_covariate else None
            fit = sc.shrink(x, se, covariates=covariates, prior=prior)
            errors.append(errors_of_ranking(fit.posterior))
        rank, best = np.max(errors, axis=0)
        print(f"{prior!r:48}{p:6}{rank:8.3f}{best:8.3f}", flush=True)


if __name__ == "__main__":
    sections = {"oracle": oracle, "winner": winner, "ranks": ranks}
    for name in sys.argv[1:] or sections:
        sections[name]()
