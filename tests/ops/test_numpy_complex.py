"""NumPy on complex arrays: each function agrees, or is refused by name."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from ops.numpy_rows import COMPLEX, SIZES, Row, table
from oracle import assert_agrees, assert_refused

import py2onnx
from py2onnx.libraries.numpy.complex_numbers import TAKE_COMPLEX

FILLED = SIZES[:4]
_STEPS = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -3.0, 1e-9, 30.0]
GRID = np.array([complex(*parts) for parts in itertools.product(_STEPS, repeat=2)])  # with both sides of each cut
ENDLESS = np.array(
    [complex(*parts) for parts in itertools.product([0.0, 1.5, -2.0, np.inf, -np.inf, np.nan], repeat=2)]
)


def row(function, *arguments, dtypes=("c16",), **options):
    return Row(function, *arguments, dtypes=dtypes, **options)


def written(z):
    a, b, c, d, e, f, g = (z.copy() for _ in range(7))
    a.fill(1j), np.copyto(b, 2j, where=z.real > 0), np.put(c, [0], 3j), np.place(d, z.imag > 0, [4j])
    np.putmask(e, z.real > 0, -z), np.fill_diagonal(f, 5j), np.put_along_axis(g, abs(z).argmax(1)[:, None], 6j, 1)
    np.add.at(a, [0, 0], z[0]), np.multiply.at(b, [0, 0], z[0])
    c.flat[-1] = z.flat[0]
    return a, b, c, d, e, f, g, [value for _, value in np.ndenumerate(z)]


test_functions = table(
    row(
        lambda z, x: (z + x, x - z, z * x, z / x, x / z, z * z.conj(), -z, +z, z**2, z**-3, z**0.5, z**x, abs(x) ** z),
        "x n m",
        "f4 m",
        dtypes=COMPLEX,
    ),
    row(
        lambda x, i, c: (
            x * 1j,
            i * c,
            x + c,
            np.exp(1j * x),
            1j**i,
            c * x.sum(),
            x.astype(complex),
            np.complex64(x),
            np.complex128(c),
        ),
        "f4 n",
        "i4 n",
        "complex",
        rtol=1e-5,
    ),
    row(
        lambda z: (
            z == z[::-1],
            z != 0,
            z.astype(bool),
            np.logical_not(z),
            np.isnan(z),
            np.isinf(z),
            np.isfinite(z),
            np.nan_to_num(z),
            np.isreal(z),
            np.iscomplex(z),
        ),
        "x! n m",
        dtypes=COMPLEX,
    ),
    row(
        lambda z: (
            np.real(z),
            np.imag(z),
            np.angle(z, deg=True),
            np.conj(z),
            z.conjugate(),
            np.isrealobj(z),
            np.iscomplexobj(z),
            z.astype(np.float32),
            np.result_type(z, 1.0) == z.dtype,
        ),
        "x n",
        dtypes=COMPLEX,
    ),
    row(
        lambda z: (
            np.round(z, 1),
            np.around(z),
            np.rint(z),
            np.sinc(z),
            np.real_if_close(z * z.conj()).real,
            z.view(float),
            z.view(float).view(complex),
            z.tolist(),
            z[:1].item(),
        ),
        "x n",
    ),
    row(
        lambda z, w: (
            np.isclose(z, w),
            np.isclose(z, z + 1e-9j),
            np.allclose(z, w),
            np.array_equal(z, z),
            np.array_equiv(z, w),
        ),
        "x n",
        "x n",
    ),
    row(
        lambda z: (
            z.sum(),
            z.prod(0),
            np.prod(z, keepdims=True),
            z.mean(1),
            z.var(),
            z.std(0, ddof=1),
            z.any(),
            z.all(0),
            np.count_nonzero(z),
            np.average(z, 0, z[:, 0] + 9),
        ),
        "x n m",
        dtypes=COMPLEX,
        sizes=FILLED[:3],
    ),
    row(
        lambda z: (
            z.cumsum(),
            z.cumprod(0),
            np.cumulative_sum(z, axis=1),
            np.cumulative_prod(z, axis=1),
            np.multiply.reduce(z),
            np.add.accumulate(z),
            np.subtract.outer(z, z),
        ),
        "x n m",
    ),
    row(
        lambda z: (np.nansum(z), np.nanprod(z, 0), np.nancumsum(z), np.nancumprod(z, 1), np.nanmean(z)),
        "x? n m",
        sizes=SIZES[:3],
    ),
    row(
        lambda z: (
            np.array([z, z]),
            np.asarray(z, "c8"),
            np.asanyarray(z),
            np.ascontiguousarray(z.T),
            np.asfortranarray(z),
            np.asarray_chkfinite(z),
            np.copy(z),
            np.isfortran(z.copy()),
            z.copy().strides[1],
            z.copy().flags.c_contiguous,
        ),
        "x n m",
        sizes=SIZES[:3],
        rtol=1e-6,
    ),
    row(
        lambda z, n: (
            np.zeros(n, complex),
            np.zeros_like(z),
            np.ones(n, "c8"),
            np.ones_like(z),
            np.empty(n, complex).shape,
            np.empty_like(z).shape,
            np.full(n, 1 - 2j),
            np.full_like(z, z.sum()),
            np.eye(n, dtype=complex),
            np.identity(n, "c8"),
            np.tri(n, dtype=complex),
        ),
        "x m",
        "n",
    ),
    row(
        lambda c, n: (
            np.linspace(c, 1j, n),
            np.fromiter((c * i for i in range(n)), complex),
            np.fromfunction(lambda i: i * 1j, (n,), dtype=complex),
            np.r_[c, 1, np.ones(n)],
            np.mgrid[0:1:3j],
            np.ogrid[-1 : 1 : n * 1j],
            np.indices((n,), complex),
        ),
        "complex",
        "n",
    ),
    row(
        lambda z: (
            z.reshape(-1),
            z.ravel(),
            z.flatten("F"),
            z.transpose(),
            z.T,
            z.mT,
            z.swapaxes(0, 1),
            np.matrix_transpose(z),
            np.linalg.matrix_transpose(z),
            np.moveaxis(z, 0, 1),
            np.rollaxis(z, 1),
            np.expand_dims(z, 0).squeeze(0),
        ),
        "x n m",
    ),
    row(
        lambda z: (
            np.atleast_1d(z),
            np.atleast_2d(z),
            np.atleast_3d(z),
            np.flip(z),
            np.flipud(z),
            np.fliplr(z),
            np.rot90(z),
            np.broadcast_to(z, (2, *z.shape)),
            np.broadcast_arrays(z, z[:1]),
            np.meshgrid(z[0], z[:, 0]),
            sliding_window_view(z, 2, 1),
            as_strided(z.copy(), (2,), (16,)),
        ),
        "x n m",
        sizes=SIZES[:3],
    ),
    row(
        lambda z, i: (
            z[abs(z) > 2],
            z[i],
            np.where(z.real > 0, z, 0),
            np.nonzero(z),
            np.argwhere(z),
            np.flatnonzero(z),
            z.take(i),
            np.take_along_axis(z, i, 0),
            z.compress(z.real > 0),
            np.extract(z.imag > 0, z),
            np.choose(i % 2, [z[0], 1j]),
            np.select([z.real > 1], [z], 1j),
            np.trim_zeros(z * (z.real > 0)),
        ),
        "x n",
        "i8<n k",
        sizes=FILLED,
    ),
    row(
        lambda z, x: (
            np.concatenate([z, x]),
            np.stack([z, x]),
            np.vstack([z, x]),
            np.hstack([z, x]),
            np.dstack([z, x]),
            np.column_stack([z, x]),
            np.append(z, 1j),
            np.block([[z, x]]),
            np.array_split(z, 2),
            np.split(z, [1]),
            np.vsplit(z, [1]),
            np.hsplit(z, [1]),
            np.dsplit(z[None], [1]),
            np.unstack(z),
        ),
        "x n m",
        "f4 n m",
    ),
    row(
        lambda z: (
            z.diagonal(),
            z.trace(),
            np.linalg.diagonal(z),
            np.linalg.trace(z),
            np.diagflat(z),
            np.diag(z[0]),
            np.triu(z),
            np.tril(z),
            np.vander(z[0], 3),
            np.tile(z, 2),
            z.repeat(2, 0),
            np.resize(z, 7),
            np.roll(z, 1),
            np.delete(z, 0, 0),
            np.insert(z, 0, 1j, 1),
        ),
        "x n m",
        sizes=FILLED,
    ),
    row(
        lambda z: (
            np.pad(z, 2),
            np.pad(z, 1, constant_values=1j),
            np.pad(z, 2, "reflect"),
            np.pad(z, 1, "edge"),
            np.pad(z, 1, "wrap"),
            np.apply_along_axis(lambda v: v * v.sum(), 0, z),
        ),
        "x n m",
        sizes=FILLED,
    ),
    row(written, "x n m", sizes=FILLED),
    row(
        lambda z, w, x: (
            z @ w.T,
            z @ x.T,
            x @ z.T,
            z.dot(w.T),
            np.vdot(z, w),
            np.inner(z, w),
            np.outer(z, w),
            np.vecdot(z, w),
            np.tensordot(z, w),
            np.einsum("ij,kj,kj->ik", z, w, w),
            np.kron(z, w),
        ),
        "x n m",
        "x n m",
        "f4 n m",
        dtypes=COMPLEX,
        atol=1e-4,
    ),
    row(
        lambda z, v: (
            np.cross(z, v),
            np.linalg.cross(z, v),
            np.linalg.matmul(z, v),
            np.linalg.outer(v, v),
            np.linalg.vecdot(z, v),
            np.linalg.tensordot(z, v, axes=1),
            np.linalg.multi_dot([z, z.T, z]),
            np.matvec(z, v),
            np.vecmat(v, z.T),
        ),
        "x n 3",
        "x 3",
    ),
    row(
        lambda z, w: (
            np.diff(z),
            np.ediff1d(z),
            np.gradient(z),
            np.trapezoid(z),
            np.correlate(z, w, "full"),
            np.correlate(z, w, "same"),
            np.convolve(z, w),
            np.polyval(w, z),
        ),
        "x n",
        "x m",
    ),
    row(
        lambda a, b: (
            np.linalg.solve(a, b),
            np.linalg.solve(a.real, b),
            np.linalg.inv(a),
            np.linalg.det(a),
            tuple(np.linalg.slogdet(a)),
            np.linalg.matrix_power(a, 3),
        ),
        "x k n n",
        "x n",
        dtypes=COMPLEX,
        sizes=FILLED,
        rtol=1e-4,
        atol=1e-3,
    ),
    row(
        lambda a: (
            [np.linalg.cholesky(a + 30 * np.eye(a.shape[-1]), upper=upper) for upper in (False, True)],
            np.linalg.eigvalsh(a, "U"),
        ),
        "x k n n",
        dtypes=("c16",),
        sizes=FILLED,
    ),
    row(
        lambda a: (np.linalg.pinv(a), np.linalg.svdvals(a), np.linalg.matrix_rank(a), np.linalg.cond(a)),
        "x n m",
        dtypes=("c8",),
        sizes=FILLED,
        rtol=1e-3,
    ),
    row(
        lambda z: (
            np.linalg.norm(z),
            np.linalg.norm(z, 1),
            np.linalg.norm(z, np.inf, 1),
            np.linalg.vector_norm(z, ord=3),
            np.linalg.matrix_norm(z),
        ),
        "x n m",
        dtypes=COMPLEX,
        sizes=FILLED,
    ),
)


def test_every_function_that_takes_complex_numbers_is_compared_here():
    words = set(re.findall(r"\w+", Path(__file__).read_text()))
    assert not [name for name in TAKE_COMPLEX if name.rpartition(".")[2] not in words]


@pytest.mark.parametrize(
    "name",
    "absolute sign sqrt square reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh "
    "arcsin arccos arctan arcsinh arccosh arctanh angle".split(),
)
def test_elementary_functions_on_both_sides_of_their_cuts(name):
    function = getattr(np, name)
    with np.errstate(all="ignore"):
        grid = GRID[np.isfinite(function(GRID))]
    assert_agrees(lambda z: function(z), (grid,), rtol=1e-12, atol=1e-15, settings=(True,))


def test_infinities_and_nan():
    def parts(z):
        results = [abs(z), np.angle(z), np.exp(z[z.real < 9]), np.log(z), np.sqrt(z[z == z]), z * z, z / (1 - 2j)]
        return [(each.real, each.imag) for each in (*results, z / (z - z), np.sign(z[z == z]))]

    assert_agrees(parts, (ENDLESS,), settings=(True,))


def test_the_run_fails_where_a_formula_does_not_hold():
    with pytest.raises(py2onnx.RunError, match="finite complex"):
        py2onnx.compile_model(lambda z: np.arcsin(z), [GRID])(ENDLESS)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("sort", lambda z: np.sort(z)),  # here
        ("max", lambda z: z.max()),  # here
        ("less", lambda z: z < 1),  # here
        ("cov", lambda z: np.cov([z, z])),  # here
        ("svd", lambda z: np.linalg.svd(np.diag(z))),  # here
        ("complex numbers", lambda z: np.maximum.reduce(z)),  # here
    ],
)
def test_other_functions_are_refused_by_name(name, function):
    assert_refused(function, [GRID], f"{name}.* complex numbers|on {name}")
