"""Following a body's reads and writes of its sinks, and noting each write as an update."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, TensorType, Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.integers import TOO_WIDE
from py2onnx.ops.sizes import is_visible
from py2onnx.passes.loops.flat.attempt import Attempt, UnsuitableError, expect
from py2onnx.passes.loops.flat.ragged import Ragged, RaggedBatch
from py2onnx.passes.loops.flat.segments import Segments
from py2onnx.passes.loops.flat.sinks import COMBINATIONS, Sink, Update, is_place, signed, term_of
from py2onnx.passes.loops.vectorising import only_guards

_COMPARISONS = {"Greater": True, "GreaterOrEqual": True, "Less": False, "LessOrEqual": False}  # is the left larger?


@dataclass
class _Cell:
    """`array[indices]`, or that combined with a term by `step`. It is never computed."""

    array: Value
    indices: list[Value]
    step: Node | None = None
    term: Value | None = None
    kind: str | None = None  # the scatter's reduction that does the same


@dataclass
class _Window:
    """`array[first : first + widths]`, likewise."""

    array: Value
    first: Tensor
    widths: Tensor
    batch: RaggedBatch
    step: Node | None = None
    term: Value | None = None


@dataclass
class Body:
    regions: set[Region]
    uses: dict[Value, list[Node | Region]]
    guessing: bool = False  # whether trips may read a vector's cells as they were before all of them
    unwritten: set[Value] = field(default_factory=set)  # the versions that an inner loop may read likewise
    sinks: dict[Value, Sink] = field(default_factory=dict)  # by each of their versions
    cells: dict[Value, _Cell] = field(default_factory=dict)
    windows: dict[Value, _Window] = field(default_factory=dict)
    skipped: set[Node] = field(default_factory=set)

    def skip_overflow_checks(self, step: Node, total: Value) -> bool:
        """Leave out the checks on `step`, which adds to `total`, and tell whether there are any."""
        pending = [x for value in (total, step.outputs[0]) for x in self.uses[value] if x is not step]
        guards = [x for x in pending if isinstance(x, Node) and x.op not in ("ScatterND", "Check")]
        found = False
        for guard in guards:
            if not guard.regions and guard.failure is None and only_guards(guard, self.uses):
                self._skip(guard)
                found = True
        return found

    def _skip(self, node: Node) -> None:
        expect(node.failure in (None, TOO_WIDE))
        self.skipped.add(node)
        for reader in (reader for output in node.outputs for reader in self.uses[output]):
            assert isinstance(reader, Node)
            self._skip(reader)


class Writer(RaggedBatch):
    def __init__(self, count: Tensor, attempt: Attempt, body: Body, trips: Tensor) -> None:
        """`trips` tells which of the outermost loop's trips each row belongs to."""
        super().__init__(count, attempt)
        self.body, self.trips, self.repeated = body, trips, False
        self.steps = trips  # in an inner loop, the rows in the order of time

    def knows(self, value: Value) -> bool:
        if value.region not in self.body.regions:
            return True
        return value in self.stacks or value in self.copies or value in self.ragged

    def even(self, value: Value) -> Tensor:
        expect(self.knows(value) and value not in self.ragged and isinstance(value.type, TensorType))
        if not self.varies(value):
            self.room_for_all(value)
        return self.whole(value)

    def rows(self, value: Value, shape: Sequence[Tensor | int]) -> Tensor:
        """The stack of `value`, broadcast to `shape` on each trip."""
        rows = op.Unsqueeze(self.even(value), range(1, 1 + len(shape) - value.type.rank))
        if shape:
            self.attempt.require_room(self.count, *shape)
            for have, want in zip(rows.shape[1:], shape):
                self.attempt.require(op.Or(op.equal(have, want), op.equal(have, 1)))
            self.attempt.settle()
        return op.Expand(rows, [1, *shape])

    def update(self, node: Node) -> None:
        """Take a node that reads a sink, or a part of one."""
        body, inputs = self.body, operands(node)
        if any(x in body.windows for x in inputs):
            self._use_window(node)
        elif totals := [x for x in inputs if x in body.sinks and not x.type.rank]:
            expect(all(isinstance(x.type, TensorType) for x in totals))
            body.cells.update((x, _Cell(x, [])) for x in totals)
            self._use_cell(node)
        elif inputs[0] in body.sinks:
            self._use_sink(node, *inputs)
        else:
            self._use_cell(node)

    def commit(self, value: Value) -> None:
        """If `value` is a carried number with something added, make it that sink's next version."""
        cell = self.body.cells.get(value)
        if cell and not cell.indices and cell.step and cell.term and cell.kind and value not in self.body.sinks:
            places = op.full([self.count, 1], 0, np.int64)
            self._note(cell.array, cell.kind, places, signed(cell.step, self.even(cell.term)))
            self._advance(cell.array, value)

    def _note(self, x: Value, kind: str, places: Tensor, terms: Tensor, pieces: Segments | None = None) -> None:
        """An update with a row for each trip, or for each element of `pieces`."""
        batch = self if pieces is None else RaggedBatch(pieces.total, self.attempt)
        trips, steps = self._times(pieces)
        self.body.sinks[x].updates.append(Update(kind, places, terms, batch, trips, steps, self.repeated))

    def _times(self, pieces: Segments | None) -> list[Tensor]:
        return [each if pieces is None else pieces.spread(each) for each in (self.trips, self.steps)]

    def keeps_the_extreme(self, node: Node) -> bool:
        """Take `if v > x[i]: x[i] = v`, if that is what `node` is."""
        test, (then, otherwise) = self.body.cells.get(operands(node)[0]), node.regions
        if not test or not test.step or test.step.op not in _COMPARISONS or otherwise.results != [test.array]:
            return False
        *others, write = then.nodes or [node]
        expect(write.op == "ScatterND" and then.results == write.outputs and not otherwise.nodes)
        expect(write.inputs[0] is test.array and write.inputs[2] is test.term)
        for other in others:
            expect(other.op in ("Unsqueeze", "Concat", "Cast") and all(map(self.knows, operands(other))))
            self.emit(other)
        kind = "max" if _COMPARISONS[test.step.op] == (test.step.inputs[0] is test.term) else "min"
        self.body.cells[new := Value(operands(write)[2].type)] = replace(test, kind=kind)
        self._write(write, test.array, operands(write)[1], new)
        self._advance(test.array, node.outputs[0])
        return True

    def _use_sink(self, node: Node, x: Value, *rest: Value) -> None:
        sink, [output, *_] = self.body.sinks[x], node.outputs
        if node.op == "Shape":
            expect(is_visible(x.type.shape))  # or it grows
            self.copies[output] = op.rebuild(node, [sink.initial])[0]
        elif node.op == "Gather" and self.body.guessing and x.type.rank == 1 and self._is_unwritten(x):
            self._guess(sink, rest[0], output)
        elif node.op == "Gather":
            self._index(node, _Cell(x, []))
        elif node.op == "Slice":
            expect(rest[2].sizes == (0,) and all(map(self.knows, rest)) and is_visible(x.type.shape))
            expect(len(rest) == 3 or all(isinstance(y, Node) and y.op == "Shape" for y in self.body.uses[output]))
            first, widths, _ = self.bounds(rest[0], rest[1], self.size(sink.initial, 0), *rest[3:])
            self.body.windows[output] = _Window(x, first, op.Expand(widths, [self.count]), self)
        elif node.op == "ScatterND":
            expect(is_visible(x.type.shape))
            (self._write_pieces if rest[0] in self.ragged else self._write)(node, x, *rest)
            self._advance(x, output)
        elif node.op == "Reshape":
            expect(node.failure is None and rest[0].sizes == sink.initial.type.shape)
            self._advance(x, output)
        else:
            expect(node.op in ("SequenceInsert", "Concat") and len(rest) == 1 and rest[0] in self.ragged)
            expect(node.op != "Concat" or node.attributes["axis"] == self.ragged[rest[0]].axis == 0)
            self.attempt.require(self.count > 0)
            self.attempt.settle()
            sink.pieces.append(self.ragged[rest[0]])
            self._advance(x, output)

    def _is_unwritten(self, x: Value) -> bool:
        return x is self.body.sinks[x].first or x in self.body.unwritten

    def _guess(self, sink: Sink, index: Value, output: Value) -> None:
        pieces = self.ragged.get(index)
        expect(index.type.rank == (pieces is not None))
        at = self.even(index) if pieces is None else pieces.data
        self.attempt.require_inside(at, Tensor(sink.initial).size_of(0))
        self.attempt.settle()
        trips, steps = self._times(None if pieces is None else pieces.segments)
        sink.reads.append((at, trips, steps if self.repeated else None))
        if pieces is None:
            self.stacks[output] = op.Gather(sink.initial, at)
        else:
            self.ragged[output] = Ragged(op.Gather(sink.initial, at), 0, pieces.segments)

    def _advance(self, old: Value, new: Value) -> None:
        sink = self.body.sinks[new] = self.body.sinks[old]
        expect(sink.latest is old)
        sink.latest = new

    def _index(self, node: Node, cell: _Cell) -> None:
        index = operands(node)[1]
        expect(is_visible(cell.array.type.shape))
        expect(cell.step is None and not node.attributes["axis"] and not index.type.rank and self.knows(index))
        self.attempt.require_inside(
            self.plain(index), self.size(self.body.sinks[cell.array].initial, len(cell.indices))
        )
        self.body.cells[node.outputs[0]] = _Cell(cell.array, [*cell.indices, index])

    def _use_cell(self, node: Node) -> None:
        cells, inputs = self.body.cells, operands(node)
        if node.op == "Gather" and inputs[0] in cells:
            return self._index(node, cells[inputs[0]])
        if node.op == "Where" and self.knows(inputs[0]):
            return self._choose(node, *inputs)
        old = next((x for x in inputs if x in cells and cells[x].step is None), None)
        if old is None:
            raise UnsuitableError
        if node.op in _COMPARISONS:
            term, kind = inputs[1 - inputs.index(old)], None
        elif node.op == "Where":  # Python's max and min
            test, term = made_by(inputs[0], *_COMPARISONS), inputs[1 if inputs[2] is old else 2]
            if test is None or not {term, old} == set(test.inputs) == set(inputs[1:]):
                raise UnsuitableError
            kind = "max" if _COMPARISONS[test.op] == (test.inputs[0] is inputs[1]) else "min"
        else:
            expect(term_of(node, old))
            term, kind = inputs[1 - inputs.index(old)], COMBINATIONS[node.op]
            self.body.sinks[cells[old].array].exact |= self.body.skip_overflow_checks(node, old)
        expect(self.knows(term) and term.type.rank <= old.type.rank)
        cells[node.outputs[0]] = replace(cells[old], step=node, term=term, kind=kind)

    def _choose(self, node: Node, condition: Value, *options: Value) -> None:
        """`cell + a if condition else cell + b` is `cell + (a if condition else b)`."""
        expect(not condition.type.rank and all(x in self.body.cells and not x.type.rank for x in options))
        first, second = cells = [self.body.cells[x] for x in options]
        expect(first.array is second.array and first.indices == second.indices)
        expect({cell.kind for cell in cells if cell.step} == {"add"})
        nothing = op.tensor(-0.0 if options[0].type.dtype.kind == "f" else 0, options[0].type.dtype)
        a, b = (signed(cell.step, self.even(cell.term)) if cell.step and cell.term else nothing for cell in cells)
        term = Value(node.outputs[0].type, region=node.outputs[0].region)
        self.stacks[term] = op.Where(self.even(condition), a, b)
        self.body.cells[node.outputs[0]] = replace(first, step=node, term=term, kind="add")

    def _write_pieces(self, node: Node, x: Value, place: Value, new: Value) -> None:
        """`x[indices] = new`, with another number of indices on each trip."""
        places, terms = self.ragged[place], self.ragged.get(new)
        if terms is None or places.axis or terms.axis or place.type.shape[1:] != (1,) or x.type.rank != 1:
            raise UnsuitableError
        self.attempt.require_inside(places.data, self.size(self.body.sinks[x].initial, 0))
        self._note(x, node.attributes["reduction"], places.data, terms.data, self.common(places, terms))

    def _write(self, node: Node, x: Value, place: Value, new: Value) -> None:
        expect(place.type.rank == 1)
        sink = self.body.sinks[x]
        kind, step, shape = node.attributes["reduction"], node, Tensor(sink.initial).shape
        places, depth = self.even(place), int(Tensor(place).size_of(0))
        if (cell := self.body.cells.get(new)) is None:
            self.attempt.require_inside(places, op.shape_tensor(shape[:depth]))
        elif cell.step and cell.term and cell.kind and kind == "none" and cell.array is sink.latest:
            kind, step, new = cell.kind, cell.step, cell.term
            if not is_place(place, cell.indices):  # a list's index is counted from the front before it is written
                expect(is_place(place, cell.indices, wrapped=True))
                for axis, index in enumerate(map(self.even, cell.indices)):
                    self.attempt.require(op.Equal(places[:, axis], op.Where(index < 0, index + shape[axis], index)))
        else:
            raise UnsuitableError
        self.attempt.settle()
        self._note(x, kind, places, signed(step, self.rows(new, shape[depth:])))

    def _use_window(self, node: Node) -> None:
        windows, inputs = self.body.windows, operands(node)
        old = next(x for x in inputs if x in windows)
        window = windows[old]
        expect(all(windows[x].batch is self for x in inputs if x in windows))
        if node.op == "Shape":
            sizes = [window.widths, *Tensor(self.body.sinks[window.array].initial).shape[1:]]
            sizes = sizes[node.attributes.get("start", 0) : node.attributes.get("end")]
            self.stacks[node.outputs[0]] = op.Concat([op.Unsqueeze(op.Expand(n, [self.count]), [1]) for n in sizes], 1)
        elif node.op == "Concat":
            expect(len(inputs) in (2, 3) and not node.attributes["axis"])
            self._splice(node, inputs)
        elif node.op in ("Expand", "Reshape"):
            expect(old.type.rank == 1 and inputs[1].type.shape == (1,))
            self.attempt.require(op.Equal(self.even(inputs[1])[:, 0], window.widths))
            windows[node.outputs[0]] = window
        else:
            term = term_of(node, old)
            expect(window.step is None and term and self.knows(term) and old.type.rank == 1)
            windows[node.outputs[0]] = replace(window, step=node, term=term)

    def _splice(self, node: Node, parts: list[Value]) -> None:
        """`x[a:b] = new`, which is spelled as `Concat(x[:a], new, x[b:])`, or without the head or the tail."""
        windows, require = self.body.windows, self.attempt.require
        head, tail = (windows.get(x) if made_by(x, "Slice") else None for x in (parts[0], parts[-1]))
        kept, (new, *others) = head or tail, parts[head is not None : len(parts) - (tail is not None)] or parts
        if kept is None or others:
            raise UnsuitableError
        sink, kind, step = self.body.sinks[kept.array], "none", node
        size, *row = Tensor(sink.initial).shape
        nothing = replace(kept, first=op.tensor(0), widths=op.full([self.count], 0, np.int64))
        before, after = head or nothing, tail or replace(nothing, first=op.tensor(size))
        expect(before.array is after.array and before.first.const == 0)
        widths = size - before.widths - after.widths
        require(op.And(widths >= 0, op.Equal(after.first + after.widths, size)))
        segments = Segments.of(widths, self.attempt, *map(op.tensor, row))
        if (window := windows.get(new)) is not None:
            if window.step is None or window.term is None or window.array is not before.array:
                raise UnsuitableError
            require(op.And(op.Equal(window.first, before.widths), op.Equal(window.widths, widths)))
            kind, step, new = COMBINATIONS[window.step.op], window.step, window.term
        expect(self.knows(new))
        if new.type.rank:
            pieces = self.as_ragged(new, 0, segments)
            expect(not pieces.axis)
            require(op.Equal(pieces.segments.widths, widths))
            for have, want in zip(pieces.data.shape[1:], row):
                require(op.equal(have, want))
            self.attempt.settle()
        terms = pieces.data if new.type.rank else segments.spread(self.even(new))
        places = op.Unsqueeze(segments.count_from(before.widths), [1])
        self._note(before.array, kind, places, signed(step, terms), segments)
        self._advance(before.array, node.outputs[0])
