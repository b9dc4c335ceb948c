"""A loaded prior answers as its fit does, and every stored file still opens."""

import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from saved.saved_cases import CASES, FILES, NEW_SALES, SALES, answers, results

import shrinkcast as sc
from shrinkcast.saved.document import VERSION


def reloaded(fit, folder):
    fit.save(folder / "prior.json")
    return sc.load(folder / "prior.json")


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_prior_predicts_as_its_fit_does(name, tmp_path):
    fit = CASES[name][0]()
    saved = reloaded(fit, tmp_path)
    assert_frame_equal(saved.parameters(0.9), fit.parameters(0.9))
    for own, expected in zip(results(saved, name), results(fit, name), strict=True):
        assert_frame_equal(own.table(), expected.table(), rel_tol=1e-9, abs_tol=0)
        assert_allclose(own.predictive.rvs(3, 0), expected.predictive.rvs(3, 0), rtol=1e-9)
        assert repr(own).splitlines()[0] == repr(expected).splitlines()[0]
    saved.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "prior.json").read_bytes()


@pytest.mark.parametrize("path", sorted(FILES.glob("*/*.json")), ids=lambda path: path.stem)
def test_a_stored_file_still_gives_its_answers(path):
    expected = json.loads(path.with_suffix(".answers").read_text())
    assert_allclose(answers(sc.load(path), path.stem), expected, rtol=1e-4, atol=1e-6)


def test_each_kind_has_a_stored_file_in_todays_format():
    assert {path.stem for path in (FILES / str(VERSION)).glob("*.json")} == set(CASES)


@pytest.mark.parametrize("name", ["levels", "periods", "metrics_in_periods", "rates_in_periods"])
def test_what_was_learned_stands_in_for_the_table(name, monkeypatch):
    """The other way adds the new rows to the fitted table, and solves that again."""
    fit = CASES[name][0]()
    learned = [own.posterior for own in results(fit, name)]
    moments = [(own.mean(), own.std(), own.combine(1).std()) for own in learned]
    monkeypatch.setattr("shrinkcast.model.structure.learned.follows_the_table", lambda *_: False)
    for (mean, sd, total), whole in zip(moments, results(fit, name), strict=True):
        assert np.abs((mean - whole.posterior.mean()) / sd).max() < 0.2
        assert_allclose(sd, whole.posterior.std(), rtol=0.05)
        assert_allclose(total, whole.posterior.combine(1).std(), rtol=0.1)


@pytest.mark.parametrize("rows", [6, 300, 30_000])
def test_a_flat_file_is_small_and_holds_no_row(rows, tmp_path):
    rng = np.random.default_rng(rows)
    x, names = rng.normal(50, 3, rows).round(4), [f"unit {k}" for k in range(rows)]
    sc.shrink(x, rng.lognormal(size=rows), unit=names).save(tmp_path / "prior.json")
    numbers, text = set(), (tmp_path / "prior.json").read_text()
    json.loads(text, parse_float=lambda number: numbers.add(float(number)))
    assert len(text) < 200_000 and "unit 3" not in text and not numbers & set(x)


def test_a_file_with_levels_grows_with_their_labels_and_not_with_the_rows(tmp_path):
    rng, sizes = np.random.default_rng(0), []
    for rows in (200, 4000):
        town, names = np.arange(rows) % 10, [f"shop {k}" for k in range(rows)]
        x = rng.normal(size=10)[town] + rng.normal(size=rows)
        sc.shrink(x, 0.8, unit=names, levels={"town": town, "name": names}).save(tmp_path / "p")
        document = json.loads((tmp_path / "p").read_text())
        sizes.append(len(json.dumps([document["input"], document["model"]["shared_effects"]])))
        assert document["latest_rows"] is None and "shop 7" not in json.dumps(document)
    assert sizes[1] < 1.1 * sizes[0]


def test_the_file_lists_each_effect_beside_its_label(tmp_path):
    fit = sc.shrink("x", "se", data=SALES, levels="shop", by="region")
    fit.save(tmp_path / "prior.json")
    (shops,) = json.loads((tmp_path / "prior.json").read_text("utf-8"))["effects"]
    assert (shops["level"], shops["columns"][:2]) == ("shop", ["group", "label"])
    assert list(map(tuple, shops["rows"])) == fit.effects()[:, :5].rows()


