"""The runtime adds float32 from left to right, so its error grows with the length. NumPy adds in pairs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, constant_ints, follows_transpose, in_float64, is_in_a_loop, is_positive
from py2onnx.ops import Tensor

_SHORT = 4096  # terms, whose sum is good to five digits
_SHORT_IN_A_LAYER = 1 << 18  # these kernels keep several partial sums, and a branch would cost them their fusions


def add_accurately(call: Call, if_short: Callable[[], Tensor]) -> Tensor | None:
    """`call` with a wider accumulator, if it may add up so many float32 that the runtime's would drift."""
    summed = _summed_axes(call)
    if summed is None:
        return None
    x, (axes, limit) = call[0], summed
    if is_positive(limit + 1 - math.prod(x.dims[axis] for axis in axes)):
        return None
    if call.name in ("ReduceSum", "ReduceMean") and (staged := _in_two_stages(call, axes)) is not None:
        return staged
    if limit == _SHORT and is_in_a_loop():
        return in_float64(call)  # tensors are small there, and two casts cost less than a test and a branch
    count = op.tensor(math.prod(x.size_of(axis) for axis in axes))
    result: Tensor = op.cond(count > limit, lambda: in_float64(call), if_short)
    return result


def _summed_axes(call: Call) -> tuple[Sequence[int], int] | None:
    """The axes that `call` adds over, and how many terms it can take."""
    if not call.types or call.types[0].dtype != np.float32 or call.failure:
        return None
    match call.name:
        case "ReduceSum" | "ReduceMean" | "ReduceLogSumExp":
            axes = constant_ints(call[1])
            return None if _numpy_adds_in_order(call[0], axes) else (axes, _SHORT)
        case "MatMul" if call[0].ndim == call[1].ndim == 1:
            return [0], _SHORT
        case "Einsum" if call.types[0].rank <= 1:  # the others are matrix products, which NumPy adds no better
            left, output = call.attributes["equation"].split("->")
            return [axis for axis, letter in enumerate(left.split(",")[0]) if letter not in output], _SHORT
        case "LayerNormalization" if not is_positive(_SHORT_IN_A_LAYER - math.prod(call[1].dims)):
            return range(call.attributes["axis"], call[0].ndim), _SHORT_IN_A_LAYER
        case "GlobalAveragePool":
            return range(2, call[0].ndim), _SHORT_IN_A_LAYER
        case "Softmax" | "LogSoftmax" if call[0].ndim <= 2:  # attention's scores have more axes
            return [call.attributes["axis"]], _SHORT_IN_A_LAYER
    return None


def _numpy_adds_in_order(x: Tensor, axes: Sequence[int]) -> bool:
    """It adds in pairs only along the axis that is contiguous in memory."""
    has_columns = any(is_positive(size - 1) for size in x.dims[max(axes) + 1 :])
    return has_columns and not follows_transpose(x.value)


def _in_two_stages(call: Call, axes: Sequence[int]) -> Tensor | None:
    """Trailing axes of a constant size, as short rows of short blocks. That needs no copy."""
    x, kept = call[0], call[0].ndim - len(axes)
    count = math.prod(x.dims[kept:])
    if axes[0] != kept or not isinstance(count, int):
        return None
    block = next((size for size in range(1024, 15, -1) if count % size == 0), None)
    if block is None:
        return None
    reduce = getattr(op, call.name)
    blocks = reduce(op.Reshape(x, [*x.shape[:kept], count // block, block]), [-1], 0)
    total: Tensor = reduce(blocks, [-1], 0)
    return op.Unsqueeze(total, axes) if call.attributes["keepdims"] else total
