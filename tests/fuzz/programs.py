"""Hypothesis strategies for the source of random programs.

Every number stays a small multiple of a half, so that the graph and Python must agree exactly and no comparison hangs
on rounding. The exceptions are `huge`, an int that may be near 2**63, and `odd`, a float that may be NaN or infinite.
A template's `{int}`, `{array}` and so on are filled from the grammar's table of that name.
"""

import re

from fuzz import nests
from hypothesis import strategies as st

OPTIONAL_RESULT = "grown, maybe,"


class Grammar:
    """Control flow over the tables of a subclass. In each table the first `atoms[name]` templates do not recurse."""

    prologue = epilogue = ""
    indent = 1
    tables, atoms = {}, {}

    def __init__(self, draw):
        self.draw, self.serial, self.counters = draw, 0, []
        self.room = self.pick([5, 5, 8, 8, 12, 20])  # statements; once it is used up, each open block gets one more

    def pick(self, options):
        return options[self.draw(st.integers(0, len(options) - 1))]

    def fill(self, template, depth=2):
        def expand(match):
            name = match[1]
            if name == "counter":
                return self.pick(self.counters or ["n"])
            options = self.tables[name]
            return self.fill(self.pick(options if depth > 0 else options[: self.atoms.get(name)]), depth - 1)

        return re.sub(r"\{([a-z]+)\}", expand, template)

    def program(self):
        body = self.block(depth=0, in_loop=False, least=2, most=5)
        return self.prologue + "".join(f"{'    ' * self.indent}{line}\n" for line in body) + self.epilogue

    def block(self, depth, in_loop, least=1, most=3):
        lines = []
        for index in range(self.draw(st.integers(least, most))):
            if index < least or self.room > 0:
                lines += self.statement(depth, in_loop)
        return lines

    def nested(self, head, depth, in_loop, first=()):
        return [head, *(f"    {line}" for line in (*first, *self.block(depth + 1, in_loop)))]

    def statement(self, depth, in_loop):
        compound = [self.for_loop, self.branch, self.for_loop, self.while_loop, self.branch, self.other]
        self.room -= 1
        kinds = (
            compound * (depth < 3 and self.room > 0) + [self.simple] * (2 + 4 * depth) + [self.jump] * (depth > 0) * 2
        )
        return self.pick(kinds)(depth, in_loop)

    def simple(self, depth, in_loop):
        return self.fill("{statement}", 3).split("\n")

    def jump(self, depth, in_loop):
        way = self.pick(["break", "continue", "break", "{leave}"] if in_loop else ["{leave}"])
        return [self.fill("if {condition}:"), f"    {self.fill(way)}"]

    def branch(self, depth, in_loop):
        lines = self.nested(self.fill("if {condition}:"), depth, in_loop)
        for head in self.pick([[], ["else:"], ["else:"], ["elif {condition}:", "else:"]]):
            lines += self.nested(self.fill(head), depth, in_loop)
        return lines

    def loop(self, head, first, depth, in_loop):
        self.serial += 1
        name = f"t{self.serial}"
        head, first = self.fill(head).replace("$", name), [self.fill(line).replace("$", name) for line in first]
        self.counters.append(name)
        *before, head = head.split("\n")
        lines = before + self.nested(head, depth, True, first)
        self.counters.pop()
        return lines + (self.nested("else:", depth + 1, in_loop) if self.pick([0, 0, 0, 0, 1]) else [])

    def for_loop(self, depth, in_loop):
        head, *first = self.pick(self.tables["for"])
        return self.loop(head, first, depth, in_loop)

    def while_loop(self, depth, in_loop):
        head, *first = self.pick(
            [
                ("$ = 0\nwhile $ < n:", "$ += 1"),
                ("$ = 0\nwhile $ < 4 and {condition}:", "$ += 1"),
                ("$ = n\nwhile True:", "$ -= 1", "if $ < 0:", "    break"),
            ]
        )
        return self.loop(head, first, depth, in_loop)

    def other(self, depth, in_loop):
        return self.branch(depth, in_loop)


def _lines(text):
    return [line.strip().replace("\\n", "\n") for line in text.strip().splitlines()]


