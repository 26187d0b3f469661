import inspect
import threading

import numpy as np
import onnxruntime
import pytest
from oracle import assert_agrees, assert_refused, floats

import py2onnx


def test_failed_assertion_gives_its_message_and_line():
    def f(x, i):
        assert i < len(x), "no such row"
        return x[i]

    program = assert_agrees(f, (floats(3, 2), 1), failing=[(floats(3, 2), 3)])
    session = onnxruntime.InferenceSession(program.model.SerializeToString())
    with pytest.raises(Exception, match="no such row") as caught:
        session.run(None, program.feeds(floats(3, 2), 7))
    assert f"test_exceptions.py:{inspect.getsourcelines(f)[1] + 1}" in str(caught.value)


def test_raise_inside_a_loop():
    def f(x):
        total = np.float32(0)
        for value in x:
            if value < -0.9:
                raise ValueError(f"{value} is too small")
            total += value
        return total

    program = assert_agrees(f, (np.abs(floats(4)),), (floats(0),), failing=[(-np.ones(2, np.float32),)])
    with pytest.raises(py2onnx.RunError, match="ValueError: .* is too small"):
        program(-np.ones(2, np.float32))


def test_unused_result_still_fails():
    def f(x, i, k):
        x[i]
        1 // k
        return x

    assert_agrees(f, (floats(2), 1, 1), failing=[(floats(2), 2, 1), (floats(2), 1, 0)])


def test_handlers_run_for_what_is_known():
    class Missing(KeyError):
        pass

    def f(x):
        log = []
        try:
            try:
                {"a": x}["b"]
            except AttributeError:
                log.append(0)
            finally:
                log.append(1)
        except KeyError:
            try:
                raise Missing("b")
            except (ValueError, LookupError) as error:
                log.append(len(error.args))
        try:
            y = x.array
        except AttributeError:
            y = x
        else:
            y = None
        return y, log

    assert_agrees(f, (floats(2),), (floats(3),))


def test_finally_runs_on_every_way_out():
    def f(x):
        count = [0]

        def scan():
            for value in x:
                try:
                    if value > 0.6:
                        return 1
                    if value < 0:
                        continue
                    count[0] += 100
                finally:
                    count[0] += 1
            return 0

        return scan(), count[0]

    assert_agrees(f, (floats(5),), (floats(0),), (floats(11),))


def test_catching_a_failure_in_a_generator_or_of_shapes_is_refused():
    def f(x, i):
        try:
            return sum(x[k] for k in range(i))  # here
        except IndexError:
            return x[0]

    def g(x, y):
        try:
            return x + y  # here
        except Exception:
            return x

    assert_refused(f, (floats(2), 1), "cannot catch")
    assert_refused(g, (floats(2), floats(2)), "cannot catch")


def test_manager_that_swallows_a_run_time_failure_is_refused():
    class Quiet:
        def __enter__(self):
            pass

        def __exit__(self, kind, *rest):
            return kind is ZeroDivisionError

    def f(a, b):
        with Quiet():
            a = a // b  # here
        return a

    assert_refused(f, (1, 1), "cannot catch")


def test_pythons_own_error_is_reported_with_the_call_chain():
    def helper(x):
        return x.no_such_thing

    def f(x):
        return helper(x)

    with pytest.raises(py2onnx.CompileError) as caught:
        py2onnx.compile_model(f, [floats(2)])
    head, code, caret, chain, hint = str(caught.value).splitlines()
    assert head.startswith(f"test_exceptions.py:{caught.value.lineno}: AttributeError") and "no_such_thing" in head
    assert code.index("x.no_such_thing") == caret.index("^")
    assert chain.endswith("in f") and hint.startswith("  hint:")


def test_error_in_a_loops_body_is_reported():
    def f(x):
        for row in x:
            x = x + undefined  # noqa: F821  # here
        return x

    assert_refused(f, (floats(2),), "NameError")


def test_error_in_a_branch_fails_only_there():
    def f(x):
        if x[0] > 0:
            return x[0, 0]
        return x[0]

    with pytest.warns(py2onnx.CompileWarning, match="IndexError"):
        assert_agrees(f, (-np.ones(2),), failing=[(np.ones(2),)])


def test_compilations_in_threads_do_not_meet():
    def f(x, n):
        rows = []
        for i in range(n):
            rows.append(x * i if i % 2 else -x)
        return rows

    def compiled():
        models.append(py2onnx.compile_model(f, (floats(2), 3)).model.SerializeToString())

    models = []
    threads = [threading.Thread(target=compiled) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(models) == 4 and len(set(models)) == 1
