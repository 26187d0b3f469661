"""The user's own Python functions, compiled in place of callables that have no source or no meaning in a graph."""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from py2onnx.parser.state.values import BoundMethod

HINT = "give a Python version of it as `substitutions={function: replacement}`"


class Substitutions:
    def __init__(self, table: Mapping[Any, Callable[..., Any]]) -> None:
        self._table = table  # keeps the callables alive, since their ids are keys
        self._in_force = {_key(original): replacement for original, replacement in table.items()}

    def __contains__(self, function: Any) -> bool:
        return bool(self._in_force) and _key(function) in self._in_force

    @contextmanager
    def replacing(self, function: Any) -> Iterator[Callable[..., Any]]:
        """The replacement. While it runs, the original is itself again, so that it can be wrapped."""
        key = _key(function)
        replacement = self._in_force.pop(key)
        try:
            yield replacement
        finally:
            self._in_force[key] = replacement


def _key(function: Any) -> Hashable:
    """Each look-up of a method makes a new object, so a bound one is known by its owner and its name."""
    if type(function) is BoundMethod:
        return id(function.receiver), getattr(function.function, "__name__", None)
    if isinstance(function, (types.MethodType, types.BuiltinMethodType)):
        owner = function.__self__
        if owner is not None and not isinstance(owner, types.ModuleType):
            return id(owner), getattr(function, "__name__", None)
    return id(function)
