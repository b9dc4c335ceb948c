import numpy as np
import pytest
from matplotlib.figure import Figure

import shrinkcast as sc


@pytest.fixture(scope="module")
def result():
    first, later = np.random.default_rng(0).normal(size=(2, 300))
    lone_category = {"<script>x</script>": ["a"] + ["b"] * 299}
    return sc.backtest(first, 1, later, covariates=lone_category)


def test_the_summary_gives_the_verdict_and_fits_a_terminal(result):
    summary = repr(result).partition("Note:")[0]
    assert "naive forecast: a better log score" in summary
    assert f"{result.scores['log_score'].minus_naive:+.3f} ±" in summary
    assert max(len(line) for line in summary.splitlines() if "±" in line) <= 80


def test_tiny_errors_fit_a_terminal_too():
    first, later = np.random.default_rng(1).normal(0, 0.003, size=(2, 300))
    lines = repr(sc.backtest(first, 0.002, later)).splitlines()
    assert max(len(line) for line in lines if "±" in line) <= 80


def test_a_loss_is_called_one():
    first, later = np.random.default_rng(0).normal(10, 1, size=(2, 30))
    finding = sc.backtest(first, 1, later, prior=sc.priors.Normal(0, 1)).findings()[1]
    assert "a worse log score" in finding
    assert "more squared error" in finding


def test_the_plot_draws_each_gap_on_the_given_axes(result):
    ax = Figure().subplots()
    assert result.plot(ax) is ax
    lines = {line.get_label(): line.get_xydata() for line in ax.lines}
    for method, label in result.labels.items():
        level, gap = lines[label].T
        inside = result.calibration.filter(method=method)["inside"]
        np.testing.assert_allclose(level + gap / 100, inside, atol=1e-12)


def test_names_stay_text_in_the_notebook_and_the_page(result, tmp_path):
    result.report(tmp_path / "page.html")
    for html in (result._repr_html_(), (tmp_path / "page.html").read_text(encoding="utf-8")):
        assert "&lt;script&gt;x" in html
        assert "<script>x" not in html
        assert "joint log score" in html
