"""The backward pass of a region: each node's rule in reverse order, and a mirror image of each `If` and `Loop`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from py2onnx import ops as op
from py2onnx.autodiff import rules
from py2onnx.autodiff.gradients import Gradients, gradient_type
from py2onnx.autodiff.reach import Reach, both, either, is_nonzero, is_sure
from py2onnx.autodiff.sizes import Sizes, filled_type
from py2onnx.autodiff.tape import BranchTape, LoopTape
from py2onnx.autodiff.terms import Term
from py2onnx.ir import Node, Region, SequenceType, Size, TensorType, Value, dims
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import values_read
from py2onnx.ops import Tensor


class Sweep:
    def __init__(self, active: set[Value], sizes: Sizes, reach: Reach) -> None:
        self.active, self.sizes, self.reach, self.builder = active, sizes, reach, op.current()

    def run(self, forward: Region, gradients: Gradients) -> None:
        """Emit into the current region what turns the gradients of `forward`'s results into those of what it reads."""
        for node in reversed(list(forward.nodes)):
            if any(output in gradients for output in node.outputs):
                self.builder.location = node.location
                if node.op == "If":
                    _Branches(self, node, gradients).emit()
                elif node.op == "Loop":
                    _Loop(self, node, gradients).emit()
                else:
                    rules.apply(node, gradients, self.active, self.sizes, self.reach)

    def captured_sequences(self, node: Node) -> list[Value]:
        """Their gradients pass through the backward node and are updated in it, since adding two takes a loop."""
        found = (value for region in node.regions for value in values_read(region) if region.parent.sees(value))  # type: ignore[union-attr]
        return [x for x in dict.fromkeys(found) if x in self.active and isinstance(x.type, SequenceType)]


class _Branches:
    def __init__(self, sweep: Sweep, node: Node, outer: Gradients) -> None:
        self.sweep, self.node, self.outer = sweep, node, outer
        self.builder, self.sizes = sweep.builder, sweep.sizes
        self.arms = [Region(self.builder.region) for _ in node.regions]
        self.inner = [Gradients(forward, sweep.active, self.sizes) for forward in node.regions]
        self.outputs: list[Value] = []

    def emit(self) -> None:
        node, outer = self.node, self.outer
        seeds = {index: outer.take(output) for index, output in enumerate(node.outputs) if output in outer}
        passing = {value: outer.take(value) for value in self.sweep.captured_sequences(node) if value in outer}
        for arm, inner in zip(self.arms, self.inner):
            with self.builder.inside(arm):
                for value, gradient in [*passing.items(), *((inner.region.results[i], g) for i, g in seeds.items())]:
                    inner.add(value, gradient)
                for index in seeds:
                    inner.mark(inner.region.results[index], outer.reached(node.outputs[index]))
                self.sweep.run(inner.region, inner)
        self.builder.location = node.location
        terms = [(x, self._export_term(term, inner)) for inner in self.inner for x, term in self._deferred(inner)]
        targets = dict.fromkeys(value for inner in self.inner for value in inner.targets())
        sums = [(value, self._export_sum(value)) for value in targets]
        marked = dict.fromkeys(value for inner in self.inner for value in inner.marked_outside())
        flags = [(value, self._export_flag(value)) for value in marked]
        for arm, forward in zip(self.arms, node.regions):
            BranchTape(node, forward, self.sizes).close(arm)
        self.builder.add(Node("If", node.inputs[:1], self.outputs, {}, self.arms, node.location))
        for value, term in terms:
            outer.add(value, term)
        for value, total in sums:
            outer.add(value, total)
        for value, flag in flags:
            outer.mark(value, flag)

    def _export_flag(self, value: Value) -> Tensor:
        flags = [inner.reached(value) for inner in self.inner]
        if all(map(is_sure, flags)):
            return flags[0]
        for arm, flag in zip(self.arms, flags):
            arm.results.append(flag.value)
        self.outputs.append(Value(flags[0].value.type))
        return Tensor(self.outputs[-1])

    def _deferred(self, inner: Gradients) -> list[tuple[Value, Term]]:
        """The terms that a loop around the `If` can stack."""
        loop = self.sizes.loop_around[inner.region]
        if loop is None or loop.parent is None:
            return []

        def is_regular(term: Term) -> bool:
            return all(self.sizes.is_fixed(part.dims, inner.region) for part in term.parts)

        return [(x, term) for x in inner.targets() if loop.parent.sees(x) for term in inner.take_terms(x, is_regular)]

    def _export_term(self, term: Term, source: Gradients) -> Term:
        for arm, inner in zip(self.arms, self.inner):
            with self.builder.inside(arm):
                for part in term.parts:
                    type_ = TensorType(part.dtype, part.dims)
                    arm.results.append(part.value if inner is source else self.sizes.filler(type_, inner.region))
        parts = [Value(filled_type(part.value.type)) for part in term.parts]
        self.outputs += parts
        return replace(term, parts=tuple(map(Tensor, parts)), padded=True)

    def _export_sum(self, value: Value) -> Value:
        for arm, inner in zip(self.arms, self.inner):
            with self.builder.inside(arm):
                arm.results.append(inner.take(value))
        self.outputs.append(Value(gradient_type(value.type)))
        return self.outputs[-1]


