"""What slices, joins and writes do to a grid is the same on every trip, so it is worked out once.

They are replayed in front of the loop, on the numbers of the elements. Most of the result is one array, shifted. A trip
scatters the rest, the patch, into that: the margins, and whatever the boundary conditions copy or set.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Size, Value
from py2onnx.ir.queries import operands
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import compute, compute_shape, is_visible
from py2onnx.passes.loops.bands import rows_written
from py2onnx.passes.loops.frames.layout import Corner, Field, Frame, Shape, elements, moved

_MOVERS = frozenset(
    {"Concat", "Expand", "Gather", "Reshape", "ScatterND", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
)


@dataclass(frozen=True, eq=False)
class Source:
    """An array whose elements have the numbers from `first` on: as they lie in the frame, if it is `framed`."""

    value: Value
    framed: bool
    first: Size
    length: Size


@dataclass(frozen=True)
class Trace:
    """Where the elements of an array come from."""

    numbers: Tensor
    others: tuple[Source, ...]  # the sources of all elements that are not where `main` has them
    main: Source | None = None
    corner: Corner = ()  # the array's first element would be this one of `main`
    axes: tuple[int, ...] = ()  # those of `main`, in the order that the array has them

    @property
    def is_upright(self) -> bool:
        return self.main is not None and list(self.axes) == sorted(self.axes)


def moved_places(node: Node, body: Region) -> range:
    """The places of the operands whose elements `node` moves, if it does nothing else, and alike on every trip."""
    if node.op not in _MOVERS or node.attributes.get("reduction", "none") != "none":
        return range(0)
    inputs = operands(node)
    places = {"Concat": range(len(inputs)), "ScatterND": range(0, 3, 2)}.get(node.op, range(1))
    is_fixed = all(is_visible(x.type.shape) if k in places else x.region is not body for k, x in enumerate(inputs))
    return places if is_fixed and is_visible(node.outputs[0].type.shape) else range(0)


class Tracer:
    """It emits in the current region, which is in front of the loop."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._numbered: Size = 1  # padding has 0

    def start(self, value: Value, framed: bool) -> Trace:
        frame, shape = self._frame, Tensor(value).dims
        source = Source(value, framed, self._numbered, frame.size if framed else frame.usual(math.prod(shape)))
        self._numbered += source.length
        numbers = _numbers(source.first, source.length)
        if not framed:
            return Trace(op.Reshape(numbers, compute_shape(shape)), (source,))
        return Trace(frame.cut(Field(numbers, frame.origin), shape), (), source, frame.origin, tuple(range(len(shape))))

    def replay(self, node: Node, parts: dict[int, Trace]) -> Trace:
        """`parts` has the traces of the moved operands, by their places."""
        inputs = [parts[k].numbers.value if k in parts else x for k, x in enumerate(node.inputs)]
        numbers = Tensor(op.rebuild(node, inputs)[0])
        place, step = self._bulk(node, parts)
        bulk, rest = parts[place], [part for k, part in parts.items() if k != place]
        if node.op == "Transpose" and bulk.main:
            return replace(bulk, numbers=numbers, axes=tuple(bulk.axes[k] for k in node.attributes["perm"]))
        if step is None or not bulk.main or not (bulk.is_upright or step == self._frame.origin):
            return Trace(numbers, _sources(parts.values()))
        others = tuple(dict.fromkeys(bulk.others + _sources(rest)))
        return replace(bulk, numbers=numbers, others=others, corner=moved(bulk.corner, step))

    def _bulk(self, node: Node, parts: dict[int, Trace]) -> tuple[int, Corner | None]:
        """Which operand gives most of the result, and where in it the result would start."""
        inputs, step = operands(node), list(self._frame.origin)
        if node.op == "Concat":
            place, axis = max(parts, key=lambda k: elements(inputs[k])), node.attributes["axis"]
            if not parts[place].main:
                return place, None
            step[axis] = -sum(Tensor(x).dims[axis] for x in inputs[:place])
            return place, tuple(step)
        if node.op != "ScatterND":
            return 0, self._frame.step_into(node) if parts[0].is_upright else None
        if 2 * elements(inputs[2]) < elements(inputs[0]):
            return 0, tuple(step)
        if (rows := rows_written(node, Tensor(inputs[0]))) is None:
            return 0, None
        self._frame.premises.append(rows[0])
        return 2, (-rows[0], *step[1:])

    def patch(self, trace: Trace, shape: Shape) -> Iterator[tuple[Source, Tensor, Tensor]]:
        """For each source, the places in the frame that take its elements, and their places in it."""
        assert trace.main is not None
        frame, numbers = self._frame, self._frame.lay(trace.numbers, shape).flat
        expected = frame.shifted(Field(_numbers(trace.main.first, frame.size), trace.corner), frame.origin)
        places = op.Reshape(op.NonZero(op.Not(op.Equal(numbers, expected))), [-1])
        taken = op.GatherElements(numbers, places)
        for source in trace.others:
            within = taken - compute(source.first)
            is_its = op.And(within >= 0, within < compute(source.length))
            yield source, op.Compress(places, is_its, 0), op.Compress(within, is_its, 0)


def _numbers(first: Size, count: Size) -> Tensor:
    return op.Reshape(op.Range(compute(first), compute(first + count), 1), compute_shape([count]))


def _sources(traces: Iterable[Trace]) -> tuple[Source, ...]:
    return tuple(dict.fromkeys(source for trace in traces for source in (*trace.others, trace.main) if source))
