"""Copies the live part of a graph into one that ONNX Runtime runs correctly, and that holds only ONNX's operators."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.exposure import Exposure, find_exposures
from py2onnx.backend.lowering import LoweringBuilder
from py2onnx.backend.ordering import Ordering, Token, unanchored_nodes
from py2onnx.backend.targets import Target
from py2onnx.backend.targets.openvino.common import hidden_zero, zero_or_failure
from py2onnx.backend.targets.openvino.infinities import restore_infinities
from py2onnx.backend.targets.openvino.shapes import with_shape_checks
from py2onnx.backend.targets.sequences import require_tensors, without_sequences
from py2onnx.errors import CompileError, Location, Raised, Refusal
from py2onnx.ir import Failure, Graph, Node, Region, Type, Value
from py2onnx.ir.liveness import live_nodes
from py2onnx.ops import Tensor, Trait

CHECKS_OUTPUT = "checks"


@dataclass(frozen=True)
class Legalized:
    graph: Graph
    messages: dict[str, str]  # of the checks, by site
    warnings: list[tuple[str, Location | None]]


def legalize(graph: Graph, opset: int, target: Target) -> Legalized:
    if not target.has_sequences:
        require_tensors(graph, target.name)
    if not target.tests_shapes:
        graph = with_shape_checks(graph)
    if not target.has_sequences:
        graph = without_sequences(graph)
    result = Graph(Region(), list(graph.output_names), graph.name)
    builder = LoweringBuilder(result.body, opset, target)
    with builder.active():
        copier = _Copier(graph.body, builder)
        copier.copy_region(graph.body)
        if copier.ordering.token.serial:
            builder.location = None
            result.body.results.append(copier.ordering.output())
            result.output_names.append(CHECKS_OUTPUT)
    if not target.has_float64:
        restore_infinities(result, builder.zero)
    return Legalized(result, copier.ordering.messages, builder.warnings)


class _Copier:
    def __init__(self, body: Region, builder: LoweringBuilder) -> None:
        self.builder = builder
        self._exposures = find_exposures(body)
        self.ordering = Ordering(builder.target)
        self._live, self._unanchored = live_nodes(body), unanchored_nodes(body)
        self._copies: dict[Value, Value] = {}
        self._sizes = builder.sizes

    def copy_region(self, source: Region) -> None:
        """Fill the builder's region from `source`. Its own parameters come before any that are there already."""
        region = self.builder.region
        extra, region.parameters = region.parameters, []
        for old in source.parameters:
            self._copies[old] = region.add_parameter(Value(old.type, old.name, weight=old.weight, sizes=old.sizes))
            self._sizes.record(self._copies[old])
        region.parameters += extra
        if region.parent is None:
            is_hidden = self.builder.target.shields_regions and region.parameters
            self.builder.zero = hidden_zero(Tensor(region.parameters[0])) if is_hidden else op.tensor(0, np.int64)
            self.ordering.token = Token(self.builder.zero)
        region.results = self._copy_nodes(source)

    def _copy_nodes(self, source: Region) -> list[Value]:
        for node in source.nodes:
            if node in self._live:
                self._copy_node(node)
        return [self._copies.get(result, result) for result in source.results]

    def _copy_node(self, node: Node) -> None:
        self.builder.location = node.location
        inputs = [x and self._copies.get(x, x) for x in node.inputs]
        if node.op != "Loop" or node not in self._unanchored:  # a loop that carries the token waits for it anyway
            inputs = self.ordering.delayed(node, inputs)
        try:
            outputs = self._lower(node, inputs)
        except Raised as raised:
            cause = f"{type(raised.exception).__name__}: {raised.exception}"
            raise CompileError(cause, [node.location] if node.location else []) from None
        except Refusal as refusal:
            raise CompileError(refusal.cause, [node.location] if node.location else [], refusal.hint) from None
        self.ordering.record(inputs, outputs)
        for old, new in zip(node.outputs, outputs):
            self._copies[old] = new
            if new.region is self.builder.region and new.node is not None and node.op != "Placeholder":
                new.type, new.name, new.sizes = old.type, new.name or old.name, old.sizes or new.sizes
                self._sizes.record(new)
        if node in self._unanchored and outputs and not node.regions:
            self.ordering.anchor(outputs[0])

    def _lower(self, node: Node, inputs: list[Value | None]) -> list[Value]:
        # A rule may have given a constant. The runtime can fail to load a branch that it has to fold itself.
        is_settled = all(x is not None and x.const is not None for x in inputs)
        if node.op == "If" and is_settled and not node.attributes:
            return self._copy_nodes(node.regions[0 if inputs[0] and inputs[0].const else 1])
        if node.op == "If":
            return self._copy_if(node, inputs)
        if is_settled and op.has(node, Trait.ELEMENTWISE) and not node.failure and not node.outputs[0].type.rank:
            return op.rebuild(node, inputs)
        if node.op == "Loop":
            return self._copy_loop(node, inputs)
        if node.op == "Check":
            assert inputs[0] is not None
            if inputs[0].const is None or not inputs[0].const:
                self.ordering.check(node, inputs[0])
            return []
        self.builder.exposure = Exposure.NONE
        for output in node.outputs:
            self.builder.exposure |= self._exposures.get(output, Exposure.NONE)
        return self.builder.emit(node.op, inputs, [x.type for x in node.outputs], node.attributes, failure=node.failure)

    def _copy_if(self, node: Node, inputs: list[Value | None]) -> list[Value]:
        before, has_checks = self.ordering.token, node in self._unanchored
        branches = []
        for source in node.regions:
            with self.builder.inside(Region(self.builder.region)) as branch:
                self.copy_region(source)
                if not self.builder.target.has_any_rank:
                    branch.results = [self._in_rank(x, output.type) for x, output in zip(branch.results, node.outputs)]
                branch.results += [self.ordering.token.value.value] if has_checks else []
            branches.append(branch)
            self.ordering.token = before
        types = [x.type for x in node.outputs] + ([before.value.value.type] if has_checks else [])
        self.builder.location = node.location
        outputs = list(self.builder.emit("If", inputs, types, node.attributes, branches))
        if has_checks:
            self.ordering.advance(Tensor(outputs.pop()))
        return outputs

    def _in_rank(self, result: Value, type_: Type) -> Value:
        """`result`, or a failure if it has another rank than `type_`."""
        if result.type.rank == type_.rank:
            return result
        runtime = self.builder.target.name
        message = f"here the result has rank {result.type.rank}, and on {runtime} it must always have {type_.rank}"
        fill = zero_or_failure(self.builder.zero + 1, Failure(ValueError, message))
        return op.full([size if isinstance(size, int) else 1 for size in type_.shape], op.Cast(fill, type_.dtype)).value

    def _copy_loop(self, node: Node, inputs: list[Value | None]) -> list[Value]:
        before, has_checks, carried = self.ordering.token, node in self._unanchored, len(inputs) - 2
        types = [x.type for x in node.outputs]
        with self.builder.inside(Region(self.builder.region)) as body:
            token = Tensor(body.add_parameter(Value(before.value.value.type, "token"))) if has_checks else before.value
            self.ordering.token = Token(token)
            self.copy_region(node.regions[0])
        self.builder.location = node.location
        if has_checks:
            body.results.insert(1 + carried, self.ordering.token.value.value)
            types.insert(carried, token.value.type)
            inputs = [*inputs, before.value.value]
        if inputs[0] is not None and not node.attributes.get("entered"):  # OpenVINO takes -1 for "no limit"
            inputs = [op.Max(inputs[0], 0).value, *inputs[1:]]
        self.ordering.token, self.builder.location = before, node.location
        outputs = list(self.builder.emit("Loop", inputs, types, node.attributes, [body]))
        if has_checks:
            self.ordering.advance(Tensor(outputs.pop(carried)))
        return outputs
