"""Looking rows up: embeddings, bags of them, and one-hot vectors."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Failure
from py2onnx.kernels.ragged import Ragged
from py2onnx.libraries.convention import Index
from py2onnx.libraries.torch import memory
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Conflict, Interpreter, PyValue

_OUT_OF_RANGE = Failure(IndexError, "index out of range in self")
_SUM, _MEAN, _MAX = range(3)


def never_wrapping(indices: Tensor, count: Index) -> Tensor:
    """The negative `indices` put out of range, since a Gather would count them from the end."""
    return op.Where(indices < 0, op.Cast(count, indices.dtype), indices)


@library.define(*native("embedding"))
def embedding(
    vm: Interpreter,
    weight: Tensor,
    indices: Tensor,
    padding_idx: Index = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    require(weight.ndim == 2, "'weight' must be 2-D")
    if indices.dtype not in (np.int32, np.int64):
        raise Raised(RuntimeError(f"Expected tensor for argument 'indices' to be Long or Int, but got {indices.dtype}"))
    rows = op.Gather(weight, never_wrapping(indices, weight.size_of(0)), 0, _OUT_OF_RANGE)
    if not vm.gradient or weight.dtype.kind != "f":
        return rows
    fixed = op.StopGradient(rows)
    if scale_grad_by_freq:
        flat, zeros = op.Reshape(indices, [-1]), op.full(weight.shape[:1], 0, weight.dtype)
        counts = op.ScatterElements(zeros, flat, op.full(flat.shape, 1, weight.dtype), 0, "add")
        rows = fixed + (rows - fixed) / op.Gather(counts, indices)[..., None]
    return rows if op.as_size(padding_idx) == -1 else op.Where(op.equal(indices, padding_idx)[..., None], fixed, rows)


@library.inline(*native("embedding_renorm_"))
def _renormalize(input: Any, indices: Any, max_norm: Any, norm_type: Any) -> Any:
    """`max_norm` shortens the rows that are looked up, in the weight itself."""
    rows = input[indices.reshape(-1)]
    norms = torch.linalg.vector_norm(rows, norm_type, 1, keepdim=True)
    input[indices.reshape(-1)] = torch.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    return input


@library.define(*native("embedding_bag"))
def embedding_bag(
    vm: Interpreter,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: Index | None = None,
) -> PyValue:
    require(offsets.ndim == 1, "offsets has to be a 1D Tensor")
    starts = op.Cast(offsets, np.int64)
    edges = starts if include_last_offset else op.Concat([starts, op.shape_tensor([indices.size])])
    lengths = edges[1:] - edges[:-1]
    require(op.equal(starts[:1], 0), "offsets[0] has to be 0")
    require(lengths >= 0, "offsets must not decrease, nor be greater than input's length")
    require(edges <= indices.size, "offsets can not be greater than input's length")
    flat = op.Reshape(indices, [indices.size])
    rows = embedding(vm, weight, flat, -1, scale_grad_by_freq)
    if per_sample_weights is not None:
        rows = rows * op.Reshape(per_sample_weights, [flat.size, 1])
    counts = op.full(flat.shape, True) if padding_idx is None else op.not_equal(flat, padding_idx % weight.size_of(0))
    bags = _bagged(rows, counts, lengths, mode)
    return memory.contiguous(vm, bags), *[Conflict("only the first result of `embedding_bag` is supported")] * 3


def _bagged(rows: Tensor, counts: Tensor, lengths: Tensor, mode: int) -> Tensor:
    """Each run of `rows` reduced over those that count. A bag without any gives zeros."""
    width = op.known(op.maximum(Ragged(rows, lengths).longest, 1))
    used, items = Ragged(counts, lengths).padded(width, False)[..., None], Ragged(rows, lengths).padded(width)
    sizes = op.ReduceSum(op.Cast(used, rows.dtype), [1], 0)
    if mode == _MAX:
        best = op.GatherElements(items, op.ArgMax(op.Where(used, items, -np.inf), 1), 1)
        return op.Where(sizes > 0, op.Squeeze(best, [1]), 0)
    total = op.ReduceSum(op.Where(used, items, 0), [1], 0)
    return total / op.Max(sizes, 1) if mode == _MEAN else total


@library.define(*native("one_hot"))
def one_hot(input: Tensor, num_classes: Index = -1) -> Tensor:
    require(input.dtype == np.int64, "one_hot is only applicable to index tensor of type LongTensor.")
    require(input >= 0, "Class values must be non-negative.")
    if isinstance(num_classes, int) and num_classes == -1:
        require(op.greater(input.size, 0), "Can not infer total number of classes from empty tensor.")
        num_classes = op.known(Tensor((op.ReduceMax(input, keepdims=0) + 1).value, weak=True))
    else:
        require(input < num_classes, "Class values must be smaller than num_classes.")
    return op.Cast(op.Equal(input[..., None], op.arange(num_classes)), np.int64)
