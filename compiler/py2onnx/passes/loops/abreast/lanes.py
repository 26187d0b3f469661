"""A loop's body for all its trips, inner loops and branches included. What differs between them gains a last axis.

With the lanes last, the body's subscripts keep their axes, so the other passes read the inner loops as they would
a program that was vectorised by hand. Where lanes go different ways, all of them compute, under a mask.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Size, TensorType, Value, dims
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import made_by, operands, reads
from py2onnx.ops import Tensor, Trait
from py2onnx.ops.inserting import bare, move_axis
from py2onnx.ops.sizes import compute, compute_shape, may_wrap
from py2onnx.passes.loops.batching import Batch, again
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.simplify import Copier

# These work on the axes that they name, so a further one changes nothing.
_BY_AXES = frozenset(
    "ArgMax ArgMin CumSum Gather ReduceMax ReduceMin ReduceProd ReduceSum Slice Split Squeeze Unsqueeze".split()
)


def varying_values(loop: Loop) -> set[Value]:
    """The values, at any depth, that may differ between trips."""
    found = set(loop.body.parameters)

    def is_a_steady_size(x: Value) -> bool:
        origins = [symbol.origin for size in x.sizes or () for symbol in dims.symbols(size)]
        return bool(x.sizes) and not any(map(may_wrap, x.sizes or ())) and all(o and o[0] not in found for o in origins)

    def visit(region: Region) -> None:
        for node in region.nodes:
            if node.op == "Loop":
                visit_loop(Loop(node))
            elif node.op == "If":
                for arm in node.regions:
                    visit(arm)
                for output, *results in zip(node.outputs, *(arm.results for arm in node.regions)):
                    found.update([] if found.isdisjoint([*node.inputs, *results]) else [output])
            elif not found.isdisjoint(node.inputs):
                found.update(node.outputs)
                found.difference_update([x for x in node.outputs if not op.may_raise(node) and is_a_steady_size(x)])

    def visit_loop(inner: Loop) -> None:
        known = -1
        while known < len(found):
            known, ends_alike = len(found), found.isdisjoint([inner.count, inner.condition, inner.go_on])
            for slot in inner.carried:
                if not ends_alike or slot.initial in found or slot.result in found:
                    found.update([slot.parameter, slot.output])
            visit(inner.body)
        found.update(scan.output for scan in inner.scanned if scan.result in found)

    visit(loop.body)
    return found


class Lanes:
    def __init__(self, loop: Loop, count: Tensor, varying: set[Value]) -> None:
        self.count, self.varying, self.copier = count, varying, Copier()
        self.stacks: dict[Value | None, Tensor] = {loop.trip: op.arange(count)}

    def run(self, nodes: Sequence[Node], mask: Tensor | None = None) -> None:
        """`mask` tells which lanes Python takes here. At least one does."""
        for node in nodes:
            op.current().location = node.location
            insist(not op.is_random(node))
            if self.varying.isdisjoint(reads(node)):
                self.copier.copy_all([node])
            elif node.op == "Loop":
                self._loop(Loop(node), mask)
            elif node.op == "If":
                self._branch(node, mask)
            elif node.op == "Check":
                ok = self.stacks[node.inputs[0]]
                again(node, [_all(ok if mask is None else op.Or(ok, op.Not(mask)))])
            elif self.varying.isdisjoint(node.outputs):
                for output in node.outputs:
                    sizes = self._translated(output.sizes or ())
                    self.copier.bind(output, (compute_shape(sizes) if output.type.rank else compute(sizes[0])).value)
            else:
                insist(all(isinstance(x.type, TensorType) for x in (*operands(node), *node.outputs)))
                for output in node.outputs:
                    self._translated(output.type.shape)
                self.stacks.update(zip(node.outputs, self._compute(node, mask)))

    def whole(self, x: Value) -> Tensor:
        if x in self.varying:
            return self.stacks[x]
        insist(isinstance(x.type, TensorType))
        return op.Expand(op.Unsqueeze(self.copier.read(x), [-1]), [self.count])

    def _aligned(self, x: Value) -> Tensor:
        return self.stacks[x] if x in self.varying else op.Unsqueeze(self.copier.read(x), [-1] * bool(x.type.rank))

    def _translated(self, sizes: Sequence[Size | None]) -> list[Any]:
        """These must be the same in all lanes."""
        new = self.copier.translate_all(sizes)
        insist(None not in new)
        return new

    def _shape(self, x: Value) -> list[Tensor]:
        return [*map(compute, self._translated(x.type.shape)), self.count]

    def _in_place_of(self, target: Value, source: Value) -> Tensor | Value:
        """What a region passes on as `target`."""
        if target not in self.varying:
            return self.copier.read(source)
        return op.full(self._shape(target), 0, target.type.dtype) if _is_unset(source) else self.whole(source)

    def _bind(self, old: Value, new: Tensor | Value) -> None:
        if old in self.varying:
            self._translated(old.type.shape)
            self.stacks[old] = Tensor(bare(new))
        else:
            self.copier.bind(old, bare(new))

    def _compute(self, node: Node, mask: Tensor | None) -> Sequence[Tensor]:
        x, *rest = inputs = operands(node)
        only_the_first = self.varying.isdisjoint(rest)
        same: list[Any] = [value and self.copier.read(value) for value in node.inputs]
        if op.has(node, Trait.ELEMENTWISE):
            return again(node, list(map(self._aligned, inputs)))
        if node.op in _BY_AXES and only_the_first:
            return again(node, [self.stacks[x], *same[1:]])
        if node.op == "Concat":
            return again(node, list(map(self.whole, inputs)))
        if node.op == "Transpose":
            return [op.Transpose(self.stacks[x], [*node.attributes["perm"], x.type.rank])]
        if node.op == "Expand" and only_the_first:
            return [op.Expand(self.stacks[x], op.Concat([same[1], op.shape_tensor([1])]))]
        if node.op == "Reshape" and only_the_first:
            return [op.Reshape(self.stacks[x], op.Concat([same[1], op.shape_tensor([self.count])]))]
        if node.op == "ScatterND" and rest[0] not in self.varying:
            return again(node, [self.whole(x), same[1], self.whole(rest[1])])
        if node.op == "MatMul" and (product := self._product(*inputs)) is not None:
            return [product]
        stacks = {value: self.stacks[value] for value in inputs if value in self.varying}
        if mask is not None and (op.has(node, Trait.INDEXES) or node.op == "Slice"):
            insist(node.op != "Slice")
            stacks.update((value, op.Where(mask, stacks[value], 0)) for value in rest[:1] if value in stacks)
        if node.op == "Gather" and x in stacks and (x.type.rank, rest[0].type.rank) == (1, 0):
            return [op.Squeeze(op.GatherElements(stacks[x], op.Unsqueeze(stacks[rest[0]], [0]), 0, node.failure), [0])]
        if node.op == "ScatterND" and x.type.rank == 1 and rest[0].type.shape == (1,):
            new, reduction = op.Unsqueeze(self.whole(rest[1]), [0]), node.attributes["reduction"]
            return [op.ScatterElements(self.whole(x), stacks[rest[0]], new, 0, reduction, node.failure)]
        return self._with_lanes_first(node, stacks)

    def _product(self, a: Value, b: Value) -> Tensor | None:
        if a not in self.varying and a.type.rank <= 2 and b.type.rank == 1:
            return op.MatMul(self.copier.read(a), self.stacks[b])
        if b not in self.varying and b.type.rank <= 2 and a.type.rank == 1:
            return op.MatMul(op.Transpose(self.copier.read(b)), self.stacks[a])
        if a.type.rank == 1 and a.type == b.type and a.type.dtype.kind == "f":
            return op.ReduceSum(self.whole(a) * self.whole(b), [0], 0)
        return None

    def _with_lanes_first(self, node: Node, stacks: dict[Value, Tensor]) -> list[Tensor]:
        def renamed(x: Value) -> Value:
            sizes = x.sizes and tuple(dims.substitute(size, self.copier.symbols.get) for size in x.sizes)
            return Value(TensorType(x.type.dtype, tuple(self._translated(x.type.shape))), sizes=sizes)

        batch, rows = Batch(self.count), {x: renamed(x) for x in stacks}
        batch.stacks.update((rows[x], move_axis(stack, stack.ndim - 1, 0)) for x, stack in stacks.items())
        inputs = [x and (rows.get(x) or self.copier.read(x)) for x in node.inputs]
        outputs = list(map(renamed, node.outputs))
        insist(batch.add(replace(node, inputs=inputs, outputs=outputs)))
        return [move_axis(batch.stacks[x], 0, x.type.rank) for x in outputs]

    def _branch(self, node: Node, mask: Tensor | None) -> None:
        [condition] = operands(node)
        insist(not node.attributes)

        def through(arm: Region, lanes: Tensor | None) -> list[Any]:
            self.run(arm.nodes, lanes)
            return list(map(self._in_place_of, node.outputs, arm.results))

        def masked(arm: Region, taken: Tensor) -> list[Any]:
            lanes = taken if mask is None else op.And(mask, taken)
            if not any(inner.regions or op.may_raise(inner) for inner in arm.nodes):
                return through(arm, lanes)
            unused = [op.full(self._shape(x), 0, x.type.dtype) for x in node.outputs]
            return list(op.cond(_any(lanes), lambda: through(arm, lanes), lambda: unused))

        if condition in self.varying:
            test = self.stacks[condition]
            for output, *results in zip(node.outputs, *(arm.results for arm in node.regions)):
                insist(all(_is_unset(x) or x.type == output.type for x in results))
            arms = masked(node.regions[0], test), masked(node.regions[1], op.Not(test))
            values = [op.Where(test, a, b) for a, b in zip(*arms)]
        else:
            values = op.cond(self.copier.read(condition), *(lambda x=x: through(x, mask) for x in node.regions))
        for output, value in zip(node.outputs, values):
            self._bind(output, value)

    def _loop(self, loop: Loop, mask: Tensor | None) -> None:
        for slot in loop.carried:
            if slot.parameter in self.varying:
                insist(_is_unset(slot.initial) or slot.initial.type == slot.parameter.type)
        initial = [self._in_place_of(slot.parameter, slot.initial) for slot in loop.carried]

        def step(trip: Tensor, state: Sequence[Tensor | Value], lanes: Tensor | None) -> list[Any]:
            self.copier.bind(loop.trip, trip.value)
            for slot, value in zip(loop.carried, state):
                self._bind(slot.parameter, value)
            self.run(loop.body.nodes, lanes)
            return [self._in_place_of(slot.output, slot.result) for slot in loop.slots]

        def in_step(trip: Tensor, *state: Tensor | Value) -> Any:
            results = step(trip, state, mask)
            return self.copier.read(loop.go_on), results[: len(state)], results[len(state) :]

        def until_all_end(trip: Tensor, active: Tensor, *state: Tensor) -> Any:
            kept = [op.Where(active, new, old) for new, old in zip(step(trip, state, active), state)]
            active = op.And(active, self._goes_on(loop, loop.go_on, trip + 1))
            return _any(active), [active, *kept], []

        if self.varying.isdisjoint([loop.count, loop.condition, loop.go_on]):
            count, condition = (x and self.copier.read(x) for x in (loop.count, loop.condition))
            state, stacks = op.loop(count, condition, initial, in_step)
        elif loop.scanned:
            raise Unsuitable
        else:
            active = op.Expand(self._goes_on(loop, loop.condition, op.tensor(0)), [self.count])
            active = active if mask is None else op.And(mask, active)
            (_, *state), stacks = op.loop(None, _any(active), [active, *initial], until_all_end)
        op.current().region.nodes[-1].attributes.update(loop.node.attributes)
        for output, value in zip(loop.node.outputs, [*state, *stacks]):
            self._bind(output, value)

    def _goes_on(self, loop: Loop, condition: Value | None, trip: Tensor) -> Tensor:
        has_trips = True if loop.count is None else trip < self._aligned(loop.count)
        return op.And(has_trips, True if condition is None else self._aligned(condition))


def _is_unset(x: Value) -> bool:
    return made_by(x, "Placeholder") is not None


def _any(x: Tensor) -> Tensor:
    return op.ReduceMax(x, keepdims=0)


def _all(x: Tensor) -> Tensor:
    return op.ReduceMin(x, keepdims=0)
