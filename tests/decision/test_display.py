"""Text, notebook and plotted forms of a solution. Users' names stay text in each."""

import io

import numpy as np
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure

from shrinkcast import decision

NAMES = ["<b>$x^$", "a\x1b[31m"]
SCREENING = decision.Problem(
    [[0.9, 0.1], [0.2, 0.8]], [[0, 1], [4, 0]], states=NAMES, outcomes=NAMES, actions=NAMES
)


@pytest.fixture
def ax():
    return Figure().subplots()


def drawn_text(ax):
    page = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(page, format="svg")
    return page.getvalue()


def test_text_and_html_escape_names():
    solution = SCREENING.minimax()
    assert "Minimax risk: 0.470588" in repr(solution)
    assert "<b>$x^$ (58.82%) or a\\x1b[31m (41.18%)" in repr(solution)
    assert "&lt;b&gt;" in solution._repr_html_()
    assert "<b>" not in solution._repr_html_()


def test_a_large_solution_is_displayed_briefly():
    solution = decision.binomial_estimation(60).minimax()
    assert "49 more" in repr(solution)
    assert len(solution._repr_html_()) < 4000


def test_risk_curves_show_each_rule(ax):
    solution = decision.binomial_estimation(4).minimax()
    assert solution.plot_risk({"_x/n $": np.arange(5) / 4}, ax=ax) is ax
    theta, risk = ax.lines[1].get_data()
    assert risk == pytest.approx(theta * (1 - theta) / 4)
    assert "_x/n $" in drawn_text(ax)


def test_the_line_supports_the_risk_set_at_the_minimax_rule(ax):
    solution = SCREENING.minimax()
    solution.plot_risk_set(ax=ax)
    point, line = ax.lines[:2]
    assert point.get_xydata()[0] == pytest.approx([8 / 17, 8 / 17])
    assert (ax.patches[0].get_xy() @ solution.prior).min() == pytest.approx(8 / 17)
    assert np.array([line.get_xy1(), line.get_xy2()]) @ solution.prior == pytest.approx(8 / 17)
    assert "risk in state &lt;b&gt;$x^$" in drawn_text(ax)


def test_prior_over_named_states(ax):
    SCREENING.minimax().plot_prior(ax=ax)
    assert ax.lines[0].get_ydata() == pytest.approx([8 / 17, 9 / 17])
    assert "&lt;b&gt;$x^$" in drawn_text(ax)


def test_prior_over_an_interval(ax):
    decision.bounded_normal_mean(1).minimax().plot_prior(ax=ax)
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([[-1, 0.5], [1, 0.5]]))


def test_prior_over_a_rectangle(ax):
    problem = decision.ContinuousProblem(
        lambda theta, x: 1,
        lambda theta, arm: np.maximum(*theta) - theta[arm],
        parameter_range=[(0, 1), (0, 1)],
        outcomes=["no data"],
        actions=[0, 1],
    )
    problem.minimax().plot_prior(ax=ax)
    assert ax.collections[0].get_offsets().tolist() == [[0, 1], [1, 0]]
