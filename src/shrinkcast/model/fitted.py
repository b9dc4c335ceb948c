"""A prior fitted to a table: plain data that answers for any rows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkcast.distributions.joint import Joint
from shrinkcast.distributions.stacked import Stacked
from shrinkcast.errors import InputError
from shrinkcast.model.claims import NAIVE, Claim, unproved, with_shared_effects
from shrinkcast.model.design import Design
from shrinkcast.model.hierarchical import Hierarchical
from shrinkcast.model.likelihood import Likelihood, Pooled, PriorFacts
from shrinkcast.model.nodes import Nodes
from shrinkcast.model.notes import notes_on_rows
from shrinkcast.model.prior import Prior
from shrinkcast.model.regressors import Trend
from shrinkcast.model.rows import Estimates, Rows
from shrinkcast.model.standardised import StandardisedRows
from shrinkcast.model.targets import Subspace
from shrinkcast.numerics.arrays import Bools, Floats, Ints
from shrinkcast.numerics.chunks import Chunks, InMemory
from shrinkcast.numerics.memo import cached

if TYPE_CHECKING:
    from shrinkcast.model.structure.effects import Effects
    from shrinkcast.model.structure.labels import Structure
    from shrinkcast.model.structure.learned import Learned

Part = tuple[Bools, Callable[[Bools], Joint]]
"""Some rows, and what makes their distribution from that mask."""


def fit_prior(
    prior: Prior,
    likelihood: Likelihood,
    table: Chunks[Any],
    trend: Trend = None,
    structure: Structure | None = None,
) -> FittedPrior:
    """Standardise each group, and integrate out the prior's hyperparameters there.

    A table with `structure` is one chunk.
    """
    design = Design.of(table.map(likelihood.as_estimates), prior.targets, prior.guard_kind, trend)
    shrunk, refusal = prior.shrinks(design), prior.refusal(design)
    nodes, log_marginal, facts = None, np.zeros(shrunk.size), PriorFacts(NAIVE, "proved", False)
    effects = None
    if refusal:
        facts = PriorFacts(unproved(refusal), "none", False)
    elif shrunk.any():
        design = likelihood.adjusted(design)
        facts = prior.facts(design, shrunk)
        rows = table.map(partial(_rows_in_fit, likelihood, design, shrunk))
        prior = prior.calibrated(likelihood, rows, design)
        if structure is None:
            nodes, log_marginal = prior.integrate(likelihood, rows, design)
        else:
            from shrinkcast.model.structure.propagation import fit_effects

            (whole,) = table.reduce(lambda chunk: [chunk])
            standardised = _standardised(likelihood, design, shrunk, whole)
            effects, nodes = fit_effects(
                prior, likelihood, design, structure, standardised, whole.labels, shrunk
            )
    claim = likelihood.claim(facts)
    if effects is not None:
        claim = with_shared_effects(claim, effects.structure.error_correlation is not None)
    return FittedPrior(
        prior, likelihood, design, shrunk, nodes, log_marginal, claim, refusal, effects
    )


def _in_fit(likelihood: Likelihood, shrunk: Bools, rows: Rows) -> Bools:
    informative = likelihood.informative(rows)
    return informative if shrunk.all() else informative & shrunk[rows.groups.code]


def _standardised(
    likelihood: Likelihood, design: Design, shrunk: Bools, rows: Rows
) -> StandardisedRows:
    return rows.once(
        design, lambda: likelihood.standardise(design, rows, _in_fit(likelihood, shrunk, rows))
    )


def _rows_in_fit(
    likelihood: Likelihood, design: Design, shrunk: Bools, rows: Rows
) -> StandardisedRows:
    standardised = _standardised(likelihood, design, shrunk, rows)
    return likelihood.decorrelated(standardised.where(_in_fit(likelihood, shrunk, rows)))


@dataclass(frozen=True, eq=False)
class FittedPrior:
    """What was learned from a table. It holds no rows, unless they depend on each other."""

    prior: Prior
    likelihood: Likelihood
    design: Design
    shrunk: Bools
    """The groups that were large enough to fit. The others keep their raw numbers."""
    nodes: Nodes | None
    """None if no group was."""
    log_marginal: Floats
    claim: Claim
    refusal: str | None
    """Why there is no posterior, if there is none."""
    effects: Effects | None = None
    """What the rows share, in a table with levels, periods or metrics."""
    saved_effects: Learned | None = None
    """What a saved prior has in place of those."""

    @cached
    def learned_effects(self) -> Learned | None:
        if not self.effects:
            return self.saved_effects
        from shrinkcast.model.structure.learned import Learned

        return Learned.of(self.effects)

    @property
    def name(self) -> str:
        return self.likelihood.name(self.prior.name)

    @property
    def target_weights(self) -> Floats:
        return self.prior.target_weights(self.nodes, self.shrunk)

    @cached
    def finite_moments(self) -> tuple[Ints, Ints]:
        """How many of the first two moments a measured row has in each group, and a blank one."""
        measured = np.full(self.shrunk.size, 2)
        if (scale := self.likelihood.unknown_scale) is not None:
            df = scale.df + self.prior.scale_df(self.design.residual_df) * self.shrunk
            measured = np.minimum(np.ceil(df) - 1, 2).astype(np.intp)
        return measured, np.minimum(measured, self.prior.finite_moments(self.design))

    def notes(self, name_blanks: Callable[[Bools], str]) -> list[str]:
        """What the user should know about the rows that were not shrunk in the usual way."""
        moments, shared = self.finite_moments[1], self.effects is not None
        return notes_on_rows(self.prior, self.design, self.shrunk, moments, shared, name_blanks)

    def fewer_nodes(self) -> Nodes:
        return self._fewer_nodes

    @cached
    def _fewer_nodes(self) -> Nodes:
        assert self.nodes is not None
        return self.prior.for_fitted_rows(self.likelihood, self.nodes, self.design)

    def _fewest_nodes(self) -> Nodes:
        """An unseen unit needs no nodes but a measured one's, which may have been thinned."""
        return min(self.fewer_nodes(), self.nodes_for_new_units, key=lambda own: own.weight.size)

    @property
    def nodes_for_unseen(self) -> Nodes:
        factor = self.prior.for_unseen_rows(nodes := self._fewest_nodes(), self.design)
        return nodes if factor is None else nodes.reweighted(factor)

    @cached
    def nodes_for_new_units(self) -> Nodes:
        assert self.nodes is not None
        return self.prior.for_new_measurements(self.nodes, self.fewer_nodes(), self.design)

    def posterior(self, rows: Rows) -> Joint:
        """The true values of a chunk of the table that was fitted."""
        self._refuse_if_improper()
        standardised = _standardised(self.likelihood, self.design, self.shrunk, rows)
        if self.effects is not None:
            from shrinkcast.model.structure.joint import Shared

            speaking = self.effects.speaking_rows()
            placed = self.effects.cavities.placed(standardised).take(speaking)
            part: Part = self._is_shrunk(rows), partial(self._hierarchical, placed)
            shared = Shared.of(rows, self._stacked(rows, None, [part]), self.effects, speaking)
            return self.likelihood.restored(shared, rows)
        moments = int(self.finite_moments[0][0])
        joint = self.likelihood.correlated_posterior(
            standardised, self.nodes, self._evidence, moments
        )
        if joint is None:
            shrunk = self._is_shrunk(rows)
            make = partial(self._hierarchical, standardised, whole_fit=True)
            joint = self._stacked(rows, None, [(shrunk, make)])
        return self.likelihood.restored(joint, rows)

    def predict(self, rows: Rows, earlier: Rows | None = None) -> Joint:
        """The true values of other rows.

        `earlier` has the row of the fit for each unit that was in it, and a blank for the rest.
        """
        self.refuse_if_unable_to_predict()
        shrunk, nobody = self._is_shrunk(rows), np.zeros(rows.se.size, dtype=bool)
        new = self.likelihood.standardise(self.design, rows, nobody)
        known, before = nobody, new
        if earlier is not None:
            known = self.likelihood.informative(earlier)
            before = self.likelihood.standardise(self.design, earlier, known)
        if related := self.effects or self.saved_effects:
            effects, places = self._effects_with(rows, new, earlier, known)
            before = effects.cavities.placed(effects.rows).take(places)
            new = before.or_else(
                ~known,
                replace(new, design=before.design, location_variance=before.location_variance),
            )
        unchanged = partial(self._hierarchical, before.or_else(known, new))
        updated: Callable[[Bools], Joint] = partial(self._new_units, new, before)
        has_update = self.likelihood.informative(rows)
        if known.any() and (table := self.likelihood.dependent_rows()) is not None:
            updated = partial(self.likelihood.known_units, self.posterior(table), rows, earlier)
            has_update = has_update | known
        parts: list[Part] = [
            (shrunk & ~has_update, unchanged),
            (shrunk & has_update & ~known, partial(self._new_units, new, None)),
            (shrunk & has_update & known, updated),
        ]
        joint = self._stacked(rows, earlier, parts)
        if related:
            from shrinkcast.model.structure.joint import Shared

            joint = Shared.of(rows, joint, effects, places)
        return self.likelihood.restored(joint, rows, earlier, new=True)

    def _effects_with(
        self, rows: Rows, new: StandardisedRows, earlier: Rows | None, known: Bools
    ) -> tuple[Effects, Ints]:
        """The effects of a table that has these rows, and their places in it.

        Only rows that change what is known of a fitted row need the fitted table.
        """
        from shrinkcast.model.structure.learned import follows_the_table
        from shrinkcast.model.structure.new_rows import from_learned, with_new_rows
        from shrinkcast.model.structure.sites import updated_sites

        update = partial(updated_sites, self.likelihood, self.nodes_for_new_units, new=True)
        effects, labels = self.effects, rows.labels
        assert labels is not None
        if effects and (known.any() or not follows_the_table(effects, labels, rows.groups)):
            return with_new_rows(effects, rows, new, earlier, known, self.shrunk, update)
        assert self.learned_effects is not None
        alone = from_learned(self.learned_effects, new, labels, self.shrunk, update)
        return alone, np.arange(known.size)

    def refitted(self, rows: StandardisedRows) -> tuple[Joint, Floats]:
        """The posterior and the log marginals of other data, with the prior held as it is."""
        nodes, log_marginal = self.prior.integrate(self.likelihood, InMemory(rows), self.design)
        return replace(self, nodes=nodes)._hierarchical(rows, ~rows.blank), log_marginal

    def forecast(self, rows: Rows, posterior: Joint) -> Joint:
        """The next measurements of rows whose true values have this `posterior`."""
        return posterior.forecast(self.likelihood.next_size(self.design, rows))

    def next_unit(self, rows: Rows) -> Floats | float:
        return self.likelihood.next_unit(self.design, rows)

    def refuse_if_unable_to_predict(self) -> None:
        self._refuse_if_improper()
        if any(isinstance(centre.target, Subspace) for centre in self.design.centres):
            raise InputError("toward has no values for new rows; give covariates instead")

    def _refuse_if_improper(self) -> None:
        if self.refusal:
            raise InputError(f"{self.refusal} Raise a1, or study it with sc.risk and sc.paper.")

    def _is_shrunk(self, rows: Rows) -> Bools:
        return np.full(rows.se.size, rows.groups.broadcast(self.shrunk))

    def _stacked(self, rows: Rows, earlier: Rows | None, parts: list[Part]) -> Joint:
        """The parts as one distribution, with the rows of the groups that are not shrunk."""
        raw: Part = ~self._is_shrunk(rows), partial(self.likelihood.unshrunk, rows, earlier)
        made = [(chosen, make(chosen)) for chosen, make in [*parts, raw] if chosen.any()]
        if len(made) == 1:
            return made[0][1]
        return Stacked(rows.groups, [(np.flatnonzero(chosen), joint) for chosen, joint in made])

    def _settings(self, rows: StandardisedRows) -> dict[str, Any]:
        moments = None
        if self.finite_moments[int(rows.blank.any())].min() < 2:
            of_measured, of_blank = (each[rows.groups.code] for each in self.finite_moments)
            moments = np.where(rows.blank, of_blank, of_measured)
            if moments.min() < 0:
                rows = replace(rows, location=np.where(moments < 0, np.nan, rows.location))
        return {
            "likelihood": self.likelihood,
            "design": self.design,
            "rows": rows,
            "merge": self.prior.merges,
            "finite_moments": None if moments is None or moments.min() == 2 else moments,
        }

    def _hierarchical(
        self, rows: StandardisedRows, chosen: Bools, whole_fit: bool = False
    ) -> Hierarchical:
        assert self.nodes is not None
        rows = rows.where(chosen)
        unseen = rows.blank.all()
        fewer = self._fewest_nodes if unseen and not whole_fit else self.fewer_nodes
        return Hierarchical(
            **self._settings(rows),
            prior=self.prior,
            all_nodes=fewer() if unseen else self.nodes,
            fewer_nodes=fewer,
            log_evidence=self._evidence if whole_fit else None,
        )

    def _new_units(
        self, rows: StandardisedRows, earlier: StandardisedRows | None, chosen: Bools
    ) -> Joint:
        from shrinkcast.model.new_units import NewUnits

        rows = rows.where(chosen)
        if earlier is None:
            return NewUnits(**self._settings(rows), nodes=self.nodes_for_new_units)
        earlier = earlier.where(chosen)
        ratio = rows.scale / earlier.scale
        x = rows.x * ratio + (rows.location - earlier.location) / earlier.scale
        rows = replace(earlier, x=x, noise=rows.noise * ratio**2, counts=rows.counts)
        return NewUnits(**self._settings(rows), nodes=self.fewer_nodes(), earlier=earlier)

    def _evidence(self, pooled: Pooled) -> float:
        """log p(y | x), for the y that was `pooled` with the table."""
        if self.nodes is None or pooled.log_constant == -np.inf:
            return pooled.log_constant
        after = self.prior.integrate(pooled.likelihood, InMemory(pooled.rows), self.design)[1]
        return pooled.log_constant + float(np.sum(after - self.log_marginal))


@dataclass(frozen=True)
class BlockedRows(Estimates):
    """Rows whose posterior depends on others of the same chunk."""

    @abstractmethod
    def posterior(self, model: FittedPrior, earlier: Estimates | None, new: bool) -> Joint: ...
