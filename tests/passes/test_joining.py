import chainer.functions as F
import numpy as np
import pytest
from gradients.reference import assert_gradients
from oracle import assert_agrees, floats
from passes.inspection import in_loops


def with_state(x, widths):
    level, pieces, levels = x[0] * 0, [], []
    for index, width in enumerate(widths):
        piece = np.tanh(x[index : index + width] + level)
        level = piece.sum(0) / 9
        pieces.append(piece)
        levels.append(level.sum())
    return np.concatenate(pieces), level, levels


def now_and_then(x, widths):
    level, pieces = x[0] * 0, [x[:1]]
    for index, width in enumerate(widths):
        level = level / 2 + x[index]
        if index == 1100:
            break
        if index % 100 < 3:
            pieces.append(x[:width] * level)
    return np.concatenate(pieces), level


def until_the_end(x, widths):
    at, pieces = 0, []
    while at < len(widths):
        pieces.append(x[at : at + widths[at]].T)
        at += abs(int(widths[at])) + 1
    return np.concatenate(pieces, 1)


def counts_its_items(x, widths):
    pieces = []
    for width in widths:
        pieces.append(x[:width] * len(pieces) + (pieces[-1].sum() % 2 if pieces else 0))
    return np.concatenate(pieces)


def arguments(n):
    return floats(n + 1, 2).astype(np.float64), np.arange(n) * 7 % 5


@pytest.mark.parametrize("function", [with_state, now_and_then, until_the_end])
def test_pieces_are_joined_in_groups(function):
    failing = [] if function is now_and_then else [arguments(0)]
    program = assert_agrees(function, *map(arguments, (5, 1, 32, 33, 1025, 1200)), failing=failing, settings=(True,))
    assert in_loops(program)["ConcatFromSequence"]


def loss(x, widths):
    level, pieces = x[0], [x[:1]]
    for index, width in enumerate(widths):
        if index % 100 < 50:
            pieces.append(F.tanh(x[index : index + width] * level))
        level = F.tanh(level + x[index])
    return F.sum(F.cumsum(F.concat(pieces, 0), 0) ** 2)


def test_gradients_go_through_the_groups():
    program = assert_gradients(loss, *map(arguments, (5, 0, 33, 130)), names=["x"], settings=(True,))
    assert in_loops(program)["ConcatFromSequence"]


def test_a_list_that_the_loop_reads_keeps_its_items():
    program = assert_agrees(counts_its_items, *map(arguments, (5, 70)), settings=(True,))
    assert not in_loops(program)["ConcatFromSequence"]


def read_back(x, widths):
    level, pieces = x[0], [x[:1]]
    for index, width in enumerate(widths):
        if index % 7:
            pieces.append(F.tanh(x[index : index + width] * level))
        level = F.tanh(level + x[index])
    total = F.sum(level)
    for piece in pieces:
        total = total / 2 + F.sum(piece * piece) * len(piece)
    return total


def test_a_list_that_is_read_afterwards_is_cut_again():
    program = assert_agrees(read_back, *map(arguments, (5, 0, 1, 33, 1100)), settings=(True,))
    assert in_loops(program)["ConcatFromSequence"]
    program = assert_gradients(read_back, *map(arguments, (5, 0, 32, 80)), names=["x"], settings=(True,))
    assert in_loops(program)["SplitToSequence"]


def test_a_state_whose_size_changes_beside_the_pieces():
    def f(x, widths):
        queue, pieces = x[:1].repeat(3), [x[:1]]
        for index, width in enumerate(widths):
            queue = queue[1:] if width > 2 and len(queue) > 1 else np.append(queue, x[index])
            pieces.append(x[index : index + width] * queue[0])
        return np.concatenate(pieces), queue, len(queue)

    program = assert_agrees(f, *map(arguments, (5, 0, 1, 33, 1100)), settings=(True,))
    assert in_loops(program)["ConcatFromSequence"]
