"""How a note says which groups it is about."""

import reprlib
from collections.abc import Hashable

from shrinkcast.numerics.arrays import Ints

GROUPS_NAMED = 3


def in_groups(groups: Ints, labels: list[Hashable]) -> str:
    """A phrase that names the first few of `groups`. Naming none means all of them together.

    >>> import numpy as np
    >>> in_groups(np.array([1]), ["north", "south"])
    " in group 'south'"
    """
    if len(labels) < 2:
        return ""
    if not groups.size:
        return " across the groups"
    named = ", ".join(reprlib.repr(labels[group]) for group in groups[:GROUPS_NAMED])
    others = " and others" * (groups.size > GROUPS_NAMED)
    return f" in group{'s' * (groups.size > 1)} {named}{others}"
