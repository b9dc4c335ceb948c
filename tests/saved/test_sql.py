"""The manual's query applies a saved prior as the library does."""

import sqlite3
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from saved.saved_cases import FILES

import shrinkcast as sc

ROOT = Path(__file__).parents[2]
QUERY = (ROOT / "examples" / "apply_prior.sql").read_text()
TESTS = np.array([[2.4, 1.1], [0, 0.01], [-3, 0.5], [80, 1], [5e4, 2], [30, 25]])


@pytest.mark.parametrize("stored", [True, False])
def test_the_query_gives_the_answers_of_predict(stored, tmp_path):
    path = FILES / "1" / "estimates.json" if stored else tmp_path / "prior.json"
    if not stored:
        rng = np.random.default_rng(0)
        sc.shrink(5 + rng.standard_t(3, 3000), rng.lognormal(0, 0.5, 3000)).save(path)
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE prior AS SELECT ? AS json", [path.read_text("utf-8")])
    database.execute("CREATE TABLE new_tests (test, lift REAL, se REAL)")
    rows = [(number, *test) for number, test in enumerate(TESTS.tolist())]
    database.executemany("INSERT INTO new_tests VALUES (?, ?, ?)", rows)
    _, mean, sd = np.transpose(sorted(database.execute(QUERY)))
    expected = sc.load(path).predict(*TESTS.T).posterior
    assert_allclose(mean, expected.mean(), rtol=1e-6, atol=1e-8)
    assert_allclose(sd, expected.std(), rtol=1e-5)


def test_the_manual_shows_that_query():
    assert QUERY in (ROOT / "docs" / "platform.md").read_text("utf-8")