class NumpyGrammar(Grammar):
    prologue = """\
import collections
import numpy as np

Pair = collections.namedtuple("Pair", "first second")

class Box:
    def __init__(self, value):
        self.value = value
    def add(self, amount):
        self.value = (self.value + amount) % 13
        return self
    def __enter__(self):
        self.value += 1
    def __exit__(self, *exception):
        self.value *= -1

def scale(array, factor):
    array *= -1
    array += factor % 3

def first_above(values, floor):
    for index, value in enumerate(values):
        if value > floor:
            return index
    return -1

def evens(count):
    for index in range(count):
        if index % 2 == 0:
            yield index

def f(x, m, v, n, flag, huge, odd):
    i, j, k = 0, 1, n
    s, z = 0, np.float32(1)
    a, b, c = x, x * 2, np.zeros_like(x)
    u = v.astype(np.uint8)
    spin, wave = 1, x + 1j * x[::-1]
    p, q, pairs, rows, grown = [], [1, 2], [], [], m[:0]
    maybe, box, d, mode = None, Box(1), {"a": 0, "b": n}, "up"
    def bump(amount):
        nonlocal k
        k = (k + amount) % 11
        return k
"""
    epilogue = """\
    kind = 0 if isinstance(s, np.generic) else 1 if isinstance(s, int) else 2
    up, last = mode == "up", (huge, odd, complex(spin), wave)
    return i, j, k, float(s), kind, z, a, b, c, m, u, p, q, pairs, rows, grown, maybe, box.value, d, up, last
"""
    # The variables that may outlive a call, as globals, and their values before the first.
    keepable = {
        **{"j": "1", "s": "0", "z": "np.float32(1)", "p": "[]", "q": "[1, 2]", "pairs": "[]", "rows": "[]"},
        **{"maybe": "None", "box": "Box(1)", "d": '{"a": 0, "b": 2}', "mode": '"up"', "spin": "1"},
    }

    def program(self):
        """One program in three has state: some of its variables go on from where the last call left them."""
        kept = sorted({self.pick(list(self.keepable)) for _ in range(self.pick([0, 0, 0, 0, 1, 4]))})
        if not kept:
            return self._with_results()
        head, signature, start = re.split(r"(?m)^(def f\(.*\n)", self.prologue)
        start = re.sub(rf"\b({'|'.join(kept)})\b(?=[\w, ]* = )", "_", start)
        values = "".join(f"{name} = {self.keepable[name]}\n" for name in kept)
        self.prologue = f"{head}{values}\n{signature}    global {', '.join(kept)}\n{start}"
        return self._with_results()

    def _with_results(self):
        """Only one program in four may return None, which the oldest opsets cannot."""
        source = super().program()
        return (
            source.replace(OPTIONAL_RESULT, "grown, maybe is None, maybe or 0,") if self.pick([1, 1, 1, 0]) else source
        )

    atoms = {
        "int": 8,
        "condition": 3,
        "scalar": 3,
        "array": 3,
        "row": 1,
        "wide": 2,
        "special": 2,
        "phasor": 2,
        "signal": 1,
    }
    tables = {
        "counted": ["i", "j", "k"],
        "small": ["0", "1", "2", "3", "-1", "-2"],
        "named": ["a", "b", "c"],
        "list": ["p", "q"],
        "order": ["<", ">", "==", "!=", "<=", ">="],
        "int": _lines("""
            {counter}
            {counted}
            {small}
            n
            len({list})
            len(x)
            box.value
            d["a"]
            ({int} + {int})
            ({int} - {int})
            ({int} * {int})
            ({int} // 2)
            ({int} % 3)
            ({int} // ({int} or 2))
            ({int} % -4)
            ({int} & {int})
            abs({int})
            min({int}, {int})
            max({int}, {int})
            ({int} if {condition} else {int})
            int({condition})
            int({scalar})
            round({int} / 2)
            sum({list})
            len(pairs)
            (p[-1] if p else 0)
            (q[{int} % len(q)] if q else 1)
            ({int} if maybe is None else maybe)
            int(v.sum())
            int(({array} > 0).sum())
            bump({int})
            first_above({named}, {int})
            (lambda w, y={int}: w - y)({int})
            sum(w * 2 for w in range(n) if w != {int})
            max({list}, default=0)
            Pair({int}, {int}).second
        """),
        "wide": _lines("""
            huge
            (huge // 3)
            ({wide} + {int})
            ({int} - {wide})
            ({wide} - {wide})
            ({wide} * {small})
            (-{wide})
            abs({wide})
            ({wide} // ({int} or -1))
            ({wide} << {int} % 4)
            ({wide} >> 3 ^ {wide})
            sum([{wide}] * n)
            round({wide}, -1)
            max({wide}, {int})
            {hashed}
        """),
        "hashed": _lines("""
            ((huge * huge + {int}) % {modulus})
            ((huge * 25214903917 - {int}) % {modulus})
            (((huge << 13) ^ huge) * 16777619 & 0xFFFFFFFF)
            (huge * 1103515245 // 65536 % 32768)
            pow(huge, n, {modulus})
        """),
        "modulus": ["1000003", "2**31", "(2**48 - 59)", "0x7FFFFFFFFFFFFFE7", "-(2**61 - 1)", "(huge // 2 or 7)"],
        "special": _lines("""
            odd
            (-odd)
            ({special} + {int})
            ({special} - {special})
            ({special} * {small})
            abs({special})
            max({special}, {int} / 2)
            min({int} / 2, {special})
            float(np.maximum(a, {special}).sum())
            float(np.append(a, {special}).max())
            ({special} if {condition} else 0.5)
        """),
        "phasor": _lines("""
            spin
            1j
            complex({int} % 5, {small})
            ({phasor} + {phasor})
            ({phasor} * {phasor})
            ({phasor} / 2j)
            1j ** ({int} % 4)
            {phasor}.conjugate()
            complex({signal}.sum())
            ({phasor} if {condition} else {small})
        """),
        "signal": _lines("""
            wave
            ({signal} - {array})
            ({signal} * 1j)
            ({array} % 3 * {signal})
            {signal}.conj()
            {signal}[::-1]
            np.where({array} > 0, {signal}, spin)
            np.cumsum({signal})
        """),
        "condition": _lines("""
            {counter} {order} {small}
            {counted} {order} {counter}
            flag
            {int} {order} {int}
            {int} % 2 == 0
            {scalar} {order} {scalar}
            ({condition} and {condition})
            ({condition} or {condition})
            (not {condition})
            {int} < {int} <= {int}
            bool({list})
            ({int} in {list})
            (maybe is None)
            (maybe is not None and maybe > {int})
            (mode == "up")
            ({array} > 1).any()
            any(w > {int} for w in {list})
            {wide} {order} {wide}
            {wide} {order} float(huge)
            {special} {order} {special}
            {phasor} == {phasor}
        """),
        "scalar": _lines("""
            z
            s
            {small}
            {int}
            ({int} / 2)
            {array}.sum()
            ({scalar} + {scalar})
            ({scalar} * {small})
            (a[{int} % len(a)] if len(a) else z)
            u.sum(dtype=np.int32)
            max({scalar}, {small})
        """),
        "array": _lines("""
            a
            b
            c
            ({array} + {array})
            ({array} - {int})
            ({array} * {small})
            ({array} * {array} % 5)
            np.maximum({array}, {array})
            np.where({array} > 0, {array}, z)
            {array}[::-1]
            m[:, {int} % 3]
            np.cumsum({array})
            ({signal}.imag + 0)
            ({array} if {condition} else {array})
        """),
        "row": [
            "m.sum(axis=0) % 5",
            "np.full(3, {int} % 5, np.float32)",
            "(m[-1] + 0 if len(m) else np.ones(3, x.dtype))",
        ],
        "leave": [
            "return i, j, {int}, 0.5, 1, z, {array}, b, c, m, u, q, p, pairs, rows, grown, maybe, box.value, d, flag, "
            "({wide}, {special}, complex({phasor}), {signal})",
        ],
        "statement": _lines(r"""
            {counted} = {int} % 17
            {counted} += {int} % 3
            {counted} += 1
            i, j = j, (i + {int}) % 7
            s = {scalar} % 9
            s = s + {scalar} % 3
            z = np.float32({scalar} % 5)
            {named} = {array} % 7
            {named} = {array} % 7 - 3
            {named} += {array} % 3
            {named} = {named}
            a, b = b, a
            {named}[{int} % 3 :] = {int} % 5
            c[c > {small}] = {small}
            if len(a):\n    a[{int} % len(a)] = {scalar} % 5
            scale({named}, {int})
            m[:, {int} % 3] += {array} % 2
            view = m[{int} % 2 :: 2]\nview -= 1
            u = u * 3 + 100
            u += np.uint8(77)
            {list}.append({int} % 9)
            {list}.append({counter})
            if p:\n    {counted} = p.pop()
            if len(q) > 1:\n    q.pop(0)
            q.insert({small}, {int} % 9)
            if q:\n    q[{int} % len(q)] = {int} % 9
            p = ({list} + [{int} % 9])[-4:]
            q = [w + 1 for w in {list}[:4] if w != {int}]
            p, q = q, p
            {list}.reverse()
            p = sorted(q)
            pairs.append(({int} % 9, np.float32({scalar} % 5)))
            if pairs:\n    j, z = pairs.pop()
            rows.append({array} % 5)
            if rows:\n    c = rows[-1] + 1
            grown = np.concatenate([grown, ({row})[None]])
            maybe = {int} % 5
            maybe = None
            box.add({int})
            box = Box({int} % 5)
            d["{key}"] = {int} % 9
            mode = "down" if mode == "up" else "up"
            bump({int})
            huge = {hashed}
            huge = {wide} // 8
            huge += {int} % 9
            {counted} = {wide} % 17
            odd = {special} if odd != odd or abs(odd) == np.inf else -odd
            odd = {special} % 4
            spin = {phasor}\nspin = complex(spin.real % 5, spin.imag % 3)
            wave = {signal} + 0\nwave.real %= 5\nwave.imag %= 3
            wave[{int} % 3 :] = spin
            part = wave.imag\nwave *= 1j\npart[::2] = {small}
            {risky}
        """),
        "key": ["a", "b"],
        "risky": _lines("""
            i = {list}[{small}]
            j = 7 // {int}
            assert {condition} or {condition}
            z = x[{counter}]
            j = int({special}) % 7
            k = int((v.astype(np.int32) + {wide}).sum()) % 7
        """),
        "for": [
            ("for $ in range(n):",),
            ("for $ in range(len(x)):",),
            ("for $ in range({small}, {int} % 5):",),
            ("for $ in range(n, -1, -2):",),
            ("for $ in range(2):",),
            ("for $ in (2, 0):",),
            ("for $ in {list}[:3]:",),
            ("for $ in reversed(range(n)):",),
            ("for $ in evens(n):",),
            ("for $, value in enumerate({named}):", "z = value"),
            ("for $, row in enumerate(m):", "row[{small} % 3] = $"),
            ("for $, (value, row) in enumerate(zip(v, m)):", "s = (value * row[0] + s) % 7"),
            ("for $, w in zip(range(3), evens(n + 3)):", "i = w"),
        ],
    }

    def other(self, depth, in_loop):
        kind = self.pick(["match", "with", "finally"])
        if kind == "with":
            return self.nested("with box:", depth, in_loop)
        if kind == "finally":
            return [*self.nested("try:", depth, in_loop), "finally:", self.fill("    {counted} += 1")]
        heads = ["case 0:", self.fill("case 1 | 2 if {condition}:"), "case _:"][: self.pick([2, 3])]
        cases = [line for head in heads for line in self.nested(head, depth + 1, in_loop)]
        return [self.fill("match {int} % 4:"), *(f"    {line}" for line in cases)]


