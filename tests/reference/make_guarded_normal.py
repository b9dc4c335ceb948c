"""Brute-force values for `Exchangeable()`, the guarded normal prior; writes guarded_normal.json.

With v = se², u = se_next², D = v²/(v + u) and c = 1 − D/max D, the true values are normal about
a linear centre, with variances s D + τ² c. The centre and s are flat, and τ is half-Cauchy at the
median se. The centre is integrated in closed form, and (log s, log τ²) by a dense trapezoid rule.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import logsumexp, ndtr

Array = NDArray[np.float64]


def integrand(z: Array, noise: Array, spread: Array, basis: Array) -> tuple[Array, Array, Array]:
    """Log marginal, posterior means and variances for each row of prior variances."""
    weight = 1 / (noise + spread)
    gram = np.einsum("kp,pa,pb->kab", weight, basis, basis, optimize=True)
    inverse = np.linalg.inv(gram)
    residual = z - np.einsum("kab,kb->ka", inverse, (weight * z) @ basis) @ basis.T
    log_m = (np.log(weight) - weight * residual**2).sum(1) - np.linalg.slogdet(gram)[1]
    shrinkage = noise * weight
    leverage = np.einsum("pa,kab,pb->kp", basis, inverse, basis, optimize=True)
    return log_m / 2, z - shrinkage * residual, shrinkage * spread + shrinkage**2 * leverage


def solve(
    x: Array, se: Array, se_next: Array, y: Array, basis: Array, n: int = 240
) -> dict[str, Any]:
    """Posterior and predictive summaries, on an n by n grid."""
    v, u = se**2, se_next**2
    d = v**2 / (v + u)
    tau2_scale = np.median(se) ** 2
    complement = tau2_scale * (1 - d / d.max())
    direction = tau2_scale * d / np.median(d)

    def grid(a: Array, b: Array) -> tuple[Array, Array]:
        log_s, log_t = (g.ravel() for g in np.meshgrid(a, b, indexing="ij"))
        spread = np.exp(log_s)[:, None] * direction + np.exp(log_t)[:, None] * complement
        return spread, log_s + log_t / 2 - np.logaddexp(0, log_t)

    # A coarse scan finds the mode. A sinh map then makes the grid dense there and wide elsewhere.
    scan = np.linspace(-10, 10, 81)
    spread, log_prior = grid(scan, scan)
    best = np.argmax(integrand(x, v, spread, basis)[0] + log_prior)
    width = min(4.0, 20 / np.sqrt(x.size))
    t = np.linspace(-1, 1, n) * np.arcsinh(50 / width)
    a, b = (scan[i] + width * np.sinh(t) for i in divmod(best, scan.size))
    spread, log_prior = grid(a, np.clip(b, -50, 30))
    jacobian = np.log(np.cosh(t))
    log_prior += np.add.outer(jacobian, np.where(np.abs(b + 10) < 40, jacobian, -np.inf)).ravel()

    log_m, means, variances = integrand(x, v, spread, basis)
    log_mx = logsumexp(log_m + log_prior)
    weights = np.exp(log_m + log_prior - log_mx)
    # The joint forecast is the naive one times m(w)/m(x), where w pools x and y (Lemma 2).
    pooled, pooled_variance = (u * x + v * y) / (u + v), u * v / (u + v)
    log_mw = logsumexp(integrand(pooled, pooled_variance, spread, basis)[0] + log_prior)
    log_naive = -(np.log(2 * np.pi * (u + v)) + (y - x) ** 2 / (u + v)).sum() / 2
    mean = weights @ means
    total = variances + u

    def upper(i: int) -> float:
        """The 97.5% quantile of row i's next measurement."""

        def excess(q: float) -> float:
            return weights @ ndtr((q - means[:, i]) / np.sqrt(total[:, i])) - 0.975

        reach = 20 * np.sqrt(u[i] + v[i])
        return float(brentq(excess, mean[i] - reach, mean[i] + reach, xtol=1e-13 * reach))

    log_densities = -(np.log(2 * np.pi * total) + (y - means) ** 2 / total) / 2
    return {
        "mean": mean.tolist(),
        "sd": np.sqrt(weights @ (variances + (means - mean) ** 2)).tolist(),
        "next_quantile_975": [upper(i) for i in range(min(x.size, 8))],
        "next_logpdf": logsumexp(
            log_densities + (log_m + log_prior - log_mx)[:, None], axis=0
        ).tolist(),
        "next_joint_logpdf": float(log_naive + log_mw - log_mx),
    }


def cases() -> dict[str, dict[str, Array]]:
    """The eight schools and three simulated tables. NumPy never changes RandomState's stream."""
    rng = np.random.RandomState(0)
    schools = {
        "x": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
        "se": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
    }
    found = {"eight_schools": schools | {"se_next": schools["se"], "y": np.arange(8.0)}}
    for name, p, covariates, tau in [
        ("fewest", 4, 0, 1),
        ("no_signal", 30, 0, 0),
        ("covariates", 60, 2, 1),
    ]:
        se, se_next = rng.lognormal(0, 0.7, (2, p))
        z = rng.normal(size=(p, covariates))
        mu = 2 + z.sum(1) + tau * rng.normal(size=p)
        x, y = mu + se * rng.normal(size=p), mu + se_next * rng.normal(size=p)
        found[name] = {"x": x, "se": se, "se_next": se_next, "y": y, "covariates": z}
    return found


def main() -> None:
    records = {}
    for name, case in cases().items():
        p = case["x"].size
        basis = np.c_[np.ones(p), case.get("covariates", np.empty((p, 0)))]
        coarse, fine = (
            solve(case["x"], case["se"], case["se_next"], case["y"], basis, n) for n in (240, 360)
        )
        change = max(float(np.abs(np.subtract(coarse[k], fine[k])).max()) for k in fine)
        print(f"{name}: refining the grid changes values by {change:.1e}")
        records[name] = (
            {k: a.tolist() for k, a in case.items()} | fine | {"refinement_change": change}
        )
    Path(__file__).with_name("guarded_normal.json").write_text(json.dumps(records) + "\n")


if __name__ == "__main__":
    main()
