"""What depends on how a tensor lies in memory. It is right where that is certain, and refused elsewhere."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels.axes import flat
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.torch import memory
from py2onnx.libraries.torch.arguments import axis_of, require
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Cell, Interpreter, Order, PyValue, arrays, orders


def _uncertain(user: str) -> Refusal:
    cause = f"`{user}` depends on how this tensor lies in memory, which is not certain"
    return Refusal(cause, "call `.contiguous()` first")


def _either(conditions: Sequence[Any]) -> Tensor:
    return functools.reduce(op.Or, conditions, op.tensor(np.False_))


def _breaks(shape: Sizes, steps: Sequence[Any]) -> list[tuple[Any, Tensor]]:
    """For each axis: how many elements lie behind it, and whether it fails to go on where those end."""
    found, span = [], op.tensor(0)
    for axis in reversed(range(len(shape))):
        behind, is_unit = math.prod(shape[axis + 1 :]), op.equal(shape[axis], 1)
        found.append((behind, op.Not(_either([is_unit, op.equal(behind, 1), op.equal(steps[axis], span)]))))
        span = op.where(is_unit, span, steps[axis] * shape[axis])
    return found


def can_view(vm: Interpreter, tensor: Array, result: Tensor) -> bool | Tensor | None:
    """Whether the shape of `result` can be laid over `tensor` without a copy. None if that cannot be told."""
    data = vm.data(tensor)
    if data.ndim < 2 or orders.reshaped(vm, tensor, result.dims) is not None:
        return True
    if (steps := memory.steps(vm, tensor)) is None:
        return None
    bounds = [math.prod(result.shape[axis:]) for axis in range(result.ndim)]
    inside_an_axis = [
        is_break & ~_either([op.equal(behind, bound) for bound in bounds])
        for behind, is_break in _breaks(data.shape, steps)
        if op.as_size(behind) not in map(op.as_size, bounds)
    ]
    return vm.truth(~_either(inside_an_axis) | op.equal(data.size, 0))


def contiguity(vm: Interpreter, tensor: Array, order: Order) -> bool | Tensor | None:
    """Whether `tensor` is in `order` and without gaps. None if that cannot be told."""
    if orders.is_contiguous(vm, tensor, order):
        return True
    if (steps := memory.steps(vm, tensor)) is None:
        return None
    data = vm.data(tensor)
    wrong = [
        op.not_equal(data.size_of(axis), 1) & op.not_equal(steps[axis], math.prod(map(data.size_of, order.axes[at:])))
        for at, axis in enumerate(order.axes, 1)
    ]
    return vm.truth(~_either(wrong) | op.equal(data.size, 0))


@library.define(*native("contiguous"))
def contiguous(vm: Interpreter, input: PyValue, memory_format: Any = torch.contiguous_format) -> PyValue:
    data = vm.data(input)
    order = memory.order_of(memory_format, data.ndim)
    result = memory.view_or_copy(vm, input, data, contiguity(vm, input, order), lambda: input, order)
    if isinstance(result, Array) and result is not input and not input.views and _is_whole(vm, input.storage):
        vm.scratch(_Whole).add(result.storage)
    return result


class _Whole(set[Cell]):
    """Storage that is a copy of another or else that very one, and so is no part of a larger one."""


def _is_whole(vm: Interpreter, cell: Cell) -> bool:
    is_own = bool(cell.birth) and cell not in vm.heap.journal.arguments
    return is_own and not _may_be_part(vm, cell)


def _may_be_part(vm: Interpreter, cell: Cell) -> bool:
    return cell not in vm.scratch(_Whole) and any(other.birth < cell.birth for other in cell.aliases)


@library.define(*native("is_contiguous"))
def is_contiguous(vm: Interpreter, input: PyValue, memory_format: Any = torch.contiguous_format) -> PyValue:
    rank = vm.data(input).ndim
    if memory.FORMAT_RANKS.get(memory_format, rank) != rank:
        return False
    parser.decides_value(vm, input)
    answer = contiguity(vm, input, memory.order_of(memory_format, rank))
    if answer is None:
        raise _uncertain("is_contiguous")
    return answer


@library.define(*native("stride"))
def stride(vm: Interpreter, input: PyValue, dim: int | None = None) -> PyValue:
    parser.decides_value(vm, input)
    if (steps := memory.steps(vm, input)) is None:
        raise _uncertain("stride")
    found = tuple(op.known(op.tensor(step)) for step in steps)
    return found if dim is None else found[axis_of(dim, len(found))]


@library.define(*native("as_strided", in_place=False))
def as_strided(
    vm: Interpreter, input: PyValue, size: Sizes, stride: Sizes, storage_offset: Index | None = None
) -> PyValue:
    """It reads the whole storage, whatever part of that `input` shows."""
    whole = Array(input.storage, wrapper=torch.Tensor)
    order, cell = orders.of(vm, whole), input.storage
    parser.decides_value(vm, input)
    if order is None or not order.dense or any(step.retypes for step in input.views) or _may_be_part(vm, cell):
        raise _uncertain("as_strided")
    if storage_offset is not None and (not cell.birth or cell in vm.heap.journal.arguments):
        cause = "`storage_offset` counts from the start of a storage that this tensor may be only a part of"
        raise Refusal(cause, "leave it out, or call `.clone()` first")
    if len(size) != len(stride):
        raise Raised(RuntimeError("mismatch in length of strides and shape"))
    places = op.tensor(_offset(vm, input, order) if storage_offset is None else storage_offset, np.int64)
    for length, step in zip(size, stride):
        require(
            op.greater_equal(op.minimum(length, step), 0), "as_strided: Negative sizes and strides are not supported"
        )
        places = places[..., None] + op.arange(length) * step
    inside = (places >= 0) & (places < vm.data(whole).size)
    require(inside, "as_strided: this reaches outside of the memory that the graph holds")
    return memory.overlapping(vm, whole, lambda x: op.Gather(flat(op.Transpose(x, order.axes)), places), False)


def _offset(vm: Interpreter, tensor: Array, order: Order) -> Any:
    if not tensor.views:
        return 0
    if order != orders.row_major(len(order.axes)):
        raise _uncertain("as_strided")
    return op.Concat([flat(arrays.positions(vm, tensor)), np.zeros(1, np.int64)])[0]


library.refuse(
    *native("storage_offset", "untyped_storage", "is_set_to", "set_", "as_strided_scatter", "as_strided_"),
    *(torch.Tensor.storage, torch.Tensor._base, torch.empty_strided, torch.Tensor.new_empty_strided),
    because="a graph does not define where a tensor's memory is",
)
