"""Where OpenVINO's CPU plug-in computes something else than ONNX says: one rule for each operator."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules import dtypes, lower
from py2onnx.backend.rules.call import Call, Rule, builder, constant_ints, is_positive
from py2onnx.backend.rules.recurrent import unfused, without_lengths
from py2onnx.backend.targets.regions import as_output, open_axes
from py2onnx.errors import Refusal
from py2onnx.ir import Failure, TensorType
from py2onnx.ops import Tensor

_LARGEST_KEY = 2e9  # int32 holds it
_TOO_MANY_TIES = Failure(OverflowError, "OpenVINO cannot sort this many equal elements in their order")


def _usual(call: Call) -> Tensor:
    return Tensor(lower(call)[0])


def zero_or_failure(index: Tensor, failure: Failure | None) -> Tensor:
    """0 if the scalar `index` is, and else the run fails. Unlike `Gather`, `GatherND` tests its indices."""
    inputs: list = [op.tensor([0], np.int64).value, op.Unsqueeze(index, [0]).value]  # type: ignore[type-arg]
    return Call("GatherND", inputs, [TensorType(index.dtype, ())], {}, failure).native()[0]


def _cast(call: Call) -> Tensor | None:
    """A cast to bool reads the first output of its operand's node, whichever it should. One to fewer bits may clip."""
    x, wanted = call[0], call.types[0].dtype
    if wanted == np.bool_ and x.dtype != np.bool_:
        return op.Not(op.Equal(x, 0))
    if wanted.kind not in "iu" or wanted.itemsize > 2 or x.dtype.kind == "f" or np.can_cast(x.dtype, wanted):
        return None
    least = int(np.iinfo(wanted).min)
    return _usual(call.on(((op.Cast(x, np.int64) - least) & (256**wanted.itemsize - 1)) + least))


def _any(mask: Tensor) -> Tensor:
    return op.ReduceMax(mask, keepdims=0) if mask.ndim else mask


def _gather(call: Call) -> Tensor | None:
    """An index that is out of range gives zeros."""
    if call.failure is None:
        return None
    x, indices, length = call[0], op.Cast(call[1], np.int64), call[0].size_of(call.attributes["axis"])
    is_outside = _any(op.greater_equal(indices, length) | op.less(indices, -length))
    if is_outside.const is not None and not is_outside.const:
        return None
    return _usual(call.on(x, indices + zero_or_failure(op.Cast(is_outside, np.int64), call.failure)))


def _with_index_depth(call: Call) -> Tensor | None:
    """It needs the last size of the indices as it loads, and loses it more easily than we do."""
    indices = call[1]
    if indices.const is not None or not is_positive(indices.dims[-1]):
        return None
    return _usual(call.on(call[0], op.Gather(indices, np.arange(int(indices.size_of(-1))), -1)))


def _scatter(call: Call) -> Tensor | None:
    """It skips a node whose result is empty, and so its test of the indices."""
    x, indices = call[0], call[1]
    axes = [call.attributes["axis"]] if call.name == "ScatterElements" else range(int(indices.size_of(-1)))
    if call.failure is None or is_positive(*(x.dims[axis] for axis in axes)):
        return None
    is_outside = op.And(op.equal(math.prod(x.size_of(axis) for axis in axes), 0), op.greater(indices.size, 0))
    zero = zero_or_failure(op.Cast(is_outside, np.int64) + builder().zero, call.failure)
    return _usual(call.on(x, indices + op.Cast(zero, indices.dtype)))


def _expand(call: Call) -> Tensor | None:
    """It takes a free size of the operand for that of the result, though it may be a 1 that is stretched."""
    return Tensor(as_output(_usual(call).value)) if open_axes(call[0].value.type) else None


def _reshape(call: Call) -> Tensor | None:
    """Where it recognises all sizes but one, it puts -1 for that, which an empty operand cannot settle."""
    axes = open_axes(call.types[0])
    if len(axes) < 2 or call[1].const is not None or is_positive(*call[0].dims):
        return None
    shape = [call[1][axis] + builder().zero if axis in axes else n for axis, n in enumerate(call.types[0].shape)]
    return _usual(call.on(call[0], op.shape_tensor(shape)))


def _range(call: Call) -> Tensor | None:
    """A limit before the start counts as if it were as far after it."""
    if call.dtype.kind == "f":
        return None
    start, limit, step = call[0], call[1], call[2]
    return _usual(call.on(start, op.Where(step > 0, op.Max(limit, start), op.Min(limit, start))))


def _pad(call: Call) -> Tensor | None:
    """It reads the value to fill with as it loads, which an infinite float64 is not there for."""
    x, fill = call[0], call.get(2)
    if fill is None or (fill.const is not None and not (x.dtype == np.float64 and np.isinf(fill.const))):
        return None
    return op.Where(op.Pad(op.full(x.shape, True), call[1], False), op.Pad(x, call[1], op.tensor(0, x.dtype)), fill)


