import numpy as np
from oracle import assert_agrees, assert_refused, floats, ints


class Box:
    def __init__(self, value):
        self.value = value


def test_alias_sees_a_write_in_a_loop():
    def f(x, n):
        y = x
        z = x + 0
        for i in range(n):
            y += i
            z = z + 1
        return x, y, z

    assert_agrees(f, (floats(2), 3), (floats(4), 0))


def test_views_of_views():
    def f(x):
        x.reshape(-1)[0] -= 1
        column = x.T[1]
        column[::2] = 9
        for row in x:
            row[-1] *= 2
        return x, column

    assert_agrees(f, (floats(3, 2),), (floats(4, 3),))


def test_buffers_swap():
    def f(x, n):
        previous, current = x.copy(), np.zeros_like(x)
        for t in range(n):
            for j in range(len(x)):
                current[j] = previous[j - 1] + t
            previous, current = current, previous
        return previous, current

    assert_agrees(f, (floats(3), 3), (floats(5), 2), (floats(2), 0))


def test_write_to_one_of_two_arrays():
    def f(flag):
        a, b = np.zeros(2), np.zeros(2)
        chosen = a if flag else b
        chosen += 1
        return a, b

    assert_agrees(f, (True,), (False,))


def test_write_to_an_array_that_may_be_the_argument():
    def f(x, flag):
        y = x if flag else x * 2
        x[0] = 5
        return y

    assert_agrees(f, (floats(2), True), (floats(3), False))


def test_write_through_a_view_that_a_loop_picked():
    def f(x):
        best = x[0]
        for row in x:
            if row.sum() > best.sum():
                best = row
        best *= 0
        return x

    assert_agrees(f, (floats(4, 2),), (floats(1, 3),), (floats(9, 2),))


def test_view_that_no_trip_picked_is_not_read_from_an_empty_array():
    def f(x, n):
        part = x * 2
        for i in range(n):
            if i == 1:
                part = x[::-1]
        x += 1
        return part

    assert_agrees(f, (floats(3), 2), (floats(0), 0), (floats(0), 1), (floats(2), 1))


def test_array_is_the_argument_until_some_trip_replaces_it():
    def f(x, n):
        y = x
        for i in range(n):
            if i == 2:
                y = y * 2
            y += 1
        return x, y

    assert_agrees(f, (floats(2), 1), (floats(3), 0), (floats(1), 5))


def test_write_after_a_long_run_of_joins_reaches_the_first_array():
    def f(x, n):
        kept = {"first": x + 0}
        y = kept["first"]
        for k in tuple(map(str, range(50))):
            if n > int(k):
                y = y * 1.01
        y += 1
        return kept["first"], y

    assert_agrees(f, (floats(2), 3), (floats(3), 0), settings=[True])


def test_write_after_a_long_run_of_loops_reaches_the_argument():
    def f(x, n):
        for k in tuple(map(str, range(40))):
            for _ in range(n):
                x = x * 0.5 + int(k)
        x += 1
        return x

    assert_agrees(f, (floats(2), 3), (floats(3), 0), settings=[True])


def test_one_of_two_lists_grows():
    def f(x):
        low, high = [], []
        for value in x:
            (high if value > 0 else low).append(value)
        return low, high

    assert_agrees(f, (floats(6),), (floats(0),), (floats(20),))


def test_list_is_replaced_in_a_loop():
    def f(x):
        chunk, sums = [], []
        for value in x:
            chunk.append(int(value))
            if len(chunk) == 3:
                sums.append(sum(chunk))
                chunk = []
        return sums, chunk

    assert_agrees(f, (ints(7),), (ints(0),), (ints(9),))


def test_array_is_written_after_it_was_appended():
    def f(x):
        rows = []
        for row in x:
            fresh = row * 2
            rows.append(fresh)
            fresh += 1
        return rows

    assert_agrees(f, (floats(3, 2),), (floats(1, 4),), (floats(0, 1),))


