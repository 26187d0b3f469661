"""What an older opset lacks, in terms of what it has. These rules come last: each stands for one native node."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules import float64_layers as layers
from py2onnx.backend.rules.call import Call, Rule, by_definition, is_positive
from py2onnx.backend.rules.movement import pad_by_gathering
from py2onnx.ir import Failure, SequenceType, TensorType, dims
from py2onnx.ops import Tensor

_MISMATCH = Failure(ValueError, "cannot reshape an array that has elements into a shape that has none")
_BITWISE = {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor}
_COMBINE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"add": op.Add, "mul": op.Mul, "max": op.Max, "min": op.Min}


def _small_integers(call: Call) -> Tensor | None:
    if call.dtype.kind == "f" or call.dtype.itemsize > 2:
        return None
    wide = call.on(op.Cast(call[0], np.int32), op.Cast(call[1], np.int32)).giving(np.dtype(np.int32))
    return op.Cast(wide.native()[0], call.dtype)


def _reshape(call: Call) -> Tensor | None:
    """Without `allowzero` a 0 copies the operand's size, so a result with no elements is made anew."""
    x, shape = call[0], call[1]
    if not call.attributes.get("allowzero"):
        return None

    def plain(sizes: Tensor = shape) -> Tensor:
        return call.on(x, sizes, allowzero=0).native()[0]

    def empty() -> Tensor:
        tested = shape if 0 in x.dims else op.Gather(op.Unsqueeze(shape, [0]), x.size, failure=_MISMATCH)
        return Call("ConstantOfShape", [tested.value], call.types, {"value": np.zeros(1, x.dtype)}).native()[0]

    sizes = shape.value.sizes
    if sizes is not None and all(n == -1 or is_positive(n) or (n,) == x.dims[k : k + 1] for k, n in enumerate(sizes)):
        return plain()
    if -1 in (sizes or ()) or is_positive(*x.dims):  # then a 0 is an error, as -2 always is
        return plain(op.Where(op.Equal(shape, 0), -2, shape))
    result = op.tensor(op.cond(op.ReduceMax(op.Equal(shape, 0), keepdims=0), empty, plain))
    if result.const is None:
        result.value.type = call.types[0]
    return result


def _shape(call: Call) -> Tensor | None:
    if not call.attributes:
        return None
    axes = np.arange(call[0].ndim, dtype=np.int64)[call.attributes.get("start", 0) : call.attributes.get("end")]
    return op.Gather(op.Shape(call[0]), axes)


def _trilu(call: Call) -> Tensor:
    x, k = call[0], call[1]
    diagonals = op.arange(x.size_of(-1)) - op.arange(x.size_of(-2))[:, None]
    return op.Where(diagonals >= k if call.attributes["upper"] else diagonals <= k, x, np.zeros((), x.dtype))


def _bitwise_not(call: Call) -> Tensor:
    return op.Sub(~np.zeros((), call.dtype), call[0])


def _bitwise(call: Call) -> Tensor:
    """A mask of low bits is a remainder. Otherwise each pair of hexadecimal digits is looked up in a table."""
    a, b = sorted((call[0], call[1]), key=lambda x: x.const is not None)
    if call.name == "BitwiseAnd" and b.const is not None and not b.ndim:
        modulus = int(b.const) + 1
        if 0 < modulus <= np.iinfo(b.dtype).max and modulus.bit_count() == 1:
            return op.Mod(a, modulus)
    shifts = np.arange(0, 8 * call.dtype.itemsize, 4, dtype=np.uint64)

    def digits(x: Tensor) -> Tensor:
        operands = [op.Unsqueeze(op.Cast(x, np.uint64), [-1]).value, op.tensor(shifts).value]
        type_ = TensorType(shifts.dtype, (*x.dims, len(shifts)))
        [shifted] = Call("BitShift", [*operands], [type_], {"direction": "RIGHT"}).native()
        return op.Mod(op.Cast(shifted, np.int64), 16)

    table = _BITWISE[call.name].outer(np.arange(16), np.arange(16)).ravel().astype(np.int64)
    places = (np.uint64(1) << shifts).astype(np.int64)
    return op.Cast(op.MatMul(op.Gather(table, digits(a) * 16 + digits(b)), places), call.dtype)


