"""A write costs what it writes: loops that change one cell, entry or piece on each trip, at two sizes."""

import chainer.functions as F
import numpy as np
from measuring import Figure, best_times, runner

import py2onnx

_SIZES = (10_000, 100_000)


def count_in_an_array(keys):
    counts = np.zeros(len(keys), np.int64)
    for key in keys:
        counts[key] += 1
    return counts


def count_until_a_break(keys):
    counts = np.zeros(len(keys), np.int64)
    for key in keys:
        if key < 0:
            break
        counts[key] += 1
    return counts


def count_in_a_dict(keys):
    counts = {}
    for key in keys:
        counts[key] = counts.get(key, 0) + 1
    return np.array(list(counts.values()))


def count_in_documents(keys):
    counts = {}
    for document in keys.reshape(-1, min(len(keys), 50)):
        for key in document:
            counts[key] = counts.get(key, 0) + 1
    return np.array(list(counts.values()))


def totients(keys):
    found = np.arange(len(keys))
    for number in range(2, len(keys)):
        if found[number] == number:
            for multiple in range(number, len(keys), number):
                found[multiple] -= found[multiple] // number
    return found


def join_sets(size, pairs):
    parents = np.arange(size)
    for a, b in pairs:
        while parents[a] != a:
            parents[a] = parents[parents[a]]
            a = parents[a]
        while parents[b] != b:
            b = parents[b]
        parents[a] = b
    return parents


def sieve(keys):
    is_prime = np.ones(len(keys), bool)
    for number in range(2, len(keys)):
        if is_prime[number]:
            for multiple in range(number * number, len(keys), number):
                is_prime[multiple] = False
    return is_prime[2:].sum()


def shuffle(keys):
    order = np.arange(len(keys))
    for index, key in enumerate(keys):
        order[index], order[key] = order[key], order[index]
    return order


def pieces(keys):
    return np.concatenate([keys[index : index + key % 8] * 2 for index, key in enumerate(keys)])


def pieces_with_state(keys):
    level, parts = keys[0], []
    for index, key in enumerate(keys):
        parts.append(keys[index : index + key % 8] + level)
        level = (level * 3 + key) % 11
    return np.concatenate(parts)


def loss_of_pieces(x, widths):
    level, parts = x[0], []
    for width in widths:
        parts.append(F.tanh(x[:width] * level))
        level = F.tanh(level + x[width])
    return F.sum(F.concat(parts, 0) ** 2)


def loss_of_each_piece(x, widths):
    level, parts, loss = x[0], [], F.sum(x)
    for width in widths:
        parts.append(F.tanh(x[:width] * level))
        level = F.tanh(level + x[width])
    for part in parts:
        loss = loss / 2 + F.sum(part**2)
    return loss


PROGRAMS = {
    "`counts[key] += 1`": count_in_an_array,
    "The same with a `break`": count_until_a_break,
    "Counting in a dict": count_in_a_dict,
    "The same in a nest": count_in_documents,
    "A sieve": sieve,
    "A sieve of totients": totients,
    "A shuffle by swaps": shuffle,
    "Joining ragged pieces": pieces,
    "Joining pieces that depend on a state": pieces_with_state,
}


def figures(threads):
    for name, function in PROGRAMS.items():
        program = py2onnx.compile_model(function, (np.arange(6),))
        few, many = (np.random.randint(0, size, size) for size in _SIZES)
        np.testing.assert_array_equal(program(few), function(few))
        runs = [runner(program, (keys,), threads) for keys in (few, many)]
        short, long, python = best_times(*runs, lambda function=function, many=many: function(many), rounds=3)
        yield Figure(f"{name}, 100,000 trips", long / short, long, "10,000 trips", at_most=13)
        yield Figure(f"{name}, 100,000 trips", python / long, long)
    program = py2onnx.compile_model(join_sets, (6, np.ones((3, 2), np.int64)))
    unions = [(size, np.random.randint(0, size, (size // 50, 2))) for size in (100_000, 1_000_000)]
    np.testing.assert_array_equal(program(*unions[0]), join_sets(*unions[0]))
    short, long = best_times(*(runner(program, args, threads) for args in unions), rounds=3)
    yield Figure("Union-find, 20,000 unions of 1,000,000 sets", long / short, long, "a tenth of each", at_most=13)
    cases = [(np.random.rand(8), np.random.randint(1, 8, size)) for size in (1000, 10_000)]
    for name, loss in {"joined pieces": loss_of_pieces, "pieces read one by one": loss_of_each_piece}.items():
        program = py2onnx.compile_gradient(loss, (np.ones(6), np.arange(6)), ["x"])
        short, long = best_times(*(runner(program, args, threads) for args in cases), rounds=3)
        yield Figure(f"Gradient of {name}, 10,000 trips", long / short, long, "1,000 trips", at_most=13)
