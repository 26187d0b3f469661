"""The same elements in another shape or order, or some of them. The results share their argument's memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import torch

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import dims
from py2onnx.kernels.axes import fit
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.torch import memory
from py2onnx.libraries.torch.arguments import Dims, axes_of, axis_of, require, sizes
from py2onnx.libraries.torch.indexing import select_basic
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue, orders

_MOST_SEPARATE_PARTS = 64


def _views(*names: str) -> list[object]:
    return native(*names, in_place=False)


@library.define(torch.Tensor.data, *_views("detach"))
def detach(vm: Interpreter, input: PyValue) -> PyValue:
    return memory.detached(vm, input)


@library.define(*native("clone"))
def clone(input: Tensor, *, memory_format: object = None) -> Tensor:
    return input


@library.define(*native("contiguous"))
def contiguous(vm: Interpreter, input: PyValue, memory_format: object = None) -> PyValue:
    if orders.is_contiguous(vm, input):
        return input
    result = memory.view_or_copy(vm, input, vm.data(input))
    orders.record(vm, result.storage, orders.row_major(vm.data(input).ndim))
    return result


@library.define(*native("is_contiguous"))
def is_contiguous(vm: Interpreter, input: PyValue) -> PyValue:
    answer = orders.contiguity(vm, input, orders.row_major(vm.data(input).ndim))
    if answer is None:
        raise Refusal("whether this tensor is contiguous is not certain", "call `.contiguous()` without asking")
    return answer


@library.define(*native("positive"))
def itself(input: PyValue) -> PyValue:
    return input


# Shapes


@library.define(*native("view"))
def view(vm: Interpreter, input: PyValue, *spread: PyValue, size: PyValue = None) -> PyValue:
    shape = sizes(vm, spread, size)
    return memory.reshaped(vm, input, lambda x: op.Reshape(x, shape))


@library.define(*native("view_as"))
def view_as(vm: Interpreter, input: PyValue, other: Tensor) -> PyValue:
    return view(vm, input, other.shape)


@library.define(*native("reshape"))
def reshape(vm: Interpreter, input: PyValue, *spread: PyValue, shape: PyValue = None) -> PyValue:
    wanted = sizes(vm, spread, shape)
    data = op.Reshape(vm.data(input), wanted)
    if orders.reshaped(vm, input, data.dims) is not None:
        return view(vm, input, wanted)
    return memory.view_or_copy(vm, input, data)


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
    return memory.reshaped(vm, input, lambda x: op.Unsqueeze(x, [axis]))


def _is_unit(vm: Interpreter, x: Tensor, axis: int) -> bool | Tensor:
    """Whether an axis has size 1. Where the inputs' sizes decide, the graph is tied to the example's answer."""
    size, example, why = x.size_of(axis), dims.example(x.dims[axis]), "which dimensions `squeeze` removes"
    if example is None:
        return vm.truth(op.equal(size, 1))
    return bool(vm.constant(size, why) == 1 if example == 1 else vm.constant(op.equal(size, 1), why))


@library.define(*_views("squeeze"))
def squeeze(vm: Interpreter, input: PyValue, dim: Dims = None, *more: int) -> PyValue:
    data = vm.data(input)
    asked = [] if dim in ((), []) else axes_of(data, [dim, *more] if more else dim)  # type: ignore[list-item]
    units = [(axis, _is_unit(vm, data, axis)) for axis in asked]

    def decide(rest: Sequence[tuple[int, bool | Tensor]], axes: tuple[int, ...]) -> PyValue:
        if not rest:
            return memory.reshaped(vm, input, lambda x: op.Squeeze(x, axes))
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
    return memory.overlapping(vm, input, lambda x: fit(x, wanted))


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


@library.define(*_views("transpose", "swapaxes", "swapdims"))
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
    return transpose(vm, input, -2, -1)


# Parts


@library.define(*native("select"))
def select(vm: Interpreter, input: PyValue, dim: int, index: Index) -> PyValue:
    return select_basic(vm, input, [*[slice(None)] * axis_of(dim, vm.data(input).ndim), index])


@library.define(*native("narrow"))
def narrow(vm: Interpreter, input: PyValue, dim: int, start: Index, length: Index) -> PyValue:
    axis = axis_of(dim, vm.data(input).ndim)
    size = vm.data(input).size_of(axis)
    first = op.known(op.where(op.less(start, 0), start + size, start))
    inside = op.greater_equal(op.minimum(first, length), 0) & op.less_equal(first + length, size)
    require(inside, "narrow: start and length must lie within the dimension")
    return select_basic(vm, input, [*[slice(None)] * axis, slice(first, first + length)])


@library.define(*native("split_with_sizes"))
def split_with_sizes(vm: Interpreter, input: PyValue, split_sizes: Sizes, dim: int = 0) -> PyValue:
    data = vm.data(input)
    axis = axis_of(dim, data.ndim)
    require(op.equal(sum(split_sizes), data.size_of(axis)), "split_sizes must sum exactly to the size of the dimension")
    bounds = itertools.pairwise(itertools.accumulate(split_sizes, initial=0))

    def part(index: int, start: Index, stop: Index) -> PyValue:
        items = [*[slice(None)] * axis, slice(start, stop)]
        return select_basic(vm, input, items, lambda x: op.Split(x, split_sizes, axis)[index])

    return tuple(part(index, *pair) for index, pair in enumerate(bounds))


@library.define(*native("split"))
def split(vm: Interpreter, input: PyValue, split_size: PyValue, dim: int = 0) -> PyValue:
    if conversions.sequence_items(vm, split_size) is not None:
        return split_with_sizes(vm, input, conversions.to_sizes(vm, split_size), dim)
    width, size = conversions.to_index(vm, split_size), vm.data(input).size_of(axis_of(dim, vm.data(input).ndim))
    require(op.greater(width, 0) | (op.equal(size, 0) & op.equal(width, 0)), "split_size must be positive")
    count = op.known(op.maximum(-(-size // op.known(op.maximum(width, 1))), 1))
    if isinstance(count, int) and count <= _MOST_SEPARATE_PARTS:
        return split_with_sizes(vm, input, (*[width] * (count - 1), size - width * (count - 1)), dim)
    return vm.call(_pieces, input, dim, size, width, count)


def _pieces(x: PyValue, dim: int, size: int, width: int, count: int) -> PyValue:
    return tuple([x.narrow(dim, at * width, min(width, size - at * width)) for at in range(count)])


@library.define(*native("chunk"))
def chunk(vm: Interpreter, input: PyValue, chunks: Index, dim: int = 0) -> PyValue:
    require(op.greater(chunks, 0), "chunk expects `chunks` to be greater than 0")
    size = vm.data(input).size_of(axis_of(dim, vm.data(input).ndim))
    if isinstance(chunks, int) and op.as_size(size // chunks * chunks) == op.as_size(size):
        return split_with_sizes(vm, input, (size // chunks,) * chunks, dim)
    return split(vm, input, op.known(-(-size // chunks)), dim)


@library.inline(*native("unbind"))
def _unbind(input: PyValue, dim: int = 0) -> PyValue:
    return tuple([input.select(dim, index) for index in range(input.size(dim))])
