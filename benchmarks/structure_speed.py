"""Time levels, periods and metrics beside their peers, on simulated tables and one thread.

    python benchmarks/structure_speed.py [SECTION ...] [--rscript PATH] [--no-peers]

Prints Markdown. Times are CPU time, and a ratio above 1 means that shrinkcast is faster. It needs
the `bench` extra, and R with glmmTMB and mashr.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import resource
import shutil
import sys
from functools import partial

import numpy as np
import pandas as pd
import structure_peers as peers
from structure import own_answer
from timing import duration, heading, process, row

import shrinkcast as sc

COLUMNS = "table", "peer", "shrinkcast", "the peer", "ratio", "the peer's fit alone"


def measured(rng, truth, **labels):
    """A task whose rows add a term of their own to `truth`, with log se ~ N(0, 0.5²)."""
    truth = truth + rng.normal(0, 0.5, truth.size)
    se = rng.lognormal(0, 0.5, truth.size)
    x, y = rng.normal(truth, se, (2, truth.size))
    return pd.DataFrame({**labels, "x": x, "se": se, "y": y, "se_next": se})


def crossed_table(rows, *sizes):
    rng = np.random.default_rng(0)
    labels = {f"g{number}": rng.integers(size, size=rows) for number, size in enumerate(sizes, 1)}
    truth = sum(rng.normal(0, 0.7, label.max() + 1)[label] for label in labels.values())
    return measured(rng, truth, **labels)


def nested_table(rows):
    """Groups of ten rows, in groups of ten groups."""
    rng = np.random.default_rng(0)
    inner, outer = np.arange(rows) // 10, np.arange(rows) // 100
    truth = rng.normal(0, 0.7, rows // 10)[inner] + rng.normal(0, 0.7, rows // 100)[outer]
    return measured(rng, truth, g1=inner, g2=outer)


def panel_table(units, periods):
    """A lasting effect, an AR(1) drift and a common walk, with the last period held out."""
    rng = np.random.default_rng(0)
    drift = rng.normal(0, 0.7, (units, periods))
    for period in range(1, periods):
        drift[:, period] = 0.8 * drift[:, period - 1] + 0.6 * drift[:, period]
    truth = drift + rng.normal(0, 0.7, (units, 1)) + rng.normal(0, 0.2, periods).cumsum()
    unit, period = np.indices(truth.shape).reshape(2, -1)
    table = measured(rng, truth.ravel(), unit=unit, period=period)
    return table.drop(columns=["y", "se_next"]).assign(held_out=(period == periods - 1) * 1)


def metrics_table(units, metrics):
    """Two factors that a unit's metrics share."""
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(units, 2)) @ rng.normal(0, 0.7, (2, metrics))
    unit, metric = np.indices(truth.shape).reshape(2, -1)
    return measured(rng, truth.ravel(), unit=unit, metric=metric)


def quickest(job):
    """The quickest of up to five runs, while they fit in three seconds."""
    answers = [job()]
    while len(answers) < 5 and sum(answer.seconds for answer in answers) < 3:
        answers.append(job())
    return min(answers, key=lambda answer: answer.seconds)


def gpboost(task, _):
    """The quicker of its two solvers, where it has both."""
    solvers = ["cholesky"] if "period" in task else ["cholesky", "iterative"]
    answers = [quickest(partial(peers.gpboost, task, solver)) for solver in solvers]
    return min(answers, key=lambda answer: answer.seconds)


def in_r(peer, **settings):
    def run(task, rscript):
        task = task.drop(columns="y", errors="ignore")
        return quickest(partial(peer, task, rscript, **settings))

    return run


MIXED_MODELS = {"GPBoost": gpboost, "glmmTMB": in_r(peers.glmmtmb)}


def compare(label, task, rivals, options):
    ours = quickest(partial(own_answer, task, "shrinkcast")).seconds
    if options.no_peers:
        row(label, "", duration(ours), "", "", "")
        return
    for name, rival in rivals.items():
        theirs = rival(task, options.rscript)
        times = duration(ours), duration(theirs.seconds)
        row(label, name, *times, f"{theirs.seconds / ours:.3g}×", duration(theirs.fit_seconds))


def levels(options):
    heading("Levels: fit, means and sds", *COLUMNS)
    compare("5,000 rows, 300 labels", crossed_table(5000, 300), MIXED_MODELS, options)
    compare("5,000 rows, crossed 300 × 100", crossed_table(5000, 300, 100), MIXED_MODELS, options)


def periods(options):
    heading("Periods: fit, and the next period's means and sds", *COLUMNS)
    compare("500 units, 10 periods", panel_table(500, 11), MIXED_MODELS, options)


def metrics(options):
    heading("Metrics: fit, means and sds", *COLUMNS)
    for units, size in ((1000, 5), (5000, 8)):
        label = f"{units:,} units, {size} metrics"
        compare(label, metrics_table(units, size), {"mashr": in_r(peers.mashr)}, options)


def crossed(options):
    heading("Our fit, means and sds, beside glmmTMB's fit alone", *COLUMNS)
    rivals = {"glmmTMB": in_r(peers.glmmtmb, fit_alone=True)}
    compare("100,000 rows, crossed 1,000 × 300", crossed_table(10**5, 1000, 300), rivals, options)


def whole_job(shape, rows):
    """What each process of the `large` section does."""
    if shape == "nested":
        fit = sc.shrink("x", "se", data=nested_table(rows), levels=["g1", "g2"])
    else:
        fit = sc.shrink("x", "se", data=panel_table(rows // 10, 10), unit="unit", period="period")
    return fit.posterior.mean(), fit.posterior.std()


def large(_):
    heading("Whole processes: simulate, fit, means and sds", "table", "time", "peak memory")
    labels = {
        "nested": lambda rows: f"{rows:,} rows in {rows // 10:,} groups in {rows // 100:,}",
        "panel": lambda rows: f"{rows // 10:,} units, 10 periods",
    }
    for shape, label in labels.items():
        for rows in (10**5, 10**6):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            _, megabytes = process([sys.executable, __file__, "--job", shape, str(rows)])
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            row(label(rows), duration(seconds), f"{megabytes:,.0f} MB")


# A child's peak memory starts from its parent's, so `large` runs before the parent has grown.
SECTIONS = {section.__name__: section for section in (large, levels, periods, metrics, crossed)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--rscript", default="Rscript", help="the R that has glmmTMB and mashr")
    parser.add_argument("--no-peers", action="store_true", help="time shrinkcast alone")
    parser.add_argument("--job", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        whole_job(options.job[0], int(options.job[1]))
        return
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    chosen = [name for name in SECTIONS if name in (options.sections or SECTIONS)]
    if chosen != ["large"] and not options.no_peers and not shutil.which(options.rscript):
        parser.error(f"there is no program {options.rscript}; --no-peers leaves the peers out")
    for name in chosen:
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