def _draw(call: Call) -> None:
    cause = "a random draw cannot be compiled for openvino, which has too few bits to keep draws independent"
    raise Refusal(cause, "draw the numbers outside, and pass them in")


def _shift(call: Call) -> Tensor | None:
    """It shifts by dividing in float32, and gives a scalar an axis."""
    if call.attributes["direction"] == "LEFT":
        return None
    if call.dtype == np.uint64:
        return op.Reshape(_usual(call), op.Shape(call[0] + call[1]))
    a, count = op.Cast(call[0], np.int64), op.Cast(call[1], np.int64)
    signs, is_all = -op.Cast(a < 0, np.int64), (count < 0) | (count > 62)
    shifted = op.Div(a ^ signs, op.Gather(2 ** np.arange(63), op.Where(is_all, 0, count)))
    return op.Cast(op.Where(is_all, 0, shifted) ^ signs, call.dtype)


def _on_floats(rule: Callable[[Call], Tensor | None]) -> Rule:
    return lambda call: rule(call) if call.dtype.kind == "f" else None


def _turned_round(name: str) -> Rule:
    """`NaN > x` is true, and `x < NaN` is not."""
    return _on_floats(lambda call: replace(call, name=name).on(call[1], call[0]).lowered()[0])


def _keeping_nan(call: Call) -> Tensor:
    """These operators turn NaN into a number."""
    result = _usual(call)
    for x in filter(None, call.inputs):
        if x.const is None or np.isnan(x.const).any():
            result = op.Where(op.IsNaN(x), x, result)
    return result


def _clip(call: Call) -> Tensor:
    """It loses NaN, and takes a bound beyond float32 for none."""
    x, low, high = call[0], call.get(1), call.get(2)
    x = x if low is None else op.Where(x < low, low, x)
    return x if high is None else op.Where(x > high, high, x)


def _wrapping(call: Call) -> Tensor | None:
    """Integers of 8 and 16 bits stop at their limits."""
    if call.dtype.kind not in "iu" or call.dtype.itemsize > 2:
        return None
    wide = call.on(*(op.Cast(x, np.int32) for x in call.inputs if x)).giving(np.dtype(np.int32))
    return op.Cast(wide.lowered()[0], call.dtype)


def _compress(call: Call) -> Tensor:
    """It loses the rank of the result."""
    x, axis = call[0], call.attributes.get("axis")
    return op.Gather(op.Reshape(x, [-1]) if axis is None else x, op.Gather(op.NonZero(call[1]), 0), axis or 0)


def _recurrent(call: Call) -> list[Tensor] | None:
    """Its kernels are right with the usual activations only."""
    return unfused(call) if "Relu" in call.attributes.get("activations", ()) else without_lengths(call)


def _is_inf(call: Call) -> Tensor:
    """Fused with the operator before it, it finds nothing."""
    ends = {"detect_negative": -math.inf, "detect_positive": math.inf}
    found = [op.Equal(call[0], end) for key, end in ends.items() if call.attributes.get(key, 1)]
    return op.Or(found[0], found[-1])


def _extreme(call: Call) -> Tensor | None:
    """It starts at the largest finite float32, through which integers go too."""
    x, axes, is_max = call[0], constant_ints(call[1]), call.name == "ReduceMax"
    if call.failure is not None or (x.dtype.kind != "f" and x.dtype.itemsize < 4):
        return None
    if x.dtype.kind == "f":
        start = op.tensor(-math.inf if is_max else math.inf, x.dtype)
        moves = op.ReduceMax(op.Not(op.Equal(x, start)), axes, keepdims=call.attributes["keepdims"])
        return op.Where(moves, _usual(call), start)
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
    """Likewise."""
    if call.dtype.kind not in "iu":
        return None
    a, b = call[0], call[1]
    fits = op.Cast(op.not_equal(a.size_of(-1), b.size_of(max(b.ndim - 2, 0))), np.int64)
    a = a + op.Cast(zero_or_failure(fits, call.failure), a.dtype) if fits.const is None else a
    if b.ndim == 1:
        return op.ReduceSum(a * b, [-1], keepdims=0)
    return op.ReduceSum(a[..., None] * (b if a.ndim == 1 else b[..., None, :, :]), [-2], keepdims=0)


def _div(call: Call) -> Tensor | None:
    """Integers are divided in float32. A second division takes what the first has left, which is then off by 1."""
    if call.dtype.kind != "i" or call.dtype.itemsize < 4:
        return _wrapping(call)
    a, b = call[0], call[1]
    quotient = _usual(call)
    quotient = quotient + _usual(call.on(a - quotient * b, b))
    rest, step = (a - quotient * b) * _sign(a), _sign(a) * _sign(b)
    return quotient + step * (op.Cast(rest >= abs(b), a.dtype) - op.Cast(rest < 0, a.dtype))


def _sign(x: Tensor) -> Tensor:
    return op.Cast(x > 0, x.dtype) - op.Cast(x < 0, x.dtype)


