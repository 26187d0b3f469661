"""`torch.linalg`, and the linear algebra of the top namespace. It works in float64, whatever it is given."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels import decompositions, elementary, elimination, matrices
from py2onnx.kernels.axes import moved
from py2onnx.kernels.matrices import identity_like, in_float64, mirrored, transposed, triangle
from py2onnx.libraries.convention import Index, Tensors
from py2onnx.libraries.torch import decomposing, records
from py2onnx.libraries.torch.arguments import axis_of, require
from py2onnx.libraries.torch.dtypes import require_floats, require_same
from py2onnx.libraries.torch.functions.norms import Order, matrix_norm
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter

Results = tuple[Tensor, ...]
_ERROR = torch.linalg.LinAlgError

library.refuse(
    *native("linalg.eig", "linalg.eigvals"),
    because="the order of its results depends on the steps that LAPACK takes",
    hint="for a symmetric matrix, use `eigh` or `eigvalsh`",
)


def _matrix(a: Tensor) -> Tensor:
    require_floats("linear algebra", a)
    if a.ndim < 2:
        raise Raised(RuntimeError("The input tensor must have at least 2 dimensions."))
    return op.Cast(a, np.complex128) if a.is_complex else in_float64(a)


def _square(a: Tensor) -> Tensor:
    a = _matrix(a)
    require(op.equal(a.size_of(-2), a.size_of(-1)), "A must be batches of square matrices")
    return a


def _finite(a: Tensor) -> Tensor:
    require(elementary.is_finite(a), "The algorithm failed to converge because the input is not finite", _ERROR)
    return a


def _right_side(a: Tensor, b: Tensor, left: bool = True) -> Tensor:
    """`b`, transposed if it is for `x @ a = b`."""
    require_same(a, b)
    b = _matrix(b) if left else transposed(_matrix(b))
    require(op.equal(b.size_of(-2), a.size_of(-1)), "Incompatible shapes of A and B")
    return b


def _holds_vectors(a: Tensor, b: Tensor) -> bool:
    """Whether the right side `b` is a vector for each matrix, or one matrix for all. torch tells by the sizes."""
    if b.ndim == 1 or b.ndim != a.ndim - 1:
        return b.ndim == 1
    same = functools.reduce(op.And, map(op.equal, a.shape[:-1], b.shape))
    return bool(op.pin(same, "whether a right side is a batch of vectors"))


def _like(a: Tensor, x: Tensor, left: bool = True) -> Tensor:
    return op.Cast(x if left else transposed(x), a.dtype)


def _named(name: str, a: Tensor, *parts: Tensor) -> Results:
    return records.named(name, *(_like(a, x) if x.dtype.kind == "f" else x for x in parts))


def _no_error(a: Tensor) -> Tensor:
    """The `info` of the `_ex` forms. Where it would not be zero the other results are undefined, and the run fails."""
    return op.full(a.shape[:-2], 0, np.int32)


def _symmetric(vm: Interpreter, a: Tensor, lower: bool) -> Tensor:
    """One triangle of `a`, mirrored. Autograd shares the gradient evenly between both."""
    if not vm.gradient:
        return mirrored(a, lower)
    change = a - op.StopGradient(a)
    return op.StopGradient(mirrored(a, lower)) + (change + transposed(change)) / 2


# Elimination


def _solved(a: Tensor, b: Tensor) -> Tensor:
    solution, pivots = elimination.solve(a, b)
    require(pivots, "The solver failed because the input matrix is singular.", _ERROR)
    return solution


@library.define(*native("linalg.solve"))
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    a, is_vector = _square(A), _holds_vectors(A, B)
    x = _like(A, _solved(a if left else transposed(a), _right_side(A, B[..., None] if is_vector else B, left)), left)
    return x[..., 0] if is_vector else x


@library.define(*native("linalg.solve_ex"))
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> Results:
    return _named("linalg_solve_ex", A, solve(A, B, left=left), _no_error(A))


@library.define(*native("linalg.inv", "inverse"))
def inv(input: Tensor) -> Tensor:
    return _like(input, _solved(_square(input), identity_like(_square(input))))


@library.define(*native("linalg.inv_ex"))
def inv_ex(input: Tensor, *, check_errors: bool = False) -> Results:
    return _named("linalg_inv_ex", input, inv(input), _no_error(input))


@library.define(*native("linalg.det", "det"))
def det(vm: Interpreter, input: Tensor) -> Tensor:
    if vm.gradient:  # its rule fails the run on a singular matrix, where elimination would give a wrong gradient
        return _like(input, op.Det(_square(input)))
    sign, pivots = elimination.signed_pivots(_square(input))
    return _like(input, sign * op.ReduceProd(pivots, [-1], 0))


def _sign_and_logarithm(a: Tensor) -> tuple[Tensor, Tensor]:
    sign, pivots = elimination.signed_pivots(_square(a))
    return sign * op.ReduceProd(op.Sign(op.StopGradient(pivots)), [-1], 0), op.ReduceSum(op.Log(abs(pivots)), [-1], 0)


@library.define(*native("linalg.slogdet", "slogdet"))
def slogdet(input: Tensor) -> Results:
    return _named("linalg_slogdet", input, *_sign_and_logarithm(input))


@library.define(*native("logdet"))
def logdet(input: Tensor) -> Tensor:
    sign, logarithm = _sign_and_logarithm(input)
    return _like(input, op.Where(sign < 0, np.nan, logarithm))


def _cholesky(vm: Interpreter, a: Tensor, upper: bool) -> tuple[Tensor, Tensor]:
    """The factor, and the order of the first leading minor that is not positive, or 0."""
    factor, pivots = elimination.cholesky(_symmetric(vm, _square(a), not upper))
    count = a.size_of(-1)
    is_bad = ~(moved(op.Reshape(pivots, [count, *a.shape[:-2]]), 0, -1) > 0)
    first = op.ReduceMin(op.Where(is_bad, op.arange(count) + 1, count + 1), [-1], 0)
    return _like(a, factor, upper), op.Cast(op.Where(first > count, 0, first), np.int32)


@library.define(*native("linalg.cholesky", "cholesky"))
def cholesky(vm: Interpreter, input: Tensor, upper: bool = False) -> Tensor:
    factor, info = _cholesky(vm, input, upper)
    require(op.equal(info, 0), "The factorization could not be completed: the input is not positive-definite", _ERROR)
    return factor


@library.define(*native("linalg.cholesky_ex"))
def cholesky_ex(vm: Interpreter, input: Tensor, *, upper: bool = False, check_errors: bool = False) -> Results:
    parts = (cholesky(vm, input, upper), _no_error(input)) if check_errors else _cholesky(vm, input, upper)
    return _named("linalg_cholesky_ex", input, *parts)


def _solved_by_cholesky(vm: Interpreter, factor: Tensor, b: Tensor, upper: bool) -> Tensor:
    """Autograd gives a gradient to the triangle that is not read too, as if it were read and held zeros."""
    if not vm.gradient:
        return elimination.solve_cholesky(factor, b, not upper)
    lower = transposed(factor) if upper else factor
    lower = op.StopGradient(triangle(lower, lower=True)) + (lower - op.StopGradient(lower))
    return elimination.solve(lower @ transposed(lower), b)[0]


@library.define(*native("cholesky_solve"))
def cholesky_solve(vm: Interpreter, input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    return _like(input, _solved_by_cholesky(vm, _square(input2), _right_side(input2, input), upper))


@library.define(*native("cholesky_inverse"))
def cholesky_inverse(vm: Interpreter, input: Tensor, upper: bool = False) -> Tensor:
    require(matrices.diagonal(_square(input)), "cholesky_inverse: a diagonal element is zero", _ERROR)
    return cholesky_solve(vm, identity_like(input), input, upper)


@library.define(*native("linalg.solve_triangular"))
def solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    a = triangle(_square(input), not upper, unitriangular)
    x = elimination.solve_triangular(a if left else transposed(a), _right_side(input, B, left), upper != left)
    return _like(input, x, left)


@library.define(*native("triangular_solve"))
def triangular_solve(
    input: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Results:
    x = solve_triangular(
        transposed(A) if transpose else A, input, upper=upper != transpose, unitriangular=unitriangular
    )
    return _named("triangular_solve", A, x, op.Expand(A, [*x.shape[:-2], 1, 1]))


def _lu(a: Tensor, pivot: bool) -> tuple[Tensor, Tensor]:
    if not pivot:
        raise Raised(RuntimeError("LU without pivoting is not implemented on the CPU"))
    return elimination.lu(_matrix(a))


def _lu_with_info(a: Tensor, pivot: bool, check_errors: bool) -> tuple[Tensor, Tensor, Tensor]:
    packed, exchanges = _lu(a, pivot)
    count = exchanges.size_of(-1)
    first = op.ReduceMin(op.Where(op.equal(matrices.diagonal(packed), 0), op.arange(count) + 1, count + 1), [-1], 0)
    if check_errors:
        require(first > count, "U has a zero on its diagonal")
    return packed, op.Cast(exchanges + 1, np.int32), op.Cast(op.Where(first > count, 0, first), np.int32)


@library.define(*native("linalg.lu_factor"))
def lu_factor(A: Tensor, *, pivot: bool = True) -> Results:
    return _named("linalg_lu_factor", A, *_lu_with_info(A, pivot, True)[:2])


@library.define(*native("linalg.lu_factor_ex"))
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> Results:
    return _named("linalg_lu_factor_ex", A, *_lu_with_info(A, pivot, check_errors))


@library.define(*native("_lu_with_info"))
def lu_with_info(input: Tensor, pivot: bool = True, check_errors: bool = True) -> Results:
    return _named("_lu_with_info", input, *_lu_with_info(input, pivot, False))


@library.define(*native("linalg.lu"))
def lu(A: Tensor, *, pivot: bool = True) -> Results:
    packed, exchanges = _lu(A, pivot)
    return _named("linalg_lu", A, elimination.permutation(exchanges, A.size_of(-2)), *elimination.lu_factors(packed))


@library.define(*native("lu_unpack"))
def lu_unpack(LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True) -> Results:
    nothing = op.full([0], 0.0)
    p = elimination.permutation(op.Cast(LU_pivots, np.int64) - 1, LU_data.size_of(-2)) if unpack_pivots else nothing
    return _named(
        "lu_unpack", LU_data, p, *(elimination.lu_factors(_matrix(LU_data)) if unpack_data else [nothing] * 2)
    )


@library.define(*native("linalg.lu_solve"))
def lu_solve(LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
    x = elimination.solve_lu(_square(LU), op.Cast(pivots, np.int64) - 1, _right_side(LU, B, left), adjoint == left)
    return _like(LU, x, left)


@library.define(*native("lu_solve"))
def lu_solve_of(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    return lu_solve(LU_data, LU_pivots, input)


@library.define(*native("linalg.tensorinv"))
def tensorinv(input: Tensor, ind: int = 2) -> Tensor:
    front, back = input.shape[:ind], input.shape[ind:]
    return op.Reshape(inv(op.Reshape(input, [math.prod(front), math.prod(back)])), [*back, *front])


@library.define(*native("linalg.tensorsolve"))
def tensorsolve(input: Tensor, other: Tensor, dims: Any = None) -> Tensor:
    last = [axis_of(dim, input.ndim) for dim in dims or ()]
    a = op.Transpose(input, [*(axis for axis in range(input.ndim) if axis not in last), *last])
    shape = a.shape[other.ndim :]
    return op.Reshape(solve(op.Reshape(a, [other.size, math.prod(shape)]), op.Reshape(other, [-1])), shape)


# Decompositions


@library.define(*native("linalg.qr"))
def qr(A: Tensor, mode: str = "reduced") -> Results:
    if mode not in ("reduced", "complete", "r"):
        raise Raised(RuntimeError(f"qr received unrecognized mode '{mode}'"))
    q, r = decompositions.qr(_matrix(A), mode == "complete")
    return _named("linalg_qr", A, op.full([0], 0.0) if mode == "r" else q, r)


@library.define(*native("qr"))
def qr_of(input: Tensor, some: bool = True) -> Results:
    return _named("qr", input, *qr(input, "reduced" if some else "complete"))


@library.define(*native("linalg.svd"))
def svd(vm: Interpreter, A: Tensor, full_matrices: bool = True, *, driver: None = None) -> Results:
    return _named("linalg_svd", A, *decomposing.svd(vm, _finite(_matrix(A)), full_matrices))


@library.define(*native("svd"))
def svd_of(vm: Interpreter, input: Tensor, some: bool = True, compute_uv: bool = True) -> Results:
    if not compute_uv:
        u, v = (op.full([*input.shape[:-2], side, side], 0.0) for side in input.shape[-2:])
        return _named("svd", input, u, svdvals(vm, input), v)
    u, values, vt = svd(vm, input, not some)
    return _named("svd", input, u, values, transposed(vt))


@library.define(*native("linalg.svdvals"))
def svdvals(vm: Interpreter, A: Tensor, *, driver: None = None) -> Tensor:
    return _like(A, decomposing.singular_values(vm, _finite(_matrix(A))))


@library.define(*native("linalg.eigh"))
def eigh(vm: Interpreter, input: Tensor, UPLO: str = "L") -> Results:
    if UPLO.upper() not in ("L", "U"):
        raise Raised(RuntimeError(f"Expected UPLO argument to be 'L' or 'U', but got {UPLO}"))
    return _named("linalg_eigh", input, *decomposing.eigh(vm, _finite(_symmetric(vm, _square(input), UPLO in "Ll"))))


@library.define(*native("linalg.eigvalsh"))
def eigvalsh(vm: Interpreter, input: Tensor, UPLO: str = "L") -> Tensor:
    return eigh(vm, input, UPLO)[0]


def _tolerances(a: Tensor, rtol: Tensor | None, atol: Tensor | None) -> tuple[Tensor, Tensor]:
    absolute = op.Cast(0 if atol is None else atol, np.float64)
    default = op.Cast(op.maximum(a.size_of(-2), a.size_of(-1)), np.float64) * float(np.finfo(a.dtype).eps)
    return op.Where(absolute > 0, 0.0, default) if rtol is None else in_float64(rtol), absolute


@library.define(*native("linalg.pinv"))
def pinv(
    vm: Interpreter,
    input: Tensor,
    rcond: Tensor | None = None,
    hermitian: bool = False,
    *,
    atol: Tensor | None = None,
    rtol: Tensor | None = None,
) -> Tensor:
    a = _matrix(input)
    if hermitian:  # autograd takes no notice of it
        a = op.StopGradient(mirrored(a)) + (a - op.StopGradient(a)) if vm.gradient else mirrored(a)
    tolerances = _tolerances(input, rtol if rcond is None else rcond, atol)
    return _like(input, decomposing.pseudo_inverse(vm, _finite(a), *tolerances)[0])


@library.define(*native("pinverse"))
def pinverse(vm: Interpreter, input: Tensor, rcond: float = 1e-15) -> Tensor:
    return pinv(vm, input, op.tensor(rcond))


@library.define(*native("linalg.matrix_rank"))
def matrix_rank(
    input: Tensor,
    tol: Tensor | None = None,
    hermitian: bool = False,
    *,
    atol: Tensor | None = None,
    rtol: Tensor | None = None,
) -> Tensor:
    a = _finite(op.StopGradient(mirrored(_square(input)) if hermitian else _matrix(input)))
    tolerances = _tolerances(input, rtol, atol) if tol is None else _tolerances(input, op.tensor(0.0), tol)
    kept = decompositions.significant(decompositions.singular_values(a), *tolerances)
    return op.ReduceSum(op.Cast(kept, np.int64), [-1], 0)


@library.define(*native("linalg.lstsq"))
def lstsq(
    vm: Interpreter, input: Tensor, b: Tensor, rcond: Tensor | None = None, *, driver: str | None = None
) -> Results:
    if driver not in (None, "gelsy"):
        raise Refusal(f"`torch.linalg.lstsq` is not supported with `driver={driver!r}`", "leave `driver` out")
    a, is_vector = _finite(_matrix(input)), _holds_vectors(input, b)
    require_same(input, b)
    columns = _matrix(b[..., None] if is_vector else b)
    inverse, _, rank = decomposing.pseudo_inverse(vm, a, *_tolerances(input, rcond, None))
    x, nothing = inverse @ columns, op.full([0], 0.0)
    return _named("linalg_lstsq", input, x[..., 0] if is_vector else x, nothing, op.Expand(rank, x.shape[:-2]), nothing)


@library.define(*native("linalg.cond"))
def cond(vm: Interpreter, input: Tensor, p: Order = None) -> Tensor:
    if p in (None, 2, -2):
        values = svdvals(vm, input)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    return matrix_norm(vm, input, p) * matrix_norm(vm, inv(input), p)


# Products


@library.define(*native("linalg.matrix_power", "matrix_power"))
def matrix_power(input: Tensor, n: Index) -> Tensor:
    require(input.ndim > 1 and op.equal(input.size_of(-2), input.size_of(-1)), "A must be batches of square matrices")
    return matrices.power(op.cond(op.less(n, 0), lambda: inv(input), lambda: input), op.Abs(n))


@library.define(*native("linalg.matrix_exp", "matrix_exp"))
def matrix_exp(input: Tensor) -> Tensor:
    return _like(input, matrices.exponential(_square(input)))


@library.define(*native("linalg.multi_dot", "chain_matmul"))
def multi_dot(tensors: Tensors) -> Tensor:
    if not isinstance(tensors, list):
        raise Refusal("`torch.linalg.multi_dot` needs a number of matrices that is known at compile time")
    require_same(*tensors)
    return functools.reduce(op.MatMul, tensors)


@library.define(*native("linalg.vecdot"))
def vecdot(input: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    require_same(input, y)
    require_floats("linalg.vecdot", input)
    products = in_float64(input) * in_float64(y)
    return _like(input, op.ReduceSum(products, [axis_of(dim, products.ndim)][: products.ndim], 0))


@library.define(*native("linalg.cross"))
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    require_same(input, other)
    require(input.ndim == other.ndim, "linalg.cross: inputs must have the same number of dimensions.")
    axis, after, before = axis_of(dim, input.ndim), np.array([1, 2, 0]), np.array([2, 0, 1])
    require(op.equal(input.size_of(axis), 3) & op.equal(other.size_of(axis), 3), "the dimension must have length 3")
    forth, back = (op.Gather(input, i, axis) * op.Gather(other, j, axis) for i, j in ((after, before), (before, after)))
    return forth - back


@library.define(*native("cross"))
def cross_of(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """Without `dim`, it is the first one of length 3."""
    if dim is not None:
        return cross(input, other, dim=dim)

    def from_axis(axis: int) -> Tensor:
        if axis == input.ndim:
            raise Raised(RuntimeError("no dimension of size 3 in input"))
        is_three = op.equal(input.size_of(axis), 3)
        return op.tensor(op.cond(is_three, lambda: cross(input, other, dim=axis), lambda: from_axis(axis + 1)))

    return from_axis(0)


@library.inline(*native("linalg.diagonal"))
def _diagonal(A: Any, *, offset: Any = 0, dim1: int = -2, dim2: int = -1) -> Any:
    return A.diagonal(offset, dim1, dim2)


@library.inline(*native("linalg.vander"))
def _vander(x: Any, N: Any = None) -> Any:
    x = x[None] if x.dim() == 0 else x
    count = x.shape[-1] if N is None else N
    if count < 2:
        raise RuntimeError("N must be greater than 1.")
    powers = x[..., None].expand(*x.shape, count - 1).cumprod(-1)
    return torch.cat([torch.ones_like(powers[..., :1]), powers], -1)


@library.define(*native("linalg.householder_product", "orgqr"))
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    a, factors, count = _matrix(input), in_float64(tau), tau.size_of(-1)
    require(op.less_equal(count, a.size_of(-1)) & op.less_equal(a.size_of(-1), a.size_of(-2)), "too many reflections")
    normals = triangle(a, lower=True, unit=True)

    def reflect(trip: Tensor, q: Tensor) -> Any:
        normal, factor = (op.Gather(x, (count - 1 - trip)[None], -1) for x in (normals, factors[..., None, :]))
        return None, [op.Reshape(q - factor * normal * op.ReduceSum(normal * q, [-2]), a.shape)], []

    return _like(input, op.loop(count, None, [identity_like(a)], reflect)[0][0])
