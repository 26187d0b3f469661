"""Elementwise operators and reductions against NumPy, for every dtype, on its awkward values."""

import math
import operator
import warnings

import numpy as np
import pytest
from ops.graphs import assert_matches, compiled, edge_values, sample

from py2onnx import ops as op
from py2onnx.ir import Failure

FLOATS = ["float16", "float32", "float64"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]


def operators_for(dtype):
    kind = np.dtype(dtype).kind
    names = "add mul truediv floordiv mod lt le gt ge".split()
    names += ["sub"] * (kind != "b") + "and_ or_ xor lshift rshift".split() * (kind != "f")
    named = [(op.minimum, np.minimum), (op.maximum, np.maximum), (op.equal, np.equal), (op.not_equal, np.not_equal)]
    return [(getattr(operator, name),) * 2 for name in names] + named


def assert_all_match(pairs, *cases, rtol=None):
    """One graph for all the `(builder, NumPy function)` pairs."""
    build, reference = (lambda *xs, side=side: [pair[side](*xs) for pair in pairs] for side in (0, 1))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        assert_matches(build, reference, *cases, rtol=rtol)


@pytest.mark.parametrize("dtype", DTYPES)
def test_binary_operators(dtype):
    x = edge_values(dtype)
    assert_all_match(operators_for(dtype), (x[:, None], x), (x[:0, None], x), (x[:1, None], x), (x[:, None], x[-1:]))


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "float32"])
@pytest.mark.parametrize("number", [0, 1, -1, 3, -2])
def test_binary_operators_with_a_constant(dtype, number):
    pairs = [
        [lambda x, f=f, flip=flip: f(number, x) if flip else f(x, number) for f in pair]
        for pair in operators_for(dtype)
        for flip in (False, True)
    ]
    assert_all_match(pairs, (edge_values(dtype),))


@pytest.mark.parametrize("a, b", [("uint64", "int64"), ("int8", "uint8"), ("int64", "float32"), ("bool", "float16")])
def test_mixed_dtypes(a, b):
    pairs = [(f, f) for f in (operator.add, operator.lt, operator.ge)] + [(op.equal, np.equal)]
    assert_all_match(pairs, (edge_values(a)[:, None], edge_values(b)))


def test_python_numbers():
    pairs = [(f, f) for f in (operator.add, operator.floordiv, operator.mod, operator.truediv, operator.lt)]
    assert_all_match(pairs, *((a, b) for a in (7, -7, 0, 2**60 + 1) for b in (2, -2, -1, 7)))
    assert_all_match(pairs, (1.0, 0.1), (-7.5, 2.0), (7.5, -2.0))
    assert_all_match(pairs, (True, True), (False, True))


def test_run_time_int_must_fit_a_narrow_array():
    x = np.arange(3, dtype=np.uint8)
    program = assert_matches(lambda x, n: [x + n, x < n * 100], lambda x, n: [x + n, x < n * 100], (x, 255), (x, 0))
    assert all("OverflowError" in error for n in (256, -1) for error in program.errors(x, n))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64", *FLOATS])
def test_power(dtype):
    pairs = [(lambda x, e, k=k: x**k,) * 2 for k in (0, 1, 2, 3, 5, 39)] + [(operator.pow,) * 2]
    x, exponents = edge_values(dtype)[:, None], np.array([0, 1, 2, 7, 39], dtype)
    assert_all_match(pairs, (x, exponents), (x, exponents[:0]))


