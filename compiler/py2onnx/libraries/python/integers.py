"""Arithmetic on run-time Python ints, which never wraps round (see `ops.integers`)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.ir import Dim, dims
from py2onnx.libraries.python.common import COMPARISONS
from py2onnx.ops import Tensor
from py2onnx.ops.builder import claim_symbols
from py2onnx.ops.integers import EXACT, check_width, exact, fits, is_exact

_SMALL = 2**16  # factors and divisors beyond it mean hashing, not indexing
_EXACT_IN_A_FLOAT = 2**53
_WIDEST = 256  # bits of a constant that meets a run-time int


def unbounded(build: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`build`, on Python's numbers."""

    def apply(*operands: Any) -> Tensor:
        result = build(*operands)
        return exact(result, *operands) if result.dtype == np.int64 else result

    return apply


def as_operands(name: str, a: Any, b: Any) -> tuple[Any, Any]:
    """The operands of an int's operator, one of which may be a constant beyond 64 bits."""
    if name == "truediv" or name in COMPARISONS or "f" in (op.result_type(a).kind, op.result_type(b).kind):
        return a, b
    if name in ("mod", "floordiv", "divmod") and type(b) is int and b == 2**63 and isinstance(a, Tensor):
        return a, b
    a, b = (_in_limbs(name, x) if isinstance(x, int) and not fits(x) else x for x in (a, b))
    return a, b


def _in_limbs(name: str, number: int) -> Tensor:
    """A hash's constants, or their products. As an exact sum, such a number is right under a mask or a remainder."""
    if name not in ("add", "sub", "mul", "xor") or number.bit_length() > _WIDEST:
        raise Refusal(
            f"an int of {number.bit_length()} bits meets one that is known only at run time, which has 63 and a sign",
            "convert it to a float, or use `np.uint64`, which wraps round",
        )
    builder, high = op.current(), number >> 32
    upper = (op.tensor(high) if fits(high) else _in_limbs(name, high)).value
    [upper] = builder.emit("Mul", [upper, op.tensor(2**32).value], [upper.type], {EXACT: 0})
    [whole] = builder.emit("Add", [upper, op.tensor(number % 2**32).value], [upper.type], {EXACT: 0})
    return Tensor(whole, weak=True)


def _may_be_a_hash(x: Any) -> bool:
    """Whether `x` comes from arithmetic that is more than a step from one index to another."""
    if not isinstance(x, Tensor) or x.dtype != np.int64 or x.value.node is None:
        return False
    if not is_exact(x.value):
        return x.value.node.op.startswith("Bit")
    size = x.value.sizes[0] if x.value.sizes else None
    return not isinstance(size, Dim) or not all(
        abs(factor) < _SMALL and sum(power if atom.nonnegative else 2 for atom, power in monomial) <= 1
        for monomial, factor in size.terms.items()
    )


def _wants_bits(a: Any, b: Any) -> bool:
    """Whether dividing `a` by `b` is better done on bits, which stay right if `a` has wrapped round."""
    is_power_of_two = type(b) is int and 1 < b <= 2**63 and b.bit_count() == 1
    return is_power_of_two and op.result_type(a) == np.int64 and (b >= _SMALL or _may_be_a_hash(a))


def _below(x: Tensor, limit: Any) -> Tensor:
    """`x`, which is known from here on to be a natural number below `limit`."""
    if x.value.sizes is None and x.const is None and op.greater_equal(limit, 0).const:
        x.value.sizes = (dims.fresh(),)
        claim_symbols(x.value)
        if isinstance(limit, int) and limit < _SMALL:
            op.current().assume(limit - 1 - op.as_size(x))
    return x


def remainder(a: Any, b: Any) -> Tensor:
    if _wants_bits(a, b):
        return _below(op.bitwise_and(a, b - 1), min(b, op.INT64_MAX))
    result = op.remainder(a, b)
    is_large = isinstance(b, Tensor) or abs(b) >= _SMALL
    if result.dtype != np.int64 or not (
        _may_be_a_hash(a) or (is_large and isinstance(a, Tensor) and is_exact(a.value))
    ):
        return result
    return _below(exact(result, a, b, keep_size=False), b)


def floor_divide(a: Any, b: Any) -> Tensor:
    if _wants_bits(a, b) and (_may_be_a_hash(a) or b > op.INT64_MAX):
        return op.right_shift(a, b.bit_length() - 1)
    if op.result_type(a, b) == np.int64 and not op.greater_equal(a, 0).const:
        check_width(op.greater(a, op.INT64_MIN) | op.greater_equal(b, 0) | op.less(b, -1))
    return op.floor_divide(a, b)


def comparison(build: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    """`build`, except that an int is not rounded to meet a float."""

    def apply(a: Any, b: Any) -> Tensor:
        kinds = op.result_type(a).kind + op.result_type(b).kind
        if kinds not in ("if", "fi"):
            return build(a, b)
        number, real = (a, b) if kinds == "if" else (b, a)
        if not isinstance(number, Tensor):
            rounded = float(number) if number.bit_length() < 1024 else math.inf if number > 0 else -math.inf
            if rounded == number:
                return build(a, b)
            gap = op.Where(op.Equal(real, rounded), 1.0 if number > rounded else -1.0, rounded - real)
            return build(gap, 0.0) if kinds == "if" else build(0.0, gap)
        if not isinstance(real, Tensor) and not _EXACT_IN_A_FLOAT <= abs(real) < math.inf:
            return build(a, b)
        return exact(build(a, b), a, b, mark=kinds.index("i"))

    return apply
