"""Python's `bool`, `int` and `float`, known or not."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Value
from py2onnx.libraries import conversions
from py2onnx.libraries.python import integers
from py2onnx.libraries.python.common import COMPARISONS, is_nonzero, is_scalar, methods, weak
from py2onnx.libraries.python.integers import comparison, unbounded
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor
from py2onnx.ops.integers import check_width
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Interpreter, PyValue, Text

# Python raises ValueError for NaN and OverflowError for infinity. One check stands for both.
_NotFinite = type("ValueError", (ValueError, OverflowError), {})
_KEEP_FINITE = frozenset({"Add", "Sub", "Mul", "Neg", "Abs", "Floor", "Ceil", "Round", "Cast"})


def _operand(vm: Interpreter, value: PyValue, kind: type) -> PyValue:
    """`value` as a plain Python number, or None if the methods of `kind` do not take it."""
    if not issubclass(vm.type_of(value), (int, kind)):
        return None
    if isinstance(value, Tensor):
        return weak(value)
    if isinstance(value, float):
        return float.__float__(value)
    return value if isinstance(value, bool) else int.__int__(value)


def _dividing(divide: Callable[[Any, Any], Any], message: str) -> Callable[..., Any]:
    def run(vm: Interpreter, a: PyValue, b: PyValue) -> PyValue:
        vm.check(is_nonzero(vm, b), ZeroDivisionError, message)
        return divide(a, b)

    return run


def _shifting(shift: Callable[[Any, Any], Tensor]) -> Callable[..., Any]:
    def run(vm: Interpreter, a: PyValue, b: PyValue) -> PyValue:
        vm.check(op.greater_equal(b, 0), ValueError, "negative shift count")
        return shift(a, b)

    return run


def _power(vm: Interpreter, a: PyValue, b: PyValue) -> PyValue:
    if op.result_type(a, b).kind == "f":
        return float_power(vm, a, b)
    return vm.branch(
        vm.truth(op.less(b, 0)),
        lambda: float_power(vm, a, b),
        lambda: weak(unbounded(op.Pow)(op.tensor(a, np.int64), op.tensor(b, np.int64))),
    )


def _most_bits(value: Value, depth: int = 6) -> float:
    """A bound on the binary logarithm of a number's size, unless it is infinite already."""
    dtype, node = value.type.dtype, value.node
    if value.const is not None:
        return math.frexp(np.abs(value.const, dtype=np.float64).max(initial=1))[1]
    if dtype != np.float64:
        return 128 if dtype.kind == "f" else 64
    if node is None or not depth or node.op not in _KEEP_FINITE:
        return 1024
    bits = [_most_bits(x, depth - 1) for x in node.inputs if x is not None]
    return sum(bits) if node.op == "Mul" else max(bits) + 1


def _may_overflow(a: Any, b: Any) -> bool:
    if not isinstance(b, Tensor):
        if b > 1 and isinstance(a, Tensor):
            return bool(_most_bits(a.value) * b >= 1023)
        return abs(b) > 16 if op.result_type(a).kind != "f" else not -0.9 <= b <= 1
    return isinstance(a, Tensor) or abs(a) > 1 or not op.greater_equal(b, 0).const


def float_power(vm: Interpreter, a: PyValue, b: PyValue, at_zero: type[Exception] = ZeroDivisionError) -> PyValue:
    """`a ** b` as a float. Where Python would give a complex number, the graph fails."""
    base, exponent = op.tensor(a, np.float64), op.tensor(b, np.float64)
    natural = op.greater_equal(b, 0).const
    if natural is None or not natural:
        vm.check(op.not_equal(a, 0) | ~op.less(b, 0).astype(bool), at_zero, "zero cannot be raised to a negative power")
    if op.result_type(b).kind == "f":
        whole = op.Not(op.Less(op.Floor(exponent), exponent))
        vm.check(whole | op.Not(op.less(a, 0)), ValueError, "a negative number to a fractional power is not real")
    result = op.Pow(base, exponent)
    if _may_overflow(a, b):
        if not isinstance(b, Tensor) and 1 < b < math.inf:
            ok = op.Equal(op.IsInf(result), op.IsInf(base))
        else:
            ok = ~op.IsInf(result) | op.IsInf(base) | op.IsInf(exponent)
        vm.check(ok, OverflowError, "result too large")
    return weak(result)


def _total(function: Callable[[Any, Any], Tensor]) -> Callable[..., Any]:
    return lambda vm, a, b: function(a, b)


_BINARY: dict[str, Callable[..., Any]] = {
    "add": _total(unbounded(op.add)),
    "sub": _total(unbounded(op.subtract)),
    "mul": _total(unbounded(op.multiply)),
    "truediv": _dividing(op.divide, "division by zero"),
    "floordiv": _dividing(integers.floor_divide, "integer division or modulo by zero"),
    "mod": _dividing(integers.remainder, "integer division or modulo by zero"),
    "divmod": _dividing(
        lambda a, b: (weak(integers.floor_divide(a, b)), weak(integers.remainder(a, b))),
        "integer division or modulo by zero",
    ),
    "pow": _power,
    "lshift": _shifting(unbounded(op.left_shift)),
    "rshift": _shifting(op.right_shift),
    "and": _total(op.bitwise_and),
    "or": _total(op.bitwise_or),
    "xor": _total(op.bitwise_xor),
    "eq": _total(comparison(op.equal)),
    "ne": _total(lambda a, b: op.Not(comparison(op.equal)(a, b))),
    "lt": _total(comparison(op.less)),
    "le": _total(comparison(op.less_equal)),
    "gt": _total(comparison(op.greater)),
    "ge": _total(comparison(op.greater_equal)),
}


