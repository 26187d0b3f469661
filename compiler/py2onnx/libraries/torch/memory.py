"""Tensors as memory: new ones, views, writes in place, and whether a gradient goes back through them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels.axes import fit_like
from py2onnx.libraries.torch import dtypes
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Cell, Interpreter, Order, PyValue, State, arrays, orders

Read = Callable[[Tensor], Tensor]
Write = Callable[[Tensor, Tensor], Tensor]


# Gradients


def recording(vm: Interpreter) -> Cell:
    """`torch.is_grad_enabled()`. A graph without a backward pass is the program under `no_grad`."""
    return vm.state(State("torch.grad_enabled", vm.gradient))


def _is_paused(vm: Interpreter) -> bool:
    return vm.gradient and not vm.constant(vm.read(recording(vm)), "`torch.is_grad_enabled()`")


def without_history(vm: Interpreter, data: Tensor) -> Tensor:
    return op.StopGradient(data) if vm.gradient else data


def has_history(vm: Interpreter, data: Tensor) -> bool:
    """`requires_grad` of a computed tensor."""
    if vm.gradient and data.dtype.kind in "fc" and data.const is None:
        raise Refusal("`requires_grad` of a computed tensor is not known in a gradient graph")
    return False


def detached(vm: Interpreter, tensor: Array, wrapper: type | None = torch.Tensor) -> Array:
    """The same memory, through which no gradient goes."""
    if not vm.gradient or vm.data(tensor).dtype.kind not in "fc":
        return arrays.rewrap(tensor, wrapper)
    return arrays.view(vm, tensor, op.StopGradient, _keeping_history, wrapper, order=orders.of(vm, tensor))


def _keeping_history(old: Tensor, new: Tensor) -> Tensor:
    """The values of `new` and the gradient of `old`: autograd does not see such a write."""
    zero = old - op.StopGradient(old)
    return op.StopGradient(new) + op.Where(op.IsNaN(zero), 0, zero)


# New tensors


def new_tensor(vm: Interpreter, data: Tensor) -> Array:
    """A tensor that owns its memory, in an order that is not certain."""
    return vm.new_array(op.StopGradient(data) if _is_paused(vm) else Tensor(data.value), torch.Tensor)


def contiguous(vm: Interpreter, data: Tensor) -> Array:
    tensor = new_tensor(vm, data)
    orders.record(vm, tensor.storage, orders.row_major(data.ndim))
    return tensor


def following(vm: Interpreter, result: PyValue, operands: Sequence[PyValue]) -> PyValue:
    """The new `result` of a function, which is contiguous if its operands are in row-major order."""
    if isinstance(result, Array) and not result.views and orders.of(vm, result) is None:
        if all(orders.keeps_rows(vm, x) for x in operands if isinstance(x, Array)):
            orders.record(vm, result.storage, orders.row_major(vm.data(result).ndim))
    return result


# Views


def view(vm: Interpreter, tensor: Array, read: Read, write: Write | None = None, order: Order | None = None) -> Array:
    base = detached(vm, tensor) if _is_paused(vm) else tensor
    return arrays.view(vm, base, read, write, torch.Tensor, order=order)


def reshaped(vm: Interpreter, tensor: Array, read: Read) -> Array:
    """A view with all the elements of `tensor`, in their order."""
    order = orders.reshaped(vm, tensor, read(vm.data(tensor)).dims)
    return view(vm, tensor, read, lambda base, new: op.Reshape(new, base.shape), order)


def permuted(vm: Interpreter, tensor: Array, axes: Sequence[int]) -> Array:
    inverse = sorted(range(len(axes)), key=axes.__getitem__)
    order = orders.rearranged(orders.of(vm, tensor), axes)
    return view(vm, tensor, lambda x: op.Transpose(x, axes), lambda _, new: op.Transpose(new, inverse), order)


def overlapping(vm: Interpreter, tensor: Array, read: Read) -> Array:
    """A view that may show one element in several places."""

    def write(base: Tensor, new: Tensor) -> Tensor:
        message = "more than one element of the written-to tensor refers to a single memory location"
        op.check(op.equal(new.size, base.size), RuntimeError, message)
        return op.Reshape(new, base.shape)

    return view(vm, tensor, read, write)


def view_or_copy(vm: Interpreter, tensor: Array, data: Tensor) -> Array:
    """`data` as a tensor that may share the memory of `tensor`, depending on how that is laid out."""
    result = new_tensor(vm, data)
    arrays.may_be(vm, result.storage, tensor.storage)
    return result


# Writes


def store(vm: Interpreter, tensor: Array, data: Tensor) -> Array:
    """`tensor.copy_(data)`."""
    old = vm.data(tensor)
    new = fit_like(op.Cast(data, old.dtype), old)
    arrays.write(vm, tensor, _keeping_history(old, new) if _is_paused(vm) and old.dtype.kind in "fc" else new)
    return tensor


def store_result(vm: Interpreter, tensor: Array, data: Tensor) -> Array:
    """The end of an in-place operation."""
    old = vm.data(tensor)
    dtypes.require_castable(data.dtype, old.dtype)
    if data.ndim > old.ndim:
        raise Raised(RuntimeError("the output's shape doesn't match the broadcast shape"))
    return store(vm, tensor, data)


def store_out(vm: Interpreter, out: PyValue, data: Tensor) -> Array:
    """`out=`, which torch resizes if it has another shape."""
    if not isinstance(out, Array):
        raise Raised(TypeError(f"argument 'out' must be Tensor, not {vm.type_of(out).__name__}"))
    old = vm.data(out)
    dtypes.require_castable(data.dtype, old.dtype)
    if 0 in old.dims and not out.views:
        vm.write(out.storage, op.Cast(data, old.dtype))
        return out
    if old.ndim != data.ndim:
        raise Refusal("`out` has another shape than the result, so torch would resize it", "pass an empty tensor")
    same = op.ReduceMin(op.Equal(op.Shape(old), op.Shape(data)), keepdims=0)
    op.check(same, RuntimeError, "`out` has another shape than the result, and a graph cannot resize it")
    return store(vm, out, data)
