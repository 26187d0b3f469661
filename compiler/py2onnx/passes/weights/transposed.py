"""Products with a transposed weight. The runtime packs a weight for its kernel only if it is read directly."""

from __future__ import annotations

from collections import Counter

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, TensorType, Value
from py2onnx.ir.editing import replace_node
from py2onnx.ir.queries import operands, readers
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import before


def read_weights_directly(graph: Graph) -> bool:
    """Transpose(W) -> W stored the other way round; or, where W is also read as it is, MatMul(x, Wt) -> Gemm"""
    changed, uses = False, readers(graph.body)
    holders = Counter(id(value.weight if value.const is None else value.const) for value in uses)
    for weight, found in uses.items():
        if weight.weight is None or weight.region is not None or weight.type.rank != 2:
            continue
        transposes = [node for node in found if isinstance(node, Node) and node.op == "Transpose"]
        if len(transposes) == len(found) and holders[id(weight.weight)] == 1:
            array = weight.weight.T
            stored = Value(TensorType(array.dtype, array.shape), weight.name, weight=array)
            for node in transposes:
                replace_node(node, stored)
            changed = True
            continue
        for node in transposes:
            for reader in uses.get(node.outputs[0], ()):
                if isinstance(reader, Node) and reader.op == "MatMul" and reader.inputs[1] is node.outputs[0]:
                    changed |= _as_gemm(reader, Tensor(weight))
    return changed


def _as_gemm(product: Node, weight: Tensor) -> bool:
    x, region = Tensor(operands(product)[0]), product.outputs[0].region
    rows, width = weight.value.type.shape
    if x.dtype.kind != "f" or x.value.type.shape[-1] != width or not width or region is None:
        return False
    with op.Builder(region).active(), before(product, region):
        flat = op.Gemm(op.Reshape(x, [-1, width]), weight, transB=1)  # type: ignore[list-item]
        result = op.Reshape(flat, [*x.shape[:-1], rows])  # type: ignore[list-item]
    replace_node(product, result.value)
    return True
