"""A buffer that a loop fills from the front, and reads only as far as it is filled, is carried as that part alone."""

from __future__ import annotations

from dataclasses import dataclass, field

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Size, Value, dims
from py2onnx.ir.editing import replace_node, with_sizes
from py2onnx.ir.loops import Carried, Loop
from py2onnx.ir.queries import made_by, operands, readers
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import before, define
from py2onnx.ops.sizes import compute, compute_shape, number, progression
from py2onnx.passes.loops.traversal import keeps_its_shape


def carry_what_is_filled(node: Node) -> bool:
    """Loop(keys[:, t] = k; f(keys[:, : t + 1])) -> Loop(keys = Concat(keys, k); f(keys))"""
    loop = Loop(node)
    appends = [append for slot in loop.carried if (append := _Append.find(loop, slot))]
    uses = readers(loop.body) if appends else {}
    appends = [append for append in appends if append.is_read_in_front(uses)]
    fronts = [append.shorten() for append in appends]
    if appends:
        op.current().add(loop.store())
    for append, front in zip(appends, fronts):
        whole, axis = Tensor(append.slot.initial), append.axis
        rest = op.Slice(whole, [front.size_of(axis)], [op.INT64_MAX], [axis])
        define(append.slot.output, op.Reshape(op.Concat([front, rest], axis), compute_shape(whole.dims)))
    return bool(appends)


@dataclass
class _Append:
    """A trip writes `new` to `[index, index + step)` along `axis`, just after what the trip before it wrote."""

    loop: Loop
    slot: Carried
    nodes: list[Node]  # of the write, ending with the one that gives the result
    axis: int
    index: Size
    new: Value
    start: Size
    step: int
    _shortened: list[tuple[Value, int]] = field(default_factory=list)  # the values that have the axis, and where
    _redundant: list[Node] = field(default_factory=list)  # the slices that take all that is filled

    @staticmethod
    def find(loop: Loop, slot: Carried) -> _Append | None:
        shape, write = Tensor(slot.initial).dims if keeps_its_shape(slot) else (), slot.result.node
        if not shape or write is None or slot.result.region is not loop.body:
            return None
        found = _row_write(write, slot.parameter) or _slice_write(write, slot.parameter)
        line = found and progression(found[2], loop.trip)
        if not found or not line or line[1] < 1 or not op.current().is_nonnegative(line[0]):
            return None
        _, axis, index, new = found
        if write.op == "ScatterND":
            fits = line[1] == 1
        else:  # a slice that reaches past the end is cut short
            length, clamped = new.type.shape[axis], dims.minimum(shape[axis], index + line[1]) - index
            fits = length == dims.maximum(clamped, 0) or (length == line[1] and write.op == "Concat")
        return _Append(loop, slot, *found, *line) if fits else None

    def is_read_in_front(self, uses: dict[Value, list[Node | Region]]) -> bool:
        own: list[Node | Region] = [*self.nodes]
        if any(reader not in own for node in self.nodes[1:-1] for reader in uses[node.outputs[0]]):
            return False  # it reads the rest of the buffer
        before_, after = [x for x in uses[self.slot.parameter] if x not in own], list(uses[self.slot.result])
        after.remove(self.loop.body)
        stages = [(before_, self.slot.parameter, self.index), (after, self.slot.result, self.index + self.step)]
        return all(self._stays_in_front(x, value, self.axis, filled, uses) for xs, value, filled in stages for x in xs)

    def _stays_in_front(
        self, reader: Node | Region, value: Value, axis: int, filled: Size, uses: dict[Value, list[Node | Region]]
    ) -> bool:
        if not isinstance(reader, Node) or reader.op not in ("Gather", "Slice", "Transpose"):
            return False
        (x, *rest), [output] = operands(reader), reader.outputs
        if x is not value or value in rest:
            return False
        if reader.op == "Transpose":
            axis = list(reader.attributes["perm"]).index(axis)
        elif reader.op == "Gather" and reader.attributes["axis"] == axis:
            index = number(rest[0])
            return index is not None and self._are_nonnegative(output, index, filled - 1 - index)
        elif reader.op == "Gather":
            axis += rest[0].type.rank - 1 if reader.attributes["axis"] < axis else 0
        elif rest[2].sizes is None:
            return False
        elif axis in rest[2].sizes:
            starts, stops, position = rest[0].sizes, rest[1].sizes, rest[2].sizes.index(axis)
            if len(rest) > 3 or not starts or not stops:
                return False
            self._redundant += [reader] * (starts == (0,) and stops == (filled,))
            start, stop = starts[position], stops[position]
            return self._are_nonnegative(output, start, stop, filled - stop)
        self._shortened.append((output, axis))
        return all(self._stays_in_front(other, output, axis, filled, uses) for other in uses[output])

    def _are_nonnegative(self, where: Value, *sizes: Size) -> bool:
        with op.current().inside(where.region or self.loop.body):
            return all(map(op.current().is_nonnegative, sizes))

    def shorten(self) -> Tensor:
        """Change the loop, and give its new output."""
        loop, slot, axis, write = self.loop, self.slot, self.axis, self.nodes[-1]
        whole = Tensor(slot.initial)
        output = Value(slot.output.type, slot.output.name)
        first = op.Slice(whole, [0], [compute(self.start)], [axis])
        loop.carried[loop.carried.index(slot)] = Carried(first.value, slot.parameter, slot.result, output)
        for value, position in [(slot.parameter, axis), (slot.result, axis), (output, axis), *self._shortened]:
            value.type = with_sizes(value.type, [None if k == position else n for k, n in enumerate(value.type.shape)])
        for redundant in self._redundant:
            replace_node(redundant, operands(redundant)[0])
        length = compute(whole.dims[axis])
        with before(write, loop.body):
            new = Tensor(self.new)
            if write.op == "ScatterND":
                inside = op.Gather(operands(write)[1], 0) < length
                op.check(inside, IndexError, "index is out of bounds")
                new = op.Unsqueeze(new, [0])
            replace_node(write, op.Concat([slot.parameter, new], axis).value)
        return Tensor(output)


_Write = tuple[list[Node], int, Size, Value]


def _row_write(write: Node, buffer: Value) -> _Write | None:
    if write.op != "ScatterND" or write.attributes["reduction"] != "none" or write.inputs[0] is not buffer:
        return None
    _, place, new = operands(write)
    return ([write], 0, place.sizes[0], new) if place.type.shape == (1,) and place.sizes else None


def _slice_write(write: Node, buffer: Value) -> _Write | None:
    """Concat(buffer[:index], new, the rest of buffer), perhaps with a Reshape that tests its size."""
    join = made_by(write.inputs[0], "Concat") if write.op == "Reshape" else write
    if join is None or join.op != "Concat" or len(join.inputs) != 3 or write.outputs[0].type != buffer.type:
        return None
    axis, (front, new, back) = join.attributes["axis"], operands(join)
    head, tail = made_by(front, "Slice"), made_by(back, "Slice")
    if not head or not tail or any(x.inputs[0] is not buffer or len(operands(x)) > 4 for x in (head, tail)):
        return None
    (zero, index, axes), (resume, end, same_axes) = ([x.sizes for x in operands(each)[1:]] for each in (head, tail))
    if (zero, end, axes, same_axes) != ((0,), (op.INT64_MAX,), (axis,), (axis,)) or not index or not resume:
        return None
    length = Tensor(new).dims[axis]
    if resume[0] - length not in (index[0], Tensor(front).dims[axis]):
        return None
    return list(dict.fromkeys([head, tail, join, write])), axis, index[0], new
