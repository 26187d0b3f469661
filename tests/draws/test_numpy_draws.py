"""`np.random`: each distribution against NumPy's own draws."""

import numpy as np
import pytest
from draws.frequencies import assert_same_distribution
from oracle import assert_agrees, assert_refused, floats

N = 20_000
PARAMETERS = {
    "uniform": [(-1.0, 3.0)],
    "normal": [(1.0, 2.0), (0.0, 0.0)],
    "lognormal": [(0.5, 0.3)],
    "exponential": [(2.0,)],
    "gumbel": [(1.0, 2.0)],
    "laplace": [(1.0, 2.0)],
    "logistic": [(1.0, 2.0)],
    "rayleigh": [(2.0,)],
    "weibull": [(1.5,), (0.0,)],
    "pareto": [(3.0,)],
    "power": [(3.0,)],
    "triangular": [(-1.0, 0.0, 3.0), (0.0, 0.0, 1.0)],
    "wald": [(2.0, 3.0)],
    "gamma": [(2.5, 2.0), (0.05, 1.0), (0.0, 1.0), (1e6, 1.0)],
    "standard_gamma": [(0.7,)],
    "beta": [(2.0, 5.0), (0.3, 0.4)],
    "chisquare": [(3.0,)],
    "noncentral_chisquare": [(3.0, 2.0)],
    "f": [(3.0, 7.0)],
    "noncentral_f": [(3.0, 7.0, 2.0)],
    "standard_t": [(2.5,)],
    "vonmises": [(3.0, 2.0), (0.0, 0.0), (0.0, 1e8)],
    "binomial": [(10, 0.3), (1, 0.5), (0, 0.5), (7, 1.0), (7, 0.0), (10**6, 0.01)],
    "poisson": [(3.0,), (0.0,), (0.1,), (500.0,)],
    "geometric": [(0.2,), (1.0,)],
    "negative_binomial": [(3.0, 0.4)],
    "random": [()],
    "standard_normal": [()],
    "standard_cauchy": [()],
    "standard_exponential": [()],
    "integers": [(-3, 4), (5, 6), (0, 2**40), (-(2**62), 2**62), (2**32 - 2, 2**32 + 2)],
    "dirichlet": [(np.array([0.5, 2.0, 3.0]),), (np.ones(2),)],
    "multinomial": [(5, np.array([0.2, 0.0, 0.8])), (5000, np.array([0.1, 0.2, 0.0, 0.3])), (0, np.ones(1))],
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_distribution(name):
    method = getattr(np.random.default_rng(0), name)

    def draw(n, parameters):
        return method(*parameters, size=n)

    assert_same_distribution(draw, *((N, each) for each in PARAMETERS[name]), pooled=True)


def test_global_functions_with_array_parameters():
    def draw(loc, n):
        wide = np.random.normal(loc, loc + 1, (n, len(loc)))
        return wide, np.random.rand(n, 2), np.random.randn(n), np.random.randint(3, size=n, dtype=np.int8)

    assert_same_distribution(draw, (np.arange(3.0), N), (np.ones(1), N), pooled=True, failing=[(-2 * np.ones(2), 1)])


def test_single_draws_are_python_numbers():
    def draw(x):
        generator = np.random.default_rng()
        scaled = x * np.random.rand() + np.random.randint(1, 4) + generator.normal()
        return scaled, x * generator.integers(5), generator.random(2, np.float32), np.random.binomial(3, abs(x))

    program = assert_same_distribution(draw, (floats(2),), calls=200)
    assert program(floats(3))[0].dtype == np.float32


def test_choice():
    def draw(items, p, k):
        one = np.random.choice(len(p), p=p), np.random.choice(items), np.random.choice([3, 5, 9])
        weighted = np.random.choice(items, k, replace=False, p=p), np.random.choice(items, (k, 2), p=p)
        return one, weighted, np.random.choice(len(p), k, replace=False), np.random.choice(1000, k, replace=False)

    inputs = [(np.arange(4.0), np.array([0.1, 0.0, 0.6, 0.3]), 2), (np.ones(1), np.ones(1), 1)]
    failing = [(np.ones(2), np.array([0.5, 0.6]), 1), (np.ones(2), np.array([1.0, 0]), 2), (np.ones(3), np.ones(1), 1)]
    assert_same_distribution(draw, *inputs, failing=failing)


def test_choice_among_strings_and_functions():
    def draw(x):
        y = np.random.choice([np.abs, np.negative])(x)
        return y + 1 if np.random.choice(["up", "down"], p=[0.2, 0.8]) == "up" else y

    assert_same_distribution(draw, (floats(2),))


def test_reordering():
    generator = np.random.default_rng(0)

    def draw(x):
        rows, numbers = x.copy(), list(range(len(x)))
        np.random.shuffle(rows)
        generator.shuffle(numbers)
        others = np.random.permutation(len(x)), generator.permutation(x, axis=1), generator.permuted(x, axis=0)
        return rows, np.array(numbers), others

    assert_same_distribution(draw, (floats(3, 2),), (floats(5, 1),))


def test_multivariate_normal():
    def draw(mean, n):
        return np.random.multivariate_normal(mean, [[2.0, -1.0], [-1.0, 1.0]], n)

    assert_same_distribution(draw, (np.array([1.0, -1.0]), N), pooled=True)


def test_seeded_draws_are_computed():
    def noisy(x):
        np.random.seed(3)
        generator, old = np.random.default_rng(5), np.random.RandomState([1, 2])
        for _ in range(20):
            x = x + generator.normal(size=3) * np.random.rand() + old.zipf(2.0)
        order = [0, 1, 2]
        np.random.shuffle(order)
        generator.shuffle(x, axis=1)
        bits = np.random.Generator(np.random.Philox(1))
        return x[:, order], old.choice(x[0], 2, p=[0.2, 0.3, 0.5]), bits.random(), bits.random()

    assert_agrees(noisy, (floats(2, 3),), (floats(2, 3),), static_shapes=True)


def test_a_seeded_draw_in_a_branch_moves_the_generator_on():
    def noisy(x):
        generator = np.random.default_rng(5)
        if x.sum() > 0:
            x = x * generator.random()
        return x + generator.random()

    assert_agrees(noisy, (np.ones(2),), (-np.ones(3),))


def sized(x, n):
    return np.random.default_rng(0).normal(size=x.shape)  # here


def counted(x, n):
    np.random.seed(0)
    for _ in range(n):
        x = x + np.random.rand()  # here
    return x


def seeded_by_an_input(x, n):
    return x + np.random.RandomState(n).rand()  # here


@pytest.mark.parametrize("program", [sized, counted, seeded_by_an_input])
def test_other_seeded_draws_are_refused(program):
    assert_refused(program, (floats(3), 2), "seeded at test_numpy_draws.py")
