"""`functools.lru_cache` and `cache`.

A graph has no cache, and calls the function again unless the compiler is sure of a hit. That gives the cached result
only if the function changes nothing, nothing that it reads changes, and nothing writes to its results.
A program that breaks one of these is refused.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from py2onnx.errors import Refusal
from py2onnx.libraries.python import keys
from py2onnx.libraries.python.common import methods, really
from py2onnx.libraries.python.library import library
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import DEAD, Array, Cell, Choice, Closure, Interpreter, PyValue

_WRAPPER = type(functools.cache(len))
_HINT = "remove the decorator, or keep the results in a dict"


@dataclass
class _History:
    """What the calls of one cached function have done."""

    results: Cell  # a note with the results for known arguments; paths that part forget it
    computed: set[Any] = field(default_factory=set)
    read: dict[tuple[Cell, str | None], Any] = field(default_factory=dict)
    has_effects: bool = False
    may_repeat: bool = False  # some call has run that Python's cache may answer


class _Reads(Mapping[Cell, Any]):
    """An overlay of the heap that holds nothing, and notes the older cells that it is asked for."""

    def __init__(self, vm: Interpreter) -> None:
        self._vm, self._since = vm, vm.heap.tick()
        self.places: set[tuple[Cell, str | None]] = set()  # with the name, for one attribute or global

    def __contains__(self, cell: object) -> bool:
        if isinstance(cell, Cell) and cell.birth < self._since and cell.holds != "note":
            node, name = self._vm.frame.node, None
            if cell.holds == "attributes" and isinstance(node, ast.Attribute):
                name = node.attr
            elif cell.initial is self._vm.frame.globals:
                names = [part.id for part in ast.walk(node) if isinstance(part, ast.Name)]
                self.places.update((cell, each) for each in names)
                return False
            self.places.add((cell, name))
        return False

    def __getitem__(self, cell: Cell) -> Any:
        raise KeyError(cell)

    def __iter__(self) -> Iterator[Cell]:
        return iter(())

    def __len__(self) -> int:
        return 0


class _Histories(dict[Any, _History]):
    """By cached function."""


def _history(vm: Interpreter, wrapper: Any) -> _History:
    histories = vm.scratch(_Histories)
    if wrapper not in histories:
        histories[wrapper] = _History(Cell(vm.heap, "note", initial=None, old=True))
    return histories[wrapper]


@library.define(_WRAPPER.__call__)
def call_cached(vm: Interpreter, self: PyValue, /, *args: object, **kwargs: object) -> PyValue:
    function, history = vm.getattr(self, "__wrapped__"), _history(vm, self)
    given, key = (*args, *kwargs.values()), None
    if vm.is_known(*given):
        key = (keys.normalise(vm, given), tuple(map(type, given)), tuple(kwargs))
        if (results := vm.heap.get(history.results)) and key in results.by_key:
            history.may_repeat |= len(history.computed) > (self.cache_info().maxsize or len(history.computed))
            _require_repeatable(history)
            return results.by_key[key]
    # A function from outside keeps its cache from one run to the next.
    is_first = key is not None and key not in history.computed and isinstance(function, Closure)
    history.may_repeat |= not is_first or vm.nesting.depth > 0 or self.cache_info().maxsize == 0
    history.computed.add(key)
    result = _watched(vm, history, function, args, kwargs)
    if key is not None:
        earlier = vm.heap.get(history.results)
        vm.heap.set(history.results, _Results((earlier.by_key if earlier else {}) | {key: result}))
    return result


@dataclass(frozen=True, eq=False)
class _Results:
    by_key: dict[Any, Any]


def _watched(vm: Interpreter, history: _History, function: PyValue, args: PyValue, kwargs: PyValue) -> PyValue:
    heap, reads = vm.heap, _Reads(vm)
    since, mark = heap.tick(), heap.mark()
    with heap.overlay(reads):
        result = vm.apply(function, args, kwargs)
    changes = heap.rollback(mark)
    history.has_effects |= any(
        cell.birth < since and cell.holds != "note" and not _same(heap.get(cell), content)
        for cell, content in changes.items()
    )
    for cell, name in reads.places:
        content = heap.get(cell)
        content = content.get(name) if name and isinstance(content, Mapping) else content
        history.has_effects |= not _same(history.read.setdefault((cell, name), content), content)
    heap.apply(changes)
    _require_repeatable(history)
    for cell in _cells(vm, result, since, set()):
        parser.forbid_writes(
            vm, cell, "this changes a result that `lru_cache` keeps for later calls", "write to a copy"
        )
    return result


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict) and a is not b:
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    return parser.constant_key(a) == parser.constant_key(b)


def _require_repeatable(history: _History) -> None:
    if history.has_effects and history.may_repeat:
        cause = "this function under `lru_cache` changes something, or reads what changes, so it matters when it runs"
        raise Refusal(cause, _HINT)


def _cells(vm: Interpreter, value: PyValue, since: int, seen: set[Cell]) -> Iterator[Cell]:
    """The cells of the mutable objects in `value` that were made after `since`."""
    parts = [option for _, option in value.options] if isinstance(value, Choice) else parser.parts(value) or ()
    if isinstance(value, Array):
        yield from [value.storage] if value.storage.birth > since else []
    elif not parts and vm.heap.birth(value) > since:
        for cell in {value} - seen if isinstance(value, Cell) else set(vm.heap.cells_of(value)) - seen:
            seen.add(cell)
            yield cell
            content = vm.heap.get(cell)
            parts = [*parts, tuple(content.values()) if isinstance(content, dict) else content]
    for part in parts:
        yield from () if part is DEAD else _cells(vm, part, since, seen)


@library.define(*methods("cache_clear", _WRAPPER))
def clear(vm: Interpreter, self: PyValue, /) -> None:
    history = _history(vm, self)
    vm.heap.set(history.results, None)
    if not vm.nesting.depth:
        history.computed.clear()
        history.read.clear()


@library.define(_WRAPPER)
def make(vm: Interpreter, *args: PyValue, **kwargs: PyValue) -> PyValue:
    wrapper = really(_WRAPPER, *args, **kwargs)
    vm.heap.adopt(wrapper)  # or its attributes would count as state from outside
    return wrapper
