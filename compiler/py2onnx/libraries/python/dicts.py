"""`dict`, `OrderedDict` and `defaultdict`. `Counter` and the rest of `collections` compile from their own source."""

from __future__ import annotations

import collections
import types
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.python import keys, tables
from py2onnx.libraries.python.common import MISSING, methods, pick
from py2onnx.libraries.python.library import library
from py2onnx.libraries.python.views import DictView
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import BoundMethod, Interpreter, PyValue, lists

_DICTS = (dict, OrderedDict, defaultdict)
_READABLE = (*_DICTS, types.MappingProxyType)


@library.define(dict)
def new_dict(vm: Interpreter, source: PyValue = (), /, **more: object) -> PyValue:
    made = vm.new_dict({})
    update(vm, made, source, **more)
    return made


@library.define(*methods("__init__ update", dict, OrderedDict))
def update(vm: Interpreter, self: PyValue, source: PyValue = (), /, **more: object) -> None:
    def add(pair: Any) -> None:
        key, value = parser.deciding(vm, lambda: tuple(parser.unpack(vm, pair, 2)))
        vm.call(vm.type_of(self).__setitem__ if isinstance(self, OrderedDict) else dict.__setitem__, self, key, value)

    if keys.table_of(vm, source):
        vm.each(DictView(source, "items"), add)
    elif type(self) is dict and type(source) in _READABLE and not keys.table_of(vm, self):
        keys.store(vm, self, keys.content(vm, self) | keys.content(vm, source))
    elif parser.lookup(vm, vm.type_of(source), "keys") is not None:
        vm.each(vm.call_method(source, "keys"), lambda key: add((key, vm.getitem(source, key))))
    else:
        vm.each(source, add)
    for pair in more.items():
        add(pair)


@library.define(defaultdict.__init__)
def initialise_with_default(
    vm: Interpreter, self: PyValue, factory: PyValue = None, /, *source: PyValue, **more: object
) -> None:
    if not vm.heap.birth(self):
        raise Refusal("changing the factory of a `defaultdict` is not supported", "make a new one")
    if factory is not None and not vm.call(callable, factory):
        raise Raised(TypeError("first argument must be callable or None"))
    self.default_factory = factory
    update(vm, self, *source, **more)


@library.inline(defaultdict.__missing__)
def _make_default(self: defaultdict[Any, Any], key: Any) -> Any:
    if self.default_factory is None:
        raise KeyError(key)
    value = self[key] = self.default_factory()
    return value


@library.inline(*methods("fromkeys", *_DICTS))
def _from_keys(kind: Any, iterable: Any, value: Any = None) -> Any:
    made = kind()
    for key in iterable:
        made[key] = value
    return made


@library.inline(vars(collections)["_count_elements"])
def _count_elements(counts: dict[Any, int], iterable: Any) -> None:
    for item in iterable:
        counts[item] = counts.get(item, 0) + 1


@library.define(*methods("copy __copy__", *_READABLE))
def copy(vm: Interpreter, self: PyValue, /) -> PyValue:
    made = parser.allocate(vm, type(self) if isinstance(self, (OrderedDict, defaultdict)) else dict, self)
    keys.store(vm, made, keys.copied(vm, self))
    return made


