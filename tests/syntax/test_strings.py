"""Strings: known ones are computed, and ones that show run-time data can only be printed or raised."""

import gc
import logging
import re
import sys
import warnings

import numpy as np
import pytest
from oracle import assert_agrees, assert_refused, floats, operators

import py2onnx

logger = logging.getLogger(__name__)


def test_known_strings():
    def f(x, spec):
        kind, _, size = spec.partition("_")
        names = ["%s%02d" % (kind, i) for i in range(2)] + [
            "{}-{n}".format(kind.upper(), n=x.ndim),
            f"{1.5:.2f}{kind!r}",
        ]
        number = int(re.match(r"(\d+)x", size).group(1))
        tests = kind.startswith(("co", "po")), "v" in kind, kind < "d", len(spec), ord(kind[0]), float("1e-1")
        return (
            x * number,
            "/".join(name[::-1] for name in names),
            spec.split("_"),
            str(x.dtype),
            "%(a)s" % {"a": 1},
            tests,
        )

    assert_agrees(f, (floats(2), "conv_3x3"))


def test_string_that_depends_on_the_path():
    def f(x):
        mode = "max" if x.sum() > 0 else "min"
        return getattr(np, mode)(x), getattr(x, f"arg{mode}")(), mode.upper() == "MAX", len("%s!" % mode)

    assert_agrees(f, (np.arange(3.0),), (-np.arange(4.0),))


def test_run_time_values_differ_from_strings():
    def f(x, size):
        return size == "auto", "auto" != size, size in ("same", 2), [size] == "s", None == size, {"a": 1}.get(size, 0)

    assert_agrees(f, (floats(2), 1), (floats(2), 2))


def test_character_at_a_run_time_position():
    assert_agrees(lambda i: ("acgt"[i] == "g", "acgt"[i] in "at"), (2,), (-1,), failing=[(4,)])


def test_name_made_from_the_counter_of_a_long_loop():
    class Model:
        def __init__(self):
            for i in range(20):
                setattr(self, "w%d" % i, floats(2))

        def __call__(self, x):
            for i in range(20):
                x = x * 0.5 + getattr(self, "w" + str(i))
            return x

    assert_agrees(Model(), (floats(2),), (floats(2),))


def test_own_str_method():
    class Name:
        def __init__(self, index):
            self.index = index

        def __str__(self):
            return f"layer{self.index}"

    assert_agrees(lambda x: {"layer1": x}[f"{Name(1)}"] + len(str(Name(22))), (floats(2),))


def test_messages_leave_nothing_in_the_graph():
    def f(x):
        for i in range(100):
            x = x * 0.5
            print("step %d: %.3f" % (i, x.sum()), f"{x.shape} {x.mean():.2f}", file=sys.stderr)
            logger.info("{} of {:>4}".format(i, len(x)) + ", ".join(str(v) for v in x).upper())
            sys.stdout.write("\r" + repr(x).strip() + "." * i)
            sys.stdout.flush()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.warn(f"done: {x}")
        logging.getLogger("other").debug("%s", x)
        gc.collect(0)
        return x

    found = operators(assert_agrees(f, (floats(2),), (floats(3),)))
    assert found["Loop"] == 1 and found["Mul"] == 1 and not any(name.startswith("Reduce") for name in found)


def test_message_of_a_run_time_error():
    class TooLong(ValueError):
        def __init__(self, size):
            super().__init__("%d items, in %s" % (size, "x"))
            self.size = size

    def f(x):
        if len(x) > 2:
            raise TooLong(len(x))
        return x

    program = assert_agrees(f, (floats(2),), failing=[(floats(3),)])
    with pytest.raises(py2onnx.RunError, match=r"\{\.\.\.\} items, in x"):
        program(floats(3))


def test_run_time_text_is_never_inspected():
    def by_length(x):
        return len(str(x[0]))  # here

    def by_comparison(x):
        return f"{x[0]:.0f}" == "1"  # here

    def by_truth(x):
        return bool("".join("a" for v in x if v > 0))  # here

    for f in (by_length, by_comparison, by_truth):
        assert_refused(f, (floats(2),), "depends on run-time data")
