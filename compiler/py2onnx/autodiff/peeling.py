"""Loops whose state takes its lasting shape only on the first trip, as in `h = h + x` where `h` might be one row.

The values of such a loop could not be stacked, and sequences take time in the square of the trips. With the first trip
in front of the loop, the passes can prove that no shape changes in the others.
"""

from __future__ import annotations

from collections.abc import Sequence

from py2onnx import ops as op
from py2onnx.autodiff.activity import active_values
from py2onnx.autodiff.sizes import Sizes
from py2onnx.ir import Graph, Node, Region, Size, Symbol, TensorType, Value, dims
from py2onnx.ir.editing import Renaming, copy_nodes
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import nested
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import emitting

_DEEPEST = 20  # the new `If` must not take a loop past the nesting that ONNX can store


def peel_first_trips(graph: Graph, output: Value, inputs: Sequence[Value]) -> bool:
    """Tell whether any loop was peeled. If so, run the passes before anything else."""
    sizes, active = Sizes(graph.body), active_values(graph.body, inputs, output)
    changed: list[Region] = []
    for region in reversed(nested(graph.body)):
        for node in [node for node in region.nodes if node.op == "Loop" and region.depth < _DEEPEST]:
            loop = Loop(node)
            if _settles(loop, sizes, active) and set(nested(loop.body)).isdisjoint(changed):
                position = region.nodes.index(node)
                del region.nodes[position]
                with emitting(region, node.location, position):
                    _peel(loop, sizes)
                changed.append(region)
    return bool(changed)


def _settles(loop: Loop, sizes: Sizes, active: set[Value]) -> bool:
    """Whether some size of the state that has a gradient is the same after each trip."""
    initial: dict[Symbol, Size] = {}
    update: dict[Symbol, Size] = {}
    wanted = []
    for slot in loop.carried:
        for first, size, after in zip(slot.initial.type.shape, slot.parameter.type.shape, slot.result.type.shape):
            symbol = dims.as_atom(size)
            if isinstance(symbol, Symbol) and sizes.born_in[symbol] is loop.body and None not in (first, after):
                initial[symbol], update[symbol] = first, after  # type: ignore[assignment]
                wanted += [symbol] if slot.parameter in active else []
    once = {symbol: dims.substitute(size, initial.get) for symbol, size in update.items()}
    twice = {symbol: dims.substitute(size, once.get) for symbol, size in update.items()}
    return any(initial[s] != once[s] == twice[s] and sizes.is_fixed([once[s]], loop.body) for s in wanted)


def _peel(loop: Loop, sizes: Sizes) -> None:
    builder, inside = op.current(), set(nested(loop.body))
    entered = op.And(True if loop.count is None else op.Greater(loop.count, 0), loop.condition or True)
    arms = [Region(builder.region), Region(builder.region)]
    starts = [slot.initial for slot in loop.carried]

    def trip(number: Tensor, carried: Sequence[Value], renaming: Renaming) -> list[Value]:
        copies = dict(zip(loop.body.parameters, [number.value, *carried]))
        return copy_nodes(loop.body, builder.region, copies, renaming)

    def own_symbols() -> Renaming:
        return Renaming(lambda symbol: sizes.born_in.get(symbol) in inside)

    with builder.inside(arms[0]):
        go_on, *results = trip(op.tensor(0), starts, own_symbols())
        state, rows = results[: len(starts)], [Tensor(row) for row in results[len(starts) :]]
        count = loop.count and op.Sub(loop.count, 1).value
        with builder.inside(Region(builder.region)) as body:
            renaming = own_symbols()
            number = body.add_parameter(Value(loop.trip.type, loop.trip.name, sizes=(dims.fresh("trip"),)))
            carried = [body.add_parameter(renaming.copy(parameter)) for parameter in loop.body.parameters[1:]]
            body.results = trip(op.Add(number, 1), carried, renaming)
        finals = [Value(sizes.seen_from_outside(parameter.type, loop.body)) for parameter in loop.body.parameters[1:]]
        stacks = [Value(TensorType(row.dtype, tuple(dims.fresh() for _ in range(row.ndim + 1)))) for row in rows]
        builder.add(Node("Loop", [count, go_on, *state], finals + stacks, {}, [body], loop.node.location))
        arms[0].results = finals + [_with_first_row(Tensor(stack), row) for stack, row in zip(stacks, rows)]
    with builder.inside(arms[1]):
        empty = [TensorType(scan.output.type.dtype, (0, *Tensor(scan.output).dims[1:])) for scan in loop.scanned]
        arms[1].results = starts + [sizes.filler(type_, loop.body) for type_ in empty]
    builder.add(Node("If", [entered.value], loop.node.outputs, {}, arms, loop.node.location))


def _with_first_row(stack: Tensor, row: Tensor) -> Value:
    rest = op.Reshape(stack, [stack.size_of(0), *row.shape])  # after no trips a stack may not know its rows' shape
    return op.Concat([row[None], rest]).value
