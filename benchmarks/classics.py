"""The kernels of `nests.py` against NumPy. Each is compiled from a small example, and checked on the timed input."""

import copy
import statistics

import nests
import numpy as np
from measuring import Figure, best_times, runner
from numpy.random import rand, randint

import py2onnx


def positive(n):
    a = np.random.randn(n, n)
    return a @ a.T / n + np.eye(n)


KERNELS = [  # the kernel, its arguments for a size, and the timed size
    (nests.gemm_by_rows, lambda n: (1.5, 1.2, rand(n, n + 1), rand(n, n + 2), rand(n + 2, n + 1)), 100),
    (nests.product_by_elements, lambda n: (rand(n, n + 1), rand(n + 1, n + 2)), 35),
    (nests.rank_k_update, lambda n: (1.5, 1.2, rand(n, n), rand(n, n + 2)), 70),
    (nests.rank_2k_update, lambda n: (1.5, 1.2, rand(n, n), rand(n, n + 2), rand(n, n + 2)), 60),
    (nests.triangular_product, lambda n: (1.5, rand(n, n), rand(n, n + 2)), 80),
    (nests.symmetric_product, lambda n: (1.5, 1.2, rand(n, n + 2), rand(n, n), rand(n, n + 2)), 50),
    (nests.normal_equations, lambda n: (rand(n + 2, n), rand(n)), 1000),
    (nests.correlation, lambda n: (rand(n + 2, n),), 400),
    (nests.lu_by_rows, lambda n: (positive(n),), 100),
    (nests.cholesky, lambda n: (positive(n),), 100),
    (nests.gram_schmidt, lambda n: (rand(2 * n, n),), 70),
    (nests.durbin, lambda n: (0.5 / np.arange(1, n + 1),), 1000),
    (nests.back_substitution, lambda n: (positive(n), rand(n)), 1000),
    (nests.tridiagonal, lambda n: (rand(n), rand(n) + 3, rand(n), rand(n)), 3000),
    (nests.jacobi_1d, lambda n: (n // 6, rand(n), rand(n)), 3000),
    (nests.jacobi_2d, lambda n: (n // 5, rand(n, n), rand(n, n)), 150),
    (nests.laplace_by_elements, lambda n: (n // 6, rand(n, n + 1)), 50),
    (nests.heat_3d, lambda n: (n // 2, rand(n, n, n)), 40),
    (nests.seidel, lambda n: (n // 6, rand(n, n)), 50),
    (nests.fdtd, lambda n: (rand(n, n + 1), rand(n, n + 1), rand(n, n + 1), rand(n // 5)), 200),
    (nests.alternating_directions, lambda n: (1 + n // 50, rand(n, n)), 100),
    (nests.floyd_warshall, lambda n: (rand(n, n),), 200),
    (nests.floyd_warshall_by_elements, lambda n: (rand(n, n),), 35),
    (nests.nussinov, lambda n: (randint(0, 4, n),), 60),
    (nests.common_subsequence, lambda n: (randint(0, 4, n), randint(0, 4, n + 1)), 150),
    (nests.knapsack, lambda n: (randint(1, n, n), rand(n), 8 * n), 60),
    (nests.n_body, lambda n: (n // 6, rand(n, 3), rand(n, 3), rand(n)), 80),
    (nests.mandelbrot, lambda n: (np.linspace(-2, 0.5, n), np.linspace(-1.2, 1.2, n + 1), n // 5), 150),
    (nests.convolution, lambda n: (rand(n, n + 1), rand(3, 4)), 70),
    (nests.conjugate_gradients, lambda n: (positive(n), rand(n), 1 + n // 20), 500),
    (nests.lu_by_outer_products, lambda n: (positive(n),), 200),
    (nests.substitution_by_columns, lambda n: (positive(n), rand(n)), 1000),
    (nests.gauss_jordan, lambda n: (positive(n),), 120),
    (nests.binomial_tree, lambda n: (rand(n),), 500),
    (nests.local_alignment, lambda n: (randint(0, 4, n), randint(0, 4, n + 1)), 120),
    (nests.increasing_subsequence, lambda n: (rand(n),), 300),
    (nests.matrix_chain, lambda n: (randint(1, 30, n),), 40),
    (nests.ways_to_pay, lambda n: (np.array([1, 5, 10, 25, 50]), n), 3000),
    (nests.edit_distance_by_rows, lambda n: (randint(0, 4, n), randint(0, 4, n + 1)), 100),
    (nests.dijkstra, lambda n: (rand(n, n),), 100),
    (nests.tridiagonal_rows, lambda n: (rand(n, n + 1),), 60),
    (nests.elimination_with_pivots, lambda n: (rand(n, n),), 40),
    (nests.warping_in_lists, lambda n: (rand(n), rand(n + 1)), 100),
    (nests.waiting_times, lambda n: (rand(n), rand(n)), 5000),
    (nests.autocorrelation, lambda n: (rand(n),), 3000),
]


def measure(kernel, arguments, size, threads):
    def in_python():
        return kernel(*(copy.copy(x) if is_written else x for x, is_written in zip(args, written)))

    program, args = py2onnx.compile_model(kernel, arguments(6)), arguments(size)
    run, after = runner(program, args, threads), copy.deepcopy(args)
    expected = kernel(*after)
    written = [not np.array_equal(old, new) for old, new in zip(args, after)]  # the graph copies these too
    for ours, theirs in zip(run(), expected if isinstance(expected, tuple) else [expected]):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9, err_msg=kernel.__name__)
    ours, numpy = best_times(run, in_python, seconds=0.2, rounds=2)
    return Figure(f"`{kernel.__name__}`, size {size:,}", numpy / ours, ours, at_least=0.25, is_detail=True)


def figures(threads):
    measured = [measure(*row, threads) for row in KERNELS]
    yield from measured
    mean = statistics.geometric_mean(figure.ratio for figure in measured)
    yield Figure(f"{len(measured)} loop nests, geometric mean", mean, at_least=1)
