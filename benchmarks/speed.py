"""Time shrinkcast beside its peers, on one thread, and print the ratios as Markdown.

    python benchmarks/speed.py [SECTION ...] [--rscript PATH]

A ratio above 1 means that shrinkcast is faster. A peer that is not installed is skipped, with
a line that says so.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import shutil
import subprocess
import sys
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import peers
from timing import best_of, compare, duration, heading, process, row, simulated

import shrinkcast as sc

HERE = Path(__file__).parent
NORMAL = sc.priors.Exchangeable()


def mean_and_sd(x, se, **options):
    posterior = sc.shrink(x, se, **options).posterior
    return posterior.mean(), posterior.std()


def full_table(x, se, **options):
    return sc.shrink(x, se, **options).table()


def over_tables(p, *timers, effects="normal"):
    """Each timer's median over several tables, since iterations vary from one to the next."""
    tables = [
        simulated(p, seed, effects) for seed in range(7 if p <= 1000 else 3 if p < 1e6 else 1)
    ]
    return np.median([[timer(*table) for timer in timers] for table in tables], axis=0)


def timer(job, **options):
    return lambda x, se: best_of(partial(job, x, se, **options))


def normal(_):
    heading("Exchangeable: fit, mean and sd", "rows", "shrinkcast", "PyMARE", "ratio")
    for p in (20, 10**3, 10**5, 10**6):
        compare(f"{p:,}", *over_tables(p, timer(mean_and_sd, prior=NORMAL), timer(peers.pymare)))
    heading("Exchangeable at 1,000,000 rows", "case", "time", "times the plain case")
    table, rng = simulated(10**6), np.random.default_rng(1)
    cases = {
        "plain": {},
        "general se_next": {"se_next": rng.lognormal(0, 0.5, 10**6)},
        "five covariates": {"covariates": rng.normal(size=(10**6, 5))},
    }
    times = {name: timer(mean_and_sd, prior=NORMAL, **more)(*table) for name, more in cases.items()}
    for name, seconds in times.items():
        row(name, duration(seconds), f"{seconds / times['plain']:.1f}")


def default(rscript):
    if rscript:
        heading("Default prior: the full table", "rows", "shrinkcast", "ashr", "ratio")
        for p in (20, 10**3, 10**5):
            for effects in ("normal", "sparse"):
                timers = timer(full_table), partial(peers.ashr_seconds, rscript)
                compare(f"{p:,}, {effects} effects", *over_tables(p, *timers, effects=effects))
    if not find_spec("svy_sae"):
        print("\nsvy-sae is skipped: it needs Python 3.12 or later.")
        return
    import polars as pl

    heading("Default prior: the full table", "rows", "shrinkcast", "svy-sae", "ratio")
    for effects in ("normal", "sparse"):
        x, se = simulated(10**6, effects=effects)
        area = np.arange(x.size)
        frame = pl.DataFrame({"area": area, "x": x, "odd": area % 2.0, "variance": se**2})
        theirs = best_of(partial(peers.svy_sae, frame))
        compare(f"1,000,000, {effects} effects", timer(full_table)(x, se), theirs)


def groups(_):
    heading("1,000 groups of 20: fit, mean and sd", "case", "shrinkcast", "PyMARE", "ratio")
    x, se = simulated(20_000)
    by, rows = np.arange(20_000) // 20, (x.reshape(1000, 20), se.reshape(1000, 20))
    loop = best_of(lambda: [peers.pymare(*group) for group in zip(*rows, strict=True)])
    vectorised = best_of(lambda: peers.pymare(*(values.T for values in rows)))
    guarded = timer(mean_and_sd, by=by, prior=NORMAL)(x, se)
    compare("default prior; PyMARE in a loop", timer(mean_and_sd, by=by)(x, se), loop)
    compare("Exchangeable; PyMARE in a loop", guarded, loop)
    compare("Exchangeable; PyMARE vectorised", guarded, vectorised)


def command(rscript):
    if not rscript:
        return
    heading("An 18-row file, as a whole process", "script", "shrinkcast", "R", "ratio")
    path = HERE.parent / "examples/batting_1970.csv"
    ours = best_of(lambda: process([sys.executable, "-m", "shrinkcast", "shrink", path]), budget=4)
    for name, script in peers.WHOLE_SCRIPTS.items():
        compare(name, ours, best_of(partial(process, [rscript, "-e", script, path]), budget=4))


def sampling(_):
    heading("Default prior: fit, mean and sd", "rows", "shrinkcast", "PyMC and nutpie", "ratio")
    for p in (10**3, 10**4):
        (ours,) = over_tables(p, timer(mean_and_sd))
        compare(f"{p:,}", ours, peers.nutpie_seconds(*simulated(p)))


def script(name):
    def run(_):
        print(f"\n### {name}.py\n", flush=True)
        subprocess.run([sys.executable, HERE / f"{name}.py"], check=True)

    return run


SECTIONS = {section.__name__: section for section in (normal, default, groups, command, sampling)}
SECTIONS |= {name: script(name) for name in ("counts", "decision", "paper")}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--rscript", default=shutil.which("Rscript"), help="with ashr and metafor")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    if not options.rscript:
        print("ashr and metafor are skipped: Rscript was not found.")
    warnings.simplefilter("ignore")
    for name in options.sections or SECTIONS:
        SECTIONS[name](options.rscript)


if __name__ == "__main__":
    main()
