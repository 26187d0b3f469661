"""Built-in functions and iterators."""

import abc
import collections.abc
import itertools
import math
import numbers

import numpy as np
from oracle import assert_agrees, floats, ints, operators


def arrays(*lengths):
    return [floats(length) for length in lengths]


def test_sum_keeps_pythons_type():
    def f(x, ks):
        total = sum(x)
        counts = sum(ks), sum(k > 1 for k in ks), sum(v > 0 for v in x), sum(ks, 0.5), sum(1 for k in ks if k % 2)
        return total + np.float32(0), isinstance(total, int), counts, sum([[k] for k in ks], [])

    assert_agrees(f, (floats(4), [1, 2, 3]), (floats(0), []))


def test_sum_of_arrays_and_of_mixed_items():
    def f(x):
        return sum(row * row for row in x), sum(x), sum([1, x[0, 0], x[0], 2.5]), sum(v for v in (x[0, 0], x[0], 1))

    assert_agrees(f, (floats(3, 2),), (floats(1, 4),))


def test_longest_is_one_reduction():
    program = assert_agrees(lambda xs: max([x.shape[0] for x in xs]), (arrays(2, 5, 1),), (arrays(3),), failing=[([],)])
    assert operators(program)["ReduceMax"] == 1


def test_min_and_max_of_scalars_need_no_branch():
    def f(a, b, x):
        return min(a, b), max(a, b, 3), max(x[0], x[1]), min(max(float(x[0]), -0.1), 0.1)

    assert "If" not in operators(assert_agrees(f, (1, 2, floats(2)), (7, -7, floats(3))))


def test_min_and_max_keep_the_winners_type():
    def f(x):
        best = max(0, x[0])
        return isinstance(best, int), best + np.float32(1), isinstance(min(1, 1.0, len(x) / 2), int)

    assert_agrees(f, (np.float32([1, 2]),), (np.float32([-1]),))


def test_min_and_max_with_nan_and_ties():
    def f(xs):
        places = range(len(xs))
        return max(xs), min(xs), max(xs[0], xs[1]), max(places, key=xs.__getitem__), min(places, key=lambda i: xs[i])

    assert_agrees(f, ([1.0, 3.0, 3.0, 1.0],), ([math.nan, 1.0],), ([1.0, math.nan, 2.0],))


def test_min_and_max_with_key_and_default():
    def f(xs, ks):
        return max(xs, key=len), min((k for k in ks if k > 2), default=-1), max((k % 3, k) for k in ks)

    assert_agrees(f, (arrays(1, 3, 3), [1, 5, 4]), (arrays(2), [0]))


def test_any_number_of_arguments():
    def f(ks):
        print("keys:", *ks)
        return max(0, *ks), min(*ks, 3), list(itertools.chain(*[[k, -k] for k in ks]))

    assert_agrees(f, ([1, 5],), ([-2],), ([4, 9, 7],), failing=[([],)])


def test_any_and_all_stop_early():
    def f(x, places):
        return any(x[i] > 0 for i in places), all(x[i] < 0 for i in places), any(x > 0), all(places), any([len(x), 0])

    assert_agrees(f, (np.array([-1.0, 1.0]), [0, 1, 9]), (-np.ones(3), [1, 2]), (np.ones(0), []))


def test_enumerate_zip_map_and_reversed_count_through_one_loop():
    def f(x, ks):
        total = x[0] * 0
        for i, (row, k) in enumerate(zip(reversed(x), map(abs, ks)), start=1):
            total = total * 0.5 + row * k * i
        return total

    program = assert_agrees(
        f, (floats(3, 2), [1, -2, 3]), (floats(4, 1), [5]), (floats(1, 2), [1, 2]), settings=(False, True)
    )
    assert operators(program)["Loop"] == 1


def test_zip_of_known_objects_and_a_run_time_list():
    steps = [np.tanh, lambda v: v[None], np.sum]

    def f(xs):
        total = np.float32(0)
        for i, (step, x) in enumerate(zip(steps, xs)):
            total = total + step(x).sum() * (i + 1)
        return total

    assert "Loop" not in operators(assert_agrees(f, (arrays(1, 2, 3),), (arrays(2),), (arrays(1, 1, 2, 2),), ([],)))


