"""Lists, tuples, deques and ranges, of known and of run-time length."""

import bisect
import collections
import heapq
import math

import numpy as np
import pytest
from oracle import assert_agrees, floats, ints, operators


def arrays(*lengths):
    return [floats(length) for length in lengths]


def test_editing_numbers():
    def f(xs, i):
        xs.append(7)
        xs.insert(i, -1)
        xs.extend([8, 9])
        xs += (10,)
        xs[i] = xs.pop() + xs.pop(0)
        del xs[-2]
        xs.remove(9)
        xs.reverse()
        return xs, xs.copy(), len(xs)

    assert_agrees(f, ([1, 2, 3], 1), ([4, 5], -4), ([1, 2, 3, 4, 5, 6], 5), failing=[([1], 40)])


def test_editing_arrays():
    def f(xs, i):
        xs.insert(i, xs[0] * 2)
        xs.extend(x + 1 for x in xs[:2])
        last = xs.pop()
        xs[0] = last
        del xs[1]
        xs.reverse()
        return xs + [last], xs * 2

    assert_agrees(f, (arrays(1, 2), 1), (arrays(3), 9), (arrays(2, 3, 4, 5), -2))


def test_editing_a_known_list_at_run_time_positions():
    def f(i):
        xs = [1, 2, 3]
        xs.insert(i, 9)
        return xs.pop(i - 1), xs

    assert_agrees(f, (0,), (2,), (-1,), failing=[(7,)])


def test_popped_item_is_no_longer_in_the_list():
    def paths(n):
        stack, found = [[0]], 0
        while stack:
            path = stack.pop()
            if len(path) <= n:
                stack.append(path + [1])
                path.append(2)
                stack.append(path)
            else:
                found += sum(path)
        return found

    assert_agrees(paths, (2,), (0,), (4,))


def test_item_that_is_in_a_list_twice_is_written_after_a_pop():
    def f(x, n):
        stack = [x * 1] * n
        top = stack.pop()
        top += 1
        return stack

    assert_agrees(f, (floats(2), 3), (floats(4), 1), (floats(1), 5))


def test_adding_an_array_in_place_gives_an_array():
    def f(x):
        items = [1, 2]
        items += x
        return items

    assert_agrees(f, (floats(2),))


def test_pop_from_an_empty_list_fails():
    def f(xs, n):
        return [xs.pop() for _ in range(n)], xs

    assert_agrees(f, ([1, 2, 3], 2), ([1], 1), ([1], 0), failing=[([1], 2)])


@pytest.mark.parametrize("make", [list, lambda r: arrays(*r)], ids=["numbers", "arrays"])
def test_slices(make):
    def f(xs, a, b, step):
        return xs[a:b], xs[a:b:step], xs[::-1], xs[1:], xs[:-1], xs[-2:], xs[::step], tuple(xs)[b:]

    xs = make(range(1, 7))
    cases = [(xs, 1, 4, 2), (xs, -2, 0, -1), (xs, 9, -9, -2), (xs, -9, 9, 3), (xs[:1], 3, 1, 1), ([], 0, 1, -1)]
    assert_agrees(f, *cases, failing=[(xs, 0, 1, 0)])


def test_assigning_and_deleting_slices():
    def f(xs, a, b):
        ys, zs, ws = list(xs), list(xs), list(xs)
        xs[a:b] = [0, 0, 0]
        del ys[a:b]
        zs[::2] = [-z for z in zs[::2]]
        del ws[1::2]
        ws[:] = ws + [1]
        return xs, ys, zs, ws

    assert_agrees(f, ([1, 2, 3, 4, 5], 1, 3), ([1, 2], 5, 0), ([1, 2, 3], -2, 9))


def test_slices_of_a_known_list():
    def f(x, n):
        xs = [x, x + 1, x + 2, x + 3]
        xs[1:3] = [x * 2]
        del xs[::2]
        return xs, [1, 2, 3][:n], x.shape[::-1], slice(n, None).indices(5)

    assert_agrees(f, (floats(2, 3), 1), (floats(1, 4), -1))


