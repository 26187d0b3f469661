"""It skips a node with an empty operand, and drops a reshape that keeps the rank, so shapes are tested apart."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, Rule, builder
from py2onnx.ir import Failure, Graph, Node, Region, Value
from py2onnx.ir.editing import copy_graph, with_sizes
from py2onnx.ir.liveness import computed_nodes
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import nested, operands
from py2onnx.ops import Builder, Tensor
from py2onnx.ops.fitting import MISMATCH, add_checks, tests_sizes

_MEASURED = "measured"  # an attribute of a Shape that a check reads
_AS_GIVEN = 2  # its value for the shape of an input


def with_shape_checks(graph: Graph) -> Graph:
    """A graph that fails wherever this one should. `graph` is left as it is."""
    copies: dict[Value, Value] = {}
    graph = copy_graph(graph, copies)
    own, computed = set(graph.body.walk()), computed_nodes(graph)
    with Builder(graph.body).active():
        add_checks(graph.body, set(filter(tests_sizes, computed)), lambda node: op.tensor(True))
        for node in filter(_may_miss_an_index, computed):
            node.failure = Failure(IndexError, "index is out of bounds")
        nodes, graph.body.nodes = graph.body.nodes, []
        for parameter in graph.body.parameters:
            _compare_with_its_type(parameter)
        graph.body.nodes += nodes
        for region in nested(graph.body):
            nodes, region.nodes = region.nodes, []
            for node in nodes:
                region.nodes.append(node)
                if node.op == "Loop":
                    _compare_rows(node, region)
    for node in graph.body.walk():
        if node.op == "Shape" and node not in own:
            node.attributes = {_MEASURED: 1, **node.attributes}
        node.inputs = [x and copies.get(x, x) for x in node.inputs]  # a size is read where it arose, in the original
    return graph


def _compare_with_its_type(x: Value) -> None:
    """It takes an empty array for any input that has a free size, whatever the fixed sizes are."""
    fixed = {axis: size for axis, size in enumerate(x.type.shape) if isinstance(size, int)}
    if 0 < len(fixed) < len(x.type.shape):
        op.current().location = None
        [given] = op.current().emit("Identity", [x], [with_sizes(x.type, [None] * len(x.type.shape))])
        shape = op.Shape(given)
        assert shape.value.node is not None
        shape.value.node.attributes = {_MEASURED: _AS_GIVEN}
        fits = op.Equal(op.Gather(shape, op.tensor(list(fixed))), op.tensor(list(fixed.values())))
        op.check(op.ReduceMin(fits, keepdims=0), ValueError, f"`{x.name}` does not have the shape of this input")


def _may_miss_an_index(node: Node) -> bool:
    """A library's own gathers count on the runtime to fail. A scalar index that is left unmarked has been proved."""
    if node.op != "Gather" or node.failure or op.may_raise(node) is None:
        return False
    return operands(node)[1].const is not None or operands(node)[1].type.rank > 0


def _shape(call: Call) -> Tensor | None:
    """It takes sizes that an operator needs to be equal for equal. So these are read from a copy with no elements."""
    if _MEASURED not in call.attributes:
        return None
    if call.attributes[_MEASURED] == _AS_GIVEN:  # any node in between would have the declared sizes
        return Call("Shape", call.inputs, call.types, {}).native()[0] + builder().zero
    x, zero = op.Unsqueeze(call[0], [0]), builder().zero
    repeats = op.shape_tensor([zero, *[zero + 1] * call[0].ndim])
    [empty] = Call("Tile", [x.value, repeats.value], [with_sizes(x.value.type, [None] * x.ndim)], {}).native()
    end = call.attributes.get("end")
    return op.Shape(empty, call.attributes.get("start", 0) + 1, end and end + 1)


def _compare_rows(node: Node, region: Region) -> None:
    """The rows that a loop stacks must have one shape."""
    loop, builder = Loop(node), op.current()
    builder.location = node.location
    for scan in [scan for scan in loop.scanned if scan.result.type.shape != scan.output.type.shape[1:]]:
        with builder.inside(loop.body):
            shape = op.Shape(scan.result)
        shapes = Tensor(loop.scan(shape.value, shape.dims))
        shapes.value.node, shapes.value.region = loop.store(), region
        with builder.inside(region):
            op.check(op.ReduceMin(op.Equal(shapes, shapes[:1]), keepdims=0), ValueError, MISMATCH)


RULES: dict[str, Rule] = {"Shape": _shape}
