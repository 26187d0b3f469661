"""The nodes of a scheduled graph as an older opset writes them. ONNX's own schemas say whether it can."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import onnx

from py2onnx import ops as op
from py2onnx.backend.opsets import DEFAULT_OPSET, OPSETS
from py2onnx.errors import CompileError
from py2onnx.ir import Graph, Node, OptionalType, Region, SequenceType, Type, Value
from py2onnx.ir.queries import nested
from py2onnx.ops.inserting import emitting

_OPTIONALS = 16  # the first opset whose `If` and `Identity` take an optional
_SEQUENCE_IDENTITY = 14
_OLD_GRID_MODES = {"linear": "bilinear", "cubic": "bicubic"}  # before opset 20
_NEW_MODES = {"half_pixel_symmetric": 19}


def respell(graph: Graph, opset: int) -> None:
    """Change `graph` in place, or refuse at the line that needs the highest opset."""
    if opset >= DEFAULT_OPSET:
        return
    lacking = []
    for node in graph.body.walk():
        if (older := _spelled(node, opset)) is None:
            lacking.append((next(n for n in OPSETS if n > opset and _spelled(node, n)), node))
        else:
            node.inputs, node.attributes = older.inputs, older.attributes
    if lacking:
        needed, node = max(lacking, key=lambda pair: (pair[0], pair[1].location is not None))
        what = "a result that may be None" if _has_optionals(node) else f"the operator {node.op}, as it is used here,"
        raise CompileError(
            f"{what} has no form in opset {opset}",
            [node.location] if node.location else [],
            f"the lowest that can express this program is opset {needed}",
        )
    if opset < _SEQUENCE_IDENTITY:
        for region in nested(graph.body):
            _copy_returned_sequences(region)


def _spelled(node: Node, opset: int) -> Node | None:
    if opset >= DEFAULT_OPSET:
        return node
    if not onnx.defs.has(node.op, opset) or (opset < _OPTIONALS and _has_optionals(node)):
        return None
    if node.regions:
        return node
    schema, inputs, attributes = onnx.defs.get_schema(node.op, opset), list(node.inputs), dict(node.attributes)
    if node.op.startswith("Reduce") and "axes" in schema.attributes and len(inputs) == 2:
        attributes["axes"] = _constant(inputs.pop()).tolist()
    if node.op == "GridSample" and opset < 20:
        attributes["mode"] = _OLD_GRID_MODES.get(attributes["mode"], attributes["mode"])
    for name in attributes.keys() - schema.attributes.keys():
        if not _is_default(node.op, name, attributes.pop(name)):
            return None
    if any(isinstance(mode, str) and _NEW_MODES.get(mode, 0) > opset for mode in attributes.values()):
        return None
    formals = [*schema.inputs, *list(schema.inputs[-1:]) * len(inputs)]
    fits = all(value is None or _type_name(value.type) in formal.types for value, formal in zip(inputs, formals))
    return replace(node, inputs=inputs, attributes=attributes) if fits and len(inputs) <= schema.max_input else None


def _constant(value: Value | None) -> np.ndarray:
    assert value is not None and value.const is not None
    return value.const


def _has_optionals(node: Node) -> bool:
    return any(isinstance(output.type, OptionalType) for output in node.outputs)


def _is_default(operator: str, name: str, value: object) -> bool:
    if name == "dilations":
        return bool(np.all(np.equal(np.asarray(value), 1)))
    default = onnx.defs.get_schema(operator, DEFAULT_OPSET).attributes[name].default_value
    wanted = value.encode() if isinstance(value, str) else value
    return bool(default.type) and bool(onnx.helper.get_attribute_value(default) == wanted)


def _type_name(type_: Type) -> str:
    if isinstance(type_, OptionalType):
        return f"optional({_type_name(type_.element)})"
    tensor = f"tensor({onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(type_.dtype)).lower()})"
    return f"seq({tensor})" if isinstance(type_, SequenceType) else tensor


def _copy_returned_sequences(region: Region) -> None:
    """Each result must come from a node of its own, and `Identity` takes no sequence: add an item, and remove it."""
    for index, value in enumerate(region.results):
        is_own = value.node is not None and value.region is region and value not in region.results[:index]
        if isinstance(value.type, SequenceType) and not is_own:
            item = np.zeros([n if isinstance(n, int) else 0 for n in value.type.shape], value.type.dtype)
            with emitting(region, None):
                [longer] = op.current().emit("SequenceInsert", [value, op.tensor(item).value], [value.type])
                region.results[index] = op.SequenceErase(longer)
