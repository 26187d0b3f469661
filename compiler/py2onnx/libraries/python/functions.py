"""`functools` and `operator`."""

from __future__ import annotations

import functools
import operator
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from py2onnx.errors import Refusal
from py2onnx.libraries import conversions
from py2onnx.libraries.python.common import MISSING, holder, really
from py2onnx.libraries.python.library import library
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import DECLINE, Closure, Composite, Interpreter, PyValue

_DISPATCHER = functools.singledispatch(len).__code__  # type: ignore[attr-defined]


@dataclass(frozen=True, eq=False)
class Partial(Composite):
    """A `functools.partial` that the program made."""

    func: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any]  # in the heap
    python_type = functools.partial

    def parts(self) -> Sequence[Any]:
        return self.func, self.args, self.keywords

    def rebuild(self, parts: Sequence[Any]) -> Partial:
        return Partial(*parts)


@library.define(functools.partial)
def partial(vm: Interpreter, function: object, /, *args: object, **kwargs: object) -> PyValue:
    return Partial(function, args, vm.new_dict(kwargs))


@library.define(functools.partial.__call__)
def call_partial(vm: Interpreter, self: PyValue, /, *args: object, **kwargs: object) -> PyValue:
    given = vm.known_items(vm.lift(self.args), "the arguments of `partial`")
    return vm.apply(self.func, (*given, *args), vm.entries(vm.settle(self.keywords)) | kwargs)


@library.inline(functools.reduce)
def _reduce(function: Any, iterable: Any, total: Any = MISSING, /) -> Any:
    for item in iterable:
        total = item if total is MISSING else function(total, item)
    if total is MISSING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


@library.define(functools.update_wrapper)
def update_wrapper(
    vm: Interpreter,
    wrapper: PyValue,
    wrapped: PyValue,
    assigned: tuple[str, ...] = functools.WRAPPER_ASSIGNMENTS,
    updated: tuple[str, ...] = functools.WRAPPER_UPDATES,
) -> PyValue:
    for name in {"__name__", "__qualname__"}.intersection(assigned):
        if isinstance(wrapper, Closure) and hasattr(wrapped, name):
            setattr(wrapper, name, getattr(wrapped, name))
    if isinstance(wrapper, Closure) or not isinstance(wrapper, Composite):
        cell = vm.heap.attributes_cell(wrapper)
        vm.write(cell, {**vm.read(cell), "__wrapped__": wrapped})
    return wrapper


@library.define(functools.cached_property.__get__)
def cached_property(vm: Interpreter, self: PyValue, instance: PyValue, owner: PyValue = None) -> PyValue:
    if instance is None:
        return self
    value = vm.call(self.func, instance)
    parser.assign_plainly(vm, instance, self.attrname, value)
    return value


@library.hook("call")
def dispatch_on_type(vm: Interpreter, function: PyValue, args: Sequence[Any], kwargs: Mapping[str, Any]) -> PyValue:
    if type(function) is not types.FunctionType or function.__code__ is not _DISPATCHER or not args:
        return DECLINE
    return vm.apply(vars(function)["dispatch"](vm.type_of(args[0])), args, kwargs)


def decorate_class(vm: Interpreter, decorator: Callable[..., type], kind: Any, **options: Any) -> type:
    """Really apply one of the standard library's decorators to a class that the program has made."""
    is_outside = (
        "<locals>" in kind.__qualname__ or vars(sys.modules.get(kind.__module__, sys)).get(kind.__name__) is kind
    )
    if is_outside and not any(isinstance(member, Closure) for member in vars(kind).values()):
        cause = f"`{decorator.__name__}` would change `{kind.__name__}`, which was made outside the compiled function"
        raise Refusal(cause, "decorate the class where it is defined")
    cell = vm.heap.attributes_cell(kind)
    written = vm.heap.get(cell)
    result: type = really(decorator, kind, **options)
    if written is not cell.initial:
        vm.heap.set(cell, {**written, **vars(kind)})
    return result


