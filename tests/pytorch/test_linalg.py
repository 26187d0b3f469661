"""`torch.linalg` and `torch.special`, at other sizes than the example's, and their gradients."""

import numpy as np
import pytest
import torch
from pytorch.table import Row, floats, ids, number, positive
from torch import linalg, special

import py2onnx

A, B, X, P = floats("k", "n", "n"), floats("k", "n", "m"), floats("n", "m"), positive("n", "m")
SPD = A.then(lambda a: a @ a.mT + np.eye(a.shape[-1], dtype=a.dtype))


def each(names, *args, of=special):
    return [getattr(of, name)(*args) for name in names.split()]


def rebuilt(a):
    (u, s, vt), (w, v) = linalg.svd(a, full_matrices=False), linalg.eigh(a @ a.mT)
    return u[..., :1] @ vt[..., :1, :], s, w, v[..., -1:] @ v[..., -1:].mT


ROWS = [
    Row(lambda a, b: (linalg.solve(a, b), a.inverse(), a.det(), *a.slogdet(), a.logdet()), SPD, B),
    Row(lambda a, b: (b.cholesky_solve(linalg.cholesky(a)), linalg.solve_triangular(a, b, upper=True)), SPD, B),
    Row(lambda b: (*linalg.qr(b), *linalg.lu(b), linalg.pinv(b)), B).but(tolerance=2e-3),
    Row(rebuilt, B).but(tolerance=2e-3),
    Row(lambda a: (a.matrix_exp(), a.matrix_power(3)), A),
    Row(lambda x: (x.norm(), x.norm(3, 1), linalg.norm(x, "nuc"), linalg.matrix_norm(x, 1), x.renorm(2, 0, 1)), X),
    Row(lambda x: each("erfc erfinv expm1 log1p sinc i0 i1e ndtr log_ndtr exp2", x), X),
    Row(lambda p: (*each("gammaln digamma entr", p), p.polygamma(1), p.xlogy(p + 1), (p / 4).logit()), P),
]
WITHOUT_GRADIENTS = [
    Row(torch.matrix_power, SPD, number("k - 3")),
    Row(torch.cross, floats("n", 3), floats("n", 3)),
    Row(lambda a: (linalg.cholesky_ex(a).info, linalg.matrix_rank(a)), A),
    Row(lambda x, n: each("legendre_polynomial_p chebyshev_polynomial_t", x, n), X, ids("m", high=6)),
    Row(lambda a, x: each("gammainc gammaincc", a, x), P, P),
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("row", ROWS + WITHOUT_GRADIENTS)
def test_row(row):
    row.check()


@pytest.mark.parametrize("row", ROWS)
def test_gradient(row):
    class Loss(torch.nn.Module):
        def __init__(self):
            super().__init__()
            given = [each.make(row.sizes[0], np.float64) for each in row.given.values()]
            self.operands = torch.nn.ParameterList(map(torch.from_numpy, given))

        def forward(self, scale):
            return sum((part * scale).sin().sum() for part in row.function(*self.operands))

    model, scale = Loss(), torch.tensor(0.3, dtype=torch.float64)
    _, gradients = py2onnx.compile_gradient(model, (scale,))(scale)
    model(scale).backward()
    for name, parameter in model.named_parameters():
        np.testing.assert_allclose(gradients[name], parameter.grad, rtol=1e-6, atol=1e-8)
