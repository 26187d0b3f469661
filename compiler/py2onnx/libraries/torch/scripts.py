"""What `torch.jit.script` has made of a function is compiled from that function's source."""

from __future__ import annotations

import torch

from py2onnx.errors import Refusal
from py2onnx.libraries.library import Args, Keywords
from py2onnx.libraries.torch.library import library
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue


@library.hook("call")
def call_scripted(vm: Interpreter, function: PyValue, args: Args, kwargs: Keywords) -> PyValue:
    if isinstance(function, torch.ScriptMethod):
        raise Refusal("a scripted or traced module is not supported", "compile the module that it was made from")
    if not isinstance(function, torch.jit.ScriptFunction):
        return DECLINE
    for source, name in torch.jit._state._jit_caching_layer.items():
        if name == function.qualified_name:
            return vm.apply(source, args, kwargs)
    raise Refusal(f"the TorchScript function `{function.name}` has no Python source", "call the original function")
