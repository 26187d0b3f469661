"""Devices and array modules. In a graph every array is on one device, which the program sees as NumPy's CPU."""

from __future__ import annotations

import contextlib
from typing import Any

import chainer
import numpy as np
from chainer import backend, device_resident
from chainer.backends import cuda

from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.convention import implements, inlines, refuses
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.values import Array

CPU = backend.CpuDevice()


def require_cpu(vm: Interpreter, device: Any) -> None:
    device = vm.constant(device, "a device")
    if device is not cuda.DummyDevice and not isinstance(vm.call_now(chainer.get_device, [device]), backend.CpuDevice):
        raise Refusal(f"a graph cannot move data to the device {device}", "the runtime chooses where a graph runs")


@implements(backend.get_array_module, cuda.get_array_module, chainer.Variable.xp, device_resident.DeviceResident.xp)
def array_module(*arrays: object) -> Any:
    return np


@implements(backend.get_device_from_array, chainer.Variable.device, device_resident.DeviceResident.device)
def device_of(*arrays: object) -> Any:
    return CPU


@implements(chainer.get_device)
def get_device(vm: Interpreter, device_spec: Any) -> Any:
    require_cpu(vm, device_spec)
    return CPU


@implements(cuda.get_device_from_array, cuda.get_device)
def cuda_device_of(*arrays: object) -> Any:
    return cuda.DummyDevice


@implements(chainer.using_device)
def using_device(vm: Interpreter, device_spec: Any) -> Any:
    require_cpu(vm, device_spec)
    return vm.call(contextlib.nullcontext, CPU)


@implements(chainer.get_array_types, chainer.get_cpu_array_types)
def array_types() -> Any:
    return (np.ndarray,)


@implements(chainer.should_use_cudnn)
def should_use_cudnn(level: object, lowest_version: object = 0) -> bool:
    return False


@implements(chainer.Variable.to_cpu)
def variable_to_cpu(variable: object) -> None: ...


@implements(chainer.Variable.to_device, chainer.Parameter.to_device)
def variable_to_device(vm: Interpreter, variable: object, device: Any) -> None:
    require_cpu(vm, device)


@implements(cuda.to_cpu)
def to_cpu(vm: Interpreter, array: Any, stream: object = None) -> Any:
    return _send(vm, array)


@implements(backend.Device.send)
def send(vm: Interpreter, device: Any, arrays: Any) -> Any:
    require_cpu(vm, device)
    return _send(vm, arrays)


def _send(vm: Interpreter, value: Any) -> Any:
    kind = vm.type_of(value)
    if value is None or kind is np.ndarray:
        return value
    if issubclass(kind, (list, tuple)):
        return vm.call(_send_each, value)
    if isinstance(value, Array) or not issubclass(kind, (int, float, np.generic)):
        raise Raised(TypeError(f"Array cannot be converted into an numpy.ndarray\nActual type: {kind}."))
    return vm.call(np.asarray, value)


def _send_each(arrays: Any) -> Any:
    sent = [cuda.to_cpu(array) for array in arrays]
    return sent if isinstance(arrays, list) else tuple(sent)


@inlines(backend.copyto)
def copyto(dst: Any, src: Any) -> None:
    np.copyto(dst, src)


@inlines(chainer.utils.force_array)
def force_array(x: Any, dtype: Any = None) -> Any:
    return np.asarray(x, dtype)


@inlines(chainer.utils.size_of_shape)
def size_of_shape(shape: Any) -> Any:
    size = 1
    for length in shape:
        size *= length
    return size


_OTHER_DEVICES = refuses(
    cuda.to_gpu,
    chainer.Variable.to_gpu,
    chainer.Variable.to_chx,
    chainer.Variable.from_chx,
    chainer.Variable.chx_array,
    chainer.Variable.to_intel64,
    because="a graph cannot move data between devices",
    hint="the runtime chooses where a graph runs",
)
