"""The default prior samples, and yet the same problem always gets the same answer."""

import numpy as np
import polars as pl
import pytest
from mcmc_check import Table
from numpy.testing import assert_allclose

import shrinkcast as sc
from shrinkcast.fit.result import fitted_table
from shrinkcast.numerics.chunks import Streamed


def answers(fit):
    return np.array([fit.posterior.mean(), *fit.posterior.interval(), *fit.predictive.interval()])


@pytest.mark.parametrize("case", ["heavy:7", "two-clusters:60", "skewed:600", "normal:5000"])
def test_scale_shift_sign_and_row_order(case):
    table = Table.simulate(case)
    plain = answers(sc.shrink(table.x, table.se))
    moved = answers(sc.shrink(-1e-7 * (table.x[::-1] + 1000), 1e-7 * table.se[::-1]))
    assert_allclose(moved[[0, 2, 1, 4, 3], ::-1] / -1e-7 - 1000, plain, rtol=1e-4, atol=1e-4)


def test_the_coding_of_categories_does_not_matter():
    x = Table.simulate("sparse:48").x
    indicators = np.eye(4)[np.arange(48) % 4]
    first, second = (
        sc.shrink(x, 1, covariates=z) for z in (indicators[:, 1:], indicators[:, ::-1])
    )
    assert_allclose(answers(first), answers(second), atol=1e-5)


def test_a_symmetric_table_gets_symmetric_answers():
    mean, low, high, *_ = answers(sc.shrink([-4, -1, 0, 0, 1, 4], 1))
    assert_allclose(mean, -mean[::-1], atol=1e-6)
    assert_allclose(low, -high[::-1], atol=0.01)


def test_a_group_does_not_depend_on_its_company():
    cases = ["normal:18", "outlier:20", "sparse:22", "heavy:400", "skewed:2000", "none:2200"]
    tables = [Table.simulate(case) for case in cases]
    by = np.arange(len(tables)).repeat([table.x.size for table in tables])
    x, se = np.hstack([[table.x, table.se] for table in tables])
    z = np.cos(np.arange(x.size)) * (by % 2)
    together = answers(sc.shrink(x, se, covariates=z, by=by))
    for group in range(len(tables)):
        own = by == group
        alone = answers(sc.shrink(x[own], se[own], covariates=z[own]))
        assert_allclose(together[:, own], alone, atol=1e-4)


@pytest.mark.parametrize("covariates", [None, ["z"]])
def test_chunks_give_the_same_nodes(covariates):
    table = Table.simulate("ab-tests:6000")
    rows = np.arange(6000)
    frame = pl.DataFrame({"x": table.x, "se": table.se, "z": np.cos(rows), "g": rows % 100 == 0})
    fit = sc.shrink("x", "se", data=frame, covariates=covariates, by="g")
    fitted, rows_read = fitted_table(fit).model, fitted_table(fit).whole.rows
    whole = fitted.design.standardise(rows_read, rows_read.measured)
    chunks = Streamed(lambda: map(whole.take, np.split(rows, [0, 1, 700, 4000])))
    nodes, log_marginal = fitted.prior.integrate(fitted.likelihood, chunks, fitted.design)
    assert_allclose(nodes.weight, fitted.nodes.weight, atol=1e-5)
    assert_allclose(nodes.values.coefficients, fitted.nodes.values.coefficients, atol=1e-5)
    assert_allclose(log_marginal, fitted.log_marginal, atol=1e-4)


def awkward_tables():
    rng = np.random.default_rng(0)
    noise, wide = rng.normal(size=1000), 10 ** rng.uniform(-3, 3, 1000)
    z = rng.normal(size=(24, 20))
    return {
        "equal rows": {"estimate": np.full(1000, 3.3), "se": 1},
        "a coded blank": {"estimate": np.append(noise, 1e9), "se": 1},
        "se far too small": {"estimate": 1e12 * noise, "se": 1},
        "three values": {"estimate": 5 * noise.round().clip(-1, 1), "se": 1},
        "six decades": {"estimate": wide * noise, "se": wide},
        "three rows to spare": {"estimate": z.sum(axis=1) + noise[:24], "se": 1, "covariates": z},
        "a fixed centre": {"estimate": noise + 5, "se": 1, "prior": sc.priors.Adaptive(toward=0)},
    }


@pytest.mark.parametrize("name", awkward_tables())
def test_awkward_tables_get_sane_answers(name):
    table = awkward_tables()[name]
    mean, low, high, *_ = found = answers(sc.shrink(**table))
    assert np.isfinite(found).all()
    assert np.all(low < high)
    assert np.all(np.abs(mean - table["estimate"]) < 5 * table["se"])


@pytest.mark.parametrize("seed", range(14, 20))
def test_a_component_that_underflows_adds_no_variance(seed):
    rng = np.random.default_rng(seed)
    x = rng.choice([-25, 25], 20) + rng.normal(size=20)
    assert sc.shrink(x, 1).posterior.std().max() < 1.5


def test_prob_best_matches_draws_in_a_long_table_with_no_signal():
    rng = np.random.default_rng(3)
    se = rng.lognormal(0, 0.4, 3000)
    posterior = sc.shrink(se * rng.normal(size=3000), se).posterior
    wins = np.bincount(posterior.rvs(3000, 0).argmax(axis=1), minlength=3000) / 3000
    assert_allclose(posterior.prob_best(), wins, atol=0.02)
