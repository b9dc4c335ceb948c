"""A prior from the text of `--prior`."""

import ast
import inspect
import math
from typing import Any

from shrinkcast import priors
from shrinkcast.errors import InputError

WORDS = {"inf": math.inf, "true": True, "false": False} | {
    word: word for word in ("estimates", "forecasts")
}


def parse_prior(text: str) -> Any:
    """Read a name, or a call with literal arguments. Nothing is executed.

    >>> parse_prior("normal(0, sd=0.01)")
    Normal(mean=0, sd=0.01)
    """
    try:
        return _prior(ast.parse(text.strip(), mode="eval").body)
    except InputError as error:
        raise InputError(f"--prior: {error}") from None
    except (SyntaxError, ValueError, TypeError):
        raise InputError(
            f'--prior: cannot read {text!r}; write a name, or a call such as "normal(0, 0.01)"'
        ) from None


def _families() -> dict[str, Any]:
    public = {name.lower(): getattr(priors, name) for name in priors.__all__}
    return {
        name: family
        for name, family in public.items()
        if inspect.isclass(family) and not inspect.isabstract(family)
    }


def _prior(node: ast.expr) -> Any:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name, families = ast.unparse(call.func).lower(), _families()
    if name not in families:
        raise InputError(f"there is no prior {name!r}. The priors are {', '.join(families)}.")
    arguments = [_value(argument) for argument in call.args]
    keywords = {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}
    signature = inspect.signature(families[name])
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise InputError(f'{error}; write "{name}({", ".join(signature.parameters)})"') from None
    return families[name](*arguments, **keywords)


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.List):
        return [_value(item) for item in node.elts]
    if isinstance(node, ast.Name) and node.id in WORDS:
        return WORDS[node.id]
    return _prior(node) if isinstance(node, ast.Name | ast.Call) else ast.literal_eval(node)
