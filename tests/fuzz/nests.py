"""Random loop nests over arrays: dense algebra, recurrences, stencils, caches, masks, tables, records and windows.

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
    kinds += [_fold] * 3 + [_trailing, _rectangle, _window, _window, _turn] + [_abreast] * 3
    kinds += [_champion, _restarting, _listed, _sieve, _tally, _journalled, _lagged, _sweeps, _sweeps]
    kinds += [_factorisation, _factorisation, _broadcasting, _three_deep]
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


def _factorisation(random):
    """Row by row, or column by column, with reads of rows that are finished, and of some that are not."""
    at = random.choice(["t[{}, {}]", "t[{1}, {0}]"]).format
    other = random.choice(["j"] * 6 + ["j - 1", "j + 1", "0", "i - 1", "j // 2"])
    products = [
        f"{at('i', ':j')} @ {at(other, ':j')}",
        f"{at('i', ':j')} @ {at(':j', 'j')}",
        f"{at('i', ':')} @ {at(other, ':')}",
    ]
    products += [
        f"{at('i', ':j + 1')} @ {at(':j + 1', 'j')}",
        f"{at(':j + 2', 'j')}.sum()",
        f"sum({at('i', 'k')} * {at('k', 'j')} for k in range(j))",
    ]
    cell = at(random.choice(["i"] * 9 + ["j"]), "j")
    step = random.choice(
        [
            [f"{cell} = ({cell} - {random.choice(products)} + {at(other, 'j')}) % 5"],
            [f"w = {random.choice(products)}", f"{cell} = w % 3 if i == j else (a[i, j] - w + v[{other}]) % 5"],
            ["for k in range(j):", f"    {cell} -= {at('i', 'k')} * {at(other, 'k')}", f"{cell} %= 5"],
            [
                f"a[j, i] = {at('i', ':')} @ {at(other, ':')} % 3 // 1",
                f"{at('i', ':')} = ({at('i', ':')} - a[j, i] * {at(other, ':')}) % 5",
            ],
        ]
    )
    finish = [
        [],
        [f"{at('i', 'i')} += 1"],
        [f"v[i] = {at(_near(random, 'i'), ':')}.sum() % 3"],
        [f"assert {at('i', 0)} < 3 + n"],
    ]
    finish += [["for j in range(i, size):", f"    {at('i', 'j')} = ({at('i', ':i')} @ {at(':i', 'j')} + j) % 5"]]
    return [
        f"for i in range({random.choice(['size'] * 5 + ['size - 1', '1, size', 'size + n // 4'])}):",
        f"    for j in range({random.choice(['i', 'i', 'i', 'i + 1', 'i + 1', 'i - 1'])}):",
        *(f"        {line}" for line in step),
        *(f"    {line}" for lines in random.sample(finish, 2) for line in lines),
    ]


def _broadcasting(random):
    """States whose sizes may change, by broadcasting or swapping, and slices whose bounds may be anywhere."""
    start = random.choice(["x", "x[: 1 + 2 * (n == 2)]", "x[: len(x) - n // 4]", "m[n // 3 :, 1]"])
    step = random.choice(
        [
            "c = w[:, None] + m @ m.T; w = c[c.argmax(0), np.arange(len(w))] % 7 + row",
            "w = (w + row + z[len(w) // 2 - 1]) % 5",
            "z[1:-1] = (w[2:] + w[:-2] + row[1:-1]) % 5; w, z = z, w",
            "w = (w[:, None] * (m @ m.T) + row).max(0) % 5 + len(w)",
            "z[1 : n + 1] = (z[:n] + z[1 : n + 1] * 2) % 5",
            "z[n - 2 : len(x) - 1] += z[n - 1 : len(x)] % 3",
        ]
    )
    return [f"w, z = {start} + 1, m.sum(1)", "for row in np.tile(m.T, (9, 1)):", f"    {step}", "v = np.append(w, z)"]


def _three_deep(random):
    """The innermost loop is alike for each trip of the one around it."""
    span = random.choice(["k + 1, size", "k + 1, size", "k", "size", "k, size + n // 4"])
    update = random.choice(
        ["t[i, j] -= t[i, k] * t[k, j]", "t[i, k] -= t[i, j] * t[k, j]", "t[i, j] = t[i - 1, j] + a[k, j]"]
    )
    around = [[], ["t[i, k] %= 3"], ["t[i, k] += t[k, k] % 2"], ["v[i] += t[i, k]"]]
    first, last = random.choices(around, k=2)
    lines = [*first, f"for j in range({span}):", f"    {update}", *last]
    head = [
        "for k in range(size):",
        f"    for i in range({random.choice(['k + 1, size', 'k + 1, size', 'k', 'size'])}):",
    ]
    return [*head, *(f"        {line}" for line in lines), "    t %= 3"]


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


def _sweeps(random):
    """Many steps of a stencil over one grid or two, with boundary conditions."""
    rank = random.choice([1, 2, 2, 2])
    ways = [["1:-1", ":-2", "2:"]] * 3 + [
        ["1:", ":-1"],
        ["1:size - 1", ":size - 2", "2:size"],
        ["2:-1", "3:", "1:-2"],
        [":"],
    ]
    start = random.choice(["t.copy()", "a * 2", "a[: size - n // 4] + 0", "np.pad(a, ((0, 1), (0, 0)))[::-1] + 0"])
    lines = [f"w, z = {start}, a + 1"] if rank == 2 else ["t, w, z, a = t[0] + 0, v + 1, v * v, a[-1]"]

    def update():
        axes = [random.choice(ways) for _ in range(rank)]

        def view(names="tttwwza"):
            return f"{random.choice(names)}[{', '.join(map(random.choice, axes))}]"

        form = random.choice(
            [
                "({} + {} - {} + {}) % 5",
                "np.maximum({}, {}) - {} % 3",
                "np.where({} > {}, {}, i % 3) % 7",
                "({} * {} + {} // 2) % 4",
                "({} - {}) % 3 * " + f"v[{axes[-1][0]}]",
            ]
        )
        return f"{view('ttw')} {random.choice(['=', '=', '-='])} {form.format(*(view() for _ in range(4)))}"

    edges = ["t[0] = t[1]", "t[-1] = i", "w[:1] = t[-2:-1]", "t[0] = 2 * t[1] - t[2]", "t[n * 4] = 1", "t[[0, -1]] = 0"]
    edges += ["t, w = w, t", "z = t.copy()", "z[:] = t", "s = s + t[1:].max()", "t = np.roll(t, 1, 0) - t % 2"]
    edges += ["if t[1:].min() > i - 30 + 8 * n:\n            break", "assert i < 18 + 3 * n", "z = (t[::-1] + z) % 3"]
    edges += ["t[:, -1] = t[:, -2]", "t[1:-1, 0] = w[1:-1, 1]", "t[2, 3] += 1", "w[:, 0] = v", "t = t.T + 0"] * (
        rank - 1
    )
    steps = [update() for _ in range(random.choice([1, 1, 2]))] + random.sample(edges, random.choice([0, 1, 2, 3]))
    random.shuffle(steps)
    return [*lines, "for i in range(22 + n):", *(f"    {step}" for step in steps), "v = np.append(w, z)"]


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


def _note(random, entry, index):
    """Lines that keep a record, a count or a streak of `entry` in `best`, `at` and `run`."""
    sign, extreme = random.choice(["<", "<=", ">", ">="]), random.choice(["min", "max"])
    test = random.choice([f"{entry} {sign} best", f"best {sign} {entry}", f"not {entry} {sign} best"])
    guard = random.choice([f"{index} % 3", f"{entry} != 0", f"{index} > n", f"v[{index} % size] > 0"])
    return random.choice(
        [
            [f"if {test}:", f"    best, at = {entry}, {index}"],
            [f"if {guard} and {test}:", f"    best, at = {entry}, {index}"],
            [f"if {test} and {guard}:", f"    best = {entry}", random.choice(["    run += 1", "    at = 7"])],
            [f"if {guard}:", f"    best = {extreme}({random.choice([f'best, {entry}', f'{entry}, best'])})"],
            [f"best = {random.choice([extreme, f'np.{extreme}imum'])}(best, {entry})", f"s = s + (best - {entry})"],
            [f"if {guard}:", f"    s += {entry}", *random.choice([[], ["else:", "    s -= 1", "    run += 2"]])],
            [f"run = run + 1 if {entry} {sign} 0 else 0", f"at = {extreme}(at, run)"],
            [f"run = {extreme}(run + {index} % 3 - 1, {index} % 5)", "s += run"],
            [f"if {guard}:", f"    at = {index}"],
        ]
    )


def _fold(random):
    start = f"best, at, run = {random.choice(['0', '-np.inf', 'np.inf', 's', 'odd', 's + 1'])}, -1, 0"
    end = "s = np.array([s, best, at, run], float)"
    kind = random.choice(["flat", "rows", "cell", "table"])
    if kind == "flat":
        lines = [
            "w = (a * 2 + t).ravel()",
            f"for j in range({random.choice(['len(w)', '1, len(w) - n', 'len(w) + n - 2'])}):",
        ]
        if random.random() < 0.4:
            lines += [f"    if w[{_near(random, 'j')}] > {random.choice(['1 and j > 70', '2', 'n'])}:", "        break"]
        return [start, *lines, *(f"    {line}" for line in _note(random, f"w[{_near(random, 'j')}]", "j")), end]
    outer, inner = (
        f"for {name} in range({random.choice(ways)}):"
        for name, ways in (("i", _RANGES), ("j", _INNER_RANGES + _RANGES))
    )
    entry = f"({_element(random, random.choice('aatv'), ['i', 'j', 'j'])} + {_element(random, 'a', ['j', 'i'])})"
    lines = _note(random, entry, "j")
    if kind == "rows":
        after = random.choice(["v[i] = at + run + (best > 0)", "t[i, i] = at", "t[0, i] = max(best, -5) > 1"])
        return [start, outer, f"    {start}", f"    {inner}", *(f"        {x}" for x in lines), f"    {after}", end]
    if kind == "cell":
        cell = random.choice(["v[i]", "t[i, 0]"])
        lines = [line.replace("best", cell) for line in lines]
    else:
        outer, inner = (f"for {name} in range({random.choice(_RANGES[2:5])}):" for name in "ij")
        lines = ["t[i, j] = max(0, t[i - 1, j - 1] + a[i, j], t[i, j - 1] - 1)", *_note(random, "t[i, j]", "j")]
    return [start, outer, f"    {inner}", *(f"        {line}" for line in lines), end]


def _trailing(random):
    """A cell reads one that was written a number of trips ago which only the run decides."""
    lag = random.choice(["k", "k", "k + 1", "2"])
    value = random.choice(
        ["w[j] + w[j - {}]", "min(w[j], w[j - {}] + 1)", "max(w[j - {}] - j % 2, w[j])", "w[j - {}] * 2 % 5"]
    )
    return [
        "w = t.ravel().copy()",
        "for k in ks:",
        f"    for j in range({random.choice(['k, len(w)', 'len(w)', 'len(w) - 1, k - 1, -1'])}):",
        f"        w[j] = {value.format(lag)}",
        "    w %= 11",
        "s = w",
    ]


def _rectangle(random):
    """Two loops over all cells, with a branch."""
    outer, inner = (f"for {name} in range({random.choice(_RANGES[:7])}):" for name in "ij")
    first, second, third = (_element(random, random.choice("ttav"), ["i", "j", "n"]) for _ in range(3))
    own = random.choice(["t[i, j]", "t[i, j]", "t[j, i]", "t[i - 1, j]"])
    lines = [f"if {first} + {second} < {own}:", f"    {own} = ({first} + {third}) % 5 - 2"]
    lines += random.choice([[], ["    s += 1"], [f"s = max(s, {third})"], ["else:", f"    a[i, j] = {third}"]])
    return [
        outer,
        *random.choice([[], [f"    n = int({_element(random, 't', ['i'])} > 0)"]]),
        f"    {inner}",
        *(f"        {x}" for x in lines),
    ]


def _window(random):
    """Each trip changes a part that slides, grows or shrinks, and reads what earlier trips left."""
    statements = [
        "t[i + 1 :, i] += t[i, i]",
        "t[i + 1 :, i + 1 :] -= np.outer(t[i + 1 :, i], t[i, i + 1 :]) % 3",
        "t[i:, i:] = t[i:, i:] % 5 + t[i, i:] % 2",
        "t[i, i] = t[i, :i] @ t[i, :i] % 7",
        "t[i + 1 :, i] = (a[i + 1 :, i] - t[i + 1 :, :i] @ t[i, :i]) % 5",
        "t[: i + 1, : i + 1] = t[: i + 1, : i + 1].T % 3 + 1",
        "t[1:-1, i] = t[:-2, i - 1] % 3 - t[2:, i]",
        "t[i : i + 2, i : i + 2] += t[i, i] % 3",
        "t[n : n + 3, 2 * i : 2 * i + 2] += a[n : n + 3, i : i + 1] - t[n : n + 3, :1] % 2",
        "v[i + 1 :] -= a[i + 1 :, i] * (v[i] % 3)",
        "v[i] = v[i] % 4 + 1",
        "v[:i] = (v[1 : i + 1] + v[:i]) % 7",
        "v[: i + 1] += v[i::-1] % 2",
        "v[i : i + 3] += v[i] % 3",
        "v[i:] = (v[i:] - v[i - 1 : -1]) % 5",
        "s += v[i:].sum() + t[i].max()",
    ]
    chosen = [
        line.replace("i + 1", _near(random, "i + 1"), 1)
        for line in random.sample(statements, random.choice([1, 2, 2, 3]))
    ]
    return [f"for i in range({random.choice(_RANGES[:7])}):", *(f"    {line}" for line in chosen)]


def _turn(random):
    sign, turn = random.choice(["!=", "!=", "==", "<", ">="]), random.choice(["i", "i + 1", "size - i", "0", "n"])
    lines = [f"for i in range({random.choice(_RANGES)}):", f"    for j in range({random.choice(_RANGES[:6])}):"]
    lines += [f"        if j {sign} {turn}:", f"            t[j] = (t[j] - t[j, i] * t[{_near(random, 'i')}]) % 5"]
    return lines + random.choice([[], ["        else:", "            t[j, j:] += 1"]])


def _abreast(random):
    """Each trip has a row or a column, and loops of its own along it."""
    own, way = _near(random, "i"), random.choice(["{1}, {0}", "{0}, {1}"])

    def at(array, index):
        return f"{array}[{way.format(own if random.random() < 0.95 else 'i - 1', index)}]"

    def step():
        j = _near(random, "j")
        return random.choice(
            [
                [f"{at('t', 'j')} = ({at('t', 'j - 1')} * 2 + {at('a', j)}) % 5"],
                [f"h = (h * 3 + {at(random.choice('at'), j)}) % 7", f"{at('t', 'j')} = h"],
                [f"{at('t', 'j')} = ({at('t', ':j')} @ {random.choice(['a[j, :j]', at('a', ':j')])} + 1) % 5"],
                [
                    f"{at('t', 'j:')} = ({at('t', 'j:')} + h) % 3",
                    f"h = {at('t', ':j + 1')}.{random.choice(['max', 'sum'])}()",
                ],
                [f"if {at('a', j)} > h - 3:", f"    h = (h + v[{random.choice(['j + i - 2', 'k', 'i - j'])}]) % 5"],
                [
                    f"if {at('t', j)} > 0:",
                    f"    {at('t', random.choice(['j', 'k']))} -= h",
                    "else:",
                    "    k = (k + j) % size",
                ],
                [
                    f"if {random.choice(['h > 3', 'j == i', 'j > n + 4', 'k > 5'])}:",
                    f"    {random.choice(['break', 'continue'])}",
                ],
                [
                    f"k = (k * 2 + 7 // ({random.choice(['j + 1', 'i + 1', 'i + j - n'])})) % size",
                    f"h = h + {at('t', 'k')}",
                ],
                [
                    f"for m in range({random.choice(['j', 'n', 'k % 4'])}):",
                    f"    h = (h - {at('t', 'm')} * a[m, j]) % 4",
                ],
                [f"while k > 1 and {at('a', _near(random, 'k'))} >= 0:", "    k //= 2"],
                ["w[j] = (w[j - 1] + h) % 3", "h = w.sum() + w[k]"],
            ]
        )

    lines = [
        f"for i in range({random.choice(_RANGES)}):",
        f"    h, k, w = {random.choice(['0', 'v[i]', 's'])}, i, v * i",
    ]
    for _ in range(random.choice([1, 1, 2])):
        lines.append(f"    for j in range({random.choice(_RANGES * 2 + _INNER_RANGES + ['n'])}):")
        lines += [f"        {line}" for _ in range(random.choice([1, 2, 2, 3])) for line in step()]
    return [*lines, "    " + random.choice(["s += h + k", f"{at('t', '0')} = h + k", "s = (s * 2 + h) % 9"])]


def _champion(random):
    """A search for the best position, which looks its key up again on every trip."""
    key = random.choice(["w[{}]", "abs(w[{}])", "w[{}] * v[n]", "a[{} % size, n]", "(w[{0}], -{0} % 3)"])
    test = f"{key.format(_near(random, 'j'))} {random.choice(['<', '<=', '>', '>='])} {key.format('at')}"
    start, test = random.choice(
        [("0", test), ("n - 3", test), ("-1", f"at < 0 or {test}"), ("None", f"j % 4 and (at is None or {test})")]
    )
    return [
        f"w, at = (a * 2 + t).ravel() * {random.choice(['1', 'np.arange(size * size)'])}, {start}",
        f"for j in range({random.choice(['len(w)', '1, len(w) - 1', 'len(w) + n - 2'])}):",
        f"    if {test}:",
        f"        at{random.choice([' = j', ' = j', ', s = j, w[j]', ' = j + n - 1'])}",
        "s = s + (-7 if at is None else at)",
    ]


def _restarting(random):
    """A sum of floats that starts afresh, and whose rounding decides ties."""
    step = random.choice(
        [
            "max(x, h + x)",
            "max(0.0, h + x - v[0])",
            "min(h, w[j - 1]) + x",
            "h + x if h > 0 else x",
            "np.minimum(h - x, 0.3)",
        ]
    )
    return [
        f"w, h = (a + t).ravel() * 0.1 - 0.1, {random.choice(['0.0', 'np.inf', '-0.0', 'odd'])}",
        "s = np.zeros(len(w))",
        "for j, x in enumerate(w):",
        f"    s[j] = h = {step}",
        "s = s * 10 == np.round(s * 10)",
    ]


def _listed(random):
    """A table that is a list of lists, whose numbers start as Python's."""
    first = random.choice(["0", "0.0", "1", "float('inf')", "s"])
    row = random.choice([f"[{first}] * (size + 1)", f"[{first} for _ in range(size + 1)]"])
    cell = random.choice(["c[i - 1][j]", "c[i][j - 1]", "c[i - 1][j - n]", "c[i - 1][j + 1]"])
    value = random.choice(
        [
            f"min({cell}, c[i - 1][j - 1]) + a[i, j]",
            f"{cell} + 1 if a[i, j] > 0 else c[i][j - 1]",
            f"max({cell}, a[i, j])",
        ]
    )
    return [
        f"c = [{row} for _ in range({random.choice(['size', 'size + 1'])})]",
        *random.choice([[], ["for i in range(size):", "    c[i][0] = i"]]),
        f"for i in range({random.choice(_RANGES[:5])}):",
        f"    for j in range({random.choice(_RANGES[:5])}):",
        f"        c[i][j] = {value}",
        f"s = {random.choice(['float(c[-1][-2]) if size > 1 else 0.0', 'np.array([float(sum(row)) for row in c])'])}",
    ]


