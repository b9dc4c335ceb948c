"""Ratios are compared with 1, and a column that looks like them is pointed out."""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

import shrinkcast as sc

ODDS = pl.read_csv(Path(__file__).parent / "odds_ratio.csv")
PRIOR = sc.priors.Exchangeable()


def noted(*arguments, **options):
    notes = sc.shrink(*arguments, prior=PRIOR, **options).notes
    return any("look like ratios" in note for note in notes)


def test_the_note_needs_a_name_or_a_shape():
    z = np.random.default_rng(0).normal(size=200)
    assert noted("OR", "SE", data=ODDS)
    assert noted(np.exp(0.5 * z), 0.3)
    assert not noted("OR", "SE", data=ODDS, log=True)
    assert not noted("logOR", "SE", data=ODDS)
    assert not noted(1 + 0.2 * z, 0.1)
    assert not noted(np.exp(1 + 0.5 * z), 0.3)


def test_signs_and_combinations_are_those_of_the_logs():
    ratios = sc.shrink("OR", "SE", data=ODDS, log=True, prior=PRIOR)
    logs = sc.shrink(np.log(ODDS["OR"]), ODDS["SE"], prior=PRIOR)
    assert_allclose(ratios.posterior.lfsr(), logs.posterior.lfsr())
    weights = np.r_[1, -1, np.zeros(18)]
    found, expected = (fit.posterior.combine(weights).interval() for fit in (ratios, logs))
    assert_allclose(np.log(found), expected)
    assert repr(logs).splitlines()[1].split("(")[1] in repr(ratios)
