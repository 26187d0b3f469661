"""New tensors: filled with one value, or with a range."""

from __future__ import annotations

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.libraries.convention import Index, Number, Sizes
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.arguments import require, sizes
from py2onnx.libraries.torch.dtypes import DType
from py2onnx.libraries.torch.functions.arithmetic import scalar_for
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


@library.define(torch.full)
def full(size: Sizes, fill_value: Tensor, *, dtype: DType | None = None) -> Tensor:
    for length in size:
        require(op.greater_equal(length, 0), "Trying to create tensor with negative dimension")
    return op.full(size, scalar_for(fill_value, dtypes.of_number(fill_value) if dtype is None else dtype))


@library.define(torch.full_like)
def full_like(input: Tensor, fill_value: Tensor, *, dtype: DType | None = None) -> Tensor:
    return new_full(input, input.shape, fill_value, dtype=dtype)


@library.define(*native("new_full"))
def new_full(input: Tensor, size: Sizes, fill_value: Tensor, *, dtype: DType | None = None) -> Tensor:
    return full(size, fill_value, dtype=input.dtype if dtype is None else dtype)


@library.define(torch.scalar_tensor)
def scalar_tensor(s: Tensor, *, dtype: DType | None = None) -> Tensor:
    return op.Cast(s, dtypes.default_float() if dtype is None else dtype)


def _define_filled(name: str, fill: float) -> None:
    @library.define(*native(name))
    def of_size(vm: Interpreter, *spread: PyValue, size: PyValue = None, dtype: DType | None = None) -> Tensor:
        return full(sizes(vm, spread, size), op.tensor(fill), dtype=dtype)

    @library.define(*native(f"{name}_like"))
    def like(input: Tensor, *, dtype: DType | None = None) -> Tensor:
        return full_like(input, op.tensor(fill), dtype=dtype)

    @library.define(*native(f"new_{name}"))
    def new(
        vm: Interpreter, input: Tensor, *spread: PyValue, size: PyValue = None, dtype: DType | None = None
    ) -> Tensor:
        return new_full(input, sizes(vm, spread, size), op.tensor(fill), dtype=dtype)


_define_filled("zeros", 0.0)
_define_filled("ones", 1.0)
_define_filled("empty", 0.0)


@library.define(torch.arange)
def arange(
    start: Tensor | None = None, end: Tensor | None = None, step: Tensor | None = None, *, dtype: DType | None = None
) -> Tensor:
    given = (0, start) if end is None else (0 if start is None else start, end)
    first, last, stride = (op.Reshape(x, []) for x in (*given, 1 if step is None else step))
    whole = dtype == np.int64 or all(x.dtype.kind != "f" for x in (first, last, stride))
    first, last, stride = (op.Cast(x, np.int64 if whole else np.float64) for x in (first, last, stride))
    require(op.not_equal(stride, 0), "step must be nonzero")
    require(
        op.Where(stride > 0, last >= first, last <= first), "upper bound and lower bound inconsistent with step sign"
    )
    if whole:
        return dtypes.cast(op.arange(first, last, stride), dtype)
    steps = op.arange(op.Cast(op.Ceil((last - first) / stride), np.int64))
    if dtype is not None and dtype.kind in "iu":  # for these torch counts in floats, and then steps in integers
        first, stride = op.Cast(first, np.int64), op.Cast(stride, np.int64)
    return op.Cast(first + steps * stride, dtypes.default_float() if dtype is None else dtype)


@library.define(torch.range)
def closed_range(start: Tensor, end: Tensor, step: Tensor | None = None, *, dtype: DType | None = None) -> Tensor:
    first, last, stride = (op.Cast(x, np.float64) for x in (start, end, 1 if step is None else step))
    require(op.not_equal(stride, 0) & ((last - first) * stride >= 0), "step must be nonzero, and lead to the end")
    steps = op.arange(op.Cast((last - first) / stride, np.int64) + 1)
    return op.Cast(first + steps * stride, dtypes.default_float() if dtype is None else dtype)


@library.define(torch.linspace)
def linspace(start: Tensor, end: Tensor, steps: Index, *, dtype: DType | None = None) -> Tensor:
    """torch counts from the nearer end."""
    require(op.greater_equal(steps, 0), "number of steps must be non-negative")
    ends = (dtypes.cast(x, dtype if dtype is not None and dtype.kind in "iu" else None) for x in (start, end))
    (first, last), index = (op.Cast(x, np.float64) for x in ends), op.arange(steps)
    step = (last - first) / op.maximum(steps - 1, 1)
    values = op.Where(index < op.maximum(steps // 2, 1), first + step * index, last - step * (steps - 1 - index))
    return op.Cast(values, dtypes.default_float() if dtype is None else dtype)


@library.define(torch.logspace)
def logspace(start: Tensor, end: Tensor, steps: Index, base: Number = 10.0, *, dtype: DType | None = None) -> Tensor:
    powers = op.Pow(op.Cast(base, np.float64), linspace(start, end, steps, dtype=np.dtype(np.float64)))
    return op.Cast(powers, dtypes.default_float() if dtype is None else dtype)


@library.define(torch.eye)
def eye(n: Index, m: Index | None = None, *, dtype: DType | None = None) -> Tensor:
    require(op.greater_equal(op.minimum(n, n if m is None else m), 0), "n and m must be greater or equal to 0")
    diagonal = op.Equal(op.arange(n)[:, None], op.arange(n if m is None else m))
    return op.Cast(diagonal, dtypes.default_float() if dtype is None else dtype)