@library.define(*methods("__or__", *_DICTS))
def merged(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
    return merge(vm, copy(vm, self), other) if isinstance(other, dict) else NotImplemented


@library.define(*methods("__ror__", *_DICTS))
def merged_into(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
    if not isinstance(other, dict):
        return NotImplemented
    made = copy(vm, self)
    keys.store(vm, made, keys.copied(vm, other))
    return merge(vm, made, self)


@library.define(*methods("__ior__", *_DICTS))
def merge(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
    update(vm, self, other)
    return self


# Entries


@library.define(*methods("__len__", *_READABLE, set, frozenset))
def length(vm: Interpreter, self: PyValue, /) -> PyValue:
    return keys.size(vm, self)


@library.define(*methods("__contains__", *_READABLE, set, frozenset))
def contains(vm: Interpreter, self: PyValue, key: PyValue, /) -> PyValue:
    return keys.contains(vm, self, key)


def _look_up(vm: Interpreter, self: Any, key: Any, otherwise: Callable[[], Any]) -> PyValue:
    entries = keys.content(vm, self)
    if not keys.is_run_time(key):
        return vm.lift(entries[key], key if isinstance(key, str) else "") if key in entries else otherwise()
    found, place = keys.locate(vm, entries, key)
    values = tuple(map(vm.lift, entries.values()))
    return vm.branch(found, lambda: lists.item(vm, values, place), otherwise)


def _absent(key: Any) -> Any:
    raise Raised(KeyError("a key computed at run time" if keys.is_run_time(key) else key), deliberate=True)


@library.define(*methods("__getitem__", *_READABLE))
def get_item(vm: Interpreter, self: PyValue, key: PyValue, /) -> PyValue:
    key = keys.normalise(vm, key)
    fallback = parser.lookup(vm, type(self), "__missing__")
    if fallback is defaultdict.__missing__ and self.default_factory and (table := keys.table_to_change(vm, self, key)):
        return vm.call_method(table, "get_or_make", key, self.default_factory)
    if table := keys.table_of(vm, self):
        return vm.call_method(table, "get_item", key, fallback and BoundMethod(fallback, self))
    return _look_up(vm, self, key, lambda: _absent(key) if fallback is None else vm.call(fallback, self, key))


@library.define(*methods("get", *_READABLE))
def get(vm: Interpreter, self: PyValue, key: PyValue, default: object = None, /) -> PyValue:
    key = keys.normalise(vm, key)
    if table := keys.table_of(vm, self):
        return vm.call_method(table, "get", key, default)
    return _look_up(vm, self, key, lambda: default)


def _replace_present(vm: Interpreter, self: Any, key: Any, value: PyValue) -> bool:
    """Where a run-time key is sure to be there, as after `counts[label] += 1` has read it, the keys stay known."""
    entries = keys.content(vm, self)
    found, place = keys.locate(vm, entries, key)
    if found is True:
        pairs = enumerate(entries.items())
        keys.store(vm, self, {k: pick(vm, op.equal(place, i), value, vm.lift(old)) for i, (k, old) in pairs})
    return found is True


@library.define(*methods("__setitem__", *_DICTS))
def set_item(vm: Interpreter, self: PyValue, key: PyValue, value: object, /) -> None:
    key = keys.normalise(vm, key)
    if keys.is_run_time(key) and not keys.table_of(vm, self) and _replace_present(vm, self, key, value):
        return
    if table := keys.table_to_change(vm, self, key):
        vm.call_method(table, "put", key, value)
    else:
        keys.store(vm, self, keys.content(vm, self) | {key: value})


@library.define(*methods("setdefault", *_DICTS))
def set_default(vm: Interpreter, self: PyValue, key: PyValue, default: object = None) -> PyValue:
    key = keys.normalise(vm, key)
    if table := keys.table_to_change(vm, self, key):
        return vm.call_method(table, "set_default", key, default)
    if key not in keys.content(vm, self):
        set_item(vm, self, key, default)
    return get(vm, self, key)


@library.define(*methods("pop", *_DICTS))
def pop(vm: Interpreter, self: PyValue, key: PyValue, default: object = MISSING) -> PyValue:
    key = keys.normalise(vm, key)
    if table := keys.table_to_change(vm, self, key):
        return vm.call_method(table, "pop", key, default)
    entries = dict(keys.content(vm, self))
    if key not in entries:
        return _absent(key) if default is MISSING else default
    value = entries.pop(key)
    keys.store(vm, self, entries)
    return vm.lift(value)


@library.define(*methods("__delitem__", *_DICTS))
def delete_item(vm: Interpreter, self: PyValue, key: PyValue, /) -> None:
    pop(vm, self, key)


@library.define(*methods("popitem", *_DICTS))
def pop_item(vm: Interpreter, self: PyValue, last: bool = True) -> PyValue:
    if table := keys.table_of(vm, self):
        return vm.call_method(table, "pop_item", last)
    present = list(keys.content(vm, self))
    if not present:
        raise Raised(KeyError("dictionary is empty"))
    key = present[-1 if last else 0]
    return key, pop(vm, self, key)


@library.define(OrderedDict.move_to_end)
def move_to_end(vm: Interpreter, self: PyValue, key: PyValue, last: bool = True) -> None:
    key = keys.normalise(vm, key)
    if table := keys.table_to_change(vm, self, key):
        vm.call_method(table, "move_to_end", key, last)
    else:
        moved = {key: pop(vm, self, key)}
        keys.store(vm, self, keys.content(vm, self) | moved if last else moved | keys.content(vm, self))


@library.define(*methods("clear", *_DICTS, set))
def clear(vm: Interpreter, self: PyValue, /) -> None:
    keys.store(vm, self, {})


@library.define(*methods("__eq__", *_DICTS))
def equal(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
    if not isinstance(other, dict):
        return NotImplemented
    in_order = isinstance(self, OrderedDict) and isinstance(other, OrderedDict)
    if keys.table_of(vm, self) or keys.table_of(vm, other):
        return vm.call(tables.dicts_equal, self, other, in_order)
    a, b = vm.entries(self), vm.entries(other)
    if list(a) != list(b) if in_order else a.keys() != b.keys():
        return False
    return vm.binary("eq", tuple(a.values()), tuple(b[key] for key in a))


@library.define(*methods("__ne__", *_DICTS))
def differs(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
    return parser.negate(equal(vm, self, other)) if isinstance(other, dict) else NotImplemented
