"""What all of PyTorch's native functions have in common.

One definition serves a function, its method and its in-place forms: `@library.define(*native("add"))`. The library
stores the result for an in-place form and for `out=`, knows the other spellings of keywords, and drops those that only
say where a tensor is kept.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.libraries import conversions, randomness
from py2onnx.libraries.convention import Definition
from py2onnx.libraries.library import Args, Keywords, Library, Run
from py2onnx.libraries.torch import derivatives, memory, overlap
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Composite, Interpreter, PyValue, make_tuple, orders

_NAMESPACES = (torch._C._VariableFunctions, torch._C.TensorBase, torch._C._nn)
_SPELLINGS = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input", "x2": "other"}
_WITHOUT_MEANING = frozenset({"device", "pin_memory", "non_blocking", "requires_grad"})
_CONVERSIONS = frozenset("to type type_as float double half long int short char byte bool".split())
_ALSO_ELEMENTWISE = frozenset("multiply divide subtract clip negative absolute floor_divide".split())
# Column-major matrices, and what is computed with its axes in another order.
_IN_THEIR_OWN_ORDER = re.compile(
    r"linalg_|fft|attention|lstm|gru|rnn|svd|cholesky|inverse|solve|^(qr|lu_.*|_lu_.*|geqrf|or[gm]qr|matrix_.*|tensor)$"
)
_LEADING_FACTORS = {  # how many tensors a function takes, and the names of its factors
    **dict.fromkeys(["add", "sub"], (2, ("alpha",))),
    **dict.fromkeys(["addcmul", "addcdiv"], (3, ("value",))),
    **dict.fromkeys(["addmm", "addmv", "addr", "addbmm", "baddbmm"], (3, ("beta", "alpha"))),
}
_SPARSE_METHODS = frozenset({"mm", "mv", "matmul", "t"})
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


@dataclass
class Leaves:
    """What the program has done about `requires_grad`, which is then no longer known."""

    are_made: bool = False
    are_switched: bool = False  # on one of the user's own tensors


class TorchLibrary(Library):
    wrapper = torch.Tensor
    guards_complex = True

    def wrap(self, vm: Interpreter, data: Tensor) -> PyValue:
        return memory.new_tensor(vm, data)

    def around(self, target: Any, run: Run, vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
        function = getattr(target, "__name__", "")
        if args and is_sparse(args[0]) and function in _SPARSE_METHODS & vars(args[0].python_type).keys():
            return vm.call_method(args[0], function, *args[1:], **kwargs)
        require_dense(f"`{function}`", *args, *kwargs.values())
        choosing = derivatives.choosing_as(vm, function)
        with randomness.only_if_unseeded(vm, torch.default_generator), choosing:
            return run(vm, [as_operand(arg) for arg in args], {name: as_operand(arg) for name, arg in kwargs.items()})

    def extend(self, definition: Definition, run: Run) -> Run:
        return functools.partial(_run, definition, run)

    def run_inlined(
        self, function: Callable[..., Any], target: Any, vm: Interpreter, args: Args, kwargs: Keywords
    ) -> PyValue:
        def run(vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
            since = vm.heap.tick()
            return _as_new(vm, Library.run_inlined(self, function, target, vm, args, kwargs), since)

        return _run(Definition(function, target), run, vm, args, kwargs)


library = TorchLibrary()


def is_sparse(value: PyValue) -> bool:
    return isinstance(value, Composite) and issubclass(value.python_type, torch.Tensor)


def require_dense(what: str, *operands: PyValue) -> None:
    if any(map(is_sparse, operands)):
        raise Refusal(f"{what} of a sparse tensor is not supported", "convert it with `.to_dense()`")


def as_operand(value: PyValue) -> PyValue:
    """torch takes a NumPy scalar for a Python number."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Tensor) and not value.weak:
        return Tensor(op.Cast(value, _PYTHON_DTYPES[value.dtype.kind]).value, weak=True)
    return value


def _is_new(value: PyValue, since: int) -> bool:
    return isinstance(value, Array) and value.storage.birth > since and not value.storage.aliases


def _as_new(vm: Interpreter, result: PyValue, since: int) -> PyValue:
    """torch gets to a result by other steps than a composed definition, so how that one lies in memory says nothing."""
    if isinstance(result, tuple):
        return make_tuple(type(result), [_as_new(vm, part, since) for part in result])
    is_rearranged = _is_new(result, since) and result.wrapper and not orders.is_contiguous(vm, result)
    return memory.in_any_order(vm, vm.data(result)) if is_rearranged else result


