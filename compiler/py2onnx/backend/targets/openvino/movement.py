"""Rules for operators that create, pick or rearrange elements."""

from __future__ import annotations

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, Rule, builder, is_positive
from py2onnx.backend.targets.openvino.common import any_of, usual, zero_or_failure
from py2onnx.backend.targets.openvino.regions import as_output, open_axes
from py2onnx.ops import Tensor


def _testing_indices(call: Call) -> Tensor | None:
    """`Gather` gives zeros for an index that is out of range, and the others are skipped if an operand is empty."""
    x, indices = call[0], call[1]
    if call.name == "GatherND" and indices.const is None and is_positive(indices.dims[-1]):
        # It needs the last size of the indices as it loads, and loses it more easily than we do.
        indices = op.Gather(indices, np.arange(int(indices.size_of(-1))), -1)
    if call.failure is not None and (call.name == "Gather" or not is_positive(*x.dims)):
        first, wide = call.attributes.get("batch_dims", 0), op.Cast(indices, np.int64)
        if "axis" in call.attributes:
            length = op.tensor(x.size_of(call.attributes["axis"]))
        else:
            length = op.shape_tensor(x.shape[first : first + int(call[1].size_of(-1))])
        is_outside = any_of(op.greater_equal(wide, length) | op.less(wide, -length))
        if is_outside.const is None or is_outside.const:
            indices = wide + zero_or_failure(op.Cast(is_outside, np.int64), call.failure)
    return None if indices.value is call[1].value else usual(call.on(x, indices))


def _compress(call: Call) -> Tensor:
    """It loses the rank of the result."""
    x, axis = call[0], call.attributes.get("axis")
    return op.Gather(op.Reshape(x, [-1]) if axis is None else x, op.Gather(op.NonZero(call[1]), 0), axis or 0)


def _expand(call: Call) -> Tensor | None:
    """It takes a free size of the operand for that of the result, though it may be a 1 that is stretched.

    It also moves arithmetic in front of the node, and an empty result then gains an element.
    """
    return Tensor(as_output(usual(call).value)) if open_axes(call.types[0]) else None


def _reshape(call: Call) -> Tensor | None:
    """Where it recognises all sizes but one, it puts -1 for that, which an empty operand cannot settle."""
    if len(open_axes(call.types[0])) < 2 or call[1].const is not None or is_positive(*call[0].dims):
        return None
    shape = [n if isinstance(n, int) else call[1][axis] + builder().zero for axis, n in enumerate(call.types[0].shape)]
    return usual(call.on(call[0], op.shape_tensor(shape)))


def _range(call: Call) -> Tensor | None:
    """A limit before the start counts as if it were as far after it."""
    if call.dtype.kind == "f":
        return None
    start, limit, step = call[0], call[1], call[2]
    return usual(call.on(start, op.Where(step > 0, op.Max(limit, start), op.Min(limit, start))))


def _pad(call: Call) -> Tensor | None:
    """It reads the value to fill with as it loads, which an infinite float64 is not there for."""
    x, fill = call[0], call.get(2)
    if fill is None or (fill.const is not None and not (x.dtype == np.float64 and np.isinf(fill.const))):
        return None
    return op.Where(op.Pad(op.full(x.shape, True), call[1], False), op.Pad(x, call[1], op.tensor(0, x.dtype)), fill)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"), _testing_indices),
    "Compress": _compress,
    "ConstantOfShape": _expand,
    "Expand": _expand,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
}
