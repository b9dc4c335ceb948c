"""Time the paper's risks: the reference records, and Figure 1a against simulating it.

Run `python benchmarks/paper.py`. Times are CPU seconds on one thread.
"""

import json
import time
from pathlib import Path

import numpy as np
from scipy.special import gammainc

import shrinkcast as sc
from shrinkcast.report.figures import (
    DIMENSIONS,
    HARMONIC,
    OUTWARD,
    SE_NEXT,
    TWO_TARGETS,
    gain_curves,
)

REFERENCE = Path(__file__).parents[1] / "tests" / "reference" / "reference.json"
STANDARD_ERROR = 0.001
PILOT_DRAWS = 30_000
V_W = SE_NEXT**2 / (1 + SE_NEXT**2)


def timed(job):
    start = time.process_time()
    result = job()
    return result, time.process_time() - start


def reference_errors():
    priors = {
        "harmonic": HARMONIC,
        "strawderman": sc.priors.Strawderman(0.5, toward=0),
        "harmonic_two_point": TWO_TARGETS,
    }
    errors = []
    for record in json.loads(REFERENCE.read_text())["risk_reduction"]["records"]:
        mu, df = np.full(record["p"], record["c"]), record.get("k")
        gain = sc.risk.kl_gain(
            priors[record["prior"]], mu, 1, SE_NEXT, pooled_df=df, variance="plugin"
        )
        errors.append(abs(gain.value - record["value"]))
    return errors


def simulated_gains(p, c, generator):
    """Draws of (17), as the paper made them, with the closed form (25) for the marginal."""

    def log_marginal(z, v):
        r2 = np.einsum("ij,ij->i", z, z)
        return np.log(gammainc(p / 2 - 1, r2 / (2 * v))) - (p / 2 - 1) * np.log(r2)

    x, y = (c + se * generator.standard_normal((PILOT_DRAWS, p)) for se in (1, SE_NEXT))
    return log_marginal(y + V_W * (x - y), V_W) - log_marginal(x, 1)


def simulation_cost(curves):
    """Scale a pilot at each point to the draws that it needs. Also, the worst disagreement."""
    generator, seconds, worst = np.random.default_rng(0), 0.0, 0.0
    for p, curve in zip(DIMENSIONS, curves, strict=True):
        for c, exact in zip(OUTWARD, curve, strict=True):
            gains, pilot = timed(lambda p=p, c=c: simulated_gains(p, c, generator))
            seconds += pilot * gains.var() / STANDARD_ERROR**2 / PILOT_DRAWS
            worst = max(worst, abs(gains.mean() - exact) / gains.std() * PILOT_DRAWS**0.5)
    return seconds, worst


def main():
    errors, seconds = timed(reference_errors)
    print(f"{len(errors)} risk records: {seconds:.2f} s (aim: 5), worst error {max(errors):.1e}")

    curves, seconds = timed(lambda: gain_curves(HARMONIC, OUTWARD))
    simulating, worst = simulation_cost(curves)
    print(f"Figure 1a, {curves.size} points: {seconds:.3f} s by quadrature")
    print(f"By simulation to ± {STANDARD_ERROR}: {simulating:.0f} s, scaled from a pilot")
    print(f"Ratio: {simulating / seconds:.0f} (aim: 100); the pilot is within {worst:.1f} se")


if __name__ == "__main__":
    main()
