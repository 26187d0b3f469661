"""Undoing what a run of the user's Python does to its model and its arguments.

A deep copy would be simpler, but some models cannot be copied, and a copy of a function shares its closure.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from py2onnx import frameworks
from py2onnx.errors import Refusal

_LIBRARIES = (sys.stdlib_module_names - {"__main__"}) | {"numpy", "py2onnx"}
_MISSING = object()


class Snapshot:
    """The state of everything that `roots` reach through attributes, containers, closures and named globals."""

    def __init__(self, *roots: Any, arrays: bool = True) -> None:
        self._arrays = arrays  # False saves the copies, where only `objects` is wanted
        self.objects: dict[int, Any] = {}
        self._undo: list[tuple[Any, Callable[[], None]]] = []
        self._generators = [framework.checkpoint_generator() for framework in frameworks.active()]
        pending = list(roots)
        while pending:
            value = pending.pop()
            if id(value) not in self.objects and not isinstance(value, (str, int, float, types.ModuleType)):
                self.objects[id(value)] = value
                pending.extend(self._record(value))

    def restore(self, keep: Iterable[Any] = ()) -> None:
        """Put everything back, but for the objects in `keep`."""
        kept = {id(value) for value in keep}
        for owner, undo in self._undo:
            if id(owner) not in kept:
                undo()
        for undo in () if kept else self._generators:  # or the next lazy weights would repeat those that are kept
            undo()

    def _record(self, value: Any) -> Iterator[Any]:
        """Note how to restore `value` itself, and yield what it holds."""

        def note(restore: Callable[..., None], *args: Any) -> None:
            self._undo.append((value, functools.partial(restore, *args)))

        if isinstance(value, np.ndarray):
            if self._arrays and value.flags.writeable:
                note(_restore_array, value, value.copy())
        elif (framework := frameworks.of(value)) and frameworks.is_tensor(value):
            note(framework.checkpoint(value))
            with contextlib.suppress(Refusal):  # a graph cannot read it either
                yield framework.to_numpy(value)
        elif isinstance(value, dict):
            note(_restore_dict, value, dict(value))
            yield from value.values()
        elif isinstance(value, (list, set, collections.deque)):
            note(_restore_items, value, list(value))
            yield from value
        elif isinstance(value, tuple):
            yield from value
        elif isinstance(value, types.MethodType):
            yield from (value.__self__, value.__func__)
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, types.CellType):
            if value != types.CellType():
                note(setattr, value, "cell_contents", value.cell_contents)
                yield value.cell_contents
        elif isinstance(value, types.FunctionType):
            if _is_users(value):
                yield from (*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__)
                for name in _names(value.__code__) & value.__globals__.keys():
                    note(value.__globals__.__setitem__, name, value.__globals__[name])
                    yield value.__globals__[name]
        elif isinstance(value, type):
            if _is_users(value):
                yield from (*value.__bases__, *(item for name, item in vars(value).items() if name[:2] != "__"))
                yield vars(value).get("__call__")
        elif frameworks.is_module(value) or _is_users(type(value)) or isinstance(value, types.SimpleNamespace):
            yield type(value)
            if hasattr(value, "__dict__"):
                note(_restore_dict, vars(value), dict(vars(value)))
                yield from vars(value).values()
            for name in getattr(type(value), "__slots__", ()):
                if name[:2] != "__" and hasattr(value, name):
                    note(object.__setattr__, value, name, getattr(value, name))
                    yield getattr(value, name)


def _is_users(definition: Any) -> bool:
    package = (definition.__module__ or "").partition(".")[0]
    return package not in _LIBRARIES and all(package != framework.package for framework in frameworks.active())


def _names(code: types.CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, types.CodeType)))


def _restore_array(array: np.ndarray[Any, Any], saved: np.ndarray[Any, Any]) -> None:
    if array.shape == saved.shape and not np.array_equal(array, saved):
        array[...] = saved


def _restore_dict(mapping: dict[Any, Any], saved: dict[Any, Any]) -> None:
    if list(mapping) != list(saved) or any(mapping.get(key, _MISSING) is not item for key, item in saved.items()):
        mapping.clear()
        for key, item in saved.items():
            mapping[key] = item


def _restore_items(items: Any, saved: list[Any]) -> None:
    if len(items) != len(saved) or any(now is not then for now, then in zip(items, saved)):
        items.clear()
        (items.update if isinstance(items, set) else items.extend)(saved)
