"""A table with the model that was fitted to it: what lies behind a `Fit`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from shrinkcast.distributions.ranks import RankReference
from shrinkcast.fit.chunk_posterior import ChunkModel, ChunkPosterior
from shrinkcast.fit.diagnostics import Diagnosis, diagnose
from shrinkcast.fit.parameters.table import Parameters
from shrinkcast.fit.parameters.units import parameters_of
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.remembered import Remembered
from shrinkcast.fit.sources import InMemorySource, Source
from shrinkcast.fit.summary import Totals, describe
from shrinkcast.model.fitted import FittedPrior
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.numerics.memo import cached

Training = tuple[Source, Reader[Any]]


class FittedTable:
    """What reports, backtests and the command read. It is no part of the public interface."""

    def __init__(
        self,
        source: Source,
        reader: Reader[Any],
        model: FittedPrior,
        training: Training | None = None,
    ) -> None:
        self.source, self.reader, self.model = source, reader, model
        self.new = training is not None
        """Whether the rows came from `predict`, and so took no part in fitting the model."""
        self.training = training or (source, reader)
        """The table that the model was fitted to, and its reader."""
        new_rows = None
        if training is not None:
            from shrinkcast.fit.labelled_rows import LabelledRows
            from shrinkcast.fit.new_rows import NewRows

            new_rows = (
                LabelledRows.of(reader, *training)
                if reader.labelling
                else NewRows.of(source, reader, *training)
            )
        self.chunk_model = ChunkModel(reader, model, new_rows)

    @property
    def posteriors(self) -> Chunks[ChunkPosterior]:
        """The rows and their distributions, chunk by chunk."""
        return self.source.chunks.map(self.chunk_model)

    @cached
    def whole(self) -> ChunkPosterior:
        """The rows and their distributions, all in memory."""
        return self.chunk_model(self.source.whole())

    @cached
    def diagnosis(self) -> Diagnosis:
        """What the checks of the model find. They are not for new rows."""
        return diagnose(self.source.chunks, self.chunk_model)

    @cached
    def totals(self) -> Totals:
        """The sums behind the printed summary."""
        totals = self.posteriors.reduce(Totals.of)
        # Stein's estimate of the error saved rests on the same assumptions as the guarantee.
        if totals.raw_error and self.diagnosis.broken:
            return replace(totals, saved=0.0, raw_error=0.0)
        return totals

    @cached
    def rank_reference(self) -> RankReference:
        """The summary of all the rows against which each chunk's rows are ranked."""
        # A streamed table is flat, so its rows are ranked in the groups that were counted.
        streamed = not (self.new or isinstance(self.source, InMemorySource))
        ranked = self.model.design.count * (self.model.finite_moments[0] == 2) if streamed else None
        return RankReference(self.posteriors.map(lambda part: part.rank_components), ranked)

    @cached
    def learned(self) -> Parameters:
        """What the model learned about the population."""
        source, reader = self.training
        saved = isinstance(source, Remembered) and source.parameters
        return saved or parameters_of(self.model, reader, source.chunks.map(reader))

    def parameters(self, level: float = 0.95) -> dict[str, Any]:
        return self.learned.columns(level)

    def describe(self) -> list[str]:
        """The first lines of the printed summary."""
        return describe(self.totals, self.model.name, self.training[1], self.new)
