"""Taking complex numbers apart and putting them together. These operators live only until the parser is done."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx.ops.core import Operand, Tensor, promote, real_dtype
from py2onnx.ops.elementwise import Neg, as_float
from py2onnx.ops.emission import make, producer, strong
from py2onnx.ops.shapes import Expand, zeros_like
from py2onnx.ops.traits import Trait, declare


@declare(Trait.ELEMENTWISE)
def Real(z: Operand) -> Tensor:
    z = strong(z)
    return _part("Real", z, 0, np.real) if z.is_complex else z


@declare(Trait.ELEMENTWISE)
def Imag(z: Operand) -> Tensor:
    z = strong(z)
    return _part("Imag", z, 1, np.imag) if z.is_complex else zeros_like(z)


def _part(name: str, z: Tensor, position: int, fold: Any) -> Tensor:
    parts = producer(z, "Complex")
    return parts[position] if parts else make(name, [z], real_dtype(z.dtype), z.dims, fold=fold)


@declare(Trait.ELEMENTWISE)
def Complex(real: Operand, imag: Operand) -> Tensor:
    """The node's operands have one shape."""
    real, imag = map(as_float, promote(real, imag))
    dtype = np.promote_types(real.dtype, np.complex64)
    real, imag = real.astype(real_dtype(dtype)), imag.astype(real_dtype(dtype))
    if real.dims != imag.dims:
        real, imag = Expand(real, imag.shape), Expand(imag, real.shape)

    def fold(*parts: np.ndarray) -> np.ndarray:
        return np.stack(parts, -1).view(dtype)[..., 0]  # `real + 1j * imag` would spoil infinities and zeros

    return make("Complex", [real, imag], dtype, real.dims, fold=fold)


def conjugate(z: Operand) -> Tensor:
    z = strong(z)
    return Complex(Real(z), Neg(Imag(z))) if z.is_complex else z
