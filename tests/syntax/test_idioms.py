"""What real programs contain beside their mathematics."""

import datetime
import functools
import inspect
import sys
import time
import types

import numpy as np
import pytest
import tqdm
import tqdm.auto
from oracle import assert_agrees, assert_refused, assert_same, floats, ints, operators

import py2onnx

SIZES = [(floats(3, 2),), (floats(6, 4),), (floats(1, 1),)]


def test_progress_bars():
    def f(x):
        for i, row in enumerate(bar := tqdm.tqdm(x, "rows", leave=False)):
            x = x + row * i
            bar.set_postfix(total=x.sum())
            bar.set_description(f"row {i} of {len(bar)}")
        with tqdm.auto.tqdm(total=len(x)) as manual:
            while manual.n < manual.total:
                manual.update(2)
                tqdm.tqdm.write("step")
        return [x / (step + 1) for step in tqdm.trange(len(x))], manual.n

    assert_agrees(f, *SIZES)


def test_clocks_that_are_only_printed():
    def f(x):
        began, day, times, spent = time.time(), datetime.datetime.now(), [], 0
        for row in x:
            start = time.perf_counter_ns()
            x = x + row
            times.append(time.perf_counter_ns() - start)
            spent += times[-1]
            if time.time() - began > 5:
                print("slow", time.strftime("%H:%M", time.localtime()))
        took = time.time() - began + 1e-9
        print(f"{len(x) / took:.1f} rows/s", int(took), np.mean(times), spent, datetime.timedelta(seconds=took))
        print(datetime.datetime.now() - day, (datetime.datetime.now() - day).total_seconds(), day.isoformat())
        return x

    assert "RandomUniformLike" not in operators(assert_agrees(f, *SIZES))


def with_a_deadline(x):
    end = time.time() + 1  # here
    while time.time() < end:  # here
        x = x / 2
    return x


def with_an_assertion(x):
    assert time.monotonic() > 0  # here
    return x


class Stopwatch:
    last = 0.0

    def __call__(self, x):
        x, self.last = x + self.last, time.time()  # here
        return x


@pytest.mark.parametrize("program", [with_a_deadline, with_an_assertion, Stopwatch()])
def test_a_clock_that_matters_is_refused(program):
    assert_refused(program, (floats(2),), "has no clock", stateful=True)


def test_ndarray_as_empty_and_copy_modes():
    def f(x):
        out = np.ndarray((len(x), 2), dtype=np.float32)
        out[:, 0], out[:, 1] = x[:, 0], 1
        np.array(out, copy=np._CopyMode.IF_NEEDED)[0] = 2
        np.array(out, copy=np._CopyMode.ALWAYS)[0] = 3
        return out

    assert_agrees(f, *SIZES)


def test_an_empty_list_for_no_rows():
    def f(rows):
        if len(rows) == 0:
            return [], []
        return rows[:2], rows.argmax(1)

    program = py2onnx.compile_model(f, [floats(3, 2)])
    assert_same(program(rows := floats(5, 3)), f(rows))
    assert_same(program(floats(0, 2)), (np.zeros(0, np.float32), np.zeros(0, np.int64)))


def test_a_generator_as_the_entry_point(tmp_path):
    def windows(x):
        for start in range(0, len(x), 2):
            yield x[start : start + 2], start

    program = py2onnx.compile_model(windows, [floats(3)])
    for x in floats(7), floats(0):
        assert_same(program(x), list(windows(x)))
    assert py2onnx.generate_testcase(windows, [floats(3)], output_dir=tmp_path / "case").is_dir()


def test_mask_helpers_on_plain_arrays():
    def f(x):
        total = np.float32(0)
        for row in np.ma.atleast_2d(np.ma.asarray(x)):
            if not np.any(np.ma.getmask(row)) and not np.ma.is_masked(row):
                total += (row[::-1] / row).sum()
        return total, np.ma.getmaskarray(x), np.ma.filled(x, 0), np.ma.getdata(x), np.ma.count_masked(x, 0)

    with pytest.raises(py2onnx.RunError, match="would mask"):
        assert_agrees(f, *SIZES)(np.zeros((1, 2), np.float32))
    assert_refused(lambda x: np.ma.array(x, mask=x > 0), SIZES[0], "masked arrays")  # here
    assert_refused(lambda x: np.ma.array(x) * 2, SIZES[0], "64 bits")  # here


