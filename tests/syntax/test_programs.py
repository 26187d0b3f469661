"""Programs that combine constructs as people do."""

import collections
import dataclasses

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from oracle import assert_agrees, floats, ints

import py2onnx


def test_beam_search_over_python_lists():
    def f(scores, width):
        beams = [([], 0.0)]
        for row in scores:
            candidates = [(path + [k], total + float(row[k])) for path, total in beams for k in range(len(row))]
            candidates.sort(key=lambda candidate: -candidate[1])
            beams = candidates[:width]
        return beams[0]

    assert_agrees(f, (floats(3, 4), 2), (floats(5, 2), 3), (floats(0, 2), 1))


def test_beam_search_with_hypothesis_objects():
    @dataclasses.dataclass
    class Hypothesis:
        tokens: list
        score: float
        state: np.ndarray

    def f(weights, limit):
        live, finished = [Hypothesis([1], 0.0, weights[0])], []
        for _ in range(limit):
            grown = []
            for hyp in live:
                state = np.tanh(weights @ hyp.state + weights[hyp.tokens[-1]])
                for token in np.argsort(-state)[:2]:
                    new = Hypothesis(hyp.tokens + [int(token)], hyp.score + float(state[token]), state)
                    (finished if token == 0 else grown).append(new)
            live = sorted(grown, key=lambda hyp: hyp.score, reverse=True)[:2]
            if not live:
                break
        best = max(finished or live, key=lambda hyp: hyp.score / len(hyp.tokens))
        return best.tokens, best.score

    assert_agrees(f, (floats(4, 4), 3), (floats(6, 6), 5), (floats(3, 3), 0))


def test_breadth_first_search():
    def f(adjacent, start):
        distance = [-1] * len(adjacent)
        distance[start] = 0
        queue = collections.deque([start])
        while queue:
            node = queue.popleft()
            for other, linked in enumerate(adjacent[node]):
                if linked and distance[other] < 0:
                    distance[other] = distance[node] + 1
                    queue.append(other)
        return distance

    assert_agrees(f, (ints(4, 4) > 5, 0), (ints(9, 9) > 6, 3))


def test_adjacency_lists():
    def f(edges, n):
        neighbours = [[] for _ in range(n)]
        for a, b in edges:
            neighbours[a].append(int(b))
            neighbours[b].append(int(a))
        return [len(row) for row in neighbours], neighbours

    assert_agrees(f, (ints(5, 2, high=4), 4), (ints(0, 2), 2), (ints(12, 2, high=7), 7))


def test_union_find():
    def f(pairs, n):
        parent = list(range(n))

        def find(a):
            while parent[a] != a:
                parent[a] = parent[parent[a]]
                a = parent[a]
            return a

        for a, b in pairs:
            parent[find(a)] = find(b)
        return [find(a) for a in range(n)]

    assert_agrees(f, (ints(3, 2, high=5), 5), (ints(8, 2, high=9), 9), (ints(0, 2), 2))


def test_rolling_rows_of_a_table():
    def f(a, b):
        previous = list(range(len(b) + 1))
        for i, left in enumerate(a, 1):
            current = [i]
            for j, right in enumerate(b, 1):
                current.append(min(previous[j] + 1, current[-1] + 1, previous[j - 1] + (left != right)))
            previous = current
        return previous[-1]

    assert_agrees(f, (ints(4, high=3), ints(5, high=3)), (ints(0), ints(2)), (ints(7, high=3), ints(0)))


def test_runs_of_equal_values():
    def f(x):
        runs = []
        for value in x:
            if runs and runs[-1][0] == value:
                runs[-1][1] += 1
            else:
                runs.append([value, 1])
        return runs

    assert_agrees(f, (ints(6, high=2),), (ints(0),), (ints(15, high=2),))


def test_groups_that_are_filled_after_they_are_appended():
    def f(x):
        groups = []
        for value in x:
            if not groups or value == 0:
                groups.append([])
            groups[-1].append(value)
        return groups

    assert_agrees(f, (ints(6, high=3),), (ints(0),), (ints(15, high=3),))


