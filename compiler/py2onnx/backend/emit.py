"""Writes a scheduled graph as an ONNX model. Protos are filled in place, so each weight is copied once."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper

from py2onnx.backend.schedule import Names
from py2onnx.errors import Call, CompileError
from py2onnx.ir import Graph, Node, OptionalType, Region, SequenceType, Size, Symbol, TensorType, Type, Value, dims

CALLS_KEY = "py2onnx.calls"  # metadata: the layer or function that each node comes from
MAX_DEPTH = 31  # protobuf cannot parse subgraphs nested deeper
_LOCAL_CONSTANT_SIZE = 64  # shape inference reads only a subgraph's own initializers


def emit(graph: Graph, metadata: Mapping[str, str], opset: int) -> onnx.ModelProto:
    model = onnx.ModelProto(producer_name="py2onnx")
    model.opset_import.add(domain="", version=opset)
    model.ir_version = helper.find_min_ir_version_for(list(model.opset_import))
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=value)
    emitter = _Emitter(graph, model.graph)
    emitter.write_main()
    if any(emitter.calls):
        model.metadata_props.add(key=CALLS_KEY, value=_call_record(emitter.calls))
    return model


def _call_record(calls: list[Call | None]) -> str:
    numbers: dict[Call | None, int] = {None: 0}
    rows: list[tuple[int, str, str]] = []

    def number(call: Call | None) -> int:
        if call is not None and call not in numbers:
            rows.append((number(call.caller), call.name, call.kind))
            numbers[call] = len(rows)
        return numbers[call]

    nodes = [number(call) for call in calls]
    return json.dumps({"calls": rows, "nodes": nodes}, separators=(",", ":"))


class _Scope:
    """One ONNX graph under construction."""

    def __init__(self, proto: onnx.GraphProto, depth: int) -> None:
        self.proto, self.depth = proto, depth
        self.stored: dict[Any, str] = {}


class _Emitter:
    def __init__(self, graph: Graph, proto: onnx.GraphProto) -> None:
        self._graph, self._main = graph, _Scope(proto, 0)
        self._names = Names([*(value.name for value in graph.body.parameters), *graph.output_names])
        self._values: dict[Value, str] = {value: value.name for value in graph.body.parameters}
        self._any_rank = _of_varying_rank(graph.body, set())
        self.calls: list[Call | None] = []  # one for each node written

    def write_main(self) -> None:
        body, proto = self._graph.body, self._main.proto
        proto.name = self._graph.name
        symbols = (dims.as_atom(size) for value in body.parameters for size in value.type.shape)
        labels: dict[Size | None, str] = {dims.of(s): s.name for s in symbols if isinstance(s, Symbol) and s.name}
        for value in body.parameters:
            _write_type(proto.input.add(name=value.name).type, value.type, labels)
            if value.weight is not None:
                _write_tensor(proto.initializer.add(name=value.name), value.weight)
        for value, name in zip(body.results, self._graph.output_names):
            if value.node is not None and value not in self._any_rank:
                self._values.setdefault(value, name)
        for node in body.nodes:
            self._write_node(node, self._main)
        for value, name in zip(body.results, self._graph.output_names):
            if self._values.get(value) != name:
                self._write_identity(self._read(value, self._main), name, self._main)
            _write_type(proto.output.add(name=name).type, value.type, labels, sizes=value not in self._any_rank)

    def _write_subgraph(self, node: Node, region: Region, scope: _Scope) -> None:
        proto = scope.proto
        if scope.depth > MAX_DEPTH:
            cause = f"branches and loops are nested more than {MAX_DEPTH} deep here, which ONNX cannot store"
            hint = "flatten the nesting: a table lookup or `np.where` can replace a long chain of branches"
            raise CompileError(cause, [node.location] if node.location else [], hint)
        parameters, results = list(region.parameters), list(region.results)
        if node.op == "Loop":
            parameters.insert(1, Value(TensorType(np.dtype(bool), ()), "go_on"))
        for value in parameters:
            self._declare(proto.input.add(name=self._define(value)), value, scope)
        for inner in region.nodes:
            self._write_node(inner, scope)
        listed: set[Value] = set()
        for value in results:  # the runtime wants each output to come from a node of its own
            name = self._read(value, scope)
            # A constant condition needs none. Nor would handing `go_on` straight back, but OpenVINO refuses that.
            is_free = node.op == "Loop" and not listed and value.const is not None
            if not is_free and (value.node is None or value.region is not region or value in listed):
                name = self._write_identity(name, self._names.unique(f"{name}_out"), scope)
            listed.add(value)
            self._declare(proto.output.add(name=name), value, scope)

    def _declare(self, info: onnx.ValueInfoProto, value: Value, scope: _Scope) -> None:
        too_deep = scope.depth == MAX_DEPTH and not isinstance(value.type, TensorType)
        _write_type(info.type, value.type, {}, rank=not too_deep and value not in self._any_rank)

    def _write_node(self, node: Node, scope: _Scope) -> None:
        inputs = ["" if value is None else self._read(value, scope) for value in node.inputs]
        proto = scope.proto.node.add(op_type=node.op, name=self._names.for_node(node), input=inputs)
        self.calls.append(node.location.call if node.location else None)
        if node.location is not None:
            proto.doc_string = str(node.location)
        for key, value in sorted(node.attributes.items()):
            if key != "any_rank":
                _write_attribute(proto.attribute.add(), key, value)
        for key, region in zip(("then_branch", "else_branch") if node.op == "If" else ("body",), node.regions):
            subgraph = proto.attribute.add(name=key, type=onnx.AttributeProto.GRAPH).g
            subgraph.name = self._names.unique(key)
            self._write_subgraph(node, region, _Scope(subgraph, scope.depth + 1))
        proto.output.extend(map(self._define, node.outputs))

    def _write_identity(self, source: str, name: str, scope: _Scope) -> str:
        self.calls.append(None)
        scope.proto.node.add(
            op_type="Identity", name=self._names.unique("Identity", "#"), input=[source], output=[name]
        )
        return name

    def _define(self, value: Value) -> str:
        if value not in self._values:
            self._values[value] = self._names.for_value(value)
        return self._values[value]

    def _read(self, value: Value, scope: _Scope) -> str:
        if value in self._values:
            return self._values[value]
        array = value.weight if value.const is None else value.const
        assert array is not None, f"{value} is read before it is defined"
        key: Any = id(array)
        if value.const is not None and array.size <= _LOCAL_CONSTANT_SIZE:
            key = (array.dtype.str, array.shape, array.tobytes())
        else:
            scope = self._main
        if key not in scope.stored:
            scope.stored[key] = self._names.for_value(value)
            _write_tensor(scope.proto.initializer.add(name=scope.stored[key]), array)
        return scope.stored[key]


def _of_varying_rank(region: Region, found: set[Value]) -> set[Value]:
    """`found`, with the values of `region` whose rank depends on which branch ran."""
    for node in region.nodes:
        for inner in node.regions:
            _of_varying_rank(inner, found)
        if node.op in ("Optional", "Cast") and not found.isdisjoint(node.inputs):
            found.update(node.outputs)
        for branch in node.regions if node.op == "If" else ():
            pairs = zip(node.outputs, branch.results)
            found.update(output for output, result in pairs if result.type.rank != output.type.rank or result in found)
    return found


def _write_tensor(proto: onnx.TensorProto, array: np.ndarray) -> None:
    proto.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    proto.dims.extend(array.shape)
    proto.raw_data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def _write_type(
    proto: onnx.TypeProto, type_: Type, labels: Mapping[Size | None, str], rank: bool = True, sizes: bool = True
) -> None:
    """The runtime trusts what is declared, so a size is either a constant, an input's own, or left open."""
    if isinstance(type_, OptionalType):
        proto, type_ = proto.optional_type.elem_type, type_.element
    if isinstance(type_, SequenceType):
        proto = proto.sequence_type.elem_type
    proto.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(type_.dtype)
    if rank:
        proto.tensor_type.shape.SetInParent()
        for size in type_.shape:
            dim = proto.tensor_type.shape.dim.add()
            if sizes and isinstance(size, int):
                dim.dim_value = size
            elif sizes and size in labels:
                dim.dim_param = labels[size]


def _write_attribute(proto: onnx.AttributeProto, key: str, value: Any) -> None:
    if isinstance(value, np.ndarray):
        proto.name, proto.type = key, onnx.AttributeProto.TENSOR
        _write_tensor(proto.t, value)
    elif isinstance(value, (TensorType, SequenceType)):
        proto.name, proto.type = key, onnx.AttributeProto.TYPE_PROTO
        _write_type(proto.tp, value, {})
    else:
        plain = helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value
        proto.CopyFrom(helper.make_attribute(key, plain))
