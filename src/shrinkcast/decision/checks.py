"""Turn what the user gave into clean arrays, or say what is wrong with it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shrinkcast.decision.tables import certain_rule
from shrinkcast.errors import InputError, name_rows
from shrinkcast.numerics.arrays import Floats

Names = tuple[Any, ...]

# Loose enough for single precision, too tight for a mistyped digit.
SUM_TOLERANCE = 1e-6
LARGEST = 1e200  # leaves room for sums and differences


def numbers(values: Any, argument: str) -> Floats:
    """A copy of `values` as an array of floats."""
    try:
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{argument} must hold only numbers, in rows of equal length ({error})"
        ) from None


def vector(values: Any, argument: str) -> Floats:
    """One finite number or a list of them, as a vector."""
    array = np.atleast_1d(numbers(values, argument))
    if array.ndim != 1 or not np.isfinite(array).all():
        raise InputError(f"{argument} must be a flat list of finite numbers")
    return array


def table(values: ArrayLike, argument: str, layout: str) -> Floats:
    """A finite matrix with at least one row and one column."""
    array = numbers(values, argument)
    if array.ndim != 2 or array.size == 0:
        raise InputError(f"{argument} must be a table of {layout}; got shape {array.shape}")
    at_fault = ~(np.abs(array) < LARGEST).all(axis=1)
    if at_fault.any():
        raise InputError(
            f"{argument} has a missing, infinite or huge value in {name_rows(at_fault)}; "
            "give a number below 1e200 in every cell"
        )
    return array


def probabilities(array: Floats, argument: str) -> Floats:
    """Check that a vector, or each row of a table, is a distribution; remove its rounding."""

    def where(at_fault: ArrayLike) -> str:
        return f" in {name_rows(at_fault)}" if array.ndim == 2 else ""

    negative = (array < 0).any(axis=-1)
    if negative.any():
        raise InputError(f"{argument} has a negative probability{where(negative)}")
    totals = array.sum(axis=-1, keepdims=True)
    off = np.abs(totals - 1) > SUM_TOLERANCE
    if off.any():
        advice = "correct the probabilities, or divide them by their sum"
        if array.ndim == 2 and (np.abs(array.sum(axis=0) - 1) <= SUM_TOLERANCE).all():
            advice = "its columns do sum to 1, so swap its rows and columns"
        raise InputError(
            f"{argument} must sum to 1 but sums to {totals[off][0]:.8g}{where(off)}; {advice}"
        )
    return array / totals


def distribution(values: ArrayLike, argument: str, size: int, each: str) -> Floats:
    """A probability for each of `size` things."""
    weights = vector(values, argument)
    if weights.size != size:
        raise InputError(
            f"{argument} needs {size} weights, one for each {each}; got {weights.size}"
        )
    return probabilities(weights, argument)


def action_list(rule: Any, outcomes: int) -> Names | None:
    """The rule's action after each outcome, or None if the rule is a table."""
    if len(getattr(rule, "shape", ())) == 2:
        return None
    chosen = listed(rule, "rule")
    if any(isinstance(item, tuple) for item in chosen):
        return None
    if len(chosen) != outcomes:
        raise InputError(f"rule needs {outcomes} actions, one for each outcome; got {len(chosen)}")
    return chosen


def rule_table(rule: Any, outcomes: int, actions: Names) -> Floats:
    """The chance of each action after each outcome, from either form of a rule."""
    if (chosen := action_list(rule, outcomes)) is not None:
        return certain_rule(positions(chosen, actions, "action"), len(actions))
    chances = table(rule, "rule", "outcomes × actions")
    if chances.shape != (outcomes, len(actions)):
        raise InputError(
            f"rule must have {outcomes} rows (outcomes) and {len(actions)} columns (actions); "
            f"got shape {chances.shape}"
        )
    return probabilities(chances, "rule")


def named_rules(rules: Any) -> Iterable[tuple[Any, Any]]:
    """The (name, rule) pairs of a dictionary."""
    if not isinstance(rules, Mapping):
        raise InputError('rules must be a dictionary, such as {"my rule": rule}')
    return rules.items()


def evaluate(
    function: Callable[..., Any], argument: str, inputs: tuple[Any, ...], shape: tuple[int, ...]
) -> Floats:
    """Call the user's function of arrays. The caller checks that the values are finite."""
    try:
        with np.errstate(all="ignore"):
            return np.broadcast_to(np.asarray(function(*inputs), dtype=np.float64), shape)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{argument} must take two NumPy arrays and work on them element by element; "
            f"write it with NumPy's functions, or wrap it in np.vectorize ({error})"
        ) from error


def listed(values: Any, argument: str) -> Names:
    """The items of a list, array or Series, as plain Python values that can be looked up."""
    items = values.tolist() if isinstance(values, np.ndarray) else values
    if isinstance(items, str | Mapping | set) or not isinstance(items, Iterable):
        raise InputError(f"{argument} must be a list; got {type(values).__name__}")
    plain = (item.tolist() if isinstance(item, np.generic | np.ndarray) else item for item in items)
    found = tuple(tuple(item) if isinstance(item, list) else item for item in plain)
    try:
        hash(found)
    except TypeError:
        raise InputError(f"{argument} must hold text, numbers or tuples of them") from None
    return found


def names(values: Any, argument: str, size: int | None = None) -> Names:
    """Distinct names, `size` of them if it is given. Left out, they are 0, 1, 2, ..."""
    if values is None and size is not None:
        return tuple(range(size))
    found = listed(values, argument)
    if size is not None and len(found) != size:
        raise InputError(
            f"{argument} has {len(found)} names, but the tables have {size} {argument}"
        )
    if not found:
        raise InputError(f"{argument} is empty; give at least one")
    name, times = Counter(found).most_common(1)[0]
    if times > 1:
        raise InputError(f"{argument} has {name!r} {times} times; give each its own name")
    return found


def positions(wanted: Iterable[Hashable], known: Names, kind: str) -> list[int]:
    """Where each wanted name stands among the known ones."""
    index = {name: position for position, name in enumerate(known)}
    try:
        return [index[name] for name in wanted]
    except KeyError as error:
        choices = ", ".join(map(repr, known[:8])) + (", ..." if len(known) > 8 else "")
        raise InputError(f"there is no {kind} {error.args[0]!r}; choose from {choices}") from None


def position(wanted: Any, known: Names, kind: str) -> int:
    """Where one name stands among the known ones."""
    return positions(listed([wanted], kind), known, kind)[0]


def all_numeric(values: Iterable[Any]) -> bool:
    """Whether every value is a number."""
    return all(isinstance(value, Real) for value in values)


def number(value: Any, argument: str) -> float:
    """One finite number."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and -LARGEST < value < LARGEST):
        raise InputError(f"{argument} must be a finite number; got {value!r}")
    return float(value)


def positive(value: Any, argument: str, most: float = np.inf) -> float:
    """One number above zero."""
    if number(value, argument) <= 0:
        raise InputError(f"{argument} must be positive; got {value!r}")
    if value > most:
        raise InputError(f"{argument} is {value:,}, past the limit of {most:,}")
    return float(value)


def count(value: Any, argument: str, least: int = 1, most: float = np.inf) -> int:
    """One whole number."""
    if number(value, argument) < least or value != int(value):
        raise InputError(f"{argument} must be a whole number, at least {least}; got {value!r}")
    if value > most:
        raise InputError(f"{argument} is {int(value):,}, past the limit of {most:,}")
    return int(value)
