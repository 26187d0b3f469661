"""NumPy's operators, which `Tensor` spells `+`, `//`, `<` and so on. Two weak operands follow Python, and stay weak."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx.ir import Value, dims
from py2onnx.ops import elementwise as ew
from py2onnx.ops.builder import current
from py2onnx.ops.checks import check
from py2onnx.ops.core import (
    BOOL,
    FLOAT64,
    INT64,
    Operand,
    Tensor,
    dtype_of,
    is_weak,
    known,
    result_type,
    tensor,
)
from py2onnx.ops.emission import as_size, is_nonnegative, sizes_of
from py2onnx.ops.integers import require_fit
from py2onnx.ops.reductions import ReduceMin
from py2onnx.ops.shapes import full
from py2onnx.ops.traits import Trait, has

Binary = Callable[[Operand, Operand], Tensor]


def _convert(x: Operand, dtype: np.dtype[Any]) -> Tensor:
    x = known(x)
    if isinstance(x, Tensor) and x.weak and x.dtype == INT64 and dtype.kind in "iu":
        as_size(x)  # so that sizes computed from it stay related
        if dtype != np.int32 or current().trust_origins:  # the int32 indices that a pass computes fit
            require_fit(x, dtype)
    return tensor(x, dtype)


def _operator(build: Callable[[Tensor, Tensor], Tensor], weak_bools: Any = INT64, bools: Any = BOOL) -> Binary:
    """`build` on promoted operands. Two Python bools become `weak_bools`, and NumPy's become `bools`."""

    def apply(a: Operand, b: Operand) -> Tensor:
        dtype, weak = result_type(a, b), is_weak(a) and is_weak(b)
        if dtype == BOOL:
            dtype = np.dtype(weak_bools if weak else bools)
        result = build(Tensor(_convert(a, dtype).value, weak), Tensor(_convert(b, dtype).value, weak))
        return Tensor(result.value, weak)

    return apply


def _holds_positions(x: Value) -> bool:
    """Whether its elements come from a sort or a search, and so are not negative."""
    while x.node is not None and has(x.node, Trait.COPIES) and x.node.inputs[0] is not None:
        x = x.node.inputs[0]
    return x.node is not None and (has(x.node, Trait.COUNTS) or (x.node.op == "TopK" and x is x.node.outputs[1]))


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    if a.const is not None and b.const is not None and (a.dims == b.dims or not a.ndim or not b.ndim):
        with np.errstate(all="ignore"):
            return tensor(np.floor_divide(a.const, b.const))
    if a.dtype.kind == "f":
        return _floor_divide_floats(a, b)
    left, right = sizes_of(a), sizes_of(b)
    is_natural = _holds_positions(a.value) or (left and all(map(is_nonnegative, left)))
    if a.dtype.kind == "u" or (is_natural and right and all(map(is_nonnegative, right))):
        quotient = ew.Div(a, b)
    elif a.weak and right and isinstance(right[0], int) and right[0] > 0 and right[0].bit_count() == 1:
        quotient = ew.Div(ew.Sub(a, ew.Mod(a, b)), b)  # by another divisor, this overflows near the least value
    elif a.weak and right and is_nonnegative(right[0]):
        quotient = ew.Div(a, b)
        quotient = ew.Sub(quotient, ew.Cast(ew.Less(a, ew.Mul(quotient, b)), a.dtype))
    else:
        rounded_up = ew.Not(ew.Equal(ew.Mod(a, b), ew.Mod(a, b, fmod=1)))
        quotient = ew.Sub(ew.Div(a, b), ew.Cast(rounded_up, a.dtype))
    if a.weak and left and right and right[0] != 0 and quotient.value.sizes is None:
        size = dims.floordiv(left[0], right[0])  # Python does not get past a zero divisor
        if isinstance(size, int):
            return tensor(size)
        quotient.value.sizes = (size,)
    return quotient


