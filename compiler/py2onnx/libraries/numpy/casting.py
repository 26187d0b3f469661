"""NumPy's rules for changing a dtype."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries import conversions
from py2onnx.ops import Tensor
from py2onnx.ops.core import checked_dtype
from py2onnx.ops.integers import check_width, require_fit
from py2onnx.parser.interface import Interpreter, PyValue, is_number

DType: TypeAlias = np.dtype[Any]
DTypeSpec: TypeAlias = Any  # as a parameter's annotation: the real type, string or dtype that the program gave


def to_dtype(spec: DTypeSpec, default: DTypeSpec = None) -> DType:
    try:
        return checked_dtype(default if spec is None else spec)
    except TypeError as error:
        raise Raised(error) from None


def strong(x: op.Operand) -> Tensor:
    """`x` as `np.asarray` types it: a Python number no longer yields to the other operand's dtype."""
    return Tensor(op.tensor(x).value)


def inexact(x: Tensor) -> Tensor:
    """Integers and booleans as float64, as in a mean."""
    return strong(x) if x.dtype.kind in "fc" else op.Cast(x, np.float64)


def convert(x: op.Operand, dtype: DType) -> Tensor:
    """`x` in `dtype`. A Python number that does not fit is an error."""
    x = op.known(x)
    if isinstance(x, Tensor) and x.weak:
        require_fit(x, dtype)
    return strong(conversions.cast(x, dtype))


def converted(vm: Interpreter, value: PyValue, dtype: DType | None) -> Tensor:
    """What `np.asarray(value, dtype)` holds."""
    if dtype is not None and is_number(value):
        return convert(value, dtype)
    return strong(conversions.to_tensor(vm, value, dtype))


def require_cast(source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise Raised(TypeError(f"Cannot cast from {source!r} to {target!r} according to the rule {casting!r}"))


def as_python(x: Tensor) -> Tensor:
    """`x` in the dtype that a graph gives Python's numbers of its kind."""
    if x.dtype == np.uint64:
        check_width(op.ReduceMin(x <= op.INT64_MAX, keepdims=0))
    return op.Cast(x, {"b": bool, "f": np.float64, "c": np.complex128}.get(x.dtype.kind, np.int64))


def python_number(x: Tensor) -> Any:
    """The scalar `x` as a Python number."""
    return x.const.item() if x.const is not None else Tensor(as_python(x).value, weak=True)


def indices(x: Tensor) -> Tensor:
    """`x` as int64, for a parameter that takes no floats."""
    if x.dtype.kind in "fc" and 0 not in x.dims:
        raise Raised(TypeError(f"Cannot cast array data from {x.dtype!r} to dtype('int64')"))
    return op.Cast(x, np.int64)
