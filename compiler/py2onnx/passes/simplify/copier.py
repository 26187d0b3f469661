"""Copying nodes into the current region, and keeping what their old types knew."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Dim, Node, OptionalType, Region, Size, Symbol, TensorType, Type, Value, dims
from py2onnx.ir.queries import is_small
from py2onnx.ops.builder import claim_symbols
from py2onnx.ops.inserting import bare, placeholder
from py2onnx.ops.sizes import compute, may_wrap, number, symbol_of
from py2onnx.passes.simplify import branches, loops, rules
from py2onnx.passes.simplify.knowledge import Conditions, Scoped
from py2onnx.passes.simplify.structure import deep_key

_INTEGER = TensorType(np.dtype(np.int64), ())
_INEQUALITIES = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual"})


class Copier:
    """Values and symbols that it has not copied stand for themselves, so it can copy a part of a graph too."""

    def __init__(self, algebra: bool = True, for_gradient: bool = True) -> None:
        self.builder = op.current()
        self.rules = rules.table(algebra, for_gradient)
        self.for_gradient = for_gradient
        self.values: dict[Value, Value] = {}
        self.symbols: Scoped[Symbol, Size] = Scoped()
        self.conditions = Conditions()
        self.unsettled = False
        self._seen: Scoped[Hashable, Node] = Scoped()  # the old If and Loop nodes that have been copied
        self._numbers: Scoped[Size, Value] = Scoped()  # the first scalar to have each symbolic value

    def read(self, value: Value) -> Value:
        if value.const is not None and value not in self.values:  # equal constants become one value
            self.values[value] = self.builder.constant(value.const, value.name) if is_small(value) else value
        return self.conditions.resolve(self.values.get(value, value))

    def inline(self, region: Region, skip: Iterable[Node] = ()) -> list[Value]:
        """Copy the nodes of `region`, and return its results."""
        skipped = set(skip)
        self.copy_all([node for node in region.nodes if node not in skipped])
        return [self.read(result) for result in region.results]

    def copy_all(self, nodes: Sequence[Node], trust_types: bool = True) -> None:
        """`trust_types` is False for nodes that move out of the branch in which their types were inferred."""
        for position, node in enumerate(nodes):
            try:
                self._copy(node, trust_types)
            except Raised as raised:  # it has become certain that the run ends here
                failure = node.failure
                op.fail(*((failure.kind, failure.message) if failure else _describe(raised.exception)))
                for output in (output for rest in nodes[position:] for output in rest.outputs):
                    self.values[output] = placeholder(output.type)
                return

    def _copy(self, node: Node, trust_types: bool) -> None:
        self.builder.location = node.location
        if node.regions:
            return self._copy_control_flow(node)
        inputs = [value and self.read(value) for value in node.inputs]
        start = len(self.builder.region.nodes)
        outputs = self._build(node, inputs)
        added = self.builder.region.nodes[start:]
        for old, new in zip(node.outputs, outputs, strict=True):
            if node.op != "Placeholder":
                if new.node in added:
                    new.name = new.name or old.name
                    if trust_types:
                        self._refine(new, old)
                self.bind(old, new)
            self.values[old] = self._numbered(new)

    def _copy_control_flow(self, node: Node) -> None:
        key = None if op.is_random(node) else deep_key(node)
        if key is not None and (earlier := self._seen.get(key)) is not None:
            for output, same in zip(node.outputs, earlier.outputs):
                self.bind(output, self.values[same])
            self.unsettled = True
            return
        (branches.copy_if if node.op == "If" else loops.copy_loop)(self, node)
        self._seen.set(key, node)

    def _build(self, node: Node, inputs: list[Value | None]) -> Sequence[Value]:
        if node.op == "Placeholder":
            return [placeholder(node.outputs[0].type)]
        if node.op == "SequenceEmpty":
            return [op.SequenceEmpty(node.outputs[0].type.dtype, self.translate_all(node.outputs[0].type.shape))]
        if node.op in _INEQUALITIES and all(x and x.type == _INTEGER for x in inputs):
            for value in filter(None, inputs):
                op.as_size(value)  # so that what follows from the comparison can be told
        for rule in self.rules.get(node.op, ()):
            if (result := rule(node, *inputs)) is not None:
                return [bare(x) for x in (result if isinstance(result, list) else [result])]
        outputs = op.rebuild(node, inputs)
        if node.op == "Check" and inputs[0] is not None:
            self.conditions.learn(inputs[0], True)
        return outputs

    def translate(self, size: Size | None) -> Size | None:
        """An old size in the new graph's symbols, if the current region knows them."""
        if not isinstance(size, Dim):
            return size
        symbol = symbol_of(size)
        new = dims.substitute(size, self.symbols.get) if symbol is None else self.symbols.get(symbol)
        new = size if new is None else new
        return new if self.builder.sees_size(new) else None

    def translate_all(self, sizes: Iterable[Size | None]) -> list[Size | None]:
        return [self.translate(size) for size in sizes]

    def bind(self, old: Value, new: Value) -> None:
        """Let `new` stand for `old`, and its sizes for the symbols that were born there."""
        self.values[old] = new
        if old.type.rank != new.type.rank:
            return
        if (symbol := symbol_of(number(old))) and new.sizes is None and self.translate(number(old)) is None:
            op.as_size(new)
        for before, after in (*zip(old.type.shape, new.type.shape), (number(old), number(new))):
            if after is not None and (symbol := symbol_of(before)) and self.translate(before) is None:
                self.symbols.set(symbol, after)

    def define(self, old: Value, type_: Type) -> Value:
        """A new parameter or output of a region, in place of `old`. It is not in any region yet."""
        value = Value(type_, old.name)
        if type_ == _INTEGER:
            size = number(old)
            value.sizes = (dims.fresh(old.name, nonnegative=size is not None and dims.is_nonnegative(size)),)
        return value

    def known_number(self, old: Value) -> Value | None:
        """`old`, computed from what the current region knows, if it is an integer that follows from that."""
        size = self.translate(number(old))
        return None if size is None or may_wrap(size) else compute(size).value

    def _refine(self, new: Value, old: Value) -> None:
        def best(inferred: Size | None, recorded: Size | None) -> Any:
            if isinstance(inferred, int) or inferred is recorded or (earlier := self.translate(recorded)) is None:
                return inferred
            unrelated = inferred is None or any(_is_born_at(symbol, new) for symbol in dims.symbols(inferred))
            return earlier if unrelated or dims.complexity(earlier) < dims.complexity(inferred or 0) else inferred

        if isinstance(new.type, OptionalType) or new.type.rank != old.type.rank:
            return
        shape = tuple(map(best, new.type.shape, old.type.shape))
        if shape != new.type.shape:
            new.type = replace(new.type, shape=shape)
        if old.sizes is not None and new.sizes is None:
            sizes = self.translate_all(old.sizes)
            if None not in sizes:
                new.sizes = tuple(size for size in sizes if size is not None)
            elif symbol := symbol_of(number(old)):
                new.sizes = (dims.fresh(symbol.name, symbol.example, symbol.nonnegative),)
                claim_symbols(new)

    def _numbered(self, value: Value) -> Value:
        """The earliest value that is known to be the same integer as `value`."""
        size = number(value)
        if size is None or value.const is not None:
            return value
        if isinstance(size, int):
            return op.tensor(size).value
        if (earlier := self._numbers.get(size)) is not None:
            return earlier
        if (symbol := symbol_of(size)) and self.builder.sees_size(size) and symbol.origin:
            if isinstance(symbol.origin[0].type, TensorType):
                value = compute(size).value
        self._numbers.set(size, value)
        return value


def _is_born_at(symbol: Symbol, value: Value) -> bool:
    return symbol.origin is None or symbol.origin[0].node is value.node


def _describe(exception: BaseException) -> tuple[type[BaseException], str]:
    return type(exception), str(exception)
