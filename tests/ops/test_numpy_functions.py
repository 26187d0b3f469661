"""Rearranging, grids, sorting, statistics, signals, linear algebra, and traversal."""

import numpy as np
from ops.numpy_rows import FLOATS, NUMBERS, SIZES, Row, table

LONG = [*SIZES, {"n": 70, "m": 50, "k": 40}]
FULL = SIZES[:4]
MANY = SIZES[:3]
MODES = ("edge", "reflect", "symmetric", "wrap", "maximum", "mean", "median", "linear_ramp")
METHODS = ("lower", "higher", "nearest", "midpoint", "hazen", "inverted_cdf")


def definite(n, **_):
    root = np.random.randn(2, n, n)
    return root @ root.mT + np.eye(n)


def rising(m, **_):
    return np.sort(np.random.uniform(-2, 2, m))


test_rearranging = table(
    Row(
        lambda a, k: (np.tile(a, k), np.tile(a, (2, 1, k)), a.repeat(k), np.repeat(a, 2, 0), np.repeat(1.5, k)),
        "f4 n m",
        "k",
    ),
    Row(lambda a, counts: (np.repeat(a, counts, axis=0), np.repeat(a, [2], 1)), "f4 n m", "i8+3 n"),
    Row(
        lambda a, i: (np.roll(a, 1), np.roll(a, -1, 0), np.roll(a, i * 3, 1), np.roll(a, (2, i), (0, 1))),
        "f4 n m",
        "int",
    ),
    Row(lambda a, k: np.resize(a, (k, 4)), "f4 n m", "k"),
    Row(
        lambda a, k: (
            np.pad(a, 1),
            np.pad(a, (k, 0), constant_values=9),
            np.pad(a, [(0, 1), (k, 2)], constant_values=(1, 2)),
        ),
        "x n m",
        "k",
        dtypes=NUMBERS,
    ),
    Row(lambda a, k: [np.pad(a, ((2, k), (k, 0)), mode) for mode in MODES], "x n m", "k", dtypes=("f4", "i4")),
    Row(
        lambda a, i: (np.delete(a, 0), np.delete(a, i, 0), np.delete(a, np.s_[::2], 1), np.delete(a, a[0] > 0, 1)),
        "f4 n m",
        "i8<n k",
    ),
    Row(
        lambda a, i: (np.insert(a, 0, 1), np.insert(a, -1, a[:, 0], 1), np.insert(a, i, 7, 0), np.insert(a, [1], a, 0)),
        "f4 n m",
        "i8<n k",
    ),
)

test_matrices = table(
    Row(
        lambda a, i: (np.diag(a), a.diagonal(i), np.trace(a), a.trace(i), np.triu(a), np.tril(a, i)),
        "x n m",
        "int",
        dtypes=NUMBERS,
    ),
    Row(
        lambda a, i: (np.diag(a), np.diag(a, i), np.diagflat([a, a]), np.triu(a), np.vander(a), np.vander(a, 3, True)),
        "f4 n",
        "int",
    ),
    Row(lambda a: (np.diagonal(a, 1, 2, 0), np.linalg.trace(a), np.linalg.diagonal(a), np.triu(a > 0, 1)), "f4 n m k"),
    Row(lambda n, m: (np.triu_indices(n, 1), np.tril_indices(n, -1, m), np.diag_indices(n)), "n", "m"),
    Row(lambda a: (np.triu_indices_from(a), np.diag_indices_from(a)), "f4 n n"),
)

test_grids = table(
    Row(lambda a, b: (np.meshgrid(a, b), np.meshgrid(a, b, a, indexing="ij", sparse=True)), "f4 n", "i4 m"),
    Row(
        lambda n, m: (
            np.indices((n, m)),
            np.mgrid[:n, -1:m],
            np.ogrid[:n, -m:m:2],
            np.mgrid[0:n:5j],
            np.mgrid[:1:0.25, :m],
        ),
        "n",
        "m",
    ),
    Row(
        lambda a, n: (np.r_[0, a, 1.5], np.r_[:n, a], np.c_[a, a * 2], np.c_[np.ones((n, 2)), a], np.r_[True, a > 0]),
        "f4 n",
        "n",
    ),
    Row(
        lambda i, n, m: (np.unravel_index(i, (n, m, 2)), np.unravel_index(i[0], (n, m), order="F")), "i8+9 3", "n", "m"
    ),
    Row(
        lambda i, n, m: (np.ravel_multi_index(i, (n, m)), np.ravel_multi_index((i[0], 9), (n, m), "clip", "F")),
        "i8+3 2 4",
        "n",
        "m",
    ),
    Row(lambda n, m: np.fromfunction(lambda i, j: i * 2 + j, (n, m), dtype=int), "n", "m"),
)