def test_negative_integer_power_fails():
    assert "negative integer powers" in compiled(operator.pow, 2, 3).errors(2, -1)[0]


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_unary_operators(dtype):
    pairs = [
        (operator.neg, operator.neg),
        (abs, abs),
        (op.Sign, np.sign),
        (op.Floor, np.floor),
        (op.IsNaN, np.isnan),
        (op.IsInf, np.isinf),
        (lambda x: op.Clip(op.Relu(x), 1, 6), lambda x: np.clip(x, 1, 6)),
        (lambda x: op.Clip(x, 2), lambda x: np.maximum(x, 2)),
        (lambda x: op.Where(x > 1, x, x[::-1]), lambda x: np.where(x > 1, x, x[::-1])),
        (lambda x: op.Where(x > 1, x > 2, x < 0), lambda x: np.where(x > 1, x > 2, x < 0)),
        (lambda x: x.astype(bool), lambda x: x.astype(bool)),
    ]
    assert_all_match(pairs, (edge_values(dtype),), (np.zeros(0, dtype),))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_functions(dtype):
    names = "Exp Log Sqrt Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Ceil Round Reciprocal".split()
    pairs = [(getattr(op, name), getattr(np, name.lower())) for name in names] + [
        (op.Erf, np.vectorize(math.erf, otypes=[dtype])),
        (op.Softplus, lambda x: np.logaddexp(x, 0)),
        (op.Sigmoid, lambda x: 1 / (1 + np.exp(-x))),
        (lambda x: op.LeakyRelu(x, 0.25), lambda x: np.where(x < 0, x / 4, x)),
        (lambda x: op.Elu(x, 0.5), lambda x: np.where(x < 0, np.expm1(x) / 2, x)),
        (lambda x: op.HardSigmoid(x, 0.25), lambda x: np.clip(x / 4 + 0.5, 0, 1)),
    ]
    assert_all_match(pairs, (edge_values(dtype),), (sample(dtype, 200),), (np.zeros(0, dtype),))


def test_float64_functions_keep_their_precision_near_zero_and_far_from_it():
    names, x = "Sinh Asin Atan Asinh Atanh Acosh".split(), np.array([1e-300, -1e-17, 1e-9, 1 - 1e-12, 1e9, 1e200, 710])
    for name, actual in zip(names, compiled(lambda x: [getattr(op, name)(x) for name in names], x).runs(x)[1]):
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(actual, getattr(np, name.lower())(x), rtol=1e-13, err_msg=name)


def shuffled_edges(dtype, *shape):
    return np.random.default_rng(sum(shape)).choice(edge_values(dtype), shape)


@pytest.mark.parametrize("dtype", DTYPES)
def test_reductions(dtype):
    kind = np.dtype(dtype).kind
    limits = (False, True) if kind == "b" else (-np.inf, np.inf) if kind == "f" else sorted(edge_values(dtype))
    functions = [
        (op.ReduceSum, lambda x, **options: x.sum(dtype=dtype, **options)),
        (op.ReduceProd, lambda x, **options: x.prod(dtype=dtype, **options)),
        (op.ReduceMax, lambda x, **options: x.max(initial=limits[0], **options)),
        (op.ReduceMin, lambda x, **options: x.min(initial=limits[-1], **options)),
    ]
    if kind == "f":
        functions += [(op.ReduceMean, np.mean), (op.ReduceLogSumExp, np.logaddexp.reduce)]
    pairs = [
        (lambda x, f=f, a=axes, k=keep: f(x, a, k), lambda x, g=g, a=axes, k=keep: g(x, axis=a, keepdims=k))
        for f, g in functions
        for axes, keep in [((0,), False), ((-1,), True), ((0, 2), False), ((1,), False), (None, False)]
    ]
    shapes = [(2, 3, 4), (1, 1, 5), (0, 2, 3), (2, 0, 3), (2, 3, 0)] + [(9, 2, 17)] * (kind != "f")
    cases = [(shuffled_edges(dtype, *shape),) for shape in shapes] + [(abs(sample(dtype, 2, 2, 2)),)]
    assert_all_match(pairs, *cases, rtol=0.02 if dtype == "float16" else None)


