"""What a graph cannot do is refused by name, at the user's line, with a way out."""

import datetime
import itertools
import os
import pathlib
import subprocess
import threading
import time
import zlib

import pytest
from oracle import assert_refused, floats

COUNTER = itertools.count()
SQUARES = (n * n for n in range(9))
HERE = pathlib.Path(__file__)

REFUSED = [
    (lambda x: open(__file__), "`open` cannot be compiled: a graph cannot read or write files"),  # here
    (lambda x: HERE.read_text(), "read_text` cannot be compiled: a graph cannot read or write files"),  # here
    (lambda x: x + time.time(), "`time.time` cannot be compiled: a graph has no clock"),  # here
    (lambda x: x + datetime.datetime.now().timestamp(), "now` cannot be compiled: a graph has no clock"),  # here
    (lambda x: x * int(os.environ.get("SCALE", 1)), "`os.environ` cannot be compiled"),  # here
    (lambda x: x * int(os.environ["SCALE"]), "`os.environ` cannot be compiled"),  # here
    (lambda x: x * int(os.getenv("SCALE")), "`os.getenv` cannot be compiled"),  # here
    (lambda x: x * os.path.exists("weights"), "`os.path.exists` cannot be compiled"),  # here
    (lambda x: x * os.getpid(), "`os.getpid` cannot be compiled"),  # here
    (lambda x: subprocess.run(["true"]), "`subprocess.run` cannot be compiled"),  # here
    (lambda x: threading.Thread(target=print), "`threading.Thread` cannot be compiled"),  # here
    (lambda x: eval("x + 1"), "`eval` cannot be compiled"),  # here
    (lambda x: x * float(input()), "`input` cannot be compiled"),  # here
    (lambda x: x + id(x), "`id` cannot be compiled"),  # here
    (lambda x: x + hash("name"), "hashes differ between processes"),  # here
    (lambda x: x + zlib.crc32(b"name"), "`zlib.crc32` is not supported"),  # here
    (lambda x: x + next(COUNTER), "is not supported|made outside"),  # here
    (lambda x: x + sum(SQUARES), "made outside the compiled function"),  # here
]


@pytest.mark.parametrize(("program", "cause"), REFUSED, ids=[cause.split(" ")[0] for _, cause in REFUSED])
def test_refused_with_a_way_out(program, cause):
    assert "hint: " in str(assert_refused(program, (floats(2),), cause))


def test_refusal_leaves_the_users_iterator_alone():
    source = iter([1, 2])

    def f(x):
        return x + next(source)  # here

    assert_refused(f, (floats(2),), "is not supported|made outside")
    assert list(source) == [1, 2]


WRONG = [
    (lambda x: [1, 2][2], "IndexError: list index out of range"),  # here
    (lambda x: [1, 2][x[0]], "TypeError: list indices must be integers or slices, not float32"),  # here
    (lambda x: {"a": 1}["b"], "KeyError: 'b'"),  # here
    (lambda x: {x: 1}, "TypeError: unhashable type: 'ndarray'"),  # here
    (lambda x: len(x) // 0, "ZeroDivisionError"),  # here
    (lambda x: len(len(x)), "TypeError: object of type 'int' has no len"),  # here
    (lambda x: max([]), "ValueError"),  # here
    (lambda x: range(len(x) / 2), "TypeError: 'float' object cannot be interpreted as an integer"),  # here
    (lambda x: [1] + (2,), "TypeError"),  # here
    (lambda x: "n" + len(x), "TypeError"),  # here
    (lambda x: int("one"), "ValueError: invalid literal"),  # here
]


@pytest.mark.parametrize(("program", "cause"), WRONG, ids=[cause.split(":")[0] for _, cause in WRONG])
def test_pythons_own_error(program, cause):
    assert_refused(program, (floats(2),), cause)
