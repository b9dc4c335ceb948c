"""`predict` for units that were in the fit, and for no rows at all."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import shrinkcast as sc
from shrinkcast.fit import sources

P = 240
OWN = 1e-6
"""How far a known unit's results may be from those in the fit, in posterior sds."""
REFIT = 0.2
"""How far an updated unit's results may be from a fit to the pooled values, in the same units."""
COLUMNS = ["shrunk", "shrunk_sd", "shrunk_low", "shrunk_high", "next_sd"]


@pytest.fixture(scope="module")
def units():
    """Two regions that use the same names, but for one unit of each."""
    rng = np.random.default_rng(0)
    z, north = rng.normal(size=P), np.arange(P) < P // 2
    truth = 3 * north + z + rng.normal(size=P)
    names = [f"u{k % (P // 2)}" for k in range(P)]
    names[0], names[-1] = "only north", "only south"
    return pl.DataFrame(
        {
            "name": names,
            "region": np.where(north, "north", "south"),
            "z": z,
            "x": rng.normal(truth),
            "se": 1.0,
            "hits": rng.binomial(80, 1 / (1 + np.exp(1 - truth / 3))),
            "n": 80,
        }
    )


def observed(units):
    rows = pl.concat([units] * 6).drop("n", "se")
    return rows.with_columns(pl.col("x") + np.random.default_rng(1).normal(0, 2, len(rows)))


FITS = {
    "shrink": lambda data, **more: sc.shrink("x", "se", data=data, unit="name", **more),
    "rates": lambda data, **more: sc.shrink_rates("hits", "n", data=data, unit="name", **more),
    "counts": lambda data, **more: sc.shrink_counts("hits", "n", data=data, unit="name", **more),
    "means": lambda data, **more: sc.shrink_means("x", "name", data=data, **more),
}
HOLDERS = {
    "memory": lambda data: data,
    "lazy": lambda data: data.lazy(),
    "dask": lambda data: dd.from_pandas(data.to_pandas(), npartitions=2),
}


def fit_of(kind, units, hold=HOLDERS["memory"], **more):
    return FITS[kind](hold(observed(units) if kind == "means" else units), **more)


def table_of(fit):
    table = fit.table()
    return pl.from_pandas(table.compute()) if hasattr(table, "compute") else table.lazy().collect()


def assert_close(table, expected, tolerance):
    for name in COLUMNS:
        assert_allclose((table[name] - expected[name]) / expected["shrunk_sd"], 0, atol=tolerance)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("kind", FITS)
def test_known_units_get_their_own_posterior(units, kind, holder, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 130)
    fit = fit_of(kind, units, HOLDERS[holder], by="region", covariates="z")
    table, chosen = table_of(fit), [200, 3, 123, 80]
    asked = HOLDERS[holder](units[chosen].select("name", "region"))
    assert_close(table_of(fit.predict(data=asked)), table[chosen], OWN)
    by_name_alone = fit.predict(unit=["only south", "only north"])
    assert_close(table_of(by_name_alone), table[[P - 1, 0]], OWN)
    assert "2 rows named a unit of the fit" in by_name_alone.notes[0]


