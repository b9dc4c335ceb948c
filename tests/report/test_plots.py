"""What is drawn is what the fit says."""

import io

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from report.example_fits import AWKWARD_NAMES, BUILDERS, awkward_fit, example, fit_of, noisy_table
from scipy import stats

import shrinkcast as sc
from shrinkcast.fit import sources
from shrinkcast.report.plots import KINDS

matplotlib.use("agg")


def plot(fit, kind, **options):
    return fit.plot(kind, ax=Figure().subplots(), **options)


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label() == label)
    return found.get_xydata().T


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize("name", BUILDERS)
def test_estimates_are_the_top_and_bottom_of_the_table(name):
    fit = example(name)
    table = fit.table(level=0.8).sort("shrunk", descending=True, nulls_last=True)
    table = table if len(table) <= 20 else table.head(10).vstack(table.tail(10))
    ax = plot(fit, "estimates", level=0.8)
    np.testing.assert_allclose(line(ax, "shrunk")[0], table["shrunk"])
    ends = [segment[:, 0] for segment in ax.collections[-1].get_segments() if segment.size]
    expected = table["shrunk_low", "shrunk_high"].drop_nulls().to_numpy()
    np.testing.assert_allclose(ends, expected, atol=1e-3 * np.ptp(expected))


@pytest.mark.parametrize("name", BUILDERS)
def test_every_plot_of_every_fit_has_the_typical_unit_in_range(name):
    typical = np.nanmedian(example(name).posterior.mean())
    for kind in ("funnel", "forecast", "distribution"):
        ax = plot(example(name), kind)
        low, high = ax.get_xlim()
        assert ax.lines or ax.texts  # a drawing, or the reason that there is none
        if kind != "forecast" and ax.lines:
            assert low < typical < high


def test_raw_intervals_and_names():
    ax = plot(example("eight"), "estimates", top=2)
    assert names(ax)[:3] == ["A", "G", "4 more"]
    first = ax.collections[0].get_segments()[0][:, 0]
    np.testing.assert_allclose(first, stats.norm(28, 15).interval(0.95))


def test_a_wild_row_is_pointed_to_and_does_not_crush_the_rest():
    for kind in ("estimates", "funnel", "distribution"):
        ax = plot(example("blank and wild rows"), kind)
        assert ax.get_xlim()[1] < 200
        assert any(line.get_marker() == ">" for line in ax.lines)


def test_the_forecast_is_the_predictive_density_beside_the_naive_one():
    ax = plot(example("eight"), "forecast", unit="C")
    y, density = line(ax, "forecast")
    np.testing.assert_allclose(
        density, example("eight").predictive.pdf(y[:, None])[:, 2], atol=1e-5
    )
    np.testing.assert_allclose(line(ax, "naive")[1], stats.norm.pdf(y, -3, 16 * 2**0.5), atol=1e-5)


def test_counts_get_exact_intervals_and_a_forecast_of_the_count():
    fit = sc.shrink_rates([9, 3, 5, 1], 20, trials_next=10)
    raw = plot(fit, "estimates").collections[0].get_segments()[0][:, 0]
    np.testing.assert_allclose(raw, stats.binomtest(9, 20).proportion_ci(), rtol=1e-6)
    ax, counts = plot(fit, "forecast"), np.arange(11)
    np.testing.assert_allclose(line(ax, "forecast")[0, ::2], counts - 0.5)
    chances = fit.predictive.pmf(counts[:, None])[:, 0]
    np.testing.assert_allclose(line(ax, "forecast")[1, ::2], chances, atol=1e-6)
    naive = stats.betabinom.pmf(counts, 10, 9.5, 11.5)
    np.testing.assert_allclose(line(ax, "naive")[1, ::2], naive, atol=1e-6)


def test_the_distribution_recovers_that_of_the_true_values():
    x, density = line(plot(example("more than a page lists"), "distribution"), "true values")
    np.testing.assert_allclose(density, stats.norm.pdf(x, 0, 1.5), atol=0.02)


def test_a_large_funnel_is_a_sample_with_the_extremes():
    fit = example("more than a page lists")
    raw = line(plot(fit, "funnel"), "raw")[0]
    assert 2000 <= raw.size <= 2020
    assert (raw.min(), raw.max()) == (fit.table()["lift"].min(), fit.table()["lift"].max())


@pytest.mark.parametrize("kind", KINDS)
def test_a_lazy_table_gives_the_same_plot_without_being_held_whole(kind, monkeypatch):
    monkeypatch.setattr(sources, "ROWS_A_CHUNK", 1700)
    monkeypatch.delattr(sources.LazySource, "whole")
    lazy = plot(fit_of(noisy_table(5000).lazy()), kind)
    eager = plot(example("more than a page lists"), kind)
    assert names(lazy) == names(eager)
    for ours, theirs in zip(lazy.lines, eager.lines, strict=True):
        np.testing.assert_allclose(ours.get_xydata(), theirs.get_xydata(), atol=1e-4)


