"""Pick the rows whose true values are beyond a threshold, at a given false discovery rate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.fit.choosing.candidates import Candidates, candidates_in
from shrinkcast.fit.choosing.false_picks import chance_false, fit_weights
from shrinkcast.fit.choosing.thresholds import Threshold
from shrinkcast.fit.chunk_posterior import ChunkPosterior
from shrinkcast.fit.fitted_table import FittedTable
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.groups import Groups

USUAL_FDR = 0.1
STEPS_A_LOG, MOST_STEPS = 500, 2**15
"""Chances are rounded up to steps in their logs, so that a table's can be tallied in chunks."""
LATEST: WeakKeyDictionary[FittedTable, Selection] = WeakKeyDictionary()
"""Each table's last rule, since its column, its summary and its report all ask for the same one."""


@dataclass(frozen=True, eq=False)
class Selection:
    """The rule for one table. It holds no rows, so it can be sent to wherever a chunk is."""

    threshold: Threshold
    fdr: float
    weights: Floats
    """Those of `fit_weights`, which depend on neither the side nor `fdr`."""
    cutoff: Ints
    """For each group, the fewest steps that a picked row has."""

    @classmethod
    def of(cls, fitted: FittedTable, above: Any, below: Any, fdr: Any) -> Selection:
        model, table = fitted.model, fitted.posteriors
        fdr = USUAL_FDR if fdr is None else fdr
        if not isinstance(fdr, float | np.floating) or not 0 < fdr < 1:
            raise InputError(f"fdr must be between 0 and 1, such as 0.1; got {fdr!r}")
        threshold, fdr = Threshold.of(model.likelihood, above, below), float(fdr)
        if threshold.values.ndim:
            rows = table.reduce(lambda part: part.rows.se.size)
            if threshold.values.size != rows:
                raise InputError(f"give one threshold, or one for each of the {rows:,} rows")
        rule = LATEST.get(fitted)
        if rule is None or not np.array_equal(rule.threshold.values, threshold.values):
            rule = cls(threshold, np.nan, np.empty(0), np.empty(0, dtype=np.intp))
            weights = fit_weights(model, table.map(rule._candidates), fitted.new)
            rule = replace(rule, weights=weights)
        if (rule.threshold.side, rule.fdr) != (threshold.side, fdr):
            rule = replace(rule, threshold=rule.threshold._replace(side=threshold.side), fdr=fdr)
            keys, counts = table.reduce(rule._tally, _merged)
            rule = replace(rule, cutoff=_cutoffs(keys, counts, model.shrunk.size, fdr))
        LATEST[fitted] = rule
        return rule

    @property
    def most_false(self) -> float:
        """No row is picked whose own chance of being false is above this."""
        return max(self.fdr, 0.5)

    def __call__(self, part: ChunkPosterior) -> Bools:
        return self._steps(part) >= part.rows.groups.broadcast(self.cutoff)

    def _thresholds(self, part: ChunkPosterior) -> Floats:
        values, rows = self.threshold.values, part.rows
        own = values[rows.first_row :][: rows.se.size] if values.ndim else values
        return np.broadcast_to(own, rows.se.size)

    def _candidates(self, part: ChunkPosterior) -> list[Candidates]:
        sets = candidates_in(part, self._thresholds(part))
        return _kept(part, "sets", self.threshold.values, lambda: list(sets))

    def _steps(self, part: ChunkPosterior) -> Ints:
        """How far below 1 each row's chance of being false is; 0 if it cannot be picked."""

        def compute() -> Ints:
            chance = self._chances(part)
            steps = -STEPS_A_LOG * np.log(np.where(chance <= self.most_false, chance + 1e-300, 1))
            return np.minimum(steps, MOST_STEPS - 1).astype(np.intp)

        return _kept(part, "steps", self.threshold, compute)

    def _chances(self, part: ChunkPosterior) -> Floats:
        """The posterior's own tail is a floor, so that no pick contradicts the rest of the fit."""
        side, threshold = self.threshold.side, self._thresholds(part)
        chance = part.posterior.evaluate(lambda block, y: [block.tail(y, side < 0)], threshold)[0]
        for own in self._candidates(part):
            own = own.take(np.flatnonzero(chance[own.places] <= self.most_false))
            wider = chance_false(part.model, own, part.new, side, self.weights)
            chance[own.places] = np.maximum(chance[own.places], wider)
        return chance

    def _tally(self, part: ChunkPosterior) -> tuple[Ints, Floats]:
        """Keys that sort by group and then from the surest row, with their numbers of rows."""
        steps = self._steps(part)
        keys = ((part.rows.groups.code + 1) * MOST_STEPS - steps)[steps > 0]
        return _merged((keys, np.ones(keys.size)))


def _kept(part: ChunkPosterior, name: str, owner: object, compute: Any) -> Any:
    """A table in memory keeps the work of its latest selection only."""
    latest = part.rows.once(Selection, dict)
    if name not in latest or latest[name][0] is not owner:
        latest[name] = owner, compute()
    return latest[name][1]


def _merged(*tallies: tuple[Ints, Floats]) -> tuple[Ints, Floats]:
    keys, counts = map(np.concatenate, zip(*tallies, strict=True))
    keys, place = np.unique(keys, return_inverse=True)
    return keys, np.bincount(place, counts).astype(float)


def _cutoffs(keys: Ints, counts: Floats, groups: int, fdr: float) -> Ints:
    """The most rows of each group whose chances of being false average no more than `fdr`."""
    group, steps = keys // MOST_STEPS, -keys % MOST_STEPS
    excess = np.append(0, (counts * (np.exp(-steps / STEPS_A_LOG) / fdr - 1)).cumsum())
    allowed = excess[1:] <= excess[np.searchsorted(group, group)]
    least = Groups(group[allowed], groups).min(steps[allowed].astype(float))
    return np.minimum(least, MOST_STEPS).astype(np.intp)


def select(fitted: FittedTable, above: Any, below: Any, fdr: Any) -> Bools:
    rule = Selection.of(fitted, above, below, fdr)
    return np.concatenate(fitted.posteriors.reduce(lambda part: [rule(part)]))


def as_boolean(table: Any, name: str) -> Any:
    """A table of any kind, with a column of ones and zeros turned into true and false."""
    import narwhals as nw

    if hasattr(table, "astype"):  # Narwhals does not take Dask tables without a plugin.
        return table.astype({name: bool})
    return nw.from_native(table).with_columns(nw.col(name) > 0).to_native()
