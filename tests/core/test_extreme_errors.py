"""Standard errors that are nearly all equal, or many decades apart."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import shrinkcast as sc
from shrinkcast.priors import Exchangeable, Harmonic


def guarded_means(x, se, covariates):
    """The posterior means on a plain grid in log a and log b, regressing by QR."""
    z, v = np.column_stack([np.ones(x.size), covariates]), se**2
    d, grid = v / v.max(), np.exp(np.arange(-32, 32, 0.45))
    log_weight, means = [], []
    for a in grid[(grid > 1e-7) & (grid < 1e10)]:
        total = v + a * d + grid[:, None] * (1 - d)
        basis, root = np.linalg.qr(z / np.sqrt(total)[:, :, None])
        white = x / np.sqrt(total)
        left = white - np.einsum("kia,kja,kj->ki", basis, basis, white, optimize=True)
        log_m = -(np.log(total) + left**2).sum(axis=1) / 2 - np.linalg.slogdet(root)[1]
        log_weight.append(log_m + np.log(a * np.sqrt(grid) / (np.median(se) ** 2 + grid)))
        means.append(x - v * left / np.sqrt(total))
    return softmax(np.concatenate(log_weight)) @ np.concatenate(means)


@pytest.mark.parametrize("precise", [[0.01], [0.5, 0.3], [1e-9], [1e-9, 1e-6]], ids=str)
@pytest.mark.parametrize("width", [0, 2])
def test_a_few_precise_rows_among_equals(precise, width):
    rng = np.random.default_rng(1)
    x, se, covariates = rng.normal(size=20), np.ones(20), rng.normal(size=(20, width))
    se[: len(precise)] = precise
    posterior = sc.shrink(x, se, covariates=covariates, prior=Exchangeable()).posterior
    assert_allclose(posterior.mean(), guarded_means(x, se, covariates), atol=3e-6)


@pytest.mark.parametrize("spread", [1e3, 1e7])
def test_nearly_equal_errors_act_as_equal_ones(spread):
    rng = np.random.default_rng(0)
    x, se = spread * rng.standard_cauchy(300), 1 + 1e-6 * rng.normal(size=300)
    near, equal = (sc.shrink(x, s, prior=Exchangeable()).posterior for s in (se, 1))
    assert_allclose(near.mean(), equal.mean(), atol=1e-3, rtol=1e-13)
    assert_allclose(near.std(), equal.std(), atol=1e-4)


def test_errors_over_ten_decades_fit_alike_in_groups_and_streamed():
    rng = np.random.default_rng(2)
    se = 10 ** rng.uniform(-5, 5, 80)
    x, z = rng.normal(size=80) * np.hypot(1, se), rng.normal(size=80)
    data = pl.DataFrame({"x": x, "se": se, "z": z, "half": np.arange(80) // 40})
    both = sc.shrink("x", "se", data=data.lazy(), covariates="z", by="half", prior=Exchangeable())
    last = sc.shrink(x[40:], se[40:], covariates=z[40:], prior=Exchangeable())
    assert_allclose((both.posterior.mean()[40:] - last.posterior.mean()) / se[40:], 0, atol=1e-4)


def test_the_harmonic_prior_with_a_precise_row():
    rng = np.random.default_rng(3)
    x, z, se = rng.normal(size=20), rng.normal(size=20), np.append(1e-5, np.ones(19))
    fit = sc.shrink(x, se, covariates=z, prior=Harmonic())
    span = sc.Subspace(np.column_stack([1 / se, z / se]))
    standardised = sc.shrink(x / se, 1, prior=Harmonic(toward=span))
    assert_allclose(fit.posterior.mean()[1:], standardised.posterior.mean()[1:], atol=1e-6)
    with pytest.raises(sc.InputError, match="under about 1e-06"):
        sc.shrink(x, se**2, prior=Harmonic())
    with pytest.raises(sc.InputError, match="under about 1e-06"):
        sc.shrink(1000 * x, se, se_next=1, covariates=z, prior=Harmonic())


@pytest.mark.parametrize(("x", "se"), [(1, 1e200), (1e200, 100), (1, 1e-200)])
def test_rows_outside_the_fit_have_the_same_limit(x, se):
    table = [-1.0, 0.2, 0.9, 2.5, 4.0]
    with pytest.raises(sc.InputError, match="coded blank"):
        sc.shrink([*table, x], [1] * 5 + [se], prior=Exchangeable())
    with pytest.raises(sc.InputError, match="coded blank"):
        sc.shrink(table, 1, prior=Exchangeable()).predict([x], [se]).table()
