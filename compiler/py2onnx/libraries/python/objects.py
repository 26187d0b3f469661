"""Types, attributes and identity."""

from __future__ import annotations

import abc
import builtins
import collections
import types
import typing
from typing import Any

from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.python.common import MISSING, holder, methods, really
from py2onnx.libraries.python.editing import BoundedDeque
from py2onnx.libraries.python.library import library
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import UNBOUND, Array, BoundMethod, Closure, Interpreter, PyValue, Super, is_number

EXCEPTIONS = tuple({k: None for k in vars(builtins).values() if isinstance(k, type) and issubclass(k, BaseException)})


def class_of(vm: Interpreter, value: PyValue) -> PyValue:
    kind = vm.type_of(value)
    return collections.deque if kind is BoundedDeque else kind


def written_by_user(vm: Interpreter, function: PyValue) -> bool:
    if isinstance(function, Closure):
        return True
    code = function.__code__ if isinstance(function, types.FunctionType) else None
    return code is not None and code.co_filename != "<string>" and not vm.is_library(code.co_filename)


@library.define(type)
def type_(vm: Interpreter, value: PyValue, /, *definition: PyValue) -> PyValue:
    if not definition:
        return class_of(vm, value)
    if len(definition) != 2:
        raise Raised(TypeError("type() takes 1 or 3 arguments"))
    return really(type, vm.constant(value, "the name of a class"), definition[0], vm.entries(definition[1]))


@library.define(type.__call__)
def construct(vm: Interpreter, kind: PyValue, /, *args: object, **kwargs: object) -> PyValue:
    return parser.construct(vm, kind, args, kwargs)


@library.define(isinstance)
def is_instance(vm: Interpreter, value: PyValue, kinds: PyValue, /) -> PyValue:
    if isinstance(kinds, tuple):
        return any(vm.constant(is_instance(vm, value, vm.settle(kind)), "`isinstance`") for kind in kinds)
    origin: object = typing.get_origin(kinds)
    if origin in (types.UnionType, typing.Union):
        return is_instance(vm, value, typing.get_args(kinds))
    check = parser.lookup(vm, type(kinds), "__instancecheck__")
    if written_by_user(vm, check) or vm.registry.find(check):
        return vm.truth(vm.call(check, kinds, value))
    return really(issubclass, class_of(vm, value), kinds)


@library.define(issubclass)
def is_subclass(kind: type, kinds: type, /) -> PyValue:
    return really(issubclass, kind, kinds)


@library.define(callable)
def is_callable(vm: Interpreter, value: PyValue, /) -> PyValue:
    return parser.lookup(vm, vm.type_of(value), "__call__") is not None


@library.define(super)
def super_(kind: PyValue, receiver: PyValue, /) -> PyValue:
    return Super(kind, receiver)


@library.define(types.MethodType)
def bind(function: object, receiver: object, /) -> PyValue:
    return BoundMethod(function, receiver)


@library.define(*methods("__get__", types.FunctionType, staticmethod, classmethod, property))
def describe(vm: Interpreter, self: PyValue, instance: PyValue, owner: PyValue = None, /) -> PyValue:
    return parser.bind(vm, self, UNBOUND if instance is None else instance, owner or vm.type_of(instance))


@library.define(*methods("__call__", types.FunctionType, types.MethodType, types.BuiltinFunctionType))
def call(vm: Interpreter, self: PyValue, /, *args: object, **kwargs: object) -> PyValue:
    return vm.apply(self, args, kwargs)


# Attributes


def _name(name: Any) -> str:
    if not isinstance(name, str):
        raise Raised(TypeError(f"attribute name must be string, not '{type(name).__name__}'"))
    return name


@library.define(getattr)
def get_attribute(vm: Interpreter, owner: PyValue, name: str, default: object = MISSING, /) -> PyValue:
    if default is MISSING:
        return vm.getattr(owner, _name(name))
    # Not `vm.getattr`, which would turn an attribute that only some paths have into a run-time check.
    return parser.catching(vm, AttributeError, lambda: parser.get_once(vm, owner, _name(name)), default)


@library.define(hasattr)
def has_attribute(vm: Interpreter, owner: PyValue, name: str, /) -> PyValue:
    if (isinstance(owner, Array) or is_number(owner)) and hasattr(vm.type_of(owner), _name(name)):
        return True
    return get_attribute(vm, owner, name, UNBOUND) is not UNBOUND


@library.define(setattr)
def set_attribute(vm: Interpreter, owner: PyValue, name: str, value: object, /) -> None:
    vm.setattr(owner, _name(name), value)


@library.define(delattr)
def delete_attribute(vm: Interpreter, owner: PyValue, name: str, /) -> None:
    vm.setattr(owner, _name(name), UNBOUND)


@library.define(*methods("__getattribute__", object, type))
def get_plainly(vm: Interpreter, self: PyValue, name: str, /) -> PyValue:
    return parser.get_plainly(vm, self, name)


@library.define(*methods("__setattr__", object, type))
def set_plainly(vm: Interpreter, self: PyValue, name: str, value: object, /) -> None:
    parser.assign_plainly(vm, self, name, value)


@library.define(*methods("__delattr__", object, type))
def delete_plainly(vm: Interpreter, self: PyValue, name: str, /) -> None:
    parser.assign_plainly(vm, self, name, UNBOUND)


@library.define(vars)
def attributes_of(vm: Interpreter, owner: PyValue, /) -> PyValue:
    return vm.getattr(owner, "__dict__")


# `object`


@library.define(object.__init__)
def initialise(self: PyValue, /, *args: object, **kwargs: object) -> None:
    if args or kwargs:
        raise Raised(TypeError("object.__init__() takes exactly one argument (the instance to initialize)"))


@library.define(vars(object)["__init_subclass__"])
def initialise_subclass(kind: PyValue, /) -> None:
    pass


@library.define(object.__eq__)
def equal(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
    return vm.branch(parser.identical(vm, self, other), lambda: True, lambda: NotImplemented)


@library.define(*methods("__init__", *EXCEPTIONS))
def initialise_exception(vm: Interpreter, self: PyValue, /, *args: object) -> None:
    parser.set_exception_arguments(vm, self, args)


@library.define(BaseException.with_traceback)
def with_traceback(self: PyValue, traceback: object, /) -> PyValue:
    return self


@library.define(hash)
def hash_(vm: Interpreter, value: PyValue, /) -> PyValue:
    method = parser.lookup(vm, vm.type_of(value), "__hash__")
    if method is None:
        raise Raised(TypeError(f"unhashable type: '{vm.type_of(value).__name__}'"))
    if written_by_user(vm, method):
        return vm.call(method, value)
    if not _hashes_alike(value):
        cause = "`hash` is supported only for known numbers and tuples of them; other hashes differ between processes"
        raise Refusal(cause, "compare the values themselves")
    return hash(value)


def _hashes_alike(value: Any) -> bool:
    if isinstance(value, (tuple, frozenset)):
        return all(map(_hashes_alike, value))
    return isinstance(value, (int, float)) and value == value


# Descriptors. They are real objects, so that the classes which hold them are real too.
for _each in (property, staticmethod, classmethod, *methods("getter setter deleter", property)):
    holder(_each)


@library.define(property.__set__)
def set_property(vm: Interpreter, self: PyValue, instance: object, value: object, /) -> None:
    vm.call(self.fset, instance, value)


@library.define(abc.abstractmethod)
def abstract(function: PyValue) -> PyValue:
    if isinstance(function, Closure):
        vars(function)["__isabstractmethod__"] = True
    return function
