"""What the definitions of Python's built-ins share."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import (
    Array,
    Interpreter,
    Marker,
    PyValue,
    Rows,
    is_number,
    item_types,
    lists,
)

MISSING = Marker("missing")  # an argument that was not given
END = Marker("end")  # the default that inlined Python gives to `next`
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_ROUTINES = (
    *(type, types.FunctionType, types.BuiltinFunctionType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
)


def methods(names: str, *kinds: type) -> list[Any]:
    """The methods `names` that `kinds` define themselves; which of them do varies with the version of Python."""
    return [vars(kind)[name] for kind in kinds for name in names.split() if name in vars(kind)]


@library.define()
def pinned(vm: Interpreter, value: PyValue, why: str) -> PyValue:
    """For inlined Python: `value` as a constant."""
    return vm.constant(value, why)


def holder(target: Any) -> Callable[..., Any]:
    """The definition of a callable that only keeps its arguments, in a real object."""

    @library.define(target)
    def make(*args: PyValue, **kwargs: PyValue) -> PyValue:
        return really(target, *args, **kwargs)

    return make


def really(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that only stores or moves the values that it is given."""
    try:
        return function(*args, **kwargs)
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise Raised(error) from None


def weak(x: Any) -> Any:
    """A scalar bool, int64 or float64 as the program's Python number."""
    return op.known(Tensor(x.value, weak=True)) if isinstance(x, Tensor) else x


def pick(vm: Interpreter, condition: bool | Tensor, a: PyValue, b: PyValue) -> PyValue:
    """`a if condition else b`, for values that are computed already."""
    condition = parser.decided(vm, condition)
    if isinstance(condition, Tensor) and is_number(a) and is_number(b) and vm.type_of(a) is vm.type_of(b):
        return op.known(op.where(condition, a, b))
    return vm.branch(condition, lambda: a, lambda: b)


def is_scalar(vm: Interpreter, value: PyValue) -> bool:
    """Whether `value` is a number or a bare array of rank 0."""
    return is_number(value) or (isinstance(value, Array) and value.wrapper is None and not vm.data(value).ndim)


def number_column(vm: Interpreter, items: lists.Items) -> Tensor | None:
    """Rows of numbers of one type as a 1-D tensor."""
    if isinstance(items, Rows) and isinstance(items.form, item_types.Number):
        return Tensor(items.columns[0])
    return None


def holds_python_numbers(items: lists.Items) -> bool:
    return isinstance(items, Rows) and isinstance(items.form, item_types.Number) and items.form.weak


def is_nonzero(vm: Interpreter, number: Any) -> bool | Tensor:
    """For a length, the same condition as a loop over it has, so that a path which knows one knows the other."""
    if op.result_type(number) == np.int64 and op.greater_equal(number, 0).const:
        return vm.truth(op.greater(number, 0))
    return vm.truth(number)


def is_empty_form(items: lists.Items) -> bool:
    """Whether `items` are certainly none."""
    return isinstance(items.form, item_types.Nothing) if isinstance(items, Rows) else not items


def origin_of(function: Any) -> tuple[str, str]:
    """The top-level module that defines a function, method or class, and its qualified name there."""
    if not isinstance(function, _ROUTINES):
        return "", ""
    home = getattr(function, "__objclass__", function)
    if isinstance(function, types.BuiltinMethodType) and not function.__module__:
        home = function.__self__ if isinstance(function.__self__, type) else type(function.__self__)
    return (home.__module__ or "").partition(".")[0].lstrip("_"), function.__qualname__
