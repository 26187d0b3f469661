"""`dict`, `OrderedDict` and `defaultdict`. `Counter` and the rest of `collections` compile from their own source."""

from __future__ import annotations

import collections
import types
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.convention import implements, inlines
from py2onnx.libraries.python import keys
from py2onnx.libraries.python.common import MISSING, methods, pick, primitive
from py2onnx.libraries.python.iterators import Map
from py2onnx.parser import attributes, branches, classes, iteration, lists, operators
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.values import BoundMethod, Composite

_DICTS = (dict, OrderedDict, defaultdict)
_READABLE = (*_DICTS, types.MappingProxyType)
_VIEW_TYPES = {part: type(getattr({}, part)()) for part in ("keys", "values", "items")}


@implements(dict)
def new_dict(vm: Interpreter, source: Any = (), /, **more: object) -> Any:
    made = vm.new_dict({})
    update(vm, made, source, **more)
    return made


@implements(*methods("__init__ update", dict, OrderedDict))
def update(vm: Interpreter, self: Any, source: Any = (), /, **more: object) -> None:
    def add(pair: Any) -> None:
        key, value = branches.deciding(vm, lambda: tuple(iteration.unpack(vm, pair, 2)))
        vm.call(vm.type_of(self).__setitem__ if isinstance(self, OrderedDict) else dict.__setitem__, self, key, value)

    if type(self) is dict and type(source) in _READABLE:
        keys.store(vm, self, keys.content(vm, self) | keys.content(vm, source))
    elif attributes.lookup(vm, vm.type_of(source), "keys") is not None:
        vm.each(vm.call_method(source, "keys"), lambda key: add((key, vm.getitem(source, key))))
    else:
        vm.each(source, add)
    for pair in more.items():
        add(pair)


@implements(defaultdict.__init__)
def initialise_with_default(vm: Interpreter, self: Any, factory: Any = None, /, *source: Any, **more: object) -> None:
    if not vm.heap.birth(self):
        raise Refusal("changing the factory of a `defaultdict` is not supported", "make a new one")
    if factory is not None and not vm.call(callable, factory):
        raise Raised(TypeError("first argument must be callable or None"))
    self.default_factory = factory
    update(vm, self, *source, **more)


@inlines(defaultdict.__missing__)
def _make_default(self: defaultdict[Any, Any], key: Any) -> Any:
    if self.default_factory is None:
        raise KeyError(key)
    value = self[key] = self.default_factory()
    return value


@inlines(*methods("fromkeys", *_DICTS))
def _from_keys(kind: Any, iterable: Any, value: Any = None) -> Any:
    made = kind()
    for key in iterable:
        made[key] = value
    return made


@inlines(vars(collections)["_count_elements"])
def _count_elements(counts: dict[Any, int], iterable: Any) -> None:
    for item in iterable:
        counts[item] = counts.get(item, 0) + 1


@implements(*methods("copy __copy__", *_READABLE))
def copy(vm: Interpreter, self: Any, /) -> Any:
    made = classes.allocate(vm, type(self) if isinstance(self, (OrderedDict, defaultdict)) else dict, self)
    keys.store(vm, made, dict(keys.content(vm, self)))
    return made


@implements(*methods("__or__", *_DICTS))
def merged(vm: Interpreter, self: Any, other: Any, /) -> Any:
    return merge(vm, copy(vm, self), other) if isinstance(other, dict) else NotImplemented


@implements(*methods("__ror__", *_DICTS))
def merged_into(vm: Interpreter, self: Any, other: Any, /) -> Any:
    if not isinstance(other, dict):
        return NotImplemented
    made = copy(vm, self)
    keys.store(vm, made, keys.content(vm, other) | keys.content(vm, self))
    return made


@implements(*methods("__ior__", *_DICTS))
def merge(vm: Interpreter, self: Any, other: Any, /) -> Any:
    update(vm, self, other)
    return self


# Entries


@implements(*methods("__len__", *_READABLE, set, frozenset))
def length(vm: Interpreter, self: Any, /) -> Any:
    return len(keys.content(vm, self))


@implements(*methods("__contains__", *_READABLE, set, frozenset))
def contains(vm: Interpreter, self: Any, key: Any, /) -> Any:
    return keys.contains(vm, self, key)


def _look_up(vm: Interpreter, self: Any, key: Any, otherwise: Callable[[], Any]) -> Any:
    entries = keys.content(vm, self)
    if not keys.is_run_time(key):
        return vm.lift(entries[key], key if isinstance(key, str) else "") if key in entries else otherwise()
    found, place = keys.locate(vm, entries, key)
    values = tuple(map(vm.lift, entries.values()))
    return vm.branch(found, lambda: lists.item(vm, values, place), otherwise)


def _absent(key: Any) -> Any:
    raise Raised(KeyError("a key computed at run time" if keys.is_run_time(key) else key), deliberate=True)


@implements(*methods("__getitem__", *_READABLE))
def get_item(vm: Interpreter, self: Any, key: Any, /) -> Any:
    key = keys.normalise(vm, key)
    fallback = attributes.lookup(vm, type(self), "__missing__")
    return _look_up(vm, self, key, lambda: _absent(key) if fallback is None else vm.call(fallback, self, key))


@implements(*methods("get", *_READABLE))
def get(vm: Interpreter, self: Any, key: Any, default: object = None, /) -> Any:
    return _look_up(vm, self, keys.normalise(vm, key), lambda: default)


