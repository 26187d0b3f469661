import contextlib
import enum
import itertools

import numpy as np
from oracle import assert_agrees, assert_refused, floats, ints

SCALE = 2


def test_two_lambdas_on_one_line():
    double, shift, nested = (lambda v: v * 2), (lambda v: v + 2), (lambda k: lambda v: v - k)
    assert_agrees(lambda x: (double(x), shift(x), nested(3)(x)), (floats(2),), (floats(3),))


def test_every_kind_of_parameter():
    def g(a, /, b=2, *rest, c, d=4, **more):
        return a + b + sum(rest) + c * d + more.get("e", 0)

    def f(x):
        return g(x, c=1), g(x, 1, 2, 3, c=x, **{"e": 5, "d": 0}), g(*[x, x], c=2)

    assert_agrees(f, (floats(2),), (floats(3),))


def test_closures_bind_late():
    def f(x, n):
        read = lambda: k
        adders = [lambda v: v + i for i in range(3)]
        k = 0
        for _ in range(n):
            k += 2
            x = adders[0](x) + read()
        return x

    assert_agrees(f, (floats(2), 2), (floats(1), 0), (floats(3), 5))


def test_global_write_is_seen_by_the_rest_of_the_call():
    def bump():
        global SCALE
        SCALE += 1

    def f(n):
        for _ in range(n):
            bump()
        return SCALE

    import py2onnx

    program = py2onnx.compile_model(f, (1,), stateful=False)
    assert [program(3), program(0), SCALE] == [5, 2, 2]


def test_recursion_on_known_values():
    def power(x, n):
        return x if n == 1 else x + power(x, n - 1)

    assert_agrees(lambda x: power(x, 300), (floats(2),), (floats(3),))


def test_recursion_on_run_time_values_is_refused():
    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)  # here

    assert_refused(factorial, (3,), "recursion")


def test_endless_recursion_is_refused():
    def f(x):
        return f(x + 1)  # here

    assert len(str(assert_refused(f, (floats(1),), "recursion")).splitlines()) < 15


def test_class_made_inside_the_program():
    def f(x, n):
        class Mode(enum.Enum):
            UP = 1
            DOWN = 2

        class Base:
            made = 0

            def __init__(self, value):
                self.__value = value
                Base.made += 1

            @property
            def value(self):
                return self.__value

            @value.setter
            def value(self, new):
                self.__value = new * 2

            @classmethod
            def of(cls, value):
                return cls(value)

            @staticmethod
            def sign(mode):
                return 1 if mode is Mode.UP else -1

        class Vector(Base):
            def __init__(self, value):
                super().__init__(value + 1)

            def __add__(self, other):
                return Vector(self.value + other.value)

            def __rmul__(self, k):
                return Vector(self.value * k)

        v = Vector.of(x)
        for i in range(n):
            v = v + Base.sign(Mode.UP if i % 2 else Mode.DOWN) * Vector(x)
        v.value = v.value
        return v.value, Base.made, isinstance(v, Base)

    assert_agrees(f, (floats(2), 2), (floats(3), 0), (floats(1), 5))


def test_generator_is_lazy():
    def f(x):
        log = []

        def rows():
            for i, row in enumerate(x):
                log.append(i)
                yield row

        for row in rows():
            log.append(-1)
            if row.sum() > 0.5:
                break
        return log

    assert_agrees(f, (floats(6, 2),), (floats(0, 1),), (floats(9, 3),))


def test_loop_closes_the_generator_that_it_leaves():
    def f(x):
        log = []

        def values():
            try:
                yield from x
            finally:
                log.append(1)

        for value in values():
            if value > 0:
                break
        return log

    assert_agrees(f, (np.ones(2),), (-np.ones(2),), (np.ones(0),))


def test_generators_in_step():
    def positives(x):
        for value in x:
            if value > 0:
                yield value

    def fibonacci():
        a, b = 0, 1
        while True:
            yield a
            a, b = b, a + b

    def f(x):
        return [value * k for value, k in zip(positives(x), fibonacci())]

    assert_agrees(f, (floats(9),), (floats(0),), (floats(30),))


def test_next_and_then_the_rest():
    def both(x):
        yield from x
        yield x.sum()

    def f(x):
        items = both(x)
        best = next(items)
        for value in items:
            best = max(best, value)
        return best, next(items, -1)

    assert_agrees(f, (floats(4),), (floats(0),), (floats(9),))


def test_iterator_is_advanced_inside_its_loop():
    def f(x):
        items, total = iter(x), 0
        for value in items:
            total += int(value) * int(next(items, 1))
        return total

    assert_agrees(f, (ints(4),), (ints(7),), (ints(0),))


def test_loop_goes_on_where_another_broke_off():
    def f(x):
        items = iter(x)
        for value in items:
            if value > 5:
                break
        return list(items)

    assert_agrees(f, (ints(8),), (ints(0),), (ints(12),))


def test_send():
    def running_total():
        total = 0
        while True:
            value = yield total
            total += value

    def f(x):
        totals = running_total()
        next(totals)
        return [totals.send(int(value)) for value in x]

    assert_agrees(f, (ints(4),), (ints(0),), (ints(7),))


def test_endless_generator_is_cut():
    def f(n):
        return list(itertools.islice((k * k for k in itertools.count() if k % 3), n))

    assert_agrees(f, (3,), (0,), (8,))


def test_users_own_iterator():
    class Countdown:
        def __init__(self, n):
            self.n = n

        def __iter__(self):
            return self

        def __next__(self):
            if self.n <= 0:
                raise StopIteration
            self.n -= 1
            return self.n

    assert_agrees(lambda n: [k for k in Countdown(n)], (3,), (0,), (6,))


def test_comprehensions():
    def f(x):
        pairs = [(i, v) for i, row in enumerate(x) for v in row if v > 0]
        squares = {k: x * k for k in (1, 2)}
        return pairs, squares, sorted({k % 2 for k in range(5)}), [last := row.sum() for row in x], last

    assert_agrees(f, (floats(2, 3),), (floats(4, 1),))


def test_starred_unpacking():
    def f(x):
        first, *middle, last = x
        a, (b, c) = first, (last, [*middle, first])
        rows, sums = zip(*[(row, row.sum()) for row in x])
        return a, b, c, rows, sums

    assert_agrees(f, (floats(3, 2),), (floats(2, 1),), (floats(6, 2),), failing=[(floats(1, 2),)])


def test_context_managers():
    class Scaled:
        def __init__(self, state):
            self.state = state

        def __enter__(self):
            self.state["scale"] *= 2
            return self.state

        def __exit__(self, *exception):
            self.state["scale"] += 1

    @contextlib.contextmanager
    def counted(state):
        try:
            yield state["scale"]
        finally:
            state["exits"] += 1

    def f(x):
        state = {"scale": 1, "exits": 0}
        for value in x:
            with Scaled(state) as inner, counted(state) as scale:
                if value > 0.5:
                    break
                inner["scale"] -= scale // 3
        return state

    assert_agrees(f, (floats(5),), (floats(0),), (floats(12),))


def test_import_inside_a_function():
    def f(x):
        import math

        import numpy.linalg
        from numpy import tanh as t

        return t(x) * math.pi + numpy.ones(1, np.float32)

    assert_agrees(f, (floats(2),), (floats(3),))
