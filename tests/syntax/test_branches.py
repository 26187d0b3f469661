import dataclasses
import runpy

import numpy as np
from oracle import assert_agrees, assert_refused, floats, ints


def numbers(*values):
    return [(value,) for value in values]


def test_long_elif_chain(tmp_path):
    arms = "".join(f"    elif n == {k}:\n        y = {k * k}\n" for k in range(1, 60))
    guards = "".join(f"    if n == {-k}:\n        return {k}\n" for k in range(1, 60))
    path = tmp_path / "chain.py"
    path.write_text(
        f"def f(n):\n{guards}    if n == 0:\n        y = 7\n{arms}    else:\n        y = -1\n    return y\n"
    )
    scope = {}
    exec(compile(path.read_text(), str(path), "exec"), scope)
    assert_agrees(scope["f"], *numbers(3, 0, 59, 60, -1, -59, -100))


def test_and_or_give_their_operands():
    def f(a, b):
        return a or b, a and b, not a, (a and b) or 7, 0 < a <= b < 10

    assert_agrees(f, (1, 2), (0, 2), (3, 0), (0, 0), (5, 20))


def test_short_circuit_guards_a_division():
    def f(a, b):
        return b != 0 and a // b > 1

    assert_agrees(f, (4, 2), (4, 0), (1, 3))


def test_none_on_some_paths_is_narrowed():
    def f(x):
        y = x * 2 if x[0] > 0 else None
        z = y if y is not None and y[1] > 0 else x
        return y, z

    program = assert_agrees(f, *numbers(*(floats(2) for _ in range(8))))
    assert "checks" not in [output.name for output in program.model.graph.output]


def test_none_is_used_on_one_path():
    def f(x):
        y = x if x[0] > 0 else None
        return y + 1

    assert_agrees(f, (np.ones(2),), failing=[(-np.ones(2),)])


def test_result_is_a_pair_or_none():
    def f(x):
        for i, value in enumerate(x):
            if value > 0.5:
                return i, value

    assert_agrees(f, *numbers(floats(9), floats(0), -np.ones(2, np.float32), np.ones(1, np.float32)))


def test_function_chosen_at_run_time():
    def f(x, k):
        return [np.tanh, np.exp, lambda v: v * k][k](x)

    assert_agrees(f, (floats(2), 0), (floats(3), 1), (floats(1), 2), (floats(1), -1), failing=[(floats(1), 3)])


def test_python_number_or_numpy_scalar_keeps_its_promotion():
    def f(x, u):
        k = 300 if x[0] > 0 else x[1]
        return float((u * 1.0 + k).sum()), isinstance(k, int)

    assert_agrees(f, *[(floats(2), ints(3, dtype=np.uint8)) for _ in range(5)])


def test_unmergeable_value_is_harmless_while_dead():
    def f(x):
        if x[0] > 0:
            y = x.astype(np.int8)
            z = y.sum()
        else:
            y = {"a": x}
            z = y["a"].argmax()
        return z

    assert_agrees(f, (np.ones(2),), (-np.ones(3),))


def test_dtype_of_the_result_depends_on_data():
    def f(x):
        if x[0] > 0:  # here
            x = x.astype(np.float64)
        return x

    assert_refused(f, (floats(2),), "float64 of rank 1 on some inputs and float32")


def test_walrus_and_del():
    def f(x):
        if (total := x.sum()) > 0:
            del x
            x = total
        else:
            x = -total
        return x, total

    assert_agrees(f, (np.ones(2),), (-np.ones(3),))


def test_deleted_on_one_path():
    def f(n):
        y = 1
        if n:
            del y
        return y

    assert_agrees(f, (0,), failing=[(1,)])


@dataclasses.dataclass
class Point:
    x: int
    y: int


def test_match():
    def f(a, b):
        match a, b:
            case 0, 0:
                kind = 0
            case (1 | 2) as small, other if other > small:
                kind = small + other
            case _, 5:
                kind = -5
            case _:
                kind = -1
        match Point(a, b):
            case Point(0, y=y):
                kind += 100 * y
            case Point(x=int(x)):
                kind += 1000 * x
        match {"a": a, "b": b}:
            case {"c": _}:
                kind = None
            case {"a": 3, **rest}:
                kind += rest["b"]
        return kind

    assert_agrees(f, (0, 0), (1, 3), (2, 1), (0, 5), (3, 4))


def test_match_on_a_list_of_run_time_length():
    def f(values):
        match values:
            case []:
                return 0
            case [one]:
                return one
            case [first, *middle, last]:
                return first - last + len(middle)

    assert_agrees(f, ([1, 2, 3],), ([],), ([7],), ([4, 1],), ([1, 2, 3, 4, 5],))


def test_a_long_run_of_early_exits(tmp_path):
    """They are compiled in groups, and with more than 64 in groups of groups."""
    exits = ["return x, kept", "continue", "break"]
    lines = ["def f(x, n):", "    kept = [0]", "    for t in range(n, n + 2):"]
    for k in range(10):
        lines += [f"        if t == {k}:", f"            {exits[k % 3]}", f"        kept[0] += {k}"]
    for k in range(10, 80):
        lines += [f"    if n == {k}:", "        return x * n, kept", f"    x = x + {k}"]
    (tmp_path / "exits.py").write_text("\n".join([*lines, "    return -x, kept"]))
    function = runpy.run_path(str(tmp_path / "exits.py"))["f"]
    assert_agrees(function, *((np.arange(3), n) for n in (99, 0, 4, 7, 8, 10, 14, 73, 74, 79)), settings=(True,))
