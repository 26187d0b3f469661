"""Dicts, sets and records."""

import collections
import dataclasses
import enum
import types
import typing

import numpy as np
import pytest
from oracle import assert_agrees, floats


def test_dict_methods():
    def f(x):
        d = dict([("a", x)], b=x * 2)
        d.update({"c": 3}, d=4)
        d.setdefault("e", []).append(x)
        d |= {"a": -x}
        del d["c"]
        popped = d.pop("d"), d.pop("z", 0), d.get("z", 5), d.popitem()
        other = {**d.copy(), **dict.fromkeys("pq", 1)} | dict(zip("rs", (x, x)))
        return d, popped, other, len(d), "a" in d, list(reversed(d)), d == {}, {"n": len(x)} == {"n": 2}

    assert_agrees(f, (floats(2),), (floats(3),))


def test_views_are_live():
    def f(x):
        d = {"a": x, "b": x + 1}
        values = d.values()
        d["c"] = x + 2
        for key, value in d.items():
            d["c"] = d["c"] + value
        return list(values), len(values), sorted(d.keys() - {"a"}), sorted({"a", "z"} & d.keys())

    assert_agrees(f, (floats(2),), (floats(3),))


def test_values_change_in_a_loop():
    def f(x):
        stats = {"low": 0, "high": 0}
        for value in x:
            stats["high" if value > 0 else "low"] += 1
        return stats, stats[max(stats, key=stats.get)]

    assert_agrees(f, (floats(7),), (floats(0),), (-np.ones(2, np.float32),))


def test_key_that_only_some_paths_add():
    def f(x):
        d = {"x": x}
        if x.sum() > 0:
            d["bonus"] = x * 2
        return d.get("bonus", x), len(d), "bonus" in d

    assert_agrees(f, (np.ones(2),), (-np.ones(3),))


def test_run_time_number_among_known_keys():
    costs = {1: 0.5, 4: 2.0, 9: 3.5}
    moves = {(0, 1): np.ones(2), (1, 0): np.zeros(2)}

    def f(k):
        action = {1: abs, 4: lambda v: v * v}.get(k, lambda v: 0)
        return costs[k], costs.get(k + 3, -1.0), k in {4, 5}, moves.get((k % 2, 1 - k % 2)), action(-k)

    assert_agrees(f, (1,), (4,), (9,), failing=[(2,)])


def test_counting_under_known_keys():
    def f(labels):
        counts = {label: 0 for label in range(3)}
        for label in labels:
            counts[label] += 1
        return counts

    assert_agrees(f, ([0, 2, 2],), ([1],), ([],), failing=[([3],)])


def test_loop_counter_as_a_key():
    def f(x):
        states = {0: x}
        for t in range(1, 20):
            states[t] = states[t - 1] * 0.9
            states[f"h{t}"] = states[t] + 1
        return states[19], states["h7"]

    assert_agrees(f, (floats(2),), (floats(3),))


def test_missing_key_can_be_caught():
    def f(x):
        try:
            return {"a": x}["b"]
        except KeyError as error:
            return x + len(error.args[0])

    assert_agrees(f, (floats(2),))


def test_ordered_dict():
    def f(x):
        ordered = collections.OrderedDict([("a", x), ("b", x * 2)], c=x * 3)
        ordered.move_to_end("a")
        return ordered.popitem(last=False), list(ordered.items())

    assert_agrees(f, (floats(5),), (floats(1),))


def test_groups_under_known_keys():
    def f(x):
        groups, totals = collections.defaultdict(list), collections.defaultdict(lambda: 0.0)
        for value in x:
            groups["up" if value > 0 else "down"].append(value)
            totals["all"] += float(value)
        return groups["up"], len(groups["down"]), totals["all"]

    assert_agrees(f, (floats(5),), (floats(1),), (floats(0),))


def test_keys_that_a_loop_adds():
    def f(x):
        history = collections.defaultdict(list)
        for row in x:
            history["sum"].append(row.sum())
            history["max"].append(row.max())
        return [sum(values) / len(values) for values in history.values()]

    assert_agrees(f, (floats(3, 2),), (floats(1, 4),), (floats(0, 2),))


def test_counter():
    def f(n):
        counts = collections.Counter("abracadabra")
        counts["z"] += n
        counts.update(["b"])
        return counts["z"], counts["q"], counts.total(), [count for _, count in counts.most_common(2)]

    assert_agrees(f, (1,), (9,))


def test_subclass_of_dict():
    class Options(dict):
        def __getattr__(self, name):
            return self[name]

        def __missing__(self, key):
            return 1

    assert_agrees(lambda x: x * Options(scale=3).scale + Options().other, (floats(2),))