def test_stacked_cells_keep_their_states_in_lists():
    class Stack(chainer.Chain):
        def __init__(self):
            super().__init__()
            with self.init_scope():
                self.cells = chainer.ChainList(*[L.StatelessLSTM(3, 3) for _ in range(2)])

        def forward(self, xs):
            cs, hs, history = [None] * 2, [None] * 2, [[], []]
            for x in xs:
                for depth, cell in enumerate(self.cells):
                    cs[depth], hs[depth] = cell(cs[depth], hs[depth], x)
                    x = hs[depth]
                    history[depth].append(x)
            return [F.stack(rows) for rows in history], hs

    assert_agrees(Stack(), (floats(3, 2, 3),), (floats(1, 4, 3),), failing=[(floats(0, 2, 3),)])


def test_cache_in_a_dict():
    def f(x):
        cache = {}
        for row in x:
            cache["keys"] = np.concatenate([cache["keys"], row[None]]) if "keys" in cache else row[None]
            cache["steps"] = cache.get("steps", 0) + 1
        return cache.get("keys"), cache.get("steps", 0)

    assert_agrees(f, (floats(3, 2),), (floats(0, 2),), (floats(1, 5),))


def test_best_so_far_is_a_copy():
    def f(x, n):
        best, best_loss = None, np.inf
        for _ in range(n):
            x -= 0.7 * np.sign(x)
            if (loss := np.abs(x).sum()) < best_loss:
                best, best_loss = x.copy(), loss
        return best, best_loss

    assert_agrees(f, (floats(3), 3), (floats(2), 0), (floats(5) * 4, 9))


def test_merge_of_two_sorted_arrays():
    def f(a, b):
        i = j = 0
        merged = []
        while i < len(a) or j < len(b):
            if j == len(b) or (i < len(a) and a[i] <= b[j]):
                merged.append(a[i])
                i += 1
            else:
                merged.append(b[j])
                j += 1
        return merged

    assert_agrees(f, (np.sort(floats(3)), np.sort(floats(4))), (floats(0), floats(1)), (floats(0), floats(0)))


def test_quicksort_with_a_stack():
    def f(x):
        x = x.copy()
        stack = [(0, len(x) - 1)]
        while stack:
            low, high = stack.pop()
            if low >= high:
                continue
            edge = low
            for k in range(low, high):
                if x[k] < x[high]:
                    x[k], x[edge] = x[edge], x[k]
                    edge += 1
            x[edge], x[high] = x[high], x[edge]
            stack += [(low, edge - 1), (edge + 1, high)]
        return x

    assert_agrees(f, (floats(5),), (floats(0),), (floats(17),))


def test_window_of_recent_rows():
    def f(x):
        window, means = [], []
        for row in x:
            window.append(row)
            if len(window) > 2:
                del window[0]
            means.append(sum(window) / len(window))
        return means

    assert_agrees(f, (floats(4, 2),), (floats(0, 2),), (floats(7, 3),))


def test_list_is_allocated_and_then_filled():
    def f(x):
        rows, sums = [None] * len(x), [None] * len(x)
        for rank, index in enumerate(np.argsort(x[:, 0])):
            rows[index], sums[index] = x[index] * rank, x[index].sum()
        return np.stack(rows), np.array(sums), rows

    with pytest.warns(py2onnx.CompileWarning, match="None"):
        assert_agrees(f, (floats(3, 2),), (floats(6, 1),))


def test_sums_from_an_inner_loop_are_stacked():
    def f(x, keys):
        dots, mixes = [], []
        for query in x:
            dot = mix = 0
            for key in keys:
                dot += query @ key
                mix = mix + key * query
            dots.append(dot / 2)
            mixes.append(mix)
        return np.array(dots), np.stack(mixes), F.stack(mixes), mixes, np.array([dot, dots[0]])

    with pytest.warns(py2onnx.CompileWarning):
        assert_agrees(f, (floats(3, 2), floats(2, 2)), (floats(1, 4), floats(5, 4)))


def test_linked_objects():
    class Node:
        def __init__(self, value, rest=None):
            self.value, self.rest = value, rest

    def f(x):
        head = Node(x, Node(x * 2, Node(x * 3)))
        node, total = head, 0
        while node is not None and node.value.sum() < 2:
            total = total + node.value
            node = node.rest
        return total

    assert_agrees(f, (floats(2),), (np.ones(1, np.float32) * 0.8,), (np.ones(3, np.float32),))
