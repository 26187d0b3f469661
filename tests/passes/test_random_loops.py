"""Random loops of the kinds that the passes rewrite: index arithmetic, buffers, appends, sums and early exits."""

import random
import runpy
import warnings

import numpy as np
import pytest
from oracle import assert_agrees, run_python


class Writer:
    def __init__(self, seed):
        self.pick = random.Random(seed).choice
        self.lines = []
        self.counters = []

    def index(self):
        t = self.pick(self.counters)
        return self.pick([t] * 6 + [f"{t} - 1"] * 3 + [f"{t} - 2", f"{t} + 1", f"len(x) - 1 - {t}", "0", "-1", "k"])

    def column(self):
        return self.pick([self.counters[-1], self.counters[-1], f"{self.counters[-1]} - 1", "0", "1"])

    def row(self, depth=2):
        leaves = [f"x[{self.index()}]"] * 3 + [f"out[{self.index()}]"] * 2 + ["h", "h", "w[0]", "rows[-1]"]
        if not depth:
            return self.pick(leaves)
        a, b = self.row(depth - 1), self.row(depth - 1)
        forms = [f"np.sin({a} + {b})", f"np.tanh({a} @ w)", f"({a} * 0.5)", f"np.cos({a} * {self.number(0)})"]
        return self.pick([*forms, f"np.maximum({a}, {b})", f"({a} if {self.test()} else -{b})", f"{a}.copy()"])

    def number(self, depth=1):
        leaves = [f"x[{self.index()}, 0]", f"out[{self.index()}, {self.column()}]", "np.float32(k)", "total", "h[1]"]
        return self.pick([*leaves, f"{self.row(0)}.sum()", f"np.sin({self.number(0)})"] if depth else leaves)

    def test(self):
        t = self.pick(self.counters)
        return self.pick([f"{t} > 0", f"{t} >= 2", f"{t} % 2 == 0", f"{t} < n", "n > 2", f"x[{t}, 1] > 0", "k < 3"])

    def statement(self, indent, depth):
        kind = self.pick(["simple"] * 6 + (["if", "if", "loop"] if depth else []))
        if kind == "loop":
            return self.loop(indent, depth - 1)
        if kind == "if":
            self.lines.append(f"{indent}if {self.test()}:")
            self.block(indent, depth - 1, [1, 1, 2])
            ending = self.pick(["", "", "", "else", "else", "break", "continue"])
            if ending == "else":
                self.lines.append(f"{indent}else:")
                self.block(indent, depth - 1, [1, 1, 2])
            elif ending:
                self.lines.append(f"{indent}    {ending}")
            return None
        options = [f"out[{self.index()}] = {self.row()}", f"out[{self.index()}, {self.column()}] = {self.number()}"]
        options += [f"h = {self.row()} * 1", f"rows.append({self.row()} * 1)", f"total = total + {self.number()}"]
        options += [f"numbers.append({self.number()})", "k += 1", f"assert {self.pick(self.counters)} < n + 3"]
        self.lines.append(indent + self.pick(options[:5] * 2 + options))

    def block(self, indent, depth, lengths):
        for _ in range(self.pick(lengths)):
            self.statement(indent + "    ", depth)

    def loop(self, indent, depth):
        t = f"t{len(self.counters)}"
        spans = ["len(x)", "len(x)", "1, len(x)", "2, len(x)", "len(x) - 1, -1, -1", "len(x) - 2, 0, -1", "n"]
        span = self.pick([*spans, "0, len(x), 2", "1, x.shape[1]", *self.counters, None])
        if span is None:
            self.lines += [f"{indent}{t} = -1", f"{indent}while {t} + 1 < len(x):", f"{indent}    {t} += 1"]
        else:
            self.lines.append(f"{indent}for {t} in range({span}):")
        self.counters.append(t)
        self.block(indent, depth, [1, 1, 2, 3])
        self.counters.pop()

    def program(self):
        self.loop("    ", 2)
        start = "out, h, total, k, rows, numbers = x * 2, w[1] * 1, np.float32(0), 0, [w[0] * 1], [np.float32(1)]"
        results = self.pick(["out, h, total, k, rows, numbers"] * 2 + ["out, total", "h, np.stack(rows)"])
        return "\n".join(
            ["import numpy as np", "def f(x, w, n):", f"    {start}", *self.lines, f"    return {results}"]
        )


def check(seed, folder):
    path = folder / f"loop_{seed}.py"
    path.write_text(Writer(seed).program())
    f, rng = runpy.run_path(str(path))["f"], np.random.default_rng(seed)
    good, bad = [], []
    for steps, width, n in [(4, 5, 3), (6, 6, 6), (0, 2, 0), (1, 3, 1), (2, 2, -1), (3, 4, 5), (5, 3, 2)]:
        args = *(rng.uniform(-1, 1, (rows, width)).astype(np.float32) for rows in (steps, width)), n
        try:
            run_python(f, args)
            good.append(args)
        except (IndexError, AssertionError):
            bad.append(args)
    assert good, f"Python raises on every input; choose another seed than {seed}"
    with warnings.catch_warnings(action="ignore"):
        assert_agrees(f, *good, failing=bad, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_random_loop(seed, tmp_path):
    check(seed, tmp_path)
