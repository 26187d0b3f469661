"""Rules for elementwise operators and matrix products."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.exposure import Exposure, may_be_negative_zero
from py2onnx.backend.rules.call import Call, Rule, follows_transpose, is_in_a_loop, is_positive
from py2onnx.ir import Failure, TensorType
from py2onnx.ir.queries import conjuncts, is_small, made_by
from py2onnx.ops import Tensor
from py2onnx.ops.fitting import MISMATCH

_SMALL_POWERS = frozenset(halves / 2 for halves in range(-12, 13)) - {0, 1, 2, 3}


def _may_be(x: Tensor, number: int) -> bool:
    if x.const is not None:
        return bool((x.const == number).any())
    if x.dtype.kind == "u" and number < 0:
        return False
    return x.value.sizes is None or not all(is_positive(s - number) or is_positive(number - s) for s in x.value.sizes)


def _passes_for(x: Tensor, number: int) -> bool:
    """The optimiser rounds a float64 constant to float32 before it asks whether adding or multiplying is a no-op."""
    data = x.value.weight if x.const is None else x.const
    if x.dtype != np.float64 or data is None or data.size != 1 or data.item() == number:
        return False
    with np.errstate(all="ignore"):
        return bool(data.astype(np.float32) == number)


def _add(call: Call) -> list[Tensor] | None:
    """The optimiser also drops `+ 0.0`, which turns -0.0 into 0.0."""
    shows_sign = Exposure.ZERO_SIGN in call.exposure and call.dtype.kind == "f"
    for x in (call[0], call[1]):
        if _passes_for(x, 0) or (shows_sign and x.const is not None and x.const.size == 1 and not x.const.any()):
            return replace(call, name="Sum").native()
    return None


def _sub(call: Call) -> Tensor | None:
    return call[0] + -call[1] if _passes_for(call[1], 0) else None


def _mul(call: Call) -> Tensor | None:
    if _passes_for(call[0], 1) or _passes_for(call[1], 1):
        return call.on(-call[0], -call[1]).native()[0]
    return None


def _div(call: Call) -> Tensor | None:
    """A zero divisor fails the run, and the least integer over -1 kills the process."""
    a, b = call[0], call[1]
    if a.dtype.kind == "f":
        if _is_a_power_of_two(b):  # the product is the same, and twice as fast
            return a * op.Reciprocal(b)
        return call.on(-a, -b).native()[0] if _passes_for(b, 1) else None
    traps = [op.Equal(b, number) for number in (0, -1) if _may_be(b, number)]
    if not traps and a.const is not None and a.const.size == 1 and a.const.item() == 1:
        return op.Cast(op.Equal(op.Abs(b), a), a.dtype) * b  # the optimiser turns (1 / b) * y into y / b
    if not traps:
        return None
    trapped = op.Or(traps[0], traps[-1])
    return op.Where(trapped, op.Mul(a, b), call.on(a, op.Where(trapped, 1, b)).native()[0])


def _is_a_power_of_two(x: Tensor) -> bool:
    return x.const is not None and not x.ndim and float(x.const) in [2.0**exponent for exponent in range(1, 13)]


def _mod(call: Call) -> Tensor | None:
    a, b, fmod = call[0], call[1], call.attributes["fmod"]
    if a.dtype.kind == "f":
        if fmod:
            return None
        rest = op.Mod(a, b, fmod=1)
        sign = op.Sign(b)
        rest = op.Where(op.Less(rest * sign, 0), rest + b, rest)
        return abs(rest) * sign if Exposure.ZERO_SIGN in call.exposure else rest  # a zero has the divisor's sign too
    return call.on(a, op.Where(op.Equal(b, 0), 1, b)).native()[0] if _may_be(b, 0) else None


def _by_products(x: Tensor, exponent: Tensor) -> Tensor | None:
    """The kernel takes thirty times as long as a product, but for squares and cubes."""
    power = None if exponent.const is None or exponent.ndim else float(exponent.const)
    is_short = is_small(x.value) or (x.ndim == 1 and is_in_a_loop() and not made_by(x.value, "Compress"))
    if power not in _SMALL_POWERS or is_short:
        return None
    assert power is not None
    whole, is_half = divmod(int(abs(2 * power)), 2)
    factors = []
    if is_half:  # unlike a root, such a power of -inf is that of inf, and none is -0.0
        x = op.Max(x, x * -0.5 - float(np.finfo(x.dtype).max))
        factors, x = [abs(op.Sqrt(x))], abs(x)
    product = reduce(op.Mul, factors + [x * x] * (whole // 2) + [x] * (whole % 2))
    return op.Reciprocal(product) if power < 0 else product


def _pow(call: Call) -> Tensor | None:
    """The runtime computes integer powers in float64, so square and multiply."""
    base, exponent = call[0], call[1]
    if base.dtype.kind == "f":
        return _by_products(base, exponent)
    ones = op.full(op.Shape(op.Add(base, exponent)), 1, base.dtype)
    if exponent.const is not None and not exponent.ndim:
        result = None
        for bit in f"{int(exponent):b}".lstrip("0"):
            result = base if result is None else result * result * base if bit == "1" else result * result
        return ones if result is None else result

    def remains(bits: Tensor) -> Tensor:
        return op.ReduceMax(bits > 0, keepdims=0)

    def step(_: Tensor, result: Tensor, square: Tensor, bits: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        rest = op.Div(bits, 2)
        return remains(rest), [op.Where(bits & 1, result * square, result), square * square, rest], []

    return op.tensor(op.loop(None, remains(exponent), [ones, base, exponent], step)[0][0])


def _bit_shift(call: Call) -> Tensor:
    """The runtime shifts only unsigned integers, and only by less than their width."""
    a, dtype, width = call[0], call.dtype, call.dtype.itemsize * 8
    count = op.Cast(op.Min(op.Cast(call[1], np.uint64), width), np.int64)  # a negative count is a huge one
    if call.attributes["direction"] == "LEFT":
        return a * op.Gather(np.array([2**k % 2**64 for k in range(width + 1)], np.uint64).astype(dtype), count)
    signs = -op.Cast(op.Less(a, 0), dtype) if dtype.kind == "i" else None
    bits = op.Cast(a if signs is None else a ^ signs, np.uint64)
    [shifted] = call.on(bits, op.Cast(op.Min(count, 63), np.uint64)).giving(bits.dtype).native()
    if dtype == np.uint64:
        return op.Where(count < 64, shifted, 0)
    return op.Cast(shifted, dtype) if signs is None else op.Cast(shifted, dtype) ^ signs


def _where(call: Call) -> Tensor | None:
    """There is no kernel for bool, and the others turn -0.0 into 0.0 where the condition is true."""
    condition, a, b = call[0], call[1], call[2]
    if call.dtype == np.bool_:
        return (condition & a) | (~condition & b)
    if Exposure.ZERO_SIGN not in call.exposure or not may_be_negative_zero(a.value):
        return None

    def unless(test: Tensor, fill: Tensor, x: Tensor) -> Tensor:
        shape = op.broadcast_dims(test.dims, fill.dims, x.dims)
        return replace(call, types=[TensorType(x.dtype, shape)]).on(test, fill, x).native()[0]

    # The optimiser would undo a `Not` by swapping the arms back.
    [opposite] = Call("Xor", [condition.value, op.tensor(True).value], [condition.value.type], {}).native()
    if not may_be_negative_zero(b.value):
        return unless(opposite, b, a)
    tests = filter(None, (made_by(x, "Less", "Greater") for x in conjuncts(condition.value)))
    ways = {
        (test.op == "Less") == (test.inputs[0] is a.value) for test in tests if {*test.inputs} == {a.value, b.value}
    }
    if len(ways) == 1:  # as in Python's `min` or `max`, `a` is taken only if it beats `b`
        extreme, never = (op.Min, np.inf) if ways.pop() else (op.Max, -np.inf)
        return extreme(unless(opposite, op.tensor(never, a.dtype), a), b)
    one = op.tensor(1, call.dtype)
    return unless(opposite, one, a) * unless(condition, one, b)


def _relu(call: Call) -> Tensor | None:
    """Some dtypes have no Relu, and others fail to load when a Clip follows."""
    return None if call.dtype in (np.float32, np.float16) else op.Max(call[0], 0)


def _cast_first(x: Tensor) -> Tensor:
    """Cast(Transpose(x)) -> Transpose(Cast(x)), for a stack of matrices."""
    cast = x.value.node
    source = cast.inputs[0] if cast and cast.op == "Cast" and x.ndim > 2 else None
    if source is None or source.node is None or source.node.op != "Transpose" or source.node.inputs[0] is None:
        return x
    return op.Transpose(_cast_first(op.Cast(source.node.inputs[0], x.dtype)), source.node.attributes["perm"])


def _matmul(call: Call) -> Tensor | None:
    """The optimiser fuses a Transpose into the product, and then mishandles a vector on the right.

    It kills the process where a Cast lies between the two, and the Transpose moves the first axis.
    """
    a, b = _cast_first(call[0]), _cast_first(call[1])
    if (a.value, b.value) != (call[0].value, call[1].value):
        return op.MatMul(a, b)
    if b.ndim == 1 and a.ndim > 1 and a.dtype.kind == "f" and follows_transpose(a.value):
        return op.Squeeze(op.MatMul(a, op.Unsqueeze(b, [1])), [-1])
    return None


def _einsum(call: Call) -> Tensor | None:
    left, output = call.attributes["equation"].split("->")
    terms, operands = left.split(","), [call[position] for position in range(len(call.inputs))]
    lengths: dict[str, Any] = {}
    for term, x in zip(terms, operands):
        for letter, size in zip(term, x.shape):
            lengths[letter] = (
                op.known(op.where(op.equal(size, 1), lengths[letter], size)) if letter in lengths else size
            )
    shared = [letter for letter in lengths if sum(letter in term for term in terms) > 1]

    def kernel() -> Tensor:
        if call.dtype.kind == "f":
            return call.native()[0]
        # The runtime sums an axis that only one operand has in float64. A product with ones is exact.
        full = [op.Expand(x, [lengths[letter] for letter in term]) for term, x in zip(terms, operands)]
        lone = [letter for letter in lengths if letter not in output and letter not in shared]
        full += [op.full([lengths[letter]], 1, call.dtype) for letter in lone]
        return call.on(*full, equation=f"{','.join(terms + lone)}->{output}").native()[0]

    def zeros() -> Tensor:
        sizes = [(size, lengths[letter]) for term, x in zip(terms, operands) for letter, size in zip(term, x.shape)]
        fit = op.Min(True, *(op.equal(size, length) | op.equal(size, 1) for size, length in sizes))
        zero = op.Gather(np.zeros(1, call.dtype), op.Cast(~fit, np.int64), 0, Failure(ValueError, MISMATCH))
        return op.full([lengths[letter] for letter in output], zero)

    # An empty axis that operands share kills the process, if one of them has to be transposed.
    return op.tensor(op.cond(op.Min(True, *(op.greater(lengths[letter], 0) for letter in shared)), kernel, zeros))


RULES: dict[str, Rule] = {
    "Add": _add,
    "Mul": _mul,
    "Sub": _sub,
    "BitShift": _bit_shift,
    "Div": _div,
    "Einsum": _einsum,
    "GradientFrom": lambda call: call[0],
    "MatMul": _matmul,
    "Mod": _mod,
    "Pow": _pow,
    "Relu": _relu,
    "StopGradient": lambda call: call[0],
    "Where": _where,
}