@implements(*methods("__setitem__", *_DICTS))
def set_item(vm: Interpreter, self: Any, key: Any, value: object, /) -> None:
    key, entries = keys.normalise(vm, key), keys.content(vm, self)
    found, place = keys.locate(vm, entries, key) if keys.is_run_time(key) else (False, 0)
    if found is True:  # as after `counts[label] += ...` has read it
        changed = {k: pick(vm, op.equal(place, i), value, vm.lift(old)) for i, (k, old) in enumerate(entries.items())}
    else:
        changed = {keys.known(vm, key): value}
    keys.store(vm, self, entries | changed)


@implements(*methods("setdefault", *_DICTS))
def set_default(vm: Interpreter, self: Any, key: Any, default: object = None) -> Any:
    def add() -> Any:
        set_item(vm, self, key, default)
        return default

    return _look_up(vm, self, keys.normalise(vm, key), add)


@implements(*methods("pop", *_DICTS))
def pop(vm: Interpreter, self: Any, key: Any, default: object = MISSING) -> Any:
    key, entries = keys.known(vm, key), dict(keys.content(vm, self))
    if key not in entries:
        return _absent(key) if default is MISSING else default
    value = entries.pop(key)
    keys.store(vm, self, entries)
    return vm.lift(value)


@implements(*methods("__delitem__", *_DICTS))
def delete_item(vm: Interpreter, self: Any, key: Any, /) -> None:
    pop(vm, self, key)


@implements(*methods("popitem", *_DICTS))
def pop_item(vm: Interpreter, self: Any, last: bool = True) -> Any:
    present = list(keys.content(vm, self))
    if not present:
        raise Raised(KeyError("dictionary is empty"))
    key = present[-1 if last else 0]
    return key, pop(vm, self, key)


@implements(OrderedDict.move_to_end)
def move_to_end(vm: Interpreter, self: Any, key: Any, last: bool = True) -> None:
    moved = {keys.known(vm, key): pop(vm, self, key)}
    keys.store(vm, self, keys.content(vm, self) | moved if last else moved | keys.content(vm, self))


@implements(*methods("clear", *_DICTS, set))
def clear(vm: Interpreter, self: Any, /) -> None:
    keys.store(vm, self, {})


@implements(*methods("__eq__", *_DICTS))
def equal(vm: Interpreter, self: Any, other: Any, /) -> Any:
    if not isinstance(other, dict):
        return NotImplemented
    a, b = vm.entries(self), vm.entries(other)
    in_order = isinstance(self, OrderedDict) and isinstance(other, OrderedDict)
    if list(a) != list(b) if in_order else a.keys() != b.keys():
        return False
    return vm.binary("eq", tuple(a.values()), tuple(b[key] for key in a))


@implements(*methods("__ne__", *_DICTS))
def differs(vm: Interpreter, self: Any, other: Any, /) -> Any:
    return operators.negate(equal(vm, self, other)) if isinstance(other, dict) else NotImplemented


# Views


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
    @implements(*methods(part, *_READABLE))
    def view(self: Any, /) -> Any:
        return DictView(self, part)

    return view


GENERATED = tuple(map(_viewer, _VIEW_TYPES))


def _as_view(vm: Interpreter, value: Any) -> DictView:
    if isinstance(value, DictView):
        return DictView(vm.settle(value.owner), value.part)
    if isinstance(value, _READABLE):
        return DictView(value, "keys")
    raise Refusal("a view of a dict that was taken outside the compiled function is not supported", "keep the dict")


@primitive
def _entry(vm: Interpreter, state: Any, key: Any) -> Any:
    """Values are read as the loop gets to them, since earlier trips may have changed them."""
    view, size = state
    entries = keys.content(vm, view.owner)
    if len(entries) != size or key not in entries:
        raise Raised(RuntimeError(f"{type(view.owner).__name__} changed size during iteration"))
    if view.part == "keys":
        return key
    return vm.lift(entries[key]) if view.part == "values" else (key, vm.lift(entries[key]))


def walk(vm: Interpreter, view: DictView, order: tuple[Any, ...]) -> Any:
    """An iterator over `view`, whose keys come in `order`."""
    return Map.make(vm, iteration.iterate(vm, order), BoundMethod(_entry, (view, len(order))))


@implements(*methods("__iter__", *_READABLE, *_VIEW_TYPES.values()))
def iterate(vm: Interpreter, self: Any, /) -> Any:
    view = _as_view(vm, self)
    return walk(vm, view, tuple(keys.content(vm, view.owner)))


@implements(*methods("__reversed__", *_READABLE, *_VIEW_TYPES.values()))
def iterate_backwards(vm: Interpreter, self: Any, /) -> Any:
    view = _as_view(vm, self)
    return walk(vm, view, tuple(reversed(keys.content(vm, view.owner))))


@implements(*methods("__len__", *_VIEW_TYPES.values()))
def view_length(vm: Interpreter, self: Any, /) -> Any:
    return length(vm, _as_view(vm, self).owner)


@implements(*methods("__contains__", *_VIEW_TYPES.values()))
def view_contains(vm: Interpreter, self: Any, item: Any, /) -> Any:
    view = _as_view(vm, self)
    return keys.contains(vm, view.owner, item) if view.part == "keys" else operators.search(vm, view, item)
