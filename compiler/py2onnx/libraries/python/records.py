"""Dataclasses, named tuples, enums and namespaces. Python generates their methods, which so have no source."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import inspect
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from py2onnx.errors import Raised
from py2onnx.libraries.python import functions
from py2onnx.libraries.python.common import COMPARISONS, holder, methods, really
from py2onnx.libraries.python.library import library
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import DECLINE, UNBOUND, Interpreter, PyValue, Text, make_tuple

_INIT_ONLY, _FROM_FACTORY = vars(dataclasses)["_FIELD_INITVAR"], vars(dataclasses)["_HAS_DEFAULT_FACTORY"]


@library.hook("call")
def call_generated(vm: Interpreter, function: PyValue, args: Sequence[Any], kwargs: Mapping[str, Any]) -> PyValue:
    if type(function) is not types.FunctionType or not args:
        return DECLINE
    code = getattr(vars(function).get("__wrapped__") if function.__name__ == "__repr__" else function, "__code__", None)
    if code is None or code.co_filename != "<string>":
        return DECLINE
    self, name = vm.settle(args[0]), function.__name__
    if name == "__new__" and isinstance(self, type) and issubclass(self, tuple) and hasattr(self, "_fields"):
        return make_tuple(self, list(_bound(vm, function, args, kwargs).values())[1:])
    owner = next((kind for kind in vm.type_of(self).__mro__ if _holds(kind, name, function)), None)
    if owner is None or "__dataclass_fields__" not in vars(owner):
        return DECLINE
    if name == "__init__":
        return _initialise(vm, owner, self, _bound(vm, function, args, kwargs))
    if name.strip("_") in COMPARISONS:
        return _compare(vm, owner, name.strip("_"), self, vm.settle(args[1]))
    if name in ("__setattr__", "__delattr__"):
        return _change_frozen(vm, owner, self, *args[1:])
    return Text(f"{owner.__qualname__}({Text()})") if name == "__repr__" else DECLINE


def _holds(kind: type, name: str, function: Any) -> bool:
    """Whether `function` is the method `name` of `kind`, which a decorator may have wrapped since."""
    return inspect.unwrap(vars(kind).get(name), stop=lambda method: method is function) is function  # type: ignore[arg-type]


def _bound(
    vm: Interpreter, function: PyValue, args: Sequence[PyValue], kwargs: Mapping[str, PyValue]
) -> dict[str, Any]:
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise Raised(TypeError(f"{function.__qualname__}(): {error}")) from None
    bound.apply_defaults()
    return {name: vm.lift(value) for name, value in bound.arguments.items()}


# Dataclasses


def _initialise(vm: Interpreter, owner: PyValue, self: Any, given: dict[str, Any]) -> None:
    assign = parser.assign_plainly if owner.__dataclass_params__.frozen else parser.assign_attribute
    for field in dataclasses.fields(owner):
        value = given[field.name] if field.init else _FROM_FACTORY
        if value is not _FROM_FACTORY:
            assign(vm, self, field.name, value)
        elif field.default_factory is not dataclasses.MISSING:
            assign(vm, self, field.name, vm.call(field.default_factory))
        elif field.default is not dataclasses.MISSING and "__slots__" in vars(owner):
            assign(vm, self, field.name, vm.lift(field.default))
    if hasattr(owner, "__post_init__"):
        passed = [given[f.name] for f in owner.__dataclass_fields__.values() if f._field_type is _INIT_ONLY]
        vm.call_method(self, "__post_init__", *passed)


def _compare(vm: Interpreter, owner: PyValue, name: str, self: Any, other: PyValue) -> PyValue:
    if vm.type_of(other) is not vm.type_of(self):
        return NotImplemented
    names = [field.name for field in dataclasses.fields(owner) if field.compare]
    return vm.binary(name, *(tuple(vm.getattr(side, field) for field in names) for side in (self, other)))


def _change_frozen(vm: Interpreter, owner: PyValue, self: Any, name: str, value: PyValue = UNBOUND) -> None:
    if type(self) is owner or name in owner.__dataclass_fields__:
        verb = "delete" if value is UNBOUND else "assign to"
        raise Raised(dataclasses.FrozenInstanceError(f"cannot {verb} field {name!r}"))
    parser.assign_plainly(vm, self, name, value)


@library.define(dataclasses.dataclass)
def dataclass(vm: Interpreter, cls: PyValue = None, /, **options: bool) -> PyValue:
    if cls is None:
        return functools.partial(dataclasses.dataclass, **options)
    return functions.decorate_class(vm, dataclasses.dataclass, cls, **options)


@library.define(dataclasses.fields)
def fields(vm: Interpreter, class_or_instance: PyValue) -> PyValue:
    return really(dataclasses.fields, _class(vm, class_or_instance))


@library.define(dataclasses.is_dataclass)
def is_dataclass(vm: Interpreter, obj: PyValue) -> PyValue:
    return dataclasses.is_dataclass(_class(vm, obj))


def _class(vm: Interpreter, value: PyValue) -> PyValue:
    return value if isinstance(value, type) else vm.type_of(value)


# Named tuples and namespaces


@library.define(collections.namedtuple)
def named_tuple(
    vm: Interpreter,
    typename: str,
    field_names: list[str],
    *,
    rename: bool = False,
    defaults: PyValue = None,
    module: str = "",
) -> PyValue:
    given = None if defaults is None else vm.known_items(defaults, "the defaults of a named tuple")
    module = module or vm.frame.globals.get("__name__", "")
    return really(collections.namedtuple, typename, field_names, rename=rename, defaults=given, module=module)


@library.define(types.SimpleNamespace.__new__)
def new_namespace(vm: Interpreter, kind: PyValue, /, *args: object, **kwargs: object) -> PyValue:
    return parser.allocate(vm, kind)


@library.inline(types.SimpleNamespace.__init__)
def _fill_namespace(self: Any, /, *args: Any, **kwargs: Any) -> None:
    vars(self).update(*args, **kwargs)


@library.inline(types.SimpleNamespace.__eq__)
def _namespaces_equal(self: Any, other: Any) -> Any:
    return vars(self) == vars(other) if isinstance(other, types.SimpleNamespace) else NotImplemented


@library.inline(*methods("__ne__", types.SimpleNamespace))
def _namespaces_differ(self: Any, other: Any) -> Any:
    return vars(self) != vars(other) if isinstance(other, types.SimpleNamespace) else NotImplemented


# Enums and `typing`. On known values, their functions are really called.


@library.define(enum.EnumType.__call__)
def enum_member(vm: Interpreter, kind: PyValue, value: PyValue, /, *args: PyValue, **kwargs: PyValue) -> PyValue:
    if args or kwargs or vm.is_known(value) or issubclass(kind, enum.Flag):
        return vm.call_now(kind, (value, *args), kwargs)

    def among(members: list[Any]) -> Any:
        if not members:
            raise Raised(ValueError(f"the value is not a valid {kind.__name__}"), deliberate=True)
        first, *rest = members
        return vm.branch(parser.matches(vm, first.value, value), lambda: first, lambda: among(rest))

    return among(list(kind))


@library.define(vars(typing)["_BaseGenericAlias"].__call__)
def construct_generic(vm: Interpreter, self: PyValue, /, *args: object, **kwargs: object) -> PyValue:
    return vm.apply(self.__origin__, args, kwargs)


@library.define(typing.cast)
def cast(typ: object, val: object) -> PyValue:
    return val


@library.define(typing.NewType.__call__, *(getattr(typing, n) for n in ("final", "override") if hasattr(typing, n)))
def unchanged(value: object, /) -> PyValue:
    return value


holder(dataclasses.field)
holder(enum.auto)
