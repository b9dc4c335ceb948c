"""Finding, by name, the rows that a fit already has for the units given to `predict`."""

from __future__ import annotations

import operator
import reprlib
from collections.abc import Callable, Hashable
from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.fit.sources import InMemorySource, Source
from shrinkcast.model.rows import R, Rows
from shrinkcast.numerics.arrays import Bools, Ints
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.groups import Groups

UNKNOWN = -1
NO_GROUP = "is not in the fit", "A new unit needs its `by` group."
SEVERAL_GROUPS = "is in several groups of the fit", "Say which, with `by`."
AMBIGUOUS = (
    "is ambiguous",
    "Several rows of the fit have that name. Give each its own name and fit again, or use another "
    "name here for a new unit.",
)


class KnownUnits:
    """The rows of a fit whose names occur among some new rows. No other row is held."""

    def __init__(
        self,
        fitted: Source,
        fitted_unit: Column,
        read: Callable[[Chunk], Rows],
        new: Chunks[Chunk],
        new_unit: Column,
    ) -> None:
        # If the fit is in memory, its names bound what is gathered from a huge new table.
        held = (
            set(fitted.chunk.labels(fitted_unit)[0]) if isinstance(fitted, InMemorySource) else None
        )

        def names_in(chunk: Chunk) -> set[Hashable]:
            names = set(chunk.labels(new_unit)[0]) - {None}
            return names if held is None else names & held

        self.new_unit = new_unit
        self.numbers = {name: k for k, name in enumerate(new.reduce(names_in, operator.or_))}

        def matching(chunk: Chunk) -> list[dict[str, NDArray[Any]]]:
            rows, name = read(chunk), self._name_numbers(chunk, fitted_unit)
            found = np.flatnonzero(name != UNKNOWN)
            key = name * rows.groups.count + rows.groups.code
            arrays = arrays_of(rows) | {"key": key}
            return [{field: values[..., found] for field, values in arrays.items()}]

        parts = fitted.chunks.reduce(matching)
        joined = {field: np.hstack([part[field] for part in parts]) for field in parts[0]}
        order = np.argsort(joined["key"])
        self.keys: Ints = joined.pop("key")[order]
        """Each row's name and group as one number, ascending, so that a name's rows adjoin."""
        self.arrays = {field: values[..., order] for field, values in joined.items()}

    def _name_numbers(self, chunk: Chunk, unit: Column) -> Ints:
        labels, code = chunk.labels(unit)
        return np.array([self.numbers.get(label, UNKNOWN) for label in labels])[code]

    def groups(self, chunk: Chunk, count: int) -> Groups:
        """The group of each new row, out of `count`, from its name alone."""
        first_key = self._name_numbers(chunk, self.new_unit) * count
        start, stop = np.searchsorted(self.keys, [first_key, first_key + count])
        refuse_names(chunk, self.new_unit, start == stop, *NO_GROUP)
        refuse_names(chunk, self.new_unit, self.keys[start] != self.keys[stop - 1], *SEVERAL_GROUPS)
        return Groups(self.keys[start] % count, count)

    def locate(self, chunk: Chunk, groups: Groups) -> Ints:
        """Each new row's place among the known units, or `UNKNOWN`."""
        key = self._name_numbers(chunk, self.new_unit) * groups.count + groups.code
        start, stop = np.searchsorted(self.keys, [key, key + 1])
        refuse_names(chunk, self.new_unit, stop - start > 1, *AMBIGUOUS)
        return np.where(stop > start, start, UNKNOWN)


def filled(blank: R, arrays: dict[str, NDArray[Any]], place: Ints) -> R:
    """Blank rows, with those of the fit, which has these `arrays`, wherever there is a `place`."""
    taken: dict[str, Any] = {
        name: np.where(place == UNKNOWN, own, arrays[name][..., place])
        for name, own in arrays_of(blank).items()
    }
    return replace(blank, **taken)


def refuse_names(
    chunk: Chunk, unit: Column | None, at_fault: Bools, problem: str, advice: str
) -> None:
    if unit and at_fault.any():
        labels, code = chunk.labels(unit)
        name = reprlib.repr(labels[code[at_fault.argmax()]])
        chunk.refuse(unit, at_fault, f"has a name that {problem} ({name})", advice)


def arrays_of(rows: Rows) -> dict[str, NDArray[Any]]:
    """The fields that hold a value for each row, along their last axis."""
    values = {field.name: getattr(rows, field.name) for field in fields(rows)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
