"""The distribution of a sum of independent mixtures, by convolving their components."""

import numpy as np

from shrinkcast.distributions.marginals import Components
from shrinkcast.numerics.arrays import Floats, Ints

MOST_CONVOLVED = 48
MOST_UNMERGED = 20_000


def scaled(parts: Components, factor: Floats) -> Components:
    """The components of factor × each unit."""
    weight, mean, variance, third = parts
    return Components(weight, factor * mean, factor**2 * variance, factor**3 * third)


def cumulants(parts: Components) -> Floats:
    """The first three cumulants of mixtures whose components lie along the first axis."""
    weight, mean, variance, third = parts
    centre = (weight * mean).sum(axis=0)
    offset = mean - centre
    squares = offset * offset + variance
    cubes = third + offset * (squares + 2 * variance)
    return np.array([centre, (weight * squares).sum(axis=0), (weight * cubes).sum(axis=0)])


def independent_terms(parts: Components, weights: Floats) -> list[Components]:
    """The weighted units of a block as independent terms. Units of one component make one term."""
    used = np.flatnonzero(weights)
    parts = scaled(Components(*(part[:, used] for part in parts)), weights[used])
    if len(parts.weight) == 1:
        return [Components(np.ones(1), *(part.sum(axis=1) for part in parts[1:]))]
    return list(map(Components, *(part.T for part in parts)))


def sum_given_nodes(nodes: Components, terms: Components) -> Components:
    """Add to each node's component some terms that are independent given the node.

    The terms are mixtures, as arrays of (components, nodes, terms). The most variable ones are
    convolved, and the rest, if there are many, only add their cumulants. The first three
    cumulants of the result are exact.
    """
    kinds, of_terms = len(terms.weight), cumulants(terms)
    by_size = np.argsort(-nodes.weight @ of_terms[1], kind="stable")
    convolved, rest = np.split(by_size, [MOST_CONVOLVED if kinds > 1 else 0])
    node = np.arange(nodes.weight.size)
    total = Components(nodes.weight, *(np.array(nodes[1:]) + of_terms[:, :, rest].sum(axis=2)))
    for term in convolved:
        if node.size > MOST_UNMERGED // kinds:
            node, total = merge_alike(node, total)
        weight = (total.weight * terms.weight[:, node, term]).ravel()
        sums = (own + new[:, node, term] for own, new in zip(total[1:], terms[1:], strict=True))
        kept = weight > 0
        total = Components(weight[kept], *(part.ravel()[kept] for part in sums))
        node = np.tile(node, kinds)[kept]
    return total


def sum_independent(terms: list[Components]) -> Components:
    """The sum of independent mixtures."""
    if len(terms) == 1:
        return terms[0]
    terms = [merge_alike(np.zeros(term.weight.size, dtype=np.intp), term)[1] for term in terms]
    padded = np.zeros((4, max(term.weight.size for term in terms), 1, len(terms)))
    for place, term in enumerate(terms):
        padded[:, : term.weight.size, 0, place] = term
    return sum_given_nodes(Components(np.ones(1), *np.zeros((3, 1))), Components(*padded))


def merge_alike(node: Ints, mixture: Components) -> tuple[Ints, Components]:
    """Merge the components of a node that nearly coincide, keeping their cumulants."""
    weight, mean, variance, third = mixture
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
    mass = np.bincount(cell, weight).astype(float) + 1e-300
    centre = np.bincount(cell, weight * mean) / mass
    offset = mean - centre[cell]
    moments = variance + offset**2, third + offset * (3 * variance + offset**2)
    merged = (np.bincount(cell, weight * moment) / mass for moment in moments)
    return node[order[starts]], Components(mass, centre, *merged)
