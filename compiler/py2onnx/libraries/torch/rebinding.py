"""Giving a tensor another shape or other memory in place: `unsqueeze_`, `t_`, `resize_`, `.data = ...`."""

from __future__ import annotations

import math
from typing import Any

import torch

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels.axes import flat
from py2onnx.libraries.torch import memory
from py2onnx.libraries.torch.arguments import require, sizes
from py2onnx.libraries.torch.history import Detachment
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue, arrays, orders


def _define_in_place(name: str) -> None:
    @library.define(*native(f"{name}_"), plain=True)
    def in_place(vm: Interpreter, input: PyValue, *args: PyValue, **kwargs: PyValue) -> PyValue:
        memory.require_sole_holder(vm, input)
        copy = memory.new_tensor(vm, vm.data(input))
        orders.record(vm, copy.storage, orders.of(vm, input))
        changed = vm.call_method(copy, name, *args, **kwargs)
        return vm.split(changed, lambda each: memory.rebind(vm, input, vm.data(each), orders.of(vm, each)))


for _name in ("unsqueeze", "squeeze", "t", "transpose", "swapaxes", "swapdims"):
    _define_in_place(_name)


@library.define(*native("resize_"), plain=True)
def resize(
    vm: Interpreter, input: PyValue, *spread: PyValue, size: PyValue = None, memory_format: Any = None
) -> PyValue:
    """What is added is not initialised in torch, and zero here."""
    memory.require_sole_holder(vm, input)
    data, shape = vm.data(input), sizes(vm, spread, size)
    if not orders.is_contiguous(vm, input) or memory_format not in (None, torch.contiguous_format):
        raise Refusal("`resize_` is supported only for a tensor that is certainly contiguous", "use `reshape`")
    count = math.prod(shape)
    if any(memory.may_be_part_of_more(vm, other) for other in input.storage.aliases):
        require(op.less_equal(count, data.size), "`resize_` would show memory that the graph does not hold")
    elements = op.Pad(flat(data), [0, op.maximum(count - data.size, 0)], 0)[:count]
    result = memory.rebind(vm, input, op.Reshape(elements, shape), orders.row_major(len(shape)))
    whole = vm.new_array(data).storage  # what is cut off stays in memory
    arrays.note_view(vm, whole)
    arrays.may_be(vm, input.storage, whole)
    return result


@library.define(*native("resize_as_"), plain=True)
def resize_as(vm: Interpreter, input: PyValue, the_template: Tensor, *, memory_format: Any = None) -> PyValue:
    return resize(vm, input, the_template.shape, memory_format=memory_format)


@library.hook("assign")
def set_data(vm: Interpreter, descriptor: PyValue, tensor: PyValue, value: PyValue) -> PyValue:
    if descriptor is not torch.Tensor.data:
        return DECLINE
    value = vm.settle(vm.lift(value))
    if not issubclass(vm.type_of(value), torch.Tensor):
        raise Raised(TypeError(f"Variable data has to be a tensor, but got {vm.type_of(value).__name__}"))
    own = len(tensor.views)
    if value.storage is tensor.storage and value.views[:own] == tensor.views:
        if all(isinstance(step.read, Detachment) for step in value.views[own:]):
            return None  # the end of `x.data += 1`, which has written in place
    if vm.gradient:
        raise Refusal("assigning to `.data` cannot be compiled with gradients", "use `.data.copy_(...)`")
    memory.rebind(vm, tensor, vm.data(value), orders.of(vm, value))
    arrays.may_be(vm, tensor.storage, value.storage)
    return None