test_sorting = table(
    Row(
        lambda a: (np.sort(a), np.sort(a, 0), np.sort(a, None), a.argsort(kind="stable")),
        "x! n m",
        dtypes=(*NUMBERS, "?"),
    ),
    Row(lambda a, k: (np.partition(a, k)[k], np.sort(np.argpartition(a, -k)[-k:])), "f4 n", "k"),
    Row(lambda a, b: (np.lexsort((b, a[0])), np.lexsort(a)), "i8+3 k n", "f4 n"),
    Row(
        lambda a, v: [np.searchsorted(np.sort(a), x, side) for x in (v, 1) for side in ("left", "right")],
        "x! n",
        "x! m k",
        dtypes=NUMBERS,
        sizes=LONG,
    ),
    Row(
        lambda a, bins: (np.digitize(a, bins), np.digitize(a, bins[::-1], True), np.digitize(a, [-1, 0, 1])),
        "f4 n",
        rising,
        sizes=LONG,
    ),
    Row(lambda a: np.unique(a, True, True, True), "x! n m", dtypes=(*NUMBERS, "?")),
    Row(
        lambda a: (np.unique(a, True, True, True, axis=0), np.unique(a, axis=1), np.unique_counts(a)),
        "i8+2 n k",
        sizes=FULL + SIZES[4:5],
    ),
    Row(
        lambda a, b: (np.isin(a, b), np.isin(a, [1, 2], invert=True), np.isin(1, b)),
        "x! n",
        "x! m",
        dtypes=NUMBERS,
        sizes=LONG,
    ),
    Row(
        lambda a, b: (
            np.union1d(a, b),
            np.intersect1d(a, b, return_indices=True),
            np.setdiff1d(a, b),
            np.setxor1d(a, b),
        ),
        "i4 n",
        "i8 m",
        sizes=LONG,
    ),
)

test_statistics = table(
    Row(
        lambda a: (np.median(a), np.median(a, 0), np.median(a, (0, 1), keepdims=True)),
        "x! n m",
        dtypes=NUMBERS,
        sizes=SIZES[:5],
    ),
    Row(
        lambda a: (np.percentile(a, 30), np.percentile(a, [25, 100], 1), np.quantile(a, 0.5, 0, keepdims=True)),
        "x? n m",
        dtypes=(*NUMBERS, "f8"),
    ),
    Row(lambda a: [np.quantile(a, [0, 0.3, 0.5, 1], method=method) for method in METHODS], "x n", dtypes=("f8", "i4")),
    Row(
        lambda a: [f(a, 1) for f in (np.nansum, np.nanprod, np.nanmean, np.nanstd, np.nancumsum, np.nanmedian)],
        "x? n m",
        dtypes=("f4", "i4"),
        sizes=FULL * 2,
    ),
    Row(
        lambda a: (np.nanmax(a), np.nanmin(a, 0), np.nanvar(a, 0, ddof=1), np.nanpercentile(a, [10, 50], axis=1)),
        "f8? n k",
        sizes=FULL * 2,
    ),
    Row(lambda a: (np.nanargmax(a), np.nanargmin(a, 0)), "f4? n k", sizes=SIZES * 2),
    Row(
        lambda a, w: (np.average(a), np.average(a, 0, w, True), np.average(a, weights=abs(a) + 1)),
        "x n m",
        "f4 n",
        dtypes=NUMBERS,
    ),
    Row(
        lambda a: (np.cov(a), np.cov(a, rowvar=False, bias=True), np.cov(a[0]), np.cov(a[0], a[1]), np.corrcoef(a)),
        "f4 n m",
        sizes=MANY,
    ),
    Row(lambda a, w: np.cov(a, aweights=abs(w)), "f8 n m", "f8 m", sizes=MANY),
    Row(lambda a: (np.bincount(a), np.bincount(a, minlength=12)), "i4+9 n"),
    Row(lambda a, w: np.bincount(a, w), "i8+3 n", "f4 n", sizes=FULL),
    Row(
        lambda a, k: (np.histogram(a), np.histogram(a, k, (-1, 1)), np.histogram(a, [-2, 0, 1, 5], weights=a)),
        "x n m",
        "k",
        dtypes=(*FLOATS, "i4"),
        sizes=LONG,
    ),
    Row(lambda a: (np.histogram(a, 4, density=True), np.histogram_bin_edges(a, 3)), "f8 n", sizes=FULL),
    Row(
        lambda a, b: (np.histogram2d(a, b, 3), np.histogram2d(a, b, [2, 4], [[-3, 3], [-3, 3]], True)),
        "f8 n",
        "f8 n",
        sizes=FULL,
    ),
)