@library.define(functools.total_ordering)
def total_ordering(vm: Interpreter, kind: PyValue, /) -> PyValue:
    return decorate_class(vm, functools.total_ordering, kind)


class _Compared:
    def __init__(self, compare: Any, obj: Any) -> None:
        self.compare, self.obj = compare, obj

    def __lt__(self, other: _Compared) -> Any:
        return self.compare(self.obj, other.obj) < 0

    def __gt__(self, other: _Compared) -> Any:
        return self.compare(self.obj, other.obj) > 0

    def __eq__(self, other: Any) -> Any:
        return self.compare(self.obj, other.obj) == 0


@library.inline(functools.cmp_to_key)
def _key_from_comparison(mycmp: Any) -> Any:
    return lambda obj: _Compared(mycmp, obj)


# `operator`


def _items_of(item: Any, *more: Any) -> Any:
    return lambda owner: tuple([owner[index] for index in (item, *more)]) if more else owner[item]


def _attributes_of(name: str, *more: str) -> Any:
    def follow(owner: Any, path: str) -> Any:
        for part in path.split("."):
            owner = getattr(owner, part)
        return owner

    return lambda owner: tuple([follow(owner, path) for path in (name, *more)]) if more else follow(owner, name)


def _method_of(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return lambda owner: getattr(owner, name)(*args, **kwargs)


def _getter(kind: Any, make: Callable[..., Any]) -> tuple[Callable[..., Any], ...]:
    @library.define(kind)
    def new(vm: Interpreter, *args: object, **kwargs: object) -> PyValue:
        return Partial(vm.apply(make, args, kwargs), (), vm.new_dict({}))  # which, unlike a function, never binds

    @library.define(kind.__call__)
    def call(vm: Interpreter, self: PyValue, owner: object, /) -> PyValue:
        constructor, args = self.__reduce__()
        return vm.call(vm.call(constructor, *map(vm.lift, args)), owner)

    return new, call


def _binary(name: str, function: Any) -> Callable[..., Any]:
    @library.define(function)
    def apply(vm: Interpreter, a: object, b: object, /) -> PyValue:
        return vm.binary(name, a, b)

    return apply


def _unary(name: str, function: Any) -> Callable[..., Any]:
    @library.define(function)
    def apply(vm: Interpreter, a: PyValue, /) -> PyValue:
        return parser.unary(vm, name, a)

    return apply


@library.define(operator.index)
def index(vm: Interpreter, a: PyValue, /) -> PyValue:
    return conversions.to_index(vm, a)


@library.define(operator.setitem)
def set_item(vm: Interpreter, a: object, b: object, c: object, /) -> None:
    vm.setitem(a, b, c)


@library.define(operator.delitem)
def delete_item(vm: Interpreter, a: object, b: object, /) -> None:
    parser.special(vm, "__delitem__", a, b)


_IN_PLACE = [f"i{name}" for name in parser.SYMBOLS if hasattr(operator, f"__i{name}__")]
for name in (*parser.SYMBOLS, *_IN_PLACE):
    if name != "divmod":
        _binary(name, getattr(operator, f"__{name}__"))
_binary("add", operator.concat)
_binary("iadd", operator.iconcat)
_unary("invert", operator.inv)
for name in ("neg", "pos", "invert"):
    _unary(name, getattr(operator, name))
library.inline(operator.getitem)(lambda a, b: a[b])
library.inline(operator.contains)(lambda a, b: b in a)
library.inline(operator.countOf)(lambda a, b: list(a).count(b))
library.inline(operator.indexOf)(lambda a, b: list(a).index(b))
library.inline(operator.not_)(lambda a: not a)
library.inline(operator.truth)(lambda a: bool(a))
library.inline(operator.is_)(lambda a, b: a is b)
library.inline(operator.is_not)(lambda a, b: a is not b)
library.inline(operator.call)(lambda function, /, *args, **kwargs: function(*args, **kwargs))
_getter(operator.itemgetter, _items_of)
_getter(operator.attrgetter, _attributes_of)
_getter(operator.methodcaller, _method_of)
holder(functools.cached_property)
