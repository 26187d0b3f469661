"""Which nodes can fail at run time. It needs no builder, and holds wherever the node is placed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from py2onnx.ir import Node, Size, Value, dims
from py2onnx.ops import bounds
from py2onnx.ops.core import Tensor
from py2onnx.ops.emission import product
from py2onnx.ops.indexing import index_range
from py2onnx.ops.traits import Trait, has


def may_raise(node: Node) -> type[BaseException] | None:
    """The exception that Python could raise at `node` (or inside its regions) for some input, or None."""
    if node.failure is not None:
        return node.failure.kind
    for region in node.regions:
        for inner in region.nodes:
            if (kind := may_raise(inner)) is not None:
                return kind
    inputs = [value for value in node.inputs if value is not None]
    if has(node, Trait.INDEXES) or (node.op == "SequenceInsert" and len(inputs) == 3):
        return None if node.op == "Gather" and _in_range(inputs[0], inputs[1], node.attributes["axis"]) else IndexError
    return None if node.regions or _sizes_fit(node, inputs) else ValueError


def _in_range(x: Value, indices: Value, axis: int) -> bool:
    size, extremes = _shape(x)[axis], index_range(Tensor(indices))
    return extremes is not None and _nonnegative([gap for i in extremes for gap in (size - 1 - i, size + i)])


def _shape(value: Value) -> tuple[Any, ...]:
    return value.type.shape


def _nonnegative(sizes: Sequence[Size] | None) -> bool:
    return sizes is not None and all(map(bounds.is_nonnegative, sizes))


def _broadcastable(*shapes: Sequence[Size]) -> bool:
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        widest = dims.broadcast(*sizes)
        if len(sizes) > 1 and (isinstance(widest, int) or widest not in sizes):
            return False
    return True


def _sizes_fit(node: Node, inputs: list[Value]) -> bool:
    shapes, attributes = [_shape(value) for value in inputs], node.attributes
    operand = inputs[-1].sizes if inputs else None
    match node.op:
        case _ if has(node, Trait.BROADCASTS):
            return _broadcastable(*shapes)
        case _ if has(node, Trait.SIZE_SENSITIVE):
            return all(isinstance(size, int) for shape in shapes for size in shape)
        case "MatMul":
            a, b = shapes
            return bool(a[-1] == b[max(len(b) - 2, 0)]) and _broadcastable(a[:-2], b[:-2])
        case "Gemm":
            aligned = shapes[0][0 if attributes["transA"] else 1] == shapes[1][1 if attributes["transB"] else 0]
            return bool(aligned) and _broadcastable(_shape(node.outputs[0]), *shapes[2:])
        case "Concat":
            axis = attributes["axis"]
            return len({shape[:axis] + shape[axis + 1 :] for shape in shapes}) == 1
        case "Reshape":
            certain = inputs[1].const is not None or _nonnegative(operand)
            return certain and product(shapes[0]) == product(_shape(node.outputs[0]))
        case "Expand":
            return _nonnegative(operand) and _broadcastable(shapes[0], operand or ())
        case "ConstantOfShape" | "Tile":
            return _nonnegative(operand)
        case "Pad":
            return attributes["mode"] == "constant" and _nonnegative(inputs[1].sizes)
        case "Squeeze":
            return operand is not None and all(shapes[0][axis] == 1 for axis in operand if isinstance(axis, int))
        case "Split":
            return _nonnegative(operand) and bool(sum(operand or ()) == shapes[0][attributes["axis"]])
        case "ArgMax" | "ArgMin":
            return _nonnegative([shapes[0][attributes["axis"]] - 1])
        case "TopK":
            return operand is not None and _nonnegative([operand[0], shapes[0][attributes["axis"]] - operand[0]])
        case "Range":
            return inputs[2].const is not None
        case "Slice":
            return len(inputs) < 5 or inputs[4].const is not None
        case "SplitToSequence":
            return len(inputs) == 1
        case "ConcatFromSequence" | "LSTM" | "GRU" | "RNN":
            return False
    return True