@functools.cache
def _is_elementwise(name: str) -> bool:
    packet = getattr(torch.ops.aten, name.strip("_"), None)
    overloads = [getattr(packet, each) for each in getattr(packet, "overloads", list)()]
    return name.strip("_") in _ALSO_ELEMENTWISE or any(torch.Tag.pointwise in each.tags for each in overloads)


def _in_todays_form(name: str, args: Args, kwargs: Keywords) -> tuple[Args, Keywords]:
    """torch still takes factors before the tensors that they scale: `x.add_(2, y)`, `x.addmm_(1, -2, a, b)`."""
    count, names = _LEADING_FACTORS.get(name.removesuffix("_"), (len(args), ()))
    extra = len(args) - count
    if not 0 < extra <= len(names):
        return args, kwargs
    if names[0] == "beta" and not isinstance(args[0], Array):  # `torch.addmm(beta, input, alpha, a, b)`
        args = [args[1], args[0], *args[2:]]
    return [args[0], *args[1 + extra :]], {**dict(zip(names, args[1 : 1 + extra])), **kwargs}


def _run(definition: Definition, run: Run, vm: Interpreter, args: Args, kwargs: Keywords) -> PyValue:
    own, name = definition.signature.parameters, getattr(definition.target, "__name__", "_")
    args, kwargs = _in_todays_form(name, args, kwargs)
    given = {}
    for key, value in kwargs.items():
        if key in own or not _says_nothing(vm, key, value):
            given[key if key in own else _SPELLINGS.get(key, key)] = value
    out = None if "out" in own else vm.settle(given.pop("out", None))
    memory_format = None if "memory_format" in own else vm.settle(given.pop("memory_format", None))
    since, operands = vm.heap.tick(), [*args, *given.values()]
    result = run(vm, args, given)
    for part in result if isinstance(result, tuple) else [result]:
        if _is_new(part, since):
            _lay_out(vm, name, part, operands, memory_format)
    if name.endswith("_") and not name.endswith("__") and args and result is not (target := vm.settle(args[0])):
        if name != "fill_":
            overlap.require_apart(vm, target, operands, _is_elementwise(name))
        return memory.store_result(vm, target, conversions.to_tensor(vm, result))
    if out is None:
        return result
    outs, parts = (vm.known_items(out, "`out`"), result) if isinstance(result, tuple) else ([out], [result])
    if len(outs) != len(parts):
        raise Raised(TypeError(f"argument 'out' must be a tuple of {len(parts)} tensors"))
    stored = []
    for to, part in zip(map(vm.settle, outs), parts):
        if not isinstance(to, Array):
            raise Raised(TypeError(f"argument 'out' must be Tensor, not {vm.type_of(to).__name__}"))
        overlap.require_apart(vm, to, operands, _is_elementwise(name))
        stored.append(memory.store_out(vm, to, conversions.to_tensor(vm, part)))
    return tuple.__new__(type(result), stored) if isinstance(result, tuple) else stored[0]


def _lay_out(vm: Interpreter, name: str, result: Array, operands: Args, memory_format: Any) -> None:
    """Record the order in memory of a new tensor, where its definition has not."""
    if memory_format is not None:
        orders.declare(vm, result.storage, memory.order_of(memory_format, vm.data(result).ndim), vm.data(result).ndim)
    elif name.endswith("_like") or name in _CONVERSIONS:
        memory.inheriting(vm, result, operands[:1])
    elif _is_elementwise(name):
        memory.inheriting(vm, result, operands)
    elif not _IN_THEIR_OWN_ORDER.search(name):
        memory.following(vm, result, operands)


def _says_nothing(vm: Interpreter, name: str, value: PyValue) -> bool:
    """Whether a keyword only repeats what a graph does anyway."""
    if name == "layout" and vm.settle(value) not in (None, torch.strided):
        raise Refusal(f"`layout={value}` is not supported", "use dense tensors")
    if name == "requires_grad" and vm.settle(value) is not False:
        vm.scratch(Leaves).are_made = True
    if name == "memory_format":
        return vm.settle(value) in (None, torch.preserve_format)
    return name in _WITHOUT_MEANING or name == "layout" or (name == "names" and value is None)
