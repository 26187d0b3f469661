"""Rules for operators that create, pick or rearrange elements."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, Rule, builder, constant_ints, is_in_a_loop, is_positive
from py2onnx.ir import Failure, OptionalType, Region, SequenceType, Size, TensorType, Value, dims
from py2onnx.ir.queries import is_small, made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import number

_MISALIGNED = Failure(ValueError, "the shapes of the arrays that are joined do not match")
_INT32_MAX = 2**31 - 1
_STORED_PLACEHOLDER_SIZE = 64
_MAY_BE_A_RANGE = frozenset("Range Cast If Identity Expand Add Sub Mul Div".split())  # once no-ops are removed


def _slice(call: Call) -> list[Tensor] | None:
    """Going backwards, the runtime takes a start before the front for 0, and the largest ints for "to the front"."""
    x, starts, ends, steps = call[0], call[1], call[2], call.get(4)
    if steps is None:
        return None
    axes = constant_ints(call[3])
    known = [operand.value.sizes for operand in (starts, ends, steps)]
    if None not in known and all(map(_slices_as_python, [x.dims[axis] for axis in axes], *known)):  # type: ignore[arg-type]
        return None
    lengths = op.shape_tensor([x.size_of(axis) for axis in axes])
    return call.on(x, starts, op.Where((steps < 0) & (starts < -lengths), 0, op.Min(ends, lengths))).native()


def _slices_as_python(length: Size, start: Size, end: Size, step: Size) -> bool:
    starts_inside = is_positive(start + 2) or is_positive(start + length + 1)
    return is_positive(step) or (starts_inside and isinstance(end, int) and end < _INT32_MAX)


def _concat(call: Call) -> Tensor | None:
    """The runtime does not compare the shape of a part that has no elements, and may leave its place unwritten."""
    if call.attributes.get("aligned"):
        return call.without("aligned").native()[0]
    first, *others = parts = [call[position] for position in range(len(call.inputs))]
    axes = [axis for axis in range(first.ndim) if axis != call.attributes["axis"]]
    doubtful = {(x.dims[axis], axis): x for x in others for axis in axes if x.dims[axis] != first.dims[axis]}
    if not doubtful or all(is_positive(*x.dims) for x in parts):
        return None
    pairs = [(size, first.dims[axis]) for size, axis in doubtful]
    with builder().inside(_outermost_region_that_knows([size for pair in pairs for size in pair])):
        same = [op.equal(_measure(x, axis), _measure(first, axis)) for (_, axis), x in doubtful.items()]
        shape = _shape_that_fits_if(functools.reduce(op.And, same), first.ndim)
    return call.on(*parts[:-1], _unchanged(parts[-1], shape)).native()[0]


def _reshape(call: Call) -> list[Tensor]:
    """A value is fitted to a slice by broadcasting and then reshaping it, which tests nothing where both are empty."""
    x, shape, wanted = call[0], call[1], call[1].value.sizes or ()
    if _is_a_fit(x.dims, wanted) and not is_positive(*wanted):
        home, found = _outermost_region_that_knows([*x.dims, *wanted]), op.Shape(x)
        is_hoisted = home is not builder().region
        with builder().inside(home):
            if is_hoisted:
                found, shape = (op.shape_tensor(list(map(_size, sizes))) for sizes in (x.dims, wanted))
            shape = op.Where(op.Equal(found, shape), shape, -2)
    return call.on(x, shape, allowzero=1).native()


def _is_a_fit(own: Sequence[Size], wanted: Sequence[Size]) -> bool:
    """Whether an array with elements can take that shape only if it has it already."""
    if len(own) != len(wanted) or len(own) < 2 or -1 in wanted:
        return False
    differing = [(a, b) for a, b in zip(own, wanted) if a != b]
    is_stretched = all(
        dims.broadcast(a, b) == a and (len(differing) == 1 or not isinstance(a, int)) for a, b in differing
    )
    return bool(differing) and is_stretched


def _size(size: Size) -> Tensor | int:
    known = builder().sizes.compute(size)
    assert known is not None
    return known


def _concat_from_sequence(call: Call) -> Tensor | None:
    """Likewise, for the items of a sequence."""
    sequence = call.inputs[0]
    assert sequence is not None
    joined = None if call.attributes["new_axis"] else call.attributes["axis"]
    axes = [axis for axis, size in enumerate(sequence.type.shape) if size is None and axis != joined]
    if not axes:
        return None

    def sizes(trip: Tensor) -> Any:
        return None, [], [op.Gather(op.Shape(op.SequenceAt(sequence, trip)), np.array(axes))]

    table = op.tensor(op.loop(op.SequenceLength(sequence), None, [], sizes)[1][0])
    [result] = call.native()
    return _unchanged(result, _shape_that_fits_if(op.ReduceMin(op.equal(table, table[:1]), keepdims=0), result.ndim))


def _outermost_region_that_knows(sizes: Sequence[Size]) -> Region:
    """A test of sizes that no trip changes is made once, in front of the loop."""
    region = builder().region
    while region.parent is not None:
        with builder().inside(region.parent):
            if not all(map(builder().sizes.is_known, sizes)):
                break
        region = region.parent
    return region


def _measure(x: Tensor, axis: int) -> Tensor | int:
    is_at_hand = x.value.region is None or builder().region.sees(x.value)
    return x.size_of(axis) if is_at_hand else _size(x.dims[axis])


def _shape_that_fits_if(aligned: Tensor, rank: int) -> Tensor:
    """Without `allowzero`, zeros keep every size as it is. No shape has a -2."""
    return op.Where(aligned, np.zeros(rank, np.int64), np.full(rank, -2, np.int64))


def _unchanged(x: Tensor, shape: Tensor) -> Tensor:
    """`x`, by one node that copies nothing, and that fails where `shape` does not fit."""
    return Call("Reshape", [x.value, shape.value], [x.value.type], {}, _MISALIGNED).native()[0]


def _pad(call: Call) -> Tensor | None:
    """The runtime reflects or wraps only once."""
    x, pads, mode = call[0], call[1], call.attributes["mode"]
    if mode in ("constant", "edge"):
        return None
    amounts = [[op.as_size(pads[k]) for k in (axis, axis + x.ndim)] for axis in range(x.ndim)]
    if all(pair == [0, 0] or is_positive(*(n - amount for amount in pair)) for n, pair in zip(x.dims, amounts)):
        return None
    return pad_by_gathering(call)


def pad_by_gathering(call: Call) -> Tensor:
    x, pads, mode = call[0], call[1], call.attributes["mode"]
    for axis in range(x.ndim):
        before, after = pads[axis], pads[axis + x.ndim]
        if (op.as_size(before), op.as_size(after)) != (0, 0):
            length = x.size_of(axis)
            period = length if mode == "wrap" else 2 * length - 2
            phase = op.arange(-before, after + length) % period
            x = op.Gather(x, phase if mode == "wrap" else op.Min(phase, period - phase), axis)
    return x


def _range(call: Call) -> Tensor | None:
    """The runtime adds the step over and over, so floats drift."""
    if call.dtype.kind != "f":
        return None
    start, limit, step = (op.Cast(call[position], np.float64) for position in range(3))
    count = op.Cast(op.Ceil((limit - start) / step), np.int64)
    return op.Cast(start + op.Cast(op.arange(count), np.float64) * step, call.dtype)


def _non_zero(call: Call) -> list[Tensor]:
    return call.on(op.Cast(call[0], bool)).native()


def _gather(call: Call) -> Tensor | list[Tensor] | None:
    """Single elements are picked six times as fast by `GatherElements`, and a run of columns by `Slice`.

    The optimiser takes a Gather of a Range for a Slice, which neither wraps around nor fails.
    """
    x, indices, node = call[0], call[1], call[1].value.node
    if x.ndim == 1 and not is_small(indices.value):
        picked = op.GatherElements(x, op.Reshape(indices, [-1]), 0, call.failure)
        return picked if indices.ndim == 1 else op.Reshape(picked, op.Shape(indices))
    if indices.ndim == 1 and call.attributes["axis"] == x.ndim - 1 > 0 and (columns := _columns(call)) is not None:
        return columns
    if indices.ndim != 1 or node is None or node.op not in _MAY_BE_A_RANGE:
        return None
    [hidden] = Call("Reshape", [indices.value, op.shape_tensor([-1]).value], [indices.value.type], {}).native()
    return call.on(x, hidden).native()


def _columns(call: Call) -> Tensor | None:
    x, indices, run = call[0], call[1], made_by(call[1].value, "Range")
    places = op.arange(x.size_of(-1))  # looking indices up tests them even where `x` has no rows
    start, _, step = map(number, run.inputs) if run else (None, None, None)
    if run and step == 1 and start is not None and is_positive(start + 1):
        last = op.GatherElements(places, indices[-1:], 0, call.failure)  # or none, or a failure
        return op.Slice(x, op.Unsqueeze(operands(run)[0], [0]), op.Concat([last + 1, op.tensor([0])])[:1], [-1])
    if is_small(indices.value) or is_in_a_loop():
        return None
    shape = op.Concat([op.Shape(x, 0, -1), op.Shape(indices)])
    return op.GatherElements(x, op.Expand(op.GatherElements(places, indices, 0, call.failure), shape), -1)


def _split_to_sequence(call: Call) -> Tensor | None:
    x, sizes, axis = call[0], call.get(1), call.attributes["axis"]
    if x.dtype.kind in "bf" or x.dtype in (np.int32, np.int64):
        return None
    parts = call.on(op.Cast(x, np.int64)).giving(np.dtype(np.int64)).native()[0].value
    count = x.size_of(axis) if sizes is None else sizes.size_of(0)

    def narrow(index: Tensor, items: Value) -> tuple[None, list[Value], list[Tensor]]:
        return None, [op.SequenceInsert(items, op.Cast(op.SequenceAt(parts, index), x.dtype))], []

    return Tensor(op.loop(count, None, [op.SequenceEmpty(x.dtype, parts.type.shape)], narrow)[0][0])


def _placeholder(call: Call) -> Tensor:
    [type_] = call.types
    if isinstance(type_, OptionalType):
        return Tensor(op.Optional(type=type_.element))
    if isinstance(type_, SequenceType):
        return Tensor(op.SequenceEmpty(type_.dtype, type_.shape))
    shape = [size if isinstance(size, int) else 1 for size in type_.shape]
    if np.prod(shape) <= _STORED_PLACEHOLDER_SIZE:
        return op.tensor(np.zeros(shape, type_.dtype))
    zeros = TensorType(type_.dtype, tuple(shape))
    call = Call("ConstantOfShape", [op.shape_tensor(shape).value], [zeros], {"value": np.zeros(1, type_.dtype)})
    return call.native()[0]


RULES: dict[str, Rule] = {
    "Concat": _concat,
    "ConcatFromSequence": _concat_from_sequence,
    "Gather": _gather,
    "NonZero": _non_zero,
    "Pad": _pad,
    "Placeholder": _placeholder,
    "Range": _range,
    "Reshape": _reshape,
    "Slice": _slice,
    "SplitToSequence": _split_to_sequence,
}
