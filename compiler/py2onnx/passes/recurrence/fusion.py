"""Building the operator for a cell, and the two loops around it.

The first loop gathers the cell's inputs for every trip. The second does the rest of the body, and reads the states
from the operator's output. Neither carries the cell, so as a rule both become whole-array operations later.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Value
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import contains, has_failure, needed_nodes, reads
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import bare
from py2onnx.ops.sizes import compute, is_visible
from py2onnx.passes.recurrence.cells import Cell, Matcher
from py2onnx.passes.recurrence.masks import Trend, is_binary
from py2onnx.passes.recurrence.polynomials import ZERO, NoMatch, Polynomial, require
from py2onnx.passes.simplify import Copier


class Fusion:
    """Emits into a region that runs only if the loop makes a trip. The loop itself is left as it is."""

    def __init__(self, loop: Loop, cell: Cell, matcher: Matcher) -> None:
        self._loop, self._cell, self._matcher = loop, cell, matcher
        self._h = cell.states[0].parameter
        self._is_batched = self._h.type.rank == 2
        self._sources = list(dict.fromkeys(x for gate in cell.gates for x in gate.terms if x is not self._h))
        self._inputs = [*self._sources, *filter(None, [cell.mask])]
        require(all(is_visible(x.type.shape) for x in self._inputs))
        self._early = needed_nodes(loop.body, self._inputs)
        self._others = [slot for slot in loop.carried if slot not in cell.states]
        self._readings: dict[Value, str] = {}
        self._late = self._find_late_nodes()

    def _find_late_nodes(self) -> list[Node]:
        """The rest of the body. It may read h, but the operator gives c only after the last trip."""
        loop, early = self._loop, set(self._early)
        wanted = {slot.result for slot in self._others} | {scan.result for scan in loop.scanned}
        late = []
        for node in reversed(loop.body.nodes):
            for output in node.outputs:
                if output in wanted and (reading := self._reading(output)):
                    self._readings[output] = reading
                    wanted.remove(output)
            if (
                not wanted.isdisjoint(node.outputs)
                or contains(node, {"Check"})
                or (has_failure(node) and node not in early)
            ):
                late.append(node)
                wanted.update(reads(node))
        require(all(slot.parameter not in wanted for slot in self._cell.states[1:]))
        self._readings.update({self._h: "previous"} if self._h in wanted else {})
        return late[::-1]

    def _reading(self, value: Value) -> str | None:
        """Whether `value` is the new h, and what it is in a frozen row."""
        matcher, result = self._matcher, self._cell.states[0].result
        if value is result:
            return "held"
        try:
            if value.type != result.type or matcher.stepping(value) != matcher.stepping(result):
                return None
            frozen = matcher.frozen(value)
        except NoMatch:
            return None
        return (
            "zeroed"
            if frozen == ZERO
            else "held"
            if self._cell.mask is None or frozen == Polynomial.of(self._h)
            else None
        )

    def emit(self, plain_loop: Callable[[], list[Value]]) -> list[Value]:
        """The loop's outputs. `plain_loop` is the fallback for values on which the operator would differ.

        The equations match over real numbers only: the packed weights hold zeros that Python never multiplies an
        infinity by, and the operator skips a masked step whose NaN Python would spread.
        """
        weights = self._weights()
        stacks = self._repeat(self._early, [], self._inputs, {})[1]
        starts, mask = [slot.initial for slot in self._cell.states], self._cell.mask
        test = op.AllModerate(*weights, *starts, *stacks[: len(self._sources)])
        if self._is_batched:
            test &= op.Greater(compute(Tensor(starts[0]).dims[0]), 0)
        if mask is not None and not is_binary(mask):
            test &= op.ReduceMin(op.Equal(stacks[-1], 0) | op.Equal(stacks[-1], 1), keepdims=0)
        return list(map(bare, op.cond(test, lambda: self._run(weights, stacks), plain_loop)))

    def _weights(self) -> list[Tensor]:
        gates, dtype = self._cell.gates, self._h.type.dtype
        zeros = op.full([1, *gates[0].shape], 0, dtype)

        def packed(sources: Sequence[Value]) -> Tensor:
            blocks = [op.Concat([gate.matrix(x) for x in sources] or [zeros], 0) for gate in gates]
            return op.Transpose(op.Concat(blocks, 1))[None]

        last = self._cell.recurrent_bias
        biases = [*(gate.bias for gate in gates), *[None] * (len(gates) - 1), None if last is None else last.bias]
        return [packed(self._sources), packed([self._h]), op.Concat([zeros if b is None else b for b in biases], 1)]

    def _run(self, weights: list[Tensor], stacks: list[Tensor]) -> list[Value]:
        loop, cell = self._loop, self._cell
        starts = [op.Unsqueeze(slot.initial, [0] if self._is_batched else [0, 1]) for slot in cell.states]
        trips, rows = Tensor(loop.count, weak=True), compute(starts[0].dims[1])  # type: ignore[arg-type]
        sources = [x if self._is_batched else op.Unsqueeze(x, [1]) for x in stacks[: len(self._sources)]]
        x = op.Concat(sources, 2) if sources else op.full([trips, rows, 1], 0, self._h.type.dtype)
        steps = _Steps(None, True)
        if cell.mask is not None:
            alive = op.Cast(stacks[-1], bool)
            alive = op.Reshape(alive, [trips, compute(next(iter(Tensor(cell.mask).dims), 1))])
            never_restarts = Trend(loop)(cell.mask) in (0, -1 if cell.alive else 1)
            steps = _Steps(op.Expand(alive if cell.alive else ~alive, [1, rows]), never_restarts)
        op.current().location = loop.node.location
        operator = getattr(op, cell.operator)
        y, *finals = operator(steps.packed(x), *weights, steps.lengths(), *starts, **cell.attributes, tested=1)
        series = {value: steps.unpacked(op.Squeeze(y, [1]), starts[0], way) for value, way in self._readings.items()}
        series = {value: found if self._is_batched else op.Squeeze(found, [1]) for value, found in series.items()}
        carried, scanned = self._repeat(self._late, self._others, [scan.result for scan in loop.scanned], series)
        outputs = {
            slot: op.Squeeze(last, [0] if self._is_batched else [0, 1]) for slot, last in zip(cell.states, finals)
        }
        outputs.update(zip(self._others, carried))
        return [*(bare(outputs[slot]) for slot in loop.carried), *map(bare, scanned)]

    def _repeat(
        self, nodes: list[Node], slots: Sequence[Any], rows: Sequence[Value], series: dict[Value, Tensor]
    ) -> tuple[list[Any], list[Tensor]]:
        """A loop over some nodes of the body, which picks the values in `series` from there."""

        def body(trip: Tensor, *carried: Any) -> tuple[None, list[Value], list[Value]]:
            copier = Copier()
            for old, new in zip([self._loop.trip, *(slot.parameter for slot in slots)], [trip, *carried]):
                copier.bind(old, bare(new))
            copier.values.update({value: op.Gather(stack, trip).value for value, stack in series.items()})
            copier.copy_all(nodes)
            return None, [copier.read(slot.result) for slot in slots], [copier.read(row) for row in rows]

        return op.loop(self._loop.count, None, [slot.initial for slot in slots], body)


class _Steps:
    """The operator takes each row's steps first, and a length. So where a row may pause, its steps are moved up."""

    def __init__(self, alive: Tensor | None, is_prefix: bool) -> None:
        self._alive, self._is_prefix = alive, is_prefix  # (trips, rows)

    def lengths(self) -> Tensor | None:
        return None if self._alive is None else op.Cast(op.ReduceSum(op.Cast(self._alive, np.int32), [0], 0), np.int64)

    def packed(self, x: Tensor) -> Tensor:
        if self._alive is None or self._is_prefix:
            return x
        return _pick_for_each_row(x, op.TopK(op.Cast(self._alive, np.int64), self._alive.size_of(0), axis=0)[1])

    def unpacked(self, y: Tensor, start: Tensor, reading: str) -> Tensor:
        if self._alive is not None and not (self._is_prefix and reading == "zeroed"):
            y = _pick_for_each_row(op.Concat([start, y], 0), op.CumSum(op.Cast(self._alive, np.int64), 0))
            y = op.Where(self._alive[:, :, None], y, 0) if reading == "zeroed" else y
        return op.Concat([start, y], 0)[:-1] if reading == "previous" else y


def _pick_for_each_row(x: Tensor, steps: Tensor) -> Tensor:
    count, rows, width = x.shape
    return op.Gather(op.Reshape(x, [count * rows, width]), steps * rows + op.arange(rows))
