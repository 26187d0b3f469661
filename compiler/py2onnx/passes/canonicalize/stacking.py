"""A sequence whose items all have one shape becomes a tensor with a row for each.

Sequences that flow into each other form a *web*, which is lowered whole or not at all. What reads one gets a
`SplitToSequence` of the tensor, which `simplify` removes wherever the reader has a tensor form.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, Region, SequenceType, Size, Symbol, TensorType, Value, dims
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Builder
from py2onnx.ops.inserting import define, move_axis
from py2onnx.ops.sizes import is_visible, number, symbol_of
from py2onnx.passes.simplify.loops import no_rows

Shape = tuple[Size, ...]
_TRIPS_TO_SETTLE = 3


@dataclass
class _Web:
    values: list[Value] = field(default_factory=list)
    is_carried: bool = False
    is_returned: bool = False


def stack_sequences(graph: Graph) -> bool:
    """A sequence of equal shapes -> SplitToSequence(a tensor of its rows)"""
    with Builder(graph.body).active():
        survey = _Survey(graph.body)
        lowered = {value: shape for web in survey.webs() if (shape := survey.item_shape(web)) for value in web.values}
        for value, shape in lowered.items():
            known = [size if is_visible([size], value.region) else dims.fresh() for size in shape]
            value.type = TensorType(value.type.dtype, (dims.fresh(), *known))
        if lowered:
            _lower(graph.body, lowered)
            graph.body.results = [_as_sequence(x) if x in lowered else x for x in graph.body.results]
    return bool(lowered)


class _Survey:
    def __init__(self, body: Region) -> None:
        self._body = body
        self._leaders: dict[Value, Value] = {}
        self._loops: dict[Region, Loop] = {}
        self._order: dict[Node | None, int] = {None: -1}
        for node in body.walk():
            self._order[node] = len(self._order)
            if node.op == "Loop":
                loop = self._loops[node.regions[0]] = Loop(node)
                for slot in loop.carried:
                    self._join(slot.initial, slot.parameter, slot.result, slot.output)
            elif node.op == "If":
                for group in zip(node.outputs, *(arm.results for arm in node.regions)):
                    self._join(*group)
            elif node.op in ("SequenceInsert", "SequenceErase"):
                self._join(operands(node)[0], node.outputs[0])
            elif node.op == "SequenceConstruct":
                self._join(node.outputs[0])

    def _leader(self, value: Value) -> Value:
        while (leader := self._leaders.setdefault(value, value)) is not value:
            self._leaders[value] = self._leaders[leader]
            value = leader
        return value

    def _join(self, first: Value, *others: Value) -> None:
        if isinstance(first.type, SequenceType):
            for other in (first, *others):
                self._leaders[self._leader(other)] = self._leader(first)

    def webs(self) -> list[_Web]:
        """Those that are worth lowering. One that is only built and returned would be split again at once."""
        webs: dict[Value, _Web] = defaultdict(_Web)
        optionals = filter(None, (made_by(result, "Optional") for result in self._body.results))
        returned = set(self._body.results).union(*map(operands, optionals))
        for value in list(self._leaders):
            web = webs[self._leader(value)]
            web.values.append(value)
            web.is_carried |= made_by(value, "Loop") is not None
            web.is_returned |= value in returned
        return [web for web in webs.values() if web.is_carried or not web.is_returned]

    def item_shape(self, web: _Web) -> Shape | None:
        """The shape of every item, if there is one, and a tensor can do what the web does."""
        shapes: set[Shape | None] = set()
        for value in web.values:
            node = value.node
            if node is None:
                shapes.update([None] if value.region is self._body else [])
            elif node.op == "SequenceConstruct" or (node.op == "SequenceInsert" and len(node.inputs) == 2):
                items = operands(node)[node.op == "SequenceInsert" :]
                shapes.update(self._settled(item.type.shape, value.region) for item in items)
            elif node.op in ("SequenceInsert", "SequenceErase"):
                # This copies every row where a sequence copies only references, so it is for short rows.
                if node.failure or value.type.rank > 1:
                    return None
                shapes.update(self._settled(item.type.shape, value.region) for item in operands(node)[1:-1])
            elif node.op == "SplitToSequence" and len(node.inputs) == 1 and not node.attributes["keepdims"]:
                shapes.add(self._settled(value.type.shape, value.region))
            elif node.op not in ("SequenceEmpty", "Placeholder", "If", "Loop") or node.attributes.get("any_rank"):
                return None
        shape = shapes.pop() if len(shapes) == 1 else None
        if shape is None or not all(
            self._knows(value, shape) for value in web.values if made_by(value, "SequenceEmpty", "Loop")
        ):
            return None
        return shape

    def _knows(self, value: Value, shape: Shape) -> bool:
        origins = [symbol.origin for size in shape for symbol in dims.symbols(size)]
        earlier = all(origin and self._order.get(origin[0].node, -1) < self._order[value.node] for origin in origins)
        return earlier and is_visible(shape, value.region)

    def _settled(self, shape: tuple[Size | None, ...], region: Region | None) -> Shape | None:
        """`shape` in terms that the loops around it do not change, as far as there are such."""
        sizes = tuple(size for size in shape if size is not None)
        while region is not None:
            if region in self._loops and not is_visible(sizes, region.parent):
                sizes = _on_every_trip(self._loops[region], sizes) or sizes
            region = region.parent
        return sizes if len(sizes) == len(shape) else None


def _on_every_trip(loop: Loop, shape: Shape) -> Shape | None:
    """A state may broadcast to a new size on the first trip and then keep it. What is made from it need not change."""
    state: dict[Symbol, Size] = {}
    updates: dict[Symbol, Size] = {}
    for slot in loop.carried:
        for first, size, after in zip(slot.initial.type.shape, slot.parameter.type.shape, slot.result.type.shape):
            symbol = symbol_of(size)
            if symbol and first is not None and after is not None and not is_visible([size], loop.body.parent):
                if not made_by(slot.initial, "Placeholder"):
                    state[symbol], updates[symbol] = first, after
    seen = set()
    changing: set[Symbol] = set()
    for _ in range(_TRIPS_TO_SETTLE):
        seen.add(tuple(dims.substitute(size, state.get) for size in shape))
        following = {symbol: dims.substitute(size, state.get) for symbol, size in updates.items()}
        changing = {symbol for symbol in state if following[symbol] != state[symbol]}
        state = following
    involved = {symbol for size in shape for symbol in dims.symbols(size)}
    for _ in updates:
        involved |= {symbol for other in involved & updates.keys() for symbol in dims.symbols(updates[other])}
    settled = seen.pop()
    return settled if not seen and not involved & changing and is_visible(settled, loop.body.parent) else None


def _as_sequence(rows: Value) -> Value:
    return op.SplitToSequence(rows, axis=0, keepdims=0)


def _lower(region: Region, lowered: dict[Value, Shape]) -> None:
    builder = op.current()
    insertions = {node: _takes_the_place(node) for node in region.nodes if node.op == "SequenceErase"}
    nodes, region.nodes = region.nodes, []
    for node in nodes:
        for inner in node.regions:
            _lower(inner, lowered)
        builder.region, builder.location = region, node.location
        if node.regions or node.op == "Placeholder":
            region.add(node)
        elif (insertion := insertions.get(node)) and node.outputs[0] in lowered:
            rows, item, place = operands(insertion)
            define(node.outputs[0], op.ScatterND(rows, op.Unsqueeze(place, [0]), item))
        elif node.outputs and node.outputs[0] in lowered:
            define(node.outputs[0], _as_rows(node, lowered[node.outputs[0]]))
        else:
            node.inputs = [_as_sequence(x) if x is not None and x in lowered else x for x in node.inputs]
            region.add(node)
    builder.region = region


def _takes_the_place(erasure: Node) -> Node | None:
    """The insertion in front of the erased item, which is how `items[i] = x` is spelled."""
    sequence, *erased = operands(erasure)
    insertion = made_by(sequence, "SequenceInsert")
    if insertion is None or len(insertion.inputs) < 3 or not erased:
        return None
    place, after = operands(insertion)[2], made_by(erased[0], "Add")
    if after and after.inputs[0] is place and number(after.inputs[1]) == 1:
        return insertion
    return insertion if (at := number(place)) is not None and number(erased[0]) == at + 1 else None


def _as_rows(node: Node, shape: Shape) -> op.Tensor | Value:
    inputs = operands(node)
    if node.op == "SequenceEmpty":
        return no_rows(node.outputs[0].type.dtype, shape)
    if node.op == "SplitToSequence":
        return move_axis(op.Tensor(inputs[0]), node.attributes["axis"], 0)
    if node.op == "SequenceErase" or (node.op == "SequenceInsert" and len(inputs) == 3):
        rows, at = op.Tensor(inputs[0]), op.tensor(inputs[-1] if len(inputs) > 1 else -1)
        at = op.Where(at < 0, at + rows.size_of(0), at)
        back = [op.Unsqueeze(inputs[1], [0]), rows[at:]] if node.op == "SequenceInsert" else [rows[at + 1 :]]
        return op.Concat([rows[:at], *back], 0)
    front = [inputs.pop(0)] if node.op == "SequenceInsert" else []
    return op.Concat([*front, *(op.Unsqueeze(item, [0]) for item in inputs)], 0)