def test_a_few_groups_get_a_panel_each_and_many_share_one():
    panels = example("two groups").plot("funnel")
    assert [ax.get_title("left") for ax in panels] == ["group: 0", "group: 1"]
    assert line(example("many groups").plot("funnel"), "raw")[0].size == 300
    assert line(example("many groups").plot("funnel", group=7), "raw")[0].size == 10
    pyplot.close("all")


def test_a_forest_has_the_studies_in_order_the_pooled_mean_and_a_new_study():
    fit = example("ratios")
    ax, table = plot(fit, "forest", level=0.9), fit.table(0.9)
    assert names(ax) == [*(f"row {k + 1}" for k in range(8)), "Pooled mean", "New study"]
    np.testing.assert_allclose(line(ax, "raw")[0], table["estimate"])
    np.testing.assert_allclose(line(ax, "shrunk")[0], table["shrunk"])
    pooled = fit.parameters(0.9)["low", "estimate", "high"].row(0)
    np.testing.assert_allclose(ax.patches[0].get_xy()[:3, 0], pooled)
    new = fit.predict().table(0.9)["shrunk_low", "shrunk_high"].row(0)
    np.testing.assert_allclose(ax.collections[-1].get_segments()[0][:, 0], new, rtol=1e-5)


def test_a_forest_has_each_groups_own_mean_and_none_with_covariates():
    fit = example("two groups")
    mean = fit.parameters().filter(group=1, term="mean")["estimate"].item()
    assert plot(fit, "forest", group=1).patches[0].get_xy()[1, 0] == pytest.approx(mean)
    assert not plot(fit_of(noisy_table(20, 3), covariates="group"), "forest").patches


def test_ratios_are_drawn_on_a_log_axis():
    fit = example("ratios")
    assert {plot(fit, kind).get_xscale() for kind in (*KINDS, "forest")} == {"log"}
    y, density = line(plot(fit, "forecast", unit=2), "naive")
    expected = stats.norm.pdf(np.log(y), -0.3, 0.8 * 2**0.5)
    np.testing.assert_allclose(density, expected, atol=1e-4)


def test_a_censored_count_has_an_interval_and_no_dot():
    ax = plot(example("ranges"), "estimates")
    assert np.isnan(line(ax, "raw")[0]).sum() == 3
    assert all(np.ptp(segment[:, 0]) > 0 for segment in ax.collections[0].get_segments())


def test_a_unit_without_a_name_is_chosen_by_position():
    assert "row 3" in plot(example("tiny numbers"), "forecast", unit=2).get_title("left")


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("kind", KINDS)
def test_users_text_is_never_mathematics(kind):
    # Each of these names is malformed as mathtext, so parsing one would raise.
    options = {"unit": "$x_$"} if kind == "forecast" else {}
    ax = plot(awkward_fit(), kind, group="<s>$h_$", **options)
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert "$a_$&lt;b&gt;" in svg.getvalue()
    assert "&lt;s&gt;$h_$" in svg.getvalue()
    if kind == "estimates":
        assert {name for name in AWKWARD_NAMES if len(name) < 24} < set(names(ax))


@pytest.mark.parametrize(
    ("fit", "options", "words"),
    [
        ("eight", {"kind": "violin"}, "kind must be one of"),
        ("many groups", {"kind": "forest"}, "one group="),
        ("unseen units", {"kind": "forest"}, "not for new rows"),
        ("more than a page lists", {"kind": "forest"}, "room for 200"),
        ("eight", {"level": 95}, "level must be between"),
        ("eight", {"top": 0}, "top must be"),
        ("eight", {"ax": "left"}, "ax must be"),
        ("eight", {"unit": "A"}, "unit is for"),
        ("eight", {"group": 1}, "made with by"),
        ("eight", {"kind": "forecast", "unit": "Z"}, "no unit 'Z'"),
        ("eight", {"kind": "forecast", "unit": ["A", "B"]}, "no unit"),
        ("one row", {"kind": "forecast", "unit": "A"}, "position from 0"),
        ("two groups", {"group": "0"}, "The groups are 0, 1"),
    ],
)
def test_bad_options_are_named(fit, options, words):
    with pytest.raises(sc.InputError, match=words):
        example(fit).plot(**options)


def test_the_names_of_count_columns_are_never_mathematics():
    table = pl.DataFrame({"$k_$": [9, 3, 5, 1], "$n_$": 20})
    for kind in KINDS:
        ax = plot(sc.shrink_rates("$k_$", "$n_$", data=table), kind)
        ax.figure.draw_without_rendering()
        assert "$k_$" in ax.get_xlabel()


def test_a_name_in_two_groups_is_not_guessed():
    with pytest.raises(sc.InputError, match="give its group"):
        awkward_fit().plot("forecast", unit="_hidden")
