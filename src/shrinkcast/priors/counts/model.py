"""The hierarchical model of counts, with its hyperparameters integrated out."""

import numpy as np

from shrinkcast.distributions.base import Distribution
from shrinkcast.distributions.counts.families import Family
from shrinkcast.errors import counted
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors.base import Claim, Model
from shrinkcast.priors.counts.hyper import Hyperprior
from shrinkcast.priors.counts.layout import Layout
from shrinkcast.priors.counts.nodes import Nodes
from shrinkcast.priors.counts.posterior import NextCounts, TrueRates
from shrinkcast.priors.counts.rows import Counts
from shrinkcast.priors.counts.sketch import Sketcher

NOT_COVERED = Claim(
    "none",
    "These are Bayes estimates under the exact likelihood of counts, and the minimax theorem "
    "is about normal errors. For large counts, stabilize=True has an approximate guarantee.",
)
FEWEST_TO_LEARN = 4
CLEAR_SDS = 3.0


class RateModel(Model[Counts]):
    """A model of counts, whose results are rates."""

    signed = False
    typical_size: Floats

    def next_unit(self, rows: Counts) -> Floats:
        """The next trials or exposure. Where there are none there is no next rate either."""
        size = rows.next_size(self.typical_size)
        return np.where(size > 0, size, np.nan)


class CountModel(RateModel):
    """Beta–Binomial or Gamma–Poisson, with regressions for the mean and the spread."""

    claim = NOT_COVERED

    def __init__(self, family: Family, table: Chunks[Counts], size_trend: bool) -> None:
        self.name, self.layout = family.name, Layout(table, size_trend)
        self.typical_size = self.layout.typical_size
        sketcher = Sketcher(Hyperprior(family, self.layout), self.layout)
        self.nodes = Nodes.of(*sketcher.settle(table), self.layout.measured)
        self.notes = [*self._scarcity_notes(), *self._trend_notes()]

    def posterior(self, rows: Counts, new: bool) -> TrueRates:
        return TrueRates(self.nodes, self.layout, rows, new)

    def predictive(self, rows: Counts, posterior: Distribution) -> NextCounts:
        assert isinstance(posterior, TrueRates)
        return NextCounts(posterior, rows.next_size(self.typical_size))

    def covers(self, rows: Counts) -> Bools:
        return np.zeros(rows.size.size, dtype=bool)

    def _scarcity_notes(self) -> list[str]:
        measured, events = self.layout.measured, self.layout.events
        few = f"fewer than {FEWEST_TO_LEARN} units with counts, so the spread rests on the prior"
        notes = {
            "no counts, and so no results": measured == 0,
            few: (measured > 0) & (measured < FEWEST_TO_LEARN),
            "only zeros, so trust the upper ends of the intervals more than the estimates": (
                (measured > 0) & (events == 0)
            ),
        }
        return [
            f"{counted(int(groups.sum()), 'group') if groups.size > 1 else 'The table'} had {note}."
            for note, groups in notes.items()
            if groups.any()
        ]

    def _trend_notes(self) -> list[str]:
        if not self.layout.trended:
            return []
        slope = self.nodes.points[:, self.layout.width - 1]
        mean = np.vecdot(slope, self.nodes.weight)
        clear = mean**2 > CLEAR_SDS**2 * np.vecdot((slope - mean[:, None]) ** 2, self.nodes.weight)
        if not clear.any():
            return []
        if clear.size > 1:
            found = f"In {counted(int(clear.sum()), 'group')} the rates move"
        else:
            found = f"The rates {'rise' if mean[0] > 0 else 'fall'}"
        return [f"{found} with the sample size, so each unit was shrunk toward others of its size."]
