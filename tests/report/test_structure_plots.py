"""Plots and pages of fits with levels, periods or metrics."""

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import shrinkcast as sc
from shrinkcast.errors import InputError

NAME = "<b>$a$</b>"


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def table():
    """The first period is far the highest, and the rows are in no order."""
    generator = np.random.default_rng(1)
    unit, year = np.tile(np.arange(12), 4), np.repeat([2020, 2021, 2022, 2023], 12)
    return pl.DataFrame(
        {
            "shop": [NAME if k == 11 else f"shop {k}" for k in unit],
            "year": year,
            "region": [f"region {k // 3}" for k in unit],
            "sales": unit + 20 * (year == 2020) + generator.normal(0, 0.3, 48),
        }
    ).sample(fraction=1, shuffle=True, seed=0)


@pytest.fixture(scope="module")
def fit(table):
    return sc.shrink("sales", 0.3, data=table, unit="shop", period="year", levels="region")


def drawn(ax, label):
    return next(line.get_ydata() for line in ax.lines if line.get_label() == label)


def test_history_shows_the_units_own_rows_and_its_forecast(fit):
    own = fit.table().filter(shop="shop 3").sort("year")
    for steps, shown in ((1, fit), (3, fit.forecast(steps=3))):
        ax = shown.plot("history", unit="shop 3")
        coming = fit.forecast(steps=steps).table().filter(shop="shop 3")
        assert np.allclose(drawn(ax, "raw"), own["sales"])
        assert np.allclose(drawn(ax, "shrunk"), own["shrunk"])
        assert np.allclose(drawn(ax, "forecast"), coming["shrunk"])
        assert str(2023 + steps) in [tick.get_text() for tick in ax.get_xticklabels()]


def test_history_defaults_to_the_highest_and_lowest(fit):
    titles = [ax.get_title("left") for ax in fit.plot("history")]
    assert titles == [NAME, "shop 10", "shop 1", "shop 0"]
    assert len(fit.plot("history", unit=["shop 1", "shop 2"])) == 2


def test_the_other_plots_are_of_the_latest_period(fit):
    ax = fit.plot()
    assert ax.get_title("left").endswith("2023") and ax.get_xlim()[1] < 15
    assert fit.plot("forecast", unit="shop 3").get_title("left") == "Forecast for 2024: shop 3"


def test_effects_are_cut_down_to_their_ends():
    generator, label = np.random.default_rng(2), np.arange(600) // 3
    fit = sc.shrink(generator.normal(label / 50, 1), 1, levels={"school": label})
    ax, effects = fit.plot("effects", top=3), fit.effects().sort("effect", descending=True)
    names = [tick.get_text() for tick in ax.get_yticklabels()]
    ordered = effects["school"].cast(pl.String).to_list()
    assert names == [*ordered[:3], "194 more", *ordered[-3:]]
    assert np.allclose(ax.lines[-1].get_xdata()[:3], effects["effect"][:3])


def test_the_page_gives_the_coming_periods_forecast(fit, tmp_path):
    own = fit.forecast().table().filter(shop=NAME).row(0, named=True)
    for shown in (fit.forecast(), fit):
        shown.report(tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text("utf-8")
        assert "Forecast for 2024 (95%)" in page and NAME not in page
        assert (
            page.count("numbers over the periods") == 2 and page.count("effects of one level") == 1
        )
    assert f"{own['next_low']:.2f} to {own['next_high']:.2f}".replace("-", "−") in page


def test_metrics_are_never_ranked_together():
    unit, metric = np.tile(np.arange(10), 7), np.repeat(np.arange(7), 10)
    values = np.random.default_rng(3).normal(unit + 100 * metric)
    fit = sc.shrink(values, 1, unit=unit, metric=metric, error_correlation=0)
    assert len(fit.plot()) == 7
    assert fit._repr_html_().count("<tr>") == 1 + 2 * 7


def test_names_that_repeat_are_given_their_levels(table):
    fit = sc.shrink("sales", 0.3, data=table, unit="shop", levels="year")
    assert fit.plot().get_yticklabels()[0].get_text() == f"{NAME}, 2020"


def test_requests_that_cannot_be_drawn_are_refused(fit):
    flat = sc.shrink([1, 2, 3, 4, 5], 1)
    for shown, kind, options, words in (
        (flat, "history", {}, "unit and period"),
        (fit, "forest", {}, "without periods"),
        (flat, "effects", {}, "with levels"),
        (fit, "effects", {"level": "region"}, "name='region'"),
        (fit, "effects", {"name": "shop"}, "no level 'shop'"),
        (fit, "history", {"unit": "nobody"}, "no unit 'nobody'"),
        (fit, "history", {"unit": [NAME, "shop 1"], "ax": Figure().subplots()}, "2 panels"),
    ):
        with pytest.raises(InputError, match=words):
            shown.plot(kind, **options)
