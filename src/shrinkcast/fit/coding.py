"""Covariates as numbers, and groups as codes, coded the same way in every chunk."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from shrinkcast.errors import InputError, counted
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks, InMemory, fieldwise
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import cached

MOST_COLUMNS = 150
MOST_GROUPS = 100_000
NO_CHUNKS = InMemory(Chunk(None, 0))


def _tally(labels: list[Hashable], code: Ints) -> Counter[Hashable]:
    tally: Counter[Hashable] = Counter()
    for label, count in zip(labels, np.bincount(code).tolist(), strict=True):
        tally[label] += count
    return tally


def _places(labels: Iterable[Hashable]) -> dict[Hashable, int]:
    """Number the labels in an order that does not depend on the order of the rows."""
    return {label: place for place, label in enumerate(sorted(labels, key=repr))}


def _recode(
    chunk: Chunk,
    column: Column,
    labels: list[Hashable],
    code: Ints,
    known: dict[Hashable, int],
    needed: Bools | bool = True,
) -> Ints:
    place = np.array([known.get(label, -1) for label in labels])[code]
    unknown = (place < 0) & needed
    if unknown.any():
        label = labels[code[unknown.argmax()]]
        chunk.refuse(column, unknown, f"has a value that the fit has not seen ({label!r})")
    return place


@dataclass(frozen=True)
class _Numeric:
    width = 1

    def __add__(self, other: _Numeric) -> _Numeric:
        return self

    def encode(self, chunk: Chunk, column: Column, out: Floats, needed: Bools | bool) -> None:
        out[0] = values = chunk.numbers(column)
        at_fault = np.isinf(values) | (np.isnan(values) & needed)
        chunk.refuse(
            column, at_fault, "is blank or infinite", "Fill it in, or leave out the covariate."
        )


@dataclass(frozen=True)
class _Categories:
    tally: Counter[Hashable]
    saved: dict[Hashable, int] | None = None
    """What a saved prior has in place of the tally."""

    @cached
    def places(self) -> dict[Hashable, int]:
        return self.saved or _places(self.tally)

    @property
    def width(self) -> int:
        return len(self.places)

    def __add__(self, other: _Categories) -> _Categories:
        return _Categories(self.tally + other.tally)

    @staticmethod
    def labels(
        chunk: Chunk, column: Column, needed: Bools | bool = True
    ) -> tuple[list[Hashable], Ints]:
        blank = chunk.unlabelled(column) & needed
        chunk.refuse(column, blank, "is blank", 'Give those rows a category, such as "unknown".')
        return chunk.labels(column)

    def encode(self, chunk: Chunk, column: Column, out: Floats, needed: Bools | bool) -> None:
        blank, labels = chunk.unlabelled(column), self.labels(chunk, column, needed)
        place = _recode(chunk, column, *labels, self.places, ~blank)
        out[place, np.arange(chunk.size)] = 1
        out[:, blank] = np.nan


class Coding:
    """The coding of the covariates: numbers as they are, and text as categories."""

    def __init__(self, chunks: Chunks[Chunk], columns: list[Column]) -> None:
        self.codings: tuple[_Numeric | _Categories, ...] = ()
        if columns:
            self.codings = chunks.reduce(
                lambda chunk: tuple(_survey(chunk, column) for column in columns),
                fieldwise(*[operator.add] * len(columns)),
            )
        self.width = sum(coding.width for coding in self.codings)
        if self.width > MOST_COLUMNS:
            widest = max(range(len(columns)), key=lambda k: self.codings[k].width)
            raise _too_wide(columns[widest], self.codings[widest].width)
        self.notes = [
            f"In {column}, {counted(lone, 'category value')} had one row only; "
            "such a row has no others of its kind to learn from, so merge it if you can."
            for column, coding in zip(columns, self.codings, strict=True)
            if isinstance(coding, _Categories) and (lone := list(coding.tally.values()).count(1))
        ]

    @classmethod
    def of_categories(cls, categories: list[dict[Hashable, int] | None]) -> Coding:
        coding = cls(NO_CHUNKS, [])
        coding.codings = tuple(_Categories(Counter(), c) if c else _Numeric() for c in categories)
        coding.width = sum(own.width for own in coding.codings)
        return coding

    @property
    def categories(self) -> list[dict[Hashable, int] | None]:
        """Each covariate's numbered categories, or None if it is a number."""
        return [own.places if isinstance(own, _Categories) else None for own in self.codings]

    def contrasts(self, columns: Sequence[Column]) -> tuple[Floats, dict[str, Floats]]:
        """The coded covariates of a baseline, and each term's change from it, by name.

        At the baseline each number is 0, and each category is the most common one.
        """
        baseline, changes, begin, axes = np.zeros(self.width), {}, 0, np.eye(self.width)
        for column, coding in zip(columns, self.codings, strict=True):
            if isinstance(coding, _Numeric):
                changes[column.name] = axes[begin]
            else:
                places = dict(coding.places)
                usual = max(places, key=coding.tally.__getitem__)
                origin = axes[begin + places.pop(usual)]
                baseline += origin
                for label, place in places.items():
                    changes[f"{column.name}: {label} vs {usual}"] = axes[begin + place] - origin
            begin += coding.width
        return baseline, changes

    def __call__(self, chunk: Chunk, columns: list[Column], needed: Bools | bool = True) -> Floats:
        """A blank is refused in the rows where it is `needed`, and is NaN in the others."""
        if len(columns) != len(self.codings):
            raise InputError(
                f"the fit has {counted(len(self.codings), 'covariate')}; got {len(columns)}"
            )
        matrix, begin = np.zeros((self.width, chunk.size)), 0
        for column, coding in zip(columns, self.codings, strict=True):
            coding.encode(chunk, column, matrix[begin : begin + coding.width], needed)
            begin += coding.width
        return matrix


