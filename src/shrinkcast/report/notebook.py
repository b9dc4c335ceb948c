"""How a fit shows itself in a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shrinkcast.fit.summary import describe
from shrinkcast.report.listing import detailed
from shrinkcast.report.rendering import render
from shrinkcast.report.views import views

if TYPE_CHECKING:
    from shrinkcast.fit.result import Fit

SHOWN_AT_EACH_END = 5


def fit_html(fit: Fit) -> str:
    """The summary, the top and bottom units, the guarantee and the notes. It has no script."""
    (view,) = views(fit, [None], SHOWN_AT_EACH_END, level=0.95)
    return render(
        "fit_notebook.html",
        fit=fit,
        summary=describe(fit.totals, fit.model.name, fit.reader),
        units=detailed(fit, view),
    )
