import numpy as np
import polars as pl
import pytest

import shrinkcast as sc


@pytest.fixture
def pupils():
    random = np.random.default_rng(0)
    school = random.integers(40, size=400)
    columns = {
        "school": (school % 20).astype(str),
        "region": np.where(school < 20, "north", "south"),
        "size": school % 7,
        "score": random.normal(school % 5, 2),
        "later": random.random(400) < 0.5,
    }
    extra = [("only first", "north", 1, 2.0, False), ("only later", "north", 1, 2.0, True)]
    extra += [("blank later", "south", 2, 1.0, False), ("blank later", "south", 2, None, True)]
    return pl.concat([pl.DataFrame(columns), pl.DataFrame(extra, list(columns), orient="row")])


def test_it_is_a_fit_to_the_first_rows_scored_on_the_later_means(pupils):
    options = {"by": "region", "covariates": "size"}
    result = sc.backtest_means("score", "school", "later", data=pupils, **options)

    keys = ["school", "region"]
    later = pupils.filter("later").drop_nulls().group_by(keys)
    later = later.agg(y=pl.mean("score"), n_next=pl.len())
    first = pupils.filter(~pl.col("later")).join(later, keys, "left")
    fit = sc.shrink_means("score", "school", "n_next", data=first, **options)
    table = fit.table().join(later, keys, "left", maintain_order="left")
    y = table["y"].to_numpy()
    assert result.units == table["y"].count()
    assert result.scores["log_score"].shrinkcast == pytest.approx(
        np.nanmean(fit.predictive.logpdf(y))
    )
    assert result.scores["squared_error"].naive == pytest.approx(
        ((table["mean"] - table["y"]) ** 2).mean()
    )
    assert any("only later rows" in note for note in result.notes)


@pytest.mark.parametrize(
    ("period", "later_is", "cause"),
    [
        ([0, 1, None, 1], None, "later is blank in row 3"),
        ([0, 1, 2, 1], None, "nor 1 or 0 in row 3"),
        ([1, 1, 1, 1], None, "every row"),
        (list("abab"), "c", "no row"),
    ],
)
def test_periods_must_be_clear(period, later_is, cause):
    with pytest.raises(sc.InputError, match=cause):
        sc.backtest_means([1, 2, 3, 4], list("aabb"), period, later_is=later_is)


def test_a_bad_cell_is_named_by_its_row_in_the_whole_table():
    with pytest.raises(sc.InputError, match="unit is blank in row 4"):
        sc.backtest_means([1, 2, 3, 4], ["a", "a", "b", None], [1, 1, 0, 0])
