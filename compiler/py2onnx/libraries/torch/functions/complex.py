"""Complex tensors and their parts, and the list of the functions that take them. Every other is refused by name."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import complex_pairs as pairs
from py2onnx.libraries import conversions
from py2onnx.libraries.torch import dtypes, memory
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.conversions import converted
from py2onnx.libraries.torch.functions import elementwise
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import DECLINE, Array, Interpreter, Order, PyValue, orders

# `make torch ARGS="--dtype complex64"` compares these with torch.
TAKE_COMPLEX = """
    shape size ndim dim ndimension numel nelement dtype result_type itemsize element_size nbytes data
    is_complex is_floating_point is_signed is_same_size is_nonzero requires_grad device layout get_device is_cpu is_cuda
    is_sparse __bool__ __complex__ __getitem__ __setitem__ item tolist numpy from_numpy
    to type type_as float double bool cfloat cdouble cpu cuda detach clone contiguous is_contiguous copy_ fill_ zero_
    tensor as_tensor asarray scalar_tensor new_tensor zeros zeros_like new_zeros ones ones_like new_ones
    empty empty_like new_empty full full_like new_full eye
    real imag angle conj conj_physical resolve_conj resolve_neg view_as_real adjoint isreal sgn
    view view_as reshape reshape_as ravel flatten unflatten squeeze unsqueeze atleast_1d atleast_2d atleast_3d
    t T mT H mH transpose swapaxes swapdims permute movedim moveaxis expand expand_as broadcast_to broadcast_tensors
    narrow select unbind split split_with_sizes chunk tensor_split hsplit vsplit dsplit unfold diagonal meshgrid
    cat concat concatenate stack hstack vstack dstack column_stack row_stack repeat repeat_interleave tile
    flip fliplr flipud roll rot90 tril triu diag diag_embed diagflat trace pad constant_pad_nd
    index_select gather take take_along_dim masked_select masked_fill masked_scatter index_put index_copy index_fill
    index_add scatter scatter_add where nonzero argwhere count_nonzero
    add sub subtract rsub mul multiply div divide true_divide pow square neg negative positive reciprocal abs absolute
    addcmul addcdiv eq ne not_equal equal isclose allclose isnan isinf isfinite
    logical_and logical_or logical_xor logical_not
    exp log log2 log10 sqrt rsqrt sigmoid sin cos tan sinh cosh tanh
    asin acos atan asinh acosh atanh arcsin arccos arctan arcsinh arccosh arctanh
    sum mean prod cumsum cumprod any all diff
    matmul linalg.matmul mm bmm mv dot vdot inner outer ger addmm baddbmm addmv einsum tensordot kron linear
    linalg.inv inverse linalg.solve linalg.det det linalg.norm linalg.vector_norm linalg.matrix_norm
