"""The distribution of a sum of independent normal mixtures."""

from typing import NamedTuple

import numpy as np

from shrinkcast.numerics.arrays import Floats, Ints

MOST_CONVOLVED = 48
MOST_UNMERGED = 20_000


class Normals(NamedTuple):
    """The components of one normal mixture."""

    weight: Floats
    mean: Floats
    variance: Floats


def sum_given_nodes(nodes: Normals, share: Floats, mean: Floats, variance: Floats) -> Normals:
    """Add to each node's normal some terms that are independent given the node.

    The terms are mixtures, as arrays of (nodes, components, terms). The most variable ones
    are convolved, and the rest, if there are many, are taken together as normal. The mean
    and variance of the result are exact.
    """
    term_mean = (share * mean).sum(axis=1)
    term_variance = (share * (variance + (mean - term_mean[:, None]) ** 2)).sum(axis=1)
    by_size = np.argsort(-nodes.weight @ term_variance, kind="stable")
    convolved, rest = np.split(by_size, [MOST_CONVOLVED if share.shape[1] > 1 else 0])
    node = np.arange(nodes.weight.size)
    total = Normals(
        nodes.weight,
        nodes.mean + term_mean[:, rest].sum(axis=1),
        nodes.variance + term_variance[:, rest].sum(axis=1),
    )
    for term in convolved:
        if node.size > MOST_UNMERGED // share.shape[1]:
            node, total = merge_alike(node, total)
        weight = (total.weight[:, None] * share[node, :, term]).ravel()
        kept = weight > 0
        total = Normals(
            weight[kept],
            (total.mean[:, None] + mean[node, :, term]).ravel()[kept],
            (total.variance[:, None] + variance[node, :, term]).ravel()[kept],
        )
        node = node.repeat(share.shape[1])[kept]
    return total


def sum_independent(terms: list[Normals]) -> Normals:
    """The sum of independent mixtures."""
    if len(terms) == 1:
        return terms[0]
    terms = [merge_alike(np.zeros(term.weight.size, dtype=np.intp), term)[1] for term in terms]
    padded = np.zeros((3, 1, max(term.weight.size for term in terms), len(terms)))
    for place, term in enumerate(terms):
        padded[:, 0, : term.weight.size, place] = term
    return sum_given_nodes(Normals(np.ones(1), np.zeros(1), np.zeros(1)), *padded)


def merge_alike(node: Ints, mixture: Normals) -> tuple[Ints, Normals]:
    """Merge the components of a node that nearly coincide, keeping their mean and variance."""
    weight, mean, variance = mixture
    # The less a component weighs, the coarser the cells that it can be merged in.
    coarseness = np.floor(np.log10(weight / np.bincount(node, weight)[node] + 1e-30) / -4)
    step = 0.25 * 4 ** np.minimum(coarseness, 3)
    level = np.rint(np.log(variance + 1e-300) / step)
    place = np.rint((mean - weight @ mean) / (2 * step * np.exp(level * step / 2)))
    keys = np.array([place, level, step, node])
    order = np.lexsort(keys)
    starts = np.append(True, np.diff(keys[:, order]).any(axis=0))
    cell = np.empty(order.size, dtype=np.intp)
    cell[order] = starts.cumsum() - 1
    merged_weight = np.bincount(cell, weight).astype(float) + 1e-300
    merged_mean = np.bincount(cell, weight * mean) / merged_weight
    squares = np.bincount(cell, weight * (variance + (mean - merged_mean[cell]) ** 2))
    return node[order[starts]], Normals(merged_weight, merged_mean, squares / merged_weight)
