"""Labels come back as they were given, whatever their type."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import shrinkcast as sc

X = np.array([-1, 0.2, 0.9, 2.5, 4, 1.1, 0, 1])
IDS = [2**53 + 1, 2**53, None, 2**53] * 2


@pytest.mark.parametrize("make", [pa.array, pl.Series, lambda ids: pd.Series(ids, dtype="Int64")])
def test_long_ids_with_blanks_are_not_rounded(make):
    ids = sc.shrink(X, 1, by=make(IDS)).table()["by"].to_list()
    assert [None if each is pd.NA else each for each in ids] == IDS


def test_a_long_arrow_integer_can_be_a_number():
    data = pa.table({"x": X, "time": [2**53 + 1 + 10**15 * k for k in range(8)]})
    table = sc.shrink("x", 1, covariates="time", data=data).table()
    assert table["time"] == data["time"]
    expected = sc.shrink(X, 1, covariates=np.arange(8)).table()["shrunk"]
    assert_allclose(table["shrunk"], expected, atol=1e-6)


def test_months_as_groups():
    months = np.array(["2020-01", "2021-02"] * 4, "datetime64[M]")
    expected = [date(2020, 1, 1), date(2021, 2, 1)] * 4
    assert sc.shrink(X, 1, by=months).table()["by"].to_list() == expected
    with pytest.raises(sc.InputError, match="durations in months"):
        sc.shrink(X, 1, by=months - months[0])


def test_integer_categories_stay_integers_and_categories():
    codes = [1, 2, 7, 1, 2, 7, 1, 2]
    table = sc.shrink(X, 1, covariates=pd.Categorical(codes)).table()
    assert table["covariate"].to_list() == codes
    as_text = sc.shrink(X, 1, covariates=list(map(str, codes))).table()
    assert_allclose(table["shrunk"], as_text["shrunk"])
