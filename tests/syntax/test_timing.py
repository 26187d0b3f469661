"""Where it matters when code runs: cached functions, iterators that could read ahead, and abandoned generators."""

import functools
import heapq
import itertools

import numpy as np
import pytest
from oracle import assert_agrees, assert_refused, floats, ints

import py2onnx

VECTORS = [(np.array(items, np.int64),) for items in ([1, 1, 2, 5, 5], [3], [], [4, 2, 2])]


def test_a_pure_cached_function_runs_anywhere():
    class Model:
        scale, last = 3, 0

        @functools.cache  # noqa: B019
        def table(self, n):
            return np.arange(n) * self.scale

        def __call__(self, x):
            total = 0
            for v in x:
                total = total + (self.table(2).sum() if v > 1 else self.table(int(v)).sum())
                self.last = total
            return total

    assert_agrees(Model(), *VECTORS)


def test_a_cached_function_that_is_not_pure_is_refused():
    def counts(x):
        calls = []
        square = functools.cache(lambda v: calls.append(v) or v * v)
        return [square(v) for v in x], len(calls)  # here

    def stale(x):
        scale = 1
        scaled = functools.cache(lambda v: v * scale)
        first = scaled(x[0])
        scale = 2
        return first + scaled(x[1])  # here

    def shares(x):
        zeros = functools.cache(lambda n: np.zeros(n))
        zeros(len(x))[0] = 1  # here
        return zeros(len(x))

    for program in (counts, stale, shares):
        assert_refused(program, VECTORS[0], "lru_cache")


def test_cache_clear():
    def f(x):
        scale = 1
        scaled = functools.cache(lambda n: x * n * scale)
        first = scaled(2)
        scale = 5
        second = scaled(2)
        scaled.cache_clear()
        return first, second, scaled(2)

    assert_agrees(f, (floats(3),), (floats(1),))


READERS = {
    "cycle": lambda source: itertools.islice(itertools.cycle(source), 7),
    "tee": lambda source: (a + b for a, b in zip(*itertools.tee(source))),
    "groups": lambda source: (key * sum(group) for key, group in itertools.groupby(source)),
    "keys": lambda source: (key for key, _ in itertools.groupby(source, lambda v: v // 2)),
    "merge": lambda source: heapq.merge(source, np.arange(1, 4)),
}


@pytest.mark.parametrize("name", READERS)
def test_a_source_is_read_no_earlier_than_in_python(name):
    reader = READERS[name]

    def logged(x):
        log = []

        def source():
            for v in x:
                log.append(v)
                yield v

        for v in reader(source()):
            log.append(-v)
        return log

    def written(x):
        x, seen = x.copy(), []
        for v in reader(x):
            x[-1:] += 1
            seen.append(v)
        return seen

    assert_agrees(logged, *VECTORS, settings=(True,))
    assert_agrees(written, *VECTORS, settings=(True,))


def test_a_dict_is_stepped_through_by_a_run_time_loop():
    def f(x):
        factors = itertools.cycle({1: 2, 3: 4}.values())
        return [v * next(factors) for v in x]

    assert_agrees(f, *VECTORS)


def test_a_generator_must_not_be_abandoned_before_its_clean_up():
    def numbers(log, n):
        try:
            yield from range(n)
        finally:
            log.append(n)

    def abandons(x):
        log = []
        return next(numbers(log, 3)) + x, log  # here

    def closes(x, n):
        log = []
        source = numbers(log, n)
        first = next(source, 0)
        if x.sum() > 0:
            source.close()
        return first, len(log)

    assert_refused(abandons, (floats(2),), "abandoned")
    program = assert_agrees(closes, (ints(2, low=1), 3), (-ints(2, low=1), 0))
    with pytest.raises(py2onnx.RunError, match="abandoned"):
        program(-ints(2, low=1), 3)
