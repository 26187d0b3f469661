"""Calling a module and reading its members. These are short cuts through torch's own source."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import Module
from torch.nn.modules import module as hooks
from torch.nn.modules.batchnorm import _NormBase

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.torch.library import library
from py2onnx.parser.interface import DECLINE, UNBOUND, Interpreter, PyValue

_OWN_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_GLOBAL_HOOKS = tuple(f"_global{name}" for name in _OWN_HOOKS)
_EVAL = "a call of `.eval()` may be missing"
_MEMBERS = ("_parameters", "_buffers", "_modules")


def _attributes(vm: Interpreter, module: PyValue) -> dict[str, PyValue]:
    found: dict[str, PyValue] = vm.settle(vm.heap.get(vm.heap.attributes_cell(module)))
    return found


def _content(vm: Interpreter, table: PyValue) -> dict[str, PyValue]:
    found: dict[str, PyValue] = vm.settle(vm.heap.get(vm.heap.contents_cell(vm.settle(table))))
    return found


@library.define(Module.__call__, plain=True)
def call_module(vm: Interpreter, module: PyValue, /, *args: object, **kwargs: object) -> PyValue:
    """After `module.compile()` too, the source is what counts."""
    own = _attributes(vm, module)
    tables = [*(own.get(name) for name in _OWN_HOOKS), *(getattr(hooks, name) for name in _GLOBAL_HOOKS)]
    is_plain = all(table is not None and not _content(vm, table) for table in tables)
    nodes, start = vm.builder.region.nodes, len(vm.builder.region.nodes)
    result = vm.apply(vm.getattr(module, "forward" if is_plain else "_call_impl"), args, kwargs)
    if own.get("training") is True and not vm.gradient:
        _remind_of_eval(vm, module, any(map(op.is_random, nodes[start:])))
    return result


def _remind_of_eval(vm: Interpreter, module: PyValue, draws: bool) -> None:
    uses_the_batch = isinstance(module, _NormBase) and _attributes(vm, module).get("track_running_stats") is True
    if (draws or uses_the_batch) and not any(_EVAL in message for message, _ in vm.builder.warnings):
        does = "draws random numbers" if draws else "uses the batch's own statistics"
        vm.builder.warn(f"`{type(module).__name__}` is in training mode, and {does}; {_EVAL}")


@library.define(Module.__getattr__, plain=True)
def member(vm: Interpreter, module: PyValue, name: str) -> PyValue:
    own = _attributes(vm, module)
    for table in _MEMBERS:
        if table in own and (found := _content(vm, own[table]).get(name, UNBOUND)) is not UNBOUND:
            return vm.narrow(vm.lift(found, name))
    raise Raised(AttributeError(f"'{type(module).__name__}' object has no attribute '{name}'"))


@library.define(Module.parameters, plain=True)
def parameters_of_a_new_module(vm: Interpreter, module: PyValue, recurse: object = True) -> PyValue:
    """torch skips repeats with a set, which cannot hold tensors that the program has made."""
    return vm.call(_distinct_parameters, module, recurse) if vm.heap.birth(module) else DECLINE


def _distinct_parameters(module: Any, recurse: Any) -> Any:
    seen: list[Any] = []
    for part in module.modules() if recurse else [module]:
        for parameter in part._parameters.values():
            if parameter is not None and not any(parameter is other for other in seen):
                seen.append(parameter)
                yield parameter


@library.inline(Module._apply, torch.nn.RNNBase._apply, plain=True)
def _convert(self: Any, fn: Any, recurse: bool = True) -> Any:
    """Nothing is written where `fn` only moves a tensor to a device, or to the dtype that it has."""
    for module in self.modules() if recurse else [self]:
        for parameter in module._parameters.values():
            if parameter is not None and (converted := fn(parameter)) is not parameter:
                parameter.data = converted
        for name, buffer in list(module._buffers.items()):
            if buffer is not None and (converted := fn(buffer)) is not buffer:
                module._buffers[name] = converted
    return self


@library.inline(Module.to, plain=True)
def _to(self: Any, *args: Any, **kwargs: Any) -> Any:
    memory_format = kwargs.pop("memory_format", None)

    def convert(x: Any) -> Any:
        x = x.to(*args, **kwargs) if x.is_floating_point() or x.is_complex() else x
        return x.to(memory_format=memory_format) if memory_format is not None and x.ndim in (4, 5) else x

    return self._apply(convert)


@library.define(Module.zero_grad, torch.nn.RNNBase.flatten_parameters, plain=True)
def leave_unchanged(module: object, *args: object, **kwargs: object) -> None:
    """A graph keeps no gradients between calls, and lays its weights out for itself."""


@library.hook("call")
def call_compiled(vm: Interpreter, function: PyValue, args: PyValue, kwargs: PyValue) -> PyValue:
    """A function under `torch.compile` means what its source does."""
    original = getattr(function, "__dict__", {}).get("_torchdynamo_orig_callable")
    return DECLINE if original is None else vm.apply(vm.lift(original), args, kwargs)
