"""A tensor's operators. They take tensors, numbers and NumPy's arrays, and leave all else to the other operand."""

from __future__ import annotations

from collections.abc import Callable

import torch

from py2onnx.libraries import conversions
from py2onnx.libraries.torch import derivatives, memory, overlap
from py2onnx.libraries.torch.functions import arithmetic, products
from py2onnx.libraries.torch.library import as_operand, library, require_dense
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue, is_number

_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.divide,
    "floordiv": arithmetic.floor_divide,
    "mod": arithmetic.remainder,
    "pow": arithmetic.power,
    "matmul": products.matmul,
    "and": arithmetic.bitwise_and,
    "or": arithmetic.bitwise_or,
    "xor": arithmetic.bitwise_xor,
    "lshift": arithmetic.left_shift,
    "rshift": arithmetic.right_shift,
    "eq": arithmetic.equal,
    "ne": arithmetic.not_equal,
    "lt": arithmetic.less,
    "le": arithmetic.less_equal,
    "gt": arithmetic.greater,
    "ge": arithmetic.greater_equal,
}


def _define(name: str, prefix: str) -> None:
    """`prefix` is `r` for the reflected operator, and `i` for the one that works in place."""

    @library.define(getattr(torch.Tensor, f"__{prefix}{name}__"), plain=True)
    def operator(vm: Interpreter, self: PyValue, other: PyValue) -> PyValue:
        other = as_operand(vm.lift(other))
        require_dense("this operator", self, other)
        if isinstance(other, Array) and not issubclass(vm.type_of(other), torch.Tensor):
            return NotImplemented if other.wrapper or prefix == "r" else _with_array(vm, name, self, other)
        if not (is_number(other) or isinstance(other, (Array, int, complex))):
            return NotImplemented
        operands = [vm.data(self), conversions.to_tensor(vm, other)]
        with derivatives.choosing_as(vm, name):
            result = _BINARY[name](*(reversed(operands) if prefix == "r" else operands))
        if prefix == "i":
            overlap.require_apart(vm, self, [other])
            return memory.store_result(vm, self, result)
        if name == "matmul":
            return memory.contiguous(vm, result)
        return memory.inheriting(vm, memory.new_tensor(vm, result), [self, other])


def _with_array(vm: Interpreter, name: str, tensor: Array, array: Array) -> PyValue:
    """NumPy computes it, and hands its result back to torch."""
    result = vm.binary(name, memory.detached(vm, tensor, None), array)
    return memory.new_tensor(vm, conversions.to_tensor(vm, result))


for _name in _BINARY:
    for _prefix in ("", "r", "i"):
        if hasattr(torch.Tensor, f"__{_prefix}{_name}__"):
            _define(_name, _prefix)


@library.inline(torch.Tensor.__contains__, plain=True)
def _contains(self: PyValue, element: PyValue, /) -> PyValue:
    return bool((self == element).any())
