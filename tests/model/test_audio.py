"""Audio front ends and vocoders, as people write them."""

import math

import numpy as np
from oracle import assert_agrees, floats
from scipy.fftpack import dct


def stft(y, n_fft=32, hop=8):
    window = np.hanning(n_fft)
    y = np.pad(y, n_fft // 2, mode="reflect")
    return np.array([np.fft.rfft(window * y[i : i + n_fft]) for i in range(0, len(y) - n_fft + 1, hop)]).T


def istft(spectrum, n_fft=32, hop=8):
    window = np.hanning(n_fft)
    y = np.zeros(n_fft + hop * (spectrum.shape[1] - 1))
    weight = np.zeros_like(y)
    for i in range(spectrum.shape[1]):
        y[i * hop : i * hop + n_fft] += window * np.fft.irfft(spectrum[:, i], n_fft)
        weight[i * hop : i * hop + n_fft] += window**2
    y[weight > 1e-8] /= weight[weight > 1e-8]
    return y[n_fft // 2 : -(n_fft // 2)]


def waves(*lengths):
    return [floats(length, dtype=float) for length in lengths]


def test_griffin_lim():
    def griffin_lim(magnitude, iterations):
        angles = np.ones(magnitude.shape, dtype=np.complex128)
        for _ in range(iterations):
            angles = np.exp(1j * np.angle(stft(istft(magnitude * angles))))
        return istft(magnitude * angles)

    short, long = (np.abs(stft(y)) for y in waves(64, 120))
    assert_agrees(griffin_lim, (short, 2), (long, 3), settings=(True,))


def test_mfcc_with_filters_built_in_the_call():
    def mfcc(signal, rate=8000, size=50, step=20, n_fft=64, bands=10):
        signal = np.append(signal[0], signal[1:] - 0.97 * signal[:-1])
        count = 1 if len(signal) <= size else 1 + int(math.ceil((1.0 * len(signal) - size) / step))
        padded = np.concatenate((signal, np.zeros((count - 1) * step + size - len(signal))))
        indices = np.tile(np.arange(0, size), (count, 1)) + np.tile(np.arange(0, count * step, step), (size, 1)).T
        frames = padded[indices.astype(np.int32, copy=False)]
        frames *= np.hamming(size)
        power = 1.0 / n_fft * np.square(np.absolute(np.fft.rfft(frames, n_fft)))
        mels = np.linspace(0, 2595 * np.log10(1 + rate / 2 / 700), bands + 2)
        bins = np.floor((n_fft + 1) * 700 * (10 ** (mels / 2595) - 1) / rate)
        bank = np.zeros([bands, n_fft // 2 + 1])
        for j in range(bands):
            for i in range(int(bins[j]), int(bins[j + 1])):
                bank[j, i] = (i - bins[j]) / (bins[j + 1] - bins[j])
            for i in range(int(bins[j + 1]), int(bins[j + 2])):
                bank[j, i] = (bins[j + 2] - i) / (bins[j + 2] - bins[j + 1])
        energies = np.dot(power, bank.T)
        energies = np.where(energies == 0, np.finfo(float).eps, energies)
        return dct(np.log(energies), type=2, axis=1, norm="ortho")[:, :6]

    assert_agrees(mfcc, *zip(waves(200, 333, 30)), settings=(True,))


def test_frames_by_strides_into_a_complex_buffer():
    def spectrogram(y, n_fft=16, hop=4):
        count = 1 + (len(y) - n_fft) // hop
        frames = np.lib.stride_tricks.as_strided(y, (n_fft, count), (y.itemsize, hop * y.itemsize))
        out = np.empty((1 + n_fft // 2, count), dtype=np.complex64, order="F")
        for start in range(0, count, 5):
            out[:, start : start + 5] = np.fft.rfft(np.blackman(n_fft)[:, None] * frames[:, start : start + 5], axis=0)
        return 20 * np.log10(np.abs(out) + 1e-6), np.unwrap(np.angle(out[1:-1]))

    assert_agrees(spectrogram, *zip(waves(60, 101)), atol=1e-4, settings=(True,))


def test_the_whole_signal_at_once():
    def pitch_and_envelope(x):
        n = len(x)
        spectrum = np.fft.fft(x * np.hanning(n) + x * np.kaiser(n, 5) + x * np.bartlett(n))
        hertz = np.fft.fftfreq(n, 1 / 8000)
        spectrum[hertz < 0] = 0
        return hertz[np.argmax(np.abs(spectrum))], np.abs(np.fft.ifft(2 * spectrum, 2 ** int(np.ceil(np.log2(n)))))

    assert_agrees(pitch_and_envelope, *zip(waves(50, 41)), settings=(True,))
