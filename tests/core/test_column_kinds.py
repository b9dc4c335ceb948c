"""The ways in which a column can be stored or named."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkcast as sc

X, Z = np.random.default_rng(0).normal(size=12), np.arange(12) % 3


def means(*measured, **keywords):
    prior = sc.priors.Exchangeable()
    return sc.shrink(*measured, prior=prior, **keywords).posterior.mean()


@pytest.mark.parametrize(
    "z", [[Decimal(int(z)) for z in Z], Z.astype(object), pd.arrays.SparseArray(Z)], ids=type
)
def test_numbers_held_as_objects_are_not_categories(z):
    data = pd.DataFrame({"x": X, "z": z})
    assert_allclose(means("x", 1, data=data, covariates="z"), means(X, 1, covariates=Z))


def test_an_integer_column_name_is_not_taken_for_a_constant():
    data = pd.DataFrame(np.column_stack([X, Z + 1]))
    with pytest.raises(sc.InputError, match=r"data\[0\] for the column"):
        means(0, 1, data=data)
    assert_allclose(means(data[0], 1.0, data=data), means(X, 1))


def test_several_columns_as_series_or_an_index_of_names():
    data = pd.DataFrame({"x": X, "a": Z, "b": Z**2})
    expected = means("x", 1, data=data, covariates=["a", "b"])
    for covariates in (data.columns[1:], [data.a, data.b], ["a", data.b]):
        assert_allclose(means("x", 1, data=data, covariates=covariates), expected)
    with pytest.raises(sc.InputError, match="lazy table"):
        means(X, 1, covariates=pl.LazyFrame({"z": Z}))


def test_times_in_seconds_come_back_in_the_table():
    times = np.arange(12).astype("datetime64[s]")
    table = sc.shrink(X, 1, unit=times, prior=sc.priors.Uniform()).table()
    assert_array_equal(table["unit"].to_numpy(), times)


def test_the_fit_of_a_lazy_frame_pickles():
    fit = sc.shrink("x", 1, data=pl.LazyFrame({"x": X}), prior=sc.priors.Exchangeable())
    assert pickle.loads(pickle.dumps(fit)).table().collect().equals(fit.table().collect())


def test_predict_does_not_ignore_estimates_whose_column_it_cannot_know():
    data = pd.DataFrame({"x": X, "se": 1.0})
    fit = sc.shrink(data.x, data.se, prior=sc.priors.Exchangeable())
    with pytest.raises(sc.InputError, match="Name it with estimate="):
        fit.predict(data=data)
    named, given = fit.predict("x", "se", data=data), fit.predict(X, 1)
    assert_array_equal(named.posterior.mean(), given.posterior.mean())
    assert np.ptp(fit.predict(np.nan, "se", data=data).posterior.mean()) < 1e-12


def test_a_covariate_counts_however_large_it_is_in_other_rows():
    z = np.linspace(0, 1, 12)
    x, expected = X + 5 * z, means(X + 5 * z, 1, covariates=z)
    grouped = means([*x, *x], 1, covariates=[*z, *(1e8 * z)], by=np.arange(24) // 12)
    assert_allclose(grouped, np.tile(expected, 2), atol=1e-6)
    assert_allclose(means([*x, np.nan], 1, covariates=[*z, 1e8])[:12], expected, atol=1e-6)
