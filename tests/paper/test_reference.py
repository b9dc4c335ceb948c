"""Every record of the high-precision reference file that concerns the paper."""

import json
from pathlib import Path

import numpy as np
import pytest

import shrinkcast as sc
from shrinkcast.paper import JamesStein
from shrinkcast.priors import Faith, Harmonic, Mixture, Strawderman, Uniform

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "reference.json").read_text())


def records(family):
    return pytest.mark.parametrize("record", REFERENCE[family]["records"])


def close_to(value, tolerance=1e-8):
    return pytest.approx(value, rel=tolerance, abs=tolerance)


def prior_of(record):
    match record["prior"]:
        case "harmonic":
            return Harmonic(toward=0)
        case "harmonic_span_ones":
            return Harmonic()
        case "strawderman":
            return Strawderman(record["a"], record["v0"], toward=0)
        case "faith":
            return Faith(record["a1"], record["a2"], toward=0)
    return Mixture([Harmonic(toward=b) for b in record["targets"]], record["prior_weights"])


@records("log_density")
def test_log_density(record):
    first = np.eye(1, record["p"])[0]
    x, y = record["cx"] + record["dx"] * first, record["cy"] + record["d"] * first
    se_next = record["v_y"] ** 0.5
    fit = sc.shrink(x, 1, se_next=se_next, prior=prior_of(record))
    assert fit.predictive.joint_logpdf(y) == close_to(record["value"])

    naive = sc.shrink(x, 1, se_next=se_next, prior=Uniform()).predictive.joint_logpdf(y)
    assert naive == close_to(record["value"] - record["log_ratio_to_uniform"])
    ratio = sc.paper.kl_estimate(prior_of(record), x, y, 1, se_next)
    assert ratio == close_to(record["log_ratio_to_uniform"])

    if "targets" in record:
        assert fit.target_weights == close_to(record["posterior_weights"])
        assert fit.posterior.mean()[0] == close_to(record["mean_coordinate"])
    else:
        centre = x.mean() if record["prior"] == "harmonic_span_ones" else 0
        mean = centre + record["mean_factor"] * (x - centre)
        assert fit.posterior.mean()[:2] == close_to(mean[:2])


@records("risk_reduction")
def test_risk_reduction(record):
    mu, se_next = np.full(record["p"], record["c"]), record["v_y"] ** 0.5
    gain = sc.risk.kl_gain(
        prior_of(record), mu, 1, se_next, pooled_df=record.get("k"), variance="plugin"
    )
    assert gain.method == "quadrature"
    assert gain.value == pytest.approx(record["value"], abs=1e-8)
    assert gain.error < 1e-7


@records("quadratic_risk")
def test_quadratic_risk(record):
    rule = {
        "james_stein": JamesStein(positive_part=False),
        "positive_part": sc.james_stein,
        "harmonic": Harmonic(toward=0),
    }[record["estimator"]]
    mu = record["norm_mu"] * np.eye(record["p"])[0]
    assert sc.risk.squared_error(rule, mu, 1).value == close_to(record["value"], 1e-10)


@records("pseudo_marginal_mass")
def test_pseudo_marginal_mass(record):
    mass = sc.paper.pseudo_mass(np.full(record["p"], record["cx"]), 1, record["v_y"] ** 0.5)
    assert mass == close_to(record["value"], 1e-10)