class _Loop:
    def __init__(self, sweep: Sweep, node: Node, outer: Gradients) -> None:
        self.sweep, self.outer, self.loop = sweep, outer, Loop(node)
        self.builder, self.sizes = sweep.builder, sweep.sizes
        self.tape = LoopTape(self.loop, self.sizes)
        self.inner = Gradients(self.loop.body, sweep.active, self.sizes)
        self.home, self.body = self.builder.region, Region(self.builder.region)
        self.body.add_parameter(Value(self.loop.trip.type, "trip", sizes=(dims.fresh("trip"),)))
        self.initial: dict[Value, Value] = {}  # these three are keyed by the body's parameters
        self.results: dict[Value, Value] = {}
        self.finals: dict[Value, Value] = {}
        self.stacks: dict[Value, Value] = {}
        self.sums: list[tuple[Value, Value]] = []  # forward values, and the parameters that end as their gradients

    def emit(self) -> None:
        node, inner, outer = self.loop.node, self.inner, self.outer
        sequences = self.sweep.captured_sequences(node)
        carried = [slot for slot in self.loop.carried if slot.parameter in self.sweep.active]
        slots = [self._carry(outer.take(x.output), x.parameter) for x in carried]
        passing = [self._carry(outer.take(value), value) for value in sequences]
        scanned = [(x.result, x.output, outer.take(x.output)) for x in self.loop.scanned if x.output in outer]
        unsteady = [x for x in carried if x.parameter not in self.sweep.reach.steady]
        flags = {x.parameter: self._carry_flag(outer.reached(x.output)) for x in unsteady}
        with self.builder.inside(self.body):
            for value, gradient in zip([*(x.result for x in carried), *sequences], slots + passing):
                inner.add(value, gradient)
            for x in carried:
                inner.mark(x.result, op.tensor(flags.get(x.parameter, True)))
            for result, output, gradient in scanned:
                self._seed_row(result, output, op.Gather(gradient, self.tape.forward_trip(self.body)))
            self.sweep.run(self.loop.body, inner)
            self.builder.location = node.location
            for x, slot in zip(carried, slots):
                self.results[slot] = inner.take(x.parameter)
                self.sums.append((x.initial, slot))
            for value, slot in zip(sequences, passing):
                self.results[slot] = inner.take(value)
                self.sums.append((value, slot))
            self.results.update((slot, inner.reached(parameter).value) for parameter, slot in flags.items())
            read = {value: self._on_any_trip(inner.reached(value)) for value in inner.marked_outside()}
            regular = [(x, term) for x in inner.targets() for term in inner.take_terms(x, self._is_regular)]
            ragged = [(x, term.flat()) for x in inner.targets() for term in inner.take_terms(x, lambda t: t.sparse)]
            lists = [self._collect(value, term) for value, term in ragged]
            for value in inner.targets():
                self._accumulate(value)
        stacks = [[(self._stack(part.value), part.dims) for part in term.parts] for _, term in regular]
        self._finish()
        for x in carried:
            outer.mark(x.initial, op.tensor(self.finals[flags[x.parameter]] if x.parameter in flags else True))
        for value, flag in read.items():
            outer.mark(value, self.tape.trips > 0 if flag is None else Tensor(flag))
        for value, slot in self.sums:
            outer.add(value, self.finals[slot])
        for (value, term), parts in zip(regular, stacks):
            outer.add(value, term.stacked([self._with_row_shape(*part) for part in parts]))
        for (value, term), slots in zip(ragged, lists):
            joined = (op.ConcatFromSequence(self.finals[slot], axis) for slot, axis in zip(slots, term.starts))
            outer.add(value, replace(term, parts=tuple(joined)))

    def _carry(self, initial: Value, like: Value) -> Value:
        """A new parameter of the backward loop, which holds a gradient of `like`."""
        parameter, final = (Value(self.sizes.seen_from_outside(gradient_type(like.type), self.loop.body)) for _ in "pf")
        self.initial[parameter], self.finals[parameter] = initial, final
        return self.body.add_parameter(parameter)

    def _carry_flag(self, initial: Tensor) -> Value:
        return self._carry(initial.value, initial.value)

    def _on_any_trip(self, flag: Tensor) -> Value | None:
        """An output that tells whether `flag` was ever true, or None if it is so on every trip."""
        if is_sure(flag):
            return None
        slot = self._carry_flag(op.tensor(False))
        self.results[slot] = either(Tensor(slot), flag).value
        return self.finals[slot]

    def _seed_row(self, result: Value, stack: Value, gradient: Tensor) -> None:
        reached = self.outer.reached(stack)
        self.inner.add(result, gradient)
        self.inner.mark(
            result, both(reached, is_nonzero(gradient)) if self.sweep.reach.is_partly_read(stack) else reached
        )

    def _accumulate(self, value: Value) -> None:
        """Sum the gradient of a value from outside the loop over the trips."""
        with self.builder.inside(self.home):
            slot = self._carry(self.outer.take_sum(value), value)
        self.results[slot] = op.Add(slot, self.inner.take(value)).value
        self.sums.append((value, slot))

    def _is_regular(self, term: Term) -> bool:
        return all(self.tape.can_stack(part.value) for part in term.parts)

    def _stack(self, part: Value) -> Tensor:
        """What `part` was on each trip, the last forward trip first."""
        if part.region is self.loop.body:
            return self.tape.stack(part)[::-1]
        type_ = TensorType(part.type.dtype, (self.tape.length, *(dims.fresh() for _ in part.type.shape)))
        return Tensor(self.stacks.setdefault(part, Value(type_)))

    def _with_row_shape(self, stack: Tensor, row: Sequence[Size]) -> Tensor:
        """After no trips, nothing else tells a stack the shape of its rows."""
        sizes = [op.Max(self.sizes.compute(size, self.loop.body), 0) for size in row]
        return op.Reshape(stack, [stack.size_of(0), *sizes])

    def _collect(self, value: Value, term: Term) -> list[Value]:
        """Carry a list of each part of a flat term. It starts with an empty one, since there may be no trips."""
        slots = []
        with self.builder.inside(self.home):
            empty = term.nothing(self.sizes.shape(Tensor(value), self.outer.region))
            firsts = [op.SequenceConstruct([part]) for part in empty]
        for first, part in zip(firsts, term.parts):
            slots.append(self._carry(first, first))
            self.results[slots[-1]] = op.SequenceInsert(slots[-1], part)
        return slots

    def _finish(self) -> None:
        slots, count = self.body.parameters[1:], self.tape.trips.value
        self.body.results = [op.tensor(np.True_).value, *(self.results[slot] for slot in slots), *self.stacks]
        self.tape.close(self.body)
        inputs = [count, None, *(self.initial[slot] for slot in slots)]
        outputs = [*(self.finals[slot] for slot in slots), *self.stacks.values()]
        self.builder.add(Node("Loop", inputs, outputs, {}, [self.body], self.loop.node.location))
