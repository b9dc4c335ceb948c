"""Tests for the ways in which real tables break the model.

Each test is a pair of functions. One gives sums for each group, and the other turns sums into
p-values, so that it can judge the groups one by one and all together. A departure too small to
matter gets a p-value of 1, however large the table.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import bdtrc, chdtr, ndtr, ndtri

from shrinkcast.fit.diagnostics.sample import Sample
from shrinkcast.numerics.arrays import Floats, Ints
from shrinkcast.numerics.hashing import hash_uniform

FALSE_ALARMS = 0.01
"""The level of each test."""
CLOSE_CHANCE = 0.2
Finding = Ints | None
"""The groups at fault, which are none if only their total is; or None if nothing was found."""


def hidden_counts(sample: Sample) -> Finding:
    """Standard errors from the binomial or Poisson formula, which give back whole counts.

    For a proportion, x²(1 − x)/se² is the number of successes; for a rate, x²/se² is the number
    of events. Other numbers leave cos(2π · count) with a mean of 0, and Hoeffding's bound applies.
    """
    x, z = sample.estimate, sample.estimate / sample.se
    # Round numbers, such as 3 ± 1, give whole counts too.
    telling = (z > 0) & (np.abs(2 * z - np.round(2 * z)) > 1e-6)
    # Discrete estimates repeat, and copies of a row that is whole by chance are no more evidence.
    _, first = np.unique([sample.groups.code, x, sample.se], axis=1, return_index=True)
    telling &= np.isin(np.arange(x.size), first)

    def p_value(sums: Floats) -> Floats:
        rows, whole, even = sums
        # The square root of a rate, whose se is sound, gives only even or only odd numbers.
        # Its larger counts drift off them, which adds noise to both sums.
        large = (whole > 0.4 * rows) & (np.abs(even) < 0.9 * whole - 1.5 * np.sqrt(rows))
        return np.where(large, np.exp(-(whole**2) / (2 * rows)), 1)

    for certainty in (1, 100, np.inf):  # proportions, percentages, rates
        count = z**2 * (1 - x / certainty)
        even = np.cos(np.pi * np.where(telling, count, 0))
        # In a rounded file, only the small counts survive.
        for largest in (1e6, 20):
            used = telling & (count > 0.5) & (count < largest)
            sums = sample.sums(used, used * (2 * even**2 - 1), used * even)
            if (found := judge(sample, sums, p_value)) is not None:
                return found
    return None


def se_follows_estimate(sample: Sample) -> Finding:
    """Standard errors that are nearly a function of the estimates, by Chatterjee's (2021) ξ.

    Standard errors that follow the true values do no harm, and can give a high ξ too. They leave
    rows of like se to differ by their full noise, so such rows must also agree too closely.
    """
    code, sizes = sample.groups.code, sample.groups.sizes
    shuffled = hash_uniform(np.arange(code.size))
    by_se = np.lexsort((shuffled, sample.se, code))
    place, se = np.empty(code.size), sample.se[by_se]
    place[by_se] = np.arange(code.size) - (sizes.cumsum() - sizes)[code[by_se]]
    # Tied standard errors share a rank.
    tie = np.empty(code.size, dtype=np.intp)
    tie[by_se] = np.cumsum(np.append(False, (np.diff(se) != 0) | (np.diff(code[by_se]) != 0)))
    tied = np.bincount(tie)[tie]
    size = sizes[code]
    rank = np.bincount(tie, place)[tie] / tied / size
    by_estimate = np.lexsort((shuffled, sample.estimate, code))
    step = np.zeros(code.size)
    step[by_estimate[1:]] = np.abs(np.diff(rank[by_estimate])) * (np.diff(code[by_estimate]) == 0)
    by_chance = 2 * rank * (2 * place + 1 - size) / size
    # With a few levels of se, the size of the noise alone can tell an estimate's level.
    varied = sample.groups.max(tied / size) < 0.4

    def p_value(sums: Floats) -> Floats:
        steps, expected, pairs, close = sums
        xi = 1 - steps / expected
        too_close = bdtrc(close - 1, pairs.astype(int), CLOSE_CHANCE) < FALSE_ALARMS
        return np.where((xi > 0.75) & too_close, ndtr(-xi * np.sqrt(3 * expected)), 1)

    sums = np.vstack([sample.sums(step, by_chance), _close_neighbours(sample, by_se)])
    return judge(sample, sums * varied, p_value)


def _close_neighbours(sample: Sample, order: Ints) -> Floats:
    """(2, groups): the pairs of neighbours in `order`, and how many agree closely, in x or x/se.

    With independent noise, a pair does so in either one with a chance of at most `CLOSE_CHANCE`.
    """
    x, se, code = sample.estimate[order], sample.se[order], sample.groups.code[order]
    pairs, groups = np.diff(code) == 0, sample.groups.take(order[1:])
    gaps = np.diff(x) / np.hypot(se[1:], se[:-1]), np.diff(x / se) / np.sqrt(2)
    close = (pairs & (np.abs(gap) < ndtri((1 + CLOSE_CHANCE) / 2)) for gap in gaps)
    return np.array([groups.take(pairs).sizes, np.max([groups.take(c).sizes for c in close], 0)])


def trend(sample: Sample) -> Finding:
    """A slope of the estimates on log se that the covariates do not explain.

    The score is divided by its own root sum of squares, so that neither unequal variances nor
    skewed or heavy-tailed true values set it off.
    """
    weight = 1 / (1 + sample.relative_se**2)
    x = sample.centred(sample.estimate, weight) * sample.relative_se / sample.se
    (x, log_se), free = _residuals(sample, np.array([x, np.log(sample.relative_se)]), weight)
    product = weight * x * log_se
    score, variance, spread, leverage = sample.sums(
        product, product**2, weight * x**2, weight * log_se**2
    )
    sizes = sample.groups.sizes
    usable = (free >= 4) & (leverage > 1e-6 * sizes) & (spread > 0)
    scale = np.sqrt(np.where(usable, spread * leverage, np.inf)) / sizes
    sums = np.array(
        [score / scale, variance / scale**2 * sizes / np.maximum(free, 1), sizes * usable]
    )

    def p_value(sums: Floats) -> Floats:
        score, variance, rows = sums
        correlation = np.abs(score) / rows
        return np.where(correlation > 0.15, 2 * ndtr(-np.abs(score) / np.sqrt(variance)), 1)

    return judge(sample, sums, p_value)


def binomial_explains_trend(sample: Sample) -> bool:
    """Whether a trend goes once se is divided by √(x(1 − x)): the mark of rounded proportions.

    A trend that is barely significant can go after any small change. So se must also be roughly
    proportional to that root, in the groups that have the trend.
    """
    found, groups = trend(sample), sample.groups
    if found is None:
        return False
    trended = np.isin(sample.origin, found) | (found.size == 0)
    variance = sample.estimate * (1 - sample.estimate)
    if (groups.min(variance)[trended] <= 0).any():
        return False
    rows = np.isin(groups.code, np.flatnonzero(trended))
    root = np.sqrt(np.where(rows, variance, 1))
    log_root = sample.centred(np.log(root), np.ones(root.size))
    log_se, squares = np.log(sample.relative_se), log_root @ log_root
    slope = log_root @ log_se / squares
    slope_se = np.std((log_se - slope * log_root)[rows]) / np.sqrt(squares)
    # Near x = ½ the root hardly varies, so it would do no harm to standard errors.
    matters = squares > 0.1**2 * rows.sum()
    adjusted = replace(sample, se=sample.se / root)
    return bool(matters and abs(slope - 1) + slope_se < 0.5) and trend(adjusted) is None


def _residuals(sample: Sample, values: Floats, weight: Floats) -> tuple[Floats, Ints]:
    """What each group's regression on the covariates leaves, and its degrees of freedom."""
    groups, design = sample.groups, np.vstack([np.ones(weight.size), sample.covariates])
    width = len(design)
    gram = groups.gram(np.vstack([design, values]), weight)
    inverse = np.linalg.pinv(gram[:, :width, :width], rtol=1e-12, hermitian=True)
    slopes = inverse @ gram[:, :width, width:]
    rank = np.einsum("gab,gba->g", inverse, gram[:, :width, :width]).round().astype(np.intp)
    return values - np.einsum("an,nav->vn", design, slopes[groups.code]), groups.sizes - rank


