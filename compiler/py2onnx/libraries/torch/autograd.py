"""What a program asks of autograd itself: `requires_grad` and its like compile, and running it is refused."""

from __future__ import annotations

import torch
from torch.utils.hooks import BackwardHook

from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.torch import memory, weights
from py2onnx.libraries.torch.history import History
from py2onnx.libraries.torch.library import Leaves, library, native
from py2onnx.parser.interface import DECLINE, Array, Interpreter, PyValue


def is_recording(vm: Interpreter) -> bool:
    return vm.gradient and bool(vm.constant(vm.read(memory.recording(vm)), "`torch.is_grad_enabled()`"))


def history_of(vm: Interpreter, tensor: Array) -> bool | None:
    """`requires_grad`, or None where it depends on the run."""
    data = vm.data(tensor)
    if data.dtype.kind not in "fc":
        return False
    if vm.gradient:
        found = History(vm).of(data.value)
    else:  # it is the program under `no_grad`, unless that is switched off
        found = False if vm.read(memory.recording(vm)) is False else None
    return None if not found and vm.scratch(Leaves).are_made else found


@library.define(torch.Tensor.requires_grad)
def requires_grad(vm: Interpreter, input: PyValue) -> bool:
    if input.origin is not None and not vm.scratch(Leaves).are_switched:
        return bool(input.origin.requires_grad)
    is_inherited = not vm.gradient and weights.may_be_parameter(vm, input, or_view=True)  # even under `no_grad`
    is_unknown = input.origin is not None or input.wrapper is torch.nn.Parameter or is_inherited
    if is_unknown or (found := history_of(vm, input)) is None:
        raise Refusal("`requires_grad` of this tensor is not known at compile time", "test `self.training` instead")
    return found


@library.define(torch.Tensor.grad_fn)
def grad_fn(vm: Interpreter, input: PyValue) -> None:
    if input.wrapper is torch.nn.Parameter:
        return
    if not (history_of(vm, input) is False if input.origin is None else input.origin.grad_fn is None):
        raise Refusal("`Tensor.grad_fn` cannot be compiled: a graph has no autograd objects")


@library.define(*native("requires_grad_", in_place=False), plain=True)
def set_requires_grad(vm: Interpreter, input: PyValue, requires_grad: bool = True) -> PyValue:
    """A new leaf changes none of the gradients that a graph returns."""
    if requires_grad and vm.data(input).dtype.kind not in "fc":
        raise Raised(RuntimeError("only Tensors of floating point dtype can require gradients"))
    present = history_of(vm, input) if input.origin is None else input.origin.requires_grad
    if present == bool(requires_grad):
        return input
    if vm.gradient and (isinstance(input.origin, torch.nn.Parameter) or not requires_grad):
        hint = "freeze parameters before compiling, and use `.detach()` on other tensors"
        raise Refusal("changing `requires_grad` of this tensor cannot be compiled with gradients", hint)
    leaves = vm.scratch(Leaves)
    leaves.are_made, leaves.are_switched = True, leaves.are_switched or input.origin is not None
    return input


@library.hook("assign")
def assign_requires_grad(vm: Interpreter, descriptor: PyValue, tensor: PyValue, value: PyValue) -> PyValue:
    if descriptor is not torch.Tensor.requires_grad:
        return DECLINE
    set_requires_grad(vm, tensor, vm.constant(value, "`requires_grad`"))
    return None


@library.define(torch.autograd.Variable, plain=True)
def variable(
    vm: Interpreter, data: PyValue, requires_grad: bool = False, volatile: object = False, name: object = None
) -> PyValue:
    """The way to say `detach` before version 0.4."""
    if not isinstance(data, Array) or data.wrapper is None:
        raise Raised(TypeError(f"Variable data has to be a tensor, but got {vm.type_of(data).__name__}"))
    tensor = memory.detached(vm, data)
    return set_requires_grad(vm, tensor) if requires_grad else tensor


@library.define(*native("retain_grad", in_place=False))
def retain_grad(input: object) -> None:
    """Only `.grad` could tell."""


@library.define(BackwardHook.setup_input_hook, BackwardHook.setup_output_hook, plain=True)
def with_backward_hooks(vm: Interpreter, hooks: object, values: PyValue) -> PyValue:
    if is_recording(vm):
        raise Refusal("a module's backward hook cannot be compiled", "remove it, or use an `autograd.Function`")
    return values


library.refuse(
    *(torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad, torch.Tensor.grad),
    *(getattr(torch.autograd.functional, name) for name in "jacobian hessian vjp jvp vhp hvp".split()),
    *(getattr(torch.func, name) for name in "grad grad_and_value jacrev jacfwd hessian vjp jvp".split()),
    because="a program cannot run autograd itself",
    hint="return the loss, and use `compile_gradient`",
)
library.refuse(
    *(torch.Tensor.register_hook, torch.Tensor.register_post_accumulate_grad_hook),
    because="a graph calls no hooks",
    hint="change a gradient with an `autograd.Function`",
)
