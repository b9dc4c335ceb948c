"""Adding new rows to the table that the effects were fitted to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from shrinkcast.model.rows import Rows
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.model.structure.effects import Effects
from shrinkcast.model.structure.labels import ROW
from shrinkcast.model.structure.settling import (
    cavities_of,
    settled,
)
from shrinkcast.model.structure.sites import Cavities, Sites, first_sites
from shrinkcast.numerics.arrays import Bools, Floats, Ints


def with_new_rows(
    effects: Effects,
    rows: Rows,
    standardised: StandardisedRows,
    earlier: Rows | None,
    known: Bools,
    shrunk: Bools,
    update: Callable[[StandardisedRows, Cavities, Sites], Sites],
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
    effects: Effects,
    rows: StandardisedRows,
    labels: Floats,
    shrunk: Bools,
    update: Callable[[StandardisedRows, Cavities, Sites], Sites],
) -> Effects:
    """With new rows at the end. Those with data inform each other, but the variances are held."""
    whole, old = effects.rows.followed_by(rows), effects.rows.x.size
    labels, structure = np.hstack([effects.labels, labels]), effects.structure
    in_fit = shrunk[rows.groups.code]
    own = first_sites(rows, in_fit & ~rows.blank, effects.vast)
    own.own[~in_fit] = effects.vast
    metric, number = structure.metric[whole.groups.code], structure.part[whole.groups.code]
    parts = [
        part._replace(
            layout=part.layout.for_rows(
                np.flatnonzero(number == part.number), labels, metric, whole.design
            )
        )
        for part in effects.parts
        if part.number in number[old:]
    ]

    def cavities_given(own: Sites) -> Cavities:
        cavities = cavities_of(parts, Sites(*np.hstack([effects.sites, own])))
        return Cavities(*(array[..., old:] for array in cavities))

    # Each row is first judged alone, so that an outlier is known for one before it is listened to.
    silent = first_sites(rows, np.zeros(in_fit.size, dtype=bool), effects.vast)
    cavities = cavities_given(silent._replace(own=own.own))
    own = update(rows, cavities, own)
    if own.measured.any():
        own, cavities = settled(
            cavities_given, partial(update, rows), own, cavities_given(own), rows.groups
        )
    return replace(
        effects,
        parts=tuple(parts),
        rows=whole,
        labels=labels,
        sites=Sites(*np.hstack([effects.sites, own])),
        cavities=Cavities(*map(partial(np.append, axis=-1), effects.cavities, cavities)),
    )