def test_sets():
    def f(x):
        a, b = {8, 1, 3}, set(range(2, 5))
        a.add(16)
        a.discard(7)
        b -= {4}
        b.update([9], (10,))
        tests = a <= b, a.isdisjoint(b), frozenset(b) == b, len({v % 2 for v in a})
        return [x * v for v in a], sorted(a | b), sorted(a & b), sorted(a ^ b), sorted(a.difference([1])), tests

    assert_agrees(f, (floats(2),))


def test_attributes_as_a_dict():
    class Config:
        def __init__(self, **options):
            self.__dict__.update(options)

    def f(x):
        config, space = Config(scale=x), types.SimpleNamespace(shift=1)
        for row in x:
            space.shift = space.shift + row
        return config.scale + space.shift, list(vars(config)), vars(space)["shift"] * x

    assert_agrees(f, (floats(2),), (floats(4),))


class Span(typing.NamedTuple):
    start: int
    stop: int = 10

    def size(self):
        return self.stop - self.start


def test_named_tuples():
    def f(n):
        Point = collections.namedtuple("Point", ["x", "y"], defaults=[0])

        class Local(typing.NamedTuple):
            value: int

        spans = [Span(i, stop=n) for i in range(n)]
        point = Point._make([n, 2])._replace(y=n + 1)
        return [span.size() for span in spans], Span(n).size(), point._asdict(), Point(n) == (n, 0), Local(n).value

    assert_agrees(f, (3,), (0,))


@dataclasses.dataclass(order=True)
class Hypothesis:
    score: float
    tokens: list = dataclasses.field(default_factory=list, compare=False)
    scale: dataclasses.InitVar[float] = 1.0
    size: int = dataclasses.field(init=False, compare=False)

    def __post_init__(self, scale):
        self.score *= scale
        self.size = len(self.tokens)


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    gain: float
    bias: float = 0.5


def test_dataclasses():
    def f(a, b):
        first, second = Hypothesis(a, scale=2.0), Hypothesis(b, [1, 2])
        settings = dataclasses.replace(Settings(a), bias=b)
        names = [field.name for field in dataclasses.fields(settings)]
        dumped = dataclasses.asdict(settings), dataclasses.astuple(second)
        return first < second, first == second, max(first, second).size, settings == Settings(a), names, dumped

    assert_agrees(f, (1.0, 2.0), (1.0, 0.5), (-1.0, 3.0))


def test_frozen_dataclass_as_a_key():
    def f(x):
        table = {Settings(1.0): x, Settings(2.0): -x}
        return table[Settings(2.0, 0.5)], Settings(3.0) in table, [key.gain for key in table]

    assert_agrees(f, (floats(2),))


def test_frozen_dataclass_cannot_change():
    def f(a):
        settings = Settings(a)
        if a < 0:
            settings.gain = 0.0
        return settings.gain

    with pytest.warns(Warning, match="FrozenInstanceError"):
        assert_agrees(f, (1.0,), failing=[(-1.0,)])


def test_dataclass_made_inside_the_program():
    def f(x):
        @dataclasses.dataclass(eq=False)
        class Running:
            total: np.ndarray
            seen: list = dataclasses.field(default_factory=lambda: [0])
            count: int = 0

            def add(self, row):
                self.total, self.count = self.total + row, self.count + 1
                self.seen.append(self.count)

        running = Running(x[0])
        for row in x:
            running.add(row)
        return running.total / running.count, running.seen

    assert_agrees(f, (floats(3, 2),), (floats(1, 4),))


def test_list_of_dataclasses_is_sorted():
    def f(xs):
        found = [Hypothesis(x, [i]) for i, x in enumerate(xs)]
        return [h.tokens[0] for h in sorted(found)], min(found, key=lambda h: abs(h.score)).score

    assert_agrees(f, ([0.5, -1.0, 0.25],), ([1.0],))


class Phase(enum.Enum):
    IDLE = 0
    RISING = 1
    FALLING = 2

    def opposite(self):
        return Phase.FALLING if self is Phase.RISING else Phase.RISING


def test_enum_as_the_state_of_a_machine():
    def f(x, start):
        phase, turns = Phase(start), 0
        for value in x:
            now = Phase.RISING if value > 0 else Phase["FALLING"]
            if now == phase.opposite():
                turns += 1
            phase = now
        return phase.value, turns, {p.name: p.value for p in Phase}, len(Phase), phase in (Phase.IDLE,)

    assert_agrees(f, (floats(6), 0), (floats(0), 2), (floats(3), 1), failing=[(floats(1), 3)])


def test_enum_made_inside_the_program():
    def f(n):
        class Mode(enum.Flag):
            READ = enum.auto()
            WRITE = enum.auto()

        mode = Mode.READ | Mode.WRITE if n > 0 else Mode.READ
        return mode.value, Mode.WRITE in mode

    assert_agrees(f, (1,), (0,))
