"""The general solver substitutes where a large matrix turns out to be triangular."""

import numpy as np
from gradients.differences import assert_derivatives
from oracle import assert_agrees, floats

from py2onnx.kernels import elimination

FULL = floats(100, 100, dtype=np.float64) / 9 + np.eye(100)


def test_triangular_and_nearly_triangular_matrices():
    b, almost, singular = floats(100, 2, dtype=np.float64), np.tril(FULL), np.triu(FULL)
    almost[3, 4], singular[5, 5] = 0.5, 0
    inputs = [(a, b[: len(a)]) for a in (np.tril(FULL[:4, :4]), np.tril(FULL), np.triu(FULL), almost)]
    assert_agrees(lambda a, b: np.linalg.solve(a, b), *inputs, failing=[(singular, b)])


def test_the_zeros_of_a_triangular_matrix_have_a_gradient():
    b = floats(100, 1, dtype=np.float64)
    assert_derivatives(lambda a, b: [elimination.solve(a, b)[0]], (FULL[:3, :3], b[:3]), (np.tril(FULL), b))
