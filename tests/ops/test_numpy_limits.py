"""NumPy's callables without a definition, those that depend on memory, and what is refused."""

import contextlib

import chainer.functions as F
import numpy as np
import pytest
from ops.numpy_rows import SIZES, Row, table
from oracle import assert_agrees, assert_refused, floats, operators

import py2onnx


@np.errstate(all="ignore")
def quiet(a):
    with np.errstate(divide="ignore"):
        return a / 0


def windows(a):
    down, across = a.strides
    return np.lib.stride_tricks.as_strided(a, (a.shape[0] - 1, a.shape[1] // 2, 2), (down, 2 * across, down))


def walk(a):
    cursor = np.nditer(a, flags=["multi_index"], op_flags=["readwrite"])
    while not cursor.finished:
        cursor[0] = cursor[0] + cursor.multi_index[1]
        cursor.iternext()
    return a, [float(x) for x in np.nditer(a)]


def write_after_a_transpose(a):
    gram = np.exp(a @ a.T)
    gram.ravel()[:: len(a) + 1] = 0
    return gram


test_inlined_or_called_now = table(
    Row(lambda a: (np.fft.fftshift(a), np.i0(a), np.apply_over_axes(np.sum, a, [0]), np.require(a, float)), "f4 n"),
    Row(lambda a: (np.polynomial.polynomial.polyval(a, [1, 2]), np.poly1d([1, 2])(a), np.polymul(a, a)), "f4 n"),
    Row(lambda a: a + np.linalg.eigh(np.diag([1.0, 2.0]))[1].sum() + np.float32("1.5"), "f4 n"),
    Row(lambda a: a.sum(axis=np.searchsorted([1, 2], np.gcd(4, 6))), "f4 n m"),
    Row(lambda a: quiet(a), "f4 n"),
)

test_memory = table(
    Row(windows, "f4 n m"),
    Row(walk, "f4 n m"),
    Row(write_after_a_transpose, "f4 n m"),
    Row(lambda a: (np.packbits(a), np.packbits(a, 1, "little"), np.unpackbits(np.packbits(a), count=a.size)), "? n m"),
    Row(lambda a: (a.view(np.uint8), a[0].bit_count()), "i1 n"),
)

test_corners = table(
    Row(lambda a: ((a > 0) ** 2, np.hypot(5, np.arange(len(a)) * 12) == 13, np.int64(len(a)) * [1]), "f4 n"),
    Row(lambda a: np.convolve(np.tile(a, 200), a), "f8 n"),
    Row(lambda a: np.atleast_1d(np.argwhere(a > 0).squeeze()), "f4 n", sizes=SIZES * 2),
)

REFUSED = [
    ("files", lambda a: np.load("weights.npy")),  # here
    ("global settings", lambda a: np.seterr(all="raise")),  # here
    ("errstate", lambda a: np.errstate(all="raise")),  # here
    ("eig", lambda a: np.linalg.eig(a)),  # here
    ("complex", lambda a: np.sort(a.astype(complex))),  # here
    ("string", lambda a: a.astype(str)),  # here
    ("object", lambda a: np.array([a, None], dtype=object)),  # here
    ("Variable", lambda a: np.sum(F.relu(a))),  # here
    ("Variable", lambda a: np.array([F.relu(row) for row in a])),  # here
    ("Variable", lambda a: a.__setitem__(0, F.relu(a)[0])),  # here
    ("memory", lambda a: (a.T + a).strides),  # here
    ("memory", lambda a: np.linspace(a, 1, 2, axis=-1).strides),  # here
    ("more than once", lambda a: np.broadcast_arrays(a[0], a)[0].fill(0)),  # here
    ("out of bounds for array of dimension 2", lambda a: a.sum(axis=2)),  # here
]


@pytest.mark.parametrize(("cause", "program"), REFUSED)
def test_refused(cause, program):
    assert_refused(program, (floats(3, 3),), cause)


def test_an_array_leaves_an_operator_to_a_variable():
    def f(a):
        b = a
        b += F.relu(a)
        return a, b, np.float32(2) * F.relu(a), np.shape(F.relu(a))

    assert_agrees(f, (floats(3),), (floats(5),))


def test_squeeze_ties_the_graph_only_to_which_axes_are_single():
    with pytest.warns(py2onnx.CompileWarning, match="squeeze"):
        program = assert_agrees(lambda a: a.squeeze(), (floats(3, 1),), (floats(5, 1),))
    with pytest.raises(py2onnx.RunError):
        program(floats(1, 1))


def test_a_partition_warns_of_its_order():
    with pytest.warns(py2onnx.CompileWarning, match="partition"):
        assert_agrees(lambda a: np.partition(a, 1)[1], (floats(3),), (floats(9),))


def test_known_arguments_leave_no_nodes():
    program = assert_agrees(lambda a: a @ np.linalg.inv(np.eye(3, dtype=np.float32) + 1), (floats(2, 3),))
    assert sum(operators(program).values()) == 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_powers_at_the_ends_of_the_range(dtype):
    def f(x):
        powers = [np.power(x, exponent) for exponent in (-5.5, -3.0, -1.5, -0.5, 1.5, 4.0, 5.0)]
        return powers, [np.signbit(np.where(np.isnan(y), 0, y)) for y in powers]

    edges = np.array([-np.inf, np.inf, 0.0, -0.0, np.nan, -2, 0.3, 1e-30, 1e30, np.finfo(dtype).min], dtype)
    assert_agrees(f, (edges,), (abs(floats(70, dtype=dtype)),))


def test_a_vector_times_a_matrix_too_large_for_the_cache():
    shapes = [(3, 4), (1800, 1800), (1801, 1800), (1, 3 << 20), (3 << 20, 1)]
    inputs = [(floats(n, dtype=np.float64), floats(n, m, dtype=np.float64)) for n, m in shapes]
    failing = [(inputs[2][0], inputs[1][1])]
    assert_agrees(lambda v, a: v @ a, *inputs, failing=failing)


def appends_none(a):
    return len(np.append(a, None))


def catches_what_numpy_does_not_raise(a):
    try:
        return np.array([a[0], None], float)
    except TypeError:
        return a


def suppresses_it(a):
    with contextlib.suppress(TypeError):
        return len(np.where(a > 0, a, None))
    return -1


@pytest.mark.parametrize("function", [appends_none, catches_what_numpy_does_not_raise, suppresses_it])
def test_none_as_an_element_is_refused_and_not_taken_for_python_s_error(function):
    with pytest.raises(py2onnx.CompileError, match="NumPy may turn None"):
        py2onnx.compile_model(function, (floats(3),))
