"""What all of PyTorch's native functions have in common.

One definition serves a function, its method and its in-place forms: `@library.define(*native("add"))`. The library
stores the result for an in-place form and for `out=`, knows the other spellings of keywords, and drops those that only
say where a tensor is kept.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.libraries import conversions, randomness
from py2onnx.libraries.convention import Definition
from py2onnx.libraries.library import Args, Keywords, Library, Run
from py2onnx.libraries.torch import memory
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue

_NAMESPACES = (torch._C._VariableFunctions, torch._C.TensorBase, torch._C._nn)
_SPELLINGS = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input", "x2": "other"}
_WITHOUT_MEANING = frozenset({"device", "pin_memory", "non_blocking", "requires_grad"})
_PYTHON_DTYPES = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64, "c": np.complex128}


def native(*names: str, in_place: bool = True) -> list[Any]:
    """The native functions and methods called `names`. `special.erf` and `linalg.inv` name those of a submodule."""
    found = []
    for name in names:
        module, _, member = name.rpartition(".")
        spaces = [getattr(torch._C, f"_{module}")] if module else _NAMESPACES
        spellings = [f"{module}_{member}"] if module else [name, f"{name}_"][: 1 + in_place]
        named = [getattr(space, each) for space in spaces for each in spellings if hasattr(space, each)]
        if not named:
            raise LookupError(f"torch has no native function `{name}`")
        found += named
    return list({id(target): target for target in found}.values())


class TorchLibrary(Library):
    wrapper = torch.Tensor
    guards_complex = True

    def wrap(self, vm: Interpreter, data: Tensor) -> PyValue:
        return memory.new_tensor(vm, data)

    def around(self, target: Any, run: Run, vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
        with randomness.only_if_unseeded(vm, torch.default_generator):
            return run(vm, [as_operand(arg) for arg in args], {name: as_operand(arg) for name, arg in kwargs.items()})

    def extend(self, definition: Definition, run: Run) -> Run:
        name = getattr(definition.target, "__name__", "")
        return functools.partial(_run, definition, run, name.endswith("_") and not name.endswith("__"))


library = TorchLibrary()


def as_operand(value: PyValue) -> PyValue:
    """torch takes a NumPy scalar for a Python number."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Tensor) and not value.weak:
        return Tensor(op.Cast(value, _PYTHON_DTYPES[value.dtype.kind]).value, weak=True)
    return value


def _run(definition: Definition, run: Run, in_place: bool, vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
    own = definition.signature.parameters
    given = {}
    for name, value in kwargs.items():
        if name in own or not _says_nothing(vm, name, value):
            given[name if name in own else _SPELLINGS.get(name, name)] = value
    out = None if "out" in own else vm.settle(given.pop("out", None))
    since = vm.heap.tick()
    result = run(vm, args, given)
    if isinstance(result, Array) and result.storage.birth > since and not result.storage.aliases:
        memory.following(vm, result, [*args, *given.values()])
    if in_place and args and result is not (target := vm.settle(args[0])):
        return memory.store_result(vm, target, conversions.to_tensor(vm, result))
    if out is None:
        return result
    if not isinstance(result, tuple):
        return memory.store_out(vm, out, conversions.to_tensor(vm, result))
    outs = vm.known_items(out, "`out`")
    if len(outs) != len(result):
        raise Raised(TypeError(f"argument 'out' must be a tuple of {len(result)} tensors"))
    stored = [memory.store_out(vm, vm.settle(to), conversions.to_tensor(vm, part)) for to, part in zip(outs, result)]
    return tuple.__new__(type(result), stored)


def _says_nothing(vm: Interpreter, name: str, value: PyValue) -> bool:
    """Whether a keyword only repeats what a graph does anyway."""
    if name == "layout" and vm.settle(value) not in (None, torch.strided):
        raise Refusal(f"`layout={value}` is not supported", "use dense tensors")
    if name == "memory_format":
        return vm.settle(value) in (None, torch.preserve_format)
    return name in _WITHOUT_MEANING or name == "layout" or (name == "names" and value is None)
