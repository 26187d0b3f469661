"""Symbolic sizes against the integers that they stand for."""

import itertools
import operator
import random

import pytest

from py2onnx.ir import Symbol, dims
from py2onnx.ops import bounds

FUNCTIONS = [(f, f) for f in (operator.add, operator.sub, operator.mul)] + [(dims.minimum, min), (dims.maximum, max)]
N, M, K = symbols = Symbol("n"), Symbol("m"), Symbol("k", nonnegative=False)
POINTS = list(itertools.product([0, 1, 2, 5, 12], [0, 1, 7], [-4, 0, 3]))


def random_size(rng, depth):
    """A size, and its true value at each of `POINTS`."""
    if depth == 0:
        index, number = rng.randrange(5), rng.randint(-3, 4)
        if index < 3:
            return dims.of(symbols[index]), [point[index] for point in POINTS]
        return number, [number] * len(POINTS)
    size, values = random_size(rng, depth - 1)
    if rng.random() < 0.3:
        divisor = rng.choice([2, 3, 4, -2])
        return dims.floordiv(size, divisor), [value // divisor for value in values]
    (symbolic, plain), (other, others) = rng.choice(FUNCTIONS), random_size(rng, rng.randrange(depth))
    return symbolic(size, other), list(map(plain, values, others))


@pytest.mark.parametrize("seed", range(4))
def test_arithmetic_and_proofs_hold_at_every_point(seed):
    rng, proofs = random.Random(seed), 0
    for _ in range(150):
        (size, values), (fact, facts) = random_size(rng, 3), random_size(rng, 2)
        assert [dims.substitute(size, dict(zip(symbols, point)).get) for point in POINTS] == values
        if not isinstance(fact, int) and bounds.is_nonnegative(size, [fact]):
            proofs += 1
            assert all(value >= 0 for value, given in zip(values, facts) if given >= 0), (size, fact)
    assert proofs > 10


def test_equal_sizes_compare_equal():
    n, m = dims.of(N), dims.of(M)
    assert n * 2 // 2 == n and (n * m) // m == n and (n + 1) * (n - 1) == n * n - 1
    assert ((n + 1) // 2 + 1) // 2 == (n + 3) // 4
    assert dims.broadcast(n, 1, n) == n and dims.broadcast(dims.broadcast(n, m), n) == dims.broadcast(m, n)


def test_proofs():
    n, m, k = map(dims.of, symbols)
    assert bounds.is_nonnegative(n - n // 2) and bounds.is_nonnegative(n - dims.minimum(n, m))
    assert bounds.is_nonnegative(k - k // 3 * 3) and bounds.is_nonnegative(2 - (k - k // 3 * 3))
    assert bounds.is_nonnegative(n - m, [n - 1 - m]) and not bounds.is_nonnegative(n - m - 2, [n - 1 - m])
