import numpy as np
from oracle import assert_agrees, assert_refused, floats

from py2onnx.parser.flow import budget


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def test_a_pure_recursion_is_remembered():
    assert_agrees(lambda x: x + fib(30) + fib(30.0), (1,), settings=[True])


def test_a_recursion_with_effects_is_not_remembered():
    def f(x):
        calls = []

        def walk(n):
            calls.append(n)
            return len(calls) if n < 2 else walk(n - 1) + walk(n - 2)

        def scaled(n):
            nonlocal x
            if n < 2:
                x = x * 2
                return 1
            return scaled(n - 1) + scaled(n - 2)

        return walk(6), len(calls), scaled(5), x

    assert_agrees(f, (1.0,))


def test_work_on_constants_is_refused_past_the_budget(monkeypatch):
    def f(x):
        def paths(steps):
            return 1 if len(steps) > 40 else paths([*steps, 0]) + paths([*steps, 1])  # here

        return x + paths([])

    monkeypatch.setattr(budget, "_IDLE_STATEMENTS", 1000)
    assert_refused(f, (1,), "over 1,000 statements")


def test_work_that_builds_the_graph_is_not_limited(monkeypatch):
    def layers(x, depth):
        return np.sin(x) if depth == 0 else layers(layers(x, depth - 1), depth - 1)

    monkeypatch.setattr(budget, "_IDLE_STATEMENTS", 50)
    assert_agrees(lambda x: layers(x, 7), (floats(2),), settings=[True])


def test_constant_loops_past_the_budget_are_left_to_the_graph(monkeypatch):
    def f(x):
        total = 0
        for k in range(400):
            total += k
        for k in range(400):
            total += k * k
        return x + total

    monkeypatch.setattr(budget, "_IDLE_STATEMENTS", 500)
    assert_agrees(f, (1,))
