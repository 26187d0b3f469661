"""Rules for arithmetic: NaN, infinities and exact integers."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.exposure import Exposure
from py2onnx.backend.rules.call import Call, Rule, constant_ints, is_positive
from py2onnx.backend.rules.recurrent import unfused, without_lengths
from py2onnx.backend.targets.openvino.common import on_floats, usual, zero_or_failure
from py2onnx.backend.targets.openvino.regions import as_output
from py2onnx.errors import Refusal
from py2onnx.ops import Tensor


def _turned_round(name: str) -> Rule:
    """`NaN > x` is true, and `x < NaN` is not."""
    return on_floats(lambda call: replace(call, name=name).on(call[1], call[0]).lowered()[0])


def _keeping_nan(call: Call) -> Tensor:
    """These operators turn NaN into a number."""
    result = usual(call)
    for x in filter(None, call.inputs):
        if x.const is None or np.isnan(x.const).any():
            result = op.Where(op.IsNaN(x), x, result)
    return result


def _clip(call: Call) -> Tensor:
    """It loses NaN, and takes a bound beyond float32 for none."""
    x, low, high = call[0], call.get(1), call.get(2)
    x = x if low is None else op.Where(x < low, low, x)
    return x if high is None else op.Where(x > high, high, x)


def _is_inf(call: Call) -> Tensor:
    """Fused with the operator before it, it finds nothing."""
    ends = {"detect_negative": -math.inf, "detect_positive": math.inf}
    found = [op.Equal(call[0], end) for key, end in ends.items() if call.attributes.get(key, 1)]
    return op.Or(found[0], found[-1])


def _cast(call: Call) -> Tensor | None:
    """A cast to bool reads the first output of its operand's node, whichever it should. One to fewer bits may clip."""
    x, wanted = call[0], call.types[0].dtype
    if wanted == np.bool_ and x.dtype != np.bool_:
        return op.Not(op.Equal(x, 0))
    if wanted.kind not in "iu" or wanted.itemsize > 2 or x.dtype.kind == "f" or np.can_cast(x.dtype, wanted):
        return None
    least = int(np.iinfo(wanted).min)
    return usual(call.on(((op.Cast(x, np.int64) - least) & (256**wanted.itemsize - 1)) + least))


def _wrapping(call: Call) -> Tensor | None:
    """Integers of 8 and 16 bits stop at their limits."""
    if call.dtype.kind not in "iu" or call.dtype.itemsize > 2:
        return None
    wide = call.on(*(op.Cast(x, np.int32) for x in call.inputs if x)).giving(np.dtype(np.int32))
    return op.Cast(wide.lowered()[0], call.dtype)


def _div(call: Call) -> Tensor | None:
    """Integers are divided in float32. A second division takes what the first has left, which is then off by 1."""
    if call.dtype.kind == "f":
        return _refined_quotient(call) if Exposure.DIGITS in call.exposure and call.dtype.itemsize > 2 else None
    if call.dtype.kind != "i" or call.dtype.itemsize < 4:
        return _wrapping(call)
    a, b = call[0], call[1]
    quotient = usual(call)
    quotient = quotient + usual(call.on(a - quotient * b, b))
    rest, step = (a - quotient * b) * _sign(a), _sign(a) * _sign(b)
    return quotient + step * (op.Cast(rest >= abs(b), a.dtype) - op.Cast(rest < 0, a.dtype))


def _refined_quotient(call: Call) -> Tensor:
    """It multiplies by the reciprocal, so a quotient that is exact may come out on the wrong side of a rounding."""
    quotient = usual(call)
    error = usual(call.on(call[0] - quotient * call[1], call[1]))
    return op.Where(abs(error) < abs(quotient), quotient + error, quotient)


def _sign(x: Tensor) -> Tensor:
    return op.Cast(x > 0, x.dtype) - op.Cast(x < 0, x.dtype)


def _mod(call: Call) -> Tensor | None:
    if call.dtype.kind != "i" or call.dtype.itemsize < 4:
        return _wrapping(call)
    a, b = call[0], call[1]
    rest = op.Where(op.Equal(b, 0), 0, a - op.Div(a, b) * b)
    return rest if call.attributes["fmod"] else op.Where(_sign(rest) * _sign(b) < 0, rest + b, rest)