class FlatGrammar(Grammar):
    """Long loops over ragged pieces, cells of arrays and entries of dicts, which the optimiser does all at once."""

    prologue = """\
import collections
import numpy as np

def f(x, m, v, n, flag, huge, odd):
    size = 40 * n + 3 * len(v)
    base = np.arange(size)
    keys = base * base * (v.sum() + 1) // 7 % (size // 2 + 1) - flag
    w = (base * 5 + len(x)) % 9 / 2 - 2
    w[7:8] = odd
    cuts = np.minimum(np.cumsum(keys[: size // 2] % 5) - n // 4, size)
    a, c, s, t = base % 3 / 2, base % 2, np.float64(0), huge // 2
    known, pairs = keys[::3].tolist(), {}
    d, e, seen, out, parts = {}, collections.defaultdict(int), set(), [], [w[:1]]
"""
    epilogue = """\
    return a, c, s, t, list(d.items()), list(e.items()), list(pairs.items()), len(seen), out, np.concatenate(parts)
"""
    atoms = {"place": 2, "real": 2, "whole": 3, "piece": 2, "test": 3}
    tables = {
        "place": ["k", "k", "i", "k // 2", "-k", "(k + i) % size", "k + n", "k % 7"],
        "whole": ["1", "k", "i % 3", "-2", "6 // (k + 1)", "int(w[k] > 0)", "keys[{place}]"],
        "real": ["w[i]", "0.5", "w[{place}]", "{whole} / 2", "({real} if {test} else {real})"],
        "test": ["k % 3", "w[i] > 0", "flag", "i > k", "n > 2", "k > size", "({test} and {test})"],
        "piece": _lines("""
            w[lo:hi]
            w[keys[lo:hi]]
            w[lo:hi:2]
            w[hi:lo:-1]
            w[lo : lo + 3]
            w[lo :: n + 30]
            {piece}[1:]
            {piece}[::-1]
            ({piece} * w[i])
            (w[lo:hi] - w[keys[lo:hi]])
            w[lo:hi][w[lo:hi] > 0]
            np.arange(lo, hi) / 2
        """),
        "summary": _lines("""
            ({piece}).sum()
            len({piece})
            w[lo:hi] @ w[keys[lo:hi]]
            (w[lo:hi].max() if len(w[lo:hi]) else w[0])
            (w[lo:hi].argmin() if hi > lo else -1)
            ({piece} > 0).any()
        """),
        "add": _lines(r"""
            a[{place}] += {real}
            a[{place}] -= {real}
            c[{place}] += {whole}
            a[{place}] = {real}
            a[k] = max(a[k], {real})
            u = {real}\nif u < a[k]:\n    a[k] = u
            s += {real}
            t += {whole}
            out.append(k + {whole})
        """),
        "entry": _lines(r"""
            d[k] = d.get(k, 0) + {whole}
            d[k] = max(d.get(k, -1), i)
            if k in d:\n    d[k] += 1\nelse:\n    d[k] = i
            if k in d:\n    d[k] -= 1
            out.append(d.setdefault(k, len(d)))
            e[k] += {whole}
            e[k % 7] = i
            seen.add(k)
            pairs[k % 9, i % 4] = pairs.get((k % 9, i % 4), 0) + {whole}
            d[k] = d.get(k, 0) + 1\ne[k] -= i
            out.append(known.index(k) if k + n in known and k in known else -1)
            if k not in seen:\n    seen.add(k)\n    out.append(k)
            out.append(c[k])\nc[k] += {whole}
            a[k] = -a[k] + {real}
            if c[k] < 2:\n    c[k] += 1\n    a[k] = {real}
        """),
        "far": _lines(r"""
            a[i], a[{place}] = a[k], a[i]
            c[i] = (c[{place}] + c[i // 2] + 1) % 9
            c[c[k] % size] = k
            if c[i] % 2:\n    t += 1\n    for j in range(2 * i + 1, size, i + 1):\n        c[j] = {whole}
            if c[i]:\n    out.append(k)\n    c[i * i + 1 :: i + 1] = 0
            if c[i]:\n    j = 2 * i\n    while j < size:\n        a[j] += 1\n        j += i + 2
        """),
        "ragged": _lines(r"""
            a[i] = {summary}
            s += {summary}
            parts.append({piece})
            a[lo:hi] += {real}
            a[lo:hi] = w[lo:hi]
            a[keys[lo:hi]] += w[lo:hi]
            a[lo:] = {real}
            for j in range(lo, hi):\n    k = keys[j]\n    {simple}
            for k in keys[lo:hi]:\n    if {test}:\n        {simple}
            u = 0.0\nfor j in range(lo, hi):\n    {state}\na[i] = u
        """),
        "simple": ["a[{place}] += {real}", "c[k] = i", "s += {real}", "t += {whole}", "out.append(k)"],
        "state": ["u += w[j]", "u = max(u, w[j])", "u = w[j] - u", "u += w[j] if keys[j] % 2 else 0"],
    }

    def program(self):
        kind = self.pick(["ragged", "add", "entry", "far", "ragged", "entry"])
        lines = ["for i, k in enumerate(keys):"]
        if kind == "ragged":
            lines = ["for i in range(len(cuts) - 1):", "    lo, hi, k = cuts[i], cuts[i + 1], keys[i]"]
        for table in [kind, kind, "add"][: self.pick([1, 1, 1, 2, 2, 3])]:
            statement = self.fill(f"{{{table}}}", 3).split("\n")
            if self.pick([0, 0, 1]):
                statement = [self.fill("if {test}:"), *(f"    {line}" for line in statement)]
            lines += [f"    {line}" for line in statement]
        return self.prologue + "".join(f"    {line}\n" for line in lines) + self.epilogue


