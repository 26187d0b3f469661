"""The `random` module, and the independence of all draws."""

import copy
import random

import chainer.functions as F
import numpy as np
import pytest
from draws.frequencies import assert_same_distribution, distance, session_of
from oracle import assert_agrees, assert_refused, floats

import py2onnx


def test_numbers():
    def draw(a, n):
        whole = random.randint(1, n), random.randrange(n), random.randrange(10, 0, -n), random.getrandbits(40)
        plain = random.random(), random.uniform(a, 3), random.gauss(a, 2), random.normalvariate(a, 2)
        shaped = random.expovariate(a), random.triangular(0, 3, a), random.betavariate(a, 2), random.gammavariate(a, 2)
        tailed = random.lognormvariate(0, a), random.paretovariate(a), random.weibullvariate(a, 2)
        return whole, plain, shaped, tailed, random.vonmisesvariate(a, 2), random.Random().random()

    assert_same_distribution(draw, (0.5, 3), (2.0, 7), failing=[(1.0, 0)])


def test_items():
    def draw(x, k):
        numbers, rows = list(range(len(x))), [x, x * 2, x * 3]
        random.shuffle(numbers)
        random.shuffle(rows)
        picked = random.choices(numbers, k=k), random.choices(range(len(x)), weights=x.tolist(), k=2)
        sampled = random.sample(numbers, k), random.sample(range(10**12), 2), random.sample([1, 2], 2, counts=[1, 3])
        sign = 1 if random.choice(["up", "down"]) == "up" else -1
        return np.array(numbers), rows[0], random.choice(x), [np.array(each) for each in (*picked, *sampled)], sign

    assert_same_distribution(draw, (np.arange(1.0, 4), 2), (np.arange(5.0), 5), failing=[(np.ones(2), 3)])


def test_seeded_draws_are_computed():
    def noisy(x):
        random.seed(1)
        own, rows = random.Random("word"), [x, x * 2, x * 3]
        random.shuffle(rows)
        return rows, own.gauss(0, 1), own.gauss(x[0], 2), own.sample(rows, 2), random.randint(0, 99), own.choice(rows)

    assert_agrees(noisy, (floats(2),), (floats(3),))


def test_scheduled_sampling_that_is_switched_off():
    def step(x, probability=0.0):
        return -x if random.random() < probability else x * 2

    assert_agrees(step, (floats(2),), (floats(3),))


def test_equal_draws_in_loops_and_branches_are_independent():
    def draw(n):
        first = [random.random() for _ in range(n)]
        second = [random.random() for _ in range(n)]
        filled, noise = np.zeros(n), np.zeros((n, 2))
        for i in range(n):
            filled[i] = np.random.rand() if i % 2 else np.random.rand()
            noise[i] = np.random.rand(2) + np.random.rand(2)
        return np.array(first), np.array(second), filled, np.random.rand(n), np.random.rand(n), noise[:, 0] % 1

    program = py2onnx.compile_model(draw, [3])
    columns = session_of(program).run(None, program.feeds(20_000))[:6]
    ideal = np.linspace(0, 1, 20_000)
    for place, column in enumerate(columns):
        for other in (0, *columns[:place], np.roll(column, 1)):
            assert distance((column - other) % 1, ideal) < 2.7
            assert distance((column * 2**30 - other * 2**30) % 1, ideal) < 2.7  # the low digits too


def test_the_first_draws_of_a_session_are_independent():
    program = py2onnx.compile_model(lambda: np.array([random.random(), random.random()]), [])
    first = np.array([session_of(program, seed).run(None, {})[0] for seed in range(1, 101)])
    assert distance((first[:, 0] - first[:, 1]) % 1, np.linspace(0, 1, 1000)) < 2.7
    assert distance(first[:, 0], np.linspace(0, 1, 1000)) < 2.7


def test_draws_have_the_resolution_of_float64():
    uniform, normal = py2onnx.compile_model(lambda n: (np.random.rand(n), np.random.randn(n)), [3])(100_000)
    for drawn in uniform, normal:
        assert len(np.unique(drawn)) == len(drawn) and np.mean(drawn * 2**45 % 1 > 0) > 0.95


def test_each_loaded_program_draws_other_numbers(tmp_path):
    py2onnx.compile_model(lambda: random.random(), []).save(tmp_path / "draw.onnx")
    assert len({float(py2onnx.load(tmp_path / "draw.onnx")()) for _ in range(3)}) == 3


def dropped(x):
    np.random.seed(0)
    return F.dropout(x)  # here


def secret(x):
    return x + SYSTEM.randrange(5)  # here


def copied(x):
    return copy.deepcopy(np.random.default_rng(0)).random()  # here


def copied_from_outside(x):
    return copy.copy(OUTSIDE).random()  # here


OUTSIDE = np.random.default_rng(0)
SYSTEM = random.SystemRandom()


@pytest.mark.parametrize(
    ("program", "cause"), [(dropped, "seeded"), (secret, "secrets"), (copied, "a copy"), (copied_from_outside, "copy")]
)
def test_refusals(program, cause):
    assert_refused(program, (floats(3),), cause, train=True)
