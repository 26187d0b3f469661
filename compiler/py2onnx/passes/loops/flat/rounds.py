"""Independent runs of a recurrence, side by side: round `k` makes step `k` of every run that is that long."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Value
from py2onnx.ir.queries import is_small
from py2onnx.ops import Tensor
from py2onnx.passes.loops.flat.attempt import Attempt, expect
from py2onnx.passes.loops.flat.segments import Segments

_STEPS_OF_A_ROUND = 6  # that it must make, on average, to be quicker than the steps one by one
_FREE_ROUNDS = 8

# From the numbers of some runs, the number of the step, and their state: their next state, and what they leave.
Step = Callable[[Attempt, Tensor, Tensor, Sequence[Tensor]], list[Tensor]]


def in_rounds(
    attempt: Attempt, runs: Segments, state: Sequence[Tensor], left: Sequence[Value], step: Step
) -> tuple[list[Tensor], list[Tensor]]:
    """The last state of each run, and for each of `left` its value after every step, run by run.

    Rounds go in phases of 1, 2, 4 and so on, and a phase takes only the runs that reach it. So the work is in
    proportion to the steps, even if one run is far longer than the others.
    """
    expect(all(map(is_small, left)))
    longest = op.ReduceMax(op.Concat([runs.widths, op.tensor([0], np.int64)]), keepdims=0)
    attempt.require((longest - _FREE_ROUNDS) * _STEPS_OF_A_ROUND <= runs.total)
    attempt.settle()

    def blank(count: Tensor | int) -> list[Tensor]:
        return [op.full([count, *Tensor(x).shape], 0, x.type.dtype) for x in left]

    def phase(_: Tensor, first: Tensor, __: Tensor, *stacks: Tensor) -> Any:
        chosen = _where(runs.widths > first)
        widths, end = op.Gather(runs.widths, chosen), op.Min(2 * first + 1, longest)

        def round_(number: Tensor, _: Tensor, *own: Tensor) -> Any:
            active, inner = _where(widths > first + number), attempt.anew()
            old = [*own, *blank(chosen.size_of(0))]
            new = step(inner, op.Gather(chosen, active), first + number, [op.Gather(x, active) for x in own])
            ok, results = inner.finish([_put(x, active, y).value for x, y in zip(old, new)], [x.value for x in old])
            return ok, [ok, *results[: len(own)]], results[len(own) :]

        start = [op.Gather(x, chosen) for x in stacks[: len(state)]]
        (ok, *own), rows = op.loop(end - first, None, [op.tensor(True), *start], round_)
        results = [_put(x, chosen, y) for x, y in zip(stacks, own)]
        for whole, padded in zip(stacks[len(state) :], rows):
            steps = op.Unsqueeze(op.arange(padded.size_of(0)) + first, [1])
            made = op.Transpose(op.NonZero(steps < widths))
            places = op.GatherND(steps + op.Gather(runs.offsets, chosen), made)
            results.append(_put(whole, places, op.GatherND(padded, made)))
        return op.And(ok, end < longest), [end, ok, *results], []

    start = [op.tensor(0, np.int64), op.tensor(True), *state, *blank(runs.total)]
    (_, ok, *results), _ = op.loop(None, longest > 0, start, phase)
    attempt.require(ok)
    attempt.settle()
    return results[: len(state)], results[len(state) :]


def _where(mask: Tensor) -> Tensor:
    return op.Gather(op.NonZero(mask), 0)


def _put(x: Tensor, rows: Tensor, new: Tensor) -> Tensor:
    return op.ScatterND(x, op.Unsqueeze(rows, [1]), new)
