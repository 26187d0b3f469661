"""Types, attributes and identity."""

from __future__ import annotations

import abc
import builtins
import collections
import types
from typing import Any

from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.convention import implements
from py2onnx.libraries.python.common import MISSING, holder, methods, really
from py2onnx.libraries.python.editing import BoundedDeque
from py2onnx.parser import attributes, classes, exceptions, operators
from py2onnx.parser.heap import UNBOUND
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.values import Array, BoundMethod, Closure, Super, is_number

EXCEPTIONS = tuple({k: None for k in vars(builtins).values() if isinstance(k, type) and issubclass(k, BaseException)})


def class_of(vm: Interpreter, value: Any) -> Any:
    kind = vm.type_of(value)
    return collections.deque if kind is BoundedDeque else kind


def written_by_user(vm: Interpreter, function: Any) -> bool:
    if isinstance(function, Closure):
        return True
    code = function.__code__ if isinstance(function, types.FunctionType) else None
    return code is not None and code.co_filename != "<string>" and not vm.is_library(code.co_filename)


@implements(type)
def type_(vm: Interpreter, value: Any, /, *definition: Any) -> Any:
    if not definition:
        return class_of(vm, value)
    if len(definition) != 2:
        raise Raised(TypeError("type() takes 1 or 3 arguments"))
    return really(type, vm.constant(value, "the name of a class"), definition[0], vm.entries(definition[1]))


@implements(type.__call__)
def construct(vm: Interpreter, kind: Any, /, *args: object, **kwargs: object) -> Any:
    return classes.construct(vm, kind, args, kwargs)


@implements(isinstance)
def is_instance(vm: Interpreter, value: Any, kinds: Any, /) -> Any:
    if isinstance(kinds, tuple):
        return any(vm.constant(is_instance(vm, value, vm.settle(kind)), "`isinstance`") for kind in kinds)
    if written_by_user(vm, check := attributes.lookup(vm, type(kinds), "__instancecheck__")):
        return vm.truth(vm.call(check, kinds, value))
    return really(issubclass, class_of(vm, value), kinds)


@implements(issubclass)
def is_subclass(kind: type, kinds: type, /) -> Any:
    return really(issubclass, kind, kinds)


@implements(callable)
def is_callable(vm: Interpreter, value: Any, /) -> Any:
    return attributes.lookup(vm, vm.type_of(value), "__call__") is not None


@implements(super)
def super_(kind: Any, receiver: Any, /) -> Any:
    return Super(kind, receiver)


@implements(types.MethodType)
def bind(function: object, receiver: object, /) -> Any:
    return BoundMethod(function, receiver)


@implements(*methods("__get__", types.FunctionType, staticmethod, classmethod, property))
def describe(vm: Interpreter, self: Any, instance: Any, owner: Any = None, /) -> Any:
    return attributes.bind(vm, self, UNBOUND if instance is None else instance, owner or vm.type_of(instance))


@implements(*methods("__call__", types.FunctionType, types.MethodType, types.BuiltinFunctionType))
def call(vm: Interpreter, self: Any, /, *args: object, **kwargs: object) -> Any:
    return vm.apply(self, args, kwargs)


# Attributes


def _name(name: Any) -> str:
    if not isinstance(name, str):
        raise Raised(TypeError(f"attribute name must be string, not '{type(name).__name__}'"))
    return name


@implements(getattr)
def get_attribute(vm: Interpreter, owner: Any, name: str, default: object = MISSING, /) -> Any:
    if default is MISSING:
        return vm.getattr(owner, _name(name))
    # Not `vm.getattr`, which would turn an attribute that only some paths have into a run-time check.
    return exceptions.catching(vm, AttributeError, lambda: attributes.get_once(vm, owner, _name(name)), default)


@implements(hasattr)
def has_attribute(vm: Interpreter, owner: Any, name: str, /) -> Any:
    if (isinstance(owner, Array) or is_number(owner)) and hasattr(vm.type_of(owner), _name(name)):
        return True
    return get_attribute(vm, owner, name, UNBOUND) is not UNBOUND


@implements(setattr)
def set_attribute(vm: Interpreter, owner: Any, name: str, value: object, /) -> None:
    vm.setattr(owner, _name(name), value)


@implements(delattr)
def delete_attribute(vm: Interpreter, owner: Any, name: str, /) -> None:
    vm.setattr(owner, _name(name), UNBOUND)


@implements(*methods("__getattribute__", object, type))
def get_plainly(vm: Interpreter, self: Any, name: str, /) -> Any:
    return attributes.get_plainly(vm, self, name)


@implements(*methods("__setattr__", object, type))
def set_plainly(vm: Interpreter, self: Any, name: str, value: object, /) -> None:
    attributes.assign_plainly(vm, self, name, value)


@implements(*methods("__delattr__", object, type))
def delete_plainly(vm: Interpreter, self: Any, name: str, /) -> None:
    attributes.assign_plainly(vm, self, name, UNBOUND)


@implements(vars)
def attributes_of(vm: Interpreter, owner: Any, /) -> Any:
    return vm.getattr(owner, "__dict__")


# `object`


@implements(object.__init__)
def initialise(self: Any, /, *args: object, **kwargs: object) -> None:
    if args or kwargs:
        raise Raised(TypeError("object.__init__() takes exactly one argument (the instance to initialize)"))


@implements(vars(object)["__init_subclass__"])
def initialise_subclass(kind: Any, /) -> None:
    pass


@implements(object.__eq__)
def equal(vm: Interpreter, self: Any, other: Any, /) -> Any:
    return vm.branch(operators.identical(vm, self, other), lambda: True, lambda: NotImplemented)


@implements(*methods("__init__", *EXCEPTIONS))
def initialise_exception(vm: Interpreter, self: Any, /, *args: object) -> None:
    classes.set_exception_arguments(vm, self, args)


@implements(BaseException.with_traceback)
def with_traceback(self: Any, traceback: object, /) -> Any:
    return self


@implements(hash)
def hash_(vm: Interpreter, value: Any, /) -> Any:
    method = attributes.lookup(vm, vm.type_of(value), "__hash__")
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
GENERATED = tuple(map(holder, (property, staticmethod, classmethod, *methods("getter setter deleter", property))))


@implements(property.__set__)
def set_property(vm: Interpreter, self: Any, instance: object, value: object, /) -> None:
    vm.call(self.fset, instance, value)


@implements(abc.abstractmethod)
def abstract(function: Any) -> Any:
    if isinstance(function, Closure):
        vars(function)["__isabstractmethod__"] = True
    return function
