"""`functools`, `operator`, `itertools`, `copy`, `contextlib` and `six`."""

import contextlib
import copy
import fractions
import functools
import itertools
import operator
import typing

import numpy as np
import six
from oracle import assert_agrees, floats

LISTS = [([3, 1, 1, 4, 0, 5],), ([2],), ([],)]


def test_partial_and_reduce():
    halve = functools.partial(np.multiply, np.float32(0.5))

    def f(x):
        def shift(v, by, times=1):
            return v + by * times

        step = functools.partial(shift, by=x[0])
        if x.sum() > 0:
            step = functools.partial(shift, by=x[-1], times=2)
        return halve(step(x)), functools.reduce(np.maximum, x), functools.reduce(operator.mul, x.shape, 1)

    assert_agrees(f, (np.ones((2, 3), np.float32),), (floats(4, 2) - 1,))
    assert_agrees(lambda xs: functools.reduce(lambda a, b: a * 2 + b, xs), *LISTS[:2], failing=LISTS[2:])


@functools.lru_cache(maxsize=None)
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_caches_and_wrappers():
    def f(x):
        calls = []

        def logged(function):
            @functools.wraps(function)
            def wrapper(*args):
                calls.append(wrapper.__name__)
                return function(*args)

            return wrapper

        @functools.cache
        @logged
        def power(n):
            return x if n == 0 else power(n - 1) * power(n - 1)

        class Lazy:
            @functools.cached_property
            def total(self):
                calls.append("total")
                return x.sum()

        lazy = Lazy()
        return power(2), fibonacci(60), lazy.total + lazy.total, calls

    assert_agrees(f, (floats(2),), (floats(3),))


@functools.singledispatch
def total(value):
    return value


total.register(np.ndarray, np.sum)
total.register(tuple, lambda parts: sum(map(total, parts)))


def test_single_dispatch():
    assert_agrees(lambda x: total((x, (len(x), x * 2))), (floats(2),), (floats(3),))


def test_orderings():
    def f(a, b, c):
        @functools.total_ordering
        class Size:
            def __init__(self, n):
                self.n = n

            def __eq__(self, other):
                return self.n == other.n

            def __lt__(self, other):
                return self.n < other.n

        return Size(a) >= Size(b), sorted([a, b, c], key=functools.cmp_to_key(lambda p, q: q - p))

    assert_agrees(f, (1, 2, 3), (2, 2, 0), (5, 1, 3))


def test_operator():
    second = operator.itemgetter(1)

    def f(x, i):
        getters = second(x), operator.itemgetter(i, 0)(x), operator.attrgetter("T.shape")(x)
        y = operator.iadd(x * 1, 1)
        operator.setitem(y, 0, 5)
        tests = operator.lt(i, 1), operator.not_(i), operator.contains([1], i), operator.is_(x, None)
        return getters, operator.methodcaller("sum", axis=0)(x), operator.neg(y), operator.index(i), tests

    assert_agrees(f, (floats(2, 3), 1), (floats(4, 1), 0))


def test_itertools_joining():
    def f(xs):
        nested = itertools.chain.from_iterable(itertools.repeat(x, x) for x in xs)
        longest = itertools.zip_longest(xs, [7, 8], fillvalue=-1)
        return list(itertools.chain(xs, [9])), list(nested), list(longest), list(itertools.pairwise(xs))

    assert_agrees(f, *LISTS)


def test_itertools_selecting():
    def f(xs):
        source = iter(xs)
        return (
            list(itertools.islice(source, 1, 4, 2)),
            list(source),
            list(itertools.takewhile(bool, xs)),
            list(itertools.dropwhile(lambda x: x > 1, xs)),
            list(itertools.filterfalse(lambda x: x % 2, xs)),
            list(itertools.compress(xs, itertools.cycle([True, False]))),
        )

    assert_agrees(f, *LISTS)


def test_itertools_computing():
    def f(xs):
        a, b = itertools.tee(x + 1 for x in xs)
        runs = [(key, len(list(group))) for key, group in itertools.groupby(xs)]
        sums = list(itertools.accumulate(xs)), list(itertools.accumulate(xs, max, initial=2))
        return runs, sums, list(itertools.starmap(operator.mul, zip(a, b))), list(zip(itertools.count(5, 2), xs))

    assert_agrees(f, *LISTS)


def test_endless_count_with_a_break():
    def f(x):
        for steps in itertools.count(1):
            x = x / 2
            if x < 1:
                break
        return steps

    assert_agrees(f, (100.0,), (0.5,))


def test_combinatorics():
    def f(xs):
        return (
            [i * x for i, x in itertools.product(range(len(xs)), xs)],
            list(itertools.combinations(xs, 2)),
            list(itertools.permutations(xs, 2)),
            list(itertools.combinations_with_replacement([1, 2], 2)),
            list(itertools.product((0, 1), repeat=2)),
            list(itertools.permutations("abc"))[3],
        )

    assert_agrees(f, ([3, 1, 2],), ([2],))


class Box:
    def __init__(self, items):
        self.items, self.again = items, items


def test_copies():
    def f(x):
        box = Box([x * 1, {"n": 1}])
        shallow, deep = copy.copy(box), copy.deepcopy(box)
        box.items[0] += 1
        box.items[1]["n"] = 2
        deep.items.append(3)
        row = copy.copy(x)
        row[0] = 9
        return shallow.items, deep.again, row, x

    assert_agrees(f, (floats(2),), (floats(3),))


def test_deep_copy_of_a_run_time_list():
    def f(n):
        grid = [[i] * 3 for i in range(n)]
        saved = copy.deepcopy(grid)
        grid[0][1] = 7
        return grid[0], saved[0]

    assert_agrees(f, (2,), (1,), failing=[(0,)])


@contextlib.contextmanager
def scaled(settings, factor):
    before = settings["scale"]
    settings["scale"] = before * factor
    try:
        yield before
    finally:
        settings["scale"] = before


def test_context_managers():
    def f(x):
        settings = {"scale": 1.0}
        for i in range(len(x)):
            with scaled(settings, 2.0) as before, contextlib.nullcontext(3) as three:
                if x[i] > 0.5:
                    break
                x = x * settings["scale"] + before * three
        with contextlib.suppress(KeyError), scaled(settings, 5.0):
            x = x * settings["missing"]
        with contextlib.ExitStack() as stack:
            stack.enter_context(scaled(settings, 3.0))
            stack.callback(settings.update, closed=True)
            x = x * settings["scale"]
        return x, settings

    assert_agrees(f, (floats(3) - 9,), (floats(4),), (floats(0),))


def test_six_typing_and_fractions():
    def f(x, n):
        for _ in six.moves.range(n):
            x = typing.cast(typing.List[int], x) * float(fractions.Fraction(1, 3) + 1)
        pairs = [(k, v) for k, v in six.iteritems({"a": x})]
        return pairs, list(six.moves.zip(x, x)), isinstance(n, six.integer_types)

    assert_agrees(f, (floats(2), 2), (floats(3), 0))
