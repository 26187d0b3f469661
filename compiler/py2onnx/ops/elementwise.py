"""Elementwise operators. Operands are promoted to a common dtype, and broadcast."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Size, dims
from py2onnx.ops.builder import current
from py2onnx.ops.core import BOOL, Operand, Tensor, checked_dtype, constant, promote, real_dtype, result_type, tensor
from py2onnx.ops.emission import (
    broadcast_dims,
    is_nonnegative,
    larger,
    make,
    producer,
    sizes_of,
    smaller,
    strong,
)
from py2onnx.ops.traits import Trait, declare

Unary = Callable[[Operand], Tensor]
Binary = Callable[[Operand, Operand], Tensor]


@declare(Trait.ELEMENTWISE | Trait.FINITE_SLOPE)
def Cast(x: Operand, to: DTypeLike) -> Tensor:
    x, dtype = strong(x), checked_dtype(to)
    if x.dtype == dtype:
        return x
    if x.is_complex and dtype.kind not in "bc":
        raise Refusal(f"a complex number is used as {dtype}, which drops its imaginary part", "take its `.real`")
    if (source := producer(x, "Cast")) and source[0].dtype == dtype and _holds_exactly(x.dtype, dtype):
        return source[0]
    return make("Cast", [x], dtype, x.dims, {"to": dtype}, fold=lambda array: array)


def _holds_exactly(wide: np.dtype[Any], narrow: np.dtype[Any]) -> bool:
    return np.can_cast(narrow, wide) and (wide.itemsize > narrow.itemsize or narrow == BOOL)


def as_float(x: Operand) -> Tensor:
    """`x` in the float dtype that NumPy's `exp` would give it."""
    x = strong(x)
    return x if x.dtype.kind == "f" else Cast(x, np.promote_types(x.dtype, np.float16))


def _float_function(name: str, fold: Callable[[np.ndarray], Any], traits: Trait = Trait.NONE) -> Unary:
    @declare(Trait.ELEMENTWISE | traits)
    def build(x: Operand) -> Tensor:
        x = as_float(x)
        return make(name, [x], x.dtype, x.dims, fold=fold)

    return build


def _rounding(name: str, fold: Callable[[np.ndarray], Any]) -> Unary:
    @declare(Trait.ELEMENTWISE | Trait.FLAT | Trait.FINITE_SLOPE)
    def build(x: Operand) -> Tensor:
        x = strong(x)
        return make(name, [x], x.dtype, x.dims, fold=fold) if x.dtype.kind in "fc" else x

    return build


Exp = _float_function("Exp", np.exp, Trait.SIGNALS)
Log = _float_function("Log", np.log, Trait.SIGNALS)
Sqrt = _float_function("Sqrt", np.sqrt, Trait.SIGNALS)
Reciprocal = _float_function("Reciprocal", np.reciprocal, Trait.SIGNALS)
Sin = _float_function("Sin", np.sin)
Cos = _float_function("Cos", np.cos)
Tan = _float_function("Tan", np.tan)
Asin = _float_function("Asin", np.arcsin, Trait.SIGNALS)
Acos = _float_function("Acos", np.arccos, Trait.SIGNALS)
Atan = _float_function("Atan", np.arctan)
Sinh = _float_function("Sinh", np.sinh, Trait.SIGNALS)
Cosh = _float_function("Cosh", np.cosh, Trait.SIGNALS)
Tanh = _float_function("Tanh", np.tanh)
Asinh = _float_function("Asinh", np.arcsinh)
Acosh = _float_function("Acosh", np.arccosh, Trait.SIGNALS)
Atanh = _float_function("Atanh", np.arctanh, Trait.SIGNALS)
Erf = _float_function("Erf", np.vectorize(math.erf, otypes=[float]))
Sigmoid = _float_function("Sigmoid", lambda x: 1 / (1 + np.exp(-x)))
Softplus = _float_function("Softplus", lambda x: np.logaddexp(x, 0))
Softsign = _float_function("Softsign", lambda x: x / (1 + abs(x)))
Floor, Ceil, Round = _rounding("Floor", np.floor), _rounding("Ceil", np.ceil), _rounding("Round", np.rint)


@declare(Trait.ELEMENTWISE)
def IsNaN(x: Operand) -> Tensor:
    x = as_float(x)
    return make("IsNaN", [x], BOOL, x.dims, fold=np.isnan)


