"""What a table's labels mean, and which effects they can support."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups

ROW, UNIT, PERIOD, FIRST_LEVEL = range(4)
"""The rows of `Rows.labels`: each row's number in the table, its unit's number, its period in
typical steps, and then the number of its label in each level."""


@dataclass(frozen=True, eq=False)
class Structure:
    """Each metric within each `by` group is a group of the design, with its own scale and tails.

    The groups that share effects, which are all the metrics of one `by` group, form a *part*.
    """

    level_names: tuple[str, ...]
    part: Ints
    """Of each group, as is the metric."""
    metric: Ints
    error_correlation: Floats | None
    """Between the metrics of one unit in one period. None means that the errors are independent."""

    @property
    def metrics(self) -> int:
        return int(self.metric.max()) + 1


def series_keys(labels: Floats, groups: Groups) -> Floats:
    """A number for each row that is the same for the rows of one unit, `by` group and metric."""
    return labels[UNIT] * groups.count + groups.code


class Terms(NamedTuple):
    """The effects in one part."""

    metrics: int
    levels: tuple[int, ...]
    """Those that have effects, by their place in `Structure.level_names`."""
    periods: bool

    @classmethod
    def of(cls, labels: Floats, metrics: int) -> Terms:
        """From the labels of the measured rows.

        A level with one label cannot be told from the mean, nor one with a label for each row
        from the rows' own terms.
        """
        counts = [np.unique(codes).size for codes in labels[FIRST_LEVEL:]]
        levels = tuple(k for k, count in enumerate(counts) if 1 < count < labels.shape[1])
        return cls(metrics, levels, np.unique(labels[PERIOD]).size > 1)

    @property
    def units(self) -> bool:
        """Whether a unit has several rows, and so effects of its own."""
        return self.periods or self.metrics > 1

    @property
    def exist(self) -> bool:
        return self.units or bool(self.levels)