""".split()

library.allow_complex(*native(*TAKE_COMPLEX))
library.allow_complex(torch.einsum, torch.split, torch.Tensor.split, torch.tensordot, torch.meshgrid)  # in Python
library.allow_complex(torch.Tensor.__len__, torch.Tensor.__repr__, torch.Tensor.__format__, torch.Tensor.__array__)


@library.define(torch.complex)
def from_parts(real: Tensor, imag: Tensor) -> Tensor:
    dtypes.require_same(real, imag)
    if real.dtype == np.float16:
        dtypes.to_numpy(torch.complex32)  # refuses
    require(real.dtype.kind == "f", "Expected both inputs to be Half, Float or Double tensors")
    return op.Complex(real, imag)


@library.define(torch.polar)
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    dtypes.require_same(abs, angle)
    require(abs.dtype.kind == "f", "Expected both inputs to be Half, Float or Double tensors")
    return from_parts(abs * op.Cos(angle), abs * op.Sin(angle))


@library.define(*native("angle"))
def angle(input: Tensor) -> Tensor:
    [x] = dtypes.floating(input)
    if x.is_complex:
        return pairs.angle(pairs.split(x))
    return op.Where(op.IsNaN(x), x, op.Cast(x < 0, x.dtype) * math.pi)


@library.define(*native("isreal"))
def is_real(input: Tensor) -> Tensor:
    return op.equal(op.Imag(input), 0)


@library.define(*native("sgn"))
def direction(input: Tensor) -> Tensor:
    return elementwise.sign(input)


@library.define(*native("vdot"))
def conjugate_dot(input: Tensor, other: Tensor) -> Tensor:
    dtypes.require_same(input, other)
    require(input.ndim == other.ndim == 1, "1D tensors expected")
    return op.conjugate(input) @ other


@library.inline(*native("__complex__"))
def _as_number(input: Any) -> complex:
    return complex(input.item())


@library.define(*native("cfloat"))
def cfloat(vm: Interpreter, input: PyValue) -> PyValue:
    return converted(vm, input, np.dtype(np.complex64))


@library.define(*native("cdouble"))
def cdouble(vm: Interpreter, input: PyValue) -> PyValue:
    return converted(vm, input, np.dtype(np.complex128))


# Views


def _retyped(vm: Interpreter, tensor: Array, read: memory.Read, write: memory.Write, order: Order | None) -> Array:
    return memory.view(vm, tensor, read, write, order, retypes=True)


def _with_gaps(vm: Interpreter, tensor: Array) -> Order | None:
    order = orders.of(vm, tensor)
    return order and replace(order, dense=False)


@library.define(*native("real"))
def real(vm: Interpreter, input: PyValue) -> PyValue:
    if not vm.data(input).is_complex:
        return input
    return _retyped(vm, input, op.Real, lambda z, new: op.Complex(new, op.Imag(z)), _with_gaps(vm, input))


@library.define(*native("imag"))
def imag(vm: Interpreter, input: PyValue) -> PyValue:
    if not vm.data(input).is_complex:
        raise Raised(RuntimeError("imag is not implemented for tensors with non-complex dtypes."))
    return _retyped(vm, input, op.Imag, lambda z, new: op.Complex(op.Real(z), new), _with_gaps(vm, input))


@library.hook("assign")
def assign_part(vm: Interpreter, descriptor: PyValue, tensor: PyValue, value: PyValue) -> PyValue:
    if descriptor is not torch.Tensor.real and descriptor is not torch.Tensor.imag:
        return DECLINE
    part = (real if descriptor is torch.Tensor.real else imag)(vm, tensor)
    memory.store(vm, part, conversions.to_tensor(vm, value))
    return None


def as_real(z: Tensor) -> Tensor:
    return op.Concat([op.Real(z)[..., None], op.Imag(z)[..., None]], -1)


def _as_complex(x: Tensor) -> Tensor:
    return from_parts(x[..., 0], x[..., 1])


def _if_contiguous(vm: Interpreter, tensor: Array, rank: int) -> Order | None:
    """Row-major for a view of `rank`, if `tensor` is."""
    is_so = orders.is_contiguous(vm, tensor, orders.row_major(vm.data(tensor).ndim))
    return orders.row_major(rank) if is_so else None


@library.define(torch.view_as_real)
def view_as_real(vm: Interpreter, input: PyValue) -> PyValue:
    z = vm.data(input)
    require(z.is_complex, "view_as_real is only supported for complex tensors")
    return _retyped(vm, input, as_real, lambda _, new: _as_complex(new), _if_contiguous(vm, input, z.ndim + 1))


@library.define(torch.view_as_complex)
def view_as_complex(vm: Interpreter, input: PyValue) -> PyValue:
    x = vm.data(input)
    require(x.ndim > 0 and op.equal(x.size_of(-1), 2), "Tensor must have a last dimension of size 2")

    def write(old: Tensor, new: Tensor) -> Tensor:
        return op.Reshape(as_real(new), old.shape)

    return _retyped(vm, input, _as_complex, write, _if_contiguous(vm, input, x.ndim - 1))


@library.define(*native("conj"))
def conjugate(vm: Interpreter, input: PyValue) -> PyValue:
    """torch only marks the memory as conjugated, so this is a view."""
    if not vm.data(input).is_complex:
        return input
    return _retyped(vm, input, op.conjugate, lambda _, new: op.conjugate(new), orders.of(vm, input))


@library.inline(*native("adjoint", "mH"))
def _adjoint(input: Any) -> Any:
    return input.mT.conj()


@library.inline(torch.Tensor.H)
def _conjugate_transpose(input: Any) -> Any:
    if input.dim() not in (0, 2):
        raise RuntimeError("tensor.H is only supported on matrices (2-D tensors)")
    return input.t().conj()


@library.define(*native("conj_physical"))
def physical_conjugate(vm: Interpreter, input: PyValue) -> PyValue:
    data = vm.data(input)
    return memory.new_tensor(vm, op.conjugate(data)) if data.is_complex else input


@library.define(*native("resolve_conj"))
def resolve_conj(vm: Interpreter, input: PyValue) -> PyValue:
    data = vm.data(input)
    return memory.view_or_copy(vm, input, data) if data.is_complex else input
