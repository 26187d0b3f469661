"""Sorting and searching. Every sort is stable, which is one of the orders that torch allows."""

from __future__ import annotations

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import ordering
from py2onnx.kernels.axes import as_matrix, flat, moved
from py2onnx.libraries.convention import Index
from py2onnx.libraries.torch import records
from py2onnx.libraries.torch.arguments import along, like, require, require_equal
from py2onnx.libraries.torch.dtypes import promote
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor


@library.define(*native("topk"))
def topk(input: Tensor, k: Index, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Tensor, ...]:
    x, axis = along(input, dim)
    require(op.greater_equal(k, 0) & op.less_equal(k, x.size_of(axis)), "selected index k out of range")
    return records.named("topk", *(like(input, part) for part in op.TopK(x, k if input.ndim else 1, axis, largest)))


@library.define(*native("sort"))
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: object = False) -> tuple[Tensor, ...]:
    x, axis = along(input, dim)
    return records.named("sort", *topk(input, x.size_of(axis), axis, descending))


@library.define(*native("argsort"))
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: object = False) -> Tensor:
    return sort(input, dim, descending)[1]


@library.define(*native("msort"))
def sort_rows(input: Tensor) -> Tensor:
    return sort(input, 0)[0]


# Searching


@library.define(*native("isin"))
def isin(elements: Tensor, test_elements: Tensor, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    x, wanted = promote(elements, test_elements)
    found = ordering.is_among(x, flat(wanted))
    return op.Not(found) if invert else found


@library.define(*native("searchsorted"))
def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    if side not in (None, "left", "right") or (right and side == "left") or not sorted_sequence.ndim:
        raise Raised(RuntimeError("torch.searchsorted() needs a sequence, and side and right to name one side"))
    table, values = promote(sorted_sequence, input)
    table = table if sorter is None else op.GatherElements(table, sorter, -1)
    if table.ndim > 1:
        message = "torch.searchsorted(): the first N-1 dimensions of boundaries tensor and input must match"
        require_equal(table.shape[:-1], values.shape[:-1], message)

    def before(entry: Tensor, value: Tensor) -> Tensor:
        """As torch asks it, which settles where a NaN goes."""
        return op.Not(entry > value if right or side == "right" else entry >= value)

    return op.Cast(ordering.bisect(table, values, before), np.int32 if out_int32 else np.int64)


@library.define(*native("bucketize"))
def bucketize(input: Tensor, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    if boundaries.ndim != 1:
        raise Raised(RuntimeError("boundaries tensor must be 1 dimension"))
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


# Distinct elements. `torch.unique` is Python, which leaves out the results that were not asked for.


@library.define(torch._unique2)
def unique(
    input: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> tuple[Tensor, ...]:
    values, _, inverse, counts = ordering.distinct(flat(input), 0, equal_nan=False)
    return values, op.Reshape(inverse, input.shape), counts


@library.define(torch._C._VariableFunctions.unique_dim)
def unique_slices(
    input: Tensor, dim: int, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> tuple[Tensor, ...]:
    values, _, inverse, counts = ordering.distinct(*along(input, dim), equal_nan=False)
    return values, inverse, counts


@library.define(torch._C._VariableFunctions.unique_consecutive)
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> tuple[Tensor, ...]:
    x, axis = along(flat(input) if dim is None else input, dim or 0)
    rows = as_matrix(moved(x, axis, 0))
    starts, inverse, counts = ordering.runs(op.ReduceMax(op.not_equal(rows[1:], rows[:-1]), [1], 0), x.size_of(axis))
    return op.Gather(x, starts, axis), op.Reshape(inverse, input.shape) if dim is None else inverse, counts