def _binary(kind: type, name: str, reflected: bool) -> Callable[..., Any]:
    @library.define(*methods(f"__{'r' * reflected}{name}__", kind))
    def method(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
        a, b = _operand(vm, self, kind), _operand(vm, other, kind)
        if a is None or b is None:
            return NotImplemented
        a, b = (b, a) if reflected else (a, b)
        if isinstance(a, Tensor) or isinstance(b, Tensor):
            return weak(_BINARY[name](vm, *integers.as_operands(name, a, b)))
        return vm.binary(name, a, b)

    return method


def _unary(name: str, compute: Callable[[Any], Any]) -> Callable[..., Any]:
    @library.define(*methods(name, bool, int, float))
    def method(vm: Interpreter, self: PyValue, /) -> PyValue:
        return weak(compute(_operand(vm, self, float if issubclass(vm.type_of(self), float) else int)))

    return method


def _signed(compute: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: unbounded(compute)(x) if isinstance(x, Tensor) else compute(x)


for kind in (bool, int, float):
    for name in _BINARY:
        _binary(kind, name, False)
for kind in (bool, int, float):
    for name in _BINARY:
        if name not in COMPARISONS:
            _binary(kind, name, True)
_unary("__neg__", _signed(operator.neg))
_unary("__pos__ __index__ conjugate real numerator", operator.pos)
_unary("__abs__", _signed(operator.abs))
_unary("__invert__", operator.invert)
_unary("__bool__", lambda x: op.not_equal(x, 0))
_unary("is_integer", lambda x: op.equal(x - op.Floor(x), 0))


@library.define(abs, operator.abs)
def absolute(vm: Interpreter, x: PyValue, /) -> PyValue:
    return parser.unary(vm, "abs", x)


@library.define(divmod)
def divide_with_remainder(vm: Interpreter, a: object, b: object, /) -> PyValue:
    return vm.binary("divmod", a, b)


@library.define(pow)
def power(vm: Interpreter, base: PyValue, exp: PyValue, mod: PyValue = None) -> PyValue:
    if mod is None:
        return vm.binary("pow", base, exp)
    if vm.is_known(base, exp, mod):
        return vm.call_now(pow, (base, exp, mod))
    return vm.call(_modular_power, *(conversions.to_index(vm, x) for x in (base, exp, mod)))


def _modular_inverse(number: int, mod: int) -> int:
    rest, next_rest, factor, next_factor = mod, number % mod, 0, 1
    while next_rest:
        quotient = rest // next_rest
        rest, next_rest = next_rest, rest % next_rest
        factor, next_factor = next_factor, factor - quotient * next_factor
    if rest != 1:
        raise ValueError("base is not invertible for the given modulus")
    return factor


def _modular_power(base: int, exp: int, mod: int) -> int:
    if mod == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    if exp < 0:
        base, exp = _modular_inverse(base, abs(mod)), -exp
    result, base = 1 % mod, base % mod
    while exp > 0:
        if exp % 2 == 1:
            result = result * base % mod
        base, exp = base * base % mod, exp // 2
    return result


@library.inline(int.bit_length, on_known="call")
def _bit_length(self: int) -> int:
    rest, length = abs(self), 0
    while rest > 0:
        rest, length = rest // 2, length + 1
    return length


@library.inline(int.bit_count, on_known="call")
def _bit_count(self: int) -> int:
    rest, count = abs(self), 0
    while rest > 0:
        rest, count = rest // 2, count + rest % 2
    return count


# Conversions


@library.define(bool)
def to_bool(vm: Interpreter, x: object = False, /) -> PyValue:
    return weak(vm.truth(x))


def _is_finite(value: Value | None, depth: int = 6) -> bool:
    """Whether a float is made from integers and constants in a few steps, none of which can give infinity."""
    if value is None or value.type.dtype.kind != "f":
        return True
    if value.const is not None:
        return bool((np.abs(value.const, dtype=np.float64) < 2.0**32).all())
    if value.node is None or not depth or value.type.dtype != np.float64:
        return False
    if value.node.op == "Div":
        dividend, divisor = value.node.inputs
        known = None if divisor is None else divisor.const
        return known is not None and bool((abs(known) > 2.0**-32).all()) and _is_finite(dividend, depth - 1)
    return value.node.op in _KEEP_FINITE and all(_is_finite(x, depth - 1) for x in value.node.inputs)


def truncated(vm: Interpreter, x: Tensor) -> PyValue:
    """A scalar as a Python int."""
    if x.dtype == np.uint64:
        check_width(x <= op.INT64_MAX)
    if not _is_finite(x.value):
        fits = op.Less(op.Abs(x), np.inf if x.dtype == np.float16 else 2.0**63)
        vm.check(fits, _NotFinite, "cannot convert float NaN, infinity or a float beyond 64 bits to integer")
    elif x.dtype.kind == "f":
        check_width(op.Less(op.Abs(x), 2.0**63))
    return weak(x.astype(np.int64))


def _real_scalar(vm: Interpreter, x: PyValue) -> Tensor:
    data = conversions.to_tensor(vm, x)
    if data.is_complex and (data.weak or not isinstance(x, Tensor)):
        raise Raised(TypeError("a real number is needed, not 'complex'"))
    return op.Real(data) if data.is_complex else data  # NumPy's scalars only warn


def _converted(vm: Interpreter, x: Any, names: str, wanted: str) -> PyValue:
    for name in names.split():
        if parser.lookup(vm, vm.type_of(x), name) is not None:
            return parser.special(vm, name, x)
    raise Raised(TypeError(f"{wanted}, not '{vm.type_of(x).__name__}'"))


@library.define(int, *methods("__int__", int, float))
def to_int(vm: Interpreter, x: PyValue = 0, /, *base: PyValue, **options: PyValue) -> PyValue:
    if vm.is_known(x) or isinstance(x, Text) or base or options:
        return vm.call_now(int, (x, *base), options)
    if is_scalar(vm, x):
        return truncated(vm, _real_scalar(vm, x))
    return _converted(vm, x, "__int__ __index__", "int() argument must be a string or a real number")


@library.define(float, *methods("__float__", int, float))
def to_float(vm: Interpreter, x: PyValue = 0.0, /) -> PyValue:
    if vm.is_known(x) or isinstance(x, Text):
        return vm.call_now(float, (x,))
    if is_scalar(vm, x):
        return weak(_real_scalar(vm, x).astype(np.float64))
    number = _converted(vm, x, "__float__ __index__", "float() argument must be a string or a real number")
    return vm.call(float, number)


def _rounding(function: Callable[..., Any], build: Callable[[Tensor], Tensor]) -> Callable[..., Any]:
    name = f"__{function.__name__}__"

    @library.define(function, *methods(name, int, float))
    def rounded(vm: Interpreter, x: PyValue, /) -> PyValue:
        if vm.is_known(x):
            return vm.call_now(function, (x,))
        if is_scalar(vm, x):
            return truncated(vm, build(_real_scalar(vm, x)))
        if parser.lookup(vm, vm.type_of(x), name) is not None:
            return parser.special(vm, name, x)
        return vm.call(function, _converted(vm, x, "__float__ __index__", "must be real number"))

    return rounded


floor, ceil = _rounding(math.floor, op.Floor), _rounding(math.ceil, op.Ceil)
trunc = _rounding(math.trunc, op.Identity)


@library.define(round, *methods("__round__", int, float))
def round_(vm: Interpreter, number: PyValue, ndigits: PyValue = None) -> PyValue:
    if vm.is_known(number, ndigits):
        return vm.call_now(round, (number, ndigits))
    if not isinstance(number, (Tensor, int, float, np.generic)):
        return parser.special(vm, "__round__", number, *([] if ndigits is None else [ndigits]))
    x = op.tensor(number)
    if x.is_complex:
        raise Raised(TypeError(f"type {vm.type_of(number).__name__} doesn't define __round__ method"))
    if ndigits is None:
        return truncated(vm, op.Round(x))
    digits = vm.constant(conversions.to_index(vm, ndigits), "the number of digits")
    if x.dtype.kind != "f":
        return op.known(+x if digits >= 0 else _round_integer(+x, 10**-digits))
    scale = 10.0 ** abs(digits)
    if not x.weak:
        return op.Round(x * scale) / scale if digits >= 0 else op.Round(x / scale) * scale
    return weak(_round_decimal(x, digits, scale))


def _round_integer(x: Tensor, unit: int) -> Tensor:
    quotient, twice_rest = x // unit, x % unit * 2
    multiply = unbounded(op.multiply) if x.weak else op.multiply
    return multiply(quotient + (twice_rest + quotient % 2 > unit), unit)


def _halves(x: Any) -> tuple[Any, Any]:
    """A float as the sum of two whose products are exact."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def _round_decimal(x: Tensor, digits: int, scale: float) -> Tensor:
    """Python rounds the exact value: `1.115 * 100` is 111.5, but 1.115 is a little less, and rounds to 1.11."""
    scaled = x * scale if digits >= 0 else x / scale
    if digits >= 0:
        (a, b), (c, d) = _halves(x), _halves(scale)
        error = a * c - scaled + a * d + b * c + b * d
    else:
        error = x - scaled * scale
    is_tie = op.equal(scaled - op.Floor(scaled), 0.5)
    whole = op.Round(op.Where(is_tie, scaled + op.Sign(error) * 0.5, scaled))
    return op.Where(abs(scaled) < 2.0**52, whole / scale if digits >= 0 else whole * scale, x)
