"""A Python number and a NumPy scalar of one dtype share their value in the graph, and still behave as themselves."""

import numpy as np
import pytest
from oracle import assert_agrees, floats, operators

SIGNALS = [(floats(n, dtype=np.float64),) for n in (3, 0, 1, 40)]


def test_a_total_that_starts_as_a_python_float_needs_no_first_trip_of_its_own():
    def f(x):
        total = 0.0
        for value in x:
            total = np.tanh(total + value)
        return float(total)

    assert operators(assert_agrees(f, *SIGNALS, settings=(False, True)))["Tanh"] == 1


def test_only_the_python_float_leaves_float32_as_it_is():
    def f(x):
        total, sizes = 0.5, []
        for value in x:
            sizes.append((total * np.ones(1, np.float32)).itemsize)
            total += value
        return sizes, isinstance(total, np.generic)

    assert_agrees(f, *SIGNALS)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_only_the_python_numbers_raise_on_a_zero_divisor():
    def f(x, start):
        totals, ratios = [start] * 2, []
        for index, value in enumerate(x):
            ratios.append(1.0 / totals[index % 2])
            totals[index % 2] = value * 0
        return np.array(ratios, float)

    assert_agrees(f, *[(*x, 2.0) for x in SIGNALS], (*SIGNALS[1], 0.0), failing=[(*SIGNALS[0], 0.0)])
