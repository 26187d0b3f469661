"""What is cleaned up even without the optimiser."""

import numpy as np
from oracle import assert_agrees, floats, ints, operators
from passes.inspection import carried_counts, in_loops, uses_sequences

import py2onnx

ROWS = [(floats(n, w),) for n, w in [(5, 3), (1, 2), (8, 1)]]
NO_ROWS = (floats(0, 3),)


def canonical(model, *inputs, **options):
    return assert_agrees(model, *inputs, settings=(False, True), **options)


def test_dead_invariant_and_counting_state_is_not_carried():
    def f(x, n):
        h, unused, same, k = x, x, x * 2, 3
        for _ in range(n):
            unused = unused * h
            same, h = same, np.sin(h + same) * k
            k += 2
        return h, same, k

    assert carried_counts(canonical(f, (floats(3), 4), (floats(2), 0), (floats(2), -2))) == [1]


def test_counter_of_a_loop_that_breaks():
    def f(x):
        k = 10
        for v in x:
            k -= 3
            if v > 0.5:
                break
        return k

    canonical(f, (floats(9),), (floats(0),), (np.zeros(4, np.float32),))


def test_while_that_counts_has_no_condition():
    def f(x, i, n):
        i = min(i, 100)  # or the loop would check it for overflow
        while i <= n:
            x = np.cos(x) + i
            i += 3
        return x, i

    program = canonical(f, *[(floats(2), i, n) for i, n in [(0, 7), (5, 5), (6, 5), (-4, 2), (9, -9), (0, 6)]])
    assert not in_loops(program).keys() & {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}


def test_loop_that_tests_after_its_trip():
    def f(x, n):
        i = 0
        while True:
            x = np.cos(x)
            i += 2
            if i >= n:
                break
        return x, i

    canonical(f, *[(floats(2), n) for n in (7, 0, -3, 2, 6)])


def test_appending_is_a_scan_output():
    def f(x):
        h, rows, sums = x.sum(axis=0), [], []
        for row in x:
            h = np.tanh(h + row)
            rows.append(h)
            sums.append(h.sum())
        return np.stack(rows, axis=1), np.concatenate(rows), rows[len(x) // 2], np.array(sums)

    program = canonical(f, *ROWS, failing=[NO_ROWS])
    assert not uses_sequences(program) and not in_loops(program)["Concat"]


def test_returned_list_is_split_once():
    def f(x):
        rows = [x.sum(axis=0)]
        for row in x:
            rows.append(rows[-1] * row)
        return rows

    program = canonical(f, *ROWS, NO_ROWS)
    assert not operators(program)["SequenceInsert"] and not in_loops(program)["Concat"]


def test_reading_the_last_items():
    def fibonacci(n):
        out = [0, 1]
        for i in range(n):
            out.append(out[-1] + out[i])
        return out

    def too_short(x):
        out = []
        for v in x:
            out.append(v + out[-2] if v > 0 else v)
        return out

    assert not in_loops(canonical(fibonacci, (6,), (0,), (1,)))["Concat"]
    signs = lambda *values: (np.array(values, np.float32),)
    assert not in_loops(canonical(too_short, signs(-1, -2, 3, 4), signs(), failing=[signs(-1, 2)]))["Concat"]


def test_conditional_appends_and_break():
    def f(x):
        kept = []
        for row in x:
            if row[0] > 0.8:
                break
            if row[0] > 0:
                kept.append(np.exp(row))
            elif row[0] > -0.5:
                kept.append(row)
                kept.append(-row)
        return kept

    program = canonical(f, (floats(30, 2) * 0.8,), (floats(30, 3),), (-np.ones((2, 2), np.float32),), NO_ROWS)
    assert not operators(program)["SequenceInsert"] and not in_loops(program)["Concat"]


def test_growing_by_concatenation():
    def f(x):
        below, beside, above = x[:0], x[:1].T, x[:1]
        for row in x:
            below = np.concatenate([below, row[None]])
            beside = np.hstack([beside, x.T * row[0]])
            above = np.vstack([row * 2, above])
        return below, beside, above

    assert not in_loops(canonical(f, *ROWS, NO_ROWS))["Concat"]


def test_reading_all_that_has_grown():
    def f(x):
        seen = [x[0]]
        for row in x:
            seen.append(np.stack(seen).mean(axis=0) + row)
        return np.stack(seen)

    assert not uses_sequences(canonical(f, *ROWS))


def test_appends_of_an_inner_loop():
    def f(x):
        out = []
        for i in range(len(x)):
            for j in range(i):
                out.append(x[i] - x[j])
        return out

    assert not operators(canonical(f, *ROWS, NO_ROWS))["SequenceInsert"]


def test_ragged_items_stay_a_sequence():
    def f(x):
        return [x[:i] for i in range(len(x))]

    assert operators(canonical(f, *ROWS, NO_ROWS))["SequenceInsert"]


def test_items_that_must_agree_because_they_are_stacked():
    def f(x):
        return np.stack([row[row > 0] for row in x])

    program = canonical(f, (np.eye(3),), (np.ones((2, 4)),), failing=[(np.tri(3),), (np.ones((0, 2)),)])
    assert not uses_sequences(program)


def test_small_branches_become_selections():
    def collatz(n):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    assert not operators(canonical(collatz, (27,), (1,)))["If"]


def test_branch_that_guards_an_index_stays():
    def f(x, i):
        return x[i] if i < len(x) else x[0] * 0

    assert operators(canonical(f, (floats(3), 1), (floats(3), 7)))["If"]


def test_arms_that_do_the_same_are_merged():
    def f(x, flag):
        if flag:
            y = np.tanh(x @ x.T)
        else:
            y = np.tanh(x @ x.T)
        return y

    assert not operators(canonical(f, (floats(2, 3), True), (floats(1, 2), False)))["If"]


def test_branches_on_one_condition_are_merged():
    def f(x, flag):
        y = np.exp(x) if flag else np.sin(x)
        if not flag:
            y = np.tanh(y) if flag else y @ y.T
        return y

    assert operators(canonical(f, (floats(2, 3), True), (floats(1, 2), False)))["If"] == 1


def test_checks_keep_their_order():
    def f(x, a, b):
        for v in x:
            assert v < a, "first"
            assert b > 0, "second"
        return x

    program = py2onnx.compile_model(f, (ints(3), 10, 1))
    for args, message in [((np.array([5]), 0, 0), "first"), ((np.array([0, 5]), 1, 0), "second")]:
        try:
            program(*args)
        except py2onnx.RunError as error:
            assert message in str(error)
        else:
            raise AssertionError("the run did not fail")
    assert program(ints(0), 0, 0).shape == (0,)


def test_list_of_vectors_as_a_stack():
    def f(x):
        pending, total = [], x.sum(axis=0)
        for row in x:
            pending.append(row * 2)
            if row[0] > 0:
                pending.insert(1, total * 1)
                pending[0] = -row
        while pending:
            total = np.sin(total + pending.pop())
        return total

    assert not uses_sequences(canonical(f, *ROWS, NO_ROWS))
