"""Dicts and sets whose keys come from the data."""

import collections
import copy

import numpy as np
from oracle import assert_agrees, assert_refused, ints, operators

TOKENS = [([3, 1, 3, 7, 1, 3],), ([2],), ([5, 4, 4, 9],)]


def test_counting():
    def f(tokens):
        counts = {}
        for token in tokens:
            counts[token] = counts.get(token, 0) + 1
        return list(counts.items()), len(counts), max(counts, key=counts.get, default=-1), 3 in counts

    assert_agrees(f, *TOKENS, ([],))


def test_counter():
    def f(tokens):
        counts = collections.Counter(tokens)
        return counts.most_common(2), counts[4], sum(counts.values())

    assert_agrees(f, *TOKENS, ([],))


def test_grouping():
    def f(tokens):
        places, sums = collections.defaultdict(list), collections.defaultdict(int)
        for i, token in enumerate(tokens):
            places[token].append(i)
            sums[token % 2] += token
        return [(token, sum(found)) for token, found in places.items()], sorted(sums.items())

    assert_agrees(f, *TOKENS)


def test_comprehension_and_editing():
    def f(tokens):
        last = {token: i for i, token in enumerate(tokens)}
        before, other = last.copy(), copy.copy(last)
        last.update({0: -1})
        first = last.pop(tokens[0])
        other[tokens[0]] += 1
        return list(reversed(last.items())), first, last.pop(9, -1), before == other, before[1], last.setdefault(4, 8)

    assert_agrees(f, TOKENS[0], ([1, 9, 4],), failing=TOKENS[1:2])


def test_least_recently_used():
    def misses(tokens):
        cache, count = collections.OrderedDict(), 0
        for token in tokens:
            if token in cache:
                cache.move_to_end(token)
                continue
            cache[token], count = token * token, count + 1
            if len(cache) > 2:
                cache.popitem(last=False)
        return count, list(cache.values())

    assert_agrees(misses, *TOKENS)


def test_visited_cells():
    def walk(moves):
        x = y = 0
        seen = {(0, 0)}
        for step, move in enumerate(moves):
            x, y = x + int(move[0]), y + int(move[1])
            if (x, y) in seen:
                return step, len(seen)
            seen.add((x, y))
        return -1, len(seen)

    assert_agrees(walk, (np.array([[1, 0], [0, 1], [-1, -1]]),), (ints(5, 2, low=1),), (ints(0, 2),))


def test_distinct_integers_need_no_loop():
    def f(x):
        return len(set(x)), sorted(set(x.tolist())), max(set(x))

    assert "Loop" not in operators(assert_agrees(f, (ints(9, high=4),), (ints(1),)))


def test_set_operations():
    def f(a, b):
        a, b = set(a), {token for token in b if token}
        a.discard(7)
        tests = a == b, a <= b, a.isdisjoint(b), a > {3}
        return len(a & b) / len(a | b), sorted(a - b), sorted(a ^ b), tests

    assert_agrees(f, ([3, 1, 3, 7], [1, 0, 2]), ([2], [2]), ([4], [0]))


def test_order_of_a_set_of_ints():
    def f(tokens):
        return list(set(tokens)), list(set(range(len(tokens))) - set(tokens))

    drawn = [ints(count, low=low, high=high) for count in (3, 7, 30, 200) for low, high in ((0, 40), (-9, 10**6))]
    assert_agrees(f, *[(each.tolist(),) for each in drawn], ([-1, -2, 2**62, 8, 0, -(2**61)],), settings=(True,))


def test_order_of_a_changed_set_is_refused():
    def f(tokens):
        members = set(tokens)
        members.discard(3)
        return list(members)  # here

    assert_refused(f, TOKENS[0], "cannot repeat their order")


def test_returning_one_is_refused():
    def f(tokens):
        return {token: 1 for token in tokens}  # here

    assert_refused(f, TOKENS[0], "dict or set with run-time keys")
    assert_refused(lambda key: {key: 1}, [2], "dict or set with run-time keys")  # here
