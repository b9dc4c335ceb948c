"""The effects of new rows: from what was learned, or by adding them to the fitted table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from shrinkcast.model.rows import Rows
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.model.structure.effects import Effects
from shrinkcast.model.structure.informed import InformedLayout
from shrinkcast.model.structure.labels import ROW, Structure
from shrinkcast.model.structure.learned import Learned
from shrinkcast.model.structure.settling import cavities_of, settled
from shrinkcast.model.structure.sites import Cavities, Sites, first_sites
from shrinkcast.numerics.arrays import Bools, Floats, Ints

Update = Callable[[StandardisedRows, Cavities, Sites], Sites]


def from_learned(
    learned: Learned, rows: StandardisedRows, labels: Floats, shrunk: Bools, update: Update
) -> Effects:
    """The effects of a table of these rows alone."""
    structure = learned.structure
    metric, members = _placed(structure, rows)
    parts = [
        InformedLayout(
            part, members[part.number], labels, metric, rows.design, structure.error_correlation
        ).as_part()
        for part in learned.parts
        if part.number in members
    ]
    sites, cavities = _settled(rows, shrunk, learned.vast, partial(cavities_of, parts), update)
    return Effects(structure, tuple(parts), rows, labels, sites, cavities, learned.vast)


def with_new_rows(
    effects: Effects,
    rows: Rows,
    standardised: StandardisedRows,
    earlier: Rows | None,
    known: Bools,
    shrunk: Bools,
    update: Update,
) -> tuple[Effects, Ints]:
    """The effects of a table that also has these `rows`, and where each of them is in it.

    A `known` row is one that the table has already, as the same row of `earlier`.
    """
    assert rows.labels is not None
    places = effects.rows.x.size + np.cumsum(~known, dtype=np.intp) - 1
    if not known.all():
        effects = _extended(
            effects, standardised.where(~known), rows.labels[:, ~known], shrunk, update
        )
    if earlier is not None and earlier.labels is not None:
        places[known] = earlier.labels[ROW, known]
        # A second measurement loosens a row's ties to the others.
        noise = effects.sites.noise.copy()
        noise[places[known]] /= 1 + noise[places[known]] / standardised.noise[known]
        effects = replace(effects, sites=effects.sites._replace(noise=noise))
    return effects, places


def _extended(
    effects: Effects, rows: StandardisedRows, labels: Floats, shrunk: Bools, update: Update
) -> Effects:
    """With new rows at the end."""
    whole, old = effects.rows.followed_by(rows), effects.rows.x.size
    labels = np.hstack([effects.labels, labels])
    metric, members = _placed(effects.structure, whole)
    parts = [
        part._replace(layout=part.layout.for_rows(at, labels, metric, whole.design))
        for part in effects.parts
        if (at := members[part.number])[-1] >= old
    ]

    def cavities_given(own: Sites) -> Cavities:
        cavities = cavities_of(parts, Sites(*np.hstack([effects.sites, own])))
        return Cavities(*(array[..., old:] for array in cavities))

    own, cavities = _settled(rows, shrunk, effects.vast, cavities_given, update)
    return replace(
        effects,
        parts=tuple(parts),
        rows=whole,
        labels=labels,
        sites=Sites(*np.hstack([effects.sites, own])),
        cavities=Cavities(*map(partial(np.append, axis=-1), effects.cavities, cavities)),
    )


def _placed(structure: Structure, rows: StandardisedRows) -> tuple[Ints, dict[int, Ints]]:
    """Each row's metric, and the rows of each part."""
    part = structure.part[rows.groups.code]
    order = np.argsort(part, kind="stable")
    numbers, first = np.unique(part[order], return_index=True)
    members = dict(zip(numbers.tolist(), np.split(order, first[1:]), strict=True))
    return structure.metric[rows.groups.code], members


def _settled(
    rows: StandardisedRows,
    shrunk: Bools,
    vast: float,
    cavities_given: Callable[[Sites], Cavities],
    update: Update,
) -> tuple[Sites, Cavities]:
    """New rows with data inform each other, but the variances are held."""
    in_fit = shrunk[rows.groups.code]
    own = first_sites(rows, in_fit & ~rows.blank, vast)
    own.own[~in_fit] = vast
    # Each row is first judged alone, so that an outlier is known for one before it is listened to.
    silent = first_sites(rows, np.zeros(in_fit.size, dtype=bool), vast)
    cavities = cavities_given(silent._replace(own=own.own))
    own = update(rows, cavities, own)
    if not own.measured.any():
        return own, cavities
    return settled(cavities_given, partial(update, rows), own, cavities_given(own), rows.groups)
