"""The tables of `effects` and `forecast` keep the types of the user's columns."""

import numpy as np
import pandas as pd

import shrinkcast as sc


def test_pandas_categories_and_long_whole_numbers_are_kept():
    rng, row = np.random.default_rng(0), np.arange(24)
    table = pd.DataFrame(
        {
            "shop": pd.array(2**60 + row // 3, dtype="Int64"),
            "town": pd.Categorical(row // 6, ordered=True),
            "year": row % 3,
            "x": rng.normal(size=24),
        },
        index=row[::-1],
    )
    fit = sc.shrink("x", 1, data=table, unit="shop", period="year", levels="town")
    assert fit.effects()["town"].dtype == table["town"].dtype
    coming = fit.forecast().table()["shop"]
    assert coming.dtype == "Int64" and coming.tolist() == table["shop"].unique().tolist()
