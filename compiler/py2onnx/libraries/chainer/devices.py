"""Devices and array modules. In a graph every array is on one device, which the program sees as NumPy's CPU."""

from __future__ import annotations

import contextlib
from typing import Any

import chainer
import numpy as np
from chainer import backend, device_resident
from chainer.backends import cuda

from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.chainer.library import library
from py2onnx.parser.interface import Array, Interpreter, PyValue

CPU = backend.CpuDevice()


def require_cpu(vm: Interpreter, device: Any) -> None:
    device = vm.constant(device, "a device")
    if device is not cuda.DummyDevice and not isinstance(vm.call_now(chainer.get_device, [device]), backend.CpuDevice):
        raise Refusal(f"a graph cannot move data to the device {device}", "the runtime chooses where a graph runs")


@library.define(
    backend.get_array_module, cuda.get_array_module, chainer.Variable.xp, device_resident.DeviceResident.xp, plain=True
)
def array_module(*arrays: object) -> PyValue:
    return np


@library.define(
    backend.get_device_from_array, chainer.Variable.device, device_resident.DeviceResident.device, plain=True
)
def device_of(*arrays: object) -> PyValue:
    return CPU


@library.define(chainer.get_device, plain=True)
def get_device(vm: Interpreter, device_spec: PyValue) -> PyValue:
    require_cpu(vm, device_spec)
    return CPU


@library.define(cuda.get_device_from_array, cuda.get_device, plain=True)
def cuda_device_of(*arrays: object) -> PyValue:
    return cuda.DummyDevice


@library.define(chainer.using_device, plain=True)
def using_device(vm: Interpreter, device_spec: PyValue) -> PyValue:
    require_cpu(vm, device_spec)
    return vm.call(contextlib.nullcontext, CPU)


@library.define(chainer.get_array_types, chainer.get_cpu_array_types, plain=True)
def array_types() -> PyValue:
    return (np.ndarray,)


@library.define(chainer.should_use_cudnn, plain=True)
def should_use_cudnn(level: object, lowest_version: object = 0) -> bool:
    return False


@library.define(chainer.Variable.to_cpu, plain=True)
def variable_to_cpu(variable: object) -> None: ...


@library.define(chainer.Variable.to_device, chainer.Parameter.to_device, plain=True)
def variable_to_device(vm: Interpreter, variable: object, device: PyValue) -> None:
    require_cpu(vm, device)


@library.define(cuda.to_cpu, plain=True)
def to_cpu(vm: Interpreter, array: PyValue, stream: object = None) -> PyValue:
    return _send(vm, array)


@library.define(backend.Device.send, plain=True)
def send(vm: Interpreter, device: PyValue, arrays: PyValue) -> PyValue:
    require_cpu(vm, device)
    return _send(vm, arrays)


def _send(vm: Interpreter, value: PyValue) -> PyValue:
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


@library.inline(backend.copyto, plain=True)
def copyto(dst: Any, src: Any) -> None:
    np.copyto(dst, src)


@library.inline(chainer.utils.force_array, plain=True)
def force_array(x: Any, dtype: Any = None) -> Any:
    return np.asarray(x, dtype)


@library.inline(chainer.utils.size_of_shape, plain=True)
def size_of_shape(shape: Any) -> Any:
    size = 1
    for length in shape:
        size *= length
    return size


library.refuse(
    cuda.to_gpu,
    chainer.Variable.to_gpu,
    chainer.Variable.to_chx,
    chainer.Variable.from_chx,
    chainer.Variable.chx_array,
    chainer.Variable.to_intel64,
    because="a graph cannot move data between devices",
    hint="the runtime chooses where a graph runs",
)