def _sieve(random):
    """Cells decide whether an inner loop runs, and that loop reads cells too."""
    j = random.choice(["j", "j", "j", "j - i", "j // 2"])
    change = random.choice(
        [[f"w[j] -= w[{j}] // i"], [f"if w[{j}] == j:", "    w[j] = i"], [f"w[j % 150] = (w[{j} % 150] + 1) % 9"]]
    )
    return [
        "w = np.arange(size * size * 3)",
        f"for i in range(2, len(w){random.choice(['', ' + n - 3'])}):",
        f"    if w[i] {random.choice(['== i', '== i', '% 7 == 3'])}:",
        f"        for j in range({random.choice(['i', '2 * i', 'i * i'])}, len(w), i):",
        *(f"            {line}" for line in change),
        *random.choice([[], ["        s += 1"], ["        w[i - 1] = i"]]),
        "v = w",
    ]


def _tally(random):
    """A nest that fills a dict."""
    key = random.choice(["i * j % 37", "(i + j) % 5 + size * (j % 9)", "ks[j % 3] + i", "(i % 4, j // 2)"])
    write = random.choice([f"d[{key}] = d.get({key}, 0) + j", f"d.setdefault({key}, len(d))"])
    return [
        "d = {}",
        f"for i in range({random.choice(_RANGES)}):",
        f"    for j in range({random.choice(_INNER_RANGES)}):",
        f"        {random.choice(['', '', 'if a[i, j] >= 0: '])}{write}",
        "s = np.array([0, *d.values()])",
    ]


