"""The live views of a dict, and iteration over dicts and sets."""

from __future__ import annotations

import functools
import types
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.libraries.python import keys
from py2onnx.libraries.python.common import methods
from py2onnx.libraries.python.iterators import Map
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import BoundMethod, Choice, Composite, Interpreter, PyValue, is_number

_READABLE = (dict, OrderedDict, types.MappingProxyType)
_VIEW_TYPES = {part: type(getattr({}, part)()) for part in ("keys", "values", "items")}


@dataclass(frozen=True, eq=False)
class DictView(Composite):
    """`owner.keys()`, `owner.values()` or `owner.items()`."""

    owner: Any
    part: str

    @property
    def python_type(self) -> type:
        return _VIEW_TYPES[self.part]

    @property
    def kind(self) -> object:
        return self.python_type

    def parts(self) -> Sequence[Any]:
        return (self.owner,)

    def rebuild(self, parts: Sequence[Any]) -> DictView:
        return DictView(parts[0], self.part)


def _viewer(part: str) -> Callable[..., Any]:
    @library.define(*methods(part, *_READABLE))
    def view(self: PyValue, /) -> PyValue:
        return DictView(self, part)

    return view


for _each in _VIEW_TYPES:
    _viewer(_each)


def _as_view(vm: Interpreter, value: PyValue) -> DictView:
    if isinstance(value, DictView):
        return DictView(vm.settle(value.owner), value.part)
    if isinstance(value, _READABLE):
        return DictView(value, "keys")
    raise Refusal("a view of a dict that was taken outside the compiled function is not supported", "keep the dict")


@library.define()
def _entry(vm: Interpreter, state: PyValue, key: PyValue) -> PyValue:
    """Values are read as the loop gets to them, since earlier trips may have changed them."""
    view, size = state
    if isinstance(key, Tensor) and key.const is None:  # a run-time loop has picked it
        options = tuple(
            (op.equal(key, each), each) for each in keys.content(vm, vm.settle(view.owner)) if is_number(each)
        )
        vm.check(
            functools.reduce(op.Or, [g for g, _ in options], op.tensor(False)),
            RuntimeError,
            "dictionary keys changed during iteration",
        )
        return vm.split(Choice(options), lambda each: _entry(vm, state, each))
    key = keys.normalise(vm, key)
    owner = vm.settle(view.owner)
    entries = keys.content(vm, owner)
    unchanged = key in entries and op.equal(len(entries), size)
    vm.check(unchanged, RuntimeError, f"{type(owner).__name__} changed size during iteration")
    if view.part == "keys":
        return key
    return vm.lift(entries[key]) if view.part == "values" else (key, vm.lift(entries[key]))


def walk(vm: Interpreter, view: DictView, order: tuple[Any, ...]) -> PyValue:
    """An iterator over `view`, whose keys come in `order`."""
    return Map.make(vm, parser.iterate(vm, order), BoundMethod(_entry, (view, len(order))))


@library.define(*methods("__iter__", *_READABLE, *_VIEW_TYPES.values()))
def iterate(vm: Interpreter, self: PyValue, /) -> PyValue:
    view = _as_view(vm, self)
    if table := keys.table_of(vm, view.owner):
        return vm.call_method(table, "walk", view.part, False)
    return walk(vm, view, tuple(keys.content(vm, view.owner)))


@library.define(*methods("__reversed__", *_READABLE, *_VIEW_TYPES.values()))
def iterate_backwards(vm: Interpreter, self: PyValue, /) -> PyValue:
    view = _as_view(vm, self)
    if table := keys.table_of(vm, view.owner):
        return vm.call_method(table, "walk", view.part, True)
    return walk(vm, view, tuple(reversed(keys.content(vm, view.owner))))


@library.define(*methods("__len__", *_VIEW_TYPES.values()))
def view_length(vm: Interpreter, self: PyValue, /) -> PyValue:
    return keys.size(vm, _as_view(vm, self).owner)


@library.define(*methods("__contains__", *_VIEW_TYPES.values()))
def view_contains(vm: Interpreter, self: PyValue, item: PyValue, /) -> PyValue:
    view = _as_view(vm, self)
    return keys.contains(vm, view.owner, item) if view.part == "keys" else parser.search(vm, view, item)
