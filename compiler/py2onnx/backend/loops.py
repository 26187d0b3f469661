"""The form of a `Loop`: runtimes differ on a missing condition, on a loop of no trips, and on the shape of scans."""

from __future__ import annotations

from collections.abc import Sequence

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, builder, is_in_a_loop, is_positive
from py2onnx.backend.targets import Target
from py2onnx.backend.targets.openvino.regions import as_initial, as_output
from py2onnx.ir import Region, TensorType, Type, Value, dims
from py2onnx.ir.editing import with_sizes
from py2onnx.ir.loops import STEADY
from py2onnx.ir.queries import is_true
from py2onnx.ops import Builder, Tensor


def emit_loop(
    inputs: Sequence[Value | None], types: Sequence[Type], body: Region, target: Target, is_steady: bool
) -> list[Value]:
    count, condition, *initial = inputs
    condition = condition or op.tensor(True).value  # without one, ONNX's reference evaluator makes no trip
    has_trips = count is None or (count.sizes is not None and is_positive(count.sizes[0]))
    is_entered, carried = has_trips and is_true(condition), len(initial)

    if target.shields_regions:
        initial = [x and as_initial(x, inside.type) for x, inside in zip(initial, body.parameters[1:])]

    def loop() -> list[Value]:
        operands = [count, condition, *initial]
        if target.joins_scans:
            return _measuring_rows(operands, types, body)
        return _plain(operands, types, body, {STEADY: True} if is_steady and target.prefers_scan else {})

    if is_entered or not target.skips_empty_loops:
        outputs = list(map(as_output, loop())) if target.shields_regions else loop()
    else:
        nothing = list(map(_no_rows, types[carried:]))
        starts = Tensor(condition) if count is None else op.And(condition, op.Greater(count, 0))
        with builder().inside(Region(builder().region)) as taken:
            taken.results = loop()
        skipped = Region(builder().region, results=[*filter(None, initial), *nothing])
        outputs = builder().emit("If", [starts.value], types, regions=[taken, skipped])
    trips = count if is_true(condition) and is_true(body.results[0]) else None
    return outputs[:carried] + [_in_shape(stacked, trips, is_entered) for stacked in outputs[carried:]]


def _no_rows(stacked: Type) -> Value:
    known = (None if size is None else builder().sizes.compute(size) for size in stacked.shape[1:])
    return op.full([0, *(0 if size is None else op.maximum(size, 0) for size in known)], 0, stacked.dtype).value


def _plain(inputs: Sequence[Value | None], types: Sequence[Type], body: Region, marks: dict[str, bool]) -> list[Value]:
    return list(Builder.emit(builder(), "Loop", inputs, types, marks, [body]))


def _measuring_rows(inputs: Sequence[Value | None], types: Sequence[Type], body: Region) -> list[Value]:
    """Rows of one axis are stacked rightly everywhere, so the loop scans each row's shape too."""
    carried = len(inputs) - 2
    with builder().inside(body):
        shapes = [op.shape_tensor([1, *Tensor(row).shape]).value for row in body.results[1 + carried :]]
    body.results += shapes
    tables = [TensorType(shape.type.dtype, (dims.fresh(), *Tensor(shape).dims)) for shape in shapes]
    open_types = [with_sizes(type_, [None] * type_.rank) for type_ in types[carried:]]
    outputs = _plain(inputs, [*types[:carried], *open_types, *tables], body, {})
    for position, table in enumerate(map(Tensor, outputs[len(types) :]), carried):
        shape = op.Concat([op.Shape(table, 0, 1), op.Gather(table, 0)[1:]], 0)
        outputs[position] = _reshaped(outputs[position], shape, types[position])
    return outputs[: len(types)]


def _in_shape(stacked: Value, trips: Value | None, is_entered: bool) -> Value:
    """After no trips ONNX Runtime gives 0 for each size of a row that is not a constant.

    The reference evaluator joins rows that have other than one axis. Outside loops it costs nothing to undo that.
    """
    rows = Tensor(stacked)
    known = [builder().sizes.compute(size) for size in rows.dims[1:]]
    may_be_joined = rows.ndim != 2 and not is_in_a_loop() and not any(size is None for size in known)
    length: op.Operand | None = None
    if may_be_joined and is_positive(*rows.dims[1:]):
        length = -1
    elif may_be_joined and trips is not None:
        length = op.maximum(Tensor(trips), 0)
    if length is None and (is_entered or not any(isinstance(size, Tensor) for size in known)):
        return stacked
    sizes = [rows.size_of(axis) if size is None else op.maximum(size, 0) for axis, size in enumerate(known, 1)]
    return _reshaped(stacked, op.shape_tensor([rows.size_of(0) if length is None else length, *sizes]), stacked.type)


def _reshaped(x: Value, shape: Tensor, type_: Type) -> Value:
    return Call("Reshape", [x, shape.value], [type_], {}).lowered()[0].value
