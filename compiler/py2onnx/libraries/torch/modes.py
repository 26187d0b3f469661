"""Whether gradients are recorded. `no_grad` and its like are compiled from source, down to these switches."""

from __future__ import annotations

import contextlib

import torch
from torch.nn.attention import sdpa_kernel

from py2onnx.errors import Refusal
from py2onnx.libraries.torch import memory
from py2onnx.libraries.torch.library import library
from py2onnx.parser.interface import Interpreter, PyValue, State

_INFERENCE = State("torch.inference_mode", False)


@library.define(torch.is_grad_enabled, plain=True)
def is_grad_enabled(vm: Interpreter) -> PyValue:
    return vm.read(memory.recording(vm))


@library.define(torch._C._set_grad_enabled, plain=True)
def set_grad_enabled(vm: Interpreter, enabled: bool) -> None:
    """Under `inference_mode` nothing is recorded, whatever this says."""
    vm.write(memory.recording(vm), bool(enabled) and not vm.constant(is_inference(vm), "`inference_mode`"))


@library.define(torch.is_inference_mode_enabled, plain=True)
def is_inference(vm: Interpreter) -> PyValue:
    return vm.read(vm.state(_INFERENCE))


@library.define(plain=True)
def _set_inference(vm: Interpreter, enabled: bool) -> None:
    vm.write(vm.state(_INFERENCE), bool(enabled))


@library.inline(torch.inference_mode.__enter__, plain=True)
def _enter_inference(self: PyValue) -> None:
    self.prev = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    _set_inference(self.mode)
    torch._C._set_grad_enabled(not self.mode)


@library.inline(torch.inference_mode.__exit__, plain=True)
def _exit_inference(self: PyValue, *exception: PyValue) -> None:
    _set_inference(self.prev[1])
    torch._C._set_grad_enabled(self.prev[0])


@library.define(torch.autocast.__init__, plain=True)
def autocast(
    self: object, device_type: str, dtype: object = None, enabled: bool = True, cache_enabled: object = None
) -> None:
    """Only the CPU's casts would reach a tensor here."""
    if enabled and device_type == "cpu":
        raise Refusal("`torch.autocast` is not supported", "compile the model in one dtype, outside the block")


@library.define(torch.autocast.__enter__, plain=True)
def enter_autocast(self: PyValue) -> PyValue:
    return self


@library.define(torch.autocast.__exit__, plain=True)
def exit_autocast(self: object, *exception: object) -> bool:
    return False


@library.define(
    *(torch.is_autocast_enabled, torch.is_autocast_cpu_enabled, torch._C._is_any_autocast_enabled),
    *(torch.are_deterministic_algorithms_enabled, torch.is_anomaly_enabled, torch._C._get_cudnn_enabled),
    plain=True,
)
def is_off(*device: object, **options: object) -> bool:
    return False


@library.inline(sdpa_kernel, torch.backends.cuda.sdp_kernel, torch.backends.cudnn.flags, plain=True)
def _choosing_kernels(*args: PyValue, **kwargs: PyValue) -> PyValue:
    """The runtime picks its own."""
    return contextlib.nullcontext()


@library.inline(torch.autograd.profiler.record_function.__enter__, plain=True)
def _enter_label(self: PyValue) -> PyValue:
    return self


@library.define(torch.autograd.profiler.record_function.__exit__, plain=True)
def exit_label(self: object, *exception: object) -> None:
    """A graph keeps no profile."""


@library.define(torch._C._get_privateuse1_backend_name, plain=True)
def custom_device_name() -> str:
    return str(torch._C._get_privateuse1_backend_name())
