"""Operators that lack a kernel for some dtype run in another one."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call
from py2onnx.errors import Refusal
from py2onnx.ops import Tensor

_FLOATS = "f4 f8"
_KERNELS = {
    name: tuple(map(np.dtype, dtypes.split()))
    for names, dtypes in {
        "Conv ConvTranspose AveragePool LSTM GRU RNN": "f4",
        "Resize": "u1 i1 i4 f4",
        "BatchNormalization GridSample": _FLOATS,
        "Less LessOrEqual Greater GreaterOrEqual Add Sub Mul Div Mod": f"u1 i1 i2 u2 i4 u4 i8 u8 {_FLOATS}",
        "Neg TopK": f"i1 i2 i4 i8 {_FLOATS}",
        "Min Max Clip": f"u1 i1 i4 u4 i8 u8 {_FLOATS}",
        "Where": f"b1 u1 i4 i8 {_FLOATS}",
        "Pad": f"b1 u1 i1 i4 u4 i8 u8 {_FLOATS}",
        "ArgMax ArgMin ReduceMax ReduceMin": f"u1 i1 i4 i8 {_FLOATS}",
        "ReduceSum ReduceProd": "i8 f4 f8",
        "MatMul Einsum CumSum": f"i4 i8 {_FLOATS}",
        "Range": "i4 i8 f4 f8",
        "Trilu": f"b1 i4 i8 {_FLOATS}",
        "Unique": "i1 i8 f4 f8",
        "MaxPool DepthToSpace SpaceToDepth": f"u1 i1 {_FLOATS}",
        "ReduceMean ReduceLogSumExp": "f4 f8",
    }.items()
    for name in names.split()
}
# The inputs that hold data, where that is not just the first.
_DATA = {"Where": (1, 2), "Pad": (0, 2), "ScatterND": (0, 2), "ScatterElements": (0, 2)}
_ALL_DATA = frozenset(
    "Conv ConvTranspose Less LessOrEqual Greater GreaterOrEqual Add Sub Mul Div Mod Min Max Clip MatMul Einsum Range "
    "LSTM GRU RNN BatchNormalization GridSample".split()
)
_ORDERING = frozenset({"ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK", "Unique"})
_FIXED_RESULT = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "ArgMax", "ArgMin"})
# These copy float16 as it is, draw it, or have a rule for it.
_KEEPING_FLOAT16 = frozenset(
    "AllModerate Cast Compress Concat ConcatFromSequence ConstantOfShape CumSum Expand Gather GatherElements GatherND "
    "Identity Optional OptionalGetElement OptionalHasElement Placeholder RandomNormal RandomNormalLike RandomUniform "
    "RandomUniformLike Reshape SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength "
    "Shape Size Slice Split SplitToSequence Squeeze StopGradient Transpose Unsqueeze".split()
)


def _round_float16(call: Call) -> list[Tensor] | None:
    """The runtime computes float16 in float32, and rounds between two operators only if the casts are the graph's."""
    if call.name in _KEEPING_FLOAT16 or not any(x is not None and x.type.dtype == np.float16 for x in call.inputs):
        return None
    inputs = map(call.get, range(len(call.inputs)))
    wide = call.on(*(op.Cast(x, np.float32) if x is not None and x.dtype == np.float16 else x for x in inputs))
    outputs = wide.giving(np.dtype(np.float32), sum(type_.dtype == np.float16 for type_ in call.types)).lowered()
    return [op.Cast(y, type_.dtype) for y, type_ in zip(outputs, call.types)]


def widen(call: Call) -> list[Tensor] | None:
    if (rounded := _round_float16(call)) is not None:
        return rounded
    kernels = _KERNELS.get(call.name)
    if call.name.startswith("Scatter") and call.attributes["reduction"] != "none" and call.dtype == np.bool_:
        kernels = (np.dtype(np.int32),)
    if kernels is None or call.dtype in kernels or call.dtype == np.float16:
        return None
    dtype, wide = call.dtype, _substitute(call, kernels)
    # int64 holds the bits of uint64; with the top one flipped, it holds their order too.
    flip = dtype == np.uint64 and call.name in _ORDERING

    def convert(position: int) -> Tensor | None:
        x = call.get(position)
        if x is None or x.dtype != dtype or not (call.name in _ALL_DATA or position in _DATA.get(call.name, (0,))):
            return x
        return op.Cast(x, wide) ^ op.INT64_MIN if flip else op.Cast(x, wide)

    widened = call.on(*map(convert, range(len(call.inputs))))
    if call.name in _FIXED_RESULT:
        return widened.lowered()
    count = len(call.types) if call.name in ("LSTM", "GRU", "RNN") else 1
    outputs = widened.giving(wide, count).lowered()
    if (
        call.name in ("ReduceMax", "ReduceMin") and dtype.kind in "iu" and not flip
    ):  # an empty axis gives wide's extreme
        outputs[0] = op.Clip(outputs[0], int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    return [op.Cast(y ^ op.INT64_MIN if flip else y, dtype) for y in outputs[:count]] + outputs[count:]


def _substitute(call: Call, kernels: tuple[np.dtype[Any], ...]) -> np.dtype[Any]:
    dtype = call.dtype
    exact = [kernel for kernel in kernels if np.can_cast(dtype, kernel)]
    if dtype.kind != "f" and dtype.itemsize == 8 and np.dtype(np.int64) in kernels:
        return np.dtype(np.int64)
    if exact:
        return exact[0]
    raise Refusal(
        f"ONNX Runtime has no {call.name} for {dtype}, nor for a dtype that holds it", "cast to float32 first"
    )
