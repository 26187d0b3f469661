"""Every real-valued ufunc, its arguments and its methods, and the other elementwise functions."""

import numpy as np
import pytest
from ops.numpy_rows import FLOATS, NUMBERS, SIZES, Row, table

UFUNCS = sorted({f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature} - {np.isnat}, key=str)
LONG = [{"n": 5}, {"n": 150}, {"n": 0}]


def takes(ufunc, dtype):
    try:
        ufunc(*[np.ones(1, dtype)] * ufunc.nin)
    except TypeError:
        return False
    return True


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f4", "f8"])
@pytest.mark.parametrize("operands", [1, 2])
def test_every_ufunc(operands, dtype):
    chosen = [f for f in UFUNCS if f.nin == operands and (f is np.arctanh or takes(f, dtype))]
    # A negative power of an integer raises, and the reciprocal of the integer 0 is not defined.
    chosen = [f for f in chosen if dtype[0] == "f" or f not in (np.power, np.reciprocal)]

    def apply(f, xs):
        reads_sign = dtype[0] == "f" and f in (np.signbit, np.copysign)  # that of a NaN fails the run
        return f(*xs[:-1], np.where(np.isnan(xs[-1]), 1, xs[-1])) if reads_sign else f(*xs)

    row = Row(lambda *xs: {f.__name__: apply(f, xs) for f in chosen}, *["x! n"] * operands, sizes=LONG)
    row.check(dtype)


def into(a, b, mask):
    first, second = np.zeros_like(a), np.ones(a.shape)
    same = np.add(a, b, out=first) is first
    np.divide(a, b, second, where=mask)
    np.maximum(a[::2], 0, out=a[::2])
    return same, first, second, a


def at(ufunc):
    def apply(a, index, b):
        ufunc.at(a, index, b)
        ufunc.at(a, (index, 0), 2)
        return a

    return apply


test_arguments = table(
    Row(into, "f4 n m", "f4 m", "? n m"),
    Row(
        lambda a, i: (np.add(a, 1, dtype="f8"), np.exp(i), np.add(i, 2.5), np.sqrt([i, 4]), np.maximum(i, 0)),
        "i4 n",
        "int",
    ),
    Row(lambda a, b: np.power(a, b), "i4 n", "i4 n", sizes=SIZES[4:5] + SIZES * 2),
    Row(lambda a: (np.log1p(a * 1e-12) * 1e12, np.expm1(a * 1e-12) * 1e12), "x n", dtypes=FLOATS),
    Row(lambda n: (np.log2(2 ** np.arange(n * 7)).astype(int), np.log10(10 ** np.arange(n * 2)).astype(int)), "n"),
    Row(lambda a: np.logaddexp(a * 1e3, -a * 1e3), "f4 n"),
)

test_methods = table(
    Row(lambda a: [f.reduce(a) for f in (np.add, np.multiply, np.logical_or, np.logical_xor)], "x n m", dtypes=NUMBERS),
    Row(lambda a: [f.reduce(a, 1) for f in (np.maximum, np.fmin, np.subtract)], "x! n m", dtypes=NUMBERS),
    Row(
        lambda a: (np.logaddexp.reduce(a, None), np.hypot.reduce(a, 1, keepdims=True), np.add.reduce(a, initial=2)),
        "f8 n m",
    ),
    Row(lambda a: (np.gcd.reduce(a), np.bitwise_and.reduce(a, 1), np.logical_and.reduce([a > 0, a < 5])), "i4 n m"),
    Row(
        lambda a: [f.accumulate(a, 1) for f in (np.add, np.maximum, np.subtract, np.logical_and)],
        "x! n m",
        dtypes=NUMBERS,
    ),
    Row(lambda a, b: (np.subtract.outer(a, b), np.equal.outer(b, b)), "f4 n m", "i4 k"),
    Row(lambda a, i: (np.add.reduceat(a, i), np.maximum.reduceat(a.T, i, 1)), "f4 n m", "i8+n k"),
    *(Row(at(f), "x n m", "i8<n k", "x k 1", dtypes=("f4", "i4")) for f in (np.add, np.subtract, np.maximum, np.fmin)),
)

test_elementwise = table(
    Row(lambda a, b: (np.clip(a, -1, 1), a.clip(0), a.clip(max=b), np.clip(a, b, 300)), "x! n", "x n", dtypes=NUMBERS),
    Row(
        lambda a, k: (a.round(), np.round(a, 1), np.round(a * 10, -1), np.fix(a), np.around(a / 1, k)),
        "x n",
        "k",
        dtypes=("f8", "i4"),
    ),
    Row(
        lambda a: (np.nan_to_num(a), np.nan_to_num(a, nan=2, posinf=3), np.isposinf(a), np.isneginf(a), np.sinc(a)),
        "f4! n m",
    ),
    Row(lambda a: (np.isclose(a, a + 1e-7), np.isclose(a, a, equal_nan=True), np.allclose(a, 1, atol=2)), "f4! n m"),
    Row(
        lambda a, b: (np.array_equal(a, b), np.array_equal(a, a), np.array_equiv(a[:1], b), np.array_equal(a, 1)),
        "? n",
        "? m",
    ),
    Row(lambda a: (np.isreal(a), np.iscomplex(a), np.angle(a)), "f4 n"),
)
