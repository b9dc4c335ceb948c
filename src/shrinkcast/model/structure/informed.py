"""The mixed model of new rows alone, with what was learned as its prior."""

from __future__ import annotations

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.model.structure.blocks import square_root
from shrinkcast.model.structure.cubature import Cubature
from shrinkcast.model.structure.effects import Part
from shrinkcast.model.structure.labels import UNIT, Terms
from shrinkcast.model.structure.layout import MOST_ENTRIES, CoefficientPrior, Layout
from shrinkcast.model.structure.learned import NONE, Chained, LearnedPart
from shrinkcast.model.structure.variances import Variances
from shrinkcast.numerics.arrays import Floats, Ints

SWITCHED_OFF = -200.0
"""A log variance that is as good as −∞."""


class InformedLayout(Layout):
    """Each row's η is its `offset`, plus multiples of independent effects: standard normal ones in
    the border, one for each nested label, and its unit's.

    Those variances are all fixed, so they take the places that exceptions have in a fit's layout.
    """

    def __init__(
        self,
        learned: LearnedPart,
        rows: Ints,
        labels: Floats,
        metric: Ints,
        design: Floats,
        error_correlation: Floats | None,
    ) -> None:
        k, width = len(learned.lasting), len(learned.common_root)
        if rows.size * width > MOST_ENTRIES:
            raise InputError(f"this fit predicts at most {MOST_ENTRIES // width:,} rows at once")
        terms, flat = (
            Terms(k, learned.levels, bool(learned.periods.size)),
            np.zeros((k, len(design))),
        )
        variances = Variances(terms, np.zeros(k, dtype=bool))
        super().__init__(
            rows, labels, metric, design, variances, CoefficientPrior(flat, flat), error_correlation
        )
        self._learned = learned
        self._links: dict[int, list[tuple[Ints, Floats]]] = {place: [] for place in learned.nested}
        """For each nested level, labels of the fit on which the rows depend, and by how much."""
        self._on_common, unknown_walk = self._direct_loadings(flat.size, len(design))
        self._means = self._on_common @ learned.common_mean.T
        self._add_nested_labels()
        self._add_units(labels[UNIT, self.rows])
        self.offset = self._means.mean(axis=1)
        between = (self._means - self.offset[:, None]) / np.sqrt(len(learned.common_mean))
        crossing = [self._link_labels(place) for place in learned.nested]
        crossing += [self._as_columns(place) for place in self.first_column]
        self._set_border([self._on_common @ learned.common_root, between, unknown_walk, *crossing])

    def as_part(self) -> Part:
        """With a single θ, at which the variances of a fit are switched off."""
        theta = SWITCHED_OFF * self.variances.is_log_variance
        theta[: self.variances.terms.metrics] = 0
        return Part(self._learned.number, self, Cubature(theta, np.zeros((0, theta.size))))

    def _direct_loadings(self, column: int, q: int) -> tuple[Floats, Floats]:
        """Each row's on the common effects, and on what the walk does in periods without data."""
        learned, row, k = self._learned, np.arange(self.rows.size), self.variances.terms.metrics
        loadings = np.zeros((row.size, len(learned.common_root)))
        loadings[row[:, None], self.columns[:, :q]] = self.values[:, :q]
        for place, level in enumerate(self.levels):
            self.of_labels[place] = learned.level_variance[place, self.metric[level.row]]
            if (keys := learned.crossed.get(place)) is not None:
                found = _places(keys, level.key)
                self.of_labels[place][found != NONE] = 0
                loadings[row, column + found.clip(0)[level.code]] = found[level.code] != NONE
                column += keys.size
        if not learned.periods.size:
            return loadings, loadings[:, :0]
        # A random walk is expected to run straight between the periods at which it is known.
        known, period = learned.periods, np.searchsorted(self.periods, self.period)
        weights = np.array([np.interp(self.periods, known, one) for one in np.eye(known.size)]).T
        times, misses = np.append(self.periods, known), np.hstack([np.eye(len(weights)), -weights])
        root = square_root((misses @ -np.abs(times - times[:, None]) @ misses.T)[None] / 2)[0]
        of_metric = np.eye(k)[self.metric, None]
        loadings[:, column:] = (weights[period, :, None] * of_metric).reshape(row.size, -1)
        unknown = root[period, :, None] * of_metric * np.sqrt(learned.step_variance)
        return loadings, unknown.reshape(row.size, -1)

    def _add_nested_labels(self) -> None:
        self._own = {
            place: _places(effects.key, self.levels[place].key)
            for place, effects in self._learned.nested.items()
        }
        for place, found in self._own.items():
            level, effects = self.levels[place], self._learned.nested[place]
            self.of_labels[place][found != NONE] = effects.covariance[found[found != NONE], 0, 0]
            self._means += _taken(effects, found[level.code]).mean[:, :, 0]
        for depth, (place, found) in enumerate(self._own.items()):
            self._follow_chain(depth, found[self.levels[place].code], 1.0, 0.0)

    def _follow_chain(self, depth: int, label: Ints, own: float, carried: Floats | float) -> None:
        """Add the uncertainty of the effect of each row's `label`, and of the labels that hold it.

        A row has the first `own` times, and each of them `carried` times through the regressions.
        """
        for place, effects in list(self._learned.nested.items())[depth:]:
            effects = _taken(effects, label)
            loading, own = (own + carried) * (label != NONE), 0.0
            self._on_common += loading[:, None] * effects.on_common[:, 0]
            self._links[place].append((label, loading))
            label, carried = effects.parent, carried + loading * effects.on_outer[:, 0]

    def _add_units(self, unit: Floats) -> None:
        learned, first, second = self._learned, self.blocks.first, self.blocks.second
        one, other, is_new = self.metric[first], self.metric[second], np.ones(unit.size, dtype=bool)
        within = np.zeros(first.size)
        if learned.states is not None:
            found, time = _places(learned.states.key, unit), learned.time_constant[:, None]
            states, is_new, k = _taken(learned.states, found), found == NONE, len(learned.lasting)
            decay = np.exp((np.where(is_new, -np.inf, learned.latest[found]) - self.period) / time)
            lag = np.abs(self.period[first] - self.period[second])
            for drift, left, constant in zip(learned.drift, decay, time, strict=True):
                fresh = np.exp(-lag / constant) - self.blocks.outer(left)
                within += drift[one, other] * fresh / len(decay)
            row, of_metric = np.arange(unit.size), np.eye(k)[self.metric]
            self._means += states.mean[row, :, self.metric]
            self._means += states.mean[row, :, k + self.metric] * decay.T
            loading = np.hstack([of_metric, of_metric * decay.mean(axis=0)[:, None]])
            within += np.vecdot(
                np.einsum("is,ist->it", loading, states.covariance)[first], loading[second]
            )
            self._on_common += np.einsum("is,isc->ic", loading, states.on_common)
            self._follow_chain(0, states.parent, 0.0, np.vecdot(loading, states.on_outer))
        self.added_within = within + learned.lasting[one, other] * is_new[first]

    def _link_labels(self, place: int) -> Floats:
        """Set the rows' loadings on their own labels of a nested level.

        A row that has moved still depends on its former label, so such labels become columns.
        """
        level, links = self.levels[place], self._links[place]
        own = self._own[place][level.code]
        former = np.unique(
            np.hstack([label[(label != own) & (label != NONE)] for label, _ in links])
        )
        total = sum(loading * (label == own) for label, loading in links) + (own == NONE)
        self.levels[place] = level._replace(loading=total * ~np.isin(own, former))
        columns = sum((label[:, None] == former) * loading[:, None] for label, loading in links)
        return columns * np.sqrt(self._learned.nested[place].covariance[former, 0, 0])

    def _as_columns(self, place: int) -> Floats:
        """A level that is not nested among these rows."""
        level, sd = self.levels[place], np.sqrt(self.of_labels[place])
        uncertain = np.flatnonzero(sd)
        return (level.code[:, None] == uncertain) * (level.loading * sd[level.code])[:, None]

    def _set_border(self, loadings: list[Floats]) -> None:
        border = np.hstack(loadings)
        if len(border) < border.shape[1]:
            # A few rows have the same covariance with as few effects.
            border = np.transpose(np.linalg.qr(border.T, mode="r"))
        self.border = self.values = border
        self.transposed_border, self.first_column = border.T, {}
        self.width = self.first_step = border.shape[1]
        self.columns = np.arange(self.width)
        self.border_runs = [border[run.rows] for run in self.blocks.runs]
        self.parameter, self.span = self.parameter[:0], self.span[:0]
        self.coefficients = CoefficientPrior(np.zeros((1, self.width)), np.ones((1, self.width)))


def _places(keys: Floats, wanted: Floats) -> Ints:
    place = np.searchsorted(keys, wanted).clip(max=keys.size - 1)
    return np.where(keys[place] == wanted, place, NONE)


def _taken(chained: Chained, places: Ints) -> Chained:
    """Some entries, with zeros and no parent in place of `NONE`."""
    taken = Chained._make(array[places] for array in chained)
    for array in taken:
        array[places == NONE] = NONE if array is taken.parent else 0
    return taken
