"""How a fit shows itself in a notebook."""

from __future__ import annotations

from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.report.listing import detailed
from shrinkcast.report.rendering import render
from shrinkcast.report.views import views

SHOWN_AT_EACH_END = 5


def fit_html(fit: Fit) -> str:
    """The summary, the top and bottom units, the guarantee and the notes. It has no script."""
    fitted = fitted_table(fit)
    (view,) = views(fitted, [None], SHOWN_AT_EACH_END, level=0.95)
    return render(
        "fit_notebook.html",
        fit=fit,
        totals=fitted.totals,
        summary=fitted.describe(),
        units=detailed(fitted, view),
    )
