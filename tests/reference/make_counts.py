"""Write counts.json: posteriors and forecasts of five small tables of counts, by brute force.

The model is written out from docs/models.md. A grid over the intercept, the slope and σ is crossed
with Sobol' points for the slab's four parameters. Each point shifts the grid by its own fraction of
a step, which removes the bias of a finite step. Everything is done twice, with different points,
and the file holds the average and half of the difference.
"""

import json
from pathlib import Path

import numpy as np
from scipy import special, stats

Z = [-1.3, 0.4, -0.6, 1.1, 2.0, 0.1, -0.2, 0.9]
TABLES = {
    "rates": (True, [0, 3, 10, 40, 7, 12], [5, 10, 30, 100, 40, 25], None),
    "rare rates": (True, [0, 0, 1, 0, 4, 0], [900, 300, 2000, 50, 1500, 700], None),
    "counts": (False, [0, 2, 9, 14, 51, 3], [0.5, 1.0, 3.5, 8.0, 12.0, 4.0], None),
    "rates with a covariate": (
        True,
        [0, 3, 6, 40, 22, 12, 9, 5],
        [5, 10, 30, 100, 40, 25, 60, 20],
        Z,
    ),
    "counts with a covariate": (
        False,
        [0, 2, 3, 24, 61, 3, 14, 5],
        [0.5, 1.0, 3.5, 8.0, 12.0, 4.0, 6.0, 2.5],
        Z,
    ),
}
LEVELS = [0.005, 0.015, 0.025, 0.04, 0.1, 0.3, 0.5, 0.7, 0.9, 0.96, 0.975, 0.985, 0.995, 0.999]
DRAWS = 20_000
"""The cdfs are averaged over a systematic sample of this many of the nodes."""


class Model:
    def __init__(self, binomial, count, size, covariate):
        self.binomial, self.k, self.n = binomial, np.array(count), np.array(size)
        k, n = self.k, self.n
        self.z, self.sloped = np.zeros(k.size), covariate is not None
        if self.sloped:
            variance = 1 / (k + 0.5) + (1 / (n - k + 0.5) if binomial else 0)
            weight = 1 / (1 + variance / np.median(np.sqrt(variance)) ** 2)
            self.z = 2 * (covariate - np.average(covariate, weights=weight)) / np.ptp(covariate)
        pooled = k.sum() / n.sum()
        self.middle = special.logit(pooled) if binomial else np.log(pooled * np.median(n))

    def nodes(self, u):
        """For one point of the unit cube: log prior weights, and (3, nodes, rows) components."""
        steps = (24, 14 if self.sloped else 1, 10)
        axes = [(np.arange(m) + shift) / m for m, shift in zip(steps, u[4:], strict=True)]
        first, second, third = (axis.reshape(-1, 1) for axis in np.meshgrid(*axes))
        # Stretching by sinh puts most nodes near the middle, and still reaches the far tails.
        stretch, tilt = 4.4 * (2 * first - 1), 2.6 * (2 * second - 1)
        intercept, slope = self.middle + 0.3 * np.sinh(stretch), np.sinh(tilt) * self.sloped
        log_prior = np.log(np.cosh(stretch) / np.cosh(intercept / 2))
        log_prior += self.sloped * (np.log(np.cosh(tilt)) - (slope / 1.5) ** 2 / 2)
        sigma = -np.log1p(-third)
        log_prior -= sigma  # This turns an exponential of mean 1 into one of mean 0.5.

        # The slab is drawn from a wider prior too, since the data can favour a common slab.
        deviate, shift = 1.3 * stats.norm.ppf(u[0]) + 0.5, 1.5 * stats.norm.ppf(u[1])
        log_prior += stats.norm.logpdf(deviate) - stats.norm.logpdf(deviate, 0.5, 1.3)
        w = special.expit(-3.5 + 2 * deviate)
        slab, far = ([0.5, 4] * stats.t.ppf(0.5 + u[2:4] / 2, 4)) ** 2
        f = 0.75 / np.sqrt(1 + far)
        share = np.reshape([1 - w, w * (1 - f), w * f], (3, 1, 1))
        centre = intercept + slope * self.z + np.reshape([0, shift, shift], (3, 1, 1))
        variance = sigma**2 + np.reshape([0, slab, slab * (1 + far)], (3, 1, 1)) + 1e-9
        if self.binomial:
            a, b = (1 + np.exp(centre)) / variance, (1 + np.exp(-centre)) / variance
        else:
            a, b = 1 / variance + 0 * centre, np.exp(-centre) * np.median(self.n) / variance
        return log_prior[:, 0], np.log(share), a, b

    def log_constant(self, a, b):
        return special.betaln(a, b) if self.binomial else special.gammaln(a) - a * np.log(b)

    def updated(self, a, b, k):
        return a + k, b + self.n - k * self.binomial

    def rates(self, a, b):
        return stats.beta(a, b) if self.binomial else stats.gamma(a, scale=1 / b)

    def posterior(self, u):
        """The nodes' log weights, and each row's log shares, shapes and log constants."""
        log_prior, log_share, a, b = self.nodes(u)
        after = self.updated(a, b, self.k)
        constant = self.log_constant(*after)
        logs = log_share + constant - self.log_constant(a, b)
        rows = np.logaddexp.reduce(logs)
        return log_prior + rows.sum(axis=1), logs - rows, *after, constant


