"""Time and peak memory of whole processes on large tables.

    python benchmarks/large.py [ROWS]

ROWS, 30,000,000 by default, is the size of the Parquet file. It needs about 3 GB of disk.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from timing import duration, heading, process, row

# Written by a child, since a process's peak memory starts from that of its parent.
WRITE = """
import sys, numpy as np, polars as pl, timing
x, se = timing.simulated(int(sys.argv[1]), effects="sparse")
trials = (100 / se**2).astype(int) + 1
columns = {"estimate": x, "se": se}
if "rates" in sys.argv[2]:
    rng = np.random.default_rng(0)
    columns = {"successes": rng.binomial(trials, rng.beta(5, 45, x.size)), "trials": trials}
frame = pl.DataFrame(columns).with_row_index("unit")
(frame.write_csv if sys.argv[2].endswith("csv") else frame.write_parquet)(sys.argv[2])
"""
IN_MEMORY = """
import numpy as np, shrinkcast as sc
rng = np.random.default_rng(0)
se = rng.lognormal(0, 0.5, 10**6)
fit = sc.shrink(rng.normal(0, np.hypot(1, se)), se, prior=sc.priors.Exchangeable())
fit.posterior.mean(), fit.posterior.std()
"""


def report(job, *arguments):
    seconds, megabytes = process([sys.executable, *arguments])
    row(job, duration(seconds), f"{megabytes:,.0f} MB")


def main():
    heading("Whole processes", "job", "time", "peak memory")
    report("1,000,000 rows in arrays: Exchangeable, mean and sd", "-c", IN_MEMORY)
    largest = int(sys.argv[1]) if sys.argv[1:] else 30_000_000
    with tempfile.TemporaryDirectory() as folder:
        for rows, name, *options in (
            (10**6, "estimates.csv"),
            (10**6, "rates.csv", "--successes", "successes"),
            (largest // 10, "estimates.parquet"),
            (largest, "estimates.parquet"),
        ):
            source, result = Path(folder) / name, Path(folder) / f"shrunk-{name}"
            write = [sys.executable, "-c", WRITE, str(rows), source]
            subprocess.run(write, check=True, cwd=Path(__file__).parent)
            job = f"{rows:,} rows of {name} through the command, to a file of that kind"
            report(job, "-m", "shrinkcast", "shrink", source, *options, "-o", result)


if __name__ == "__main__":
    main()
