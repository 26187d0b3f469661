"""Singular vectors and eigenvectors have no defined signs, so they are tested by what is defined."""

import numpy as np
import pytest

import py2onnx


def matrices(rows, columns):
    """A batch: random, of rank one, with equal singular values, zero, huge and tiny."""
    random = np.random.randn(rows, columns)
    low_rank = np.outer(np.arange(rows), np.ones(columns))
    return np.stack([random, low_rank, -np.eye(rows, columns), random * 0, random * 1e200, random * 1e-200])


def assert_close(actual, expected, scale=1.0):
    assert actual.shape == expected.shape and actual.dtype == expected.dtype
    np.testing.assert_allclose(actual / scale, expected / scale, atol=1e-12)


def assert_orthonormal(columns):
    assert_close(columns.mT @ columns, np.tile(np.eye(columns.shape[-1]), (len(columns), 1, 1)))


def scale_of(a):
    return np.maximum(abs(a).max((1, 2), keepdims=True, initial=0), 1e-300)


@pytest.mark.parametrize("full", [True, False])
def test_svd(full):
    program = py2onnx.compile_model(lambda a: np.linalg.svd(a, full_matrices=full), (matrices(5, 3),))
    for shape in [(5, 3), (3, 8), (6, 6), (1, 4), (1, 1), (40, 17), (0, 3), (2, 0)]:
        a, count = matrices(*shape), min(shape)
        (u, s, vt), expected = program(a), np.linalg.svd(a, full_matrices=full)
        assert (u.shape, vt.shape) == (expected.U.shape, expected.Vh.shape)
        assert_close(s, expected.S, scale_of(a)[:, 0])
        assert_close(u[..., :count] * s[:, None] @ vt[:, :count], a, scale_of(a))
        assert_orthonormal(u)
        assert_orthonormal(vt.mT)


@pytest.mark.parametrize("side", "LU")
def test_eigh(side):
    program = py2onnx.compile_model(lambda a: np.linalg.eigh(a, side), (matrices(3, 3),))
    for size in (3, 1, 2, 8, 25, 0):
        a = matrices(size, size)
        (w, v), expected = program(a), np.linalg.eigh(a, side)
        assert_close(w, expected.eigenvalues, scale_of(a)[:, 0] * max(size, 1))
        whole = expected.eigenvectors * expected.eigenvalues[:, None] @ expected.eigenvectors.mT
        assert_close(v * w[:, None] @ v.mT, whole, scale_of(a) * max(size, 1))
        assert_orthonormal(v)


def test_a_tall_matrix_needs_no_square_of_its_height():
    program = py2onnx.compile_model(lambda a: np.linalg.svd(a, full_matrices=False).U, (np.ones((5, 3), np.float32),))
    a = np.random.randn(100_000, 3).astype(np.float32)
    u = program(a)
    assert u.dtype == np.float32
    np.testing.assert_allclose(abs(u), abs(np.linalg.svd(a, full_matrices=False).U), atol=1e-4)
