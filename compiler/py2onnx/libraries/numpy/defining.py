"""Small helpers for NumPy's definitions."""

from __future__ import annotations

from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.libraries.numpy.library import library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import (
    Interpreter,
    PyValue,
)


def refuse(cause: str, hint: str | None = None) -> None:
    """For a definition in plain NumPy, where `raise` would mean that the program raises."""
    raise Refusal(cause, hint)


@library.define(refuse, plain=True)
def _refuse(cause: str, hint: str | None = None) -> PyValue:
    refuse(cause, hint)


def known(value: Any, why: str) -> Any:
    """For a definition in plain NumPy: `value` as a constant, pinned for the sake of `why` if need be."""
    return value


@library.define(known, plain=True)
def _known(vm: Interpreter, value: PyValue, why: str) -> PyValue:
    return vm.constant(value, why)


def only(value: Any, name: str, *supported: Any) -> None:
    """Refuse the values of the argument `name` that a definition does not handle."""
    if not any(value is option or (type(value) is type(option) and value == option) for option in supported):
        raise Refusal(f"`{name}={value!r}` is not supported here", f"use {' or '.join(map(repr, supported))}")


def flat(x: Tensor) -> Tensor:
    return op.Reshape(x, [-1])


def along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """`x` and an axis counted from the front. None stands for the only axis of the flattened array."""
    x = flat(x) if axis is None or not x.ndim else x
    return x, op.normalize_axis(axis or 0, x.ndim)


def moved(x: Tensor, source: int, destination: int) -> Tensor:
    """`np.moveaxis`, for one axis."""
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return op.Transpose(x, order)


def at(x: Tensor, axis: int, index: Any) -> Tensor:
    """`x` with an integer or a slice applied to one axis."""
    return x[(*[slice(None)] * (axis % x.ndim), index)]


def every(condition: Tensor) -> Tensor:
    """Whether all elements are true, as a scalar."""
    return op.ReduceMin(op.Cast(condition, bool), keepdims=0)
