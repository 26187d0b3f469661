"""Determinants, inverses, factorisations and Fourier transforms."""

from __future__ import annotations

import chainer.functions as F
import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries import spectra
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.functions.elementwise import via_numpy
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.convention import Tensors
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter


def _square(a: Tensor, rank: int) -> Tensor:
    """`a`, checked, and in a dtype that NumPy's `linalg` takes."""
    expect.floats(a)
    expect.rank(a, rank)
    expect.size(a, -1, a.size_of(-2))
    return a.astype(np.promote_types(a.dtype, np.float32))


@library.define(F.det)
def det(a: Tensor) -> Tensor:
    return op.Det(_square(a, 2)).astype(a.dtype)


@library.define(F.batch_det)
def batch_det(a: Tensor) -> Tensor:
    return op.Det(_square(a, 3)).astype(a.dtype)


# These two add a term that is zero but has the right derivative, so that no elimination needs differentiating.


def _inverse(vm: Interpreter, a: Tensor) -> Tensor:
    inverse = via_numpy(vm, np.linalg.inv, a)
    return inverse - inverse @ (a - op.StopGradient(a)) @ inverse if vm.gradient else inverse


@library.define(F.cholesky)
def cholesky(vm: Interpreter, a: Tensor) -> Tensor:
    lower = via_numpy(vm, np.linalg.cholesky, _square(a, 2))
    if vm.gradient:
        inverse, change = via_numpy(vm, np.linalg.inv, lower), a - op.StopGradient(a)
        inner = inverse @ ((change + change.T) * 0.5) @ inverse.T
        lower = lower + lower @ ((op.Trilu(inner, 0, upper=0) + op.Trilu(inner, -1, upper=0)) * 0.5)
    return lower.astype(a.dtype)


@library.define(F.inv)
def inv(vm: Interpreter, a: Tensor) -> Tensor:
    return _inverse(vm, _square(a, 2)).astype(a.dtype)


@library.define(F.batch_inv)
def batch_inv(vm: Interpreter, a: Tensor) -> Tensor:
    return _inverse(vm, _square(a, 3)).astype(a.dtype)


def _fourier(x: Tensors, inverse: bool) -> tuple[Tensor, Tensor]:
    if not isinstance(x, list):
        op.check(op.equal(op.SequenceLength(x), 2), ValueError, "expected a real and an imaginary part")
        x = [op.SequenceAt(x, 0), op.SequenceAt(x, 1)]
    if len(x) != 2:
        raise Raised(ValueError("expected a real and an imaginary part"))
    expect.floats(*x)
    expect.same_shape(*x)
    z = op.Complex(*x)
    spectrum = spectra.transform("ifft" if inverse else "fft", z, spectra.along(z, None, -1, None))
    return op.Real(spectrum).astype(x[0].dtype), op.Imag(spectrum).astype(x[0].dtype)


@library.define(F.fft)
def fft(x: Tensors) -> tuple[Tensor, Tensor]:
    return _fourier(x, inverse=False)


@library.define(F.ifft)
def ifft(x: Tensors) -> tuple[Tensor, Tensor]:
    return _fourier(x, inverse=True)


library.refuse(
    F.sparse_matmul,
    because="ONNX has no operators for sparse matrices",
    hint="call `to_dense()` on the matrix beforehand, and use `F.matmul`",
)