@declare(Trait.ELEMENTWISE)
def IsInf(x: Operand, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    x = as_float(x)
    attributes = {"detect_negative": int(detect_negative), "detect_positive": int(detect_positive)}

    def fold(array: np.ndarray) -> Any:
        return np.isinf(array) & np.where(array < 0, bool(detect_negative), bool(detect_positive))

    return make("IsInf", [x], BOOL, x.dims, attributes, fold=fold)


@declare(Trait.ELEMENTWISE | Trait.FINITE_SLOPE)
def Neg(x: Operand) -> Tensor:
    x = strong(x)
    if x.dtype == BOOL:
        raise Raised(TypeError("The numpy boolean negative, the `-` operator, is not supported"))
    sizes = sizes_of(x)
    return make("Neg", [x], x.dtype, x.dims, fold=np.negative, sizes=sizes and [-size for size in sizes])


@declare(Trait.ELEMENTWISE | Trait.FINITE_SLOPE)
def Abs(x: Operand) -> Tensor:
    x = strong(x)
    if x.dtype.kind in "bu" or ((sizes := sizes_of(x)) and all(map(is_nonnegative, sizes))):
        return x
    return make("Abs", [x], real_dtype(x.dtype), x.dims, fold=np.abs)


@declare(Trait.ELEMENTWISE | Trait.FLAT | Trait.FINITE_SLOPE)
def Sign(x: Operand) -> Tensor:
    x = strong(x)
    return x if x.dtype == BOOL else make("Sign", [x], x.dtype, x.dims, fold=np.sign)


@declare(Trait.ELEMENTWISE)
def Relu(x: Operand) -> Tensor:
    x = strong(x)
    return x if x.dtype.kind in "bu" else make("Relu", [x], x.dtype, x.dims, fold=lambda a: np.maximum(a, 0))


@declare(Trait.ELEMENTWISE)
def Not(x: Operand) -> Tensor:
    x = Cast(x, BOOL)
    source = producer(x, "Not")
    return source[0] if source else make("Not", [x], BOOL, x.dims, fold=np.logical_not)


@declare(Trait.ELEMENTWISE)
def BitwiseNot(x: Operand) -> Tensor:
    x = strong(x)
    _require_integers("invert", x)
    return Not(x) if x.dtype == BOOL else make("BitwiseNot", [x], x.dtype, x.dims, fold=np.invert)


def _require_integers(name: str, x: Tensor) -> None:
    if x.dtype.kind in "fc":
        raise Raised(TypeError(f"ufunc '{name}' not supported for the input types"))


def _is_only(x: Tensor, number: int, other: Tensor) -> bool:
    """Whether `x` is the constant `number`, in a shape that does not enlarge `other`."""
    const = x.const
    return const is not None and const.size == 1 and x.ndim <= other.ndim and const.item() == number


def _size_pairs(a: Tensor, b: Tensor) -> list[tuple[Size, Size]] | None:
    if a.value.sizes is None or b.value.sizes is None:
        return None
    left, right = sizes_of(a) or (), sizes_of(b) or ()
    if len(left) == 1:
        left *= len(right)
    elif len(right) == 1:
        right *= len(left)
    return list(zip(left, right, strict=True))


def _binary(
    name: str,
    a: Tensor,
    b: Tensor,
    fold: Callable[..., Any],
    on_sizes: Callable[[Size, Size], Size | None] | None = None,
    **attributes: Any,
) -> Tensor:
    shape = broadcast_dims(a.dims, b.dims)
    sizes: Sequence[Any] | None = None
    if on_sizes and (pairs := _size_pairs(a, b)):
        sizes = [on_sizes(*pair) for pair in pairs]
        if None in sizes:
            sizes = None
        elif name in ("Add", "Mul") and not shape and not dims.is_nonnegative(sizes[0]):
            if all(map(is_nonnegative, pairs[0])):
                current().assume(sizes[0])
    return make(name, [a, b], a.dtype, shape, attributes, fold=fold, sizes=sizes)


@declare(Trait.ELEMENTWISE | Trait.BROADCASTS | Trait.SIGNALS | Trait.FINITE_SLOPE)
def Add(a: Operand, b: Operand) -> Tensor:
    a, b = map(strong, promote(a, b))
    if a.dtype == BOOL:
        return Or(a, b)
    if a.dtype.kind in "iu" and (_is_only(a, 0, b) or _is_only(b, 0, a)):  # -0.0 + 0.0 is 0.0
        return b if _is_only(a, 0, b) else a
    return _binary("Add", a, b, np.add, operator.add)


@declare(Trait.ELEMENTWISE | Trait.BROADCASTS | Trait.SIGNALS | Trait.FINITE_SLOPE)
def Sub(a: Operand, b: Operand) -> Tensor:
    a, b = map(strong, promote(a, b))
    if a.dtype == BOOL:
        raise Raised(TypeError("numpy boolean subtract, the `-` operator, is not supported"))
    is_no_op = _is_only(b, 0, a) and b.const is not None and not any(b.const.tobytes())  # -0.0 - -0.0 is 0.0
    return a if is_no_op else _binary("Sub", a, b, np.subtract, operator.sub)


@declare(Trait.ELEMENTWISE | Trait.BROADCASTS | Trait.SIGNALS)
def Mul(a: Operand, b: Operand) -> Tensor:
    a, b = map(strong, promote(a, b))
    if a.dtype == BOOL:
        return And(a, b)
    return b if _is_only(a, 1, b) else a if _is_only(b, 1, a) else _binary("Mul", a, b, np.multiply, operator.mul)


@declare(Trait.ELEMENTWISE | Trait.BROADCASTS | Trait.SIGNALS)
def Div(a: Operand, b: Operand) -> Tensor:
    """On integers it truncates, and a zero divisor gives 0."""
    a, b = map(strong, promote(a, b))

    def truncate(x: np.ndarray, y: np.ndarray) -> Any:
        return (x - np.fmod(x, y)) // y

    def on_sizes(x: Size, y: Size) -> Size | None:
        if not is_nonnegative(y - 1):
            return None
        quotient = dims.floordiv(x, y)
        return quotient if quotient * y == x or is_nonnegative(x) else None

    return a if _is_only(b, 1, a) else _binary("Div", a, b, np.divide if a.dtype.kind in "fc" else truncate, on_sizes)


@declare(Trait.ELEMENTWISE | Trait.BROADCASTS | Trait.SIGNALS)
def Mod(a: Operand, b: Operand, fmod: int = 0) -> Tensor:
    """`np.remainder`, or `np.fmod`, for floats as well as integers."""
    a, b = promote(a, b)

    def on_sizes(x: Size, y: Size) -> Size | None:
        if fmod or not is_nonnegative(y):
            return None
        return x - dims.floordiv(x, y) * y if isinstance(y, int) and y else dims.fresh()

    return _binary("Mod", a, b, np.fmod if fmod else np.remainder, on_sizes, fmod=int(fmod))


@declare(Trait.ELEMENTWISE | Trait.BROADCASTS | Trait.SIGNALS)
def Pow(a: Operand, b: Operand) -> Tensor:
    a, b = map(strong, promote(a, b))
    if a.dtype.kind == "i" and b.const is not None and (b.const < 0).any():
        raise Raised(ValueError("Integers to negative integer powers are not allowed."))
    return a if _is_only(b, 1, a) else Mul(a, a) if _is_only(b, 2, a) else _binary("Pow", a, b, np.power)


@declare(Trait.ELEMENTWISE | Trait.BROADCASTS | Trait.FINITE_SLOPE)
def Max(*operands: Operand) -> Tensor:
    def pair(a: Tensor, b: Tensor) -> Tensor:
        return Or(a, b) if a.dtype == BOOL else _extreme("Max", a, b, np.maximum, larger)

    return reduce(pair, map(strong, promote(*operands)))


@declare(Trait.ELEMENTWISE | Trait.BROADCASTS | Trait.FINITE_SLOPE)
def Min(*operands: Operand) -> Tensor:
    def pair(a: Tensor, b: Tensor) -> Tensor:
        return And(a, b) if a.dtype == BOOL else _extreme("Min", a, b, np.minimum, smaller)

    return reduce(pair, map(strong, promote(*operands)))


def _extreme(name: str, a: Tensor, b: Tensor, fold: Any, on_sizes: Callable[[Size, Size], Size]) -> Tensor:
    if a.value is b.value:
        return a
    if not a.ndim and not b.ndim and (pairs := _size_pairs(a, b)) and (winner := on_sizes(*pairs[0])) in pairs[0]:
        return a if winner == pairs[0][0] else b
    return _binary(name, a, b, fold, on_sizes)


@declare(Trait.ELEMENTWISE)
def Clip(x: Operand, low: Operand | None = None, high: Operand | None = None) -> Tensor:
    """`np.clip`: the bounds may be arrays."""
    if low is None or high is None:
        return Max(x, low) if low is not None else Min(x, high) if high is not None else strong(x)
    x, low, high = promote(x, low, high)
    bounds = [bound.const for bound in (low, high)]
    if x.dtype == BOOL or x.value.sizes or not all(b is not None and not b.ndim and np.isfinite(b) for b in bounds):
        return Min(Max(x, low), high)
    return make("Clip", [x, low, high], x.dtype, x.dims, fold=np.clip)


def _logical(name: str, fold: Callable[..., Any], neutral: bool) -> Binary:
    @declare(Trait.ELEMENTWISE | Trait.BROADCASTS)
    def build(a: Operand, b: Operand) -> Tensor:
        a, b = Cast(a, BOOL), Cast(b, BOOL)
        for x, other in ((a, b), (b, a)):
            if _is_only(x, neutral, other):
                return other
            if _is_only(x, not neutral, other) and (name == "Xor" or x.dims == other.dims):
                return Not(other) if name == "Xor" else x
        return a if a.value is b.value and name != "Xor" else _binary(name, a, b, fold)

    return build


And, Or = _logical("And", np.logical_and, True), _logical("Or", np.logical_or, False)
Xor = _logical("Xor", np.logical_xor, False)


def _bitwise(name: str, fold: np.ufunc, on_bools: Binary) -> Binary:
    @declare(Trait.ELEMENTWISE | Trait.BROADCASTS)
    def build(a: Operand, b: Operand) -> Tensor:
        a, b = promote(a, b)
        _require_integers(fold.__name__, a)
        return on_bools(a, b) if a.dtype == BOOL else _binary(name, a, b, fold)

    return build


BitwiseAnd, BitwiseOr = _bitwise("BitwiseAnd", np.bitwise_and, And), _bitwise("BitwiseOr", np.bitwise_or, Or)
BitwiseXor = _bitwise("BitwiseXor", np.bitwise_xor, Xor)


@declare(Trait.ELEMENTWISE | Trait.BROADCASTS)
def BitShift(a: Operand, b: Operand, direction: str) -> Tensor:
    """NumPy's shifts, for signed integers too. `direction` is "LEFT" or "RIGHT"."""
    a, b = promote(a, b)
    fold = np.left_shift if direction == "LEFT" else np.right_shift
    _require_integers(fold.__name__, a)
    return _binary("BitShift", a, b, fold, direction=direction)


def _comparison(name: str, fold: np.ufunc) -> Binary:
    def decide(a: Size, b: Size) -> bool | None:
        """The answer, if it is the same for each sign that `a - b` can have."""
        d = a - b
        signs = [0] if d == 0 else [s for s in (-1, 1) if not is_nonnegative(d * -s)]
        if d != 0 and not is_nonnegative(d - 1) and not is_nonnegative(-d - 1):
            signs.append(0)
        answers = {bool(fold(sign, 0)) for sign in signs}
        return answers.pop() if len(answers) == 1 else None

    @declare(Trait.ELEMENTWISE | Trait.BROADCASTS)
    def build(a: Operand, b: Operand) -> Tensor:
        a, b = promote(a, b)
        shape = broadcast_dims(a.dims, b.dims)
        if (pairs := _size_pairs(a, b)) and None not in (answers := [decide(*pair) for pair in pairs]):
            return constant(np.array(answers if shape else answers[0], BOOL))
        return make(name, [a, b], BOOL, shape, fold=fold)

    return build


Equal = _comparison("Equal", np.equal)
Less, LessOrEqual = _comparison("Less", np.less), _comparison("LessOrEqual", np.less_equal)
Greater, GreaterOrEqual = _comparison("Greater", np.greater), _comparison("GreaterOrEqual", np.greater_equal)


@declare(Trait.ELEMENTWISE | Trait.BROADCASTS | Trait.MOVES | Trait.FINITE_SLOPE)
def Where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    condition, dtype = Cast(condition, BOOL), result_type(a, b)
    a, b = tensor(a, dtype), tensor(b, dtype)
    shape = broadcast_dims(condition.dims, a.dims, b.dims)
    const = condition.const
    chosen = a if a.value is b.value else None if const is None else a if const.all() else None if const.any() else b
    if chosen is not None and chosen.dims == shape:
        return chosen
    if dtype == BOOL and const is None:
        if not a.ndim and a.const is not None:
            return Or(condition, b) if a.const else And(Not(condition), b)
        if not b.ndim and b.const is not None:
            return Or(Not(condition), a) if b.const else And(condition, a)
    if negated := producer(condition, "Not"):
        condition, a, b = negated[0], b, a
    return make("Where", [condition, a, b], dtype, shape, fold=np.where)


@declare(Trait.VIEWS)
def Identity(x: Any) -> Any:
    """Values never change, so this needs no node."""
    return x


@declare(Trait.ELEMENTWISE | Trait.VIEWS | Trait.FLAT | Trait.FINITE_SLOPE)
def StopGradient(x: Operand) -> Tensor:
    x = strong(x)
    if x.const is not None or x.dtype.kind not in "fc" or producer(x, "StopGradient"):
        return x
    return make("StopGradient", [x], x.dtype, x.dims)
