"""Deciding whether a loop is fused, and under which run-time test.

Two inputs have unrelated batch sizes as far as the compiler knows, and weights that are inputs have no known width. So
where a loop does not match as it stands, a copy of it is tried in which those sizes agree, and have the example's
widths. The loop stays as the fallback for any other sizes, which broadcast or fail as they do in Python.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Dim, Node, Region, Size, Symbol, TensorType, Value, dims
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import contains, made_by, operands, reads
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import define
from py2onnx.ops.sizes import compute, compute_shape, is_visible, symbol_of
from py2onnx.passes.loops.traversal import dependents, has_room
from py2onnx.passes.recurrence.cells import find_cell, is_state
from py2onnx.passes.recurrence.fusion import Fusion
from py2onnx.passes.recurrence.polynomials import NoMatch, require
from py2onnx.passes.simplify import Copier
from py2onnx.passes.simplify.knowledge import Conditions
from py2onnx.passes.simplify.loops import entry_test, no_rows

_COPIES = 3  # each one settles what the last has found out about the carried sizes


def fuse_recurrence(node: Node) -> bool:
    """Loop(h = cell(x[t], h)) -> LSTM(x), GRU(x) or RNN(x)"""
    loop = Loop(node)
    if not loop.is_counted or node.attributes.get(PLAIN) or not any(map(is_state, loop.carried)) or not has_room(node):
        return False
    if not contains(node, {"MatMul", "Gemm", "Einsum"}) or not contains(
        node, {"Tanh", "Sigmoid", "Relu", "Max", "Exp"}
    ):
        return False
    lists = _lists_read_by(loop)
    try:
        return _fuse_over_lists(loop, lists) if lists else _fuse_some_version(loop)
    except (NoMatch, Raised, Refusal):
        return False


def _lists_read_by(loop: Loop) -> list[Value]:
    """Those from which a trip takes an item whose shape could differ from the last one's."""
    picks = [node for node in loop.body.nodes if node.op == "SequenceAt" and not is_visible(node.outputs[0].type.shape)]
    return list(dict.fromkeys(x for node in picks if (x := operands(node)[0]).region is not loop.body))


def _fuse_over_lists(loop: Loop, lists: list[Value]) -> bool:
    """Where the items of each list have one shape, the loop reads the rows of their stack instead."""

    def is_uniform(items: Value) -> Tensor:
        length = op.SequenceLength(items)
        [shapes] = op.loop(length, None, [], lambda at: (None, [], [op.Shape(op.SequenceAt(items, at))]))[1]
        return op.And(length > 0, op.ReduceMin(op.Equal(shapes, shapes[:1]), keepdims=0))

    def fused() -> list[Value]:
        copier = Copier()
        for items in lists:
            copier.values[items] = op.SplitToSequence(op.ConcatFromSequence(items, new_axis=1), keepdims=0)
        return _on_a_copy(loop, copier, lambda copy: require(_fuse_some_version(copy)))

    _replace(loop, op.cond(reduce(op.And, map(is_uniform, lists)), fused, lambda: _plain_copy(loop)))
    return True


def _replace(loop: Loop, values: Sequence[Tensor | Value]) -> None:
    for output, value in zip(loop.node.outputs, values):
        define(output, value)


def _fuse_some_version(loop: Loop) -> bool:
    builder = op.current()
    for versioned in (False, True):
        checkpoint = builder.checkpoint()
        try:
            _branch(loop, versioned)
            return True
        except (NoMatch, Raised, Refusal):
            builder.rewind(checkpoint)
    return False


def _branch(loop: Loop, versioned: bool) -> None:
    assumed, batch = _likely_sizes(loop) if versioned else ({}, 1)
    # Some cells, such as Chainer's `LSTM`, branch on an empty batch.
    facts = [entry_test(loop.count, None), op.Greater(compute(batch), 0)]
    tests = [*facts, *(op.Equal(compute(dims.of(symbol)), compute(size)) for symbol, size in assumed.items())]
    test = reduce(op.And, reversed(tests))  # the facts come last, where `simplify` looks first

    def fused() -> list[Value]:
        for fact in facts:
            Conditions().learn(fact.value, True)
        try:
            return _fuse_copy(loop, assumed) if versioned else _fuse(loop)
        except Raised:
            raise NoMatch from None

    def otherwise() -> list[Value]:
        if versioned:
            return _plain_copy(loop)
        empty = [no_rows(scan.output.type.dtype, scan.output.type.shape[1:]) for scan in loop.scanned]
        return [slot.initial for slot in loop.carried] + empty

    _replace(loop, op.cond(test, fused, otherwise))


def _fuse(loop: Loop) -> list[Value]:
    found = find_cell(loop)
    if found is None:
        raise NoMatch
    return Fusion(loop, *found).emit(lambda: _plain_copy(loop))


