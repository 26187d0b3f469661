"""`set` and `frozenset`, and the set operations of a dict's views. Their members are known at compile time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from py2onnx.errors import Raised
from py2onnx.libraries.convention import implements
from py2onnx.libraries.python import dicts, keys
from py2onnx.libraries.python.common import methods
from py2onnx.parser import classes
from py2onnx.parser.interpreter import Interpreter

_SETS = (set, frozenset)
_VIEWS = (type({}.keys()), type({}.items()))
_OPERATORS = {"or": "union", "and": "intersection", "sub": "difference", "xor": "symmetric_difference"}
_TESTS = "issubset issuperset isdisjoint __eq__ __ne__ __lt__ __le__ __gt__ __ge__".split()


def _members(vm: Interpreter, iterable: Any) -> set[Any]:
    """A real set, filled in the program's order, which decides the order that CPython gives it."""
    if isinstance(iterable, _SETS):
        cell = vm.heap.contents_cell(iterable) if isinstance(iterable, set) else None
        if cell is None or vm.heap.get(cell) is cell.initial:
            return iterable  # type: ignore[return-value]
        return set(iter(keys.content(vm, iterable)))
    gathered = classes.allocate(vm, set)
    vm.each(iterable, lambda item: vm.call(set.add, gathered, item))
    return _members(vm, gathered)


def _made(vm: Interpreter, kind: type, members: Iterable[Any]) -> Any:
    if issubclass(kind, frozenset):
        return frozenset(members)
    made = classes.allocate(vm, set)
    keys.store(vm, made, dict.fromkeys(members))
    return made


@implements(set, set.copy)
def new_set(vm: Interpreter, iterable: Any = (), /) -> Any:
    made = classes.allocate(vm, set)
    update(vm, made, iterable)
    return made


@implements(frozenset, frozenset.copy)
def new_frozen_set(vm: Interpreter, iterable: Any = (), /) -> Any:
    return frozenset(_members(vm, iterable))


@implements(set.__init__, set.update)
def update(vm: Interpreter, self: Any, /, *iterables: Any) -> None:
    for iterable in iterables:
        vm.each(iterable, lambda item: vm.call(set.add, self, item))


@implements(*methods("__iter__", *_SETS))
def iterate(vm: Interpreter, self: Any, /) -> Any:
    return dicts.walk(vm, dicts.DictView(self, "keys"), tuple(_members(vm, self)))


@implements(set.add)
def add(vm: Interpreter, self: Any, item: Any, /) -> None:
    keys.store(vm, self, keys.content(vm, self) | {keys.known(vm, item): None})


@implements(set.discard)
def discard(vm: Interpreter, self: Any, item: Any, /) -> None:
    dicts.pop(vm, self, item, None)


@implements(set.remove)
def remove(vm: Interpreter, self: Any, item: Any, /) -> None:
    dicts.pop(vm, self, item)


@implements(set.pop)
def pop(vm: Interpreter, self: Any, /) -> Any:
    for first in _members(vm, self):
        remove(vm, self, first)
        return first
    raise Raised(KeyError("pop from an empty set"))


def _takes(vm: Interpreter, name: str, self: Any, others: Iterable[Any]) -> bool:
    """Operators take only sets, but those of a view take any iterable. Methods always do."""
    if not name.startswith("__") or (issubclass(vm.type_of(self), _VIEWS) and name not in _TESTS):
        return True
    return all(issubclass(vm.type_of(other), _SETS + _VIEWS) for other in others)


def _operation(name: str, real_name: str, in_place: bool = False) -> Callable[..., Any]:
    @implements(*methods(name, *_SETS, *_VIEWS))
    def operate(vm: Interpreter, self: Any, /, *others: Any) -> Any:
        if not _takes(vm, name, self, others):
            return NotImplemented
        result = getattr(set(_members(vm, self)), real_name)(*(_members(vm, other) for other in others))
        if in_place:
            keys.store(vm, self, dict.fromkeys(result))
            return self if name.startswith("__") else None
        return result if isinstance(result, bool) else _made(vm, vm.type_of(self), result)

    return operate


GENERATED = (
    *(_operation(name, name) for name in (*_TESTS, *_OPERATORS.values())),
    *(_operation(f"__{side}{name}__", f"__{side}{name}__") for name in _OPERATORS for side in ("", "r")),
    *(_operation(f"__i{name}__", method, in_place=True) for name, method in _OPERATORS.items()),
    *(_operation(f"{method}_update", method, in_place=True) for method in _OPERATORS.values()),
)
