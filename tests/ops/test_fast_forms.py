"""Kernels that take another way for large or regular inputs agree with Python on both ways."""

import numpy as np
import pytest
import scipy.linalg
from oracle import assert_agrees

import py2onnx

R = np.random.default_rng(0).standard_normal


def positive(n, *batch):
    a = R((*batch, n, n))
    return a @ a.mT / max(n, 1) + np.eye(n)


def spoiled(a, place, value):
    a = a.copy()
    a[place] = value
    return a


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_products_with_a_vector(dtype):
    def products(a, x, y):
        total = x @ y
        for i in range(len(a)):
            total = total / 2 + a[i, :i] @ x[:i] + a[i] @ y
        return a @ x, a.T @ (a @ y), np.stack([a, a]) @ x, total, np.signbit((-abs(x) * 0) @ abs(x))

    def case(m, n, k=None):
        return R((m, n)).astype(dtype), R(n).astype(dtype), R(n if k is None else k).astype(dtype)

    a, x, y = case(5, 5)
    odd = (spoiled(a, (1, 2), np.inf), spoiled(x, 2, 0), spoiled(y, 4, np.nan))
    inputs = case(3, 4), case(40, 300), case(0, 3), case(3, 0), case(1, 1), odd
    assert_agrees(products, *inputs, failing=[case(3, 4, 1), case(3, 1, 4)], atol=1e-3)


def test_a_dot_product_does_not_broadcast():
    def dots(x, y, n):
        total = 0.0
        for i in range(n):
            total = total / 2 + (x + total) @ y
        return total

    wrong = [(R(4), R(1)), (R(1), R(4)), (R(0), R(1))]
    assert_agrees(lambda x, y: x @ y, (R(4), R(4)), (R(1), R(1)), failing=wrong)
    assert_agrees(lambda x, y: (x + y, x @ y), (R(4), R(4)), failing=wrong)
    assert_agrees(dots, (R(4), R(4), 2), (R(4), R(1), 0), failing=[(*pair, 2) for pair in wrong])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_histograms_at_their_edges(dtype):
    def counts(x, bins, edges):
        return np.histogram(x, bins, (-0.25, 1.5))[0], np.histogram(x, edges)[0]

    def case(bins, edges=None):
        even = np.linspace(-0.25, 1.5, bins + 1, dtype=dtype)
        edges = even if edges is None else np.array(edges, dtype)
        near = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
        return np.concatenate([*near, np.array([np.nan, np.inf, -np.inf, 3e38, -3e38], dtype)]), bins, edges

    others = [0, 0.01, 0.02, 1], [0, 1, 1], [0, 0.9, 2.2, 3], [-np.inf, 0, np.inf], [-3e38, 0, 3e38], [1, 1]
    empty = (np.zeros(0, dtype), *case(3)[1:])
    assert_agrees(counts, case(7), case(1), case(448), empty, *(case(7, edges) for edges in others))


def test_the_weights_of_a_histogram():
    def sums(x, w):
        return np.histogram(x, 4, weights=w)[0]

    inputs = [(R(shape), R(shape)) for shape in [(2, 3), (9, 5), (0, 2)]]
    assert_agrees(sums, *inputs, failing=[(R((2, 3)), R((3, 2))), (R((2, 3)), R((3, 3)))])


def test_a_histogram_needs_room_for_its_bins():
    narrow = np.array([1, 1 + 1e-15])
    assert_agrees(lambda x: np.histogram(x, 50, weights=x), (R(9),), (R(500),), (np.ones(3),), failing=[(narrow,)])


@pytest.mark.parametrize("batch", [(), (2,)])
def test_elimination_by_blocks(batch):
    def solved(a, b):
        return np.linalg.solve(a, b), *np.linalg.slogdet(a)

    def case(n, k):
        return R((*batch, n, n)), R((*batch, n, k))

    a, b = case(100, 2)
    inputs = case(5, 2), case(0, 2), case(97, 1), case(120, 130), case(101, 0), (a, spoiled(b, (..., 50, 1), np.nan))
    singular = spoiled(a, (..., 30), 0)
    assert_agrees(solved, *inputs, failing=[(singular, b)], rtol=1e-8, atol=1e-9)
    assert_agrees(lambda a: np.linalg.det(a), (a,), (singular,), settings=(True,))


@pytest.mark.parametrize("batch", [(), (2,)])
def test_cholesky_by_blocks(batch):
    a = positive(100, *batch)
    inputs = [positive(n, *batch) for n in (5, 0, 97, 120)] + [spoiled(a, (..., 3, 60), np.nan)]
    failing = [(spoiled(a, (..., 99, 99), -1),), (spoiled(a, (..., 30, 30), 0),)]
    assert_agrees(lambda a: np.linalg.cholesky(a), *zip(inputs), failing=failing, rtol=1e-10, atol=1e-12)


def test_substitution_by_blocks():
    def solved(a, b):
        return [scipy.linalg.solve_triangular(a, b, lower=lower, check_finite=False) for lower in (True, False)]

    inputs = [(positive(n), R((n, k))) for n, k in [(5, 2), (1, 1), (97, 1), (120, 30)]]
    a, b = inputs[-1]
    assert_agrees(solved, *inputs, (a, spoiled(b, (50, 1), np.nan)), rtol=1e-10, atol=1e-12)


def test_gradients_by_blocks():
    torch = pytest.importorskip("torch")

    class Whitening(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.w = torch.nn.Parameter(torch.tensor(R(120) / 10))

        def forward(self, a, b):
            w = self.w[: len(a)]
            a = a + w[:, None] * w
            x = torch.linalg.solve_triangular(torch.linalg.cholesky(a), b, upper=False)
            return torch.linalg.solve(a, x).sin().sum() + torch.linalg.slogdet(a)[1]

    model = Whitening()
    cases = [(torch.tensor(positive(n)), torch.tensor(R((n, 2)))) for n in (5, 100)]
    program = py2onnx.compile_gradient(model, cases[0])
    for case in cases:
        [actual] = program(*case)[1].values()
        np.testing.assert_allclose(actual, torch.autograd.grad(model(*case), model.w)[0], atol=1e-9)
