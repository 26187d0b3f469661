"""The same elements in another shape or order. The results share their argument's memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import dims
from py2onnx.kernels.axes import fit
from py2onnx.libraries.convention import Sizes
from py2onnx.libraries.torch import dtypes, memory, strides
from py2onnx.libraries.torch.arguments import Dims, axes_of, axis_of, require, sizes
from py2onnx.libraries.torch.library import library, native
from py2onnx.libraries.torch.records import Size
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, Order, PyValue, orders

_MOST_OPEN_AXES = 3  # of one `squeeze`; each doubles the ways that the program goes on
_RANK_OF_EXAMPLE = "rank of the example"  # a remedy: `squeeze` removes what it does in the example


def _views(*names: str) -> list[object]:
    return native(*names, in_place=False)


@library.define(torch.Tensor.data)
def bare_data(vm: Interpreter, input: PyValue) -> PyValue:
    return memory.detached(vm, input, unseen=True)


@library.define(*_views("detach"))
def detach(vm: Interpreter, input: PyValue) -> PyValue:
    return memory.detached(vm, input)


@library.define(*native("clone"))
def clone(vm: Interpreter, input: PyValue, *, memory_format: Any = None) -> PyValue:
    data = vm.data(input)
    if memory_format is torch.contiguous_format:
        return memory.contiguous(vm, data)
    if memory_format in memory.FORMAT_RANKS:
        return memory.laid_out(vm, data, memory.order_of(memory_format, data.ndim))
    return memory.inheriting(vm, memory.new_tensor(vm, data), [input])


@library.define(*native("positive"))
def itself(input: PyValue) -> PyValue:
    return input


# Shapes


@library.define(*native("view"))
def view(vm: Interpreter, input: PyValue, *spread: PyValue, size: PyValue = None, dtype: PyValue = None) -> PyValue:
    dtype = spread[0] if spread and isinstance(spread[0], torch.dtype) else dtype
    if dtype is not None:
        if dtypes.to_numpy(dtype) != vm.data(input).dtype:
            raise Refusal(f"`view({dtype})` reads the bits of another dtype, which is not supported")
        return memory.reshaped(vm, input, op.Identity)
    shape = sizes(vm, spread, size)
    fits = strides.can_view(vm, input, _reshaped(vm.data(input), shape))
    message = "view size is not compatible with input tensor's size and stride. Use .reshape(...) instead."
    require(fits is None or fits, message)
    return memory.reshaped(vm, input, lambda x: op.Reshape(x, shape))


def _reshaped(x: Tensor, shape: Sizes) -> Tensor:
    try:
        return op.Reshape(x, shape)
    except Raised as raised:
        raise Raised(RuntimeError(str(raised.exception))) from None


@library.define(*native("view_as"))
def view_as(vm: Interpreter, input: PyValue, other: Tensor) -> PyValue:
    return view(vm, input, other.shape)


@library.define(*native("reshape"))
def reshape(vm: Interpreter, input: PyValue, *spread: PyValue, shape: PyValue = None) -> PyValue:
    wanted = sizes(vm, spread, shape)
    data = _reshaped(vm.data(input), wanted)

    def as_view() -> PyValue:
        return memory.reshaped(vm, input, lambda x: op.Reshape(x, wanted))

    return memory.view_or_copy(vm, input, data, strides.can_view(vm, input, data), as_view)


@library.inline(*native("ravel"))
def _ravel(input: Any) -> Any:
    return input.contiguous().view(-1)


@library.define(*native("reshape_as"))
def reshape_as(vm: Interpreter, input: PyValue, other: Tensor) -> PyValue:
    return reshape(vm, input, other.shape)


@library.define(*native("flatten"))
def flatten(vm: Interpreter, input: PyValue, start_dim: int = 0, end_dim: int = -1) -> PyValue:
    shape = vm.data(input).shape
    first, last = axis_of(start_dim, len(shape)), axis_of(end_dim, len(shape))
    if first > last:
        raise Raised(RuntimeError("flatten() has invalid args: start_dim cannot come after end_dim"))
    if first == last and shape:
        return input
    return reshape(vm, input, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


@library.define(*native("unflatten"))
def unflatten(vm: Interpreter, input: PyValue, dim: int, sizes: Sizes) -> PyValue:
    shape = vm.data(input).shape
    axis = axis_of(dim, len(shape))
    known = [size for size in sizes if not isinstance(size, int) or size != -1]
    parts = [shape[axis] // math.prod(known) if isinstance(size, int) and size == -1 else size for size in sizes]
    require(op.equal(math.prod(parts), shape[axis]), "unflatten: Provided sizes don't multiply up to the size of dim")
    return view(vm, input, (*shape[:axis], *parts, *shape[axis + 1 :]))


@library.define(*_views("unsqueeze"))
def unsqueeze(vm: Interpreter, input: PyValue, dim: int) -> PyValue:
    axis = axis_of(dim, vm.data(input).ndim + 1)
    data = vm.data(input)

    def steps(old: list[Any]) -> list[Any]:
        return [*old[:axis], old[axis] * data.size_of(axis) if axis < data.ndim else 1, *old[axis:]]

    return memory.reshaped(vm, input, lambda x: op.Unsqueeze(x, [axis]), steps)


def _define_at_least(rank: int) -> None:
    def raised(x: Any) -> Any:
        if x.dim() >= rank:
            return x
        return (
            x[None, :, None]
            if (x.dim(), rank) == (1, 3)
            else x[..., None]
            if x.dim() == 2
            else x[(None,) * (rank - x.dim())]
        )

    @library.inline(*native(f"atleast_{rank}d"))
    def at_least(input: Any) -> Any:
        return raised(input) if isinstance(input, torch.Tensor) else tuple([raised(x) for x in input])


for _rank in (1, 2, 3):
    _define_at_least(_rank)


def _is_unit_in_example(vm: Interpreter, x: Tensor, axis: int) -> bool | Tensor:
    """Whether an axis has size 1. Where the inputs' sizes decide, the graph is tied to the example's answer."""
    size, example, why = x.size_of(axis), dims.example(x.dims[axis]), "which dimensions `squeeze` removes"
    if example is None:
        return vm.truth(op.equal(size, 1))
    return bool(vm.constant(size, why) == 1 if example == 1 else vm.constant(op.equal(size, 1), why))


@library.define(*_views("squeeze"))
def squeeze(vm: Interpreter, input: PyValue, dim: Dims = None, *more: int) -> PyValue:
    data = vm.data(input)
    asked = [] if dim in ((), []) else axes_of(data, [dim, *more] if more else dim)  # type: ignore[list-item]
    units = [(axis, vm.truth(op.equal(data.size_of(axis), 1))) for axis in asked]
    if open_axes := sum(not isinstance(is_unit, bool) for _, is_unit in units):
        vm.last_resorts.add(_RANK_OF_EXAMPLE)
        if open_axes > _MOST_OPEN_AXES or _RANK_OF_EXAMPLE in vm.remedies:
            units = [(axis, _is_unit_in_example(vm, data, axis)) for axis in asked]

    def decide(rest: Sequence[tuple[int, bool | Tensor]], axes: tuple[int, ...]) -> PyValue:
        if not rest:
            kept = [axis for axis in range(data.ndim) if axis not in axes]
            return memory.reshaped(vm, input, lambda x: op.Squeeze(x, axes), lambda old: [old[axis] for axis in kept])
        (axis, is_unit), *others = rest
        return vm.branch(is_unit, lambda: decide(others, (*axes, axis)), lambda: decide(others, axes))

    return decide(units, ())


@library.define(*native("expand", "broadcast_to"))
def expand(vm: Interpreter, input: PyValue, *spread: PyValue, size: PyValue = None) -> PyValue:
    wanted, own = list(sizes(vm, spread, size)), vm.data(input).shape
    if len(wanted) < len(own):
        raise Raised(RuntimeError("expand: the number of sizes must be at least the tensor's number of dimensions"))
    for axis in range(-len(own), 0):
        keeps = op.equal(wanted[axis], -1)
        wanted[axis] = op.known(op.where(keeps, own[axis], wanted[axis]))
    if tuple(map(op.as_size, wanted)) == vm.data(input).dims:
        return memory.reshaped(vm, input, op.Identity)
    added = len(wanted) - len(own)

    def steps(old: list[Any]) -> list[Any]:
        return [*[0] * added, *(op.where(op.equal(a, b), step, 0) for a, b, step in zip(own, wanted[added:], old))]

    order = Order(tuple(range(len(wanted))), dense=False) if orders.keeps_rows(vm, input) else None
    is_distinct = op.equal(math.prod(wanted), math.prod(own))
    return memory.overlapping(vm, input, lambda x: fit(x, wanted), is_distinct, order, steps)


@library.define(torch.broadcast_shapes)
def broadcast_shapes(vm: Interpreter, *shapes: Sizes) -> PyValue:
    found: list[Any] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(found) - len(shape)):
            fits = op.equal(size, 1) | op.equal(found[axis], 1) | op.equal(size, found[axis])
            require(fits & op.greater_equal(size, 0), "Shape mismatch: objects cannot be broadcast to a single shape")
            if op.as_size(size) != op.as_size(found[axis]):
                is_unit = isinstance(found[axis], int) and found[axis] == 1
                found[axis] = size if is_unit else op.known(op.where(op.equal(size, 1), found[axis], size))
    return vm.as_shape(Size(found))


@library.define(*native("broadcast_tensors"))
def broadcast_tensors(vm: Interpreter, tensors: PyValue) -> PyValue:
    given = [vm.settle(vm.lift(x)) for x in vm.known_items(tensors, "the number of tensors to broadcast")]
    widest = op.tensor(0)
    for x in given:
        widest = op.Expand(widest, vm.data(x).shape)
    return tuple(expand(vm, x, widest.shape) for x in given)


@library.define(*native("expand_as"))
def expand_as(vm: Interpreter, input: PyValue, other: Tensor) -> PyValue:
    return expand(vm, input, other.shape)


# Orders


@library.define(*native("permute"))
def permute(vm: Interpreter, input: PyValue, *spread: PyValue, dims: PyValue = None) -> PyValue:
    rank = vm.data(input).ndim
    axes = [axis_of(dim, rank) for dim in vm.constant(sizes(vm, spread, dims), "`dims` of `permute`")]
    if sorted(axes) != list(range(rank)):
        raise Raised(RuntimeError("permute: dims must name each of the tensor's dimensions once"))
    return memory.permuted(vm, input, axes)


@library.define(*native("movedim", "moveaxis"))
def movedim(vm: Interpreter, input: PyValue, source: Dims, destination: Dims) -> PyValue:
    data = vm.data(input)
    sources, places = ([] if each in ((), []) else axes_of(data, each) for each in (source, destination))
    if len(sources) != len(places):
        raise Raised(RuntimeError("movedim: source and destination should contain the same number of dims"))
    axes = [axis for axis in range(data.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources)):
        axes.insert(place, axis)
    return memory.permuted(vm, input, axes)


@library.define(*_views("swapaxes"))
def swapaxes(vm: Interpreter, input: PyValue, axis0: int, axis1: int) -> PyValue:
    return transpose(vm, input, axis0, axis1)


@library.define(*_views("transpose", "swapdims"))
def transpose(vm: Interpreter, input: PyValue, dim0: int, dim1: int) -> PyValue:
    rank = vm.data(input).ndim
    first, second = axis_of(dim0, rank), axis_of(dim1, rank)
    return memory.permuted(vm, input, [{first: second, second: first}.get(axis, axis) for axis in range(rank)])


@library.define(torch.Tensor.T)
def reversed_axes(vm: Interpreter, input: PyValue) -> PyValue:
    return memory.permuted(vm, input, range(vm.data(input).ndim)[::-1])


@library.define(*_views("t"))
def matrix_transpose(vm: Interpreter, input: PyValue) -> PyValue:
    if vm.data(input).ndim > 2:
        raise Raised(RuntimeError("t() expects a tensor with <= 2 dimensions"))
    return reversed_axes(vm, input)


@library.define(torch.Tensor.mT)
def last_two_transposed(vm: Interpreter, input: PyValue) -> PyValue:
    return transpose(vm, input, -2, -1) if vm.data(input).ndim else reversed_axes(vm, input)
