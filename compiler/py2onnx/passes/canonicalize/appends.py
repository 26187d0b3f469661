"""What a loop appends to becomes a scan output, so that the time is linear in the number of trips."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, Region, SequenceType, Size, TensorType, Value, dims
from py2onnx.ir.editing import replace_node
from py2onnx.ir.loops import Carried, Loop
from py2onnx.ir.queries import is_true, made_by, operands, readers
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import before, define, move_axis
from py2onnx.ops.sizes import compute, compute_shape, is_visible, number
from py2onnx.passes.loops.traversal import rewrite

Readers = dict[Value, list[Node | Region]]
_FURTHEST_BACK = 8  # rows before the end that a trip may read


def scan_appends(graph: Graph) -> bool:
    """Loop(SequenceInsert(items, row)) -> Loop(scan row)"""
    uses = readers(graph.body)

    def rule(node: Node) -> bool:
        loop = Loop(node)
        finishers = []
        for slot in list(loop.carried):
            plan = _Appends.find(loop, slot, uses) or _StackedLater.find(loop, slot, uses)
            if plan is not None:
                plan.change_loop()
                loop.drop(slot)
                finishers.append(plan.finish)
        if finishers:
            op.current().add(loop.store())
        for finish in finishers:
            finish()
        return bool(finishers)

    return rewrite(graph, "Loop", rule)


class _Appends:
    """A carried tensor that only grows: by `Concat` at one end, perhaps in the arms of an `If`."""

    def __init__(self, loop: Loop, slot: Carried) -> None:
        self.loop, self.slot = loop, slot
        self.links: dict[Value, list[Node | Region]] = {slot.result: [loop.body]}  # who may read each stage
        self.concats: list[Node] = []
        self.axis = 0
        self.prepends = (node := made_by(slot.result, "Concat")) is not None and node.inputs[-1] is slot.parameter
        self.is_simple = False  # one piece on every trip
        self.is_block = False  # the piece is not a single row
        self.lookbacks: dict[Node, int] = {}
        self.stacks: list[tuple[Tensor, Tensor | None]] = []

    @staticmethod
    def find(loop: Loop, slot: Carried, uses: Readers) -> _Appends | None:
        if not isinstance(slot.parameter.type, TensorType) or made_by(slot.initial, "Placeholder"):
            return None
        plan = _Appends(loop, slot)
        if (
            plan._trace(slot.result, loop.body) is not slot.parameter
            or len({n.attributes["axis"] for n in plan.concats}) != 1
        ):
            return None
        plan.axis = plan.concats[0].attributes["axis"]
        lengths = [piece.type.shape[plan.axis] for node in plan.concats for piece in plan._pieces(node)]
        plan.is_simple = len(lengths) == 1 and len(plan.links) == 2
        plan.is_block = lengths != [1] * len(lengths)
        if (plan.is_block and not (plan.is_simple and is_visible(lengths))) or not is_visible(plan._row_shape()):
            return None
        for stage, allowed in plan.links.items():
            others = list(uses[stage])
            for reader in allowed:
                others.remove(reader)
            if not all(plan._looks_back(reader, stage) for reader in others):
                return None
        return plan

    def _pieces(self, concat: Node) -> list[Value]:
        return operands(concat)[-2::-1] if self.prepends else operands(concat)[1:]

    def _row_shape(self) -> list[Any]:
        return [size for axis, size in enumerate(self.slot.initial.type.shape) if axis != self.axis]

    def _trace(self, value: Value, region: Region) -> Value | None:
        """Follow the stages back to the first that no node of `region` makes."""
        while value.region is region and (node := value.node) is not None:
            if node.op == "Concat":
                self.concats.append(node)
                value = operands(node)[-1 if self.prepends else 0]
                self.links.setdefault(value, []).append(node)
            elif node.op == "If":
                ends = [arm.results[node.outputs.index(value)] for arm in node.regions]
                for end, arm in zip(ends, node.regions):
                    self.links.setdefault(end, []).append(arm)
                first, second = map(self._trace, ends, node.regions)
                if first is None or first is not second:
                    return None
                value = first
            else:
                return None
        return value

    def _looks_back(self, reader: Node | Region, stage: Value) -> bool:
        """Whether `reader` takes one of the last few rows."""
        if (
            not self.is_simple
            or self.is_block
            or self.prepends
            or not isinstance(reader, Node)
            or reader.op != "Gather"
        ):
            return False
        index, length = number(reader.inputs[1]), Tensor(stage).dims[self.axis]
        if index is None or reader.attributes["axis"] != self.axis or not _is_free_of(length, self.slot.parameter):
            return False
        distance = -index if isinstance(index, int) else length - index
        if not isinstance(distance, int) or not 0 < distance <= _FURTHEST_BACK:
            return False
        with op.current().inside(reader.outputs[0].region or self.loop.body):  # or the index could wrap around
            if not isinstance(index, int) and distance > 1 and not op.current().is_nonnegative(index):
                return False
        self.lookbacks[reader] = distance
        return True

    def change_loop(self) -> None:
        loop, shape = self.loop, self._row_shape()
        if self.is_block:
            [block] = self._pieces(self.concats[0])
            shape.insert(self.axis, block.type.shape[self.axis])
            self.stacks = [(Tensor(loop.scan(block, shape)), None)]
            return
        rows = self._rows(self.slot.result, loop.body)[1]
        self.stacks = [
            (Tensor(loop.scan(row, shape)), None if is_true(flag) else Tensor(loop.scan(flag, ())))
            for row, flag in rows
        ]
        if self.lookbacks:
            self._serve_lookbacks(rows[0][0])

    def _rows(self, value: Value, region: Region) -> tuple[Value, list[tuple[Value, Value]]]:
        """The stage at which `region` starts, and the rows that it may add, each with whether it does."""
        rows: list[tuple[Value, Value]] = []
        while value.region is region and (node := value.node) is not None:
            if node.op == "Concat":
                with before(node, region):
                    added = [(op.Squeeze(x, [self.axis]).value, op.tensor(True).value) for x in self._pieces(node)]
                value = operands(node)[-1 if self.prepends else 0]
            else:
                value, added = self._rows_of_branch(node, node.outputs.index(value), region)
            rows = added + rows
        return value, rows

    def _rows_of_branch(self, node: Node, position: int, region: Region) -> tuple[Value, list[tuple[Value, Value]]]:
        starts, found = zip(*(self._rows(arm.results[position], arm) for arm in node.regions))
        type_ = TensorType(self.slot.initial.type.dtype, tuple(self._row_shape()))
        filler = op.full(compute_shape(type_.shape), 0, type_.dtype).value, op.tensor(False).value
        added = []
        for index in range(max(map(len, found))):
            options = [rows[index] if index < len(rows) else filler for rows in found]
            outputs = [Value(type_, node=node, region=region), options[0][1]]
            for arm, (row, _) in zip(node.regions, options):
                arm.results.append(row)
            node.outputs.append(outputs[0])
            if not all(is_true(flag) for _, flag in options):
                outputs[1] = Value(filler[1].type, node=node, region=region)
                node.outputs.append(outputs[1])
                for arm, (_, flag) in zip(node.regions, options):
                    arm.results.append(flag)
            added.append((outputs[0], outputs[1]))
        return starts[0], added

    def _serve_lookbacks(self, row: Value) -> None:
        lags = {node: distance - (node.inputs[0] is self.slot.result) for node, distance in self.lookbacks.items()}
        front = move_axis(Tensor(self.slot.initial), self.axis, 0)
        padded = op.Concat([op.full(compute_shape([max(lags.values()), *front.dims[1:]]), 0, front.dtype), front], 0)
        history = [
            row,
            *self.loop.remember(row, [op.Gather(padded, -1 - lag).value for lag in range(max(lags.values()))]),
        ]
        for node, lag in lags.items():
            region = node.outputs[0].region
            assert region is not None
            if node.failure is not None:
                with before(node, region):
                    length = compute(op.tensor(node.inputs[0]).dims[self.axis])
                    enough = op.GreaterOrEqual(length, self.lookbacks[node])
                    op.rebuild(Node("Check", [], [], failure=node.failure), [enough.value])
            replace_node(node, history[lag])

    def finish(self) -> None:
        stacks, axis = self.stacks, self.axis
        if self.is_block:
            rows = stacks[0][0][::-1] if self.prepends else stacks[0][0]
            rows = _merge_leading_axes(move_axis(rows, axis + 1, 1))
        else:
            rows = _interleave([stack for stack, _ in stacks])
            if any(flags is not None for _, flags in stacks):
                always = op.full([rows.size_of(0) if len(stacks) == 1 else stacks[0][0].size_of(0)], True)
                rows = op.Compress(rows, _interleave([always if flags is None else flags for _, flags in stacks]), 0)
            rows = rows[::-1] if self.prepends else rows
        parts = [Tensor(self.slot.initial), move_axis(rows, 0, axis)]
        define(self.slot.output, op.Concat(parts[::-1] if self.prepends else parts, axis))


def _is_free_of(size: Size, value: Value) -> bool:
    return all(symbol.origin is not None and symbol.origin[0] is not value for symbol in dims.symbols(size))


def _merge_leading_axes(x: Tensor) -> Tensor:
    first, second, *rest = x.shape
    return op.Reshape(x, [first * second, *rest])


def _interleave(stacks: list[Tensor]) -> Tensor:
    return stacks[0] if len(stacks) == 1 else _merge_leading_axes(op.Concat([op.Unsqueeze(x, [1]) for x in stacks], 1))


@dataclass
class _StackedLater:
    """A sequence whose items are not known to agree in shape, but must: it is stacked whatever happens."""

    loop: Loop
    slot: Carried
    rows: Tensor | None = None

    @staticmethod
    def find(loop: Loop, slot: Carried, uses: Readers) -> _StackedLater | None:
        insert = made_by(slot.result, "SequenceInsert")
        if not isinstance(slot.parameter.type, SequenceType) or not made_by(slot.initial, "SequenceEmpty"):
            return None
        if (
            insert is None
            or len(insert.inputs) != 2
            or uses[slot.parameter] != [insert]
            or uses[slot.result] != [loop.body]
        ):
            return None
        stacked = any(
            isinstance(reader, Node)
            and reader.attributes.get("new_axis")
            and reader.outputs[0].region is loop.body.parent
            for reader in uses[slot.output]
        )
        return _StackedLater(loop, slot) if stacked else None

    def change_loop(self) -> None:
        assert self.slot.result.node is not None
        item = operands(self.slot.result.node)[1]
        self.rows = Tensor(
            self.loop.scan(item, [size if is_visible([size]) else dims.fresh() for size in item.type.shape])
        )

    def finish(self) -> None:
        assert self.rows is not None
        define(self.slot.output, op.SplitToSequence(self.rows, axis=0, keepdims=0))
