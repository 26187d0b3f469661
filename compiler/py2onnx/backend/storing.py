"""Smaller files: a constant that follows from other stored data is computed, which a runtime does once, as it loads."""

from __future__ import annotations

import functools
from collections import defaultdict

import numpy as np

from py2onnx.ir import Graph, Node, Region, TensorType, Value
from py2onnx.ir.editing import replace_reads
from py2onnx.ir.queries import values_read

_WORTH_A_NODE = 256  # elements
# The first operand that is a parameter. Runtimes want those stored, and know what an empty one means.
_PARAMETERS_FROM = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Resize": 1, "Squeeze": 1, "Tile": 1, "Pad": 1}


def store_compactly(graph: Graph) -> None:
    """float64 constant -> Cast(float32 constant), where that is exact; the transpose of a constant -> Transpose"""
    large = [x for x in values_read(graph.body) if x.const is not None and x.const.size > _WORTH_A_NODE]
    store = _Store()
    replacements = {value: store.add(value) for value in large}
    replace_reads(graph.body, replacements)
    graph.body.nodes[:0] = store.nodes
    for node in store.nodes:
        node.outputs[0].node, node.outputs[0].region = node, graph.body


def compute_empty_constants(region: Region) -> None:
    """empty constant -> ConstantOfShape, since OpenVINO reads one that is stored as a scalar"""
    nodes, region.nodes = region.nodes, []

    @functools.cache
    def computed(value: Value) -> Value:
        if (data := value.const if value.weight is None else value.weight) is None or data.size or value.region:
            return value
        shape = Value(TensorType(np.dtype(np.int64), (data.ndim,)), const=np.array(data.shape, np.int64))
        region.add(Node("ConstantOfShape", [shape], [Value(value.type)], {"value": np.zeros(1, data.dtype)}))
        return region.nodes[-1].outputs[0]

    for node in nodes:
        count = 1 if node.op.startswith("Reduce") else _PARAMETERS_FROM.get(node.op, len(node.inputs))
        node.inputs[:count] = [x and computed(x) for x in node.inputs[:count]]
        region.nodes.append(node)
        for inner in node.regions:
            compute_empty_constants(inner)
    region.results = list(map(computed, region.results))


class _Store:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._kept: dict[tuple[object, ...], list[Value]] = defaultdict(list)  # by dtype, shape and first element

    def add(self, value: Value) -> Value:
        array = np.asarray(value.const)
        if (narrow := _as_float32(array)) is not None:
            source = self.add(Value(TensorType(narrow.dtype, narrow.shape), value.name, const=narrow))
            return self._computed(value, "Cast", source, to=array.dtype)
        for earlier in self._kept[_key(array)]:
            if _same_bits(array, np.asarray(earlier.const)):
                return earlier
        for earlier in self._kept[_key(array.T)] if array.ndim == 2 else ():
            if _same_bits(array.T, np.asarray(earlier.const)):
                return self._computed(value, "Transpose", earlier, perm=[1, 0])
        self._kept[_key(array)].append(value)
        return value

    def _computed(self, value: Value, operator: str, source: Value, **attributes: object) -> Value:
        self.nodes.append(Node(operator, [source], [Value(value.type)], attributes))
        return self.nodes[-1].outputs[0]


def _key(array: np.ndarray) -> tuple[object, ...]:
    return array.dtype, array.shape, array.flat[0].tobytes()


def _as_float32(array: np.ndarray) -> np.ndarray | None:
    if array.dtype != np.float64:
        return None
    with np.errstate(all="ignore"):
        narrow = array.astype(np.float32)
    return narrow if _same_bits(narrow.astype(np.float64), array) else None


def _same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    return np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))
