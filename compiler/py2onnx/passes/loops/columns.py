"""`x[:, j] = column` is a write between two transpositions. Where no loop could shed them, it is made directly."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Graph, Node
from py2onnx.ir.editing import replace_node
from py2onnx.ir.queries import made_by, nested, operands
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import before


def write_columns_directly(graph: Graph) -> bool:
    """Transpose(ScatterND(Transpose(x), [j], column)) -> ScatterElements(x, j, column)"""
    changed = False
    for region in nested(graph.body)[1:]:
        for back in [node for node in region.nodes if node.op == "Transpose"]:
            write = made_by(back.inputs[0], "ScatterND")
            turned = made_by(write.inputs[0], "Transpose") if write else None
            if write and turned and turned.outputs[0].region is region and _is_to_a_column(write, turned, back):
                with before(write, region):
                    replace_node(write, op.Transpose(_scattered(write, turned), turned.attributes["perm"]).value)
                changed = True
    return changed


def _is_to_a_column(write: Node, turned: Node, back: Node) -> bool:
    (axis, *others), undone = turned.attributes["perm"], back.attributes["perm"]
    is_undone = [[axis, *others][k] for k in undone] == sorted(undone) and others == sorted(others)
    return is_undone and write.attributes["reduction"] == "none" and operands(write)[1].type.shape == (1,)


def _scattered(write: Node, turned: Node) -> Tensor:
    x, axis, (_, index, column) = Tensor(operands(turned)[0]), turned.attributes["perm"][0], operands(write)
    # The index is looked up, so that it is tested even if the column is empty.
    place = op.GatherElements(op.arange(x.size_of(axis)), index, 0, write.failure)
    places = op.Expand(place, [1 if k == axis else size for k, size in enumerate(x.shape)])
    return op.ScatterElements(x, places, op.Unsqueeze(column, [axis]), axis)
