"""Dropout."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.libraries.torch import memory
from py2onnx.libraries.torch.library import library, native
from py2onnx.parser.interface import Interpreter, PyValue


@library.define(*native("dropout"))
def dropout(vm: Interpreter, input: PyValue, p: float, train: bool) -> PyValue:
    if not train or not p:
        return input
    x = vm.data(input)
    kept = op.Cast(op.RandomUniformLike(x) >= p, x.dtype)
    return memory.new_tensor(vm, x * (kept / (1 - p) if p < 1 else kept))
