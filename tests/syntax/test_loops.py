import numpy as np
import pytest
from oracle import assert_agrees, assert_refused, floats, ints, operators

import py2onnx


def test_counter_changes_inside_the_loop():
    def f(x, n):
        k = 0
        for _ in range(n):
            x = x + x if k == 1 else x
            k += 1
        return x, k

    assert_agrees(f, (floats(3), 1), (floats(5), 4), (floats(2), 0))


def test_a_change_that_takes_several_trips_to_spread():
    def f(n):
        a = b = c = d = 0
        for i in range(n):
            d, c, b, a = c, b, a, i + 1
        return a, b, c, d

    assert_agrees(f, (1,), (0,), (3,), (9,))


def test_variable_first_assigned_in_the_loop():
    def f(x):
        for t, row in enumerate(x):
            last = row * 2
        return last, t

    assert_agrees(f, (floats(3, 2),), (floats(1, 5),), failing=[(floats(0, 2),)])


def test_state_starts_as_zero():
    def f(x):
        total = 0
        for row in x:
            total = total + row
        return total

    assert_agrees(f, (floats(3, 2),), (floats(1, 4),), (floats(0, 2),))


def test_state_starts_as_none():
    def f(x):
        h = None
        for row in x:
            h = row if h is None else np.tanh(h) + row
        return h

    assert_agrees(f, (floats(3, 2),), (floats(1, 4),), (floats(0, 2),))


def test_state_is_set_up_on_the_first_trip():
    def f(x):
        for t in range(len(x)):
            if t == 0:
                h = x[0]
            else:
                h = h * x[t]
        return h

    assert_agrees(f, (floats(3, 2),), (floats(1, 4),), failing=[(floats(0, 2),)])


def test_arrays_that_take_turns_being_none_have_their_own_sizes():
    def f(x):
        a = b = None
        sizes = []
        for k in x:
            sizes.append(len(a) if a is not None else len(b) if b is not None else -1)
            part = x[:k]
            if k % 2:
                a, b = part * 2, None
            else:
                a, b = None, part * 3
        return sizes

    assert_agrees(f, (np.array([1, 2, 3]),), (np.array([3, 4, 5, 2, 2, 0]),), (ints(0),))


def test_shape_grows():
    def f(x, n):
        for _ in range(n):
            x = np.concatenate([x, x[:1] + x.shape[0]])
        return x, x.shape

    assert_agrees(f, (floats(3, 2), 2), (floats(1, 1), 5), (floats(2, 3), 0))


def test_while_break_continue_else():
    def f(x, limit):
        i, total = 0, 0
        while i < len(x):
            i += 1
            if x[i - 1] % 2:
                continue
            if total > limit:
                break
            total += int(x[i - 1])
        else:
            total = -total
        return i, total

    assert_agrees(f, (ints(8), 5), (ints(20), 1000), (ints(0), 1), (ints(30), 0))


def test_while_true():
    def f(x):
        steps = 0
        while True:
            x = x / 2
            if np.abs(x).max() < 0.01:
                return x, steps
            steps += 1

    program = assert_agrees(f, (floats(3),), (floats(5) * 100,), (floats(1) / 1000,))
    assert not operators(program)["Optional"]  # it cannot fall off the end


def test_break_in_else_leaves_the_outer_loop():
    def f(grid):
        for i, row in enumerate(grid):
            for value in row:
                if value == 0:
                    break
            else:
                break
        else:
            i = -1
        return i

    assert_agrees(
        f, (ints(4, 3, high=3),), (ints(9, 2, high=3),), (ints(2, 0),), (ints(0, 2),), (np.zeros((2, 2), int),)
    )


def test_early_exits_from_an_unrolled_loop():
    def f(x):
        for k in (1, 2, 3):
            if x.sum() > 3 * k:
                continue
            x = x + k
            if x[0] > 2:
                break
            if x[0] < -4:
                return -x
        return x

    assert_agrees(f, *[(floats(3) * scale,) for scale in (1, 2, 5, 5, 9, 9, 20)])


