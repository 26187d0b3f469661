"""The walk over the graph: every complex value gets two real ones, and keeps its symbolic sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.frontend.pairs import rules
from py2onnx.ir import Graph, Node, OptionalType, Region, SequenceType, TensorType, Type, Value, dims
from py2onnx.kernels.complex_pairs import Pair
from py2onnx.ops import Builder, Tensor
from py2onnx.ops.core import real_dtype
from py2onnx.ops.custom import NO_GRADIENT
from py2onnx.program import complex_data


def lower(graph: Graph) -> None:
    """Leave no complex value in `graph`."""
    with Builder(graph.body).active():
        _Lowering().whole(graph.body)


def _is_complex(value: Value | None) -> bool:
    return value is not None and value.type.dtype.kind == "c"


def _packed_type(kind: Type) -> Any:
    if isinstance(kind, OptionalType):
        return OptionalType(_packed_type(kind.element))
    if isinstance(kind, SequenceType):
        return SequenceType(real_dtype(kind.dtype), (*kind.shape, 2), kind.examples and (*kind.examples, None))
    return TensorType(real_dtype(kind.dtype), (*kind.shape, 2))


def _mapped(sequences: Sequence[Value], shape: Sequence[Any], convert: Callable[..., Tensor]) -> Value:
    """The sequence of `convert` of the items at each position."""

    def step(index: Tensor, made: Value) -> Any:
        return None, [op.SequenceInsert(made, convert(*(op.SequenceAt(each, index) for each in sequences)))], []

    empty = op.SequenceEmpty(sequences[0].type.dtype, shape)
    made: Value = op.loop(op.SequenceLength(sequences[0]), None, [empty], step)[0][0]
    return made


def _side_by_side(*parts: Tensor) -> Tensor:
    return op.Concat([op.Unsqueeze(part, [part.ndim]) for part in parts], -1)


class _Lowering:
    def __init__(self) -> None:
        self._parts: dict[Value, tuple[Value, Value]] = {}  # the real part may be the old value, with a new dtype

    def whole(self, body: Region) -> None:
        """A region that meets the outside, where a complex value is one tensor."""
        nodes, body.nodes = body.nodes, []
        with op.current().inside(body):
            for parameter in filter(_is_complex, body.parameters):
                self._unpack(parameter)
            self._nodes(nodes)
            body.results = [self._packed(value) for value in body.results]

    def _unpack(self, packed: Value) -> None:
        kind, packed.type = packed.type, _packed_type(packed.type)
        if packed.weight is not None:
            packed.weight = complex_data.packed(packed.weight)

        def part(index: int) -> Value:
            if isinstance(kind, SequenceType):
                return _mapped([packed], kind.shape, lambda item: op.Gather(item, index, -1))
            return op.Gather(packed, index, -1).value

        self._parts[packed] = part(0), part(1)

    def _packed(self, value: Value) -> Value:
        if (parts := self._find(value)) is None:
            return value
        if isinstance(parts[0].type, SequenceType):
            return _mapped(parts, (*parts[0].type.shape, 2), _side_by_side)
        return _side_by_side(*map(Tensor, parts)).value

    def _find(self, value: Value | None) -> tuple[Value, Value] | None:
        if value is not None and value not in self._parts and _is_complex(value):
            self._parts[value] = _stored(value, np.real, "real"), _stored(value, np.imag, "imag")
        return None if value is None else self._parts.get(value)

    def _read(self, values: Iterable[Any]) -> list[Any]:
        """`values`, with both parts in the place of each complex one."""
        return [part for value in values for part in self._find(value) or [value]]

    def _split(self, value: Value) -> list[Value]:
        """Make a complex `value` its own real part, which keeps it the origin of its symbols."""
        if not _is_complex(value):
            return [value]
        if isinstance(value.type, OptionalType):  # an output
            value.type = _packed_type(value.type)
            return [value]
        value.type = replace(value.type, dtype=real_dtype(value.type.dtype))
        imag = Value(value.type, value.name and f"{value.name}.imag", value.node, value.region)
        self._parts[value] = value, imag
        return [value, imag]

    def _nodes(self, nodes: Iterable[Node]) -> None:
        builder = op.current()
        for node in nodes:
            builder.location = node.location
            if node.op == "CustomGradient" and isinstance(backward := node.attributes["backward"].region, Region):
                self.whole(backward)
            if node.op == "Optional" or node.attributes.get("any_rank"):
                self._output(node)
            elif node.regions:
                self._control_flow(node)
            elif not any(map(self._find, node.inputs)) and not any(map(_is_complex, node.outputs)):
                builder.region.add(node)
            elif node.op in rules.MEASURING:
                node.inputs = self._read(node.inputs)[:1]
                builder.region.add(node)
            elif rules.is_partwise(node):
                self._partwise(node)
            else:
                self._computed(node)

    def _inner(self, region: Region, results: Callable[[list[Value]], list[Value]]) -> None:
        region.parameters = [part for value in region.parameters for part in self._split(value)]
        nodes, region.nodes = region.nodes, []
        with op.current().inside(region):
            self._nodes(nodes)
            region.results = results(region.results)

    def _control_flow(self, node: Node) -> None:
        node.inputs = self._read(node.inputs)
        for region in node.regions:
            self._inner(region, self._read)
        node.outputs = [part for value in node.outputs for part in self._split(value)]
        op.current().region.add(node)

    def _output(self, node: Node) -> None:
        """A node that only ever gives the graph's outputs, and so takes and gives packed values."""
        node.inputs = [value and self._packed(value) for value in node.inputs]
        for region in node.regions:
            self._inner(region, lambda results: [self._packed(value) for value in results])
        for value in filter(_is_complex, node.outputs):
            value.type = _packed_type(value.type)
            if "type" in node.attributes:
                node.attributes["type"] = value.type.element
        op.current().region.add(node)

    def _partwise(self, node: Node) -> None:
        inputs = [self._find(value) or (value, value) for value in node.inputs]
        outputs = [self._split(value) for value in node.outputs]
        for part in (0, 1):
            operands, results = [pair[part] for pair in inputs], [pair[part] for pair in outputs]
            attributes = rules.part_attributes(node, part)
            op.current().region.add(replace(node, inputs=operands, outputs=results, attributes=attributes))

    def _computed(self, node: Node) -> None:
        if node.op not in rules.RULES:
            what = "ordering" if node.op in rules.ORDERING else f"this operation ({node.op})"
            cause = f"{what} is not supported on complex numbers"
            raise Refusal(cause, "apply it to `.real`, `.imag` or `abs()`", (node.location,) if node.location else ())
        region, [old] = op.current().region, node.outputs
        operands = [
            Pair(*map(Tensor, parts)) if (parts := self._find(value)) else Tensor(value)
            for value in filter(None, node.inputs)
        ]
        result = rules.RULES[node.op](node, *operands)
        if isinstance(result, Pair) and not _gives_symbols(old) and NO_GRADIENT not in node.attributes:
            self._parts[old] = result.re.value, result.im.value  # so that later rules can see a part that is zero
            return
        marks = {key: value for key, value in node.attributes.items() if key == NO_GRADIENT}
        for new, place in zip(result if isinstance(result, Pair) else [result], self._split(old), strict=True):
            region.add(Node("Identity", [new.value], [place], dict(marks), location=node.location))


def _stored(value: Value, take: Callable[[np.ndarray], np.ndarray], suffix: str) -> Value:
    """One part of a constant or a weight."""
    name = value.name and f"{value.name}.{suffix}"
    if value.const is not None:
        return op.current().constant(take(value.const).copy(), name)
    assert value.weight is not None
    part = take(value.weight).copy()
    return Value(TensorType(part.dtype, part.shape), name, weight=part)


def _gives_symbols(value: Value) -> bool:
    symbols = (symbol for size in value.type.shape for symbol in dims.symbols(size))
    return any(symbol.origin is not None and symbol.origin[0] is value for symbol in symbols)