def test_a_group_of_one_row_does_not_keep_its_estimate(tmp_path):
    sc.shrink([1, 2, 3, 5, 8, 4321.5], 1, by=list("aaaaab")).save(tmp_path / "prior.json")
    assert "[4321." not in (tmp_path / "prior.json").read_text()


def test_a_prior_that_holds_code_is_saved_without_it(tmp_path):
    class Mine(sc.priors.Harmonic):
        pass

    fit = sc.shrink(SALES["x"], SALES["se"], prior=Mine())
    assert (
        reloaded(fit, tmp_path).predict(1, 1).posterior.mean() == fit.predict(1, 1).posterior.mean()
    )


@pytest.mark.parametrize(
    "labels",
    [
        (1, 2),
        (0.5, None),
        (True, False),
        (date(2024, 1, 1), date(2025, 1, 1)),
        (pd.Timestamp("2024-01-01", tz="Asia/Tokyo"), datetime(2024, 1, 1, 12)),
        (Decimal("1.10"), b"raw"),
        ('"a"\n\\', "\ud800=é"),
    ],
)
def test_labels_of_any_kind_are_found_again(labels, tmp_path):
    by = np.array(labels, dtype=object)
    fit = sc.shrink(
        [0, 1, 0, 1, 0.5, 9, 8, 9, 8, 8.5], 1, by=by.repeat(5), prior=sc.priors.Harmonic()
    )
    own, expected = (
        each.predict(5, 1, by=by).posterior.mean() for each in (reloaded(fit, tmp_path), fit)
    )
    assert_allclose(own, expected, rtol=1e-9)
    assert own[0] < 5 < own[1]


def test_a_label_saved_as_a_number_is_found_as_text(tmp_path):
    saved = reloaded(sc.shrink("x", "se", data=SALES, levels="town"), tmp_path)
    as_text = NEW_SALES.with_columns(pl.col("town").cast(str))
    assert_allclose(*(saved.predict(data=new).posterior.mean() for new in (as_text, NEW_SALES)))


def test_periods_in_a_time_zone_keep_their_local_times(tmp_path):
    local = pl.col("month").cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo")
    fit = sc.shrink("x", "se", data=SALES.with_columns(local), unit="shop", period="month")
    coming = reloaded(fit, tmp_path).forecast().table()
    assert coming["month"][0] == datetime(2024, 5, 1)
    assert_allclose(coming["shrunk_sd"], fit.forecast().posterior.std(), rtol=1e-9)


def test_correlated_new_rows_with_levels_are_picked_as_by_the_fit(tmp_path):
    fit = sc.shrink("x", "se", data=SALES, levels="town", covariates="z")
    new = {"data": NEW_SALES, "cov": np.eye(len(NEW_SALES)) + 0.5}
    own, expected = (each.predict(**new) for each in (reloaded(fit, tmp_path), fit))
    for above in np.linspace(-3, 2, 11):
        assert own.select(above).tolist() == expected.select(above).tolist()


def test_a_period_that_the_prior_has_is_refused():
    with pytest.raises(sc.InputError, match=r"has in this period or a later one .*'shop 0'"):
        sc.load(FILES / "1" / "periods.json").predict(data=SALES)


def test_a_name_without_a_value_is_said_to_be_new():
    saved = sc.load(FILES / "1" / "estimates.json")
    assert "keeps its units only where there are periods" in saved.predict(unit=["row 0"]).notes[0]
    assert not saved.predict(data=NEW_SALES).notes


def test_a_misnamed_column_is_not_taken_for_blanks_in_silence():
    saved = sc.load(FILES / "1" / "estimates.json")
    assert "has no column 'x'" in saved.predict(data=NEW_SALES.rename({"x": "X"})).notes[-1]
    assert not saved.predict(se=1).notes


def test_a_forecast_names_the_groups_that_it_leaves_out(tmp_path):
    rows = SALES.filter((pl.col("region") == "north") | (pl.col("month") == date(2024, 4, 1)))
    fit = sc.shrink("x", "se", data=rows, unit="shop", period="month", by="region")
    coming = reloaded(fit, tmp_path).forecast()
    assert coming.table()["region"].unique().to_list() == ["north"]
    assert "keeps no units in group 'São Paulo'" in coming.notes[0]


def test_a_loaded_prior_streams():
    saved = sc.load(FILES / "1" / "covariates.json")
    assert_frame_equal(
        saved.predict(data=SALES.lazy()).table().collect(), saved.predict(data=SALES).table()
    )
