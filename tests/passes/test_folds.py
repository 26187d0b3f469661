"""Records, conditional totals and recurrences of sums and maxima, for all trips at once."""

import numpy as np
import pytest
from oracle import assert_agrees, ints
from passes.inspection import carried_counts
from passes.rewriting import check

NAN, INF = np.nan, np.inf
VECTORS = [(np.array(x, float),) for x in ([3, 1, 4, 4, 1, 0], [], [NAN, 2, 5, NAN, 5], [-INF] * 3, [INF, INF], [-1])]
VECTORS += [(ints(40, low=-5).astype(float),), (np.array([0.0, -0.0] * 10),)]
PAIRS = [(ints(n, high=3), ints(m, high=3)) for n, m in [(5, 6), (20, 30), (0, 3), (3, 0), (1, 17)]]


def first_best(x):
    best, at = -np.inf, -1
    for i, value in enumerate(x):
        if value > best:
            best, at = value, i
    return best, at


def last_odd_least(x):
    best, at = np.inf, -1
    for i in range(len(x)):
        if i % 2 and not x[i] > best:
            best, at = x[i], i
    return best, at


def rises(x):
    count, total, last = 0, 0.0, -1
    for i in range(1, len(x)):
        if x[i] > x[i - 1]:
            count, total, last = count + 1, total + x[i] - x[i - 1], i
    return count, total, last


def best_gain(x):
    low, best = np.inf, 0.0
    for value in x:
        if value < low:
            low = value
        elif value - low > best:
            best = value - low
    return best, 1 / np.float64(low)


def longest_streak(x):
    run = longest = 0
    for value in x:
        run = run + 1 if value > 0 else 0
        longest = max(longest, run)
    return longest


def past_the_end(x):
    best = 0.0
    for i in range(len(x)):
        if x[i] > 3:
            best = max(best, x[i + 3])
    return best


def increasing(x):
    lengths = np.ones(len(x), np.int64)
    for i in range(len(x)):
        for j in range(i):
            if x[j] < x[i] and lengths[j] + 1 > lengths[i]:
                lengths[i] = lengths[j] + 1
    return lengths


@pytest.mark.parametrize(
    "function", [first_best, last_odd_least, rises, best_gain, longest_streak, past_the_end, increasing]
)
def test_what_is_noted_of_a_vector(function):
    with np.errstate(all="ignore"):
        assert "fold_at_once" in check(function, VECTORS)


def test_a_record_that_feeds_its_entries_stays_a_loop():
    def f(x):
        best = 0.0
        for value in x:
            if np.cos(value + best) > best:
                best = np.cos(value + best)
        return best

    assert "fold_at_once" not in check(f, [VECTORS[0], VECTORS[1], VECTORS[6]])


def test_a_python_number_that_an_element_replaces_is_carried_as_one_value():
    def f(x):
        best = 0.5
        for value in x:
            if value > best:
                best = value / 2
        return best

    assert carried_counts(assert_agrees(f, VECTORS[0], VECTORS[1], VECTORS[6]))[-1] == 1


def sum_until(x):
    total, counts = 0.0, np.zeros(5, np.int64)
    for i in range(len(x)):
        if x[i] > 3 and x[i + 1] > 3:
            break
        total += x[i]
        counts[int(x[i])] += 1
    return total, counts


def test_the_trip_that_breaks_is_found_first():
    quiet = ints(400, high=4).astype(float)
    ends = [np.r_[quiet[:n], tail] for n in (0, 40, 63, 64, 400) for tail in ([], [4], [4, 4, 9])]
    assert "find_the_exit_first" in check(sum_until, [(x,) for x in ends])


def distance_by_rows(a, b):
    previous = list(range(len(b) + 1))
    for i, x in enumerate(a):
        row = [i + 1]
        for j, y in enumerate(b):
            row.append(min(previous[j + 1] + 1, row[j] + 1, previous[j] + int(x != y)))
        previous = row
    return previous


def ways_to_pay(coins, b):
    ways = np.ones(len(b) + 1, np.int64)
    for coin in coins:
        for amount in range(coin, len(ways)):
            ways[amount] += ways[amount - coin]
    return ways