def integrate(model, seed, rates=None):
    """The summaries, and the rates at which the cdfs were found."""
    rng, later, n = np.random.default_rng(seed), model.k + 1, model.n
    points = stats.qmc.Sobol(7, seed=seed).random(256 if model.sloped else 1024)
    parts = [model.posterior(u) for u in points]
    log_weight = special.log_softmax(np.concatenate([part[0] for part in parts]))
    log_share, a, b, constant = (np.hstack([part[i] for part in parts]) for i in range(1, 5))
    del parts
    weight, share = np.exp(log_weight), np.exp(log_share)

    total = a + b if model.binomial else b
    mean = weight @ (share * a / total).sum(axis=0)
    square = weight @ (share * a * (a + 1) / (total * (total + model.binomial))).sum(axis=0)
    logs = np.logaddexp.reduce(
        log_share + model.log_constant(*model.updated(a, b, later)) - constant
    )
    if model.binomial:
        logs += np.log(special.comb(n, later))
    else:
        logs += later * np.log(n) - special.gammaln(later + 1)

    some = np.searchsorted(weight.cumsum(), (np.arange(DRAWS) + rng.random()) / DRAWS)
    sample = model.rates(a[:, some], b[:, some])
    if rates is None:
        draws, chances = sample.rvs(random_state=rng), share[:, some]
        rates = np.quantile(draws, LEVELS, axis=(0, 1), weights=chances, method="inverted_cdf")
        rates = np.maximum(rates, 1e-300)
    surprise = rates[-1]
    density = (a - 1) * np.log(surprise) - constant + log_share
    density += (b - 1) * np.log1p(-surprise) if model.binomial else -b * surprise
    summaries = {
        "mean": mean,
        "sd": np.sqrt(square - mean**2),
        "cdf": [(share[:, some] * sample.cdf(at)).sum(axis=0).mean(axis=0) for at in rates],
        "next_pmf": weight @ np.exp(logs),
        "next_joint": special.logsumexp(log_weight + logs.sum(axis=1)),
        "surprise_joint": special.logsumexp(log_weight + np.logaddexp.reduce(density).sum(axis=1)),
    }
    return {name: np.array(value) for name, value in summaries.items()}, rates


def record(binomial, count, size, covariate):
    model = Model(binomial, count, size, covariate and np.array(covariate))
    one, rates = integrate(model, 0)
    other, _ = integrate(model, 1, rates)
    unit = {"mean": one["sd"], "sd": one["sd"], "next_pmf": one["next_pmf"]}
    errors = {name: np.abs((one[name] - other[name]) / unit.get(name, 1)).max() / 2 for name in one}
    print({name: round(float(error), 4) for name, error in errors.items()}, flush=True)
    values = {name: (one[name] + other[name]) / 2 for name in one} | {"rates": rates}
    rounded = np.vectorize(lambda value: float(f"{value:.7g}"))
    return {
        **{"binomial": binomial, "count": count, "size": size, "covariate": covariate},
        **{name: rounded(value).tolist() for name, value in values.items()},
        "errors": {name: float(f"{error:.2g}") for name, error in errors.items()},
    }


if __name__ == "__main__":
    records = {name: record(*table) for name, table in TABLES.items()}
    Path(__file__).with_name("counts.json").write_text(json.dumps(records) + "\n")
