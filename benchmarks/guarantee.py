"""Show each guarantee in its own loss, by simulation at true values chosen to be hostile.

    python benchmarks/guarantee.py [estimates] [forecasts] [correlated] [unproved]

A gain is the raw numbers' loss less ours, for a whole table, averaged over the noise. The first
three sections should show no gain that is clearly negative. The last one searches for the
default's worst case in two losses that its theorem does not cover.
"""

import sys
from itertools import product
from typing import NamedTuple

import numpy as np

import shrinkcast as sc


def noisiest_tenth(se):
    return np.argsort(np.argsort(se, kind="stable")) >= 0.9 * (se.size - 1)


def alternating(se):
    return (-1) ** np.arange(se.size)


TRUTHS = {
    "all equal": lambda se: np.zeros(se.size),
    "noisiest tenth 3 se away": lambda se: 3 * se * noisiest_tenth(se),
    "noisiest tenth 8 se away": lambda se: 8 * se * noisiest_tenth(se) * alternating(se),
    "noisier half 2 se away": lambda se: 2 * se * (se > np.median(se)) * alternating(se),
    "most precise 10 se away": lambda se: 10 * se * (np.arange(se.size) == se.argmin()),
    "every row 2 se away": lambda se: 2 * se * alternating(se),
    "rising with se": lambda se: 3 * se,
}
STANDARD_ERRORS = {
    "se 0.4 to 2.5": lambda p: np.geomspace(0.4, 2.5, p),
    "se 1, a tenth 10": lambda p: np.where(noisiest_tenth(np.ones(p)), 10.0, 1.0),
}
COVARIANCES = {
    "shared control": lambda se: np.diag(se**2) + 1,
    "AR(1)": lambda se: np.outer(se, se) * 0.6 ** np.abs(np.subtract(*np.indices((se.size,) * 2))),
}
# Short tables gain the least, so they need the most replications.
TABLES = {6: 600, 20: 200, 200: 40}
CORRELATED_TABLES = {6: 120, 20: 40, 200: 12}


class Replications(NamedTuple):
    """Copies of one problem, fitted as the groups of one table. x and y are (copies, rows)."""

    mu: np.ndarray
    se: np.ndarray
    se_next: np.ndarray
    x: np.ndarray
    y: np.ndarray
    fit: sc.Fit

    def error_saved(self, weights):
        shrunk = self.fit.posterior.mean().reshape(self.x.shape)
        return np.mean(((self.x - self.mu) ** 2 - (shrunk - self.mu) ** 2) @ weights)


def capped_direction(se):
    """d = min(v, 1), with v in units of the median se."""
    return np.minimum((se / np.median(se)) ** 2, 1)


def capped_error(copies):
    """The gain in Σ d (δ − μ)²/v², scaled so that the precise rows count (δ − μ)²/v."""
    se = copies.se
    return copies.error_saved(capped_direction(se) * np.median(se) ** 2 / se**4)


def forecast_error(copies):
    """The gain in Σ (δ − μ)²/(v + u)."""
    return copies.error_saved(1 / (copies.se**2 + copies.se_next**2))


def log_score(copies):
    """The gain in the joint log score."""
    variance = copies.se**2 + copies.se_next**2
    naive = -np.sum(np.log(2 * np.pi * variance) + (copies.y - copies.x) ** 2 / variance) / 2
    return (copies.fit.predictive.joint_logpdf(copies.y.ravel()) - naive) / len(copies.x)


