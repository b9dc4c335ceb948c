"""Time large jobs by the clock on one thread and on all, and check that the results are the same.

python benchmarks/threads.py
"""

import hashlib
import os
import subprocess
import sys

import numpy as np
from timing import best_of, duration, heading, row, simulated

import shrinkcast as sc
from shrinkcast.numerics.threads import LIMITS

JOBS = {
    "1,000,000 rows": (10**6, None),
    "1,000 groups of 20": (20_000, 20),
    "1,000 groups of 800": (800_000, 800),
}


def run(name):
    """Print the least time, and a digest of the table."""
    rows, size = JOBS[name]
    x, se = simulated(rows, effects="sparse")
    by, tables = size and np.arange(rows) // size, []
    seconds = best_of(lambda: tables.append(sc.shrink(x, se, by=by).table()), budget=6, most=4)
    print(seconds, hashlib.sha256(tables[0].to_numpy().tobytes()).hexdigest())


def main():
    heading("The full table", "job", "one thread", "all threads", "ratio", "same results")
    free = {name: value for name, value in os.environ.items() if name not in LIMITS}
    for name in JOBS:
        (one, first), (every, second) = (
            subprocess.check_output([sys.executable, __file__, name], env=free | limits).split()
            for limits in ({"OMP_NUM_THREADS": "1"}, {})
        )
        one, every = float(one), float(every)
        row(name, duration(one), duration(every), f"{one / every:.2f}", first == second)


if __name__ == "__main__":
    run(sys.argv[1]) if sys.argv[1:] else main()
