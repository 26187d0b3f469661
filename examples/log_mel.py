"""The front end of a speech recogniser: a waveform of any length to log-mel frames."""

import numpy as np


def mel_filters(rate, n_fft, n_mels):
    """Triangles that are evenly spaced in pitch."""
    highest = 2595 * np.log10(1 + rate / 2 / 700)
    edges = 700 * (10 ** (np.linspace(0, highest, n_mels + 2) / 2595) - 1)
    hertz = np.fft.rfftfreq(n_fft, 1 / rate)
    filters = np.zeros((n_mels, len(hertz)), np.float32)
    for band in range(n_mels):
        low, centre, high = edges[band : band + 3]
        filters[band] = np.maximum(0, np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre)))
    return filters


class LogMel:
    def __init__(self, rate=16000, n_fft=400, hop=160, n_mels=80):
        self.n_fft, self.hop = n_fft, hop
        self.window = np.hanning(n_fft + 1)[:-1].astype(np.float32)
        self.filters = mel_filters(rate, n_fft, n_mels)

    def __call__(self, waveform):
        padded = np.pad(waveform, self.n_fft // 2, mode="reflect")
        frames = np.lib.stride_tricks.sliding_window_view(padded, self.n_fft)[:: self.hop]
        power = np.abs(np.fft.rfft(frames * self.window)) ** 2
        levels = np.log10(np.maximum(power @ self.filters.T, 1e-10))
        return np.maximum(levels, levels.max() - 8)