def test_repetition():
    def f(x, n):
        table = [0] * (n + 2)
        table[1] = 1
        for i in range(2, n + 2):
            table[i] = table[i - 1] + table[i - 2]
        return table, n * [1.5, 2.5], [x] * n, len([None] * n), len([1] * -n)

    assert_agrees(f, (floats(2), 3), (floats(1), 0), (floats(3), 9))


def test_table_of_lists():
    def common(a, b):
        table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
        for i in range(1, len(a) + 1):
            for j in range(1, len(b) + 1):
                if a[i - 1] == b[j - 1]:
                    table[i][j] = table[i - 1][j - 1] + 1
                else:
                    table[i][j] = max(table[i - 1][j], table[i][j - 1])
        return table[-1][-1]

    assert_agrees(common, ([1, 2, 3, 4], [2, 4, 3]), ([1], [2]), ([5, 1, 5, 2, 6], [1, 5, 6, 2, 5, 6]))


def test_searching():
    def f(xs, v):
        pairs = [(x, x % 2) for x in xs]
        known = v in (1, 2, None), v in list(range(0, 40, 2)), [3, 2, 2].count(v), v not in range(1, 9, 2)
        return v in xs, xs.count(v), xs.index(2), xs.index(2, 1), (v, 0) in pairs, known

    assert_agrees(f, ([1, 2, 2], 2), ([2, 5, 2], 5), ([7, 2], 9), failing=[([3], 3)])


def test_searching_lists_of_lists():
    def f(xs):
        seen = []
        for i in range(len(xs) - 1):
            if xs[i : i + 2] in seen:
                return seen.index(xs[i : i + 2]), i
            seen.append(xs[i : i + 2])
        return -1, -1

    assert_agrees(f, ([1, 2, 3, 1, 2],), ([1, 2, 3],), ([4, 1, 1, 1],))


def test_comparisons():
    def f(a, b):
        return a == b, a != b, a < b, a >= b, a == [1, 2], a < [1, 3], (a[0], b[0]) <= (b[0], 2), a == tuple(a)

    assert_agrees(f, ([1, 2], [1, 2]), ([1, 2], [1, 2, 0]), ([2], [1, 5]), ([1, 3, 0], [1, 4]))


def test_comparing_shapes():
    def f(x, y):
        return x.shape == y.shape, x.shape[1:] != (3,), x.shape > y.shape

    assert_agrees(f, (floats(2, 3), floats(2, 3)), (floats(2, 4), floats(2, 3)), (floats(1, 3), floats(2, 1)))


def test_sorting_numbers_and_tuples():
    def f(xs, down):
        pairs = [(x % 3, -i) for i, x in enumerate(xs)]
        by_key = sorted(range(len(xs)), key=lambda i: xs[i] % 2, reverse=True)
        xs.sort(reverse=down)
        return xs, sorted(pairs), sorted(pairs, key=lambda p: p[0], reverse=True), by_key

    program = assert_agrees(f, ([3, 1, 2, 6, 4], True), ([5], False), ([], True), ([9, 3, 3, 0, 7, 8], False))
    assert "TopK" in operators(program)


def test_sorting_arrays_by_length():
    assert_agrees(lambda xs: sorted(xs, key=len, reverse=True), (arrays(2, 3, 2, 1),), (arrays(1),), ([],))


def test_sorting_a_known_number_of_things():
    def f(x):
        named = sorted([("b", x[0]), ("a", x[1]), ("c", x[2])], key=lambda pair: pair[1])
        rows = sorted([x, -x, x * x], key=lambda row: row.sum())
        return [value for _, value in named], named[0][0] == "a", rows, sorted(x), sorted(["b", "a"], key=str.upper)

    assert_agrees(f, (floats(3),), (floats(4),), (floats(5),))


def test_sorting_by_keys_that_are_lists():
    def f(xs):
        return [len(part) for part in sorted([xs[i:] for i in range(len(xs))])]

    assert_agrees(f, ([2, 1, 3, 1, 3, 1],), ([1],))


