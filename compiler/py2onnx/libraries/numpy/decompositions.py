"""Singular values, eigenvalues of symmetric matrices, QR, and what follows from them."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import decompositions, elementary
from py2onnx.kernels.axes import every
from py2onnx.kernels.matrices import from_real_form, hermitian, in_float64, mirrored, real_form
from py2onnx.libraries.numpy.defining import only, refuse
from py2onnx.libraries.numpy.library import library
from py2onnx.libraries.numpy.linalg import result_dtype, square
from py2onnx.ops import Tensor
from py2onnx.ops.core import real_dtype

_QRResult = type(np.linalg.qr(np.eye(1)))
_SVDResult = type(np.linalg.svd(np.eye(1)))
_EighResult = type(np.linalg.eigh(np.eye(1)))
_EPSILON = float(np.finfo(np.float64).eps)


def _matrices(a: Tensor, or_complex: bool = False) -> Tensor:
    """In float64. Complex ones come in their real form, which has each singular value and eigenvalue twice."""
    if a.ndim < 2:
        raise Raised(np.linalg.LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional"))
    return real_form(a) if or_complex and a.is_complex else in_float64(a)


def _finite(a: Tensor) -> Tensor:
    op.check(every(elementary.is_finite(a)), np.linalg.LinAlgError, "the decomposition did not converge")
    return a


def _from_triangle(a: Tensor, lower: bool = True) -> Tensor:
    return (hermitian if a.is_complex else mirrored)(square(a), lower)


def _results(kind: Any, a: Tensor, parts: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    results: tuple[Tensor, ...] = kind(*(op.Cast(part, result_dtype(a)) for part in parts))
    return results


@library.define(np.linalg.svdvals, on_known="call")
def _svdvals(x: Tensor, /) -> Tensor:
    values = decompositions.singular_values(_finite(_matrices(x, or_complex=True)))
    return op.Cast(values[..., ::2] if x.is_complex else values, real_dtype(result_dtype(x)))


@library.define(np.linalg.svd, on_known="call")
def _svd(
    a: Tensor, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Tensor | tuple[Tensor, ...]:
    if a.is_complex and compute_uv:
        refuse("the vectors of `numpy.linalg.svd` are not supported on complex numbers")
    a = op.Cast(_from_triangle(a), a.dtype) if hermitian else a
    return (
        _results(_SVDResult, a, decompositions.svd(_finite(_matrices(a)), full_matrices)) if compute_uv else _svdvals(a)
    )


@library.define(np.linalg.eigh, on_known="call")
def _eigh(a: Tensor, UPLO: str = "L") -> tuple[Tensor, ...]:
    if UPLO.upper() not in ("L", "U"):
        raise Raised(ValueError("UPLO argument must be 'L' or 'U'"))
    return _results(_EighResult, a, decompositions.eigh(_finite(mirrored(square(_matrices(a)), UPLO.upper() == "L"))))


@library.define(np.linalg.eigvalsh, on_known="call")
def _eigvalsh(a: Tensor, UPLO: str = "L") -> Tensor:
    if not a.is_complex:
        return _eigh(a, UPLO)[0]
    values = _eigh(real_form(_from_triangle(a, UPLO.upper() == "L")), UPLO)[0]
    return op.Cast(values[..., ::2], real_dtype(result_dtype(a)))


@library.define(np.linalg.pinv, on_known="call")
def _pinv(
    a: Tensor,
    rcond: Tensor | None = None,
    hermitian: bool = False,
    *,
    rtol: Tensor | None = 1e-15,  # type: ignore[assignment]
) -> Tensor:
    matrices, cutoff = _matrices(_from_triangle(a) if hermitian else a, True), rtol if rcond is None else rcond
    if cutoff is None:
        cutoff = op.maximum(a.size_of(-2), a.size_of(-1)) * float(np.finfo(result_dtype(a)).eps)
    inverse = decompositions.pseudo_inverse(_finite(matrices), cutoff)[0]
    return op.Cast(from_real_form(inverse) if a.is_complex else inverse, result_dtype(a))


def least_squares(a: Tensor, b: Tensor, cutoff: op.Operand) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The solution, the residuals if `a` is tall and of full rank, the rank and the singular values, in float64."""
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise Raised(np.linalg.LinAlgError("expected a matrix, and a vector or a matrix"))
    (rows, columns), a, b = a.shape, _finite(in_float64(a)), in_float64(b)
    op.check(op.equal(b.size_of(0), rows), np.linalg.LinAlgError, "Incompatible dimensions")
    inverse, values, rank = decompositions.pseudo_inverse(a, cutoff)
    solution = inverse @ b
    residuals = op.Reshape(op.ReduceSumSquare(b - a @ solution, [0], 0), b.shape[1:] or [1])
    has_residuals = op.equal(rank, columns) & op.greater(rows, columns)
    return solution, residuals[: op.where(has_residuals, residuals.size, 0)], rank, values


@library.define(np.linalg.lstsq, on_known="call")
def _lstsq(a: Tensor, b: Tensor, rcond: Tensor | None = None) -> tuple[Tensor, ...]:
    longer = op.maximum(_matrices(a).size_of(-2), a.size_of(-1))
    cutoff = longer * _EPSILON if rcond is None else op.where(rcond < 0, _EPSILON, rcond)
    solution, residuals, rank, values = least_squares(a, b, cutoff)
    dtype = result_dtype(a, b)
    return op.Cast(solution, dtype), op.Cast(residuals, dtype), op.Cast(rank, np.int32), op.Cast(values, dtype)


@library.inline(np.linalg.matrix_rank)
def _matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    if np.ndim(A) < 2:
        return int(np.any(A))
    values = np.linalg.svd(A, compute_uv=False, hermitian=hermitian)
    if tol is None:
        tol = values.max(axis=-1) * (max(np.shape(A)[-2:]) * np.finfo(values.dtype).eps if rtol is None else rtol)
    return np.count_nonzero(values > np.asarray(tol)[..., None], axis=-1)


@library.inline(np.linalg.cond)
def _cond(x: Any, p: Any = None) -> Any:
    if p is not None and p not in (2, -2):
        refuse("`numpy.linalg.cond` is supported only for the 2-norm")
    values = np.linalg.svdvals(x)
    ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    return np.nan_to_num(ratio, nan=np.inf, posinf=np.inf)


@library.define(np.linalg.qr, on_known="call")
def _qr(a: Tensor, mode: str = "reduced") -> Tensor | tuple[Tensor, ...]:
    only(mode, "mode", "reduced", "complete", "r")
    factors = _results(_QRResult, a, decompositions.qr(_matrices(a), mode == "complete"))
    return factors[1] if mode == "r" else factors
