"""What can be proved of the mask that freezes a row: that it holds only 0 and 1, and that a row never restarts."""

from __future__ import annotations

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Value
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import operands
from py2onnx.ops.sizes import number, progression

_MOVING = frozenset("Cast Gather Slice Transpose Reshape Unsqueeze Squeeze Expand Tile".split())
_DEPTH = 12


def is_binary(value: Value, depth: int = _DEPTH) -> bool:
    if value.type.dtype.kind == "b" or (value.const is not None and bool(np.isin(value.const, (0, 1)).all())):
        return True
    node = value.node
    if node is None or not depth:
        return False
    if node.op == "ConstantOfShape":
        return node.attributes["value"][0] in (0, 1)
    parts = {"Where": slice(1, 3), "Mul": slice(2), "Concat": slice(None)}.get(node.op, slice(node.op in _MOVING))
    return bool(operands(node)[parts]) and all(is_binary(x, depth - 1) for x in operands(node)[parts])


class Trend:
    """Whether a value never falls (1), never rises (-1) or stays the same (0) from trip to trip; None if not known."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop

    def __call__(self, value: Value, axis: int | None = None, depth: int = _DEPTH) -> int | None:
        """With an `axis`, the same of an invariant along that axis."""
        if axis is None and (line := progression(number(value), self._loop.trip)):
            return int(np.sign(line[1]))
        if value.region is not self._loop.body if axis is None else axis < 0 or value.type.shape[axis] == 1:
            return 0
        if value.const is not None and axis is not None:
            steps = np.diff(value.const.astype(np.float64), axis=axis)
            return 1 if (steps >= 0).all() else -1 if (steps <= 0).all() else None
        node = value.node
        if node is None or node.regions or not depth:
            return None
        inputs = operands(node)

        def of(x: Value) -> int | None:
            return self(x, None if axis is None else axis - (value.type.rank - x.type.rank), depth - 1)

        match node.op:
            case "Cast" if (
                np.can_cast(inputs[0].type.dtype, value.type.dtype, "same_kind") and value.type.dtype.itemsize >= 4
            ):
                return of(inputs[0])
            case "Not":
                return _times(of(inputs[0]), -1)
            case "Less" | "LessOrEqual" | "Greater" | "GreaterOrEqual":
                left, right = map(of, inputs)
                gap = None if left is None or right is None or left * right > 0 else int(np.sign(left - right))
                return _times(gap, 1 if node.op.startswith("Greater") else -1)
            case "Range" if axis is not None and inputs[2].const is not None:
                return int(np.sign(inputs[2].const))
            case "Transpose" | "Unsqueeze" | "Squeeze" | "Reshape" if axis is None and all(
                of(x) == 0 for x in inputs[1:]
            ):
                return of(inputs[0])
            case "Transpose" if axis is not None:
                return self(inputs[0], node.attributes["perm"][axis], depth - 1)
            case "Unsqueeze" | "Reshape" if (
                axis is not None and (source := _same_axis(value, inputs[0], axis)) is not None
            ):
                return self(inputs[0], source, depth - 1)
            case "Gather" if axis is None and inputs[0].region is not self._loop.body:
                if progression(number(inputs[1]), self._loop.trip) in ((0, 1), (1, 1)):
                    return self(inputs[0], node.attributes["axis"], depth - 1)
        return (
            0 if axis is None and node.inputs and not op.is_random(node) and all(of(x) == 0 for x in inputs) else None
        )


def _times(trend: int | None, sign: int) -> int | None:
    return None if trend is None else trend * sign


def _same_axis(value: Value, source: Value, axis: int) -> int | None:
    """The axis of `source` that became `axis`, where only axes of size 1 came or went."""
    ours, theirs = ([(at, size) for at, size in enumerate(x.type.shape) if size != 1] for x in (value, source))
    same = [size for _, size in ours] == [size for _, size in theirs]
    return dict(zip((at for at, _ in ours), (at for at, _ in theirs))).get(axis) if same else None