class ChainerGrammar(Grammar):
    """Smooth models, for comparing gradients. Their conditions look only at integers."""

    indent = 2
    prologue = """\
import chainer
import chainer.functions as F
import chainer.links as L

class Model(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.first, self.second, self.cell = L.Linear(3, 3), L.Linear(6, 3), L.StatelessLSTM(3, 3)

    def forward(self, x, m, v, n, flag):
        i, j = 0, n
        h, g = self.first(m), chainer.Variable(m)
        c = maybe = None
        total, kept, grown = 0, [], h[:1]
"""
    epilogue = """\
        total += F.sum(F.stack([h, *kept]) ** 2) + F.sum(grown * grown)
        return total + F.sum(g if maybe is None else g * maybe)
"""
    atoms = {"int": 4, "condition": 2, "state": 2}
    tables = {
        "named": ["h", "g"],
        "order": NumpyGrammar.tables["order"],
        "int": ["{counter}", "i", "j", "1", "({int} + {int})", "({int} % 2)", "len(kept)", "int(v.sum())"],
        "condition": [
            "{int} {order} {int}",
            "flag",
            "({condition} or {condition})",
            "{int} % 2 == 0",
            "(maybe is None)",
        ],
        "state": _lines("""
            h
            g
            F.tanh(self.first({state}))
            F.sigmoid(self.second(F.concat([{state}, {state}])))
            ({state} * {state})
            ({state} - {state} / 2)
            F.softmax({state})
            {state}[::-1]
            ({state} + F.mean({state}, axis=0))
            ({state} * {state}.array)
            ({state} if {condition} else {state})
            (kept[-1] if kept else {state})
        """),
        "leave": ["return total + F.sum({state} * h)"],
        "statement": _lines("""
            {named} = F.tanh({state})
            {named} = F.tanh({state} + {int})
            h, g = g, h
            c, h = self.cell(c, h, {state})
            total += F.mean({state})
            kept.append({state})
            maybe = {state}
            grown = F.concat([grown, {state}[-1:]], axis=0)
            i += 1
            j = {int} % 3
        """),
        "for": [
            ("for $ in range(n):",),
            ("for $ in range({int} % 3):",),
            ("for $ in range(2):",),
            ("for $, row in enumerate({named}):", "g = F.tanh(g * row)"),
        ],
    }


@st.composite
def programs(draw, grammar=NumpyGrammar):
    if grammar is NumpyGrammar and draw(st.integers(0, 7)) == 7:
        grammar = FlatGrammar
    if grammar is NumpyGrammar and draw(st.integers(0, 11)) == 11:
        return nests.source(draw(st.randoms()))
    return grammar(draw).program()