def _mod(call: Call) -> Tensor | None:
    if call.dtype.kind != "i" or call.dtype.itemsize < 4:
        return _wrapping(call)
    a, b = call[0], call[1]
    rest = op.Where(op.Equal(b, 0), 0, a - op.Div(a, b) * b)
    return rest if call.attributes["fmod"] else op.Where(_sign(rest) * _sign(b) < 0, rest + b, rest)


def _top_k(call: Call) -> list[Tensor]:
    """Equal elements come in any order, and NaN anywhere."""
    if (widened := dtypes.widen(call)) is not None:
        return widened
    x, axis, largest = call[0], call.attributes["axis"], call.attributes["largest"]
    k = op.Reshape(call[1], [])

    def positions() -> Tensor:
        rows = op.Transpose(x, [*range(axis), *range(axis + 1, x.ndim), axis])
        return op.Transpose(_first_positions(rows, k, largest), [*range(axis), x.ndim - 1, *range(axis, x.ndim - 1)])

    def nothing() -> Tensor:
        return op.full([*x.shape[:axis], k, *x.shape[axis + 1 :]], 0, np.int64)

    fits = op.Cast(op.greater(k, x.size_of(axis)), np.int64)
    k = k + zero_or_failure(fits, call.failure) if fits.const is None else k
    found = op.tensor(op.cond(op.And(k > 0, op.greater(x.size, 0)), positions, nothing))
    if x.dtype.kind != "f" and is_positive(*(call[1].value.sizes or [0])):
        return [_usual(call), found]
    return [op.GatherElements(x, found, axis), found]


def _first_positions(x: Tensor, k: Tensor, largest: int) -> Tensor:
    """The kernel is right on distinct integers. So one such key picks the elements, and another orders them."""
    length, places = x.size_of(-1), op.arange(x.size_of(-1))
    is_nan = op.IsNaN(x) if x.dtype.kind == "f" else op.full(x.shape, False)
    numbers = op.Where(is_nan, math.inf, x) if x.dtype.kind == "f" else x
    bound = _unordered_top(numbers, k, largest)[0][..., -1:]
    tier = op.Where(op.Equal(numbers, bound), 1, op.Where(numbers > bound if largest else numbers < bound, 3, -1))
    tier = tier + op.Cast(is_nan, np.int64) * (1 if largest else -1)
    chosen = _unordered_top(tier * length - places, k, 1)[1]
    if k.const is not None and k.const == 1:
        return chosen
    # Among equals, `chosen` is in order. Each run of equals gets a number, as does each stretch between two runs.
    ordered, order = _unordered_top(op.GatherElements(numbers, chosen, -1), k, largest)
    none = op.full([*x.shape[:-1], 1], False)
    same = op.Concat([none, op.Equal(ordered[..., 1:], ordered[..., :-1]), none], -1)
    is_tied = same[..., :-1] | same[..., 1:]
    starts = ~same[..., :-1] & (is_tied | op.Concat([none, is_tied[..., :-1]], -1))
    run = op.CumSum(op.Cast(starts, np.int64), -1)
    overflows = op.Cast(_any(op.Cast(run + 1, np.float32) * op.Cast(k, np.float32) > _LARGEST_KEY), np.int64)
    key = run * k + op.Where(is_tied, order, op.arange(k)) + zero_or_failure(overflows, _TOO_MANY_TIES)
    return op.GatherElements(chosen, op.GatherElements(order, _unordered_top(key, k, 0)[1], -1), -1)


def _unordered_top(x: Tensor, k: Tensor, largest: int) -> list[Tensor]:
    shape = (*x.dims[:-1], op.as_size(k))
    types: list = [TensorType(x.dtype, shape), TensorType(np.dtype(np.int64), shape)]  # type: ignore[type-arg]
    attributes = {"axis": x.ndim - 1, "largest": largest}
    return Call("TopK", [x.value, op.Unsqueeze(k, [0]).value], types, attributes).native()


RULES: dict[str, Rule] = {
    **dict.fromkeys(("Exp", "HardSigmoid", "Max", "Min", "Relu"), _on_floats(_keeping_nan)),
    **dict.fromkeys(("Abs", "Add", "Mul", "Neg", "Sub"), _wrapping),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    "BitShift": _shift,
    "Cast": _cast,
    "Clip": _on_floats(_clip),
    "Compress": _compress,
    "Div": _div,
    "Expand": _expand,
    "Gather": _gather,
    "GatherND": _with_index_depth,
    "Greater": _turned_round("Less"),
    "GreaterOrEqual": _turned_round("LessOrEqual"),
    "IsInf": _is_inf,
    "MatMul": _matmul,
    "Mod": _mod,
    "Pad": _pad,
    "RandomNormalLike": _draw,
    "RandomUniformLike": _draw,
    "Range": _range,
    "ReduceMax": _extreme,
    "ReduceMin": _extreme,
    "ReduceSum": _sum,
    "Reshape": _reshape,
    "ScatterElements": _scatter,
    "ScatterND": _scatter,
    "TopK": _top_k,
}