test_signals = table(
    Row(
        lambda a: (np.diff(a), np.diff(a, 2, 0), np.diff(a, prepend=0), np.diff(a > 0), np.ediff1d(a, to_begin=a[:1])),
        "x n m",
        dtypes=NUMBERS,
    ),
    Row(lambda a: (np.gradient(a), np.gradient(a, 0.5, axis=1, edge_order=2)), "x n m", dtypes=("f4", "i4")),
    Row(lambda a, x: (np.gradient(a, x, edge_order=2), np.trapezoid(a, x), np.trapezoid(a, dx=0.1)), "f8 m", rising),
    Row(
        lambda x, xp, fp: (np.interp(x, xp, fp), np.interp(0.5, xp, fp, -9, 9), np.interp(x, xp, fp, period=3)),
        "f4! n",
        rising,
        "f4 m",
        sizes=LONG,
    ),
    Row(
        lambda a, v: [f(a, v, mode) for f in (np.convolve, np.correlate) for mode in ("full", "same", "valid")],
        "x n",
        "x m",
        dtypes=("f4", "f8", "i4"),
    ),
    Row(lambda a: (np.unwrap(a * 3), np.unwrap(a, period=2, axis=0)), "f8 n m"),
    Row(lambda p, x: (np.polyval(p, x), np.polyval([1, 2], x[0]), np.polyder(p), np.polyadd(p, x)), "f4 k", "f4 n"),
    Row(lambda x, y: np.polyfit(x, y, 2), "f8 m", "f8 m", sizes=MANY),
    Row(lambda n: (np.hanning(n), np.hamming(n), np.blackman(n), np.bartlett(n)), "n"),
)

test_linalg = table(
    Row(lambda a: [np.linalg.norm(a, order, 1) for order in (None, 0, 1, 3, np.inf, -np.inf)], "x n m", dtypes=NUMBERS),
    Row(lambda a: [np.linalg.norm(a, order) for order in (None, "fro", 1, -1, np.inf, 2, "nuc")], "f8 n m", sizes=FULL),
    Row(lambda a: (np.linalg.vector_norm(a, keepdims=True), np.linalg.matrix_norm(a)), "f4 k n m"),
    Row(
        lambda a, b: (np.linalg.inv(a), np.linalg.solve(a, b), np.linalg.solve(a, b[:, 0])),
        "x n n",
        "x n 2",
        dtypes=FLOATS,
    ),
    Row(
        lambda a, b: (np.linalg.inv(a), np.linalg.solve(a, b), np.linalg.det(a), np.linalg.slogdet(a)),
        "f8 k n n",
        "f8 n m",
    ),
    Row(lambda a: np.linalg.inv(a), "i8+2 2 2", sizes=[{}] * 12),
    Row(lambda a: (np.linalg.det(a), np.linalg.slogdet(a)), "i8+2 2 2", sizes=[{}] * 12),
    Row(lambda a: np.linalg.det(a), "f4 n m", sizes=SIZES[1:]),
    Row(
        lambda a: (np.linalg.cholesky(a), np.linalg.cholesky(a[0], upper=True), np.linalg.eigvalsh(a - 2)),
        definite,
        dtypes=("f8",),
    ),
    Row(lambda a, k: np.linalg.cholesky(a * (k - 2)), definite, "k"),
    Row(lambda a, i: (np.linalg.matrix_power(a, i), np.linalg.matrix_power(a.astype(int), 5)), "f8 n n", "int"),
    Row(
        lambda a: (np.linalg.svd(a, compute_uv=False), np.linalg.pinv(a), np.linalg.cond(a)),
        "x n m",
        dtypes=FLOATS,
        sizes=[*FULL, LONG[-1]],
    ),
    Row(
        lambda a, b: (np.linalg.lstsq(a, b), np.linalg.lstsq(a, b[:, 0], rcond=None)),
        "x n m",
        "x n k",
        dtypes=FLOATS,
        sizes=FULL,
    ),
    Row(lambda a: (np.linalg.matrix_rank(a), np.linalg.pinv(a, 1e-10)), "i8+2 n m", sizes=FULL * 3),
    Row(lambda a: (np.linalg.qr(a), np.linalg.qr(a[0], "complete"), np.linalg.qr(a, "r")), "x 2 n m", dtypes=FLOATS),
)

leaky = np.vectorize(lambda x, slope: x if x > 0 else slope * x)

test_traversal = table(
    Row(
        lambda a: ([a[i] * i[0] for i in np.ndindex(a.shape)], [i + j + x for (i, j), x in np.ndenumerate(a)]), "f8 n m"
    ),
    Row(
        lambda a: (np.apply_along_axis(lambda r, s: r.max() * s, 0, a, 2), np.apply_along_axis(np.sort, 1, a)),
        "f4 n m k",
    ),
    Row(lambda a: (leaky(a, slope=0.1), np.vectorize(lambda x: (x + 1, x > 0))(a)), "f8 n m"),
    Row(lambda a, b: np.vectorize(max, otypes=[int])(a, b), "i4 n 1", "i4 m"),
    Row(lambda a: np.piecewise(a, [a < -1, a > 1], [np.abs, 5, lambda x: x * 2]), "f4 n"),
)
