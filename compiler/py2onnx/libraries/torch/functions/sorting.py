"""Sorting and searching. Every sort is stable, which is one of the orders that torch allows."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.libraries.convention import Index
from py2onnx.libraries.torch import records
from py2onnx.libraries.torch.arguments import along, like, require
from py2onnx.libraries.torch.dtypes import promote
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor


@library.define(*native("topk"))
def topk(input: Tensor, k: Index, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Tensor, ...]:
    x, axis = along(input, dim)
    require(op.greater_equal(k, 0) & op.less_equal(k, x.size_of(axis)), "selected index k out of range")
    return records.named("topk", *(like(input, part) for part in op.TopK(x, k, axis, largest)))


@library.define(*native("sort"))
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: object = False) -> tuple[Tensor, ...]:
    x, axis = along(input, dim)
    return records.named("sort", *topk(input, x.size_of(axis), axis, descending))


@library.define(*native("argsort"))
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: object = False) -> Tensor:
    return sort(input, dim, descending)[1]


@library.define(*native("isin"))
def isin(elements: Tensor, test_elements: Tensor, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    x, wanted = promote(elements, test_elements)
    found = op.ReduceMax(op.Equal(x[..., None], op.Reshape(wanted, [-1])), [-1], 0)
    return op.Not(found) if invert else found