def mirrored_noise(rng, count, p):
    """Standard normal rows in mirror-image pairs, which cancel the part of a gain that is odd."""
    noise = rng.normal(size=(count // 2, p))
    return np.vstack([noise, -noise])


def mean_and_error(values):
    return np.mean(values, axis=0), np.std(values, axis=0, ddof=1) / np.sqrt(len(values))


def gains_over_raw(prior, losses, mu, se, se_next, tables, batches=10):
    """The mean gain a table in each of the losses, and its standard error."""
    rng, count = np.random.default_rng(mu.size), 2 * (tables // (2 * batches))
    gains = []
    for _ in range(batches):
        x, y = (mu + scale * mirrored_noise(rng, count, mu.size) for scale in (se, se_next))
        fit = sc.shrink(
            x.ravel(),
            np.tile(se, count),
            se_next=np.tile(se_next, count),
            by=np.arange(count).repeat(mu.size),
            prior=prior,
        )
        gains.append([loss(Replications(mu, se, se_next, x, y, fit)) for loss in losses])
    return mean_and_error(gains)


def correlated_gain(mu, cov, tables):
    """The default's mean gain in (δ − μ)′V⁻¹ diag(d) V⁻¹(δ − μ), and its standard error.

    It is scaled like `capped_error`. `cov` cannot be used with `by`, so each table is a fit.
    """
    rng, se = np.random.default_rng(mu.size), np.sqrt(np.diag(cov))
    x = mu + mirrored_noise(rng, tables, mu.size) @ np.linalg.cholesky(cov).T
    shrunk = np.array([sc.shrink(each, cov=cov).posterior.mean() for each in x])
    weights = capped_direction(se) * np.median(se) ** 2
    raw, ours = (weights @ np.linalg.solve(cov, (each - mu).T) ** 2 for each in (x, shrunk))
    return mean_and_error((raw - ours).reshape(2, -1).mean(axis=0))


def unequal_se_next(p):
    """Next standard errors that have nothing to do with the present ones."""
    return np.random.default_rng(0).lognormal(0, 0.5, p)


def show(label, gains, errors):
    cells = "".join(
        f"{gain:9.2f} ± {error:<5.2f}{'LOSS' if gain < -4 * error else '':4}"
        for gain, error in zip(np.ravel(gains), np.ravel(errors), strict=True)
    )
    print(f"{label:52}{cells}".rstrip(), flush=True)


def show_every_truth(prior, losses):
    for (p, tables), errors, truth in product(TABLES.items(), STANDARD_ERRORS, TRUTHS):
        se = STANDARD_ERRORS[errors](p)
        found = gains_over_raw(prior, losses, TRUTHS[truth](se), se, unequal_se_next(p), tables)
        show(f"{p:4} {errors:20}{truth}", *found)


def estimates():
    print("Adaptive(): gain in Σ d (δ − μ)²/v²")
    show_every_truth(sc.priors.Adaptive(), [capped_error])


def forecasts():
    for prior in (sc.priors.Adaptive(guarantee="forecasts"), sc.priors.Exchangeable()):
        print(f"{prior!r}: gain in joint log score, then in Σ (δ − μ)²/(v + u)")
        show_every_truth(prior, [log_score, forecast_error])


def correlated():
    print("The default with cov: gain in (δ − μ)′V⁻¹ diag(d) V⁻¹(δ − μ)")
    for (p, tables), kind, truth in product(CORRELATED_TABLES.items(), COVARIANCES, TRUTHS):
        cov = COVARIANCES[kind](np.geomspace(0.4, 2.5, p))
        mu = TRUTHS[truth](np.sqrt(np.diag(cov)))
        show(f"{p:4} {kind:20}{truth}", *correlated_gain(mu, cov, tables))


def unproved():
    print("Adaptive(), with se_next = se: the least gain that sc.risk.worst_case finds")
    # The noisier a row is, the more evidence the prior needs that it differs from the rest.
    extreme = {"se 1, a third 1000": lambda p: np.where(np.arange(p) < 2 * p / 3, 1.0, 1000.0)}
    for (errors, make_se), p in product((STANDARD_ERRORS | extreme).items(), (6, 40)):
        se = make_se(p)
        for loss, weights in {"joint log score": None, "Σ (δ − μ)²/v": se**-2}.items():
            worst = sc.risk.worst_case(
                sc.priors.Adaptive(), se, weights=weights, reach=10, draws=500
            )
            show(f"{p:4} {errors:20}{loss}", worst.value, worst.error)
            distance, noisy = np.abs(worst.mu / se), se > np.median(se)
            print(
                f"{'':5}where noisy rows lie up to {distance[noisy].max():.1f} se from zero, "
                f"and precise rows up to {distance[~noisy].max():.1f}"
            )


if __name__ == "__main__":
    sections = {each.__name__: each for each in (estimates, forecasts, correlated, unproved)}
    for name in sys.argv[1:] or sections:
        sections[name]()
