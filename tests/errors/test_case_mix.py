"""Covariates that vary within a unit, against least squares with a column for each unit."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import shrinkcast as sc
from shrinkcast.fit import sources

MIX = ["prior", "language"]


def simulate(seed, schools, size):
    """The better schools get the weaker pupils, so the raw means rank them backwards."""
    rng = np.random.default_rng(seed)
    truth, school = rng.normal(size=schools), np.repeat(np.arange(schools), size)
    prior, language = rng.normal(-truth[school]), rng.integers(3, size=school.size)
    score = truth[school] + 2 * prior + language**2 + rng.normal(size=school.size)
    columns = {"school": school, "score": score, "prior": prior, "funds": 1.0 * school % 5}
    pupils = pd.DataFrame(columns | {"language": np.array(list("xyz"))[language]})
    return pupils, truth + np.mean(2 * prior + language**2)


@pytest.fixture(scope="module")
def pupils():
    table = simulate(0, 20, 10)[0].sample(frac=0.9, random_state=0)
    return table.assign(region=np.where(table.school % 2, "north", "south"))


def means(data, covariates=MIX, **options):
    prior = sc.priors.Exchangeable()
    return sc.shrink_means(
        "score", "school", data=data, covariates=covariates, prior=prior, **options
    )


def test_it_is_least_squares_with_a_fixed_effect_for_each_unit(pupils):
    fit = means(pupils)
    table = fit.table()
    z = np.column_stack([pupils.prior, pupils.language == "y", pupils.language == "z"])
    design = np.hstack(
        [pupils.school.to_numpy()[:, None] == table.school.to_numpy(), z - z.mean(0)]
    )
    effects, (rss,), *_ = np.linalg.lstsq(design, pupils.score, rcond=None)
    se = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * rss / (len(pupils) - 23))
    assert list(table.columns[:5]) == ["school", "n", "mean", "adjusted_mean", "se"]
    np.testing.assert_allclose(table["mean"], pupils.groupby("school", sort=False).score.mean())
    np.testing.assert_allclose(table.adjusted_mean, effects[:20])
    # The variances are alike and so are pooled. Student's widening is the remaining 1%.
    np.testing.assert_allclose(table.se / se[:20], 1.007, atol=0.004)
    assert fit.notes[0].startswith("The values were adjusted for 'prior', 'language'")
    assert not any("could not be adjusted" in note for note in fit.notes)


def test_a_confounded_case_mix_does_not_bias_the_ranking():
    pupils, truth = simulate(1, 1500, 6)
    table = sc.shrink_means("score", "school", data=pupils, covariates=MIX).table()
    assert np.corrcoef(table["mean"], truth)[0, 1] < -0.5
    assert np.polyfit(table.shrunk, truth, 1)[0] == pytest.approx(1, abs=0.05)
    assert 0.93 < np.mean((table.shrunk_low < truth) & (truth < table.shrunk_high)) < 0.97


def test_covariates_of_whole_units_still_set_the_centre(pupils):
    rounded = pupils.assign(funds=pupils.funds * (1 + 1e-15 * (pupils.index % 2)))
    fit = means(rounded, ["funds", *MIX])
    given = {"covariates": "funds", "se_next": np.sqrt(fit.predictive.var() - fit.posterior.var())}
    direct = sc.shrink(
        "adjusted_mean", "se", data=fit.table(), prior=sc.priors.Exchangeable(), **given
    )
    np.testing.assert_allclose(fit.posterior.mean(), direct.posterior.mean())


def test_collinear_columns_and_their_scales_change_nothing(pupils):
    more = pupils.assign(
        twice=2e9 * pupils.prior, shifted=pupils.prior + 1e6, z=pupils.language == "z"
    )
    fit = means(more, ["twice", "shifted", "z", *MIX])
    np.testing.assert_allclose(fit.posterior.mean(), means(pupils).posterior.mean(), atol=1e-6)
    assert fit.notes[1:] == means(pupils).notes[1:]


def test_a_category_that_is_one_units_own_is_noted(pupils):
    fit = means(pupils.assign(language=pupils.language.where(pupils.school > 0, "w")))
    assert np.isfinite(fit.posterior.std()).all()
    assert "could not be adjusted" in fit.notes[1]


def test_a_covariate_that_hardly_varies_within_units_is_noted(pupils):
    assert not any("poorly known" in note for note in means(pupils).notes)
    typo = pupils.assign(funds=pupils.funds + (pupils.index == pupils.index[0]))
    assert "poorly known" in means(typo, ["funds", *MIX]).notes[1]


@pytest.mark.parametrize("kind", ["pandas", "lazy", "dask"])
def test_each_group_has_its_own_slopes_in_every_kind_of_table(pupils, kind, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 25)
    pupils = pupils.sort_values("language")  # so that no chunk shows it varying
    data = {"pandas": pupils, "lazy": pl.from_pandas(pupils).lazy()}.get(kind)
    data = dd.from_pandas(pupils, 4, sort=False) if data is None else data
    fit, north = means(data, by="region"), means(pupils[pupils.region == "north"]).posterior
    rows = pupils.school.unique() % 2 == 1
    np.testing.assert_allclose(fit.posterior.mean()[rows], north.mean(), atol=1e-5)
    np.testing.assert_allclose(fit.posterior.std()[rows], north.std(), atol=1e-5)


def test_predict_adjusts_new_observations_in_the_same_way(pupils):
    fit = means(pupils, ["funds", *MIX], by="region")
    renamed = fit.predict(data=pupils.assign(school=pupils.school + 100)).table()
    known = fit.predict(data=pupils.drop(columns=["funds", "region"])).table()
    for table in (renamed, known):
        np.testing.assert_allclose(table.adjusted_mean, fit.table().adjusted_mean)
        np.testing.assert_allclose(table.se, fit.table().se, rtol=0.1)
    blank = fit.predict(unit=fit.table().school.to_numpy()).posterior
    np.testing.assert_allclose(blank.mean(), fit.posterior.mean(), atol=1e-5)
    with pytest.raises(sc.InputError, match="adjusts each value for 'prior', 'language'"):
        fit.predict(data=pupils.drop(columns="prior"))
    with pytest.raises(sc.InputError, match=r"funds.* varies within unit"):
        fit.predict(data=pupils.assign(funds=pupils.prior))


def test_predict_takes_arrays(pupils):
    z = pupils[["funds", "prior"]].to_numpy()
    fit = sc.shrink_means(pupils.score.to_numpy(), pupils.school.to_numpy(), covariates=z)
    table = fit.predict([1, 3], ["p", "q"], covariates=[[2, 0], [2, 1]]).table()
    assert table["adjusted_mean"].diff()[1] == pytest.approx(0, abs=0.4)


@pytest.mark.parametrize("later", [{"period": "year"}, {"later": "year", "later_is": 2}])
def test_a_backtest_adjusts_the_later_values(later):
    pupils = simulate(2, 100, 18)[0]
    pupils["year"] = pupils.index % 3
    shift = 5 * (pupils.year == 2)
    harder = pupils.assign(prior=pupils.prior - shift / 10, score=pupils.score - shift / 5)
    for table in (pupils, harder):
        result = sc.backtest_means("score", "school", data=table, covariates=MIX, **later)
        assert result.scores["squared_error"].shrinkcast < 0.35
        assert result.scores["coverage"].shrinkcast > 0.9
    if "period" in later:
        assert len(result.fit.forecast(n_next=5).table()) == 100