def _shift(call: Call) -> Tensor | None:
    """It shifts by dividing in float32, and gives a scalar an axis."""
    if call.attributes["direction"] == "LEFT":
        return None
    if call.dtype == np.uint64:
        return op.Reshape(usual(call), op.Shape(call[0] + call[1]))
    a, count = op.Cast(call[0], np.int64), op.Cast(call[1], np.int64)
    signs, is_all = -op.Cast(a < 0, np.int64), (count < 0) | (count > 62)
    shifted = op.Div(a ^ signs, op.Gather(2 ** np.arange(63), op.Where(is_all, 0, count)))
    return op.Cast(op.Where(is_all, 0, shifted) ^ signs, call.dtype)


def _extreme(call: Call) -> Tensor | None:
    """It starts at the largest finite float32, through which integers go too."""
    x, axes, is_max = call[0], constant_ints(call[1]), call.name == "ReduceMax"
    if call.failure is not None or (x.dtype.kind != "f" and x.dtype.itemsize < 4):
        return None
    if x.dtype.kind == "f":
        start = op.tensor(-math.inf if is_max else math.inf, x.dtype)
        moves = op.ReduceMax(op.Not(op.Equal(x, start)), axes, keepdims=call.attributes["keepdims"])
        return op.Where(moves, usual(call), start)
    limits = np.iinfo(x.dtype)
    for axis in axes:
        x = op.TopK(_not_empty(x, axis, limits.min if is_max else limits.max), 1, axis, is_max)[0]
    return x if call.attributes["keepdims"] else op.Squeeze(x, axes)


def _not_empty(x: Tensor, axis: int, fill: int) -> Tensor:
    if is_positive(x.dims[axis]):
        return x
    return op.Concat([x, op.full([*x.shape[:axis], 1, *x.shape[axis + 1 :]], fill, x.dtype)], axis)


def _sum(call: Call) -> Tensor | None:
    """Integers are added in float32, but not by `CumSum`."""
    x, axes = call[0], constant_ints(call[1])
    if x.dtype.kind == "f" or call.failure is not None:
        return None
    for axis in axes:
        x = op.Gather(op.CumSum(_not_empty(x, axis, 0), axis), np.array([-1]), axis)
    return x if call.attributes["keepdims"] else op.Squeeze(x, axes)


def _matmul(call: Call) -> Tensor | None:
    """Likewise. A product of floats over an empty axis fails if the operator after it is fused with it."""
    if call.dtype.kind == "f":
        may_be_empty = not is_positive(call[0].dims[-1]) and not is_positive(call[1].dims[max(call[1].ndim - 2, 0)])
        return op.Gather(as_output(usual(call)[None].value), 0) if may_be_empty else None
    if call.dtype.kind == "b":
        return None
    a, b = call[0], call[1]
    fits = op.Cast(op.not_equal(a.size_of(-1), b.size_of(max(b.ndim - 2, 0))), np.int64)
    a = a + op.Cast(zero_or_failure(fits, call.failure), a.dtype) if fits.const is None else a
    if b.ndim == 1:
        return op.ReduceSum(a * b, [-1], keepdims=0)
    return op.ReduceSum(a[..., None] * (b if a.ndim == 1 else b[..., None, :, :]), [-2], keepdims=0)


def _recurrent(call: Call) -> list[Tensor] | None:
    """Its kernels are right with the usual activations only."""
    return unfused(call) if "Relu" in call.attributes.get("activations", ()) else without_lengths(call)


def _draw(call: Call) -> None:
    cause = "a random draw cannot be compiled for openvino, which has too few bits to keep draws independent"
    raise Refusal(cause, "draw the numbers outside, and pass them in")


RULES: dict[str, Rule] = {
    **dict.fromkeys(("Exp", "HardSigmoid", "Max", "Min", "Relu"), on_floats(_keeping_nan)),
    **dict.fromkeys(("Abs", "Add", "Mul", "Neg", "Sub"), _wrapping),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    **dict.fromkeys(("RandomNormalLike", "RandomUniformLike"), _draw),
    "BitShift": _shift,
    "Cast": _cast,
    "Clip": on_floats(_clip),
    "Div": _div,
    "Greater": _turned_round("Less"),
    "GreaterOrEqual": _turned_round("LessOrEqual"),
    "IsInf": _is_inf,
    "MatMul": _matmul,
    "Mod": _mod,
    "ReduceMax": _extreme,
    "ReduceMin": _extreme,
    "ReduceSum": _sum,
}