def test_zip_takes_from_its_sources_as_python_does():
    def f(xs, ys):
        calls, source = [], iter(xs)
        pairs = list(zip(source, source))
        mapped = list(zip(map(lambda x: calls.append(x) or x, xs), ys))
        rest = iter(xs)
        front = list(zip(rest, ys))
        return pairs, mapped, calls, front, list(rest)

    assert_agrees(f, ([1, 2, 3, 4, 5], [7, 8]), ([1], [7, 8]))


def test_strict_zip():
    def f(xs, ys):
        return [x * y for x, y in zip(xs, ys, strict=True)], list(zip((x for x in xs), ys, strict=True))

    assert_agrees(f, ([1, 2], [3, 4]), ([], []), failing=[([1], [1, 2]), ([1, 2], [1])])


def test_map_and_filter():
    def f(xs):
        return list(map(lambda a, b: a * b, xs, xs[1:])), list(filter(None, xs)), list(filter(lambda x: x > 1, xs))

    assert_agrees(f, ([1, 0, 2, 3],), ([],))


def test_iter_and_next():
    def f(xs):
        source = iter(xs)
        first, second = next(source), next(source, -1)
        return first, second, [x for x in source], next((i for i, x in enumerate(xs) if x > 2), None)

    assert_agrees(f, ([1, 2, 3, 4],), ([1],), failing=[([],)])


def test_iter_with_a_sentinel():
    assert_agrees(lambda xs: (list(iter(xs.pop, 0)), xs), ([1, 0, 2, 3],), ([0],), failing=[([1],)])


def test_generator_methods():
    def f(x):
        log = []

        def average():
            total, count = x[0] * 0, 0
            try:
                while True:
                    value = yield total / max(count, 1)
                    total, count = total + value, count + 1
            finally:
                log.append(count)

        running = average()
        next(running)
        means = [running.send(value) for value in x]
        running.close()
        return means, log

    assert_agrees(f, (floats(3),), (floats(1),))


def test_isinstance_and_type():
    def f(x, n, xs):
        kinds = (int, float), numbers.Number, np.ndarray, np.floating, list | tuple, collections.abc.Iterable
        table = [[isinstance(value, kind) for kind in kinds] for value in (x, x[0], n, n / 2, xs, x.shape, "s")]
        return table, type(n) is int, type(x).__name__, type(xs)(xs), callable(len), callable(x), issubclass(bool, int)

    assert_agrees(f, (floats(2), 1, [1]), (floats(3), 2, [2, 3]))


def test_attributes_by_name():
    class State:
        pass

    def f(x):
        state = State()
        for row in x:
            if not hasattr(state, "total"):
                setattr(state, "total", row * 0)
            state.total = state.total + row
        found = getattr(state, "total", np.zeros(2, np.float32)), hasattr(x, "shape"), hasattr(x, "array")
        state.other = 1
        delattr(state, "other")
        return found, hasattr(state, "other")

    assert_agrees(f, (floats(3, 2),), (floats(0, 2),))


def test_descriptors_made_inside_the_program():
    def f(x):
        class Base(abc.ABC):
            @abc.abstractmethod
            def scale(self): ...

            @classmethod
            def make(cls, value):
                made = cls()
                made.value = value
                return made

        class Doubler(Base):
            @staticmethod
            def scale():
                return 2

            @property
            def value(self):
                return self._value

            @value.setter
            def value(self, value):
                self._value = value * self.scale()

            def __setattr__(self, name, value):
                super().__setattr__(name, value + 1)

        try:
            Base()
        except TypeError:
            return Doubler.make(x).value, type("Made", (Doubler,), {"extra": 3})().extra

    assert_agrees(f, (floats(2),))


def test_own_sequence_from_the_abstract_base():
    class Rows(collections.abc.Sequence):
        def __init__(self, *rows):
            self.rows = rows

        def __len__(self):
            return len(self.rows)

        def __getitem__(self, index):
            return self.rows[index]

    def f(x):
        rows = Rows(x[0], x[1], x[0] + 1)
        return list(reversed(rows)), list(rows), x[1] in rows

    assert_agrees(f, (ints(2),), (ints(3),))