def chain_order(a, b):
    sizes = b + 1
    n = len(sizes) - 1
    cost, cut = np.zeros((n, n)), np.zeros((n, n), np.int64)
    for length in range(1, n):
        for i in range(n - length):
            j = i + length
            cost[i, j] = np.inf
            for k in range(i, j):
                total = cost[i, k] + cost[k + 1, j] + sizes[i] * sizes[k + 1] * sizes[j + 1]
                if total < cost[i, j]:
                    cost[i, j], cut[i, j] = total, k
    return cost, cut


def reads_its_own_cell(a, b):
    best = b.copy()
    for i in range(len(b)):
        for step in a:
            if step <= i:
                best[i] = max(best[i], best[i - step] + 1)
    return best


@pytest.mark.parametrize("function", [distance_by_rows, ways_to_pay, chain_order, reads_its_own_cell])
def test_rows_of_tables(function):
    assert "fold_at_once" in check(function, PAIRS)


def shortest_paths(a, b):
    cost = a[:, None] * b - 1  # which has negative cycles, so that a trip may read what an earlier one changed
    for k in range(len(a)):
        for i in range(len(a)):
            for j in range(len(a)):
                if cost[i, k] + cost[k, j] < cost[i, j]:
                    cost[i, j] = max(cost[i, k] + cost[k, j], -9)
    return cost


def smooth_a_cube(a, b):
    old = a[:, None, None] * b[:, None] + b
    new, change = old.copy(), 0
    for i in range(1, len(a)):
        for j in range(len(b) - 1, 0, -1):
            for k in range(len(b) - 1):
                new[i, j, k] = old[i - 1, j, k] + new[i, j - 1, k + 1]
                change = max(change, abs(new[i, j, k] - old[i, j, k]))
    return new, change


@pytest.mark.parametrize("function", [shortest_paths, smooth_a_cube])
def test_whole_nests(function):
    assert "fill_nests" in check(function, [*PAIRS, (PAIRS[0][0] + 1, PAIRS[0][1] + 1)])


def test_the_best_cell_of_a_table_that_is_filled_by_diagonals():
    def align(a, b):
        score, best, end = np.zeros((len(a) + 1, len(b) + 1)), 0, (0, 0)
        for i in range(1, len(a) + 1):
            for j in range(1, len(b) + 1):
                match = score[i - 1, j - 1] + (2 if a[i - 1] == b[j - 1] else -1)
                score[i, j] = max(0, match, score[i - 1, j] - 1, score[i, j - 1] - 1)
                if score[i, j] > best:
                    best, end = score[i, j], (i, j)
        return float(best), end

    assert "fill_by_diagonals" in check(align, PAIRS)


def test_array_that_only_an_early_return_sets():
    def f(x, n, limit):
        for _ in range(n):
            if limit > 5:
                return int(x.sum()), x + 1
        return 3, x

    assert_agrees(f, *[(np.arange(3.0), n, limit) for n in (5, 0, 50) for limit in (40, 2)])


def best_stretch(x):
    best = total = 0.0
    for value in x * 0.1:
        total = max(value, total + value)
        best = max(best, total)
    return best, best * 10 == round(best * 10) if np.isfinite(best) else False


def waiting_times(x):
    waits = np.zeros(len(x))
    for i in range(1, len(x)):
        waits[i] = max(0.0, waits[i - 1] + x[i - 1] * 0.3 - x[i] * 0.2 - 0.1)
    return waits, waits * 10 == np.round(waits * 10)  # which shows the last bit


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("function", [best_stretch, waiting_times])
def test_a_float_sum_that_restarts_rounds_as_python_does(function):
    long = ints(900, low=-4, high=5).astype(float)
    spoiled = [(np.where(np.arange(900) == 400, odd, long),) for odd in (NAN, INF, -INF)]
    assert "fold_at_once" in check(function, [*VECTORS, (long,), *spoiled])


def test_a_search_for_the_best_position_carries_its_key():
    def f(x, first):
        best = first
        for i in range(len(x)):
            if abs(x[i]) > abs(x[best]):
                best = i
        return best

    assert {"carry_the_key", "fold_at_once"} <= check(f, [(*x, first) for x in VECTORS for first in (0, -1, 7)])


def test_a_search_with_any_test_leaps_from_change_to_change():
    def f(x):
        best = None
        for i in range(len(x)):
            if i % 3 and (best is None or (x[i], i % 2) < (x[best], best % 2)):
                best = i
        return -1 if best is None else best

    numbers = [x for x in VECTORS if not np.isnan(x[0]).any()]
    assert "fold_at_once" in check(f, [*numbers, (ints(300).astype(float),), (-np.arange(300.0),)])
