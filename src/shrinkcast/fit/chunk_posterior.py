"""What a fitted prior says about one chunk of rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.marginals import Marginals
from shrinkcast.distributions.ranks import RankComponents, RankReference
from shrinkcast.distributions.ratios import Ratios, logs_of
from shrinkcast.fit.columns import Chunk
from shrinkcast.fit.estimates import CovarianceReader
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.subtables import free_name
from shrinkcast.model.fitted import BlockedRows, FittedPrior
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.numerics.memo import cached

if TYPE_CHECKING:
    from shrinkcast.fit.labelled_rows import LabelledRows
    from shrinkcast.fit.new_rows import NewRows

RESULTS = (
    "shrunk",
    "shrunk_sd",
    "shrunk_low",
    "shrunk_high",
    "next_sd",
    "next_low",
    "next_high",
    "prob_positive",
    "rank",
)


def result_names(taken: list[Any], signed: bool) -> dict[str, str]:
    """The name of each result column: `rank`, or `rank_2` if the input has one already."""
    wanted = (result for result in RESULTS if signed or result != "prob_positive")
    return {result: free_name(result, taken) for result in wanted}


@dataclass(frozen=True, eq=False)
class ChunkModel:
    """A model and its reader without the table, small enough to send to wherever a chunk is."""

    reader: Reader[Any]
    model: FittedPrior
    new_rows: NewRows | LabelledRows | None
    """What reads the rows, if they were given to `predict`."""

    def __call__(self, chunk: Chunk) -> ChunkPosterior:
        return chunk.once(self, lambda: self._apply(chunk))

    def _apply(self, chunk: Chunk) -> ChunkPosterior:
        if self.new_rows is None:
            return ChunkPosterior(self.model, self.reader(chunk), new=False)
        matched = self.new_rows(chunk)
        part = ChunkPosterior(self.model, matched.rows, new=True, earlier=matched.earlier)
        if isinstance(self.reader, CovarianceReader):
            part = replace(part, rows=self.reader.correlated(part.rows))
            len(part.posterior)  # So that `predict` itself refuses a matrix that it cannot use.
        return part


@dataclass(frozen=True)
class ChunkPosterior:
    """One chunk's rows, with the distributions of their true values and next measurements."""

    model: FittedPrior
    rows: Any
    new: bool
    earlier: Any = None
    """For new rows, the rows that the fit had for the same units: see `Matched`."""

    @cached
    def posterior(self) -> Joint:
        if isinstance(self.rows, BlockedRows):
            return self.rows.posterior(self.model, self.earlier, self.new)
        if self.new:
            return self.model.predict(self.rows, self.earlier)
        return self.model.posterior(self.rows)

    @cached
    def predictive(self) -> Joint:
        return self.model.forecast(self.rows, self.posterior)

    @cached
    def rank_components(self) -> RankComponents:
        return self.posterior.rank_components()

    def shown(self, values: Floats) -> Floats:
        """Values on the scale of `rows.estimate`, which holds the logs of ratios and of lifts, on
        that of the posterior."""
        posterior = self.posterior
        return posterior.transform.back(values) if isinstance(posterior, Ratios) else values

    @property
    def moved(self) -> Floats:
        """How far each estimate was moved, on the scale of its standard error."""
        return np.abs(logs_of(self.posterior).moments[0] - self.rows.estimate)

    @property
    def covers(self) -> Bools:
        return self.rows.measured & (not self.new and self.model.claim.estimates != "none")

    def results(self, tails: tuple[float, float], reference: RankReference) -> dict[str, Floats]:
        """The table's added columns."""
        neutral = self.posterior.transform.neutral if isinstance(self.posterior, Ratios) else 0.0

        def forecast(block: Marginals) -> list[Floats]:
            sd = block.moments()[1]
            return [sd, *block.quantiles(tails, sd.size)]

        def truth(block: Marginals) -> list[Floats]:
            mean, sd = block.moments()
            return [mean, sd, *block.quantiles(tails, sd.size), block.sf(np.full(sd.size, neutral))]

        values = self.posterior.evaluate_with(self.predictive, truth, forecast)
        shrunk, positive, following = values[:4], values[4], values[5:]
        unit = self.model.next_unit(self.rows)
        for column in following:
            column /= unit
        ranks = self.posterior.ranks_in(reference, self.rank_components)
        return dict(zip(RESULTS, (*shrunk, *following, positive, ranks), strict=True))
