"""`scipy.linalg`. Its `overwrite_*` arguments only permit something, so they change nothing here."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import decompositions, elementary, elimination, matrices
from py2onnx.kernels.axes import diagonals, every
from py2onnx.kernels.matrices import diagonal, in_float64, mirrored, transposed, triangle
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Sizes, Tensors
from py2onnx.libraries.numpy.casting import DType
from py2onnx.libraries.numpy.decompositions import least_squares
from py2onnx.libraries.numpy.defining import only, refuse
from py2onnx.libraries.scipy.library import library, named
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

_SYMMETRIC = ("sym", "symmetric", "her", "hermitian")
_POSITIVE = ("pos", "positive definite")
_TRIANGULAR = ("lower triangular", "upper triangular")


def _dtype(*xs: Tensor) -> DType:
    return np.result_type(np.float32, *(x.dtype for x in xs))


def _checked(x: Tensor, check_finite: object = True) -> Tensor:
    x = in_float64(x)
    if check_finite:
        op.check(every(elementary.is_finite(x)), ValueError, "array must not contain infs or NaNs")
    return x


def _matrix(a: Tensor, check_finite: object = True) -> Tensor:
    if a.ndim < 2:
        raise Raised(ValueError("expected a matrix"))
    return _checked(a, check_finite)


def _square(a: Tensor, check_finite: object = True) -> Tensor:
    a = _matrix(a, check_finite)
    op.check(op.equal(a.size_of(-2), a.size_of(-1)), ValueError, "expected a square matrix")
    return a


def _columns(a: Tensor, b: Tensor, check_finite: object) -> Tensor:
    """A right-hand side as a matrix."""
    columns = _matrix(b[:, None] if b.ndim == 1 else b, check_finite)
    op.check(op.equal(columns.size_of(-2), a.size_of(-2)), ValueError, "shapes of a and b are incompatible")
    return columns


def _solution(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return op.Cast(x[..., 0] if b.ndim == 1 else x, _dtype(a, b))


def _require_regular(pivots: Tensor) -> None:
    op.check(every(pivots), np.linalg.LinAlgError, "the matrix is singular")


def _upper_factor(a: Tensor, lower: bool) -> Tensor:
    factor, pivots = elimination.cholesky(a if lower else transposed(a))
    op.check(every(~(pivots <= 0)), np.linalg.LinAlgError, "the matrix is not positive definite")
    return factor


def _solved(a: Tensor, b: Tensor, structure: str | None, lower: bool, transpose: bool = False) -> Tensor:
    only(structure, "assume_a", None, "gen", "general", "banded", *_SYMMETRIC, *_POSITIVE, *_TRIANGULAR)
    if structure in _POSITIVE:
        return elimination.solve_cholesky(_upper_factor(a, lower), b, lower=False)
    if structure in _SYMMETRIC or structure in _TRIANGULAR:
        a = mirrored(a, lower) if structure in _SYMMETRIC else triangle(a, structure == _TRIANGULAR[0])
    solution, pivots = elimination.solve(transposed(a) if transpose else a, b)
    _require_regular(pivots)
    return solution


@library.define(*named("linalg.solve"))
def _solve(
    a: Tensor,
    b: Tensor,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Tensor:
    return _solution(_solved(_square(a, check_finite), _columns(a, b, check_finite), assume_a, lower, transposed), a, b)


@library.define(*named("linalg.inv"))
def _inv(
    a: Tensor, overwrite_a: bool = False, check_finite: bool = True, *, assume_a: str | None = None, lower: bool = False
) -> Tensor:
    square = _square(a, check_finite)
    return op.Cast(_solved(square, matrices.identity_like(square), assume_a, lower), _dtype(a))


@library.define(*named("linalg.det"))
def _det(a: Tensor, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    sign, pivots = elimination.signed_pivots(_square(a, check_finite))
    return sign * op.ReduceProd(pivots, [-1], 0)


@library.define(*named("linalg.solve_triangular"))
def _solve_triangular(
    a: Tensor,
    b: Tensor,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    part = triangle(_square(a, check_finite), lower, unit_diagonal)
    if trans not in (0, "N"):
        part, lower = transposed(part), not lower
    _require_regular(diagonal(part))
    return _solution(elimination.solve_triangular(part, _columns(a, b, check_finite), lower), a, b)


@library.define(*named("linalg.cholesky"))
def _cholesky(a: Tensor, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    factor = _upper_factor(_square(a, check_finite), lower)
    return op.Cast(transposed(factor) if lower else factor, _dtype(a))


@library.define(*named("linalg.cho_factor"))
def _cho_factor(
    a: Tensor, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """The other triangle keeps what `a` has there."""
    factor, offsets = _cholesky(a, lower, check_finite=check_finite), diagonals(a.size_of(-2), a.size_of(-1))
    return op.Where(offsets <= 0 if lower else offsets >= 0, factor, op.Cast(a, factor.dtype)), lower


@library.define(*named("linalg.cho_solve"))
def _cho_solve(
    vm: Interpreter, c_and_lower: PyValue, b: Tensor, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    given, side = vm.known_items(c_and_lower, "the factor and its side")
    c, lower = conversions.to_tensor(vm, given), bool(vm.constant(side, "the side of a Cholesky factor"))
    return _solution(elimination.solve_cholesky(_square(c, check_finite), _columns(c, b, check_finite), lower), c, b)


@library.define(*named("linalg.lu_factor"))
def _lu_factor(a: Tensor, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Tensor, Tensor]:
    packed, exchanges = elimination.lu(_matrix(a, check_finite))
    return op.Cast(packed, _dtype(a)), op.Cast(exchanges, np.int32)


@library.define(*named("linalg.lu_solve"))
def _lu_solve(
    lu_and_piv: Tensors, b: Tensor, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    if not isinstance(lu_and_piv, list) or len(lu_and_piv) != 2:
        raise Raised(ValueError("expected the result of `lu_factor`"))
    lu, exchanges = lu_and_piv
    x = elimination.solve_lu(_square(lu, False), op.Cast(exchanges, np.int64), _columns(lu, b, check_finite), trans > 0)
    return _solution(x, lu, b)


@library.define(*named("linalg.lu"))
def _lu(a: Tensor, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Tensor, ...]:
    packed, exchanges = elimination.lu(_matrix(a, check_finite))
    p, (l, u) = elimination.permutation(exchanges, a.size_of(-2)), elimination.lu_factors(packed)
    return tuple(op.Cast(x, _dtype(a)) for x in ((p @ l, u) if permute_l else (p, l, u)))


@library.define(*named("linalg.qr"))
def _qr(
    a: Tensor,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Tensor, ...]:
    only(mode, "mode", "full", "economic", "r")
    only(pivoting, "pivoting", False)
    factors = decompositions.qr(_matrix(a, check_finite), complete=mode != "economic")
    return tuple(op.Cast(x, _dtype(a)) for x in factors[mode == "r" :])


@library.define(*named("linalg.svdvals"))
def _svdvals(a: Tensor, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    return op.Cast(decompositions.singular_values(_matrix(a)), _dtype(a))


@library.define(*named("linalg.svd"))
def _svd(
    a: Tensor,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Tensor | tuple[Tensor, ...]:
    if not compute_uv:
        return _svdvals(a)
    return tuple(op.Cast(x, _dtype(a)) for x in decompositions.svd(_matrix(a), full_matrices))


@library.define(*named("linalg.eigh"))
def _eigh(
    a: Tensor,
    b: Tensor | None = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Sizes | None = None,
    driver: str | None = None,
) -> Tensor | tuple[Tensor, ...]:
    symmetric = mirrored(_square(a), lower)
    if b is None:
        values, vectors = decompositions.eigh(symmetric)
    else:
        factor = _upper_factor(_square(b), lower)
        back = elimination.solve_triangular(factor, matrices.identity_like(factor), lower=False)
        values, vectors = decompositions.eigh(mirrored(transposed(back) @ symmetric @ back))
        vectors = back @ vectors
    if subset_by_index is not None:
        first, last = subset_by_index
        is_valid = op.less_equal(0, first) & op.less_equal(first, last) & op.less(last, a.size_of(-1))
        op.check(is_valid, ValueError, "Requested eigenvalue indices are not valid")
        values, vectors = values[..., first : last + 1], vectors[..., first : last + 1]
    dtype = _dtype(a, a if b is None else b)
    return op.Cast(values, dtype) if eigvals_only else (op.Cast(values, dtype), op.Cast(vectors, dtype))


@library.define(*named("linalg.eigvalsh"))
def _eigvalsh(
    a: Tensor,
    b: Tensor | None = None,
    *,
    lower: bool = True,
    check_finite: bool = True,
    subset_by_index: Sizes | None = None,
) -> Tensor:
    return _eigh(a, b, lower=lower, subset_by_index=subset_by_index)[0]


@library.define(*named("linalg.pinv"))
def _pinv(
    a: Tensor,
    *,
    atol: Tensor | None = None,
    rtol: Tensor | None = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Tensor | tuple[Tensor, Tensor]:
    matrix = _matrix(a)
    relative = op.maximum(a.size_of(-2), a.size_of(-1)) * float(np.finfo(_dtype(a)).eps) if rtol is None else rtol
    inverse, _, rank = decompositions.pseudo_inverse(matrix, relative, 0.0 if atol is None else atol)
    return (op.Cast(inverse, _dtype(a)), rank) if return_rank else op.Cast(inverse, _dtype(a))


@library.define(*named("linalg.pinvh"))
def _pinvh(
    a: Tensor, atol: Tensor | None = None, rtol: Tensor | None = None, lower: bool = True, *, check_finite: bool = True
) -> Tensor | tuple[Tensor, Tensor]:
    return _pinv(op.Cast(mirrored(_square(a), lower), _dtype(a)), atol=atol, rtol=rtol)


@library.define(*named("linalg.lstsq"))
def _lstsq(
    vm: Interpreter,
    a: Tensor,
    b: Tensor,
    cond: Tensor | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> PyValue:
    dtype = _dtype(a, b)
    cutoff = float(np.finfo(dtype).eps) if cond is None else cond
    solution, residuals, rank, values = least_squares(_matrix(a), _checked(b, check_finite), cutoff)
    if b.ndim == 1:  # SciPy gives a scalar where there is a residual, and otherwise an empty vector
        residuals = op.ReduceSumSquare(in_float64(b) - in_float64(a) @ solution, keepdims=0)
    solution, residuals, values = library.wrap_result(
        vm, tuple(op.Cast(x, dtype) for x in (solution, residuals, values))
    )
    if b.ndim == 1:
        has_residual = op.equal(rank, a.size_of(1)) & op.greater(a.size_of(0), a.size_of(1))
        residuals = vm.call(_residual_or_none, has_residual, residuals)
    return solution, residuals, Tensor(rank.value, weak=True), values


def _residual_or_none(exists: Any, residual: Any) -> Any:
    return residual if exists else np.empty(0, residual.dtype)


@library.define(*named("linalg.expm"))
def _expm(A: Tensor) -> Tensor:
    if A.is_complex and A.ndim > 1:
        return op.Cast(matrices.from_real_form(_expm(matrices.real_form(A))), A.dtype)
    return op.Cast(matrices.exponential(_square(A, False)), _dtype(A) if A.dtype.kind == "f" else np.float64)


library.allow_complex(*named("linalg.expm", "linalg.norm"))


@library.inline(*named("linalg.norm"))
def _norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True) -> Any:
    a = np.asarray(a)
    if check_finite and not np.isfinite(a).all():
        raise ValueError("array must not contain infs or NaNs")
    result = np.linalg.norm(a, ord, axis, keepdims)
    is_from_blas = a.ndim == 1 and a.dtype in (np.float32, np.float64) and axis is None and not keepdims
    return float(result) if is_from_blas and ord in (None, 2) else result


@library.inline(*named("linalg.block_diag"))
def _block_diag(*arrs: Any) -> Any:
    blocks = [np.atleast_2d(block) for block in arrs]
    if any(block.ndim > 2 for block in blocks):
        refuse("`scipy.linalg.block_diag` is not supported on batches")
    before, width, rows = 0, sum(block.shape[1] for block in blocks), []
    for block in blocks:
        rows.append(np.pad(block, ((0, 0), (before, width - before - block.shape[1]))))
        before += block.shape[1]
    return np.concatenate(rows)


def _vector(x: Any) -> Any:
    if np.ndim(x) != 1:
        refuse("SciPy's special matrices are supported only for single vectors")
    return np.asarray(x)


@library.inline(*named("linalg.toeplitz"))
def _toeplitz(c: Any, r: Any = None) -> Any:
    c, r = _vector(c), np.conj(c) if r is None else _vector(r)
    return np.concatenate([c[::-1], r[1:]])[len(c) - 1 - np.arange(len(c))[:, None] + np.arange(len(r))]


@library.inline(*named("linalg.hankel"))
def _hankel(c: Any, r: Any = None) -> Any:
    c, r = _vector(c), np.zeros_like(c) if r is None else _vector(r)
    return np.concatenate([c, r[1:]])[np.arange(len(c))[:, None] + np.arange(len(r))]


@library.inline(*named("linalg.circulant"))
def _circulant(c: Any) -> Any:
    c = _vector(c)
    return c[np.arange(len(c))[:, None] - np.arange(len(c))]