def _survey(chunk: Chunk, column: Column) -> _Numeric | _Categories:
    if chunk.is_numeric(column):
        return _Numeric()
    labels, code = _Categories.labels(chunk, column)
    if len(labels) > MOST_COLUMNS:
        raise _too_wide(column, len(labels))
    return _Categories(_tally(labels, code))


def _too_wide(column: Column, width: int) -> InputError:
    cause = f"{column} has at least {width:,} categories, and " * (width > 1)
    return InputError(
        f"{cause}the limit is {MOST_COLUMNS} covariates and categories in all. "
        "Give a column with many categories as levels= (--levels), which shrinks their effects."
    )


class Grouping:
    """A number for each combination of the `by` columns. A blank is a value like any other."""

    def __init__(self, chunks: Chunks[Chunk], columns: list[Column]) -> None:
        self.width = len(columns)
        self.places: dict[Hashable, int] = {(): 0}
        if columns:
            keys = chunks.reduce(lambda chunk: set(_keys(chunk, columns)[0]), operator.or_)
            _check_groups(columns, len(keys))
            self.places = _places(keys)

    @classmethod
    def of_places(cls, width: int, places: dict[Hashable, int]) -> Grouping:
        grouping = cls(NO_CHUNKS, [])
        grouping.width, grouping.places = width, places
        return grouping

    def __call__(self, chunk: Chunk, columns: list[Column]) -> Groups:
        if len(columns) != self.width:
            raise InputError(
                f"the fit has {counted(self.width, '`by` column')}; got {len(columns)}"
            )
        if not columns:
            return Groups(np.zeros(chunk.size, dtype=np.intp), 1)
        code = _recode(chunk, columns[0], *_keys(chunk, columns), self.places)
        return Groups(code, len(self.places))


def _keys(chunk: Chunk, columns: list[Column]) -> tuple[list[Hashable], Ints]:
    """The distinct labels of one column, or tuples of them for several, and each row's place."""
    keys, code = chunk.labels(columns[0])
    for depth, column in enumerate(columns[1:]):
        labels, inner = chunk.labels(column)
        pairs, code = np.unique(code * len(labels) + inner, return_inverse=True)
        _check_groups(columns, pairs.size)
        outer: list = keys if depth else [(key,) for key in keys]
        keys = [(*outer[k], labels[j]) for k, j in zip(*np.divmod(pairs, len(labels)), strict=True)]
    return keys, code


def _check_groups(columns: list[Column], count: int) -> None:
    if count > MOST_GROUPS:
        raise InputError(
            f"{columns[0]} makes at least {count:,} groups, and the limit is {MOST_GROUPS:,}. "
            "Split the table, or check that it is not the column of unit names."
        )