def _plain_copy(loop: Loop) -> list[Value]:
    node, copier = loop.node, Copier()
    copier.copy_all(
        [Node("Loop", node.inputs, node.outputs, {**node.attributes, PLAIN: True}, node.regions, node.location)]
    )
    return [copier.read(output) for output in node.outputs]


def _fuse_copy(loop: Loop, assumed: dict[Symbol, Size]) -> list[Value]:
    builder, copier = op.current(), Copier()
    for symbol, size in assumed.items():
        copier.symbols.set(symbol, size)
    for value in dict.fromkeys(reads(loop.node)):
        if value.region is not None and builder.region.sees(value):
            copier.values[value] = _under(assumed, value)
    # By induction: the states are taken to have their initial shapes, and a trip must then give them those again.
    for slot in filter(is_state, loop.carried):
        for size, first in zip(Tensor(slot.parameter).dims, Tensor(copier.read(slot.initial)).dims):
            if (changing := symbol_of(size)) and not is_visible([size]):
                require(copier.symbols.get(changing) in (None, first))
                copier.symbols.set(changing, first)

    def fuse(copy: Loop) -> None:
        require(all(slot.result.type == slot.parameter.type for slot in filter(is_state, copy.carried)))
        _replace(copy, _fuse(copy))

    return _on_a_copy(loop, copier, fuse)


def _on_a_copy(loop: Loop, copier: Copier, replace: Callable[[Loop], None]) -> list[Value]:
    """The outputs of a simplified copy of `loop`, for which `replace` emits something else."""
    builder = op.current()
    source = Region(nodes=[loop.node], results=loop.node.outputs)
    for _ in range(_COPIES):
        with builder.inside(Region(builder.region)) as copy:
            copy.results = copier.inline(source)
        source, copier = copy, Copier()
    loops = [node for node in source.nodes if node.op == "Loop"]
    require(len(loops) == 1)
    for node in source.nodes:
        if node is not loops[0]:
            builder.region.add(node)
            continue
        node.regions[0].parent = builder.region
        replace(Loop(node))
    return source.results


def _under(assumed: dict[Symbol, Size], value: Value, depth: int = 4) -> Value:
    """`value`, with a type that says what is assumed."""

    def changed(sizes: tuple[Size, ...]) -> list[Size] | None:
        new = [dims.substitute(size, assumed.get) for size in sizes]
        return new if tuple(new) != sizes and is_visible(new) else None

    if not isinstance(value.type, TensorType):
        return value
    if sizes := changed(value.sizes or ()):
        return (compute_shape(sizes) if value.type.rank else compute(sizes[0])).value
    if shape := changed(value.type.shape):
        return op.Reshape(value, compute_shape(shape)).value
    test = made_by(value, "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or", "Not")
    if test is not None and not value.type.rank and depth:
        return op.rebuild(test, [_under(assumed, x, depth - 1) for x in operands(test)])[0]
    return value


def _likely_sizes(loop: Loop) -> tuple[dict[Symbol, Size], Size]:
    """What to assume of the symbols, and the batch size."""
    states = [slot for slot in loop.carried if is_state(slot)]
    lead = int(any(slot.parameter.type.rank == 2 for slot in states))
    varying = dependents(loop.body, loop.body.parameters)
    values = [slot.initial for slot in states]
    matrices = []
    for node in loop.body.nodes:
        values += [x for x in node.outputs if x in varying and isinstance(x.type, TensorType) and x.sizes is None]
        if node.op in ("MatMul", "Gemm", "Einsum", "Add") and node.outputs[0] in varying:
            matrices += [x for x in operands(node) if x not in varying and (node.op != "Add" or x.type.rank == 1)]
    batches = [part for x in values for size in Tensor(x).dims[:lead] for part in _parts(size)]
    widths = [size for x in values for size in Tensor(x).dims[lead:]] + [
        size for x in matrices for size in Tensor(x).dims
    ]
    assumed: dict[Symbol, Size] = {}
    batch = min(batches, key=lambda size: isinstance(size, Dim), default=1)
    for size in batches:
        examples = {dims.example(size), dims.example(batch)} - {None}
        if (symbol := symbol_of(size)) and size != batch and len(examples) < 2:
            assumed[symbol] = batch
    for slot in states:
        first, last = slot.initial.type.shape[-1], slot.result.type.shape[-1]
        if (symbol := symbol_of(first)) and isinstance(last, int) and is_visible([first]):
            assumed.setdefault(symbol, last)
    for size in (part for width in widths for part in _parts(width) if part not in batches):
        for symbol in sorted(dims.symbols(size), key=repr):
            if symbol.example is not None:
                assumed.setdefault(symbol, symbol.example)
    return assumed, batch


def _parts(size: Size) -> Iterator[Size]:
    """The visible sizes that `size` is a broadcast of, other than 0 and 1."""
    atom = dims.as_atom(size)
    if isinstance(atom, dims.Derived) and atom.function == "broadcast":
        yield from (part for operand in sorted(atom.operands, key=str) for part in _parts(operand))
    elif size not in (0, 1) and is_visible([size]):
        yield size