@pytest.mark.parametrize("dtype", DTYPES)
def test_ordering(dtype):
    def descending(x):
        return x.shape[1] - 1 - np.argsort(x[:, ::-1], kind="stable")[:, ::-1]

    pairs = [
        (lambda x: op.ArgMax(x, 1, 0), lambda x: x.argmax(1)),
        (lambda x: op.ArgMin(x, 1), lambda x: x.argmin(1, keepdims=True)),
        (lambda x: op.TopK(x, x.shape[1], largest=0)[0], np.sort),
        (lambda x: op.TopK(x, x.shape[1], largest=0)[1], lambda x: np.argsort(x, kind="stable")),
        (lambda x: op.TopK(x, x.shape[0], 0, largest=0)[1], lambda x: np.argsort(x, 0, kind="stable")),
        (lambda x: op.TopK(x, 1)[1], lambda x: descending(x)[:, :1]),
        (lambda x: op.TopK(x, x.shape[1] - 1)[1], lambda x: descending(x)[:, :-1]),
        (op.NonZero, lambda x: np.stack(np.nonzero(x))),
        (lambda x: op.CumSum(x, 1), lambda x: np.cumsum(x, 1, dtype=x.dtype)),
        *((lambda x, k=k: op.Unique(x)[k], lambda x, k=k: np.unique(x.ravel(), True, True, True)[k]) for k in range(4)),
    ]
    assert_all_match(pairs, *((shuffled_edges(dtype, *shape),) for shape in [(5, 4), (3, 40), (0, 2), (2, 1)]))


def test_reduction_with_a_failure_rejects_an_empty_axis():
    def build(x):
        return op.ReduceMax(x, [1], 0, Failure(ValueError, "zero-size array"))

    program = assert_matches(build, lambda x: x.max(1), (sample("f4", 2, 3),), (sample("f4", 0, 3),))
    assert all("ValueError: zero-size array" in error for error in program.errors(sample("f4", 2, 0)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_products(dtype):
    pairs = [
        (lambda a, b: a @ b,) * 2,
        (lambda a, b: b.T @ a.T,) * 2,
        (lambda a, b: a[None] @ b,) * 2,
        (lambda a, b: op.Einsum([a, b], "ij,jk"), lambda a, b: a @ b),
        (lambda a, b: op.Einsum([a, a], "...j,...j->..."), lambda a, b: np.einsum("ij,ij->i", a, a)),
    ]
    cases = [(sample(dtype, n, k), sample(dtype, k, m)) for n, k, m in [(2, 3, 4), (0, 2, 2), (2, 0, 3), (3, 3, 3)]]
    assert_all_match(pairs, *cases)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_products_with_a_vector(dtype):
    functions = [lambda a, v: a @ v, lambda a, v: v @ a, lambda a, v: v @ v, lambda a, v: a.T @ v, lambda a, v: v @ a.T]
    functions += [lambda a, v: (a.T * 2) @ v, lambda a, v: abs(a.T) @ v * 3]
    assert_all_match([(f, f) for f in functions], *((sample(dtype, n, n), sample(dtype, n)) for n in (3, 1, 0)))


def test_integer_reciprocal_survives_the_optimiser():
    assert_matches(
        lambda x: (1 // x.shape[0]) * x, lambda x: (1 // len(x)) * x, (np.arange(2) * 10,), (np.ones(1, int),)
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_determinant(dtype):
    cases = [
        sample(dtype, 2, 4, 4),
        np.ones((1, 3, 3), dtype),
        np.eye(2, dtype=dtype)[None, ::-1],
        sample(dtype, 0, 2, 2),
    ]
    assert_matches(op.Det, np.linalg.det, *((x,) for x in cases))


def test_float64_constants_are_not_rounded_to_float32():
    def f(x):
        near = 1 + 1e-9
        scaled = [(x @ x) * 0.1 + x, (x / 0.3) @ x + x, (x.T * 0.7) @ x + x]
        return [(x + 1e-300) * 1e300, (x - 1e-300) * 1e300, abs(near * x), abs(x / near), *scaled]

    assert_matches(f, f, (np.array([[0.0, 1.0], [2.0, 3.0]]),))


def test_extremes_keep_nan_inside_a_loop():
    def build(x):
        return op.loop(x.shape[0], None, [], lambda i: (None, [], [op.ReduceMax(x[i]), op.ReduceMin(x[i])]))[1]

    x = shuffled_edges("float32", 30, 5)
    assert_matches(build, lambda x: [x.max(1, keepdims=True), x.min(1, keepdims=True)], (x,))
