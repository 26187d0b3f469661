"""Views of some of a tensor's elements, and the tuples of them that splitting gives."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels.axes import moved
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.torch import memory
from py2onnx.libraries.torch.arguments import along, axis_of, require
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Interpreter, PyValue, Rows, arrays, is_number, lists

_MOST_SEPARATE_PARTS = 64
_ON_DEMAND = "pieces on demand"  # a remedy


def _axis(vm: Interpreter, input: Array, dim: int) -> tuple[int, int | Tensor]:
    """`dim` counted from the front, and its size."""
    data = vm.data(input)
    if not data.ndim:
        raise Raised(RuntimeError("a 0-dim tensor has no parts"))
    return axis_of(dim, data.ndim), data.size_of(axis_of(dim, data.ndim))


def _part(vm: Interpreter, input: Array, axis: int, item: Any, read: memory.Read | None = None) -> Array:
    return memory.selected(vm, input, [*[slice(None)] * axis, item], read)


@library.define(*native("select"))
def select(vm: Interpreter, input: PyValue, dim: int, index: Index) -> PyValue:
    return _part(vm, input, _axis(vm, input, dim)[0], index)


@library.define(*native("narrow"))
def narrow(vm: Interpreter, input: PyValue, dim: int, start: Index, length: Index) -> PyValue:
    axis, size = _axis(vm, input, dim)
    first = op.known(op.where(op.less(start, 0), start + size, start))
    inside = op.greater_equal(op.minimum(first, length), 0) & op.less_equal(first + length, size)
    require(inside, "narrow: start and length must lie within the dimension")
    return _part(vm, input, axis, slice(first, first + length))


@library.define(*native("unfold"))
def unfold(vm: Interpreter, input: PyValue, dimension: int, size: Index, step: Index) -> PyValue:
    data, axis = along(vm.data(input), dimension)
    fits = op.greater_equal(size, 0) & op.less_equal(size, data.size_of(axis)) & op.greater(step, 0)
    require(fits, "unfold: size must be at most that of the dimension, and step positive")
    count = (data.size_of(axis) - size) // op.known(op.maximum(step, 1)) + 1
    places = op.arange(count)[:, None] * step + op.arange(size)

    def read(x: Tensor) -> Tensor:
        return moved(op.Gather(x, places, axis), axis + 1, -1) if x.ndim else op.Expand(x, [1])[:size]

    return memory.overlapping(vm, input, read, op.greater_equal(step, size) | op.equal(count, 1))


# Splitting


def _separate(vm: Interpreter, input: Array, axis: int, widths: Sizes) -> PyValue:
    def part(index: int, start: Index, stop: Index) -> PyValue:
        return _part(vm, input, axis, slice(start, stop), lambda x: op.Split(x, widths, axis)[index])

    bounds = itertools.pairwise(itertools.accumulate(widths, initial=0))
    return tuple(part(index, *pair) for index, pair in enumerate(bounds))


def _one_by_one(x: Any, dim: int, widths: Any) -> Any:
    starts = widths.cumsum(0) - widths
    return tuple([x.narrow(dim, int(starts[at]), int(widths[at])) for at in range(len(widths))])


class Pieces(tuple[Any, ...]):
    """The methods of `_OnDemand`, which the parser compiles."""

    def __len__(self) -> int:
        return len(_fields(self)[2])

    def __getitem__(self, index: Any) -> Any:
        whole, axis, widths = _fields(self)
        if isinstance(index, slice):
            return _one_by_one(whole, axis, widths)[index]
        at = range(len(widths))[index]
        return whole.narrow(axis, int(widths[:at].sum()), int(widths[at]))

    def __iter__(self) -> Any:
        return (self[at] for at in range(len(self)))


@dataclass(frozen=True, eq=False)
class _OnDemand(parser.Composite):
    """A tuple that stores no views, and so none that a write to another could leave behind."""

    whole: PyValue
    axis: int
    widths: PyValue
    python_type = Pieces

    def parts(self) -> Sequence[Any]:
        return self.whole, self.axis, self.widths

    def rebuild(self, parts: Sequence[Any]) -> _OnDemand:
        return _OnDemand(*parts)


@library.define(plain=True)
def _fields(pieces: PyValue) -> PyValue:
    return tuple(pieces.parts())


def _pieces(vm: Interpreter, input: Array, axis: int, widths: Tensor) -> PyValue:
    """A tuple of run-time length. One operator makes it, unless a write has to find its way between the views."""
    if _ON_DEMAND in vm.remedies:
        return _OnDemand(input, axis, memory.new_tensor(vm, widths))
    if parser.EXACT_ALIASES in vm.remedies:
        vm.last_resorts.add(_ON_DEMAND)
        return vm.call(_one_by_one, input, axis, memory.new_tensor(vm, widths))
    return _sharing(vm, input, op.SplitToSequence(vm.data(input), widths, axis), widths.size_of(0))


def _sharing(vm: Interpreter, input: Array, sequence: Any, count: Index) -> Rows:
    rows = lists.of_arrays(vm, sequence, torch.Tensor, count)
    assert rows.pool is not None
    arrays.may_be(vm, rows.pool, input.storage)
    parser.orders.note(vm, input.storage, None, sequence.type.rank)
    vm.last_resorts.add(parser.EXACT_ALIASES)
    return rows


def _needed(vm: Interpreter, count: Index, name: str) -> Index:
    """How many of the first of `count` parts the program can see, which is often known where `count` is not."""
    if isinstance(count, int):
        return count
    if wanted := parser.unpacked_count(vm, name):
        vm.check(op.equal(count, wanted), ValueError, f"`{name}` does not give the {wanted} values to unpack")
        return wanted
    if (index := parser.picked_index(vm, name)) is not None:
        vm.check(count > index, IndexError, "tuple index out of range")
        return index + 1
    return count


def _counted(vm: Interpreter, input: Array, axis: int, count: Index, width: Callable[[Any], Any], name: str) -> PyValue:
    """`count` parts, of which the one at `index` has `width(index)`."""
    needed = _needed(vm, count, name)
    if isinstance(needed, int) and needed <= _MOST_SEPARATE_PARTS:
        widths = tuple(op.known(op.tensor(width(index))) for index in range(needed))
        if isinstance(count, int) or parser.unpacked_count(vm, name):
            return _separate(vm, input, axis, widths)
        return _separate(vm, input, axis, (*widths, vm.data(input).size_of(axis) - sum(widths)))[:-1]
    return _pieces(vm, input, axis, width(op.arange(count)))


def _of_width(vm: Interpreter, input: Array, dim: int, width: Index, count: Index, name: str) -> PyValue:
    axis, size = _axis(vm, input, dim)

    def each(index: Any) -> Any:
        if isinstance(index, int) and isinstance(count, int):
            return width if index < count - 1 else size - width * index
        return op.minimum(width, size - width * index)

    return _counted(vm, input, axis, count, each, name)


def _ceiling(total: Index, divisor: Index) -> Any:
    return op.known(op.tensor(-(-total // op.known(op.maximum(divisor, 1)))))


@library.define(*native("split_with_sizes", "unsafe_split_with_sizes"))
def split_with_sizes(vm: Interpreter, input: PyValue, split_sizes: PyValue, dim: int = 0) -> PyValue:
    axis, size = _axis(vm, input, dim)
    message = "split_sizes must not be negative, and must sum exactly to the size of the dimension"
    items = conversions.sequence_items(vm, split_sizes)
    if isinstance(items, Rows) and not isinstance(items.length, int):
        vector = conversions.to_tensor(vm, split_sizes, np.dtype(np.int64))
        require(op.ReduceMin(vector >= 0, keepdims=0) & op.equal(op.ReduceSum(vector, keepdims=0), size), message)
        return _pieces(vm, input, axis, vector)
    widths = conversions.to_sizes(vm, split_sizes)
    for ok in (*(op.greater_equal(width, 0) for width in widths), op.equal(sum(widths), size)):
        require(ok, message)
    return _separate(vm, input, axis, widths)


@library.define(*native("split", "unsafe_split"), torch.Tensor.split, torch.split)
def split(
    vm: Interpreter,
    tensor: PyValue,
    split_size: PyValue = None,
    dim: int = 0,
    *,
    split_size_or_sections: PyValue = None,
) -> PyValue:
    given = split_size_or_sections if split_size is None else split_size
    if conversions.sequence_items(vm, given) is not None:
        return split_with_sizes(vm, tensor, given, dim)
    width, size = conversions.to_index(vm, given), _axis(vm, tensor, dim)[1]
    require(op.greater(width, 0) | (op.equal(size, 0) & op.equal(width, 0)), "split_size must be positive")
    return _of_width(vm, tensor, dim, width, op.known(op.maximum(_ceiling(size, width), 1)), "split")


@library.define(*native("chunk", "unsafe_chunk"))
def chunk(vm: Interpreter, input: PyValue, chunks: Index, dim: int = 0) -> PyValue:
    require(op.greater(chunks, 0), "chunk expects `chunks` to be greater than 0")
    axis, size = _axis(vm, input, dim)
    if isinstance(chunks, int) and op.as_size(size // chunks * chunks) == op.as_size(size):
        return _counted(vm, input, axis, chunks, lambda index: size // chunks + 0 * index, "chunk")
    width = _ceiling(size, chunks)
    count = op.known(op.where(op.equal(size, 0), chunks, _ceiling(size, width)))
    return _of_width(vm, input, dim, width, count, "chunk")


def _between(x: Any, dim: int, indices: Any) -> Any:
    bounds = [0, *indices, x.size(dim)]
    return tuple([x[(*[slice(None)] * dim, slice(bounds[at], bounds[at + 1]))] for at in range(len(bounds) - 1)])


@library.define(*native("tensor_split"))
def tensor_split(
    vm: Interpreter,
    input: PyValue,
    tensor_indices_or_sections: PyValue = None,
    dim: int = 0,
    *,
    sections: PyValue = None,
    indices: PyValue = None,
) -> PyValue:
    given = next(each for each in (tensor_indices_or_sections, sections, indices, ()) if each is not None)
    axis, size = _axis(vm, input, dim)
    if isinstance(given, Array) and vm.data(given).ndim:
        given = vm.call_method(given, "tolist")
    if not (is_number(given) or isinstance(given, Array)):
        return vm.call(_between, input, axis, given)
    count = conversions.to_index(vm, given)
    require(op.greater(count, 0), "number of sections must be larger than 0")
    divisor = op.known(op.maximum(count, 1))
    return _counted(vm, input, axis, count, lambda index: (size + count - 1 - index) // divisor, "tensor_split")


def _define_even_split(name: str, rank: int, dim: int) -> None:
    @library.inline(*native(name))
    def even(input: Any, sections: Any) -> Any:
        axis = min(dim, input.dim() - 1)
        if input.dim() < rank or (isinstance(sections, int) and (sections < 1 or input.size(axis) % sections)):
            raise RuntimeError(f"torch.{name} needs {rank} or more dimensions, and sections that divide the size")
        return input.tensor_split(sections, axis)


_define_even_split("vsplit", 2, 0)
_define_even_split("hsplit", 1, 1)
_define_even_split("dsplit", 3, 2)


def _rows(x: Any, dim: int) -> Any:
    return tuple([x.select(dim, index) for index in range(x.size(dim))])


@library.define(*native("unbind"))
def unbind(vm: Interpreter, input: PyValue, dim: int = 0) -> PyValue:
    axis, count = _axis(vm, input, dim)
    count = _needed(vm, count, "unbind")
    if isinstance(count, int) and count <= _MOST_SEPARATE_PARTS:
        return tuple(_part(vm, input, axis, index) for index in range(count))
    return vm.call(_rows, input, axis)