def test_placeholder_arrays_of_none():
    def f(x):
        unread = [np.array([None, None]), np.full(3, None), np.empty((2, 2), dtype=object), np.array([[None]] * 2)]
        last = np.array([None])
        if len(unread):
            last = x * 2
        return last

    assert_agrees(f, *SIZES)
    assert_refused(lambda x: x + np.array([None])[0], SIZES[0], "object arrays")  # here


def test_inspect():
    def scaled(x, scale=2.0, *, shift=1.0):
        return x * scale + shift

    def f(x):
        @functools.wraps(scaled)
        def wrapper(*args, **kwargs):
            bound = inspect.signature(scaled).bind(*args, **kwargs)
            bound.apply_defaults()
            return scaled(**bound.arguments)

        def rows():
            yield from x

        accepted = inspect.signature(wrapper).parameters
        options = {name: value for name, value in {"shift": x.sum(), "other": 1}.items() if name in accepted}
        defaults = [p.default for p in accepted.values() if p.default is not inspect.Parameter.empty]
        kinds = inspect.isgeneratorfunction(rows), inspect.isroutine(f), inspect.iscoroutinefunction(wrapper)
        return wrapper(x, **options), inspect.unwrap(wrapper)(x), defaults, kinds, len(inspect.getfullargspec(f).args)

    assert_agrees(f, *SIZES)


def fill_with_ends(vector, widths, axis, options):
    vector[: widths[0]] = options["fill"] + axis


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "reflect", "reflect_type": "odd"},
        {"mode": "symmetric", "reflect_type": "odd"},
        {"mode": "mean", "stat_length": 2},
        {"mode": "maximum", "stat_length": ((1, 2), (3, 1))},
        {"mode": "median", "stat_length": (2, 9)},
        {"mode": fill_with_ends, "fill": 3},
    ],
)
def test_pad(options):
    def f(x, n):
        return np.pad(x, ((n, 2), (1, n)), **options)

    assert_agrees(f, (floats(3, 2), 1), (floats(4, 3), 9), (floats(1, 2), 3), settings=(True,))
    assert_agrees(f, (ints(3, 2), 7), settings=(True,))


def test_a_function_that_is_defined_under_the_time_magic():
    """IPython keeps its text only in the history, as the argument of a call."""
    body = "def f(x):\n    return x * 2\n"
    shell = types.SimpleNamespace(transform_cell=str)
    history = [f"get_ipython().run_cell_magic('time', '', {text!r})" for text in (body, body.replace("2", "3"))]
    namespace = {"get_ipython": lambda: shell, "_ih": ["", *history, "x_magic(("]}
    exec(compile(body, "<timed exec>", "exec"), namespace)
    assert_agrees(namespace["f"], *SIZES)


def test_a_refusal_in_an_installed_package_names_the_users_call(tmp_path, monkeypatch):
    package = tmp_path / "site-packages" / "gadgets"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("from gadgets._inner import Logger, scale")
    (package / "_inner.py").write_text(
        "def _log(x):\n    open('log')\ndef scale(x):\n    return _log(x)\n"
        "class Logger:\n    def __init__(self):\n        _log(0)\n"
    )
    monkeypatch.syspath_prepend(package.parent)
    import gadgets

    for name in "gadgets", "gadgets._inner":
        monkeypatch.setitem(sys.modules, name, sys.modules.pop(name))
    error = assert_refused(lambda x: gadgets.scale(x), SIZES[0], "`gadgets.scale` cannot be compiled: `open`")  # here
    assert "_inner" not in str(error)
    assert_refused(lambda x: gadgets.Logger(), SIZES[0], "`gadgets.Logger` cannot be compiled")  # here
    with pytest.raises(py2onnx.CompileError, match=r"_inner.py:2"):  # with no line of the user's, its own is nearest
        py2onnx.compile_model(gadgets.scale, SIZES[0])
