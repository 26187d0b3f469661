"""What a tensor tells about itself."""

from __future__ import annotations

import torch

from py2onnx.errors import Raised
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.arguments import axis_of
from py2onnx.libraries.torch.library import library, native
from py2onnx.libraries.torch.records import as_size
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue, Text

_CONSTANTS = {
    "device": torch.device("cpu"),
    "layout": torch.strided,
    "is_cpu": True,
    **dict.fromkeys("is_cuda is_xpu is_mps is_xla is_meta is_sparse is_sparse_csr is_quantized".split(), False),
    **dict.fromkeys("is_mkldnn is_nested".split(), False),
}


@library.define(torch.Tensor.shape, *native("size"))
def size(vm: Interpreter, input: Tensor, dim: int | None = None) -> PyValue:
    if dim is None:
        return as_size(vm, input.shape)
    if not input.ndim:
        raise Raised(IndexError(f"Dimension specified as {dim} but tensor has no dimensions"))
    return input.size_of(axis_of(dim, input.ndim))


@library.define(torch.Tensor.ndim, *native("dim", "ndimension"))
def rank(input: Tensor) -> PyValue:
    return input.ndim


@library.define(*native("numel", "nelement"))
def count(input: Tensor) -> PyValue:
    return input.size


@library.define(torch.Tensor.__len__)
def length(input: Tensor) -> PyValue:
    if not input.ndim:
        raise Raised(TypeError("len() of a 0-d tensor"))
    return input.size_of(0)


@library.define(torch.Tensor.dtype)
def dtype(input: Tensor) -> PyValue:
    return dtypes.to_torch(input.dtype)


@library.define(torch.result_type)
def result_type(tensor: Tensor, other: Tensor) -> PyValue:
    return dtypes.to_torch(dtypes.result_type(tensor, other))


@library.define(*native("is_floating_point"))
def is_floating_point(input: Tensor) -> bool:
    return input.dtype.kind == "f"


@library.define(*native("is_complex"))
def is_complex(input: Tensor) -> bool:
    return input.dtype.kind == "c"


@library.define(*native("is_signed"))
def is_signed(input: Tensor) -> bool:
    return input.dtype.kind in "ifc"


@library.define(torch.Tensor.itemsize, *native("element_size"))
def element_size(input: Tensor) -> int:
    return input.dtype.itemsize


@library.define(torch.Tensor.nbytes)
def size_in_bytes(input: Tensor) -> PyValue:
    return input.size * input.dtype.itemsize


@library.define(*native("get_device"))
def device_number(input: object) -> int:
    return -1


@library.define(torch.Tensor.__repr__)
def describe(input: object, **options: object) -> PyValue:
    return Text("tensor({...})")


@library.define(torch.Tensor.__format__)
def formatted(input: object, specification: object) -> PyValue:
    return Text()


def _define_constant(name: str, value: object) -> None:
    @library.define(getattr(torch.Tensor, name))
    def read(input: object) -> PyValue:
        return value


for _name, _value in _CONSTANTS.items():
    _define_constant(_name, _value)
