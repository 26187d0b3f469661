"""Sorting values into kinds, and naming the kinds in the user's terms."""

from __future__ import annotations

import collections
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from py2onnx.parser.state.heap import UNBOUND
from py2onnx.parser.state.values import Array, BoundMethod, Choice, Composite, PyValue, Range, make_tuple, type_of

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_COMPARED_BY_VALUE = (str, bytes, int, complex, frozenset, np.dtype)


def constant_key(value: PyValue) -> object:
    """Equal for known values that the program cannot tell apart."""
    return (type(value), value) if isinstance(value, _COMPARED_BY_VALUE) else id(value)


def as_composite(value: PyValue) -> Any:
    """A real range or bound method in the form that its run-time counterpart has."""
    if type(value) is range:
        return Range(value.start, value.stop, value.step)
    return BoundMethod(value.__func__, value.__self__) if type(value) is types.MethodType else value


def parts(value: PyValue) -> Sequence[Any] | None:
    """The parts of an immutable value that has some."""
    if isinstance(value, tuple):
        return tuple(tuple.__iter__(value))
    if type(value) is slice:
        return value.start, value.stop, value.step
    return value.parts() if isinstance(value, Composite) else None


def rebuild(value: PyValue, new_parts: Sequence[Any]) -> Any:
    if isinstance(value, tuple):
        return make_tuple(type(value), new_parts)
    if isinstance(value, Range) and all(type(part) is int for part in new_parts):
        return range(*new_parts)
    return slice(*new_parts) if type(value) is slice else value.rebuild(new_parts)


def blank(kind: type, like: Any = None) -> Any:
    """An instance of `kind` for the heap to hold the state of, made without running any of the class's code."""
    base: Any = next(base for base in kind.__mro__ if isinstance(vars(base).get("__new__"), types.BuiltinFunctionType))
    made = base.__new__(kind)
    if isinstance(like, collections.deque):
        collections.deque.__init__(made, (), like.maxlen)
    if isinstance(like, collections.defaultdict):
        collections.defaultdict.__init__(made, like.default_factory)
    return made


def object_key(value: PyValue) -> object:
    """Equal for mutable objects that differ in nothing but their state in the heap."""
    if isinstance(value, collections.deque):
        return type(value), value.maxlen
    return type(value), id(value.default_factory) if isinstance(value, collections.defaultdict) else None


def describe(vm: Interpreter, value: PyValue) -> str:
    if isinstance(value, Choice):
        return " or ".join(dict.fromkeys(describe(vm, option) for _, option in value.options))
    if value is None or value is UNBOUND:
        return "None" if value is None else "unbound"
    if isinstance(value, Array):
        data = vm.data(value)
        return f"an array of {data.dtype} with rank {data.ndim}"
    name = type_of(value).__name__
    size = f" of {len(value)}" if isinstance(value, tuple) else ""
    return f"{'an' if name[0] in 'aeio' else 'a'} `{name}`{size}"
