"""Time every feature at several sizes, to find the slowest and any that grow too fast.

    python benchmarks/features.py [WORD ...]

Only features whose names hold one of the words are run. The last column is the cost of ten
times the rows, from 100,000 to 1,000,000.
"""

import sys
import tempfile
import time
from functools import cached_property
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
from timing import duration, heading, row, simulated

import shrinkcast as sc

SIZES = (20, 10**3, 10**5, 10**6)
NORMAL = sc.priors.Exchangeable()


class Data:
    """One size of every kind of input."""

    def __init__(self, p):
        self.p, self.rng = p, np.random.default_rng(p)
        self.x, self.se = self.table = simulated(p, effects="sparse")
        self.later = self.x / 2 + self.se * self.rng.normal(size=p)
        self.se_next = self.rng.lognormal(0, 0.5, p)
        self.z = self.rng.normal(size=(p, min(20, p // 4)))
        self.trials = 1 + self.rng.lognormal(4, 1, p).astype(int)
        self.hits = self.rng.binomial(self.trials, self.rng.beta(5, 45, p))
        self.columns = {"x": self.x, "se": self.se}
        self.wide_se = 10 ** self.rng.uniform(-3, 3, p)
        self.wide_x = self.rng.normal(0, np.hypot(1, self.wide_se))
        self.significant = np.copysign(2 * self.se + np.abs(self.x), self.x)
        self.heavy, self.flat = (simulated(p, effects=kind) for kind in ("heavy", "none"))

    @cached_property
    def hidden(self):
        """The counts as text, with those under 5 censored."""
        return np.where(self.hits < 5, "<5", self.hits.astype(str))

    @cached_property
    def saved(self):
        with tempfile.TemporaryDirectory() as folder:
            self.fit.save(Path(folder) / "prior.json")
            return sc.load(Path(folder) / "prior.json")

    @cached_property
    def fit(self):
        return sc.shrink(*self.table)


def plot(fit, kind):
    fit.plot(kind)
    plt.gcf().canvas.draw()
    plt.close("all")


def report(fit):
    with tempfile.TemporaryDirectory() as folder:
        fit.report(Path(folder) / "report.html")


def shapes(name, prior):
    def table(*arguments, **options):
        return sc.shrink(*arguments, prior=prior, **options).table()

    return {
        f"{name}: arrays": lambda d: table(*d.table),
        f"{name}: se over six decades": lambda d: table(d.wide_x, d.wide_se),
        f"{name}: general se_next": lambda d: table(*d.table, se_next=d.se_next),
        f"{name}: 20 covariates": lambda d: table(*d.table, covariates=d.z),
        f"{name}: heavy tails": lambda d: table(*d.heavy),
        f"{name}: no signal": lambda d: table(*d.flat),
        f"{name}: groups of 800": lambda d: table(*d.table, by=np.arange(d.p) // 800),
    }


def with_prior(prior):
    return lambda d: sc.shrink(*d.table, prior=prior).table()


TWO_TARGETS = sc.priors.Mixture([sc.priors.Harmonic(toward=0), sc.priors.Harmonic()])
FEATURES = shapes("default", None) | shapes("Exchangeable", NORMAL)
FEATURES |= {
    "default: pandas": lambda d: sc.shrink("x", "se", data=pd.DataFrame(d.columns)).table(),
    "default: Polars": lambda d: sc.shrink("x", "se", data=pl.DataFrame(d.columns)).table(),
    "default: LazyFrame": lambda d: (
        sc.shrink("x", "se", data=pl.LazyFrame(d.columns)).table().collect()
    ),
    "Harmonic": with_prior(sc.priors.Harmonic()),
    "Strawderman": with_prior(sc.priors.Strawderman(0.5)),
    "Mixture": with_prior(TWO_TARGETS),
    "df": lambda d: sc.shrink(*d.table, df=8).table(),
    "pooled_df": lambda d: sc.shrink(*d.table, pooled_df=d.p).table(),
    "shrink_rates": lambda d: sc.shrink_rates(d.hits, d.trials).table(),
    "shrink_counts": lambda d: sc.shrink_counts(d.hits, d.trials * d.se).table(),
    "censored counts": lambda d: sc.shrink_rates(d.hidden, d.trials).table(),
    "limits": lambda d: sc.shrink(d.x, low=d.x - 2 * d.se, high=d.x + 2 * d.se).table(),
    "ratios": lambda d: sc.shrink(np.exp(d.x.clip(-99, 99)), d.se, log=True).table(),
    "selected": lambda d: sc.shrink(d.significant, d.se, selected=1.96).table(),
    "shrink_lifts": lambda d: sc.shrink_lifts(d.hits, d.trials, test=np.arange(d.p) // 4).table(),
    "shrink_means": lambda d: sc.shrink_means(d.x, np.arange(d.p) // 4).table(),
    "backtest": lambda d: repr(sc.backtest(*d.table, d.later, d.se)),
    "method: logpdf": lambda d: d.fit.predictive.logpdf(d.later),
    "method: ppf": lambda d: d.fit.predictive.ppf(0.9),
    "method: joint_logpdf": lambda d: d.fit.predictive.joint_logpdf(d.later),
    "method: rvs(10)": lambda d: d.fit.predictive.rvs(10, 0),
    "method: combine": lambda d: d.fit.predictive.combine(np.ones(d.p)).interval(),
    "method: expected_rank": lambda d: d.fit.posterior.expected_rank(),
    "method: prob_best": lambda d: d.fit.posterior.prob_best(),
    "method: predict": lambda d: d.fit.predict(d.later, d.se).table(),
    "method: predict, from a saved prior": lambda d: d.saved.predict(d.later, d.se).table(),
    "method: parameters": lambda d: d.fit.predict(0, 1).parameters(),
    "method: select": lambda d: d.fit.select(above=d.rng.normal(0, 0.01)),
    "method: value_of_test": lambda d: d.fit.value_of_test([0.5, 1, 2]),
    "method: median": lambda d: d.fit.posterior.median(),
    "method: expected_loss": lambda d: d.fit.posterior.expected_loss(0),
    "method: rank_interval": lambda d: d.fit.posterior.rank_interval(),
    "method: prob_top": lambda d: d.fit.posterior.prob_top(10),
    "fit and summary": lambda d: repr(sc.shrink(*d.table)),
    "plot": lambda d: plot(d.fit, "estimates"),
    "report": lambda d: report(d.fit),
}


def seconds(feature, data):
    """The least CPU time of two runs, or of one if it is long."""
    times = []
    while len(times) < 2 and sum(times) < 2:
        start = time.process_time()
        feature(data)
        times.append(time.process_time() - start)
    return min(times)


def main():
    plt.switch_backend("agg")
    tables = [Data(p) for p in SIZES]
    heading(
        "The full table, unless a method is named", "feature", *(f"{p:,}" for p in SIZES), "×10"
    )
    for name, feature in FEATURES.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            times = [seconds(feature, data) for data in tables]
            row(name, *map(duration, times), f"{times[-1] / times[-2]:.1f}")


if __name__ == "__main__":
    main()
