"""Arithmetic, comparisons and logic between two tensors, and choosing between them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import elementary
from py2onnx.libraries.torch import derivatives
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.dtypes import floating, promote, require_same
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor

Binary = Callable[[Tensor, Tensor], Tensor]


def _scaled(x: Tensor, alpha: Tensor | None) -> Tensor:
    if alpha is not None and alpha.dtype.kind == "f" and x.dtype.kind in "biu":
        raise Raised(RuntimeError("For integral input tensors, argument alpha must not be a floating point number."))
    return x if alpha is None else op.Mul(x, op.Cast(alpha, x.dtype))


@library.define(*native("add"))
def add(input: Tensor, other: Tensor, *, alpha: Tensor | None = None) -> Tensor:
    a, b = promote(input, other)
    return op.Add(a, _scaled(b, alpha))


@library.define(*native("sub", "subtract"))
def subtract(input: Tensor, other: Tensor, *, alpha: Tensor | None = None) -> Tensor:
    if any(x.dtype == bool for x in (input, other)):
        raise Raised(RuntimeError("Subtraction, the `-` operator, with a bool tensor is not supported."))
    a, b = promote(input, other)
    return op.Sub(a, _scaled(b, alpha))


@library.define(*native("rsub"))
def subtract_from(input: Tensor, other: Tensor, *, alpha: Tensor | None = None) -> Tensor:
    return subtract(other, input, alpha=alpha)


@library.define(*native("mul", "multiply"))
def multiply(input: Tensor, other: Tensor) -> Tensor:
    return op.Mul(*promote(input, other))


def _with_divisor(input: Tensor, other: Tensor) -> list[Tensor]:
    a, b = promote(input, other)
    if a.dtype.kind in "biu":
        require(op.not_equal(b, 0), "ZeroDivisionError")
    return [a, b]


@library.define(*native("div", "divide", "true_divide"))
def divide(input: Tensor, other: Tensor, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return op.Div(*floating(input, other))
    if rounding_mode == "floor":
        return floor_divide(input, other)
    if rounding_mode != "trunc":
        raise Raised(RuntimeError(f"div expected rounding_mode to be None, 'trunc' or 'floor', not {rounding_mode!r}"))
    return truncate(op.Div(*_with_divisor(input, other)))


@library.define(*native("trunc", "fix"))
def truncate(input: Tensor) -> Tensor:
    return elementary.trunc(input)


@library.define(*native("floor_divide"))
def floor_divide(input: Tensor, other: Tensor) -> Tensor:
    return op.floor_divide(*_with_divisor(input, other))


@library.define(*native("remainder"))
def remainder(input: Tensor, other: Tensor) -> Tensor:
    a, b = _with_divisor(input, other)
    return op.Mod(a, b)


@library.define(*native("fmod"))
def fmod(input: Tensor, other: Tensor) -> Tensor:
    a, b = _with_divisor(input, other)
    return op.Mod(a, b, fmod=1)


@library.define(*native("pow"))
def power(input: Tensor, exponent: Tensor) -> Tensor:
    a, b = promote(input, exponent)
    if a.dtype == bool:
        return a | ~b
    if a.dtype.kind != "i":
        return op.power(a, b)
    if exponent.weak:
        require(b >= 0, "Integers to negative integer powers are not allowed.")
        return op.Pow(a, b)
    inverse = op.Where(op.equal(abs(a), 1), op.Pow(a, b & 1), 0)
    return op.Where(b < 0, inverse, op.Pow(a, op.Max(b, 0)))


def _promoting(build: Callable[..., Tensor], *names: str) -> Binary:
    @library.define(*native(*names))
    def function(input: Tensor, other: Tensor) -> Tensor:
        return build(*promote(input, other))

    return function


equal, not_equal = _promoting(op.Equal, "eq"), _promoting(op.not_equal, "ne", "not_equal")
less, less_equal = _promoting(op.Less, "lt", "less"), _promoting(op.LessOrEqual, "le", "less_equal")
greater, greater_equal = _promoting(op.Greater, "gt", "greater"), _promoting(op.GreaterOrEqual, "ge", "greater_equal")
maximum, minimum = _promoting(op.Max, "maximum"), _promoting(op.Min, "minimum")
bitwise_and, bitwise_or = _promoting(op.BitwiseAnd, "bitwise_and"), _promoting(op.BitwiseOr, "bitwise_or")
bitwise_xor = _promoting(op.BitwiseXor, "bitwise_xor")
left_shift = _promoting(op.left_shift, "bitwise_left_shift")
right_shift = _promoting(op.right_shift, "bitwise_right_shift")
_promoting(op.And, "logical_and")
_promoting(op.Or, "logical_or")
_promoting(op.Xor, "logical_xor")


@library.define(*native("clamp", "clip"))
def clamp(input: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    if min is None and max is None:
        raise Raised(RuntimeError("torch.clamp: At least one of 'min' or 'max' must not be None"))
    x, *bounds = promote(input, *(bound for bound in (min, max) if bound is not None))
    result = op.Clip(x, None if min is None else bounds[0], None if max is None else bounds[-1])
    return op.differentiated_as(result, lambda: derivatives.clamped(x, *bounds)) if len(bounds) == 2 else result


@library.define(*native("clamp_min"))
def clamp_min(input: Tensor, min: Tensor) -> Tensor:
    return clamp(input, min)


@library.define(*native("clamp_max"))
def clamp_max(input: Tensor, max: Tensor) -> Tensor:
    return clamp(input, None, max)


def require_mask(mask: Tensor) -> Tensor:
    if mask.dtype != np.bool_:
        raise Raised(RuntimeError(f"expected a boolean mask, but got one of dtype {mask.dtype}"))
    return mask


def scalar_for(value: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """A number to fill a tensor with. Unlike an operand it has to fit, though an unsigned type takes negative ones."""
    if value.ndim:
        raise Raised(RuntimeError("only a number or a 0-dimensional tensor is supported as the value"))
    if value.weak and dtype.kind in "iuf" and value.dtype.kind in "if" and dtype not in (value.dtype, np.float64):
        limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        size, largest = op.Cast(value, np.float64), float(limits.max)
        fits = (size >= min(float(limits.min), -largest)) & (size <= largest)
        fits = fits | ~elementary.is_finite(size) if dtype.kind == "f" else fits
        require(fits, f"value cannot be converted to type {dtype} without overflow")
    return op.Cast(value, dtype)


@library.define(*native("masked_fill"))
def masked_fill(input: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    return op.Where(require_mask(mask), scalar_for(value, input.dtype), input)


@library.define(*native("lerp"))
def lerp(input: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    require_same(input, end)
    weight = op.Cast(weight, input.dtype)
    return op.Where(abs(weight) < 0.5, input + weight * (end - input), end - (end - input) * (1 - weight))


@library.define(*native("addcmul"))
def add_product(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Tensor | None = None) -> Tensor:
    x, a, b = promote(input, tensor1, tensor2)
    return x + _scaled(a, value) * b


@library.define(*native("addcdiv"))
def add_quotient(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Tensor | None = None) -> Tensor:
    x, a, b = floating(input, tensor1, tensor2)
    return x + _scaled(a, value) / b
