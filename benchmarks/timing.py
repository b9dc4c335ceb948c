"""Made-up tables, clocks and printing, shared by the timing scripts."""

import os
import subprocess
import time

import numpy as np


def simulated(p, seed=0, effects="normal", spread=0.5):
    """Estimates and standard errors, with log se ~ N(0, spread²)."""
    rng = np.random.default_rng(seed)
    se = rng.lognormal(0, spread, p)
    truth = {
        "normal": lambda: rng.normal(size=p),
        "sparse": lambda: rng.standard_t(3, p) * (rng.random(p) < 0.3) * 2,
        "heavy": lambda: rng.standard_t(1.5, p),
        "none": lambda: np.zeros(p),
    }[effects]()
    return truth + se * rng.normal(size=p), se


def best_of(job, budget=0.3, most=20):
    """The least wall time of at least two runs, and of more while they fit in the budget."""
    seconds = []
    while len(seconds) < 2 or (sum(seconds) < budget and len(seconds) < most):
        start = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def process(command):
    """The wall time and peak memory in MB of a whole process."""
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed: {errors.decode()}")
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def heading(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare(label, ours, peer):
    row(label, duration(ours), duration(peer), f"{peer / ours:.3g}×")
