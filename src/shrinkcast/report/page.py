"""`Fit.report`: one page that explains a fit to someone who has never heard of shrinkage."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from os import PathLike

import numpy as np

from shrinkcast.distributions.base import tails
from shrinkcast.files.atomic import check_writable
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.fit.result import Fit, fitted_table
from shrinkcast.progress import progress
from shrinkcast.report.canvas import HISTORY_HEIGHT, SIZE, as_image
from shrinkcast.report.effects_plot import draw_effects
from shrinkcast.report.excerpt import Excerpt
from shrinkcast.report.history_plot import draw_history, series_of
from shrinkcast.report.listing import Listing, brief, detailed, largest_groups
from shrinkcast.report.periods import original
from shrinkcast.report.plots import KINDS, draw
from shrinkcast.report.rendering import write_page
from shrinkcast.report.text import percent
from shrinkcast.report.views import View, groups_to_show, views

# With names cut to 60 characters, these hold the page under 5 MB.
MOST_UNITS_LISTED = 2000
MOST_GROUPS_LISTED = 500
MOST_EFFECTS_PLOTS = 36

NAMED_AT_EACH_END = 5
PLOTTED_AT_EACH_END = 8


@dataclass(frozen=True)
class Mention:
    """A unit's numbers, ready for a sentence."""

    name: str
    raw: str
    shrunk: str
    true: str
    next: str
    sample: str
    next_sample: str

    @classmethod
    def of(cls, view: View, unit: Excerpt) -> Mention | None:
        if not np.isfinite(unit.shrunk).all():
            return None
        true, following = unit.true_interval(view.level)[:, 0], unit.next_interval(view.level)[:, 0]
        sample = " in a sample of {:,.10g}" * unit.are_counts
        return cls(
            name=view.names(unit)[0],
            raw=view.digits(unit.estimate[0]),
            shrunk=view.digits(unit.shrunk[0]),
            true=view.digits.span(*true),
            next=view.digits.span(*following) if np.isfinite(following).all() else "",
            sample=sample.format(unit.size[0]),
            next_sample=sample.format(unit.next_unit[0]),
        )


@dataclass(frozen=True)
class Section:
    """What the page says of one view."""

    view: View
    raw_leader: Mention | None
    new_leader: Mention | None
    """The highest after shrinking, if that is another unit."""
    top: Listing
    bottom: Listing
    images: dict[str, str]
    histories: list[str]
    effects: list[str]

    @classmethod
    def of(cls, fitted: FittedTable, view: View, group: int | None, levels: list[str]) -> Section:
        best, ends = view.ranked[:1], view.ends(NAMED_AT_EACH_END)
        overtaken = best.shrunk[0] > view.leader.shrunk[0]
        half = (len(ends) + 1) // 2
        drawing = partial(draw, view=view, top=PLOTTED_AT_EACH_END)
        series = series_of(fitted, view.ends(1)) if fitted.training[1].columns.period else []
        histories = (partial(draw_history, fitted, *each, view.level) for each in series)
        effects = (
            partial(draw_effects, fitted, name, group, view.level, PLOTTED_AT_EACH_END)
            for name in levels
        )
        kinds = [kind for kind in KINDS if kind != "funnel" or len(view.raw_extremes)]
        return cls(
            view,
            Mention.of(view, view.leader),
            Mention.of(view, best) if overtaken else None,
            brief(view, ends[:half]),
            brief(view, ends[half:]),
            {kind: as_image(partial(drawing, kind=kind)) for kind in kinds},
            [as_image(history, (SIZE[0], HISTORY_HEIGHT)) for history in histories],
            list(map(as_image, effects)),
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
    """Write the finding, plots, a sortable table, the guarantee and the notes as one HTML file.

    The page uses no network and is under 5 MB: of more than 2,000 units it lists the highest
    and the lowest. Up to six groups get a section each, and more are shown together.

    Args:
        fit: What to report.
        path: The file. An earlier one is replaced only once the page is complete.
        title: The heading.
        level: The intervals' level.
    """
    tails(level)
    check_writable(path)
    fitted = fitted_table(fit)
    groups = groups_to_show(fitted)
    shown = views(fitted, groups, MOST_UNITS_LISTED // (2 * len(groups)), level)
    first, *rest = (detailed(fitted, view) for view in shown)
    group_count = len(fitted.reader.grouping.places)
    pooled = group_count > len(groups) and not (fitted.new and groups != [None])
    columns = fitted.training[1].columns
    levels = [column.name for column in columns.levels][: MOST_EFFECTS_PLOTS // len(groups)]
    sections = [Section.of(fitted, *each, levels) for each in zip(shown, groups, strict=True)]
    # A forecast rests on the fit that it came from, and so shares that fit's warnings.
    inherited = original(fitted).notes if fitted.new and columns.period else []
    subject = (
        "What to expect next time" if shown[0].next_time == "Next time" else shown[0].next_time
    )
    write_page(
        path,
        "fit.html",
        fit=fit,
        totals=fitted.totals,
        signed=fitted.model.likelihood.signed,
        title=title or f"{subject}: {shown[0].quantity}",
        level=percent(level),
        method=fitted.describe(),
        sections=sections,
        notes=[*inherited, *fit.notes],
        columns=columns,
        latest=bool(columns.period) and not fitted.new,
        units=sum(rest, first),
        group_count=group_count,
        groups=largest_groups(fitted, shown[0].digits, MOST_GROUPS_LISTED) if pooled else None,
    )
