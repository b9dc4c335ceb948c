"""Pairs of functions that turn a value into plain JSON data, and back."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np

from shrinkcast.errors import InputError

MOST_NUMBERS = 30_000_000
"""In one array, which is then about 600 MB of text."""


class Codec(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


Field = Codec | tuple[str, Codec]
"""The codec of an attribute, with its key in the file if that is not the attribute's name."""


def _write_array(values: Any) -> Any:
    """JSON has no NaN or infinity, so those are text. An empty array keeps its shape."""
    if values.size > MOST_NUMBERS:
        raise InputError(
            f"this fit is too large to save: one of its parts has {values.size:,} numbers, and the "
            f"limit is {MOST_NUMBERS:,}. Fit and save fewer groups at a time."
        )
    if not values.size:
        return {"empty": list(values.shape)}
    if np.isfinite(values).all():
        return values.tolist()
    words = np.where(np.isnan(values), "NaN", np.where(values > 0, "Infinity", "-Infinity"))
    return np.where(np.isfinite(values), values.astype(object), words.astype(object)).tolist()


def array(dtype: type) -> Codec:
    def read(data: Any) -> Any:
        if isinstance(data, dict):
            return np.empty(data["empty"] if 0 in data["empty"] else None, dtype)
        return np.array(data, dtype)

    return Codec(lambda values: _write_array(np.asarray(values, dtype)), read)


def _write_label(label: Any) -> Any:
    """A label of a type that JSON lacks becomes text, by which it is still found."""
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, tuple):
        return list(map(_write_label, label))
    if isinstance(label, date):
        return {"datetime" if isinstance(label, datetime) else "date": label.isoformat()}
    plain = label is None or type(label) in (str, int, bool, float)
    return label if plain and label not in (np.inf, -np.inf) else str(label)


def _read_label(data: Any) -> Hashable:
    if isinstance(data, dict):
        ((kind, text),) = data.items()
        return {"date": date, "datetime": datetime}[kind].fromisoformat(text)
    return tuple(map(_read_label, data)) if isinstance(data, list) else data


class LoosePlaces(dict[Hashable, int]):
    """The numbers of some labels, which also finds a label by its text.

    A prior that was saved with the number 7 as a label may be given a file, where that is text.
    """

    def __init__(self, labels: list[Hashable]) -> None:
        super().__init__((label, place) for place, label in enumerate(labels))
        self._by_text = {_text(label): place for label, place in self.items()}

    def get(self, label: Any, default: Any = None) -> Any:
        return self[label] if label in self else self._by_text.get(_text(label), default)


def _text(label: Any) -> Hashable:
    if isinstance(label, tuple):
        return tuple(map(_text, label))
    if isinstance(label, bool):
        return str(label).lower()
    text = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}.get(
        label, str(label)
    )
    return label if label is None else text.removesuffix(".0").removesuffix(" 00:00:00")


def each(codec: Codec, kind: Callable[[Any], Any] = list) -> Codec:
    return Codec(lambda all: list(map(codec.write, all)), lambda all: kind([*map(codec.read, all)]))


def optional(codec: Codec) -> Codec:
    return Codec(*(lambda x, f=f: None if x is None else f(x) for f in codec))


def mapping(key: Codec, value: Codec, names: tuple[str, str]) -> Codec:
    """A list of objects with two `names`, since a JSON object has no order and only text keys."""
    first, second = names
    return Codec(
        lambda items: [{first: key.write(k), second: value.write(v)} for k, v in items.items()],
        lambda data: {key.read(item[first]): value.read(item[second]) for item in data},
    )


def _keyed(stored: dict[str, Field]) -> list[tuple[str, str, Codec]]:
    return [(name, *((name, f) if isinstance(f, Codec) else f)) for name, f in stored.items()]


def record(kind: Any, unsaved: dict[str, Any] | None = None, /, **stored: Field) -> Codec:
    """An object of a dataclass or a named tuple. Its `unsaved` fields get those values."""
    names = [field.name for field in fields(kind)] if is_dataclass(kind) else kind._fields
    assert {*names} == {*stored, *(unsaved or {})}, f"say how to save each field of {kind}"
    keyed = _keyed(stored)
    return Codec(
        lambda value: {key: codec.write(getattr(value, name)) for name, key, codec in keyed},
        lambda data: kind(
            **(unsaved or {}), **{name: codec.read(data[key]) for name, key, codec in keyed}
        ),
    )


def one_of(**kinds: tuple[type | tuple[type, ...], Codec]) -> Codec:
    """A value of one of several exact types, under the name of its `kind`."""

    def write(value: Any) -> Any:
        for name, (types, codec) in kinds.items():
            if type(value) in (types if isinstance(types, tuple) else [types]):
                return {"kind": name} | codec.write(value)
        raise InputError(f"a fit with a {type(value).__name__} cannot be saved")

    return Codec(write, lambda data: kinds[data["kind"]][1].read(data))


def write_table(columns: dict[str, Any]) -> dict[str, Any]:
    """Columns that are written already, as rows. Those that are None are left out."""
    kept = {name: values for name, values in columns.items() if values is not None}
    count = max((len(values) for values in kept.values() if isinstance(values, list)), default=0)
    # A column of empty arrays has only a shape, so each row gets its part of that.
    cells = [
        v if isinstance(v, list) else [{"empty": v["empty"][1:]}] * count for v in kept.values()
    ]
    return {"columns": list(kept), "rows": list(map(list, zip(*cells, strict=True)))}


def read_table(data: dict[str, Any]) -> dict[str, Any]:
    """The columns again, still to be read."""
    columns: dict[str, Any] = {name: [] for name in data["columns"]}
    for name, cells in zip(data["columns"], zip(*data["rows"], strict=True), strict=False):
        empty = isinstance(cells[0], dict) and cells[0].get("empty")
        columns[name] = {"empty": [len(cells), *empty]} if empty else list(cells)
    return columns


def in_rows(codec: Codec) -> Codec:
    """A `record` of arrays that share a first axis, as a table with a row for each entry."""
    return Codec(lambda v: write_table(codec.write(v)), lambda data: codec.read(read_table(data)))


PLAIN = Codec(lambda value: value.item() if isinstance(value, np.generic) else value, lambda x: x)
FLOATS, INTS, BOOLS = array(float), array(np.intp), array(bool)
TRANSPOSED = Codec(lambda a: FLOATS.write(a.T), lambda data: FLOATS.read(data).T.copy())
"""For an array whose last axis is of groups, nodes or rows. In the file that axis is the first."""
LABEL = Codec(_write_label, _read_label)
PLACES = each(LABEL, LoosePlaces)
