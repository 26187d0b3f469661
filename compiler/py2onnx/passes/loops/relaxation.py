"""A recurrence of floats, solved by running all trips at once, over and over, each on what the others last gave.

After `k` rounds the first `k` trips are right, and a round that changes no bit has found what the loop computes. A
recurrence that forgets its past, as a smoother, a sweep of Seidel's or a well-conditioned triangular solve does, gets
there in a few dozen rounds whatever its length. One that does not is left to the loop.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import reduce

from py2onnx import ops as op
from py2onnx.ir import Node, Value
from py2onnx.ir.loops import ENTERED
from py2onnx.ir.queries import operands
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import compute, compute_shape
from py2onnx.passes.loops.accesses import Accesses
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.boxes import Span
from py2onnx.passes.loops.parts import Sweep, cut, put, sized, supply
from py2onnx.passes.loops.premises import insist
from py2onnx.passes.loops.speculation import are_identical
from py2onnx.passes.loops.subscripts import Part, Write
from py2onnx.passes.loops.traversal import dependents

MOST_ROUNDS_IN_FULL = 96  # trips, up to which it goes on until it has the answer
_MOST_ROUNDS = 512
_ROUNDS_PER_TEST = 4
_LONGEST_ROUND = 32  # nodes
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")


@dataclass(frozen=True)
class _Product:
    """`value` is `sign * matrix @ cells + offset`."""

    value: Value
    matrix: Tensor
    offset: Tensor | None
    sign: float


class Relaxation:
    def __init__(self, accesses: Accesses) -> None:
        self._accesses, self._trips = accesses, accesses.trips
        self.lagging: dict[Value, tuple[Part, Write]] = {}  # the reads of what earlier trips wrote
        self.cells: dict[Write, Sweep] = {}  # those writes

    @property
    def is_triangular(self) -> bool:
        return any(self._trips.is_ragged(span) for read, _ in self.lagging.values() for span in read.box)

    def add(self, read: Part, write: Write) -> None:
        """Admit a read of a scalar that each trip replaces, or of a line of which each trip settles one cell."""
        trips, own, sweep = self._trips, write.part.box, Sweep(self._trips, write.part)
        insist(not write.part.order and write.value.type.dtype in ("float32", "float64"))
        if sweep.moving:
            insist(sweep.is_dense and trips.are_apart(read.box, own) and trips.is_past(read.box, own))
        insist(all(read.box[axis] == span for axis, span in enumerate(own) if axis not in sweep.moving))
        self.lagging[self._accesses.reads[read]] = read, write
        self.cells[write] = sweep

    def solve(self, batch: Batch) -> Tensor:
        """Give `batch` the written cells and the lagging reads, and tell whether they are right."""
        if not self.cells:
            return op.tensor(True)
        code, wanted, count = self._accesses.code, [write.value for write in self.cells], batch.count
        waiting = dependents(code.region, self.lagging)
        core = code.nodes_for(wanted, lambda x: x not in waiting)
        insist(len(core) <= _LONGEST_ROUND and not any(x.type.rank for node in core for x in node.outputs))
        code.run(batch, [x for x in (*wanted, *(x for node in core for x in operands(node))) if x not in waiting])
        first = list(map(self._first_guess, self.cells))
        if product := self._product_ahead(batch, core):
            first = [op.Unsqueeze(first[0], [0])]

        per_test = _ROUNDS_PER_TEST * (2 if product else 1)  # whose rounds have fewer nodes

        def one_round(guess: list[Tensor]) -> list[Tensor]:
            scratch = batch.nested()
            if product:
                scratch.stacks[product.value] = op.Gemm(
                    guess[0], product.matrix, product.offset, product.sign, transB=1
                )
            else:
                self._supply(scratch, dict(zip(self.cells, guess)))
            code.run(scratch, wanted)
            return [sized(scratch.whole(x), like.dims) for x, like in zip(wanted, first)]

        if (factor := self._constant_factor(batch, core)) is not None:
            first = [_unrolled(one_round([op.zeros_like(first[0])])[0], factor)]

        def step(_: Tensor, *carried: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
            new = list(carried[len(first) :])
            for _round in range(per_test):
                old, new = new, one_round(new)
            change = reduce(op.Add, (op.Cast(abs(a - b), new[0].dtype) for a, b in zip(old, new)))
            return op.ReduceSum(change, keepdims=0) > 0, old + new, []  # a NaN ends it too

        rounds = op.Where(count <= MOST_ROUNDS_IN_FULL, count, op.Min(op.Div(count, 4) + 40, _MOST_ROUNDS))
        last, _ = op.loop(op.Div(rounds, per_test) + 1, None, first * 2, step)
        op.current().region.nodes[-1].attributes[ENTERED] = True
        pairs = list(zip(last, last[len(first) :]))
        solution = [op.Squeeze(new, [0]) if product else new for _, new in pairs]
        batch.stacks.update((x, cells) for x, cells in zip(wanted, solution) if x in waiting)
        self._supply(batch, dict(zip(self.cells, solution)))
        return op.ReduceMin(reduce(op.And, (are_identical(*pair) for pair in pairs)), keepdims=0)

    def _product_ahead(self, batch: Batch, core: list[Node]) -> _Product | None:
        """A triangular solve: a product with the cells so far, then arithmetic, whose sums join the product."""
        if len(self.cells) > 1 or not core or core[0].op != "MatMul" or any(n.op not in _ARITHMETIC for n in core[1:]):
            return None
        [written], [value], inputs = self.cells.values(), core[0].outputs, operands(core[0])
        lagging, weights = sorted(inputs, key=lambda x: x not in self.lagging)
        uses = Counter(x for node in core for x in operands(node))
        if not written.moving or not batch.varies(weights) or sum(uses[x] for x in self.lagging) > 1:
            return None
        [axis], read = written.moving, Sweep(self._trips, self.lagging[lagging][0])
        cells, needed = written.hull[axis], read.hull[axis]
        if read.moving or not self._trips.contains((cells,), (needed,), [-1]):
            return None
        margins = [0, needed.start - cells.start, 0, cells.stop - needed.stop]
        matrix = sized(op.Pad(batch.whole(weights), compute_shape(margins)), [self._trips.count] * 2)
        if written.step < 0:
            matrix = sized(op.Slice(matrix, [-1], [op.INT64_MIN], [1], [-1]), matrix.dims)
        self._accesses.lanes.forgo_nan_test(value)  # the arithmetic passes a NaN on, and it does not equal itself
        offset, sign = None, 1.0
        for node in core[1:]:
            a, b = operands(node)
            if node.op not in ("Add", "Sub") or uses[value] != 1 or value not in (a, b):
                break
            term = batch.aligned(b if a is value else a, 0)
            if node.op == "Sub" and b is value:
                offset, sign = term if offset is None else term - offset, -sign
            else:
                term = -term if node.op == "Sub" else term
                offset = term if offset is None else offset + term
            [value] = node.outputs
        return _Product(value, matrix, offset, sign)

    def _constant_factor(self, batch: Batch, core: list[Node]) -> Tensor | None:
        """`a`, if the recurrence is `h = a * h + b[t]`."""
        [(state, (_, write)), *others] = self.lagging.items()
        if others or self.cells[write].moving:
            return None
        factor = op.tensor(1, state.type.dtype)
        for node in core:
            a, b = operands(node) if node.op in _ARITHMETIC else (state, state)
            other = b if a is state else a
            if other in self.lagging or other.node in core or state not in (a, b):
                return None
            if node.op in ("Add", "Sub"):
                factor = -factor if node.op == "Sub" and b is state else factor
            elif batch.varies(other) or (node.op == "Div" and b is state):
                return None
            else:
                factor = Tensor(op.rebuild(node, [factor.value, batch.copies.get(other, other)])[0])
            [state] = node.outputs
        return factor if core else None

    def _first_guess(self, write: Write) -> Tensor:
        sweep = self.cells[write]
        found = sweep.read(self._accesses.initial(write.part.array))
        return sized(found if sweep.moving else op.Expand(found, [compute(self._trips.count)]), [self._trips.count])

    def _supply(self, batch: Batch, guess: dict[Write, Tensor]) -> None:
        trips = self._trips
        for value, (read, write) in self.lagging.items():
            written, table = self.cells[write], self._accesses.initial(read.array)
            if not written.moving:
                states = op.Concat([op.Unsqueeze(written.read(table), [0]), guess[write]], 0)
                batch.stacks[value] = sized(states[:-1], [trips.count])
                continue
            [axis], sweep, line = written.moving, Sweep(trips, read), written.to_hull(guess[write])
            cells, needed = written.hull[axis], sweep.hull[axis]
            if trips.contains((cells,), (needed,), [table.dims[axis]]):
                needed = replace(needed, start=needed.start - cells.start, stop=needed.stop - cells.start)
            else:
                around = (*written.hull[:axis], Span(0, table.dims[axis]), *written.hull[axis + 1 :])
                line = put(cut(table, around), (cells,), line)
            supply(batch, sweep, value, sweep.from_hull(cut(line, (needed,))))


def _unrolled(terms: Tensor, factor: Tensor) -> Tensor:
    """`terms[t] + factor * terms[t - 1] + ...`: what 32 rounds would give, but for its rounding."""
    for lag in (1, 2, 4, 8, 16):
        terms = terms + factor * sized(op.Pad(terms, [lag, 0])[:-lag], terms.dims)
        factor = factor * factor
    return terms