def _scatter(reductions: tuple[str, ...]) -> Rule:
    """The updates are sorted by their places, and those of one place are combined in a logarithmic number of rounds."""

    def rule(call: Call) -> Tensor | None:
        if call.attributes["reduction"] not in reductions:
            return None
        x, combine = call[0], _COMBINE[call.attributes["reduction"]]
        numbers = op.Reshape(op.arange(x.size), x.shape)
        if call.name == "ScatterND":
            places = op.GatherND(numbers, call[1], failure=call.failure)
        else:
            places = op.GatherElements(numbers, call[1], call.attributes["axis"], call.failure)
        flat, places = op.Reshape(x, [-1]), op.Reshape(places, [-1])
        places, order = op.TopK(places, places.size_of(0), largest=0)
        totals = _running_totals(places, op.Gather(op.Reshape(call[2], [-1]), order), combine)
        is_last = op.Not(op.Equal(places, op.Pad(places, [0, 1], -1)[1:]))
        places, totals = op.Compress(places, is_last, 0), op.Compress(totals, is_last, 0)
        totals = combine(op.Gather(flat, places), totals)
        return op.Reshape(op.ScatterElements(flat, places, totals, distinct=1), x.shape)

    return rule


def _running_totals(keys: Tensor, values: Tensor, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Each of `values`, combined with those before it that have the same one of the sorted `keys`."""
    positions = op.arange(keys.size_of(0))

    def double(_: Tensor, distance: Tensor, totals: Tensor) -> Any:
        earlier = op.Max(positions - distance, 0)
        joins = (positions >= distance) & op.Equal(op.Gather(keys, earlier), keys)
        totals = op.Where(joins, combine(op.Gather(totals, earlier), totals), totals)
        return op.ReduceSum(op.Cast(joins, np.int64), keepdims=0) > 0, [distance * 2, totals], []

    totals = op.tensor(op.loop(None, True, [1, values], double)[0][1])
    totals.value.type = TensorType(values.dtype, (dims.fresh(),))
    return totals


def _grid_sample(call: Call) -> list[Tensor] | None:
    return by_definition(call) if call[0].ndim != 4 or call.dtype != np.float32 else None


def _average_pool(call: Call) -> Tensor | None:
    return None if set(call.attributes["dilations"]) == {1} else layers.average_pool(call)


def _pad(call: Call) -> Tensor | None:
    return pad_by_gathering(call) if call.attributes["mode"] == "wrap" else None


def _identity(call: Call) -> Tensor | None:
    return call[0] if isinstance(call.types[0], SequenceType) else None


# For each operator, the opsets that gave it something, with the rule that earlier ones need.
_SINCE: dict[str, dict[int, Rule]] = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), {14: _small_integers}),
    **dict.fromkeys(_BITWISE, {18: _bitwise}),
    **dict.fromkeys(("ScatterND", "ScatterElements"), {16: _scatter(("add", "mul")), 18: _scatter(("max", "min"))}),
    "AveragePool": {19: _average_pool},
    "BitwiseNot": {18: _bitwise_not},
    "GridSample": {16: by_definition, 20: _grid_sample},
    "Identity": {14: _identity},
    "LayerNormalization": {17: by_definition},
    "Pad": {19: _pad},
    "Reshape": {14: _reshape},
    "Shape": {15: _shape},
    "Trilu": {14: _trilu},
}


def rules_for(name: str, opset: int) -> list[Rule]:
    return [rule for since, rule in _SINCE.get(name, {}).items() if opset < since]
