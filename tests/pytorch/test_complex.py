"""Complex tensors, `torch.fft` and the short-time transform."""

import numpy as np
import pytest
import torch
from oracle import assert_agrees, assert_refused, assert_same
from pytorch.table import Row, floats, number, positive, rand

import py2onnx

fft = torch.fft


def complexes(*shape):
    return floats(*shape, 2).then(lambda pairs: pairs[..., 0] + 1j * pairs[..., 1])


def parts(z):
    return z.real, z.imag, z.abs(), z.angle(), z.conj(), z.mH, z.sgn(), torch.view_as_real(z), z.cdouble(), z.float()


def arithmetic(z, x):
    return z * x - 1j, x / z, z**2, (1j * x).exp(), z.log10(), z @ z.mH, z.sum(0), z.mean(), z[x > 0], z == 0


def written(z):
    pairs, conjugate = torch.view_as_real(z), z.conj()
    z *= 1j
    pairs[..., 0] += 1
    conjugate[0] = 2j
    z.imag = z.real * 2
    z.real.clamp_(min=0)
    return pairs * 1, conjugate * 1


def windows(n):
    made = torch.hann_window(n), torch.hamming_window(n, False), torch.blackman_window(n, dtype=torch.float64)
    return *made, torch.bartlett_window(n), torch.kaiser_window(n), fft.fftfreq(n, 0.5), fft.rfftfreq(n)


def there_and_back(x):
    window = torch.hann_window(12)
    spectrum = torch.stft(x, 16, 3, 12, window, normalized=True, return_complex=True)
    masked = torch.polar(spectrum.abs().sqrt(), spectrum.angle())
    return spectrum, torch.istft(masked, 16, 3, 12, window, normalized=True, length=x.shape[-1])


ROWS = [
    Row(torch.complex, floats("n", "m"), floats("m")),
    Row(torch.polar, positive("n", 1), floats("m")),
    Row(parts, complexes("n", "m")),
    Row(arithmetic, complexes("n", "m"), floats("n", "m")),
    Row(windows, number("n")),
    Row(fft.rfft, floats("n", "m * 11"), norm="ortho"),
    Row(fft.ifft2, complexes("n", "m"), (4, 6)),
    Row(fft.irfftn, complexes("n", "m"), (3, 8)),
    Row(fft.fftshift, complexes("n", "m")),
    Row(there_and_back, floats("n", "20 + 7 * m")),
    Row(torch.stft, complexes("30 + m"), 8, center=False, window=torch.hamming_window(8)),
]


@pytest.mark.parametrize("row", ROWS, ids=repr)
def test_row(row):
    row.check()


def test_the_parts_and_the_conjugate_are_views():
    assert_agrees(lambda x, y: written(torch.complex(x, y)), (rand(3), rand(3)), (rand(5), rand(5)))


class Rotary(torch.nn.Module):
    """Rotary embeddings as a product with a table of complex numbers."""

    def __init__(self, width=8, longest=32):
        super().__init__()
        angles = torch.outer(torch.arange(longest), 10000 ** (-torch.arange(0, width, 2) / width))
        self.turns = torch.polar(torch.ones_like(angles), angles)

    def forward(self, x, start):
        z = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
        turns = self.turns.to(x.device)[start : start + x.shape[1]]
        assert turns.shape == (z.shape[1], z.shape[-1])
        shape = [size if axis in (1, z.ndim - 1) else 1 for axis, size in enumerate(z.shape)]
        return torch.view_as_real(z * turns.view(*shape)).flatten(3).type_as(x)


def test_rotary_embeddings():
    assert_agrees(Rotary(), (rand(2, 5, 3, 8), 0), (rand(1, 1, 2, 8), 17))


class SpectralConvolution(torch.nn.Module):
    """A layer of a Fourier neural operator, whose weights are complex."""

    def __init__(self, modes=3):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.rand(2, 2, modes, dtype=torch.cfloat))

    def forward(self, x):
        modes, spectrum = self.weights.shape[-1], fft.rfft(x)
        out = torch.zeros(len(x), 2, x.size(-1) // 2 + 1, dtype=torch.cfloat, device=x.device)
        out[:, :, :modes] = torch.einsum("bix,iox->box", spectrum[:, :, :modes], self.weights)
        return fft.irfft(out, n=x.size(-1)).square().sum() + spectrum.abs().sum()


def test_gradients_through_transforms_and_of_complex_weights():
    model = SpectralConvolution()
    program = py2onnx.compile_gradient(model, [rand(2, 2, 8)], wrt=["weights", "x"])
    for x in (rand(1, 2, 66).requires_grad_(), rand(3, 2, 37).requires_grad_()):
        loss = model(x)
        wanted = torch.autograd.grad(loss, [model.weights, x])
        found, gradients = program(x.detach())
        assert_same(
            [np.asarray(each) for each in (found, *gradients.values())],
            [each.detach().numpy() for each in (loss, *wanted)],
            atol=1e-4,
        )


def test_other_functions_are_refused_by_name():
    def f(z):
        return torch.var(z)  # here

    assert_refused(f, [torch.rand(3, dtype=torch.cfloat)], "var.* complex numbers")
