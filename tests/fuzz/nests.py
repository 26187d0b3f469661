"""Random loop nests over arrays: dense algebra, recurrences, stencils, caches, masks, tables and best paths.

A program has the signature that `check` calls, and builds arrays of small integers from its arguments. So the order of
a sum does not show, and loops are long enough for the fast forms. Subscripts are often one off, to reach the fallbacks.
"""

_HEAD = """import numpy as np


def f(x, m, ks, n, flag, huge, odd):
    size = 3 * len(x) + n
    pattern = np.arange(size * size).reshape(size, size)
    a = ((pattern * pattern + n) % 7 % 3 - 1).astype(np.{dtype})
    t, v, s = a.T.copy(), a.sum(0) % 3 - 1, a.sum() * 0
"""
_POISON = "    if size:\n        {array}[size // 2, {column}] = odd\n"
_RANGES = ["size", "size", "1, size", "size - 1", "1, size - 1", "size - 1, -1, -1", "size - 2, 0, -1", "0, size, 2"]
_INNER_RANGES = ["i", "i + 1", "i, size", "i + 1, size", "size", "i - 1, -1, -1"]


def source(random):
    """The text of a program. `random` is a `random.Random`."""
    dtype = random.choice(["float64"] * 4 + ["int64"])
    text = _HEAD.format(dtype=dtype)
    if dtype == "float64" and random.random() < 0.5:
        text += _POISON.format(array=random.choice("at"), column=random.choice([0, -1]))
    kinds = [_algebra] * 5 + [_solve, _recurrence, _stencil, _cache, _masked, _table, _best_path, _escape]
    return text + "".join(f"    {line}\n" for line in random.choice(kinds)(random)) + "    return t, v, s\n"


def _near(random, index):
    return index + random.choice([""] * 6 + [" - 1", " + 1"])


def _span(random, index):
    """Two spellings of slices of one length."""
    return random.choice(
        [
            (f":{index}", f":{index}"),
            (f":{index} + 1", f":{index} + 1"),
            (f"{index}:", f"{index}:"),
            (f"{index} + 1:", f"{index} + 1:"),
            (f":{index}", f"1:{index} + 1"),
            (f":{index}", f"size - {index}:"),
            (f"{index}:{index} + 2", f"{index}:{index} + 2"),
            ("1:-1", "2:"),
            (":", ":"),
        ]
    )


def _element(random, array, indices):
    count = 1 if array == "v" else 2
    return f"{array}[{', '.join(_near(random, random.choice([*indices * 3, '0'])) for _ in range(count))}]"


def _vector(random, array, indices, span):
    subscripts = [span] if array == "v" else random.sample([span, _near(random, random.choice(indices))], 2)
    return f"{array}[{', '.join(subscripts)}]"


def _assignment(random, indices):
    spans = _span(random, random.choice(indices))
    left, right = _vector(random, "a", indices, spans[0]), _vector(random, random.choice("aatv"), indices, spans[1])
    scalar = _element(random, random.choice("aaatv"), indices)
    if random.random() < 0.5:
        target = _vector(random, random.choice("ttv"), indices, random.choice(spans))
        values = [left, scalar, f"{scalar} * {left}", f"{left} - {right}", f"a[{indices[0]}] @ a[:, {spans[0]}]"]
    else:
        target = random.choice(["s", *(_element(random, array, indices) for array in "ttv")])
        values = [scalar, f"{left} @ {right}", f"({left} * {right}).sum()", f"{right}.sum()", f"{right}.max()"]
    form = random.choice(["{0} = {1}", "{0} = {1}", "{0} += {1}", "{0} -= {1}", "{0} = np.maximum({0}, {1})"])
    return form.format(target, random.choice(values))


def _algebra(random):
    lines, indices = [f"for i in range({random.choice(_RANGES)}):"], ["i"]
    if random.random() < 0.4:
        lines.append(f"    for j in range({random.choice(_INNER_RANGES)}):")
        indices = ["j", "j", "i"]
        if random.random() < 0.2:
            first, second = (f"            t[i, j] = {_assignment(random, indices).split('= ')[1]}" for _ in range(2))
            return [*lines, f"        if j {random.choice(['==', '<'])} i:", first, "        else:", second]
    return lines + ["    " * len(lines) + _assignment(random, indices) for _ in range(random.choice([1, 1, 2]))]


