"""Rows of the NumPy tables: a small program, and the kinds of its arguments.

An argument is a literal, a function of the sizes, or a description: a dtype code, then the shape, as in `"f4 n m"`.
`x` for the dtype stands for each of the row's `dtypes` in turn. `int`, `float` and `complex` make Python numbers, and a
bare size name such as `"n"` gives that size as a Python int. A `!` after a float dtype sprinkles in NaN, infinities and
zeros, and a `?` NaN alone. `i8<n` draws indices that are valid for the size `n`, and `i8+n` non-negative ones.
"""

import re

import numpy as np
import pytest
from oracle import assert_agrees, run_python

FLOATS = ("f4", "f8")
NUMBERS = ("f4", "i4", "u1")
COMPLEX = ("c8", "c16")
EVERY = ("?", "i1", "u1", "i4", "i8", "f2", "f4", "f8")
SIZES = [
    {"n": 5, "m": 4, "k": 3},
    {"n": 7, "m": 7, "k": 2},
    {"n": 2, "m": 9, "k": 5},
    {"n": 1, "m": 1, "k": 1},
    {"n": 0, "m": 3, "k": 2},
    {"n": 3, "m": 0, "k": 0},
]


def draw(description, sizes, dtype):
    if callable(description):
        return description(**sizes)
    if not isinstance(description, str):
        return description
    kind, *shape = description.split()
    if kind in sizes:
        return sizes[kind]
    if kind == "complex":
        return complex(*np.random.uniform(-2, 2, 2))
    if kind in ("int", "float"):
        return int(np.random.randint(-3, 4)) if kind == "int" else float(np.random.uniform(-2, 2))
    code, mark, bound = re.fullmatch(r"(\?|x|\w\d+)([!?<+]?)(\w*)", kind).groups()
    dtype, shape = np.dtype(dtype if code == "x" else code), [int(sizes.get(size, size)) for size in shape]
    if bound:
        limit = int(sizes.get(bound, bound))
        values = np.random.randint(-limit if mark == "<" else 0, max(limit, 1), shape)
    elif dtype.kind == "c":
        values = np.zeros(shape, dtype)
        values.real, values.imag = (draw(" ".join([f"f8{mark}", *map(str, shape)]), sizes, "f8") for _ in range(2))
    elif dtype.kind == "f":
        values = np.random.uniform(-3, 3, shape)
        if mark:
            specials = [np.nan, np.inf, -np.inf, 0.0, 1.0] if mark == "!" else [np.nan]
            values = np.where(np.random.rand(*shape) < 0.3, np.random.choice(specials, shape), values)
    else:
        values = np.random.randint(*{"b": (0, 2), "u": (0, 200), "i": (-9, 10)}[dtype.kind], shape)
    return np.asarray(values).astype(dtype)[()]


class Row:
    def __init__(self, function, *arguments, dtypes=("f4",), sizes=SIZES, **tolerances):
        self.function, self.arguments, self.dtypes, self.sizes = function, arguments, dtypes, sizes
        self.tolerances = tolerances

    def check(self, dtype):
        """Compile on the first sizes. On the others the graph gives Python's result, or fails where Python does."""
        inputs, failing = [], []
        for sizes in self.sizes:
            args = tuple(draw(description, sizes, dtype) for description in self.arguments)
            try:
                run_python(self.function, args)
                inputs.append(args)
            except Exception:
                if not inputs:
                    raise
                failing.append(args)
        tolerances = ({"rtol": 1e-9, "atol": 1e-11} if dtype in ("f8", "c16") else {}) | self.tolerances
        assert_agrees(self.function, *inputs, failing=failing, **tolerances)


def table(*rows):
    """A test for each row and dtype, named after the row's line."""
    cases = [
        pytest.param(row, d, id=f"line{row.function.__code__.co_firstlineno}-{d}") for row in rows for d in row.dtypes
    ]

    @pytest.mark.parametrize(("row", "dtype"), cases)
    def test(row, dtype):
        row.check(dtype)

    return test
