"""Loops that read the cells or entries that they write: by rounds of keys, and by stretches of trips."""

import collections

import numpy as np
import pytest
from oracle import assert_agrees
from passes.rewriting import check

import py2onnx
from py2onnx import ops as op
from py2onnx.passes.loops.flat.attempt import Attempt


@pytest.fixture
def insisting(monkeypatch):
    """Makes the run fail where an attempt gives up, so that a right result is the fast form's. Lists the attempts."""
    finish, attempts = Attempt.finish, []

    def checked(self, *values):
        done, results = finish(self, *values)
        op.check(done, AssertionError, "gave up")
        attempts.append(self)
        return done, results

    monkeypatch.setattr(Attempt, "finish", checked)
    return attempts


def arguments(count, low, high):
    random = np.random.default_rng(count)
    return random.integers(low, high, count), random.normal(size=count) * 10.0 ** random.integers(-9, 9, count)


def counts(keys, x):
    found = {}
    for key in keys:
        found[key] = found.get(key, 0) + 1
    return list(found.items())


def sums_of_some(keys, x):
    sums = collections.defaultdict(float)
    for key, value in zip(keys, x):
        if value > 0:
            sums[key] += value
    return list(sums.items())


def means(keys, x):
    sums, sizes = {}, {}
    for key, value in zip(keys, x):
        sums[key] = sums.get(key, 0.0) + value
        sizes[key] = sizes.get(key, 0) + 1
    return [sums[key] / sizes[key] for key in keys]


def vocabulary(keys, x):
    numbers = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def triples(keys, x):
    found = {}
    for a, b, value in zip(keys, keys[1:], x):
        key = a % 9, b % 7, int(value > 0)
        found[key] = found.get(key, 0) + 1
    return list(found.items())


def depths(keys, x):
    depth = np.zeros(len(x), np.int64)
    for i in range(1, len(x)):
        depth[i] = depth[(keys[i] + i * i) % i] + 1
    return depth


def divisor_sums(keys, x):
    sums = np.zeros(len(x))
    for i in range(1, len(x)):
        for j in range(i, len(x), i):
            sums[j] += x[i]
    return sums


def levels(keys, x):
    level, before = np.zeros(len(x), np.float32), []
    for key, value in zip(keys, x):
        before.append(level[key])
        level[key] = level[key] / 2 + value
    return level, before


def sieve(keys, x):
    marks, primes = np.zeros(len(x), np.int64), []
    for i in range(2, len(x)):
        if not marks[i]:
            primes.append(i)
            j = 2 * i
            while j < len(x):
                marks[j] = i
                j += i
    return marks, primes


def sieve_by_slices(keys, x):
    is_prime, found = np.ones(len(x), bool), 0
    for i in range(2, len(x)):
        if is_prime[i]:
            is_prime[i * i :: i] = False
            found += 1
    return is_prime, found


def shuffle(keys, x):
    x = x.copy()
    for i, key in enumerate(keys):
        x[i], x[key] = x[key], x[i]
    return x


def changes_only_known_keys(keys, x):
    found = {keys[0]: 0, keys[1]: 0}
    for key in keys:
        if key in found:
            found[key] += 1
    return list(found.items())


def uses_two_keys(keys, x):
    found = {}
    for key in keys:
        found[key] = found.get(key - 1, 0) + 1
    return list(found.items())


BY_KEY = [counts, sums_of_some, means, vocabulary, triples, levels]


@pytest.mark.parametrize("function", [*BY_KEY, sieve, sieve_by_slices, shuffle, depths, divisor_sums])
def test_the_fast_form_is_exact(function, insisting):
    assert_agrees(function, arguments(300, -300, 300), arguments(1000, -9, 40), settings=(True,), rtol=0, atol=0)
    assert insisting


@pytest.mark.parametrize("function", [counts, levels, shuffle, changes_only_known_keys, uses_two_keys])
def test_the_loop_takes_over(function):
    few, one_key, many = arguments(5, 0, 5), arguments(200, 3, 4), arguments(200, -9, 60)
    failing = [arguments(200, 0, 210)] if function in (levels, shuffle) else []
    assert_agrees(function, few, one_key, many, failing=failing, settings=(True,), rtol=0, atol=0)


def follows_links(links, x):
    links = links.copy()
    for i in range(len(links) - 1):
        links[(i + 1) % len(links)] = links[links[i]] % 5
    return links


def test_an_index_that_is_wrong_only_in_a_guess_does_not_fail():
    links = np.r_[0, np.full(299, 1000)]
    program = assert_agrees(follows_links, (links, links), settings=(True,))
    with pytest.raises(py2onnx.RunError, match="IndexError"):
        program(links + 1000, links)


def strides(start, limit, stride):
    seen = 0
    if stride > 0:
        while start < limit:
            seen ^= start
            start += stride
    return seen, start


def test_a_while_loop_with_a_run_time_stride_is_counted():
    far = 2**62 * 3 // 2
    cases = [(0, 10, 3), (0, 9, 3), (5, 5, 1), (0, 1, 7), (far, -far, 3), (-far, far, 2**60), (0, 9, 0)]
    assert "count_trips" in check(strides, cases)


def test_a_nest_that_fills_a_dict_becomes_one_loop():
    def f(documents):
        found = {}
        for document in documents:
            for at in range(1, len(document)):
                pair = document[at - 1], document[at]
                found[pair] = found.get(pair, 0) + at
        return list(found.items())

    inputs = [([arguments(length, 0, 9)[0] for length in lengths],) for lengths in ([3, 4], range(40), [0, 1], [1, 5])]
    assert "collapse_nest" in check(f, inputs)


@pytest.mark.parametrize("reach", [0, 1])
def test_a_sieve_whose_inner_loop_reads(reach):
    def totients(n):
        found, primes = np.arange(n), 0
        for i in range(2, n):
            if found[i] == i:
                primes += 1
                for j in range(i, n, i):
                    found[j] -= found[j - reach * i] // i
        return found, primes

    assert "flatten_nests" in check(totients, [(9,), (0,), (200,), (3000,)])
