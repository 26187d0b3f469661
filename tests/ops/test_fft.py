"""`numpy.fft`, at known lengths and at those of run time."""

import numpy as np
import pytest
from ops.numpy_rows import SIZES, Row, table
from oracle import assert_agrees, floats, operators

import py2onnx

fft = np.fft
FILLED = SIZES[:4]  # NumPy's inverse of no terms is uninitialised memory
LENGTHS = [{"n": n, "m": m, "k": 2} for n, m in [(6, 4), (37, 2), (2, 45), (1, 1), (0, 3), (3, 0)]]


def known(function, *shape):
    """`function`, on an array whose shape the compiler knows."""
    return lambda x: function(x.reshape(shape))


test_functions = table(
    Row(lambda z: fft.ifft(z, axis=0), "x n m", dtypes=("c16",), sizes=LENGTHS),
    Row(lambda x: fft.irfft(fft.rfft(x, norm="ortho")), "f4 n m", sizes=LENGTHS),
    Row(lambda z, n: fft.hfft(z, n, norm="forward"), "c8 m", "n", sizes=LENGTHS[:5]),
    Row(
        lambda x: (fft.fft(x, 5), fft.rfft(x, 8, 0), fft.ihfft(x, 7), fft.irfft(x, 6)),
        "x n m",
        dtypes=("f8",),
        sizes=FILLED,
    ),
    Row(
        lambda z: (fft.fft2(z, (3, 4)), fft.ifftn(z, (2, 5), (2, 0)), fft.irfft2(z, (4, 5))),
        "x k n m",
        dtypes=("c16",),
        sizes=FILLED,
    ),
    Row(known(lambda x: (fft.fftn(x), fft.ifft2(x), fft.rfft2(x), fft.irfftn(fft.rfftn(x))), 3, 5, 4), "f4 60"),
    Row(lambda x: (fft.ifft(x, 4), fft.irfft(x, 4), fft.irfft2(x, (2, 4))), "x n m", dtypes=("f2", "i1"), sizes=FILLED),
    Row(lambda z: (fft.fftshift(z), fft.ifftshift(z, 1), fft.fftshift(z, [0])), "c8 n m"),
    Row(lambda n, d: (fft.fftfreq(n), fft.rfftfreq(n, d), fft.fftfreq(n, d=d)), "n", "float"),
)


def error(program, x):
    want = fft.fft(x.astype(complex))
    return np.abs(program(x) - want).max() / np.abs(want).max() / np.finfo(x.dtype).eps


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_precision_at_any_length_of_run_time(dtype):
    program = py2onnx.compile_model(lambda x: fft.fft(x), [floats(4, dtype=dtype)], opset=13)
    assert max(error(program, floats(n, dtype=dtype)) for n in (*range(1, 70), 400, 4096, 10007, 44100)) < 8


@pytest.mark.parametrize("length", [400, 512, 127 * 3, 1031, 2**17])
def test_a_known_length_needs_no_loop(length):
    program = py2onnx.compile_model(lambda x: fft.fft(x), [floats(length)], static_shapes=True)
    assert error(program, floats(length)) < 8
    assert not operators(program)["Loop"]


def test_real_terms_have_the_angle_that_numpy_gives_them():
    assert_agrees(lambda x: np.angle(fft.rfft(x - 2))[[0, -1]], *((floats(n),) for n in (8, 74, 400)))
