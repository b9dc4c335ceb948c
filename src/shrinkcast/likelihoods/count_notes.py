"""What the user should know about a table whose counts say little."""

from __future__ import annotations

import numpy as np

from shrinkcast.distributions.counts.censored import ENDLESS
from shrinkcast.errors import counted
from shrinkcast.likelihoods.count_rows import Counts
from shrinkcast.model.design import Design
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.chunks import Chunks, fieldwise

FEWEST_TO_LEARN = 4
RANGES_NAMED = 3
CENSORED = (
    "{rows} gave only a range for the count ({ranges}). The fit allows for every count in the "
    "range. Where a raw rate is shown for such a row, it is that of the range's middle, or of its "
    "only end."
)


def notes_on_counts(table: Chunks[Counts], design: Design, has_ranges: bool) -> list[str]:
    measured, events = design.count, table.reduce(lambda rows: rows.groups.sum(rows.count))
    few = f"fewer than {FEWEST_TO_LEARN} units with counts, so the spread rests on the prior"
    notes = {
        "no counts, and so no results": measured == 0,
        few: (measured > 0) & (measured < FEWEST_TO_LEARN),
        "only zeros, so trust the upper ends of the intervals more than the estimates": (
            (measured > 0) & (events == 0)
        ),
    }
    censored = []
    if has_ranges:
        sizes, ranges = table.reduce(_censored_rows, fieldwise(np.add, _first_ranges))
        censored.append(CENSORED.format(rows=counted(sizes.sum(), "row"), ranges=_named(ranges)))
        unknown = "only censored counts, so the results rest largely on the prior"
        notes[unknown] = (measured > 0) & (sizes == measured)
    return censored + [
        f"{counted(int(groups.sum()), 'group') if groups.size > 1 else 'The table'} had {note}."
        for note, groups in notes.items()
        if groups.any()
    ]


def _censored_rows(rows: Counts) -> tuple[Ints, Floats]:
    return rows.groups.take(rows.censored).sizes, _first_ranges(rows.bounds[:, rows.censored])


def _first_ranges(*bounds: Floats) -> Floats:
    """For each of the first few least counts, the widest range that starts there."""
    low, high = np.hstack(bounds)
    starts = np.unique(low)[: RANGES_NAMED + 1]
    return np.array([starts, [high[low == start].max() for start in starts]])


def _named(ranges: Floats) -> str:
    names = [
        f"{low:,.0f} " + (f"to {high:,.0f}" if high < ENDLESS else "or more")
        for low, high in ranges.T[:RANGES_NAMED]
    ]
    return "; ".join(names) + "; and others" * (ranges.shape[1] > RANGES_NAMED)
