"""Sparse matrices in coordinate format, as graph networks use them: made, moved, and multiplied by dense ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from py2onnx.errors import Refusal
from py2onnx.libraries.torch.library import library
from py2onnx.parser.interface import Composite, Interpreter, PyValue


class SparseTensor(torch.Tensor):  # type: ignore[misc]
    """The methods of a `Sparse`, which the parser compiles. Those that it inherits are refused."""

    is_sparse, layout, ndim, device, is_cuda = True, torch.sparse_coo, 2, torch.device("cpu"), False

    @property
    def shape(self) -> Any:
        return _parts(self)[2]

    @property
    def dtype(self) -> Any:
        return self._values().dtype

    def size(self, dim: Any = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return 2

    def is_coalesced(self) -> Any:
        return _parts(self)[3]

    def _indices(self) -> Any:
        return _parts(self)[0]

    def _values(self) -> Any:
        return _parts(self)[1].detach()

    def _nnz(self) -> Any:
        return len(self._values())

    def indices(self) -> Any:
        if not self.is_coalesced():
            raise RuntimeError("Cannot get indices on an uncoalesced tensor, please call .coalesce() first")
        return self._indices()

    def values(self) -> Any:
        if not self.is_coalesced():
            raise RuntimeError("Cannot get values on an uncoalesced tensor, please call .coalesce() first")
        return _parts(self)[1]

    def coalesce(self) -> Any:
        places, values, shape, is_coalesced = _parts(self)
        if is_coalesced:
            return self
        keys, slots = torch.unique(places[0] * shape[1] + places[1], return_inverse=True)
        sums = values.new_zeros(len(keys)).index_add(0, slots, values)
        return _make(torch.stack([keys // shape[1], keys % shape[1]]), sums, shape, True)

    def to_dense(self) -> Any:
        places, values, shape, _ = _parts(self)
        return values.new_zeros(shape).index_put((places[0], places[1]), values, accumulate=True)

    def t(self) -> Any:
        places, values, shape, _ = _parts(self)
        return _make(places.flip(0), values.clone(), torch.Size((shape[1], shape[0])), len(values) < 2)

    def to(self, *args: Any, **kwargs: Any) -> Any:
        places, values, shape, is_coalesced = _parts(self)
        return _make(places, values.to(*args, **kwargs), shape, is_coalesced)

    def float(self) -> Any:
        return self.to(torch.float32)

    def cpu(self, *device: Any) -> Any:
        return self

    def mm(self, other: Any) -> Any:
        places, values, shape, _ = _parts(self)
        if other.dim() != 2 or other.size(0) != shape[1] or other.dtype != values.dtype:
            raise RuntimeError("the sparse and the dense matrix cannot be multiplied")
        terms = other.index_select(0, places[1]) * values[:, None]
        return other.new_zeros(shape[0], other.size(1)).index_add(0, places[0], terms)

    def matmul(self, other: Any) -> Any:
        return self.mm(other[:, None])[:, 0] if other.dim() == 1 else self.mm(_matrix(other))

    cuda, mv, __matmul__ = cpu, matmul, matmul


@dataclass(frozen=True, eq=False)
class Sparse(Composite):
    places: PyValue
    values: PyValue
    shape: PyValue
    is_coalesced: PyValue
    python_type = SparseTensor

    def parts(self) -> Sequence[Any]:
        return self.places, self.values, self.shape, self.is_coalesced

    def rebuild(self, parts: Sequence[Any]) -> Sparse:
        return Sparse(*parts)


class SparseVector(torch.Tensor):  # type: ignore[misc]
    """The methods of `_Totals`."""

    is_sparse, layout = True, torch.sparse_coo

    def to_dense(self) -> Any:
        return _parts(self)[0].clone()


@dataclass(frozen=True, eq=False)
class _Totals(Composite):
    """The sums of a sparse matrix along one axis, such as the degrees of a graph's nodes."""

    dense: PyValue
    python_type = SparseVector

    def parts(self) -> Sequence[Any]:
        return (self.dense,)

    def rebuild(self, parts: Sequence[Any]) -> _Totals:
        return _Totals(*parts)