def test_one_array_appended_many_times():
    def f(x, n):
        h, rows = x * 1, []
        for _ in range(n):
            h += 1
            rows.append(h)
        return rows

    assert_agrees(f, (floats(2), 3), (floats(3), 0), (floats(1), 5))


def test_view_in_a_list_is_never_miscompiled():
    def f(x, n):
        h, rows = x * 1, []
        for _ in range(n):
            h += 1  # here
            rows.append({"tail": h[1:]})
        return rows

    assert_refused(f, (floats(2), 3), "may or may not change")


def test_items_of_a_list_argument_are_written():
    def f(xs):
        for x in xs:
            x *= 2
        xs[0][0] = 7
        xs[-1] += 1
        return xs

    assert_agrees(f, ([floats(2), floats(3)],), ([floats(1)],))


def test_table_as_a_list_of_lists():
    def f(a, b):
        table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
        for i in range(1, len(a) + 1):
            above, row = table[i - 1], table[i]
            for j in range(1, len(b) + 1):
                if a[i - 1] == b[j - 1]:
                    table[i][j] = table[i - 1][j - 1] + 1
                else:
                    row[j] = max(above[j], row[j - 1])
        return table[-1][-1], table

    assert_agrees(f, (ints(4, high=3), ints(5, high=3)), (ints(0), ints(2)), (ints(9, high=3), ints(7, high=3)))


def test_table_of_three_levels():
    def f(n):
        table = [[[0] * n for _ in range(n)] for _ in range(2)]
        for i in range(n):
            table[i % 2][i][0] = i
        return table

    assert_agrees(f, (2,), (3,), (0,))


def test_lists_of_arrays_in_a_list():
    def f(x):
        table = [[a * b for b in x] for a in x]
        table[0][-1] = table[0][0] * 2
        return np.array(table), [sum(row) for row in table]

    assert_agrees(f, (floats(2, 3),), (floats(3, 1),))


def test_list_iterators_follow_the_list():
    def f(values):
        forward, backward = iter(values), reversed(values)
        while next(forward, None) is not None:
            pass
        values.pop()
        rest = list(backward)
        values += [1, 2]
        return next(forward, -1), rest

    assert_agrees(f, ([1, 2],), ([5],))


def test_repeated_row():
    def f(n):
        table = [[0] * n] * n
        table[0][0] = 1
        return table

    assert_agrees(f, (3,), (1,), (5,))


def test_item_that_is_written_on_later_trips():
    def f(x):
        groups, group = [], None
        for value in x:
            if group is None or value == 0:
                group = []
                groups.append(group)
            group.append(value)
        return groups

    assert_agrees(f, (ints(4),), (np.array([1, 0, 2, 3, 0, 0, 4], ints(1).dtype),), (ints(0),))


def test_object_is_remade_on_every_trip():
    def f(x):
        box = Box(x[0])
        for row in x:
            box = Box(box.value + row)
            box.value *= 2
        return box.value

    assert_agrees(f, (floats(3, 2),), (floats(1, 4),))


def test_objects_in_a_list_of_run_time_length():
    def f(x):
        boxes = [Box(value) for value in x]
        for i in range(1, len(boxes)):
            boxes[i].value += boxes[i - 1].value
        return [box.value for box in boxes]

    assert_agrees(f, (floats(3),), (floats(6),), (floats(0),))


def test_the_model_is_left_alone():
    class Counter:
        calls = 0

        def __init__(self):
            self.total, self.seen = np.zeros(2, np.float32), []

        def __call__(self, x):
            self.total += x
            self.calls += 1
            self.seen.append(x)
            if x[0] > 0:
                self.extra = x
            return self.total, self.calls, len(self.seen), getattr(self, "extra", -x)

    model = Counter()
    assert_agrees(model, (np.ones(2, np.float32),), (-np.ones(2, np.float32),), stateful=False)
    assert not model.total.any() and not model.calls and not model.seen and not hasattr(model, "extra")
