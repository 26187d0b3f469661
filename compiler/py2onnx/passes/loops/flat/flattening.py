"""The rules that give a loop a flat form, with the loop itself as the fallback."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Dim, Graph, Node, Size, Value, dims
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import contains, made_by, nested, operands, readers
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import bare, define
from py2onnx.ops.sizes import is_visible, number
from py2onnx.passes.loops.chunking import is_long, keeps_nothing, split_into_chunks
from py2onnx.passes.loops.flat.attempt import LAST_RESORT, Attempt, UnsuitableError, expect
from py2onnx.passes.loops.flat.keyed import by_key
from py2onnx.passes.loops.flat.lookahead import look_ahead, reads_scattered_cells, skips_on_what_it_wrote
from py2onnx.passes.loops.flat.resuming import fill_dicts_first
from py2onnx.passes.loops.flat.searching import search_nodes
from py2onnx.passes.loops.flat.trips import Trips
from py2onnx.passes.loops.joining import joined_lists
from py2onnx.passes.loops.traversal import copy_of, has_room, rewrite

_WRITES = frozenset({"ScatterND", "SequenceInsert"})

Form = Callable[[Loop], list[Value]]  # emits what gives a loop's outputs, or raises `UnsuitableError`


def flatten_loops(graph: Graph) -> bool:
    """Loop(f(x[a[t] : b[t]])) -> f(the slices, end to end); Loop(y[i[t]] += w[t]) -> ScatterND(y, i, w, add)"""
    flat = partial(_all_at_once, joined=joined_lists(graph))

    def rule(node: Node) -> bool:
        if node.attributes.get(PLAIN) is True and reads_scattered_cells(Loop(node)):  # another pass's guess was wrong
            return _replace(node, look_ahead, even_if_plain=True)
        return _replace(node, flat, look_ahead)

    return rewrite(graph, "Loop", rule)


def flatten_nests(graph: Graph) -> bool:
    """The same for a loop around one whose count comes from the data, before the inner one is rewritten alone."""

    def rule(node: Node) -> bool:
        if skips_on_what_it_wrote(Loop(node)):
            return _replace(node, look_ahead)
        return _has_a_ragged_loop(Loop(node)) and _replace(node, partial(_all_at_once, joined={}))

    return rewrite(graph, "Loop", rule)


def flatten_writes(graph: Graph) -> bool:
    """The same for an innermost loop that writes or searches, before vectorising makes its failures change places."""
    flat = partial(_all_at_once, joined=joined_lists(graph))

    def rule(node: Node) -> bool:
        if any(inner.op == "Loop" for inner in node.regions[0].walk()):
            return False
        return _replace(node, flat, _by_key) if contains(node, _WRITES) or _searches(node) else _replace(node, _by_key)

    return rewrite(graph, "Loop", rule, fill_dicts_first)


def _searches(node: Node) -> bool:
    """Whether a loop searches a long list that it does not change."""
    tests = [x for x in node.regions[0].walk() if x.op == "Equal" and x.outputs[0].type.rank == 1]
    tests = [x for x in tests if any(y.type.rank and op.current().region.sees(y) for y in operands(x))]
    uses = readers(node.regions[0]) if tests else {}
    return any(search_nodes(test, uses) for test in tests)


def _has_a_ragged_loop(loop: Loop) -> bool:
    regions = set(nested(loop.body))
    for count in (node.inputs[0] for node in loop.body.walk() if node.op == "Loop"):
        if count is not None and count.region in regions:
            origins = [symbol.origin[0] for symbol in dims.symbols(number(count)) if symbol.origin]
            if number(count) is None or any(x.region in regions and x.node is not None for x in origins):
                return True
            if any(x.region in regions for x in origins) and _has_a_varying_divisor(number(count)):
                return True
    return False


def _has_a_varying_divisor(count: Size | None) -> bool:
    """As that of `range(i, n, i)` has."""
    atoms = [atom for monomial in count.terms for atom, _ in monomial] if isinstance(count, Dim) else []
    derived = [atom for atom in atoms if isinstance(atom, dims.Derived)]
    if any(isinstance(x.operands, tuple) and isinstance(x.operands[1], Dim) for x in derived):
        return True
    return any(_has_a_varying_divisor(operand) for atom in derived for operand in atom.operands)


def _replace(node: Node, *forms: Form, even_if_plain: bool = False) -> bool:
    """Put the first of `forms` that suits it in the place of a loop."""
    loop, builder = Loop(node), op.current()
    if not loop.is_counted or (node.attributes.get(PLAIN) and not even_if_plain) or not has_room(node):
        return False
    is_even = all(is_visible(x.type.shape) for inner in loop.body.walk() for x in inner.outputs)
    if is_even and not contains(node, _WRITES) and not _has_a_ragged_loop(loop) and not _searches(node):
        return False
    if any(made_by(slot.initial, "Placeholder") for slot in loop.carried):
        return False
    for form in forms:
        checkpoint, builder.location = builder.checkpoint(), node.location
        try:
            results = form(loop)
        except (UnsuitableError, Raised, Refusal):
            builder.rewind(checkpoint)
            continue
        builder.location = node.location
        if form is not look_ahead and keeps_nothing(loop) and is_long(loop):
            builder.rewind(checkpoint)
            return split_into_chunks(loop)
        for output, value in zip(node.outputs, results):
            define(output, value)
        return True
    return False


def _all_at_once(loop: Loop, joined: dict[Value, int]) -> list[Value]:
    assert loop.count is not None
    count = Tensor(loop.count)
    attempt = Attempt.on(loop, count)
    attempt.require(count > 0)
    attempt.settle()
    trips = Trips.through(loop, op.arange(count), {slot: slot.initial for slot in loop.carried}, attempt)
    results = []
    for slot in loop.carried:
        if (sink := trips.body.sinks.get(slot.parameter)) is None:
            results.append(op.Gather(trips.stacks[slot.result], -1).value)
        elif sink.pieces:
            expect(not sink.updates)
            results.append(sink.appended(joined.get(slot.output)))
        else:
            results.append(sink.scattered(attempt))
    return _or_trip_by_trip(loop, attempt, results + [trips.even(scan.result).value for scan in loop.scanned])


def _by_key(loop: Loop) -> list[Value]:
    assert loop.count is not None
    attempt = Attempt.on(loop, Tensor(loop.count))
    return _or_trip_by_trip(loop, attempt, by_key(loop, attempt))


def _or_trip_by_trip(loop: Loop, attempt: Attempt, results: list[Value]) -> list[Value]:
    node = loop.node
    op.current().location = node.location
    done, results = attempt.finish(results)
    return list(map(bare, op.cond(done, lambda: results, lambda: copy_of(node, {PLAIN: LAST_RESORT}))))
