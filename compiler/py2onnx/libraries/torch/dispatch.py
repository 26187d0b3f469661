"""What torch asks about the way it is being run, and what becomes of a native callable that has no definition."""

from __future__ import annotations

import types
from typing import Any

import torch
from torch.torch_version import TorchVersion

from py2onnx.errors import Refusal
from py2onnx.libraries.library import Args, Keywords
from py2onnx.libraries.torch import dtypes, weights
from py2onnx.libraries.torch.library import library
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import DECLINE, Array, Interpreter, PyValue

# Immutable objects, which are made and asked for real.
_DESCRIPTIONS = (torch.dtype, torch.device, torch.finfo, torch.iinfo, torch.layout, torch.memory_format)
_PURE = frozenset(map(id, (*_DESCRIPTIONS, torch.promote_types, torch.can_cast, torch.get_default_dtype)))
_NATIVE = (types.BuiltinFunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)


@library.hook("constants")
def descriptions() -> tuple[type, ...]:
    return (*_DESCRIPTIONS, TorchVersion)


@library.define(TorchVersion._cmp_wrapper, plain=True)
def compare_versions(vm: Interpreter, *args: PyValue) -> PyValue:
    return vm.call_now(TorchVersion._cmp_wrapper, args)


@library.define(
    *(torch._C._has_torch_function, torch._C._has_torch_function_unary, torch._C._has_torch_function_variadic),
    *(torch.jit.is_scripting, torch.jit.is_tracing, torch._C._is_tracing, torch.onnx.is_in_onnx_export),
    *(torch.compiler.is_compiling, torch.compiler.is_dynamo_compiling, torch.compiler.is_exporting),
    *(torch._C._are_functorch_transforms_active, torch.cuda.is_available, torch.backends.mps.is_available),
    plain=True,
)
def is_not_so(*args: object) -> bool:
    """The program takes the path that it takes in eager mode on a CPU, with plain tensors."""
    return False


@library.hook("call")
def call_marker(vm: Interpreter, function: PyValue, args: Args, kwargs: Keywords) -> PyValue:
    """Hints to torch's own compiler. Importing it takes seconds, so these are recognised by name."""
    is_marker = getattr(function, "__module__", None) == "torch._dynamo.decorators"
    return None if is_marker and function.__name__.startswith(("mark_", "maybe_mark_", "graph_break")) else DECLINE


@library.define(torch._C._get_tracing_state, torch._C._log_api_usage_once, plain=True)
def nothing(*args: object) -> None: ...


@library.inline(torch._assert, plain=True)
def _assert(condition: Any, message: Any) -> None:
    assert condition, message


@library.inline(torch._check, plain=True)
def _check(cond: Any, message: Any = None) -> None:
    if not cond:
        raise RuntimeError(message() if callable(message) else "Expected cond to be True, but got False.")


@library.define(type(torch.nn.Parameter).__instancecheck__, type(torch.nn.Buffer).__instancecheck__, plain=True)
def is_marked(vm: Interpreter, kind: PyValue, instance: PyValue) -> bool:
    """These also count a tensor that merely has their flag, which only one from outside the program can."""
    if isinstance(instance, Array) and instance.origin is not None:
        return isinstance(instance.origin, kind)
    if isinstance(instance, Array) and weights.may_be_parameter(vm, instance):
        raise Refusal("whether this tensor is a `Parameter` is not known at compile time", "test it before the branch")
    return issubclass(vm.type_of(instance), kind)


@library.define(type(torch.autograd.Variable).__instancecheck__, plain=True)
def is_variable(vm: Interpreter, kind: PyValue, instance: PyValue) -> bool:
    return issubclass(vm.type_of(instance), torch.Tensor)


@library.define(type(torch.FloatTensor).__instancecheck__, plain=True)
def has_tensor_type(vm: Interpreter, kind: PyValue, instance: PyValue) -> bool:
    """`torch.FloatTensor` and its like stand for a dtype and a device."""
    if not issubclass(vm.type_of(instance), torch.Tensor):
        return False
    return isinstance(torch.empty(0, dtype=dtypes.to_torch(vm.data(instance).dtype)), kind)


@library.hook("call")
def call_native(vm: Interpreter, function: PyValue, args: Args, kwargs: Keywords) -> PyValue:
    owner = getattr(function, "__objclass__", None) if isinstance(function, _NATIVE) else None
    if id(function) in _PURE:
        return vm.call_now(function, args, kwargs)
    if owner in _DESCRIPTIONS:
        if function.__name__ in ("__eq__", "__ne__") and vm.type_of(args[-1]) is not owner:
            return NotImplemented
        return vm.call_now(function, args, kwargs)
    if isinstance(function, _NATIVE) and (owner is torch._C.TensorBase or _is_torchs(function)):
        name = f"Tensor.{function.__name__}" if owner else parser.name_of(function)
        raise Refusal(f"`{name}` is not supported", "give a Python function for it in `substitutions`")
    return DECLINE


def _is_torchs(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).partition(".")[0] == "torch"
