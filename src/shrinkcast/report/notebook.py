"""How a fit shows itself in a notebook."""

from __future__ import annotations

from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.report.listing import of_units
from shrinkcast.report.rendering import render
from shrinkcast.report.views import groups_to_show, views

SHOWN_AT_EACH_END = 5


def fit_html(fit: Fit) -> str:
    """The summary, the top and bottom units, the guarantee and the notes. It has no script."""
    fitted = fitted_table(fit)
    groups = groups_to_show(fitted) if fitted.reader.columns.metric else [None]
    shown = views(fitted, groups, max(SHOWN_AT_EACH_END // len(groups), 1), level=0.95)
    return render(
        "fit_notebook.html",
        fit=fit,
        totals=fitted.totals,
        summary=fitted.describe(),
        units=of_units(fitted, shown),
        columns=fitted.reader.columns,
        new=fitted.new,
    )
