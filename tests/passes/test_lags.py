"""Dot products at one lag after another, in a loop and in the libraries."""

import numpy as np
import pytest
import scipy.signal
from oracle import assert_agrees, floats
from passes.rewriting import check


def signals(dtype):
    found = [(floats(n, dtype=dtype), lags) for n, lags in [(9, 4), (200, 200), (333, 50), (97, 16), (60, 70), (0, 0)]]
    found.append((floats(700, dtype=dtype), 600))
    spoiled = floats(150, dtype=dtype)
    spoiled[[3, 140]] = np.inf, np.nan
    return [*found, (spoiled, 150)]


def autocorrelation(x, lags):
    return np.array([x[: len(x) - k] @ x[k:] for k in range(lags)], x.dtype)


def mean_products(x, lags):
    means = np.zeros(lags, x.dtype)
    for k in range(1, lags):
        means[k] = np.mean(x[k:] * x[:-k]) - means[k - 1] / 2
    return means


def matched_filter(x, lags):
    pattern, scores = x[: 50 if lags < 600 else 7] * 2, np.zeros(lags, x.dtype)
    for i in range(lags):
        scores[i] = np.sum(x[i : i + len(pattern)] * pattern)
    return scores


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", [autocorrelation, mean_products, matched_filter])
def test_all_lags_are_one_product(function, dtype):
    assert "take_all_lags" in check(function, signals(dtype))


def test_windows_that_both_slide_are_left_alone():
    def f(x, lags):
        return np.array([x[k:] @ x[k:] for k in range(lags)], x.dtype)

    assert "take_all_lags" not in check(f, signals(np.float64))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_infinite_tap_does_not_meet_the_padding(dtype):
    def f(x, taps):
        functions = (np.convolve, np.correlate, scipy.signal.convolve, scipy.signal.correlate)
        results = [function(x, taps, mode) for function in functions for mode in ("full", "same", "valid")]
        return results, scipy.signal.lfilter(taps, np.ones(1, x.dtype), np.stack([x, -x]))

    pairs = [(floats(n, dtype=dtype), floats(m, dtype=dtype)) for n, m in [(5, 3), (3, 6), (130, 70), (600, 4)]]
    spoiled = [(x, np.where(np.arange(len(taps)) == 0, np.inf, taps)) for x, taps in pairs]
    assert_agrees(f, *pairs, *spoiled, settings=(True,))
