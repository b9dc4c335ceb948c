"""Notes on the rows of a table that were blank, or in groups too small to shrink."""

from collections.abc import Callable

import numpy as np

from shrinkcast.errors import counted
from shrinkcast.model.design import Design
from shrinkcast.model.prior import Prior
from shrinkcast.numerics.arrays import Bools, Ints

UNSEEN = (
    "{rows} without an estimate or a finite standard error got the distribution of an unseen "
    "unit, outside the guarantee."
)
FORECAST = "{rows} without data got what the other rows imply, outside any guarantee."
UNSEEN_COUNTS = "{rows} with no counts got the distribution of an unseen unit."
UNSEEN_WITHOUT_MOMENTS = (
    "Under this prior, so few units leave an unseen one with no finite sd, and perhaps no mean. "
    "Those cells are blank."
)


def notes_on_rows(
    prior: Prior,
    design: Design,
    shrunk: Bools,
    blank_moments: Ints,
    shared: bool,
    name_blanks: Callable[[Bools], str],
) -> list[str]:
    """`name_blanks` counts and names the blank rows of some groups, in a pass over the table."""
    blank, notes = design.rows - design.count, []
    # A unit whose amounts are all zero is blank in the model of their sizes, but not to the user.
    if blank[shrunk].any() and (named := name_blanks(shrunk)):
        note = UNSEEN if design.guard.present else UNSEEN_COUNTS
        note = FORECAST if shared else note
        notes.append(note.format(rows=named))
    if (blank * shrunk * (blank_moments < 2)).any():
        notes.append(UNSEEN_WITHOUT_MOMENTS)
    if not shrunk.all() and design.guard.present:
        left = name_blanks(~shrunk) if blank[~shrunk].any() else ""
        notes += _too_small(prior, design, ~shrunk, left)
    return notes


def _too_small(prior: Prior, design: Design, small: Bools, blank: str) -> list[str]:
    if prior.least_residual_df == np.inf:
        return [f"{blank} without an estimate got no result under this prior."] * bool(blank)
    where = "the table" if small.size == 1 else counted(small.sum(), "group")
    spare, columns = int(prior.least_residual_df), design.centre.rank[small].max()
    needed = counted(max(spare + columns, 1), "unit")
    fitted = f", {spare} more than the columns fitted" * bool(columns > 1)
    empty = f" {blank} without an estimate got no result." * bool(blank)
    return [
        f"Shrinkage needs at least {needed}{fitted}, so {where} kept the raw estimates and the "
        f"naive forecast.{empty}"
    ]
