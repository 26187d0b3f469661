"""Operators, attributes, creation, reductions, shapes and products."""

import numpy as np
from ops.numpy_rows import EVERY, FLOATS, NUMBERS, SIZES, Row, table

FULL = SIZES[:4]

test_operators = table(
    Row(lambda a, b: (a + b, a * b, a / b, a // b, a % b, a < b, a == b, a >= b, abs(a)), "x n m", "x m", dtypes=EVERY),
    Row(lambda a, b: (a - b, b - a, b * a, a / b, a > b), "x n", "f4 n", dtypes=("i1", "i4", "f8")),
    Row(lambda a: (a + 1, 2.5 * a, 3 - a, a**2, 7 // a, 7 % a, -a, +a, a != 1), "x n", dtypes=NUMBERS),
    Row(lambda a, i, f: (a + i, i - a, a * f, f / a, a < i, f >= a), "x n", "int", "float", dtypes=NUMBERS),
    Row(lambda a, b: (a & b, a | b, a ^ b, ~a, a & True), "x n", "x n", dtypes=("?", "i4", "u1")),
    Row(lambda a, s: (a << s, a >> s, 1 << s, a**s), "i4 n", "i4+5 n"),
    Row(lambda a, b: (a + [1, 2], [1.5, b] * a, a == (1, b), a @ [b, b]), "f4 n 2", "float"),
    Row(lambda a: (a == None, a != None), "f4 n"),
    Row(lambda a, b: (a + b, a * 2, a / b, a // b, a < b, -a, 1.5 + a), "x", "x", dtypes=NUMBERS),
    Row(lambda a, b: divmod(a, b), "x n", "x n", dtypes=("f8", "i4")),
    Row(lambda a, b: (a @ b, b.T @ a.T, a[0] @ b, a @ b[:, 0]), "x n m", "x m k", dtypes=("f4", "i4", "?")),
    Row(lambda a: (int(a[0]), float(a[0]), bool(a[0]), round(a[0]), round(a[0], 1), len(a)), "x n", dtypes=NUMBERS),
    Row(lambda a: bool(a), "f4 n", sizes=SIZES[3:] + SIZES[:1]),
    Row(lambda a: int(a[0]), "f4! n", sizes=SIZES * 4),
    Row(lambda a, i: (i in a, 3 not in a), "i4 n m", "int"),
)

test_attributes = table(
    Row(lambda a: (a.shape, a.ndim, a.size, a.T, a.mT, a.nbytes, a.itemsize, a.real, a.imag), "f4 n m"),
    Row(lambda a: (np.shape(a), np.ndim(a), np.size(a), np.size(a, 1), np.shape([a, a])), "f4 n m"),
    Row(
        lambda a: (a.dtype == np.float32, a.dtype.kind == "f", a.dtype.type(2), np.issubdtype(a.dtype, np.floating)),
        "f4 n",
    ),
    Row(lambda a: (np.finfo(a.dtype).eps, np.iinfo(np.int32).max, np.result_type(a, 1.0).itemsize), "f4 n"),
    Row(lambda a: (a.item(0), a.item(0, -1), a[:1, :1].item(), a.sum().item()), "x n m", dtypes=NUMBERS),
    Row(lambda a: (a[0].tolist(), a[:, 0].tolist() + [1]), "i4 n 3"),
    Row(lambda a: [sum(row) for row in a.tolist()], "i4 n m"),
    Row(lambda a: (np.isscalar(a), np.isscalar(a[0]), np.iterable(a), a[0].is_integer(), a[0].shape), "f8 n"),
    Row(
        lambda a: [isinstance(x, np.ndarray) for x in (a.sum(), a[0, ...], np.array(1.0), np.where(a[0] > 0, 1, 2))],
        "f4 n",
    ),
)

test_creation = table(
    Row(lambda n, m: (np.zeros(n), np.ones((n, m), np.int32), np.full([m, 2], n), np.empty(n).shape), "n", "m"),
    Row(lambda n: np.zeros(n - 1, dtype=bool), "n"),
    Row(
        lambda a: (np.zeros_like(a), np.ones_like(a, float), np.full_like(a, 2.7), np.full(a.shape, a[0])),
        "x n m",
        dtypes=NUMBERS,
    ),
    Row(lambda n, m, k: (np.eye(n), np.eye(n, m, k - 2, dtype=int), np.identity(m), np.tri(n, m, -1)), "n", "m", "k"),
    Row(lambda n, m: (np.arange(n), np.arange(n, m), np.arange(m, -n, -2), np.arange(n, dtype="f4")), "n", "m"),
    Row(lambda n, f: (np.arange(0, n, 0.1), np.arange(f, 3.0), np.arange(f, 5, 0.5, dtype=int)), "n", "float"),
    Row(lambda n, k: np.arange(0, n, k), "n", "k"),
    Row(lambda n, f: (np.linspace(0, f, n), np.linspace(f, 1, n, endpoint=False, retstep=True)), "n", "float"),
    Row(lambda a, m: (np.linspace(a, 3, m, axis=1), np.linspace(-9, 9, m, dtype=int)), "f4 n", "m"),
    Row(lambda n: (np.logspace(0, 2, n), np.logspace(1, 3, n, base=2), np.geomspace(1, 100, n)), "n"),
    Row(
        lambda a, i: (np.array([a, a]), np.array([[i, 1], [2, 3]]), np.array(a, ndmin=3), np.asarray(i)), "f4 n", "int"
    ),
    Row(
        lambda a: (a.astype(np.int32), a.astype(bool), a.astype("f2"), np.float32(a), np.int64(a[0])),
        "x n",
        dtypes=NUMBERS,
    ),
    Row(lambda i: np.uint8(i), "int", sizes=SIZES * 2),
    Row(lambda a: (np.asarray(a) is a, np.array(a) is a, a.astype("f4", copy=False) is a), "f4 n"),
    Row(lambda n: np.fromiter((i * i for i in range(n)), np.float32), "n"),
)

test_reductions = table(
    Row(lambda a: (a.sum(), a.sum(0), np.sum(a, (0, -1), keepdims=True), a.any(1), np.all(a)), "x n m", dtypes=EVERY),
    Row(lambda a: (a.prod(), np.prod(a, 1), a.cumsum(), np.cumsum(a, 1), a.cumprod(0)), "x n k", dtypes=NUMBERS),
    Row(lambda a: (a.max(), a.min(0), np.amax(a, 1, keepdims=True)), "x! n m", dtypes=EVERY),
    Row(lambda a: (a.argmax(), a.argmin(1), np.argmax(a, keepdims=True), np.ptp(a, 0)), "x! n m", dtypes=NUMBERS),
    Row(
        lambda a: (a.mean(), a.mean(1), a.var(0), a.std(), np.std(a, 1, ddof=1, keepdims=True)),
        "x n m",
        dtypes=EVERY[1:],
    ),
    Row(
        lambda a, w: (a.sum(1, where=w), a.max(0, initial=-1, where=w), a.mean(1, where=w), a.all(where=w)),
        "f4 n m",
        "? m",
    ),
    Row(
        lambda a: (a.sum(dtype=np.float64), a.sum(initial=3), a.mean(dtype="f4"), np.count_nonzero(a, axis=0)), "i4 n m"
    ),
    Row(lambda a: (np.sum([a, a], axis=0), np.mean([a[0], 1.0]), np.max([1, len(a)]), np.sum(a[0])), "f4 n"),
    Row(lambda a: np.sum(a, axis=0, out=np.zeros(a.shape[1])), "f4 n m"),
    Row(lambda a: np.cumulative_sum(a, axis=1, include_initial=True), "f4 n m"),
)

test_shapes = table(
    Row(lambda a: (a.reshape(-1), a.reshape(2, -1), np.reshape(a, (a.shape[1], 2, len(a))), a.ravel()), "f4 n m 2"),
    Row(lambda a: (a.T.reshape(-1), a.flatten("F"), a.reshape(2, -1, order="F"), a.T.ravel()), "f4 n m 2"),
    Row(lambda a, k: a.reshape(k, -1), "f4 n 6", "k"),
    Row(lambda a: (a.transpose(1, 0, 2), a.transpose((2, 0, 1)), a.swapaxes(0, -1), np.rollaxis(a, 2)), "f4 n m k"),
    Row(lambda a: (np.moveaxis(a, 0, -1), np.moveaxis(a, [0, 1], [2, 0]), np.expand_dims(a, (0, 2))), "f4 n m k"),
    Row(lambda a: (a[:, None].squeeze(1), np.atleast_2d(a), np.atleast_3d(a), np.atleast_1d(a.sum(), a)), "f4 n"),
    Row(
        lambda a: (np.flip(a), np.flip(a, 1), np.flipud(a), np.fliplr(a), np.rot90(a), np.rot90(a, 2), np.rot90(a, -1)),
        "f4 n m",
    ),
    Row(lambda a, k: np.broadcast_to(a, (2, k, 4)), "f4 m", "k"),
    Row(lambda a, b: (np.broadcast_arrays(a, b), np.broadcast_shapes(a.shape, b.shape)), "f4 n 1", "i4 m"),
    Row(lambda a, k: np.lib.stride_tricks.sliding_window_view(a, (2, k)), "f4 n m", "k"),
    Row(lambda a: np.lib.stride_tricks.sliding_window_view(a, 2, axis=0), "f4 n m"),
)

test_joining = table(
    Row(
        lambda a, b: (np.concatenate([a, b]), np.concatenate((a, b), None), np.vstack([a, b, b[0]])), "f4 n m", "i4 k m"
    ),
    Row(
        lambda a: (np.stack([a, a], -1), np.hstack([a, a]), np.dstack([a, a]), np.column_stack([a, a[:, 0]])), "f4 n m"
    ),
    Row(
        lambda a: (np.hstack([a, 1.0]), np.append(a, 2), np.append(a[None], [a], axis=0), np.block([[a, 1], [2, a]])),
        "f4 n",
    ),
    Row(
        lambda a: [f([r * 2 for r in a]) for f in (np.stack, np.vstack, np.hstack, np.dstack, np.column_stack)],
        "f4 n m",
    ),
    Row(lambda a: (np.concatenate([r[:1] for r in a], axis=None), np.concatenate(a, 1)), "f4 n m 2"),
    Row(lambda a: np.split(a, 2, axis=1), "f4 n m"),
    Row(lambda a, k: (np.array_split(a, 3), np.split(a, [1, k]), np.hsplit(a, [-1]), np.vsplit(a, [2])), "f4 n m", "k"),
    Row(lambda a, k: np.array_split(a, k), "f4 n m", "k"),
    Row(lambda a, cuts: np.split(a, cuts), "f4 n", "i8<n k"),
)

test_products = table(
    Row(
        lambda a, b: (np.dot(a, b), a.dot(2), np.inner(a, b.T), np.outer(a, b), np.vdot(a, a)),
        "x n m",
        "x m k",
        dtypes=NUMBERS,
    ),
    Row(lambda a, b: (np.dot(a, b), np.tensordot(a, b, ([1, 0], [1, 0])), np.tensordot(a, b, 0)), "f4 n m", "f4 n m k"),
    Row(
        lambda a, b: (np.einsum("ij,jk", a, b), np.einsum("ij->", a), np.einsum(a, [0, 1], [1, 0])),
        "x n m",
        "x m k",
        dtypes=FLOATS,
    ),
    Row(lambda a: np.einsum("ij,kj->ik", a, a), "f4 n m"),
    Row(lambda a: (np.einsum("...ii->...i", a), np.einsum("bij,bjk->bik", a, a, optimize=True)), "f4 k n n"),
    Row(
        lambda a, b: (np.kron(a, b), np.vecdot(a, a), np.linalg.multi_dot([a, a.T, a]), np.matvec(a, a.sum(0))),
        "f4 n m",
        "f4 k",
    ),
    Row(lambda a, b: (np.cross(a, b), np.cross(a.T, b, axisa=0, axisc=0)), "f4 n 3", "f4 3"),
)
