"""`scipy.fft` and `scipy.fftpack`."""

import pytest
import scipy.fft
import scipy.fftpack
from ops.numpy_rows import Row, table
from ops.test_fft import LENGTHS, known
from oracle import assert_agrees, floats

test_functions = table(
    Row(lambda z, d: (scipy.fft.fftshift(z, [0]), scipy.fft.fftfreq(len(z), d=d)), "c8 n m", "float"),
    Row(
        lambda x: (scipy.fft.rfft(x, 6, workers=-1), scipy.fftpack.ifft(x, 4), scipy.fftpack.fft2(x, (2, 3))), "f4 n m"
    ),
    Row(known(lambda x: (scipy.fft.ihfftn(x), scipy.fft.hfft2(x * 1j), scipy.fft.fftn(x, (-1, 6))), 5, 4), "f4 20"),
    Row(lambda x: scipy.fft.dct(x, axis=0, norm="ortho"), "x n m", dtypes=("f8",), sizes=LENGTHS),
    Row(lambda x: scipy.fft.idst(x, 1), "f4 n", sizes=LENGTHS),
    Row(known(lambda z: (scipy.fft.dctn(z), scipy.fft.idstn(z, 3), scipy.fftpack.idctn(z)), 5, 4), "c8 20", atol=1e-4),
    Row(lambda n: (scipy.fft.next_fast_len(n * 97), scipy.fft.prev_fast_len(n * 97, True)), "n"),
    Row(lambda n: scipy.fftpack.next_fast_len(n * 97), "n"),
)


@pytest.mark.parametrize("length", [5, 130])
@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
def test_every_type_of_cosine_and_sine_transform(name, length):
    modern, legacy = getattr(scipy.fft, name), getattr(scipy.fftpack, name)

    def every_type(x):
        return [(modern(x, kind, length, norm="ortho"), legacy(x, kind, length)) for kind in (1, 2, 3, 4)]

    assert_agrees(every_type, (floats(2, length, dtype=float),), rtol=1e-10, atol=1e-11, settings=(True,))
