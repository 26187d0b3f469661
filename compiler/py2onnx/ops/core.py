"""`Tensor`, and the conversions to it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

import py2onnx.ops as op  # the operators are defined in terms of `Tensor`, so they are looked up late
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Size, TensorType, Value
from py2onnx.ops.builder import current

BOOL, INT64, FLOAT32, FLOAT64 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float32), np.dtype(np.float64)
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1

Operand: TypeAlias = "Tensor | Value | np.ndarray | np.generic | bool | int | float | complex"


def _operator(name: str, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Any:
        if not isinstance(other, (Tensor, Value, np.ndarray, np.generic, int, float, complex)):
            return NotImplemented
        return getattr(op, name)(other, self) if reflected else getattr(op, name)(self, other)

    return method


class Tensor:
    """An IR value with NumPy's operators. A `weak` one is a Python number, and promotes as they do."""

    __slots__ = ("value", "weak")
    __array_ufunc__ = None

    def __init__(self, value: Value, weak: bool = False) -> None:
        self.value = value
        self.weak = weak

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.value.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.value.type.shape)

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def const(self) -> np.ndarray | None:
        value = self.value
        if value.const is None and value.sizes is not None and current().pinned:
            sizes = [current().resolve(size) for size in value.sizes]
            if all(isinstance(size, int) for size in sizes):
                return np.array(sizes if self.ndim else sizes[0], INT64)
        return value.const

    @property
    def dims(self) -> tuple[Size, ...]:
        """The static shape. Unlike `shape`, it emits nothing."""
        assert isinstance(self.value.type, TensorType)
        builder, shape = current(), self.value.type.shape
        return tuple(map(builder.resolve, shape)) if builder.pinned else shape

    @property
    def shape(self) -> tuple[int | Tensor, ...]:
        return tuple(self.size_of(axis) for axis in range(self.ndim))

    @property
    def size(self) -> int | Tensor:
        if 0 in self.dims:
            return 0
        total: int | Tensor = math.prod(size for size in self.dims if isinstance(size, int))
        for size in self.shape:
            if isinstance(size, Tensor):
                total = size * total
        return total

    def size_of(self, axis: int) -> int | Tensor:
        return op.size_of(self, axis)

    def astype(self, dtype: DTypeLike) -> Tensor:
        return op.Cast(self, dtype)

    @property
    def T(self) -> Tensor:
        return op.Transpose(self)

    def __getitem__(self, index: Any) -> Tensor:
        return op.basic_index(self, index)

    __iter__ = None  # or Python would index it for ever

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rlshift__ = _operator("left_shift"), _operator("left_shift", True)
    __rshift__, __rrshift__ = _operator("right_shift"), _operator("right_shift", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")

    def __neg__(self) -> Tensor:
        return Tensor(op.Neg(self._as_number()).value, self.weak)

    def __pos__(self) -> Tensor:
        return self._as_number()

    def __abs__(self) -> Tensor:
        return Tensor(op.Abs(self._as_number()).value, self.weak)

    def __invert__(self) -> Tensor:
        return Tensor(op.BitwiseNot(self._as_number()).value, self.weak)

    def __bool__(self) -> bool:
        return bool(self._known("a truth value"))

    def __int__(self) -> int:
        return int(self._known("an integer").item())

    def __float__(self) -> float:
        return float(self._known("a number").item())

    def __index__(self) -> int:
        if self.dtype.kind in "fc" or self.ndim:
            raise Raised(TypeError("only integer scalars can be interpreted as an integer"))
        return int(self)

    def __repr__(self) -> str:
        return f"Tensor({self.value.type}{', weak' if self.weak else ''})"

    def _as_number(self) -> Tensor:
        """Python's bools count as ints in arithmetic."""
        return Tensor(op.Cast(self, INT64).value, True) if self.weak and self.dtype == BOOL else self

    def _known(self, what: str) -> np.ndarray:
        const = self.const
        if const is None:
            raise Refusal(f"{what} is needed at compile time here, but this one is known only at run time")
        return const


def is_weak(x: object) -> bool:
    return x.weak if isinstance(x, Tensor) else isinstance(x, (int, float, complex)) and not isinstance(x, np.generic)


def known(x: Any) -> Any:
    """The Python scalar that `x` stands for, if it is a constant weak Tensor; otherwise `x`."""
    if isinstance(x, Tensor) and x.weak and (const := x.const) is not None:
        return const.item()
    return x


def constant(array: np.ndarray) -> Tensor:
    return Tensor(current().constant(array.astype(checked_dtype(array.dtype), copy=False)))


def checked_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """`dtype` in the machine's byte order, if a graph can hold it."""
    result = np.dtype(dtype)
    if result.kind not in "biufc" or result.itemsize > (16 if result.kind == "c" else 8):
        kind = {"U": "string", "S": "string", "O": "object"}.get(result.kind, str(result))
        raise Refusal(f"{kind} arrays are not supported", "a graph holds booleans and numbers of up to 64 bits a part")
    return result if result.isnative else result.newbyteorder("=")


def real_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype of the parts of a complex dtype; any other is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def tensor(x: Any, dtype: DTypeLike | None = None) -> Tensor:
    """`x` as a Tensor. A Python scalar becomes a weak constant, unless `dtype` is given."""
    if isinstance(x, Value):
        x = Tensor(x)
    if isinstance(x, Tensor):
        if dtype is None:
            return x
        x = known(x)
        if isinstance(x, Tensor):
            return op.Cast(x, dtype)
    if dtype is None and is_weak(x):
        if isinstance(x, int) and not INT64_MIN <= x <= INT64_MAX:
            raise Refusal(f"the integer {x} does not fit in the 64 bits that a graph gives an int")
        return Tensor(constant(np.array(x, _python_dtype(x))).value, weak=True)
    if dtype is not None and isinstance(x, (complex, np.ndarray, np.generic)) and np.iscomplexobj(x):
        return op.Cast(x, dtype)
    try:
        with np.errstate(all="ignore"):
            return constant(np.asarray(x, dtype))
    except (OverflowError, ValueError) as error:
        raise Raised(error) from None


def _python_dtype(x: object) -> np.dtype[Any]:
    if isinstance(x, complex):
        return np.dtype(np.complex128)
    return BOOL if isinstance(x, bool) else INT64 if isinstance(x, int) else FLOAT64


def dtype_of(x: Any) -> np.dtype[Any]:
    if isinstance(x, (Tensor, np.ndarray, np.generic)):
        return x.dtype
    if isinstance(x, Value):
        return x.type.dtype
    return x if isinstance(x, np.dtype) else _python_dtype(x) if is_weak(x) else np.asarray(x).dtype


def result_type(*operands: Any) -> np.dtype[Any]:
    """NumPy 2's common dtype of tensors, scalars and dtypes."""
    dtypes = [dtype_of(x) for x in operands]
    if all(dtype == dtypes[0] for dtype in dtypes):
        return checked_dtype(dtypes[0])
    kinds = [dtype.type(0).item() if is_weak(x) else dtype for x, dtype in zip(operands, dtypes, strict=True)]
    return checked_dtype(np.result_type(*kinds))


def promote(*operands: Any) -> list[Tensor]:
    """The operands in their common dtype. They stay weak if all are."""
    dtype, weak = result_type(*operands), all(map(is_weak, operands))
    return [Tensor(tensor(x, dtype).value, weak) for x in operands]
