"""A long loop over scalars needs no memory in Python. So it is vectorised one bounded chunk of trips at a time."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Dim, Graph, Node, Region, Symbol, TensorType, Value, dims
from py2onnx.passes.editing import ENTERED, FITS, PLAIN, Loop, before, define, operands, readers, replace_node
from py2onnx.passes.sizes import is_visible, number, symbol_of

_CHUNK = "chunk"  # an attribute of the Loop over the trips of one chunk
_TRIPS = 1 << 14


def is_long(loop: Loop) -> bool:
    """Whether it may make more trips than a chunk has, and than any array that it reads has rows."""
    if loop.node.attributes.get(_CHUNK) or loop.node.attributes.get(FITS):
        return False
    count = number(loop.count)
    if (isinstance(count, int) and count <= _TRIPS) or (isinstance(count, Dim) and _is_a_length(count)):
        return False
    return not any(_reads_a_row(node, loop) for node in loop.body.nodes)


def _is_a_length(count: Dim) -> bool:
    linear = all(sum(power for _, power in monomial) <= 1 and factor <= 16 for monomial, factor in count.terms.items())
    small = count.terms.get(frozenset(), 0) <= _TRIPS
    return linear and small and all(s.origin is not None and s.origin[1] is not None for s in dims.symbols(count))


def _reads_a_row(node: Node, loop: Loop) -> bool:
    if node.op not in ("Gather", "SequenceAt") or operands(node)[0].region is loop.body:
        return False
    index, trip = number(node.inputs[1]), symbol_of(number(loop.trip))
    if not isinstance(index, Dim) or not isinstance(trip, Symbol) or frozenset({(trip, 1)}) not in index.terms:
        return False
    return trip not in dims.symbols(index - dims.of(trip) * index.terms[frozenset({(trip, 1)})])


def keeps_nothing(loop: Loop) -> bool:
    """Whether its results take the same memory however many trips it makes."""
    types = [slot.parameter.type for slot in loop.carried]
    return not loop.scanned and all(isinstance(t, TensorType) and is_visible(t.shape) for t in types)


def split_into_chunks(loop: Loop) -> bool:
    """Make a counted loop that keeps nothing into a plain loop over chunks, around one that is short."""
    assert loop.count is not None
    builder, node, trip = op.current(), loop.node, loop.trip
    count = op.Max(loop.count, 0)
    chunks = op.floor_divide(count - 1, _TRIPS) + 1
    outer = Region(builder.region)
    chunk = outer.add_parameter(_like(trip))
    inputs, outputs = [chunks.value, None, *(slot.initial for slot in loop.carried)], list(node.outputs)
    with builder.inside(outer):
        first = op.Mul(chunk, _TRIPS)
        loop.count, loop.trip = op.Min(count - first, _TRIPS).value, _like(trip)
        for slot in loop.carried:
            slot.initial, slot.output = outer.add_parameter(_like(slot.parameter)), _like(slot.parameter)
        node.attributes = {**node.attributes, _CHUNK: True, ENTERED: True}
        outer.add(loop.store())
        outer.results = [op.tensor(True).value, *node.outputs]
    with before(None, loop.body):
        define(trip, op.Add(first, loop.trip))
    builder.add(Node("Loop", inputs, outputs, {PLAIN: True}, [outer], node.location))
    return True


def _like(value: Value) -> Value:
    size = number(value)
    sizes = None if size is None else (dims.fresh(nonnegative=dims.is_nonnegative(size)),)
    return Value(value.type, value.name, sizes=sizes)


def sum_as_it_goes(graph: Graph) -> bool:
    """`sum(term(k) for k in range(n))` carries its total, where the loop is long and would stack the terms."""
    uses, changed = readers(graph.body), False

    def sums(value: Value) -> list[Node] | None:
        """The sums of `value`, or of it in another dtype, if nothing else reads it."""
        found = []
        for reader in uses[value]:
            if not isinstance(reader, Node) or reader.op not in ("ReduceSum", "Cast"):
                return None
            inner = sums(reader.outputs[0]) if reader.op == "Cast" and value.node is node else [reader]
            if inner is None or any(x.op != "ReduceSum" or x.outputs[0].type.rank or x.failure for x in inner):
                return None
            found += inner
        return found

    for node in [node for node in graph.body.walk() if node.op == "Loop"]:
        loop = Loop(node)
        totals = [sums(scan.output) if not scan.result.type.rank else None for scan in loop.scanned]
        if not totals or not all(totals) or not is_long(loop):
            continue
        with op.Builder(loop.body).active() as builder:
            builder.location = node.location
            for scan, reductions in zip(loop.scanned, totals):
                for reduction in reductions or ():
                    dtype = reduction.outputs[0].type.dtype
                    slot = loop.carry(op.tensor(0, dtype).value, "total")
                    slot.result = op.Add(slot.parameter, op.Cast(scan.result, dtype)).value
                    slot.output.node, slot.output.region = node, scan.output.region
                    replace_node(reduction, slot.output)
        loop.store()
        changed = True
    return changed
