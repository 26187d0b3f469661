import numpy as np
import pytest
from oracle import assert_agrees

import py2onnx
from py2onnx.passes.loops.flat import flattening


@pytest.fixture
def flattened(monkeypatch):
    """The loops that were given a flat form."""
    found, form = [], flattening._all_at_once
    monkeypatch.setattr(flattening, "_all_at_once", lambda loop, joined: (form(loop, joined), found.append(loop))[0])
    return found


def ints(*values):
    return np.array(values, np.int64)


def reals(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def dots(starts, columns, x):
    y = np.empty(len(starts) - 1)
    for i in range(len(y)):
        y[i] = x[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
    return y


def dots_by_element(starts, columns, x):
    y = np.zeros(len(starts) - 1)
    for i in range(len(y)):
        for j in range(starts[i], starts[i + 1]):
            y[i] += x[j] * x[columns[j]]
    return y


def dots_in_a_total(starts, columns, x):
    y = np.zeros(len(starts) - 1)
    for i in range(len(y)):
        total = 0.0
        for j in range(starts[i], starts[i + 1]):
            total += x[j] * x[columns[j]]
        y[i] = total
    return y


def transposed_product(starts, columns, x):
    y = np.zeros(len(x))
    for i in range(len(starts) - 1):
        for j in range(starts[i], starts[i + 1]):
            y[columns[j]] += x[j] * x[i]
    return y


def extremes(starts, columns, x):
    y = np.zeros(len(starts) - 1)
    for i in range(len(y)):
        piece = x[starts[i] : starts[i + 1]]
        if len(piece):
            y[i] = piece.max() - piece.min() * piece.argmax() + piece.mean() + piece[-1]
    return y


def selections(starts, columns, x):
    total = 0.0
    for a, b in zip(starts[:-1], starts[1:]):
        piece = x[a:b]
        total += piece[piece > 0].sum() + (piece[1:] * piece[:-1]).sum() + (piece > 1).any()
    return total


def bags(starts, columns, x):
    table = x[:, None] * np.arange(3.0)
    out = np.zeros((len(starts) - 1, 3))
    for i in range(len(out)):
        rows = table[columns[starts[i] : starts[i + 1]]]
        out[i] = rows.sum(0) + x[starts[i] : starts[i + 1]] @ rows + (rows.T * 2).sum(1)
    return out


def pieces(starts, columns, x):
    out = [x[:1]]
    for a, b in zip(starts[:-1], starts[1:]):
        out.append(np.tanh(x[a:b]) * a)
    return np.concatenate(out)


def listed(starts, columns, x):
    return [x[a:b] + np.arange(len(x[a:b])) for a, b in zip(starts[:-1], starts[1:])]


def running_offset(starts, columns, x):
    out, at = [], 0
    for width in columns:
        piece = x[at : at + width]
        out.append(piece - piece.sum())
        at += width
    return np.concatenate(out)


def runs(starts, columns, x):
    return np.concatenate([np.full(abs(width), value) for width, value in zip(columns, x)])


def counts(starts, columns, x):
    out = np.zeros(len(x), np.int64)
    for i in columns:
        out[i] += 1
    return out


def counts_in_a_list(starts, columns, x):
    out = [0] * len(x)
    for i in columns:
        out[i] += 1
    return out


def flows(starts, columns, x):
    out = x.copy()
    for i in range(len(columns)):
        out[columns[i]] += x[i]
        out[columns[i] // 2] -= x[i] * 3
    return out


def table_under_a_condition(starts, columns, x):
    out = np.zeros((9, 9))
    for i, j, value in zip(starts, columns, x):
        if value > 0:
            out[i, j] -= value
        else:
            out[j, 0] += 1
    return out


def centroids(starts, columns, x):
    points = x[:, None] * np.arange(3.0)
    sums, sizes = np.zeros((9, 3)), np.zeros(9)
    for label, point in zip(columns, points):
        sums[label] += point
        sizes[label] += 1
    return sums, sizes


def largest(starts, columns, x):
    high, low = np.full(9, -np.inf), np.zeros(9)
    for i, value in zip(columns, x):
        high[i] = max(high[i], value)
        low[i] = min(value, low[i])
    return high, low


def normalised_in_place(starts, columns, x):
    out = np.zeros_like(x)
    for a, b in zip(starts[:-1], starts[1:]):
        weights = np.exp(x[a:b])
        out[a:b] = weights / weights.sum()
    return out


def overlapping(starts, columns, x):
    out = np.ones_like(x)
    for a, value in zip(columns, x):
        out[a : a + 3] += value
        out[a:] -= x[a:]
    return out


def windows(starts, columns, x):
    padded = np.concatenate([x, x, x, x])
    return [padded[abs(a) : abs(a) + len(x)] @ x + (padded[abs(a) : abs(a) + len(x)] * x).sum() for a in columns]


def guarded(starts, columns, x):
    out, k = np.zeros(9), len(starts) - 1
    for i in columns:
        if k != 0 and i > 2:
            out[i] += 12 // k + (x[k + 4] if k + 4 < len(x) else 1)
    return out


def strided(starts, columns, x):
    return np.concatenate([x[a:b:2][::-1] for a, b in zip(starts[:-1], starts[1:])] + [x])


def chosen_items(starts, columns, x):
    out, total = [], np.float64(0)
    for i in range(len(starts) - 1):
        for j in range(starts[i], starts[i + 1]):
            if x[j] > 0:
                out.append(j + i)
                total += x[j]
    return out, total


def smoothed_runs(starts, columns, x):
    y, levels = np.zeros(len(starts) - 1), []
    for i in range(len(y)):
        level = 0.0
        for j in range(starts[i], starts[i + 1]):
            level = max(level / 2, x[j])
            levels.append(float(level))
        y[i] = level
    return y, levels


def records(starts, columns, x):
    high = np.zeros(9)
    for i, value in zip(columns, x):
        if value > high[i]:
            high[i] = value
    return high


def reads_its_counts(starts, columns, x):
    out = np.ones(len(x))
    for i in columns:
        out[i] += out[0]
    return out


def adds_to_another_place(starts, columns, x):
    out = np.ones(len(x))
    for i in columns:
        out[i] = out[i // 2] + 1
    return out


def ranks(starts, columns, x):
    seen, out = np.zeros(len(x)), []
    for i in columns:
        seen[i] += 1
        out.append(seen[i])
    return out


def pieces_with_state(starts, columns, x):
    level = 1.0
    for a, b in zip(starts[:-1], starts[1:]):
        level = (x[a:b] * level).sum() + 1
    return level


COLUMNS = ints(3, 0, 3, 1, 7, 2, 3, 5)
INPUTS = [
    (ints(0, 2, 3, 7), COLUMNS, reals(8)),
    (ints(0, 0, 4, 4, 1, 8, 8), ints(0, -1, 2, 2, -8, 0, 1, 1), reals(8)),
    (ints(-5, -2, -1, -7), COLUMNS, reals(8)),
    (ints(0), ints(2), reals(3)),
    (ints(1, 1, 1), ints(0), reals(3)),
    (ints(0, 3, 5, 8), COLUMNS, np.array([1, np.nan, 2, -np.inf, -np.inf, np.inf, 0, 1])),
]
FLAT = [dots, dots_by_element, dots_in_a_total, transposed_product, extremes, selections, bags, pieces, listed]
FLAT += [running_offset, runs, counts, counts_in_a_list, flows, table_under_a_condition, centroids]
FLAT += [largest, normalised_in_place, overlapping, windows, guarded, strided, chosen_items, smoothed_runs, records]


@pytest.mark.parametrize("function", FLAT)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_trips_become_flat_data(function, flattened):
    assert_agrees(function, *INPUTS, settings=(True,), rtol=1e-9, atol=1e-12)
    assert flattened


@pytest.mark.parametrize("function", [reads_its_counts, adds_to_another_place, ranks, pieces_with_state])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_trips_that_see_each_other_stay(function, flattened):
    assert_agrees(function, *INPUTS, settings=(True,))
    assert not flattened


def test_slices_past_the_end_and_of_unequal_widths():
    clipped, unequal = (ints(0, 5, 99), COLUMNS, reals(8)), (ints(0, 5, 99), COLUMNS, reals(9))
    assert_agrees(dots, INPUTS[0], clipped, failing=[unequal, (ints(0, 5), COLUMNS, reals(5))])


def test_no_pieces_cannot_be_joined():
    assert_agrees(runs, INPUTS[0], failing=[(ints(), ints(), reals(3))])


def test_additions_keep_their_order():
    x = np.array([1e16, 1, -1e16, 1, 3, 1e-3, 1e16, 7])
    assert_agrees(flows, INPUTS[0], (ints(), ints(0, 1, 0, 0, 1, 2, 1, 0), x), rtol=0, atol=0)


def two_lookups(a, b, x):
    out = np.zeros(4)
    for i, j in zip(a, b):
        value = x[i]
        out[j] += value
    return out


@pytest.mark.parametrize(("a", "b", "line"), [(ints(0, 9), ints(9, 0), 4), (ints(9, 0), ints(0, 9), 3)])
def test_the_first_failure_is_the_one_reported(a, b, line):
    program = py2onnx.compile_model(two_lookups, (ints(0, 1), ints(0, 1), reals(3)))
    with pytest.raises(py2onnx.RunError, match=f":{two_lookups.__code__.co_firstlineno + line}\\b"):
        program(a, b, reals(3))


def large_counts(places, start):
    out = [start] * 20
    for i in places:
        out[i] += 1
    return out


def test_a_count_that_overflows_fails():
    program = assert_agrees(large_counts, (ints(1, 1), 5), (ints(1, 1), 2**63 - 3))
    with pytest.raises(py2onnx.RunError, match="Overflow"):
        program(ints(1, 1, 1), 2**63 - 3)


@pytest.mark.parametrize("function", [extremes, flows, dots])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_older_opsets(function):
    assert_agrees(function, *INPUTS, settings=(True,), opset=15)
