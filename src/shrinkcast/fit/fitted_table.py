"""A table with the model that was fitted to it: what lies behind a `Fit`."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from shrinkcast.distributions.ranks import RankReference
from shrinkcast.fit.chunk_posterior import ChunkModel, ChunkPosterior
from shrinkcast.fit.reader import Reader
from shrinkcast.fit.sources import Source
from shrinkcast.fit.summary import Totals, describe
from shrinkcast.numerics.chunks import Chunks
from shrinkcast.priors.base import Model


class FittedTable:
    """What reports, backtests and the command read. It is no part of the public interface."""

    def __init__(self, source: Source, reader: Reader[Any], model: Model[Any], new: bool) -> None:
        self.source, self.reader, self.model = source, reader, model
        self.new = new
        """Whether the rows came from `predict`, and so took no part in fitting the model."""
        self.chunk_model = ChunkModel(reader, model, new)

    @property
    def posteriors(self) -> Chunks[ChunkPosterior]:
        """The rows and their distributions, chunk by chunk."""
        return self.source.chunks.map(self.chunk_model)

    @cached_property
    def whole(self) -> ChunkPosterior:
        """The rows and their distributions, all in memory."""
        return self.chunk_model(self.source.whole())

    @cached_property
    def totals(self) -> Totals:
        """The sums behind the printed summary."""
        return self.posteriors.reduce(Totals.of)

    @cached_property
    def rank_reference(self) -> RankReference:
        """The summary of all the rows against which each chunk's rows are ranked."""
        return RankReference(self.posteriors.map(lambda part: part.rank_components))

    def describe(self) -> list[str]:
        """The first lines of the printed summary."""
        return describe(self.totals, self.model.name, self.reader)
