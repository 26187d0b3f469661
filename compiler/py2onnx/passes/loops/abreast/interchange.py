"""Which loops run their trips abreast, and for which sizes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from math import prod
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Node, Region, Size, TensorType, Value
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import contains, nested, reads
from py2onnx.ops import Tensor, Trait
from py2onnx.ops.inserting import bare, define, move_axis
from py2onnx.ops.sizes import compute, given_positive, is_visible, number
from py2onnx.passes.integers.guards import is_overflow_check
from py2onnx.passes.loops.abreast.lanes import Lanes, varying_values
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.speculation import trip_count
from py2onnx.passes.loops.traversal import copy_of, dependents, has_room, may_not_end

_ONE_BY_ONE = "one by one"  # an attribute of the Loop that runs where lanes do not pay
_FEWEST_LANES = 4
_STEPS_PER_LANE = 128  # past that, it is quicker to vectorise each inner loop alone
_WIDEST = 4096  # elements that one lane computes with; wider trips already outweigh their nodes
_MOST_ELEMENTS = 1 << 22  # of a value for all lanes, unless the loop's own arrays are about as large
_GROWTH = 4  # how much larger than those arrays a value may be
_LONGEST_BODY = 600  # nodes


def run_trips_abreast(node: Node) -> bool:
    """Loop(scan Loop(h = f(h, x[i, t]))) -> Loop(h = f(h, x[:, t]))"""
    loop = Loop(node)
    if node.attributes.get(PLAIN) or node.attributes.get(_ONE_BY_ONE) or not has_room(node):
        return False
    early = _through_the_last_loop(loop)
    if not early or sum(1 for _ in loop.body.walk()) > _LONGEST_BODY:
        return False
    varying = varying_values(loop)
    try:
        insist(not _may_hang(loop, early))
        count = compute(given_positive(trip_count(loop)))
        pays = _pays(loop, early, varying, count)
        insist(pays.const is None or pays.const)
        abreast = partial(_abreast, loop, early, count, varying)
        values = op.cond(pays, abreast, lambda: copy_of(node, {_ONE_BY_ONE: True}))
    except (Unsuitable, Raised, Refusal):
        return False
    for output, value in zip(node.outputs, values):
        define(output, value)
    return True


def _through_the_last_loop(loop: Loop) -> list[Node]:
    """The nodes that need no state, up to the last of them that holds a loop."""
    stateful, early = dependents(loop.body, loop.body.parameters[1:]), []
    for node in loop.body.nodes:
        if stateful.isdisjoint(reads(node)) and not op.is_random(node):
            early.append(node)
        elif contains(node, {"Check"}):  # what follows may rely on it
            break
    while early and not contains(early[-1], {"Loop"}):
        early.pop()
    return early


def _may_hang(loop: Loop, early: list[Node]) -> bool:
    """Whether an error might spare Python a later trip, on which a `while` would never end."""
    endless = [node for node in early if may_not_end([node])]
    if not endless:
        return False
    first = endless[0]
    is_simple = first.op == "Loop" and not may_not_end(first.regions[0].nodes)  # its own errors come in step
    later = loop.body.nodes[loop.body.nodes.index(first) + is_simple :]
    others = [node for node in loop.body.nodes if node not in early or node in later]
    failing = (node for node in Region(nodes=others).walk() if node.failure)
    return any(not (node.op == "Check" and is_overflow_check(node)) for node in failing)


def _pays(loop: Loop, early: list[Node], varying: set[Value], count: Tensor) -> Tensor:
    inside, regions = list(Region(nodes=early).walk()), set(nested(loop.body))
    values = [x for node in inside for x in node.outputs if x in varying and isinstance(x.type, TensorType)]
    given = [x for x in dict.fromkeys(reads(loop.node)) if x.region not in regions and isinstance(x.type, TensorType)]
    # A size that an inner loop changes is taken for the largest of the others.
    longest = op.Max(1, *_visible(size for x in (*values, *given) for size in x.type.shape))

    def volume(xs: Iterable[Value]) -> Tensor:
        shapes = dict.fromkeys(x.type.shape for x in xs)
        sizes = ([compute(n) if is_visible([n]) else longest for n in shape if n is not None] for shape in shapes)
        return op.Max(1, *(op.tensor(prod(each)) for each in sizes))

    worked_on = [x for node in inside if not node.regions and not op.has(node, Trait.MOVES) for x in reads(node)]
    room = op.Max(_MOST_ELEMENTS, volume(given) * _GROWTH)
    steps = op.Max(0, *_visible(number(node.inputs[0]) for node in inside if node.op == "Loop"))
    fits = op.And(count <= op.Div(room, volume(values)), volume(x for x in worked_on if x in varying) <= _WIDEST)
    return op.And(fits, op.And(count >= _FEWEST_LANES, op.Div(steps, _STEPS_PER_LANE) < count))


def _visible(sizes: Iterable[Size | None]) -> list[Tensor]:
    return [compute(size) for size in dict.fromkeys(sizes) if size is not None and is_visible([size])]


def _abreast(loop: Loop, early: list[Node], count: Tensor, varying: set[Value]) -> list[Value]:
    """The early nodes for all trips, and then a loop of the others, which picks from their stacks."""
    lanes = Lanes(loop, count, varying)
    lanes.run(early)
    # An index is computed again, since picking it would hide what is known of it.
    late = [x for x in loop.body.nodes if x not in early or (not x.regions and any(y.sizes for y in x.outputs))]
    wanted = {x for node in late for x in reads(node)}.union(loop.body.results)
    taken = [x for node in early if node not in late for x in node.outputs if x in wanted]
    stacks = {x: move_axis(lanes.stacks[x], x.type.rank, 0) for x in taken if x in lanes.varying}

    def trip(position: Tensor, *state: Tensor | Value) -> Any:
        copier = lanes.copier
        for old, new in zip(loop.body.parameters, (position, *state)):
            copier.bind(old, bare(new))
        for x, stack in stacks.items():
            copier.bind(x, op.Gather(stack, position).value)
        copier.copy_all(late)
        results = [copier.read(slot.result) for slot in loop.slots]
        return None, results[: len(state)], results[len(state) :]

    op.current().location = loop.node.location
    state, rows = op.loop(lanes.count, None, [slot.initial for slot in loop.carried], trip)
    op.current().region.nodes[-1].attributes.update({**loop.node.attributes, _ONE_BY_ONE: True})
    return [*map(bare, state), *map(bare, rows)]
