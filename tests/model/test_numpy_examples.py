"""The NumPy programs in `examples/`."""

import runpy
from pathlib import Path

import numpy as np
from oracle import assert_agrees, floats, ints


def example(name, member=None):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))[member or name]


def test_beam_search():
    def inputs(words, width, beam, limit):
        return floats(words, width), floats(width, width), floats(width, words), beam, limit

    assert_agrees(
        example("beam_search"), inputs(6, 4, 2, 5), inputs(30, 8, 5, 12), inputs(3, 2, 9, 4), inputs(4, 3, 1, 0)
    )


def test_log_mel():
    assert_agrees(example("log_mel", "LogMel")(), (floats(1600),), (floats(16001),), (floats(250),), atol=1e-4)


def test_viterbi():
    cases = [(floats(steps, tags), floats(tags, tags)) for steps, tags in [(5, 3), (1, 4), (60, 9), (0, 2)]]
    assert_agrees(example("viterbi"), *cases[:3], failing=cases[3:])


def test_non_maximum_suppression():
    def inputs(count, threshold):
        corners = floats(count, 2)
        return np.hstack([corners, corners + 1.2 + floats(count, 2)]), floats(count), threshold

    assert_agrees(example("non_maximum_suppression"), inputs(7, 0.3), inputs(0, 0.5), inputs(80, 0.1), inputs(1, 0.0))


def test_edit_distance():
    assert_agrees(
        example("edit_distance"), *((ints(n, high=4), ints(m, high=4)) for n, m in [(4, 5), (0, 3), (2, 0), (17, 12)])
    )


def test_kalman_filter():
    def inputs(steps, states, sensors):
        readings = np.random.randn(steps, sensors)
        readings[2::3, 0] = np.nan
        return readings, np.random.randn(states, states) / 2, np.random.randn(sensors, states)

    assert_agrees(example("kalman_filter"), inputs(4, 3, 2), inputs(25, 5, 4), inputs(0, 2, 1), rtol=1e-8, atol=1e-10)
