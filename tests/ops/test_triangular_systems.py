"""Large matrices: the general solver substitutes where one turns out to be triangular, and QR goes by blocks."""

import numpy as np
from gradients.differences import assert_derivatives
from oracle import assert_agrees, floats

from py2onnx.kernels import decompositions, elimination

FULL = floats(100, 100, dtype=np.float64) / 9 + np.eye(100)


def test_triangular_and_nearly_triangular_matrices():
    b, almost, singular = floats(100, 2, dtype=np.float64), np.tril(FULL), np.triu(FULL)
    almost[3, 4], singular[5, 5] = 0.5, 0
    inputs = [(a, b[: len(a)]) for a in (np.tril(FULL[:4, :4]), np.tril(FULL), np.triu(FULL), almost)]
    assert_agrees(lambda a, b: np.linalg.solve(a, b), *inputs, failing=[(singular, b)])


def test_the_zeros_of_a_triangular_matrix_have_a_gradient():
    b = floats(100, 1, dtype=np.float64)
    assert_derivatives(lambda a, b: [elimination.solve(a, b)[0]], (FULL[:3, :3], b[:3]), (np.tril(FULL), b))


def test_a_large_qr_goes_by_blocks_and_keeps_lapack_s_signs():
    def f(a):
        return np.linalg.qr(a), np.linalg.qr(a, "complete"), np.linalg.qr(np.stack([a, a[::-1]]), "r")

    sparse = floats(128, 128, dtype=np.float64)
    sparse[:, 40], sparse[6:, 5], sparse[1:, 0] = 0, 0, 0
    shapes = [(4, 3), (97, 97), (150, 101), (100, 131)]
    assert_agrees(f, *[(floats(*shape, dtype=np.float64),) for shape in shapes], (sparse,), settings=(True,))
    assert_derivatives(lambda a: decompositions.qr(a), (FULL[:3, :3],), (FULL,))