def test_long_constant_range_is_a_loop_and_a_short_one_is_not():
    def long(x):
        for i in range(1000):
            x = x * 0.99 + i % 2
        return x

    def short(x):
        for i in range(3):
            x = x * 0.99 + i
        return x

    assert operators(assert_agrees(long, (floats(2),), (floats(5),), rtol=1e-3))["Loop"] == 1
    assert not operators(assert_agrees(short, (floats(2),), (floats(5),)))["Loop"]


def test_long_constant_loop_that_needs_its_counter_is_unrolled():
    steps = [lambda v, k=k: v * 0.5 + k for k in range(40)]

    def f(x):
        for i in range(len(steps)):
            x = steps[i](x)
        i = 0
        while i < len(steps):
            x = steps[i](x)
            i += 1
        return x

    found = operators(assert_agrees(f, (floats(2),), (floats(5),)))
    assert not found["Loop"] and not found["If"]


def test_list_grows_while_it_is_iterated():
    def f(n):
        queue = [n]
        for value in queue:
            if value > 1:
                queue.append(value // 2)
        return queue

    assert_agrees(f, (9,), (1,), (1000,))


def test_loops_nest_deeply():
    def f(x, n):
        k = 0
        for _ in range(n):
            for _ in range(n):
                for _ in range(n):
                    for _ in range(n):
                        for _ in range(n):
                            for _ in range(n):
                                for _ in range(n):
                                    for _ in range(n):
                                        for _ in range(n):
                                            for _ in range(n):
                                                k += 1
                                                x = x + (k % 3 == 0)
        return x, k

    assert_agrees(f, (floats(2), 1), (floats(3), 2), (floats(1), 0))


def test_nesting_past_the_runtimes_limit_is_refused():
    def f(x, n, depth=40):
        for _ in range(n):  # here
            x = f(x, n, depth - 1) if depth else x + 1  # here
        return x

    assert_refused(f, (floats(2), 1), "recursion|nested")


def test_growing_rank_is_refused():
    def f(h, n):
        for _ in range(n):  # here
            h = h[None]
        return h

    assert_refused(f, (floats(2, 2), 1), "`h` has rank 2 before this loop and rank 3 after one trip")


def test_endless_loop_is_refused():
    def f(x):
        while True:  # here
            x = x + 1

    assert_refused(f, (floats(2),), "never ends")


def test_tuple_grows():
    def f(x):
        path = ()
        for value in x:
            path = path + (value * 2,)
        return path, len(path)

    assert_agrees(f, (floats(3),), (floats(6),), (floats(0),))


def test_string_as_state():
    def f(x):
        state, total = "idle", 0
        for value in x:
            if state == "idle":
                state = "up" if value > 0 else "down"
            elif state == "up":
                total += 1
                state = "idle"
            else:
                total -= 10
                state = "idle"
        return total

    assert_agrees(f, (floats(7),), (floats(20),), (floats(0),))


@pytest.mark.parametrize("unroll", [True, False])
def test_for_unroll(unroll):
    def f(x):
        with py2onnx.flags.for_unroll(unroll):
            for i in range(20 if unroll else 2):
                x = np.tanh(x) + i
        return x

    assert operators(assert_agrees(f, (floats(2),), (floats(3),)))["Loop"] == (not unroll)


def test_ignore_branch():
    def f(x):
        with py2onnx.flags.ignore_branch():
            open("no such file")
            y = x
        return x + 1

    def g(x):
        y = x
        with py2onnx.flags.ignore_branch():
            y = x * 2
        return y  # here

    np.testing.assert_array_equal(py2onnx.compile_model(f, [floats(2)])(np.zeros(3, np.float32)), np.ones(3))
    assert_refused(g, (floats(2),), "ignore_branch")
