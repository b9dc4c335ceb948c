"""What a joint distribution of units must provide. `Distribution` builds its methods on this."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from shrinkcast.distributions.marginals import MOST_RANKED, Components, Marginals
from shrinkcast.distributions.ranks import RankComponents, RankReference
from shrinkcast.errors import InputError
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.groups import Groups
from shrinkcast.numerics.memo import cached
from shrinkcast.numerics.threads import in_threads

if TYPE_CHECKING:
    from shrinkcast.distributions.rank_spread import DrawnRanks, IndependentRanks

VALUES_DRAWN, FEWEST_DRAWS, ENOUGH_DRAWS, MOST_DRAWS = 4_000_000, 400, 2000, 20_000
"""Ranks are drawn if the budget of values allows enough draws, since draws carry the doubt about
the prior as well. For counts and `dependent` units, even the fewest are better than none."""

Summary = Callable[..., Sequence[Floats] | Floats]
"""(a block's `Marginals`, *arguments for its units) → several values for each of those units."""
Blocks = Iterable[tuple[slice | Ints, Marginals]]
"""Sets of units with their marginals. Every unit is in one, and may be listed in it twice."""
Makers = Iterable[Callable[[], tuple[slice | Ints, Marginals]]]
"""The same, each to be made by the thread that will use it."""


class Joint(ABC):
    """The joint distribution of some units' true values, or of their next measurements."""

    groups: Groups
    """The group of each unit. Units are ranked within their groups."""
    upper: Floats | None = None
    """The greatest value of each unit, for rates and counts, whose least is 0."""
    whole: bool = False
    """Whether the values are whole numbers."""
    dependent: bool = True
    """Whether the units may share more than their prior, so that their ranks are best drawn."""

    @abstractmethod
    def blocks(self) -> Blocks: ...

    @abstractmethod
    def draw(self, count: int, generator: np.random.Generator) -> Floats:
        """(count, units) joint draws."""

    @abstractmethod
    def terms(self, weights: Floats) -> list[Components]:
        """Independent mixtures that add up to Σ weightᵢ · unitᵢ."""

    @abstractmethod
    def forecast(self, size: Floats) -> Joint:
        """The next measurements, with these standard errors, or these sizes for counts."""

    def log_joint(self, y: Floats) -> float:
        """The log density at y, without the units whose y is NaN. Here they are independent."""
        logs = self.evaluate(lambda block, y: [block.logpdf(y)], y)[0]
        return float(logs[~np.isnan(y)].sum())

    def __len__(self) -> int:
        return self.groups.code.size

    def makers(self) -> Makers:
        return (partial(lambda made: made, block) for block in self.blocks())

    def evaluate(self, summary: Summary, *arguments: Floats) -> Floats:
        """Apply `summary` to each block, giving (values, units). Arguments end in units."""
        return self._gathered(self.makers(), summary, *arguments)

    def evaluate_with(self, forecast: Joint, own: Summary, of_next: Summary) -> list[Floats]:
        """The values of one summary of these units, and then those of another of their forecast."""
        return [*self.evaluate(own), *forecast.evaluate(of_next)]

    def _gathered(self, makers: Makers, summary: Summary, *arguments: Floats) -> Floats:
        result: dict[str, Floats] = {}

        def summarise(make: Callable[[], tuple[slice | Ints, Marginals]]) -> None:
            units, marginals = make()
            values = summary(marginals, *(argument[..., units] for argument in arguments))
            whole = result.setdefault("values", np.empty((len(values), len(self))))
            for into, own in zip(whole, values, strict=True):
                into[units] = own

        list(in_threads(summarise, makers))
        return result["values"]

    @cached
    def moments(self) -> Floats:
        """The means and the standard deviations, as (2, units)."""
        return self.evaluate(lambda block: block.moments())

    def comparable_makers(self) -> Makers:
        """The marginals without the uncertainty in a level that all share, which moves no rank."""
        return self.makers()

    @cached
    def normals(self) -> Floats:
        """(3, components, units): the weights, means and sds of the normals to rank by."""
        flat = self._gathered(self.comparable_makers(), padded_normals)
        return flat.reshape(3, MOST_RANKED, len(self))

    def rank_components(self) -> RankComponents:
        return RankComponents.of(self.groups, self.normals)

    def ranks_in(self, reference: RankReference, own: RankComponents) -> Floats:
        """Expected ranks among the `reference`, which may hold the units of other chunks too."""
        return reference.ranks(own)

    def scenarios(self, units: Ints, count: int) -> Floats:
        """`normals` of one group's `units` in equally likely scenarios that make them independent.

        The result is (3, components, count, units).
        """
        return np.repeat(self.normals[:, :, None, units], count, axis=2)

    def draw_comparable(self, count: int, generator: np.random.Generator) -> Floats:
        """Joint draws on any increasing scale."""
        return self.draw(count, generator)

    def of_ranks(
        self, summary: Callable[[IndependentRanks | DrawnRanks], Sequence[Floats]], side: int = 1
    ) -> Floats:
        """Summarise the ranks from the highest, or from the lowest if `side` is −1."""
        count = min(VALUES_DRAWN // len(self), MOST_DRAWS)
        if self.whole and count < FEWEST_DRAWS:
            raise InputError(
                f"the ranks of next counts are drawn, for at most {VALUES_DRAWN // FEWEST_DRAWS:,} "
                "units; those of the posterior have no limit"
            )
        from shrinkcast.distributions.rank_spread import DrawnRanks, IndependentRanks

        known = np.isfinite(self.normals.sum(axis=(0, 1)))
        ranks: IndependentRanks | DrawnRanks = DrawnRanks(np.empty((1, 0), dtype=np.intp))
        if known.any() and count >= (
            FEWEST_DRAWS if self.whole or self.dependent else ENOUGH_DRAWS
        ):
            generator = np.random.default_rng(0)
            draws = side * self.draw_comparable(count, generator)[:, known]
            # Less than 1 of noise breaks the ties between counts at random.
            draws += generator.random(draws.shape) if self.whole else 0
            ranks = DrawnRanks.of(self.groups.take(known), draws)
        elif known.any():
            ranks = IndependentRanks.of(self.groups.take(known), self.normals[..., known], side)
        values = summary(ranks)
        result = np.full((len(values), len(self)), np.nan)
        result[:, known] = values
        return result

    def prob_best(self) -> Floats:
        from shrinkcast.distributions.best import counted_wins, integrated_wins

        # No normal approximation gives the chance of a tie between whole numbers.
        if self.whole:
            return counted_wins(self.groups, self.draw, self.moments)
        return integrated_wins(self.groups, self.normals, self.scenarios)


def padded_normals(marginals: Marginals) -> Floats:
    """`as_normals` as (3 · MOST_RANKED, units), with no weight on the extra components."""
    normals = marginals.as_normals()
    padded = np.zeros((3, MOST_RANKED, normals[1].shape[1]))
    for into, values in zip(padded, normals, strict=True):
        into[: len(values)] = values
    return padded.reshape(3 * MOST_RANKED, -1)