@pytest.mark.parametrize("kind", ["shrink", "rates", "counts"])
def test_a_new_value_is_added_to_the_old(units, kind):
    north = units[: P // 2]
    new = pl.DataFrame({"name": ["u5", "other"], "x": 4.0, "se": 1.0, "hits": 45, "n": 80})
    fit = fit_of(kind, north)
    predicted = fit.predict(data=new)
    is_it = pl.col("name") == "u5"
    pooled = {"x": (pl.col("x") + 4) / 2, "se": 0.5**0.5, "hits": pl.col("hits") + 45, "n": 160}
    changed = {name: pl.when(is_it).then(cell).otherwise(name) for name, cell in pooled.items()}
    following = {"shrink": {"se_next": 1.0}, "rates": {"trials_next": 80}}
    refit = fit_of(
        kind, north.with_columns(**changed), **following.get(kind, {"exposure_next": 80})
    )
    assert_close(predicted.table()[0], refit.table()[5], REFIT)
    assert_close(predicted.table()[1], fit.predict(data=new[1].drop("name")).table(), 0.01)
    assert "1 row had a name that the fit does not have" in predicted.notes[1]


def test_the_update_is_exact_under_a_fixed_normal_prior():
    fit = sc.shrink([3.0, -1.0], [1, 2], unit=["a", "b"], prior=sc.priors.Normal(0, 1))
    posterior = fit.predict([6.0, 6.0, None], 1, unit=["a", "c", "b"]).posterior
    assert_allclose(posterior.mean(), [3, 3, -1 / 5])
    assert_allclose(posterior.var(), [1 / 3, 1 / 2, 4 / 5])


def test_new_observations_are_as_noisy_as_the_units_old_ones():
    rng = np.random.default_rng(2)
    name = np.repeat(np.arange(60), 40)
    value = rng.normal(rng.normal(0, 3, 60)[name], np.where(name == 0, 10, 1))
    fit = sc.shrink_means(value, name)
    refit = sc.shrink_means([*value, 12.0], [*name, 0], n_next=1)
    assert_close(fit.predict([12.0], [0]).table(), refit.table()[0], REFIT)
    later = fit.predict(unit=[0], n_next=4)
    noise = later.predictive.var() - later.posterior.var()
    assert_allclose(noise, fit.table()["se"][0] ** 2 * 40 / 4)


@pytest.mark.parametrize("covariate", ["z", "region"])
@pytest.mark.parametrize("kind", FITS)
def test_only_a_known_unit_may_have_a_blank_covariate(units, kind, covariate):
    named = units.with_columns(name=pl.col("name") + pl.col("region"))
    fit = fit_of(kind, named, covariates=covariate)
    new = named[[5, 6]].with_columns(name=pl.Series([named["name"][5], "other"]))
    known_blank, other_blank = (
        new.with_columns(pl.when(pl.col("name") != name).then(covariate)) for name in new["name"]
    )
    predicted = fit.predict(data=known_blank)
    assert_close(predicted.table(), fit.predict(data=new).table(), OWN)
    assert not any("other covariates" in note for note in predicted.notes)
    with pytest.raises(sc.InputError, match=r"is blank.* in row 2"):
        fit.predict(data=other_blank)


def test_n_next_sets_the_forecast_of_an_unseen_unit():
    name = np.repeat(np.arange(60), 40)
    rng = np.random.default_rng(0)
    fit = sc.shrink_means(rng.normal(rng.normal(size=60)[name], 3), name)
    for unseen in (fit.predict(n_next=4), fit.predict(unit=["other"], n_next=4)):
        assert_allclose(unseen.predictive.var() - unseen.posterior.var(), 9 / 4, rtol=0.1)


def test_known_units_with_correlated_errors_are_updated_exactly():
    x, cov = np.array([3.0, -1, 0.5, 2]), 0.5 + np.diag([0.5, 1, 1.5, 2])
    fit = sc.shrink(x, cov=cov, unit=list("abcd"), prior=sc.priors.Normal(0, 2))
    joint = np.linalg.inv(np.linalg.inv(cov) + np.eye(4) / 4)
    mean, variance = joint @ np.linalg.solve(cov, x), np.diag(joint)
    known = fit.predict(unit=["c", "a"]).posterior
    assert_allclose([known.mean(), known.var()], [mean[[2, 0]], variance[[2, 0]]])
    updated, gain = (
        fit.predict([5.0, 5.0], 1, unit=["b", "new"]).posterior,
        1 / (1 + 1 / variance[1]),
    )
    assert_allclose(updated.mean(), [mean[1] + gain * (5 - mean[1]), 4])
    assert_allclose(updated.var(), [gain, 0.8])


def test_known_units_with_correlated_errors_keep_the_default_posterior():
    x = np.random.default_rng(0).normal(0, 2, 12)
    fit = sc.shrink(x, cov=0.3 + np.eye(12), unit=np.arange(12))
    assert_close(fit.predict(unit=[9, 2]).table(), fit.table()[[9, 2]], 1e-3)


def test_a_forecast_is_for_the_new_size_or_else_the_fitted_one(units):
    fit = sc.shrink("x", "se", se_next=3, data=units[:100], unit="name")
    later = fit.predict([None, 1, 1], [None, 2, 2], se_next=[None, None, 5], unit="u5")
    assert_allclose(later.predictive.var() - later.posterior.var(), [9, 4, 25])
    rates = sc.shrink_rates("hits", "n", 500, data=units[:100], unit="name")
    later = rates.predict([None, 1], [None, 20], unit=["u5", "u6"])
    assert_allclose(later.predictive.mean() / later.posterior.mean(), [500, 20])


def test_a_name_must_settle_which_unit_is_meant(units):
    with pytest.raises(sc.InputError, match=r"is ambiguous \('u5'\) in row 2"):
        fit_of("shrink", units).predict(unit=["only north", "u5"])
    for kind in ("shrink", "means"):
        fit = fit_of(kind, units, by="region")
        with pytest.raises(sc.InputError, match=r"in several groups of the fit \('u5'\)"):
            fit.predict(unit=["u5"])
        with pytest.raises(sc.InputError, match=r"not in the fit \('other'\).*`by`"):
            fit.predict(unit=["other"])
        elsewhere = fit.predict(unit="only north", by="south").posterior.mean()
        assert_allclose(elsewhere, fit.predict().posterior.mean()[1])


def test_covariates_are_needed_only_by_new_units_with_values(units):
    fit = fit_of("shrink", units[:100], covariates="z")
    with pytest.raises(sc.InputError, match=r"1 covariate; got 0.*row 2"):
        fit.predict([1, 1], 1, unit=["u5", "other"])
    changed = fit.predict(unit=["u5"], covariates=[9.0])
    assert_allclose(changed.posterior.mean(), fit.predict(unit="u5").posterior.mean())
    assert "Those of the fit were used" in changed.notes[-1]


@pytest.mark.parametrize("kind", FITS)
def test_a_bare_call_gives_an_average_unit_of_each_group(units, kind):
    units = units.with_columns(year=2024)
    fit = fit_of(kind, units, by=["region", "year"], covariates="z")
    table = fit.predict().table()
    assert table["region", "year"].rows() == [("north", 2024), ("south", 2024)]
    average = units.group_by("region", "year", maintain_order=True).agg(pl.col("z").mean())
    assert_close(table, fit.predict(data=average.with_columns(name=pl.lit("?"))).table(), 1e-6)


OTHER_FITS = {
    "df": lambda d: sc.shrink(d["x"], 1, df=8),
    "pooled_df": lambda d: sc.shrink(d["x"], 1, pooled_df=8),
    "cov": lambda d: sc.shrink(d["x"], cov=0.9 * np.eye(len(d)) + 0.1, covariates=d["z"]),
    "trend": lambda d: sc.shrink(d["x"], 1 + d["z"].abs(), precision_trend=True),
    "categories": lambda d: sc.shrink("x", "se", data=d, covariates="region"),
    "stabilize": lambda d: sc.shrink_rates(d["hits"], 80, stabilize=True),
    "means": lambda d: sc.shrink_means(d["x"], np.arange(len(d)) // 3),
}


@pytest.mark.parametrize("kind", OTHER_FITS)
def test_a_bare_call_works_for_every_kind_of_fit(units, kind):
    fit = OTHER_FITS[kind](units)
    unseen, shrunk = fit.predict(), fit.posterior.mean()
    (row,) = unseen.table().select(COLUMNS).rows()
    assert np.isfinite(row).all()
    assert abs(row[0] - shrunk.mean()) < 0.3 * shrunk.std()
    assert "name" not in repr(unseen)


def test_blank_results_are_explained(units):
    three = sc.shrink([1.0, 2.0, 3.0], 1).predict()
    assert np.isfinite(three.posterior.ppf(0.5)).all() or "Nothing was shrunk" in three.notes[0]
    data = units[: P // 2 + 2].with_columns(pl.when(region="north").then("hits"))
    for kind in ("shrink", "rates", "means"):
        unseen = fit_of(kind, data, by="region").predict()
        assert unseen.table()["shrunk_low"].is_null().to_list() == [False, True]
        assert "Nothing was shrunk in group 'south'" in unseen.notes[0]
    assert fit_of("shrink", data, by="region").predict(by="north").notes == []
    assert "flat prior" in sc.shrink(units["x"], 1, prior=sc.priors.Uniform()).predict().notes[0]
    for size in (4, 5, 6):
        unseen = sc.shrink(units["x"][:size], 1, prior=sc.priors.Exchangeable()).predict()
        assert np.isfinite(unseen.posterior.std()[0]) != bool(unseen.notes)


def test_known_units_can_be_reported(units, tmp_path):
    predicted = fit_of("shrink", units, by="region").predict(unit=["only south", "only north"])
    predicted.report(tmp_path / "page.html")
    assert ": north" in (tmp_path / "page.html").read_text("utf-8")


def test_one_new_row_is_not_said_to_be_in_all_the_groups():
    fit = sc.shrink(np.arange(10.0), 1, by=list("ab") * 5, prior=sc.priors.Harmonic())
    assert repr(fit.predict(1, 1, by="a")).startswith("1 unit, ")


@pytest.mark.parametrize("rows", [12, 3000])
def test_leaving_out_light_nodes_hardly_moves_a_new_row(rows, monkeypatch):
    rng = np.random.default_rng(4)
    se, z = rng.lognormal(0, 0.5, rows), rng.normal(size=rows)
    fit = sc.shrink(
        50 + 9 * z + rng.standard_t(3, rows) + se * rng.normal(size=rows), se, covariates=z
    )
    x, se = np.meshgrid(59 + np.sinh(np.linspace(-6, 6, 101)), [0.01, 1, 2.9, 30])

    def answers():
        posterior = fit.predict(x.ravel(), se.ravel(), covariates=np.ones(x.size)).posterior
        return np.array([posterior.std(), posterior.mean(), *posterior.interval()])

    fewer = answers()
    monkeypatch.setattr("shrinkcast.model.new_units.LIGHT", 0)
    assert 0 < np.max(np.abs(fewer - answers()) / fewer[0]) < 1e-4