def _journalled(random):
    """Each trip depends on the last, and changes a few entries of a large array or list."""
    if random.random() < 0.25:
        return [
            "w = [int(k) for k in np.arange(70000) % 5]",
            "for i in range(3 * size * size):",
            f"    w.append((w[-1] * 3 + w[{random.choice(['-2 - i', 'i', '69999 + i + n // 3'])}]) % 11)",
            *random.choice([[], ["    w[-2 - w[-1]] = i"]]),
            "v = np.array(w[69980:])",
        ]
    shape, place = random.choice([("70000", "{}"), ("(300, 300)", "{}, k % 3 - 1"), ("(300, 300)", "{}")])
    first, second = (place.format(random.choice(["k", "-k", "i % 9", "k + 290 + n"])) for _ in range(2))
    steps = [
        [f"w[{first}] = (w[{second}] + i) % 13"],
        [f"if np.sum(w[{first}]) % 2:", f"    w[{second}], w[{first}] = w[{first}] + 1, i"],
        [f"while k > 0 and np.sum(w[{first}]) % 3:", f"    w[{first}] = k", "    k //= 2"],
        [f"if i > 200 and np.sum(w[{second}]) % 9 == 4:", "    break"],
    ]
    return [
        f"w, k = np.ones({shape}, np.int64), 1",
        "for i in range(3 * size * size):",
        *(f"    {line}" for step in (steps[0], *random.sample(steps, 2)) for line in step),
        f"    k = int(k + np.sum(w[{first}])) % 7",
        "v = w.ravel()[w.ravel() != 1]",
    ]


def _lagged(random):
    """A dot product at one lag after another."""
    first, second = random.choice(
        [
            ("w[: len(w) - k]", "w[k:]"),
            ("w[k:]", "w[:-k]"),
            ("w[k : k + 50]", "w[n : 50 + n]"),
            ("w[k + n - 3 :]", "w[: -k or None]"),
        ]
    )
    product = random.choice(["{} @ {}", "np.sum({} * {})", "({} * {}).mean() > 0"]).format(first, second)
    return [
        "w = (a + t).ravel() * 1.0",
        "s = np.zeros(len(w))",
        f"for k in range({random.choice(['len(w)', '1, len(w)', 'len(w) - 49', '1, len(w) // 2'])}):",
        f"    s[k] = {product}",
    ]
