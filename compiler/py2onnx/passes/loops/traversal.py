"""Applying a rule to every `Loop` or `If` of a graph, in place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, Region, TensorType, Value
from py2onnx.ir.loops import ENTERED, Carried, Loop
from py2onnx.ir.queries import made_by, nesting, operands, reads
from py2onnx.ops import Builder, Tensor
from py2onnx.ops.inserting import bare
from py2onnx.ops.sizes import given_positive, is_visible, number
from py2onnx.passes.simplify import Copier
from py2onnx.passes.simplify.knowledge import Conditions
from py2onnx.passes.simplify.loops import entry_test, no_rows

_DEEPEST = 24  # ONNX stores 31 levels, and the back end adds a few


def rewrite(graph: Graph, name: str, *rules: Callable[[Node], bool]) -> bool:
    """Offer each `name` node to the rules, inner nodes first, and tell whether any was taken.

    A rule that returns True has put what replaces the node into the current region, with the node's own output values.
    A node around one that was replaced waits for the next call, when its types are up to date again.
    """
    builder = Builder(graph.body)

    def offer(node: Node, region: Region) -> bool:
        for rule in rules:
            builder.region, builder.location = region, node.location
            checkpoint = builder.checkpoint()
            for output in node.outputs:
                output.region = None  # so that the sizes born there do not pass for known
            if rule(node):
                return True
            builder.rewind(checkpoint)
        return False

    def visit(region: Region) -> bool:
        changed = False
        nodes, region.nodes = region.nodes, []
        for node in nodes:
            inside = False
            for inner in node.regions:
                builder.region = inner
                _learn(node, inner)
                inside |= visit(inner)
            taken = node.op == name and not inside and offer(node, region)
            if not taken:
                region.add(node)
            changed |= taken or inside
        return changed

    with builder.active():
        return visit(graph.body)


def _learn(node: Node, region: Region) -> None:
    if node.op == "If":
        Conditions().learn(operands(node)[0], region is node.regions[0])
    elif (count := number(node.inputs[0])) is not None and (trip := number(region.parameters[0])) is not None:
        op.current().assume(given_positive(count) - 1 - trip)


def dependents(region: Region, sources: Iterable[Value]) -> set[Value]:
    """`sources`, and the values of `region` that follow from them or from chance."""
    found = set(sources)
    for node in region.nodes:
        if not found.isdisjoint(reads(node)) or op.is_random(node):
            found.update(node.outputs)
    return found


def one_trip(
    loop: Loop, number: Tensor, state: Sequence[Tensor | Value], known: Mapping[Value, bool] | None = None
) -> list[Value]:
    """Emit the trip `number` of `loop`, on which the conditions `known` are settled. Give its state and its rows."""
    copier, known = Copier(), known or {}
    for old, new in zip(loop.body.parameters, (number, *state), strict=True):
        copier.bind(old, bare(new))
    copier.values.update((old, op.tensor(truth).value) for old, truth in known.items())
    return copier.inline(loop.body, [x.node for x in known if x.node])[1:]


def copy_of(node: Node, marks: Mapping[str, object]) -> list[Value]:
    """Emit `node` once more, with further attributes, and give its outputs."""
    copier = Copier()
    copier.copy_all([replace(node, attributes={**node.attributes, **marks})])
    return [copier.read(output) for output in node.outputs]


def keeps_its_shape(slot: Carried) -> bool:
    type_ = slot.initial.type
    is_steady = isinstance(type_, TensorType) and type_ == slot.parameter.type and is_visible(type_.shape)
    return is_steady and not made_by(slot.initial, "Placeholder")


def may_not_end(nodes: Iterable[Node]) -> bool:
    """Whether there is a `while` among them, at any depth. An error must then keep later trips from starting."""
    return any(node.op == "Loop" and not Loop(node).is_counted for node in Region(nodes=list(nodes)).walk())


def has_room(node: Node) -> bool:
    """Whether `node` can be wrapped in a few more branches."""
    return op.current().region.depth + nesting(node) <= _DEEPEST


@contextmanager
def only_if_entered(loop: Loop) -> Iterator[None]:
    """Make the current region one that runs only if `loop` makes a trip, so that it may do that trip's work.

    The block must define the outputs that `loop` has inside it.
    """
    if loop.node.attributes.get(ENTERED):
        yield
        return
    builder, outputs = op.current(), loop.store().outputs
    test = entry_test(loop.count, loop.condition).value
    with builder.inside(Region(builder.region)) as skipped:
        skipped.results = [slot.initial for slot in loop.carried]
        skipped.results += [no_rows(scan.output.type.dtype, scan.output.type.shape[1:]) for scan in loop.scanned]
    with builder.inside(Region(builder.region)) as entered:
        for slot in loop.slots:
            slot.output = Value(slot.output.type, slot.output.name, sizes=slot.output.sizes)
        entered.results = list(loop.store().outputs)
        loop.node.attributes[ENTERED] = True
        Conditions().learn(test, True)
        yield
    builder.region.add(Node("If", [test], outputs, {}, [entered, skipped], loop.node.location))
