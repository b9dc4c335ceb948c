"""`Fit.report`: one page that answers someone who has never heard of shrinkage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike

import numpy as np

from shrinkcast.distributions.base import tails
from shrinkcast.errors import InputError
from shrinkcast.files.atomic import check_writable
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.numerics.arrays import Ints
from shrinkcast.progress import progress
from shrinkcast.report import listing
from shrinkcast.report.canvas import HISTORY_HEIGHT, SIZE, as_image
from shrinkcast.report.effects_plot import draw_effects
from shrinkcast.report.history_plot import draw_history, series_of
from shrinkcast.report.lay_notes import lay_notes
from shrinkcast.report.periods import from_saved_prior, original, shown_rows
from shrinkcast.report.plots import draw
from shrinkcast.report.rendering import write_page
from shrinkcast.report.text import natural_order
from shrinkcast.report.verdicts import Side, lowest_wins, sides_of
from shrinkcast.report.views import SAMPLED, View, group_names, views
from shrinkcast.report.winner import winning_chances

# These hold the page under 5 MB.
MOST_UNITS_LISTED = 2000
MOST_GROUPS_LISTED = 500
MOST_SECTIONS = 12
MOST_EFFECTS_PLOTS = 24
MOST_DOTS = 6000

PLOTTED_AT_EACH_END = 8


@dataclass(frozen=True)
class Section:
    """The plots and the parameters of one view."""

    view: View
    images: dict[str, str]
    histories: list[str]
    effects: list[str]
    parameters: list[tuple[str, str, str, str]]

    @classmethod
    def of(cls, fitted: FittedTable, view: View, sides: Sequence[Side], among: int) -> Section:
        """One of several sections has only the first two plots."""
        kinds = [
            "estimates",
            *["funnel"] * bool(len(view.raw_extremes)),
            "distribution",
            "forecast",
        ]
        marked = {at for side in sides for at in side.threshold[view.ranked.group]}
        thresholds = sorted(marked) if len(marked) <= len(sides) else []
        drawing = partial(draw, view=view, top=PLOTTED_AT_EACH_END, thresholds=thresholds)
        columns, has_rows = fitted.training[1].columns, not from_saved_prior(fitted)
        series = series_of(fitted, view.ends(1)) if columns.period and has_rows else []
        histories = (partial(draw_history, fitted, *each, view.level) for each in series)
        effects = (
            partial(draw_effects, fitted, column.name, view.group, view.level, PLOTTED_AT_EACH_END)
            for column in columns.levels[: MOST_EFFECTS_PLOTS // among]
            if has_rows
        )
        return cls(
            view,
            {
                kind: as_image(partial(drawing, kind=kind))
                for kind in kinds[: 2 if among > 1 else 4]
            },
            [as_image(history, (SIZE[0], HISTORY_HEIGHT)) for history in histories],
            list(map(as_image, effects)),
            [] if view.group_names else listing.of_parameters(fitted, view),
        )


@progress("Writing the report")
def write_report(
    fit: Fit,
    path: str | PathLike[str],
    *,
    title: str | None = None,
    level: float = 0.95,
    above: float | None = None,
    below: float | None = None,
    fdr: float = 0.1,
) -> None:
    """Write the decision, plots, a searchable table and what was learned as one HTML file.

    The page opens with the units that `Fit.select` picks. With no threshold it looks on both
    sides of 1 for ratios, of 0 for values of both signs, and otherwise of each group's average.
    It uses no network and is under 5 MB: of more than 2,000 units it lists the highest and the
    lowest. Up to 12 groups get a section each.

    Args:
        fit: What to report.
        path: The file. An earlier one is replaced only once the page is complete.
        title: The heading.
        level: The intervals' level.
        above: Pick the units whose true values are clearly above this.
        below: Pick those clearly below this. If it is given alone, the winner is the lowest unit.
        fdr: The share of false picks to allow, on each side.
    """
    tails(level)
    given = _thresholds(above=above, below=below)
    check_writable(path)
    fitted = fitted_table(fit)
    columns = fitted.training[1].columns
    sizes = fitted.posteriors.reduce(lambda part: part.rows.groups.take(shown_rows(part)).sizes)
    group_count = np.count_nonzero(sizes)
    apart = group_count <= MOST_SECTIONS or bool(columns.metric)
    groups = np.argsort(-sizes, kind="stable")[: min(group_count, MOST_GROUPS_LISTED)].tolist()
    if names := group_names(fitted):
        groups.sort(key=lambda group: natural_order(names[group]))
    listed = views(
        fitted,
        groups if sizes.size > 1 else [None],
        _at_each_end(sizes[groups]),
        level,
        min(SAMPLED, MOST_DOTS // len(groups)) if apart else 1,
    )
    digits = {view.group or 0: view.digits for view in listed}
    sides = sides_of(fit, given, fdr, digits)
    shown = listed[:MOST_SECTIONS] if apart else []
    chances = winning_chances(fitted, [view.group or 0 for view in shown], lowest_wins(sides))
    # Many groups are plotted together, unless their scales differ.
    if not apart and np.ptp([own.decimals for own in digits.values()]) <= 1:
        shown = views(fitted, [None], PLOTTED_AT_EACH_END, level)
    # A forecast rests on the fit that it came from, and so shares that fit's warnings.
    inherits = fitted.new and columns.period and not from_saved_prior(fitted)
    write_page(
        path,
        "fit.html",
        fit=fit,
        fitted=fitted,
        columns=columns,
        title=title,
        level=level,
        fdr=fdr,
        given=bool(given),
        sides=sides,
        chances=chances,
        lowest=lowest_wins(sides),
        ratios=listed[0].ranked.are_ratios,
        unmeasured=fitted.posteriors.reduce(
            lambda part: np.count_nonzero(shown_rows(part) & ~part.rows.measured)
        ),
        unit_count=int(sizes.sum()),
        group_count=group_count,
        listed=listed,
        sections=[Section.of(fitted, view, sides, len(shown)) for view in shown],
        notes=lay_notes([*(original(fitted).notes if inherits else []), *fit.notes]),
        groups=listing.of_groups(fitted, listed, sides) if group_count > 1 else None,
        units=listing.of_units(fitted, listed, sides),
    )


def _thresholds(**sides: float | None) -> dict[str, float]:
    given = {name: value for name, value in sides.items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, int | float | np.number) or not np.isfinite(value):
            raise InputError(f"{name} must be one finite number in a report; got {value!r}")
    if given.get("below", -np.inf) > given.get("above", np.inf):
        raise InputError("below must not be greater than above, or a unit could be on both sides")
    return given


def _at_each_end(sizes: Ints) -> int:
    """The most units from each end of each group that the table has room for."""
    each = np.arange(1, MOST_UNITS_LISTED // 2 + 1)
    return int(each[np.minimum(sizes, 2 * each[:, None]).sum(axis=1) <= MOST_UNITS_LISTED][-1])
