"""The spectra of `scipy.signal`, in plain NumPy. Inside, a signal lies along the last axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx.libraries.numpy.defining import refuse
from py2onnx.libraries.scipy.library import library, named

[_get_window], [_detrend] = named("signal.windows.get_window"), named("signal.detrend")
_USUAL_SEGMENT = 256
_PADDINGS = {
    "zeros": {"mode": "constant"},
    "constant": {"mode": "edge"},
    "even": {"mode": "reflect"},
    "odd": {"mode": "reflect", "reflect_type": "odd"},
}


def _signal(x: Any, axis: int) -> Any:
    x = np.moveaxis(np.asarray(x), axis, -1)
    precision = np.result_type(x.dtype, np.complex64)
    return x.astype(precision if x.dtype.kind == "c" else np.finfo(precision).dtype)


def _taper(window: Any, length: Any) -> Any:
    if isinstance(window, (str, tuple)):
        return _get_window(window, _USUAL_SEGMENT if length is None else int(length))
    window = np.asarray(window)
    if window.ndim != 1 or (length is not None and length != len(window)):
        raise ValueError("the window must be a vector of length nperseg")
    return window


def _hop_and_size(width: Any, noverlap: Any, nfft: Any) -> Any:
    hop, size = width - (width // 2 if noverlap is None else int(noverlap)), width if nfft is None else int(nfft)
    if hop < 1 or size < width:
        raise ValueError("noverlap must be less than nperseg, and nfft at least nperseg")
    return hop, size


def _gain(taper: Any, fs: Any, scaling: str) -> Any:
    """Of amplitudes."""
    if scaling not in ("spectrum", "density"):
        raise ValueError("unknown scaling")
    return abs(taper.sum()) if scaling == "spectrum" else np.sqrt(fs * (taper * taper).sum())


def _require_a_segment(x: Any, taper: Any) -> None:
    if x.size == 0 or x.shape[-1] < len(taper):  # a window of any length would need a far larger graph
        raise NotImplementedError("the signal is shorter than nperseg, and a graph does not shorten its window")


def _segments(x: Any, fs: Any, taper: Any, hop: Any, size: Any, detrend: Any, onesided: bool, scaling: str) -> Any:
    """The frequencies, the time of each segment's middle, and its spectrum."""
    starts = np.arange((x.shape[-1] - len(taper)) // hop + 1) * hop
    frames = x[..., starts[:, None] + np.arange(len(taper))]
    if callable(detrend):
        refuse("SciPy's spectra are not supported with a function as `detrend`")
    if detrend and x.dtype.kind == "c":
        frames = _detrend(frames.real, -1, detrend) + 1j * _detrend(frames.imag, -1, detrend)
    elif detrend:
        frames = _detrend(frames, -1, detrend)
    frames = frames * (taper / _gain(taper, fs, scaling)).astype(x.real.dtype)
    times = (starts + len(taper) / 2) / fs
    if onesided and x.dtype.kind != "c":
        return np.fft.rfftfreq(size, 1 / fs), times, np.fft.rfft(frames, size)
    return np.fft.fftfreq(size, 1 / fs), times, np.fft.fft(frames, size)


def _with_negative_frequencies(power: Any, size: Any) -> Any:
    """A one-sided spectrum also holds the power of each frequency's mirror image."""
    bins = np.arange(power.shape[-1])
    return np.where((power.shape[-1] < size) & (bins > 0) & (2 * bins != size), 2 * power, power)


def _frequency_at(spectra: Any, axis: int) -> Any:
    """Segments go last."""
    return np.moveaxis(spectra, -1, axis % (spectra.ndim - 1))


@library.inline(*named("signal.stft"))
def _stft(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = _USUAL_SEGMENT,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = False,
    return_onesided: bool = True,
    boundary: Any = "zeros",
    padded: bool = True,
    axis: int = -1,
    scaling: str = "spectrum",
) -> Any:
    if scaling not in ("spectrum", "psd") or (boundary is not None and boundary not in _PADDINGS):
        raise ValueError("unknown scaling or boundary")
    x, taper = _signal(x, axis), _taper(window, nperseg)
    width, others = len(taper), [(0, 0)] * (x.ndim - 1)
    hop, size = _hop_and_size(width, noverlap, nfft)
    _require_a_segment(x, taper)
    if boundary is not None:
        x = np.pad(x, [*others, (width // 2, width // 2)], **_PADDINGS[boundary])  # type: ignore[call-overload]
    if padded:
        x = np.pad(x, [*others, (0, (width - x.shape[-1]) % hop % width)])
    scaling = "density" if scaling == "psd" else scaling
    frequencies, times, spectra = _segments(x, fs, taper, hop, size, detrend, return_onesided, scaling)
    return frequencies, times if boundary is None else times - width / 2 / fs, _frequency_at(spectra, axis)


@library.inline(*named("signal.istft"))
def _istft(
    Zxx: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    input_onesided: bool = True,
    boundary: Any = True,
    time_axis: int = -1,
    freq_axis: int = -2,
    scaling: str = "spectrum",
) -> Any:
    if scaling not in ("spectrum", "psd"):
        raise ValueError("unknown scaling")
    if (time_axis, freq_axis) != (-1, -2):
        refuse("SciPy's `istft` is supported only with frequencies and times on the last two axes")
    spectra = np.swapaxes(np.asarray(Zxx) + 0j, -1, -2)
    size = 2 * spectra.shape[-1] - 2 if input_onesided else spectra.shape[-1]
    taper = _taper(window, size if nperseg is None else nperseg)
    width = len(taper)
    size += input_onesided and width == size + 1
    hop, size = _hop_and_size(width, noverlap, size if nfft is None else nfft)
    frames = (np.fft.irfft(spectra, size) if input_onesided else np.fft.ifft(spectra, size))[..., :width]
    taper = taper.astype(frames.real.dtype)
    frames = frames * (taper * (taper.sum() if scaling == "spectrum" else _gain(taper, fs, "density")))
    weights = _overlapped(np.broadcast_to(taper * taper, frames.shape[-2:]), hop)
    x = _overlapped(frames, hop) / np.where(weights > 1e-10, weights, 1)
    x = x[..., width // 2 : -(width // 2)] if boundary else x
    return np.arange(len(x)) / fs, x


def _overlapped(frames: Any, hop: Any) -> Any:
    """The sum of frames that each start `hop` after the one before."""
    *others, count, width = frames.shape
    total = np.zeros((*others, count + (width - 1) // hop, hop), frames.dtype)
    for start in range(0, width, hop):
        piece = frames[..., start : start + hop]
        total[..., start // hop : start // hop + count, : piece.shape[-1]] += piece
    return total.reshape((*others, total.shape[-2] * hop))[..., : width + (count - 1) * hop]


@library.inline(*named("signal.spectrogram"))
def _spectrogram(
    x: Any,
    fs: Any = 1.0,
    window: Any = ("tukey", 0.25),
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    mode: str = "psd",
) -> Any:
    x, taper = _signal(x, axis), _taper(window, nperseg)
    hop, size = _hop_and_size(len(taper), len(taper) // 8 if noverlap is None else noverlap, nfft)
    _require_a_segment(x, taper)
    frequencies, times, spectra = _segments(x, fs, taper, hop, size, detrend, return_onesided, scaling)
    if mode == "psd":
        spectra = _with_negative_frequencies(spectra.real**2 + spectra.imag**2, size)
    elif mode == "magnitude":
        spectra = abs(spectra)
    elif mode in ("angle", "phase"):
        spectra = np.angle(spectra) if mode == "angle" else np.unwrap(np.angle(spectra))
    elif mode != "complex":
        raise ValueError("unknown value for mode")
    return frequencies, times, _frequency_at(spectra, axis)


@library.inline(*named("signal.welch"))
def _welch(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> Any:
    if average != "mean":
        refuse("SciPy's `welch` is supported only with `average='mean'`")
    taper = _taper(window, nperseg)
    overlap = len(taper) // 2 if noverlap is None else noverlap
    frequencies, _, power = _spectrogram(x, fs, taper, None, overlap, nfft, detrend, return_onesided, scaling, axis)
    return frequencies, power.mean(axis=-1)


@library.inline(*named("signal.periodogram"))
def _periodogram(
    x: Any,
    fs: Any = 1.0,
    window: Any = "boxcar",
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
) -> Any:
    x = np.moveaxis(np.asarray(x), axis, -1)[..., :nfft]
    window = "boxcar" if window is None else window
    frequencies, power = _welch(x, fs, window, x.shape[-1], 0, nfft, detrend, return_onesided, scaling)
    return frequencies, np.moveaxis(power, -1, axis)


@library.inline(*named("signal.hilbert"))
def _hilbert(x: Any, N: Any = None, axis: int = -1) -> Any:
    x = np.moveaxis(np.asarray(x), axis, -1)
    size = x.shape[-1] if N is None else N
    if x.dtype.kind == "c" or size < 1:
        raise ValueError("x must be real, and N positive")
    positive = np.fft.rfft(x.astype(np.float32) if x.dtype == np.float16 else x, size)
    return np.moveaxis(np.fft.ifft(_with_negative_frequencies(positive, size), size), -1, axis)


library.allow_complex(*named(*(f"signal.{name}" for name in ("stft", "istft", "spectrogram", "welch", "periodogram"))))
