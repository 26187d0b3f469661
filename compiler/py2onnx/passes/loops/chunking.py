"""A long loop over scalars needs no memory in Python. So it is vectorised one bounded chunk of trips at a time."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Dim, Graph, Node, Region, Symbol, TensorType, Value, dims
from py2onnx.ir.editing import replace_node, with_sizes
from py2onnx.ir.loops import ENTERED, FITS, PLAIN, Loop
from py2onnx.ir.queries import operands, readers
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import before, define
from py2onnx.ops.sizes import is_visible, number, symbol_of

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
    chunks = op.Div(op.Max(count - 1, 0), _TRIPS) + op.Min(count, 1)
    outer = Region(builder.region)
    chunk = outer.add_parameter(fresh_like(trip))
    inputs, outputs = [chunks.value, None, *(slot.initial for slot in loop.carried)], list(node.outputs)
    with builder.inside(outer):
        first = op.Mul(chunk, _TRIPS)
        loop.count, loop.trip = op.Min(count - first, _TRIPS).value, fresh_like(trip)
        for slot in loop.carried:
            slot.initial, slot.output = outer.add_parameter(fresh_like(slot.parameter)), fresh_like(slot.parameter)
        node.attributes = {**node.attributes, _CHUNK: True, ENTERED: True}
        outer.add(loop.store())
        outer.results = [op.tensor(True).value, *node.outputs]
    with before(None, loop.body):
        define(trip, op.Add(first, loop.trip))
    builder.add(Node("Loop", inputs, outputs, {PLAIN: True}, [outer], node.location))
    return True


def fresh_like(value: Value) -> Value:
    """Another value of its kind. It shares only the sizes that the current region knows."""
    size, shape = number(value), [size if is_visible([size]) else None for size in value.type.shape]
    sizes = None if size is None else (dims.fresh(nonnegative=dims.is_nonnegative(size)),)
    return Value(with_sizes(value.type, shape), value.name, sizes=sizes)


def sum_as_it_goes(graph: Graph) -> bool:
    """ReduceSum(Loop(scan term)) -> Loop(total += term)

    `sum(term(k) for k in range(n))` carries its total, where the loop is long and would stack the terms.
    """
    uses, changed = readers(graph.body), False

    for node in [node for node in graph.body.walk() if node.op == "Loop"]:
        loop = Loop(node)
        rows = {scan.output: scan.result for scan in loop.scanned}
        sums = _sums(rows, uses)
        if not sums or not is_long(loop):
            continue
        with op.Builder(loop.body).active() as builder:
            builder.location = node.location
            for reduction, steps in sums.items():
                term = Tensor(rows[operands([*steps, reduction][0])[0]])
                for step in steps:
                    is_cast = step.op == "Cast"
                    term = term.astype(step.attributes["to"]) if is_cast else op.Where(rows[operands(step)[1]], term, 0)
                slot = loop.carry(op.tensor(0, term.dtype).value, "total")
                slot.result = op.Add(slot.parameter, term).value
                slot.output.node, slot.output.region = node, node.outputs[0].region
                replace_node(reduction, slot.output)
        loop.store()
        changed = True
    return changed


def _sums(rows: dict[Value, Value], uses: dict[Value, list[Node | Region]]) -> dict[Node, list[Node]] | None:
    """The sums of the stacks of scalars, each with the casts and selections on its way; None for any other use."""
    found = {}
    pending: list[tuple[Value, list[Node]]] = [(stack, []) for stack in rows]
    while pending:
        value, steps = pending.pop()
        for reader in uses[value]:
            if not isinstance(reader, Node) or reader.failure or value.type.rank != 1:
                return None
            selects = reader.op == "Compress" and not steps and all(x in rows for x in reader.inputs)
            if reader.op == "ReduceSum" and not reader.outputs[0].type.rank:
                found[reader] = steps
            elif reader.op != "Cast" and not selects:
                return None
            elif reader.inputs[0] is value:
                pending.append((reader.outputs[0], [*steps, reader]))
    return found
