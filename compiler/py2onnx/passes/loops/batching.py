"""One node of a loop's body, done for all trips at once: its operands and results get a leading axis of trips."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from string import ascii_letters
from typing import Any, TypeAlias

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Value
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import operands
from py2onnx.ops import Tensor, Trait
from py2onnx.ops.inserting import move_axis
from py2onnx.ops.sizes import compute, is_visible
from py2onnx.passes.loops.traversal import keeps_its_shape

Rule: TypeAlias = Callable[..., Tensor | Sequence[Tensor] | None]

_ALONG_AN_AXIS = "ArgMax ArgMin Softmax LogSoftmax LayerNormalization Split TopK".split()
_AXES_OPERAND = {
    **dict.fromkeys("ReduceSum ReduceProd ReduceMax ReduceMin ReduceMean ReduceLogSumExp".split(), 1),
    **dict.fromkeys(["CumSum", "Squeeze", "Unsqueeze"], 1),
    "Slice": 3,
}


class Batch:
    """The values of `count` trips, stacked. A value that is not in `stacks` is the same on every trip."""

    def __init__(self, count: Tensor, in_lockstep: bool = False) -> None:
        self.count = count
        self.in_lockstep = in_lockstep  # whether it takes `while` loops too
        self.stacks: dict[Value | None, Tensor] = {}
        self.copies: dict[Value, Value] = {}  # of the invariant values in a branch

    def add(self, node: Node) -> bool:
        """Emit `node` for all trips, if there is a way."""
        inputs = [value and self.copies.get(value, value) for value in node.inputs]
        op.current().location = node.location
        if op.has(node, Trait.RANDOM) or not all(is_visible(output.type.shape) for output in node.outputs):
            return False
        if not node.regions and not self.varies(*inputs):
            self.copies.update(zip(node.outputs, op.rebuild(node, inputs)))
            return True
        result = _RULES[node.op](self, node, *inputs) if node.op in _RULES else None
        if result is not None:
            self.stacks.update(zip(node.outputs, [result] if isinstance(result, Tensor) else result))
        return result is not None

    def nested(self) -> Batch:
        """A copy, for the values of an inner region."""
        inner = Batch(self.count, self.in_lockstep)
        inner.stacks, inner.copies = dict(self.stacks), dict(self.copies)
        return inner

    def varies(self, *values: Value | None) -> bool:
        return any(value in self.stacks for value in values)

    def whole(self, value: Value) -> Tensor:
        if value in self.stacks:
            return self.stacks[value]
        value = self.copies.get(value, value)
        return op.Expand(value, [self.count, *[1] * value.type.rank])

    def aligned(self, value: Value, rank: int) -> Tensor:
        """`value`, ready to broadcast with others that have `rank` on one trip."""
        if value not in self.stacks:
            return Tensor(self.copies.get(value, value))
        return op.Unsqueeze(self.stacks[value], range(1, 1 + rank - value.type.rank))

    def shaped_like(self, x: Tensor, row: Value) -> Tensor:
        return op.Reshape(x, [self.count, *map(compute, Tensor(row).dims)])


def again(node: Node, inputs: Sequence[Tensor | Value | None], **attributes: Any) -> list[Tensor]:
    changed = Node(node.op, node.inputs, node.outputs, {**node.attributes, **attributes}, failure=node.failure)
    return list(map(Tensor, op.rebuild(changed, [x.value if isinstance(x, Tensor) else x for x in inputs])))


def _elementwise(batch: Batch, node: Node, *inputs: Value) -> list[Tensor]:
    return again(node, [batch.aligned(x, node.outputs[0].type.rank) for x in inputs])


def _along_an_axis(batch: Batch, node: Node, x: Value, *rest: Value | None) -> list[Tensor] | None:
    return None if batch.varies(*rest) else again(node, [batch.whole(x), *rest], axis=node.attributes["axis"] + 1)


def _with_axes(batch: Batch, node: Node, *inputs: Any) -> list[Tensor] | None:
    if batch.varies(*inputs[1:]):
        return _windows(batch, node, *inputs) if node.op == "Slice" else None
    changed = [batch.whole(inputs[0]), *inputs[1:]]
    changed[_AXES_OPERAND[node.op]] = op.tensor(inputs[_AXES_OPERAND[node.op]]) + 1
    return again(node, changed)


def _windows(batch: Batch, node: Node, x: Value, starts: Value, ends: Value, axes: Any, *steps: Value) -> Any:
    """`x[t : t + k]`, where the length is known to be `k`."""
    if steps or batch.varies(x) or axes.const.size != 1 or not starts.sizes or not ends.sizes:
        return None
    axis = int(axes.const[0])
    length = Tensor(node.outputs[0]).dims[axis]
    if ends.sizes[0] - starts.sizes[0] != length:
        return None
    return [move_axis(op.Gather(x, batch.whole(starts) + op.arange(compute(length)), axis), axis, 0)]


def _per_sample(batch: Batch, node: Node, x: Value, *rest: Value | None) -> Tensor | None:
    if batch.varies(*rest) or len(node.outputs) > 1:
        return None
    trips, samples, *others = batch.whole(x).shape
    [result] = again(node, [op.Reshape(batch.whole(x), [trips * samples, *others]), *rest])
    return batch.shaped_like(result, node.outputs[0])


def _gather(batch: Batch, node: Node, x: Value, indices: Value) -> Tensor:
    axis, rank = node.attributes["axis"], indices.type.rank
    if not batch.varies(indices):
        return op.Gather(batch.whole(x), indices, axis + 1, node.failure)
    if not batch.varies(x):
        return move_axis(op.Gather(x, batch.whole(indices), axis, node.failure), axis, 0)
    places = op.Unsqueeze(batch.whole(indices), [rank + 1])
    picked = op.GatherND(move_axis(batch.whole(x), axis + 1, 1), places, 1, node.failure)
    order = list(range(1, picked.ndim))
    return op.Transpose(picked, [0, *order[rank : rank + axis], *order[:rank], *order[rank + axis :]])


def _gather_nd(batch: Batch, node: Node, x: Value, indices: Value) -> Tensor | None:
    depth = node.attributes["batch_dims"]
    if batch.varies(x) or depth:
        return op.GatherND(batch.whole(x), batch.whole(indices), depth + 1, node.failure)
    return op.GatherND(x, batch.whole(indices), 0, node.failure)


def _all_operands(batch: Batch, node: Node, *inputs: Value) -> list[Tensor]:
    return again(node, [batch.whole(x) for x in inputs], axis=node.attributes["axis"] + 1)


def _scatter_nd(batch: Batch, node: Node, x: Value, indices: Value, updates: Value) -> list[Tensor]:
    places = batch.whole(indices)
    trips = op.Expand(op.Unsqueeze(op.arange(batch.count), range(1, places.ndim)), [*places.shape[:-1], 1])
    return again(node, [batch.whole(x), op.Concat([trips, places], -1), batch.whole(updates)])


def _pad(batch: Batch, node: Node, x: Value, pads: Value, fill: Value | None = None) -> Tensor | None:
    if batch.varies(pads, fill):
        return None
    amounts, rank, none = Tensor(pads), x.type.rank, op.shape_tensor([0])
    widths = op.Concat([none, amounts[:rank], none, amounts[rank:]])
    return op.Pad(batch.whole(x), widths, fill and Tensor(fill), node.attributes["mode"])


def _transpose(batch: Batch, node: Node, x: Value) -> Tensor:
    return op.Transpose(batch.whole(x), [0, *(axis + 1 for axis in node.attributes["perm"])])


def _reshape(batch: Batch, node: Node, x: Value, shape: Value) -> Tensor | None:
    return None if batch.varies(shape) else batch.shaped_like(batch.whole(x), node.outputs[0])


def _expand(batch: Batch, node: Node, x: Value, shape: Value) -> Tensor | None:
    return None if batch.varies(shape) else op.Expand(batch.aligned(x, node.outputs[0].type.rank), shape)


def _product(a: Tensor, b: Tensor, a_varies: bool, b_varies: bool) -> Tensor:
    """`a @ b`, of which those that vary have the axis of trips in front."""
    left, right = a.ndim - a_varies, b.ndim - b_varies
    if not b_varies and right <= 2:
        return op.MatMul(a, b)
    if not a_varies and right == 1 and left <= 2:
        return op.MatMul(b, op.Transpose(a))
    a = op.Unsqueeze(a, [-2]) if left == 1 else a
    b = op.Unsqueeze(b, [-1]) if right == 1 else b
    rank = max(left, right, 2) + 1
    a, b = (
        op.Unsqueeze(x, range(1, 1 + rank - x.ndim)) if varies else x for x, varies in ((a, a_varies), (b, b_varies))
    )
    return op.Squeeze(op.MatMul(a, b), [-2] * (left == 1) + [-1] * (right == 1))


def _matmul(batch: Batch, node: Node, a: Value, b: Value) -> Tensor:
    left, right = (batch.stacks.get(x, Tensor(x)) for x in (a, b))
    return _product(left, right, batch.varies(a), batch.varies(b))


def _gemm(batch: Batch, node: Node, a: Value, b: Value, c: Value | None = None) -> Tensor:
    left, right = (batch.stacks.get(x, Tensor(x)) for x in (a, b))
    left = move_axis(left, left.ndim - 1, left.ndim - 2) if node.attributes["transA"] else left
    right = move_axis(right, right.ndim - 1, right.ndim - 2) if node.attributes["transB"] else right
    result = _product(left, right, batch.varies(a), batch.varies(b))
    result = result if node.attributes["alpha"] == 1 else result * node.attributes["alpha"]
    if c is None:
        return result
    return result + (
        batch.aligned(c, 2) if node.attributes["beta"] == 1 else batch.aligned(c, 2) * node.attributes["beta"]
    )


def _einsum(batch: Batch, node: Node, *inputs: Value) -> Tensor:
    equation = node.attributes["equation"]
    trips = next(letter for letter in ascii_letters if letter not in equation)
    terms, output = equation.split("->")
    marked = [trips * batch.varies(x) + term for term, x in zip(terms.split(","), inputs)]
    return op.Einsum([batch.stacks.get(x, x) for x in inputs], f"{','.join(marked)}->{trips}{output}")


def _check(batch: Batch, node: Node, ok: Value) -> list[Tensor]:
    return again(node, [op.ReduceMin(batch.whole(ok), keepdims=0)])


def _branch(batch: Batch, node: Node, condition: Value) -> list[Tensor] | None:
    """An `If` that goes the same way on every trip."""
    if batch.varies(condition) or node.attributes:
        return None
    builder, arms = op.current(), []
    inner = batch.nested()
    for source in node.regions:
        with builder.inside(Region(builder.region)) as arm:
            if not all(map(inner.add, source.nodes)):
                return None
            arm.results = [inner.whole(result).value for result in source.results]
        arms.append(arm)
    types = [op.join_types([arm.results[index].type for arm in arms]) for index in range(len(node.outputs))]
    return list(map(Tensor, builder.emit("If", [condition], types, regions=arms)))


class _Unbatchable(Exception):
    """A node of an inner loop has no rule."""


def _lockstep(batch: Batch, node: Node, count: Value | None, condition: Value | None, *initial: Value) -> Any:
    """A `while` loop for each trip, as one that goes on while any does. Those that have ended keep their state."""
    loop = Loop(node)
    if not batch.in_lockstep or loop.is_counted or loop.scanned or batch.varies(count):
        return None
    if not all(map(keeps_its_shape, loop.carried)) or any(map(_needs_true_values, loop.body.nodes)):
        return None

    def step(trip: Tensor, active: Tensor, *state: Tensor) -> Any:
        inner = batch.nested()
        inner.copies[loop.trip] = trip.value
        inner.stacks.update((slot.parameter, x) for slot, x in zip(loop.carried, state))
        for part in loop.body.nodes:
            if part.op == "Check":
                again(part, [op.ReduceMin(op.Or(inner.whole(operands(part)[0]), op.Not(active)), keepdims=0)])
            elif not inner.add(part):
                raise _Unbatchable
        kept = [
            op.Where(op.Unsqueeze(active, range(1, old.ndim)), inner.whole(slot.result), old)
            for slot, old in zip(loop.carried, state)
        ]
        active = op.And(active, inner.whole(loop.go_on))
        return op.ReduceMax(active, keepdims=0), [active, *kept], []

    active = batch.whole(condition or op.tensor(True).value)
    try:
        return op.loop(count, op.ReduceMax(active, keepdims=0), [active, *map(batch.whole, initial)], step)[0][1:]
    except _Unbatchable:
        return None


def _needs_true_values(node: Node) -> bool:
    """An ended loop computes on, with values that Python never sees. Only a check can be made to ignore them."""
    if node.regions:
        return True
    return node.op != "Check" and (node.failure is not None or op.may_raise(node) is IndexError)


_RULES: dict[str, Rule] = {
    **dict.fromkeys(op.operators_with(Trait.ELEMENTWISE), _elementwise),
    **dict.fromkeys(_ALONG_AN_AXIS, _along_an_axis),
    **dict.fromkeys(_AXES_OPERAND, _with_axes),
    **dict.fromkeys(op.operators_with(Trait.PER_SAMPLE), _per_sample),
    "Check": _check,
    "Concat": _all_operands,
    "Einsum": _einsum,
    "Expand": _expand,
    "Gather": _gather,
    "GatherElements": _all_operands,
    "GatherND": _gather_nd,
    "Gemm": _gemm,
    "If": _branch,
    "Loop": _lockstep,
    "MatMul": _matmul,
    "Pad": _pad,
    "Reshape": _reshape,
    "ScatterND": _scatter_nd,
    "Transpose": _transpose,
}
