"""The operators of arrays and NumPy scalars, and their conversions to Python's numbers."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal, quietly
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index
from py2onnx.libraries.numpy import casting, memory, ufuncs
from py2onnx.libraries.numpy.library import as_result, library, require_bare
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Interpreter, PyValue, Range, Rows, Text, is_number

_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "divmod": np.divmod,
    "pow": np.power,
    "matmul": np.matmul,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
_SEQUENCES = (tuple, list, deque, Rows)


def _operand(vm: Interpreter, ufunc: np.ufunc, self: Any, other: PyValue) -> Tensor | None:
    """The other side of an operator, or None if its own methods are to be asked."""
    other = vm.lift(other)
    if isinstance(other, Array):
        return vm.data(other) if issubclass(vm.type_of(other), np.ndarray) else None
    if isinstance(other, _SEQUENCES):
        if ufunc is np.multiply and not isinstance(self, Array):
            return None  # a scalar repeats a list
        require_bare(vm, "an array's operator", other)
    elif not isinstance(other, (Tensor, int, float, complex, np.generic, range, Range)):
        kind = vm.type_of(other)
        defers = parser.lookup(vm, kind, "__array_ufunc__", default=True) is None
        defers |= parser.lookup(vm, kind, "__array_priority__") is not None
        if other is None or isinstance(other, (str, Text)) or defers:
            return None
        if parser.lookup(vm, kind, "__array__") is None and not isinstance(self, Array):
            return None
    if type(other) is int and not is_number(other) and conversions.to_tensor(vm, self).dtype.kind == "f":
        other = float(other)
    if type(other) is int and other > op.INT64_MAX and conversions.to_tensor(vm, self).dtype == np.uint64:
        return op.tensor(other, np.uint64)
    return conversions.to_tensor(vm, other)


def _is_step_from(x: Tensor, origin: Tensor, depth: int = 3) -> bool:
    """Whether `x` is a NumPy int64 that arithmetic has made of `origin`, as in a test for overflow."""
    node = x.value.node
    if x.weak or x.ndim or x.dtype != np.int64 or node is None or node.op not in ("Add", "Sub", "Mul") or not depth:
        return False
    parts = [Tensor(value) for value in node.inputs if value is not None and value.const is None]
    return any(part.value is origin.value or _is_step_from(part, origin, depth - 1) for part in parts)


def _binary(name: str, ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    @library.define(vars(np.ndarray)[f"__{'r' * reflected}{name}__"], plain=True)
    def method(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
        x = conversions.to_tensor(vm, self)
        if name in ("eq", "ne") and (other is None or isinstance(other, (str, Text))):
            return as_result(vm, op.full(x.shape, name == "ne"))
        y = _operand(vm, ufunc, self, other)
        if y is None:
            return NotImplemented
        if name == "pow" and not reflected and isinstance(self, Array) and type(other) is int and other == 2:
            return memory.inheriting(vm, as_result(vm, ufuncs.compute(np.square, x)), self)  # booleans give int8
        if name in _COMPARISONS and (_is_step_from(x, y) or _is_step_from(y, x)):
            x = x ^ 0  # hides that they are related, or the builders would decide `a + 1 > a` as if nothing wrapped
        result = ufuncs.compute(ufunc, y, x) if reflected else ufuncs.compute(ufunc, x, y)
        if ufunc.nout > 1:
            return tuple(as_result(vm, part) for part in result)
        return ufuncs.laid_out(vm, ufunc, as_result(vm, result), self, other)

    return method


def _in_place(name: str, ufunc: np.ufunc) -> Callable[..., Any]:
    @library.define(vars(np.ndarray)[f"__i{name}__"], plain=True)
    def method(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
        y = _operand(vm, ufunc, self, other)
        return NotImplemented if y is None else ufuncs.deliver(vm, ufuncs.compute(ufunc, vm.data(self), y), self)

    return method


def _unary(name: str, ufunc: np.ufunc) -> Callable[..., Any]:
    @library.define(vars(np.ndarray)[f"__{name}__"], plain=True)
    def method(vm: Interpreter, self: PyValue, /) -> PyValue:
        return memory.inheriting(vm, as_result(vm, ufuncs.compute(ufunc, conversions.to_tensor(vm, self))), self)

    return method


for _name, _ufunc in _ARITHMETIC.items():
    _binary(_name, _ufunc)
    _binary(_name, _ufunc, reflected=True)
    if _ufunc.nout == 1:
        _in_place(_name, _ufunc)
for _name, _ufunc in _COMPARISONS.items():
    _binary(_name, _ufunc)
for _name, _ufunc in _UNARY.items():
    _unary(_name, _ufunc)


def sole_element(x: Tensor, kind: type[Exception], message: str) -> Tensor:
    if not x.ndim:
        return x
    if any(isinstance(size, int) and size != 1 for size in x.dims):
        raise Raised(kind(message))
    op.check(op.equal(x.size, 1), kind, message)
    return op.Reshape(x, [])


def _as_scalar(x: Tensor) -> Tensor:
    """What `int` and `float` convert. Only older versions of NumPy take one element of a higher rank."""
    try:
        with quietly():
            float(np.zeros((1,) * x.ndim))
    except TypeError as error:
        raise Raised(error) from None
    return sole_element(x, TypeError, "only length-1 arrays can be converted to Python scalars")


def _as_real(x: Tensor) -> Tensor:
    if x.is_complex:
        raise Raised(TypeError("a real number is needed, not 'complex'"))
    return _as_scalar(x)


@library.define(np.ndarray.__bool__, plain=True)
def _bool(self: Tensor, /) -> PyValue:
    message = "The truth value of an array with more or less than one element is ambiguous. Use a.any() or a.all()"
    return casting.python_number(op.Cast(sole_element(self, ValueError, message), bool))


@library.define(np.ndarray.__int__, plain=True)
def _int(self: Tensor, /) -> PyValue:
    x = _as_real(self)
    if x.dtype.kind == "f":
        op.check(
            abs(x) < (np.inf if x.dtype == np.float16 else 2.0**63), ValueError, "cannot convert this float to integer"
        )
    return casting.python_number(x if x.dtype.kind in "iu" else op.Cast(x, np.int64))


@library.define(np.ndarray.__float__, plain=True)
def _float(self: Tensor, /) -> PyValue:
    return casting.python_number(op.Cast(_as_real(self), np.float64))


@library.define(np.ndarray.__complex__, plain=True)
def _complex(self: Tensor, /) -> PyValue:
    return casting.python_number(op.Cast(_as_scalar(self), np.complex128))


@library.define(np.ndarray.__index__, plain=True)
def _index(self: Tensor, /) -> PyValue:
    if self.ndim or self.dtype.kind not in "iu":
        raise Raised(TypeError("only integer scalar arrays can be converted to a scalar index"))
    return casting.python_number(self)


@library.define(np.ndarray.__len__, plain=True)
def _len(self: Tensor, /) -> PyValue:
    if not self.ndim:
        raise Raised(TypeError("len() of unsized object"))
    return self.size_of(0)


@library.define(np.ndarray.__contains__, plain=True)
def _contains(vm: Interpreter, self: PyValue, item: PyValue, /) -> PyValue:
    matches = conversions.to_tensor(vm, vm.binary("eq", self, item))
    return casting.python_number(op.ReduceMax(matches, keepdims=0))


def rounded(x: Tensor, decimals: Index) -> Tensor:
    """`np.round`."""
    if x.is_complex:
        return op.Complex(rounded(op.Real(x), decimals), rounded(op.Imag(x), decimals))
    if not isinstance(decimals, int):
        if x.dtype.kind != "f":
            raise Refusal("rounding integers needs a number of decimals that is known at compile time")
        scale = op.Cast(op.Pow(10.0, op.Cast(abs(decimals), np.float64)), x.dtype)
        return op.Where(decimals >= 0, op.Round(x * scale) / scale, op.Round(x / scale) * scale)
    if x.dtype.kind in "iu" and decimals >= 0:
        return x
    factor = 10.0 ** abs(decimals)
    result = op.Round(op.as_float(x) * factor) / factor if decimals >= 0 else op.Round(x / factor) * factor
    return result if x.dtype == bool else op.Cast(result, x.dtype)


@library.define(vars(np.floating)["__round__"], vars(np.integer)["__round__"], plain=True)
def _round(vm: Interpreter, self: Tensor, ndigits: Index | None = None) -> PyValue:
    return _int(op.Round(self)) if ndigits is None else as_result(vm, rounded(self, ndigits))
