"""Writes to an array that a loop carries. Each `ScatterND` copies all of it, so the loop is given rows instead."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import takewhile

from py2onnx import ops as op
from py2onnx.ir import Failure, Node, Region, Size, TensorType, Value
from py2onnx.ir.editing import replace_node
from py2onnx.ir.liveness import live_values
from py2onnx.ir.loops import Carried, Loop
from py2onnx.ir.queries import made_by, operands, readers
from py2onnx.ops import Tensor
from py2onnx.ops.fitting import tests_sizes
from py2onnx.ops.inserting import before, define
from py2onnx.ops.sizes import compute, compute_shape, is_visible, number, progression
from py2onnx.passes.loops.traversal import keeps_its_shape, may_not_end

_FURTHEST_BACK = 8  # trips


def _place(write: Node | None) -> tuple[Size, ...] | None:
    """The leading indices of a write to one row or element."""
    if write is None or write.op != "ScatterND" or write.attributes["reduction"] != "none":
        return None
    indices = operands(write)[1]
    return indices.sizes if indices.type.rank == 1 else None


def _is_inside(index: Size, length: Size) -> bool:
    return op.current().is_nonnegative(index) and op.current().is_nonnegative(length - 1 - index)


def write_after_branch(node: Node) -> bool:
    """If(c, out[i] = a, out[i] = b) -> out[i] = If(c, a, b)

    Where the arms of an `If` write to one row or element, the `If` picks its value, and one write follows.
    """
    for position, output in enumerate(node.outputs):
        ends = [arm.results[position] for arm in node.regions]
        writes = [end.node if end.region is arm and _place(end.node) else None for end, arm in zip(ends, node.regions)]
        bases = {operands(write)[0] if write else end for write, end in zip(writes, ends)}
        columns = zip(*filter(None, map(_place, writes)))
        place = tuple(same[0] for same in takewhile(lambda same: same[0] == same[-1] and is_visible(same), columns))
        if len(bases) != 1 or not place or not op.current().region.sees(base := bases.pop()):
            continue
        whole = Tensor(base)
        if None in writes and not all(map(_is_inside, place, whole.dims)):
            continue
        if any(write and len(readers(arm)[end]) > 1 for write, end, arm in zip(writes, ends, node.regions)):
            continue
        failure = next((write.failure for write in writes if write and write.failure), None)
        for write, arm in zip(writes, node.regions):
            with before(write, arm):
                arm.results[position] = _written_part(whole, place, write)
        node.outputs[position] = Value(TensorType(whole.dtype, whole.dims[len(place) :]))
        op.current().add(node)
        define(output, op.ScatterND(whole, compute_shape(place), node.outputs[position], failure=failure))
        return True
    return False


def _written_part(whole: Tensor, place: tuple[Size, ...], write: Node | None) -> Value:
    """`whole[place]` after `write`, which is then no longer needed."""
    if write is None:
        return _pick(whole, place).value
    rest, update = list(_place(write) or ())[len(place) :], operands(write)[2]
    if rest:
        update = op.ScatterND(_pick(whole, place), _trailing(write, rest), update, failure=write.failure).value
    write.failure = None
    return update


def _pick(x: Tensor, place: tuple[Size, ...]) -> Tensor:
    for index in place:
        x = op.Gather(x, compute(index))
    return x


def carry_transposed(node: Node) -> bool:
    """Loop(out[:, t] = h) -> Transpose(Loop(Transpose(out)[t] = h))

    `out[:, t] = h` is a write between two transpositions, which move out of the loop.
    """
    loop = Loop(node)
    for slot in loop.carried:
        back = made_by(slot.result, "Transpose")
        if back is None or not _place(operands(back)[0].node) or not keeps_its_shape(slot):
            continue
        if not _is_turned_once(operands(back)[0], slot.parameter):
            continue
        order = back.attributes["perm"]
        turned = loop.carry(op.Transpose(slot.initial, [order.index(axis) for axis in range(len(order))]).value)
        turned.result = operands(back)[0]
        loop.carried.remove(slot)
        with before(None, loop.body):
            define(slot.parameter, op.Transpose(turned.parameter, order))
        op.current().add(loop.store())
        define(slot.output, op.Transpose(turned.output, order))
        return True
    return False


def _is_turned_once(written: Value, parameter: Value) -> bool:
    """Whether all writes on the way from `parameter` are to its transpose."""
    while write := made_by(written, "ScatterND"):
        written = operands(write)[0]
    turned = made_by(written, "Transpose")
    return turned is None or turned.inputs[0] is parameter


@dataclass
class _Table:
    """A carried array of which each trip writes one row, at `index`, and reads only single rows."""

    loop: Loop
    slot: Carried
    index: Size
    writes: list[Node]
    distances: dict[Node, int]  # of each row that is read, from the one that is written

    @staticmethod
    def find(loop: Loop, slot: Carried, uses: dict[Value, list[Node | Region]]) -> _Table | None:
        writes: list[Node] = []
        stage = slot.result
        while stage.node is not None and _place(stage.node) and stage.region is loop.body:
            writes.insert(0, stage.node)
            stage = operands(stage.node)[0]
        indices = {(_place(write) or ())[0] for write in writes}
        if stage is not slot.parameter or len(indices) != 1 or not keeps_its_shape(slot):
            return None
        table = _Table(loop, slot, indices.pop(), writes, {})
        followers: list[Node | Region] = [*writes, loop.body]
        for stage, follower in zip([slot.parameter, *(write.outputs[0] for write in writes)], followers):
            others = list(uses[stage])
            others.remove(follower)
            for read in others:
                if not isinstance(read, Node) or read.op != "Gather" or read.attributes["axis"]:
                    return None
                position = number(read.inputs[1])
                distance = None if position is None else position - table.index
                if not isinstance(distance, int):
                    return None
                table.distances[read] = distance
        return None if table.would_lose_an_error(uses) else table

    def would_lose_an_error(self, uses: dict[Value, list[Node | Region]]) -> bool:
        """Whether a row that is written over unread comes from an operation that may fail, and would no longer run."""
        last = max((at for at, write in enumerate(self.writes) if len(_place(write) or ()) == 1), default=0)
        read = {node.inputs[0] for node, distance in self.distances.items() if not distance}
        updates = [operands(write)[2] for write in self.writes[:last] if write.outputs[0] not in read]
        unread = [x for x in updates if all(isinstance(user, Node) and _place(user) for user in uses[x])]
        lost = live_values(self.loop.body, unread, lambda _: False) if unread else set()
        return any(x.node is not None and tests_sizes(x.node) for x in lost)

    def walks_a_diagonal(self) -> bool:
        place = _place(self.writes[0]) or ()
        lines = [progression(index, self.loop.trip) for index in place[1:]]
        return len(place) == self.slot.initial.type.rank and all(lines) and any(line and line[1] for line in lines)

    def is_nonnegative(self, size: Size, reader: Node | None = None) -> bool:
        with op.current().inside((reader and reader.outputs[0].region) or self.loop.body):
            return op.current().is_nonnegative(size)

    def redirect(self, row: Value) -> tuple[Value, Failure | None]:
        """Make the writes change `row`, and return its last state. Reads of other rows go to the initial array."""
        rows = {self.slot.parameter: row}
        failure = next((write.failure for write in self.writes if write.failure), None)
        for write in self.writes:
            (_, *rest), update = _place(write) or (), operands(write)[2]
            if rest:
                with before(write, self.loop.body):
                    update = op.ScatterND(row, _trailing(write, rest), update, failure=write.failure).value
            rows[write.outputs[0]], row, write.failure = update, update, None
        for read, distance in self.distances.items():
            if distance:
                read.inputs[0] = self.slot.initial
            else:
                replace_node(read, rows[operands(read)[0]])
        self.loop.drop(self.slot)
        return row, failure


def _trailing(write: Node, rest: list[Size]) -> Tensor:
    return compute_shape(rest) if is_visible(rest) else Tensor(operands(write)[1])[-len(rest) :]


def _tables(loop: Loop) -> list[_Table]:
    slots = [slot for slot in loop.carried if _place(slot.result.node)]
    uses = readers(loop.body) if slots else {}
    return [table for slot in slots if (table := _Table.find(loop, slot, uses))]


def carry_one_row(node: Node) -> bool:
    """Loop(out[k] = f(out[k])) -> out[k] = Loop(row = f(row))

    A loop that writes to the same row on every trip carries only that row.
    """
    loop = Loop(node)
    for table in _tables(loop):
        whole, index = Tensor(table.slot.initial), table.index
        if not is_visible([index]) or not _is_inside(index, whole.dims[0]):
            continue
        if not all(table.is_nonnegative(index + distance, read) for read, distance in table.distances.items()):
            continue
        row = loop.carry(op.Gather(whole, compute(index)).value, table.slot.parameter.name)
        row.result, _ = table.redirect(row.parameter)
        op.current().add(loop.store())
        define(table.slot.output, op.ScatterND(whole, compute_shape([index]), row.output))
        return True
    return False


def scan_rows(node: Node, also_diagonals: bool = False) -> bool:
    """Loop(out[t] = row) -> out[ts] = Loop(scan row)

    A loop that writes to another row on every trip stacks them, and one write follows it. A loop that writes
    single cells along a diagonal is left for the passes that can vectorise it, unless `also_diagonals`.
    """
    loop = Loop(node)
    finished = []
    for table in _tables(loop):
        line = progression(table.index, loop.trip) if also_diagonals or not table.walks_a_diagonal() else None
        if line is not None and line[1] and (lags := _lags(table, line[1])) is not None:
            op.current().location = table.writes[0].location
            finished.append((table, *line, *_stack_rows(table, *line, lags)))
    if finished:
        op.current().add(loop.store())
    for table, start, step, rows, failure in finished:
        op.current().location = table.writes[0].location
        first = compute(start)
        indices = op.Unsqueeze(op.Range(first, first + rows.size_of(0) * step, step), [1])
        define(table.slot.output, op.ScatterND(table.slot.initial, indices, rows, failure=failure, distinct=1))
    return bool(finished)


def _lags(table: _Table, step: int) -> dict[Node, int] | None:
    """For each read of a row that an earlier trip wrote, how many trips ago. None if an index could wrap around."""
    lags = {read: -d // step for read, d in table.distances.items() if d % step == 0 and -d // step > 0}
    # Until the first trip writes, the array is the initial one, wherever an index points.
    ordinary = all(
        (lags.get(read) == 1 and read.inputs[0] is table.slot.parameter) or table.is_nonnegative(table.index + d, read)
        for read, d in table.distances.items()
    )
    return (
        lags
        if ordinary and table.is_nonnegative(table.index) and max(lags.values(), default=0) <= _FURTHEST_BACK
        else None
    )


def _stack_rows(table: _Table, start: Size, step: int, lags: dict[Node, int]) -> tuple[Tensor, Failure | None]:
    loop, whole = table.loop, Tensor(table.slot.initial)
    length = whole.dims[0]
    if loop.count is None:  # the write that would end an endless loop now comes after it
        loop.count = (compute(length) + 1).value
    first = compute(start)
    if (write := next((x for x in table.writes if x.failure), None)) and may_not_end(loop.body.nodes):
        with before(write, loop.body):
            inside = op.Gather(operands(write)[1], 0) < compute(length)
            op.rebuild(Node("Check", [], [], failure=write.failure), [inside.value])
    with before(None, loop.body):
        old_row = op.Gather(whole, first + Tensor(loop.trip) * step).value
    row, failure = table.redirect(old_row)
    earlier = [_row_or_zeros(whole, start - step * (lag + 1)) for lag in range(max(lags.values(), default=0))]
    history = loop.remember(row, [x.value for x in earlier])
    for read, lag in lags.items():
        # Going up, a row that lies before a valid one is valid too.
        if read.failure and not (step > 0 and table.is_nonnegative(table.index - step * lag + 1, read)):
            with before(read, read.outputs[0].region or loop.body):
                at, size = Tensor(operands(read)[1]), compute(length)
                op.rebuild(Node("Check", [], [], failure=read.failure), [((at < size) & (at >= -size)).value])
        replace_node(read, history[lag - 1])
    return Tensor(loop.scan(row, whole.dims[1:])), failure


def _row_or_zeros(whole: Tensor, index: Size) -> Tensor:
    """The loop may never read this row, so its index need not be valid."""
    if _is_inside(index, whole.dims[0]):
        return op.Gather(whole, compute(index))
    at, length = compute(index), whole.size_of(0)
    valid = (at < length) & (at >= -length)
    row: Tensor = op.cond(valid, lambda: op.Gather(whole, at), lambda: op.full(whole.shape[1:], 0, whole.dtype))
    return row