def _floor_divide_floats(a: Tensor, b: Tensor) -> Tensor:
    """Through the remainder, as Python does it: `1 // 0.1` is 9, though `1 / 0.1` rounds to 10."""
    rest = ew.Mod(a, b, fmod=1)
    rounded_up = ew.Less(ew.Mul(rest, ew.Sign(b)), 0)
    quotient = ew.Sub(ew.Round(ew.Div(ew.Sub(a, rest), b)), ew.Cast(rounded_up, a.dtype))
    ratio = ew.Div(a, b)
    signed = ew.Where(ew.Equal(quotient, 0), ew.Mul(ratio, 0), quotient)  # a zero has the ratio's sign
    return ew.Where(ew.Equal(b, 0), ratio, signed)


def _power(a: Tensor, b: Tensor) -> Tensor:
    if a.weak and b.dtype == INT64 and b.const is not None and b.const < 0:
        return ew.Pow(ew.Cast(a, FLOAT64), b)
    if not a.weak and a.dtype.kind == "f" and not b.ndim and b.const is not None and b.const == 0.5:
        return ew.Sqrt(a)
    if b.dtype.kind == "i" and b.const is None:
        natural = ReduceMin(ew.GreaterOrEqual(b, 0), keepdims=0)
        check(natural, ValueError, "Integers to negative integer powers are not allowed.")
    return ew.Pow(a, b)


add, subtract, multiply = _operator(ew.Add), _operator(ew.Sub), _operator(ew.Mul)
floor_divide, remainder = _operator(_floor_divide, bools=np.int8), _operator(ew.Mod, bools=np.int8)
power = _operator(_power, bools=np.int8)
bitwise_and, bitwise_or = _operator(ew.BitwiseAnd, BOOL), _operator(ew.BitwiseOr, BOOL)
bitwise_xor = _operator(ew.BitwiseXor, BOOL)
left_shift = _operator(lambda a, b: ew.BitShift(a, b, "LEFT"), bools=np.int8)
right_shift = _operator(lambda a, b: ew.BitShift(a, b, "RIGHT"), bools=np.int8)
minimum, maximum = _operator(ew.Min, BOOL), _operator(ew.Max, BOOL)


def divide(a: Operand, b: Operand) -> Tensor:
    dtype = result_type(a, b)
    dtype = dtype if dtype.kind in "fc" else FLOAT64
    return Tensor(ew.Div(tensor(a, dtype), tensor(b, dtype)).value, is_weak(a) and is_weak(b))


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    result = ew.Where(condition, a, b)
    return Tensor(result.value, is_weak(a) and is_weak(b) and not result.ndim)


def _comparison(build: Binary, on_numbers: np.ufunc) -> Binary:
    def apply(a: Operand, b: Operand) -> Tensor:
        weak = is_weak(a) and is_weak(b)
        a, b = known(a), known(b)
        if dtype_of(a).kind in "fc" or dtype_of(b).kind in "fc":
            return Tensor(build(a, b).value, weak)
        # Integers compare by value, even where neither dtype holds the other's.
        limits = np.iinfo(INT64 if result_type(a, b).kind in "bf" else result_type(a, b))
        for number, other in ((a, b), (b, a)):
            if isinstance(number, int) and not limits.min <= number <= limits.max:
                sign = 1 if (number > 0) == (number is a) else -1
                return Tensor(full(tensor(other).shape, bool(on_numbers(sign, 0)), BOOL).value, weak)
        a, b = (Tensor(x.value) if isinstance(x, Tensor) and x.dtype != BOOL else x for x in (a, b))
        if result_type(a, b).kind == "f":  # uint64 with a signed type
            signed, sign = (a, -1) if dtype_of(a).kind == "i" else (b, 1)
            unsigned = build(ew.Cast(a, np.uint64), ew.Cast(b, np.uint64))
            return ew.Where(ew.Less(signed, 0), bool(on_numbers(sign, 0)), unsigned)
        return Tensor(build(a, b).value, weak)

    return apply


equal = _comparison(ew.Equal, np.equal)
not_equal = _comparison(lambda a, b: ew.Not(ew.Equal(a, b)), np.not_equal)
less, less_equal = _comparison(ew.Less, np.less), _comparison(ew.LessOrEqual, np.less_equal)
greater, greater_equal = _comparison(ew.Greater, np.greater), _comparison(ew.GreaterOrEqual, np.greater_equal)