def too_little_spread(sample: Sample) -> Finding:
    """Cochran's Q far below its degrees of freedom, which is its mean if the true values agree."""
    z = sample.centred(sample.estimate, sample.relative_se**-2) / sample.se

    def p_value(sums: Floats) -> Floats:
        q, free = sums
        return np.where(q < free / 2, chdtr(free, q), 1)

    # A few rounded estimates often tie by chance, so Q gets the variance that rounding can hide.
    hidden = (sample.groups.broadcast(_rounding_step(sample)) / sample.se) ** 2 / 12
    sizes = sample.groups.sizes
    q, rounding = sample.sums(z**2, hidden)
    return judge(sample, np.array([q + rounding * (1 - 1 / sizes), sizes - 1]), p_value)


def _rounding_step(sample: Sample) -> Floats:
    """The power of ten, from about se down to se/100, that divides a group's estimates; or 0."""
    groups, found = sample.groups, np.zeros(sample.groups.count)
    coarsest = np.floor(np.log10(2 * groups.min(sample.se)))
    for step in 10 ** (coarsest - np.array([[2], [1], [0]])):
        multiple = sample.estimate / groups.broadcast(step)
        found = np.where(groups.max(np.abs(multiple - multiple.round())) < 1e-4, step, found)
    return found


def judge(sample: Sample, sums: Floats, p_value: Callable[[Floats], Floats]) -> Finding:
    """Spend half of the level on the groups' total, and share the rest among the groups."""
    each, total = p_value(sums), p_value(sums.sum(axis=1, keepdims=True))[0]
    level = FALSE_ALARMS if each.size == 1 else FALSE_ALARMS / 2
    at_fault = sample.origin[each < level / each.size]
    return at_fault if at_fault.size or total < level else None
