import numpy as np
import pytest

import shrinkcast as sc
from shrinkcast.fit.backtest.change import change_notes


def changed(result):
    return [note for note in result.notes if note.startswith("Between the periods")]


def test_understated_errors_are_noted_with_their_ratio():
    first, later = np.random.default_rng(0).normal(np.arange(2000), 2, (2, 2000))
    (note,) = changed(sc.backtest(first, 1, later, prior=sc.priors.Uniform()))
    assert "2.0 times" in note
    assert not changed(sc.backtest(first, 2, later, prior=sc.priors.Uniform()))


@pytest.mark.parametrize(("size", "df"), [(1, np.inf), (8, np.inf), (50, np.inf), (300, 10)])
def test_right_errors_are_noted_on_under_one_table_in_a_hundred(size, df):
    random = np.random.default_rng(1)
    squares = random.chisquare(1, (4000, size))
    if df < np.inf:
        squares /= random.chisquare(df, (4000, 1)) / df
    assert np.mean([bool(change_notes(table, "", "", df)) for table in squares]) < 0.01


def test_a_slight_excess_is_not_noted_however_certain():
    assert not change_notes(np.full(10**6, 1.1**2), "", "")
