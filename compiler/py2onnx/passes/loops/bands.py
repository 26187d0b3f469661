"""A loop that keeps to a band of an array's rows, as the inner loops of a tiled product do, carries only that."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Size, Value
from py2onnx.ir.editing import replace_node
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import made_by, operands, readers
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import before, define
from py2onnx.ops.sizes import compute, is_visible, may_wrap, number
from py2onnx.passes.loops.traversal import keeps_its_shape

_Rows = tuple[Size, Size]  # as a slice has them, not yet clamped


def carry_one_band(node: Node) -> bool:
    """Loop(x[a:b, j:k] = f(x[a:b])) -> x[a:b] = Loop(band[:, j:k] = f(band))"""
    loop = Loop(node)
    for slot in loop.carried:
        write = made_by(slot.result, "ScatterND")
        if write is None or write.inputs[0] is not slot.parameter or not keeps_its_shape(slot):
            continue
        whole, uses = Tensor(slot.initial), readers(loop.body)
        rows, cuts = rows_written(write, whole), [x for x in uses[slot.parameter] if x is not write]
        if rows is None or uses[slot.result] != [loop.body] or any(_rows_cut(cut) != rows for cut in cuts):
            continue
        start, stop = map(compute, rows)
        band = loop.carry(whole[start:stop].value, slot.parameter.name)
        band.result = operands(write)[2]
        for cut in cuts:
            assert isinstance(cut, Node) and cut.outputs[0].region is not None
            with before(cut, cut.outputs[0].region):
                replace_node(cut, _within(band.parameter, cut))
        loop.drop(slot)
        op.current().add(loop.store())
        places = op.Unsqueeze(op.arange(whole.size_of(0))[start:stop], [1])
        define(slot.output, op.ScatterND(whole, places, band.output))
        return True
    return False


def rows_written(write: Node, whole: Tensor) -> _Rows | None:
    """`x[a:b] = new` is a write at `arange(len(x))[a:b, None]`."""
    column = made_by(write.inputs[1], "Unsqueeze")
    cut = made_by(column.inputs[0], "Slice") if column else None
    numbers = made_by(cut.inputs[0], "Range") if cut else None
    if not cut or not numbers or list(map(number, numbers.inputs)) != [0, whole.dims[0], 1]:
        return None
    is_plain = write.attributes["reduction"] == "none" and not write.failure
    return _rows_cut(cut) if is_plain and operands(write)[2].type.shape[1:] == whole.dims[1:] else None


def _rows_cut(cut: Node | Region) -> _Rows | None:
    """Those that a slice takes, if no trip changes them."""
    if not isinstance(cut, Node) or cut.op != "Slice" or len(cut.inputs) > 4:
        return None
    starts, stops, axes = (x.sizes for x in operands(cut)[1:])
    if not starts or not stops or not axes or axes[0] != 0:
        return None
    rows = starts[0], stops[0]
    return rows if is_visible(rows) and not any(map(may_wrap, rows)) else None


def _within(band: Value, cut: Node) -> Value:
    _, starts, stops, axes = operands(cut)
    others = (axes.sizes or ())[1:]
    return op.Slice(band, Tensor(starts)[1:], Tensor(stops)[1:], others).value if others else band
