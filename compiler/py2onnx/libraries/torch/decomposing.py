"""Decompositions with their derivatives. Jacobi's method stops where its input is diagonal, so its own are wrong.

Each adds terms that are zero, but have the derivative that perturbation theory gives.
"""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.kernels import decompositions
from py2onnx.kernels.matrices import diagonal, identity_like, transposed
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter


def _change(a: Tensor) -> Tensor:
    return a - op.StopGradient(a)


def _inverse(x: Tensor) -> Tensor:
    """Zero for zero: where values coincide, only a function that does not tell their vectors apart has a gradient."""
    return op.Where(op.equal(x, 0), 0.0, 1 / x)


def eigh(vm: Interpreter, a: Tensor) -> tuple[Tensor, Tensor]:
    if not vm.gradient:
        return decompositions.eigh(a)
    values, vectors = decompositions.eigh(op.StopGradient(a))
    inner = transposed(vectors) @ _change(a) @ vectors
    return values + diagonal(inner), vectors + vectors @ (inner * _inverse(values[..., None, :] - values[..., None]))


def singular_values(vm: Interpreter, a: Tensor) -> Tensor:
    return svd(vm, a)[1] if vm.gradient else decompositions.singular_values(a)


def svd(vm: Interpreter, a: Tensor, full: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """The vectors that only complete a basis pass no gradient."""
    if not vm.gradient:
        return decompositions.svd(a, full)
    whole_u, values, whole_vt = decompositions.svd(op.StopGradient(a), full)
    count, change, row = values.size_of(-1), _change(a), values[..., None, :]
    u, v = whole_u[..., :count], transposed(whole_vt[..., :count, :])
    inner, gaps = transposed(u) @ change @ v, _inverse(row * row - transposed(row * row))

    def moved(whole: Tensor, own: Tensor, inner: Tensor, image: Tensor) -> Tensor:
        step = own @ (gaps * (inner * row + transposed(inner * row))) + (image - own @ inner) * _inverse(row)
        return whole + op.Pad(step, [*[0] * (2 * a.ndim - 1), whole.size_of(-1) - count])

    new_v = moved(transposed(whole_vt), v, transposed(inner), transposed(change) @ u)
    return moved(whole_u, u, inner, change @ v), values + diagonal(inner), transposed(new_v)


def pseudo_inverse(
    vm: Interpreter, a: Tensor, relative: op.Operand, absolute: op.Operand = 0.0
) -> tuple[Tensor, Tensor, Tensor]:
    if not vm.gradient:
        return decompositions.pseudo_inverse(a, relative, absolute)
    fixed, change = op.StopGradient(a), _change(a)
    p, values, rank = decompositions.pseudo_inverse(fixed, relative, absolute)
    left, right = (identity_like(projector) - projector for projector in (fixed @ p, p @ fixed))
    beyond = p @ transposed(p) @ transposed(change) @ left + right @ transposed(change) @ transposed(p) @ p
    return p - p @ change @ p + beyond, values, rank
