"""The fit against a sampler of the model that it approximates, and against simulated truths."""

import json
from pathlib import Path

import pytest
from structure_cases import errors, fitted
from structure_coverage import coverage

STORED = json.loads((Path(__file__).parents[1] / "reference" / "structure.json").read_text())


@pytest.mark.parametrize("name", STORED)
def test_means_sds_and_a_total_match_the_sampler(name):
    found = errors(fitted(STORED[name]["table"]), **STORED[name])
    assert found.mean < 0.05
    assert 0.95 < found.sd_ratio < 1.1
    # The total of a unit's two metrics has about the error of a single row.
    assert found.total < (0.12 if "metrics" in name else 0.07)
    assert 0.95 < found.total_sd_ratio < (1.25 if "rare" in name else 1.1)


@pytest.mark.parametrize("name", ["30 groups of 5", "100 units of 8 periods"])
def test_intervals_cover(name):
    rows, _, new = coverage(name, tables=6)
    assert 0.92 < rows < 0.98 and new > 0.9