@library.define(plain=True)
def _as_totals(dense: PyValue) -> PyValue:
    return _Totals(dense)


@library.inline(torch.sparse.sum, plain=True)
def _sum(input: Any, dim: Any = None) -> Any:
    _require_matrix(isinstance(input, SparseTensor))
    places, values, shape, _ = _parts(input)
    kept = [0, 1]
    for axis in (0, 1) if dim is None else dim if isinstance(dim, (tuple, list)) else (dim,):
        kept.remove((0, 1)[axis])
    if not kept:
        return values.sum(dtype=values.dtype)
    return _as_totals(values.new_zeros(shape[kept[0]]).index_add(0, places[kept[0]], values))


@library.define(plain=True)
def _parts(self: PyValue) -> PyValue:
    return tuple(self.parts())


@library.define(plain=True)
def _make(*parts: object) -> PyValue:
    return Sparse(*parts)


@library.define(plain=True)
def _matrix(vm: Interpreter, dense: PyValue) -> PyValue:
    if isinstance(dense, Sparse) or vm.data(dense).ndim != 2:
        raise Refusal(
            "a sparse matrix can be multiplied only by a dense matrix or vector", "convert it with `.to_dense()`"
        )
    return dense


@library.define(plain=True)
def _require_matrix(is_matrix: bool) -> None:
    if not is_matrix:
        raise Refusal("the only sparse tensors that are supported are matrices", "use dense tensors")


@library.inline(torch.sparse_coo_tensor, plain=True)
def _from_coordinates(
    indices: Any, values: Any, size: Any = None, *, dtype: Any = None, device: Any = None, check_invariants: Any = None
) -> Any:
    places, values = torch.as_tensor(indices).long(), torch.as_tensor(values, dtype=dtype)
    _require_matrix(values.dim() == 1 and (len(places) if size is None else len(size)) == 2)
    if places.shape != (2, len(values)):
        raise RuntimeError("indices and values must have same nnz")
    shape = torch.Size((int(places[0].max()) + 1, int(places[1].max()) + 1) if size is None else size)
    if ((places < 0) | (places >= torch.tensor(shape)[:, None])).any():
        raise RuntimeError("size is inconsistent with indices")
    return _make(places, values, shape, len(values) < 2)


@library.inline(torch.sparse.FloatTensor, torch.sparse.DoubleTensor, plain=True)
def _old_constructor(indices: Any, values: Any, size: Any = None) -> Any:
    return torch.sparse_coo_tensor(indices, values, size)


@library.inline(torch.Tensor.to_sparse, plain=True)
def _to_sparse(self: Any) -> Any:
    if self.is_sparse:
        return self
    _require_matrix(self.dim() == 2)
    return _make(self.nonzero().t().contiguous(), self[self != 0], self.shape, True)


@library.inline(torch.Tensor.to_dense, plain=True)
def _to_dense(self: Any) -> Any:
    return self.to_dense() if self.is_sparse else self


@library.inline(torch.spmm, torch.dsmm, torch.sparse.mm, plain=True)
def _product(first: Any, second: Any, /) -> Any:
    return first.mm(second)


def is_supported(vm: Interpreter, tensor: Any) -> bool:
    """Of one of the user's own tensors."""
    is_matrix = tensor.is_sparse and (tensor.ndim, tensor.dense_dim()) == (2, 0)
    return is_matrix and not (vm.gradient and tensor.requires_grad)


def lift(vm: Interpreter, tensor: Any) -> Sparse:
    places, values = (vm.lift(part) for part in (tensor._indices(), tensor._values()))
    return Sparse(places, values, vm.lift(tensor.shape), tensor.is_coalesced())