def _solve(random):
    trips, span = random.choice(
        [("size", ":i"), ("size - 1, -1, -1", "i + 1:"), ("1, size", "1:i"), ("size", ":i + 1")]
    )
    weights = _vector(random, "a", ["i"], span)
    product = random.choice([f"{weights} @ v[{span}]", f"v[{span}] @ {weights}", f"np.sum({weights} * v[{span}])"])
    value = random.choice(["v[i] - {}", "{} - a[i, 0] + 1", "(1 - (v[i] + {})) * a[0, i]", "np.minimum({}, 2)"])
    return [f"for i in range({trips}):", f"    v[i] = {value.format(product)}"]


def _recurrence(random):
    state = random.choice(["s", "v[i - 1]", "v[i - 2]", "v[i + 1]", "t[i - 1, 0]"])
    value = random.choice(["{} * a[i, 0] + a[0, i]", "({} + v[i]) / 4", "max({}, a[i, 0])", "1 / (3 + abs({}))"])
    target = random.choice(["s = v[i]", "v[i]", "t[i, 0] = v[i]"])
    return [
        "t, v, s = t * 1.0, v * 1.0, s * 1.0",
        f"for i in range({random.choice(_RANGES)}):",
        f"    {target} = {value.format(state)}",
    ]


def _stencil(random):
    ways = random.choice([["1:-1", ":-2", "2:"], ["1:", ":-1"], ["2:-1", "3:", "1:-2"], ["-2:", ":2"]])
    first, second, third = (f"[{random.choice(ways)}, {random.choice(ways)}]" for _ in range(3))
    lines = ["for i in range(n):", f"    t{first} = (t{second} - a{third}) {random.choice(['* 2', '// 2'])}"]
    return lines + random.choice([[], [], ["    t[:, i - 1] = t[0]"], ["    t[1:, 0] += 1"]])


def _cache(random):
    write, read = random.choice([("[{}]", "[{}].sum(0)"), ("[:, {}]", "[:, {}].sum(1)")])
    place = random.choice(["i", "i", "i:i + 1", "i + 1"])
    row = "v[:, None]" if ":" in place and ":" in write else "v"
    lines = [
        f"    t{write.format(place)} = {row}",
        f"    v = t{read.format(random.choice([':i + 1', ':i + 1', ':i', '1:i + 1', ':i + 2']))} % 5 + 1",
    ]
    after = random.choice([[], ["t = a"]])
    return [f"for i in range({random.choice([*_RANGES[:4], 'size + n - 3'])}):", *random.sample(lines, 2), *after]


def _masked(random):
    other = random.choice(["a[inside]", "a[inside]", "a[t > 0]", "2", "t[inside].sum()"])
    return [
        "for _ in range(n):",
        f"    inside = {random.choice(['t < 2', 'abs(t) > 0', 'v > 0'])}",
        f"    t[inside] {random.choice(['=', '+='])} t[inside] * {other} + 1",
    ]


def _escape(random):
    step = random.choice(["z * z + v[i]", "z * 2 + a[0, i]", "z + 1", "z + 6 // (k - n)", "z + v[k + i]"])
    test = random.choice(["abs(z) < 4 and k < 5", "k < i % 4", "k < n"])
    return [
        f"for i in range({random.choice(_RANGES)}):",
        "    z, k = a[i, 0], 0",
        f"    while {test}:",
        f"        z, k = {step}, k + 1",
        *random.choice([[], ["        if z > 2:", "            break"]]),
        random.choice(["    t[0, i] = z + k", "    s += k", "    t[i + 1] = k"]),
    ]


def _table(random):
    neighbours = random.sample(["t[i - 1, j]", "t[i, j - 1]", "t[i - 1, j - 1]", "t[i - 1, j + 1]", "t[i, j - n]"], 2)
    lines = [f"for i in range({random.choice(_RANGES[2:5])}):", f"    for j in range({random.choice(_RANGES[2:7])}):"]
    if random.random() < 0.5:
        return [*lines, f"        t[i, j] = a[i, j] + {random.choice(['min', 'max'])}({', '.join(neighbours)})"]
    return [*lines, "        if a[i, j] > 0:", f"            t[i, j] = {' - '.join(neighbours)}"]


def _best_path(random):
    extreme = random.choice(["max", "min"])
    return [
        "pointers = []",
        "for row in t:",
        f"    totals = v[:, None] {random.choice('+-')} a",
        f"    pointers.append(totals.arg{extreme}(0))",
        f"    v = totals.{extreme}(0) + row",
        "path = [n]",
        "for row in pointers[::-1]:",
        "    path.append(int(row[path[-1]]))",
        "s = np.array(path)",
    ]
