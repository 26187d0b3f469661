"""`set` and `frozenset`, and the set operations of a dict's views."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.python import dicts, keys, sequences, set_order, tables, views
from py2onnx.libraries.python.common import holds_python_numbers, methods, number_column
from py2onnx.libraries.python.library import library
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Interpreter, PyValue, Range, lists

_SETS = (set, frozenset)
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.items()))
_OPERATORS = {"or": "union", "and": "intersection", "sub": "difference", "xor": "symmetric_difference"}
_TESTS = "issubset issuperset isdisjoint __eq__ __ne__ __lt__ __le__ __gt__ __ge__".split()


def _as_set(vm: Interpreter, iterable: PyValue) -> PyValue:
    return iterable if isinstance(iterable, _SETS) else new_set(vm, iterable)


def _members(vm: Interpreter, owner: PyValue) -> PyValue:
    """A real set, filled in the program's order, which decides the order that CPython gives it."""
    if keys.table_of(vm, owner):
        cause = "the members of this set depend on run-time data, so a graph cannot repeat their order"
        raise Refusal(cause, "use `sorted(...)` on the set, or keep the members in a dict, which has a defined order")
    cell = vm.heap.contents_cell(owner) if isinstance(owner, set) else None
    return owner if cell is None or vm.heap.get(cell) is cell.initial else set(iter(keys.content(vm, owner)))


@library.define(set, set.copy)
def new_set(vm: Interpreter, iterable: PyValue = (), /) -> PyValue:
    made = parser.allocate(vm, set)
    if issubclass(vm.type_of(iterable), (*_SETS, dict)):  # CPython sizes the table for these beforehand
        update(vm, made, iterable)
        return made
    items = vm.items(iterable)
    update(vm, made, items)
    if (column := number_column(vm, items)) is not None and column.dtype.kind == "i":
        _note_order(vm, made, iterable if _counts_from_zero(iterable) else vm.new_list(items))
    return made


def _counts_from_zero(value: PyValue) -> bool:
    if not isinstance(value, (range, Range)):
        return False
    return all(isinstance(given, int) and given == usual for given, usual in ((value.start, 0), (value.step, 1)))


def _note_order(vm: Interpreter, owner: PyValue, added: PyValue) -> None:
    if table := keys.table_of(vm, owner):
        vm.setattr(table, "added", added)


def _added(vm: Interpreter, owner: PyValue) -> PyValue:
    table = keys.table_of(vm, owner)
    return table and vm.settle(vm.getattr(table, "added"))


def _in_order(table: Any) -> Any:
    added, size = list(table.added), len(table.keys)

    def member(position: int) -> Any:
        if table.added is None or len(table.keys) != size:
            raise RuntimeError("Set changed size during iteration")
        return added[position]

    return map(member, set_order.positions(added))


@library.define(frozenset, frozenset.copy)
def new_frozen_set(vm: Interpreter, iterable: PyValue = (), /) -> PyValue:
    return frozenset(keys.content(vm, _as_set(vm, iterable)))


@library.define(set.__init__, set.update)
def update(vm: Interpreter, self: PyValue, /, *iterables: PyValue) -> None:
    for iterable in iterables:
        items = vm.items(keys.in_any_order(vm, iterable))
        column = number_column(vm, items)
        if column is None or column.dtype.kind != "i" or column.const is not None or vm.entries(self):
            vm.each(items, lambda item: vm.call(set.add, self, item))
        else:
            members = lists.of_numbers(op.Unique(column)[0], holds_python_numbers(items))
            keys.make_table(vm, self, members, sequences.repeated(vm, (None,), members.length))


@library.define(*methods("__iter__", *_SETS))
def iterate(vm: Interpreter, self: PyValue, /) -> PyValue:
    if _added(vm, self) is not None:
        return vm.call(_in_order, keys.table_of(vm, self))
    return views.walk(vm, views.DictView(self, "keys"), tuple(_members(vm, self)))


@library.define(set.add)
def add(vm: Interpreter, self: PyValue, item: PyValue, /) -> None:
    item = keys.normalise(vm, item)
    if table := keys.table_to_change(vm, self, item):
        vm.call_method(table, "add", item)
    else:
        keys.store(vm, self, keys.content(vm, self) | {item: None})


@library.define(set.discard)
def discard(vm: Interpreter, self: PyValue, item: PyValue, /) -> None:
    dicts.pop(vm, self, item, None)


@library.define(set.remove)
def remove(vm: Interpreter, self: PyValue, item: PyValue, /) -> None:
    dicts.pop(vm, self, item)


@library.define(set.pop)
def pop(vm: Interpreter, self: PyValue, /) -> PyValue:
    for first in _members(vm, self):
        remove(vm, self, first)
        return first
    raise Raised(KeyError("pop from an empty set"))


def _takes(vm: Interpreter, name: str, self: Any, others: Iterable[Any]) -> bool:
    """Operators take only sets, but those of a view take any iterable. Methods always do."""
    if not name.startswith("__") or (issubclass(vm.type_of(self), _VIEWS) and name not in _TESTS):
        return True
    return all(issubclass(vm.type_of(other), _SETS + _VIEWS) for other in others)


def _is_range(vm: Interpreter, owner: PyValue) -> bool:
    if keys.table_of(vm, owner):
        return _counts_from_zero(_added(vm, owner))
    members = list(keys.content(vm, owner))
    return members == list(range(len(members)))


def _combined(vm: Interpreter, name: str, a: PyValue, b: PyValue) -> PyValue:
    """A new set, or the answer to a test."""
    if keys.table_of(vm, a) or keys.table_of(vm, b):
        result = vm.call(tables.combine, name, *(vm.call(list, keys.in_any_order(vm, side)) for side in (a, b)))
        if name in _TESTS:
            return result
        made = new_set(vm, result)
        if name != "difference" or not _is_range(vm, a):  # otherwise CPython too adds the members in this order
            _note_order(vm, made, None)
        return made
    result = getattr(set(_members(vm, a)), name)(_members(vm, b))
    return result if name in _TESTS else new_set(vm, tuple(result))


def _operation(name: str, meaning: str, in_place: bool = False, reflected: bool = False) -> Callable[..., Any]:
    @library.define(*methods(name, *_SETS, *_VIEWS))
    def operate(vm: Interpreter, self: PyValue, /, *others: PyValue) -> PyValue:
        if not _takes(vm, name, self, others):
            return NotImplemented
        result = _as_set(vm, self) if others else new_set(vm, self)
        for other in others:
            pair = result, _as_set(vm, other)
            result = _combined(vm, meaning, *(pair[::-1] if reflected else pair))
            if name not in _TESTS and not (isinstance(self, _SETS) and isinstance(other, _SETS)):
                _note_order(vm, result, None)  # CPython takes other steps for these
        if in_place:
            keys.store(vm, self, keys.copied(vm, result))
            return self if name.startswith("__") else None
        return new_frozen_set(vm, result) if isinstance(self, frozenset) and name not in _TESTS else result

    return operate


for name in (*_TESTS, *_OPERATORS.values()):
    _operation(name, name)
for name, method in _OPERATORS.items():
    _operation(f"__{name}__", method)
for name, method in _OPERATORS.items():
    _operation(f"__r{name}__", method, reflected=True)
for name, method in _OPERATORS.items():
    _operation(f"__i{name}__", method, in_place=True)
for method in _OPERATORS.values():
    _operation(f"{method}_update", method, in_place=True)