def test_beam_of_tuples():
    def search(scores, width):
        beams = [(0.0, [0])]
        for row in scores:
            grown = [(total + float(row[t]), path + [t]) for total, path in beams for t in range(len(row))]
            grown.sort(key=lambda beam: -beam[0])
            beams = grown[:width]
        return max(beams, key=lambda beam: beam[0])

    assert_agrees(search, (floats(3, 4), 2), (floats(5, 2), 3), (floats(0, 2), 1))


def test_sorting_nan_fails_rather_than_differs():
    program = assert_agrees(lambda xs: sorted(xs), ([2.0, -math.inf, 1.0],))
    with pytest.raises(Exception, match="sorts NaN"):
        program([2.0, math.nan, 1.0])


def test_heap():
    def f(xs, k):
        heap = []
        for i, x in enumerate(xs):
            heapq.heappush(heap, (x, i))
            if len(heap) > k:
                heapq.heappop(heap)
        return heap, heapq.nlargest(k, xs), heapq.nsmallest(2, xs, key=abs)

    assert_agrees(f, ([3, -1, 4, 1, 5, 9, 2, 6], 3), ([1], 0), ([2, 2, 1, 7], 9))


def test_heapify_and_bisect():
    def f(xs, v):
        ordered = []
        for x in xs:
            bisect.insort(ordered, x)
        heapq.heapify(xs)
        places = bisect.bisect_left(ordered, v), bisect.bisect(ordered, v), bisect.bisect([1, 4, 9], v)
        return heapq.heappushpop(xs, v), xs, ordered, places, list(heapq.merge(ordered, [0, 5]))

    assert_agrees(f, ([5, 3, 4, 3, 1], 3), ([2], 9), ([7, 6], 0))


def test_deque_as_a_queue():
    def distances(edges):
        far = np.full(len(edges), -1)
        far[0] = 0
        queue = collections.deque([0])
        while queue:
            node = queue.popleft()
            for other in range(len(edges)):
                if edges[node, other] and far[other] < 0:
                    far[other] = far[node] + 1
                    queue.append(other)
        return far

    assert_agrees(distances, (ints(5, 5) > 5,), (ints(8, 8) > 7,), (ints(1, 1) > 5,))


def test_deque_with_a_limit():
    def f(x, k):
        three, some = collections.deque(maxlen=3), collections.deque([0.0], k)
        means = []
        for row in x:
            three.append(row)
            some.appendleft(float(row[0]))
            means.append(sum(three) / len(three))
        some.extend([1.0, 2.0])
        return means, list(some), some.maxlen, three.maxlen, isinstance(some, collections.deque)

    assert_agrees(f, (floats(5, 2), 4), (floats(1, 3), 1), (floats(7, 1), 0))


def test_deque_methods():
    def f(xs, n):
        d = collections.deque(xs)
        d.rotate(n)
        d.extendleft([7, 8])
        d[0] += d.pop()
        known = collections.deque([1, 2, 3], maxlen=3)
        known.append(n)
        known.rotate(-1)
        return list(d), list(reversed(d)), 7 in d, list(known.copy())

    assert_agrees(f, ([1, 2, 3], 1), ([1, 2, 3, 4], -6), ([], 2))


def test_range_as_a_value():
    def f(a, b, step):
        r = range(a, b, step)
        return len(r), list(reversed(r)), r[1:], r[-1], 4 in r, r.index(a), r == range(1, 8, 3), r.stop, bool(r)

    assert_agrees(f, (1, 8, 3), (7, 0, -3), (4, 5, 1), failing=[(3, 3, 1), (1, 2, 0)])


def test_subclass_of_list():
    class History(list):
        def __init__(self, first):
            super().__init__([first])
            self.pushes = 0

        def append(self, value):
            self.pushes += 1
            super().append(value + self[-1])

    def f(xs):
        history = History(1)
        for x in xs:
            history.append(x)
        return list(history), history.pushes

    assert_agrees(f, ([1, 2, 3],), ([],))
