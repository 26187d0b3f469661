"""The programs behind the stored samples. For a new format version N, run this file with `vN` and commit that folder.

A committed folder is never written again: it stands for the files that users already have.
"""

import collections
import sys
from pathlib import Path

import numpy as np

import py2onnx

py2onnx.compat.enable()
import chainer
import chainer.functions as F
import chainer.links as L

Span = collections.namedtuple("Span", "low high")


def survey(batch, n, squash, mode):
    assert n >= 0, "a negative count"
    x = batch["x"]
    rows = [(t, squash(x[t])) for t in range(n)]
    best = (x[0], n) if n > 1 else None
    return {"rows": rows, "span": Span(x.min(), n / 2), "sizes": [len(v) for v in batch["xs"]], 0.5: (mode, best)}


def arguments(rows, n):
    x = np.linspace(-1, 1, rows * 2, dtype=np.float32).reshape(rows, 2)
    return {"x": x, "xs": [x[:size, 0] for size in range(1, rows)]}, n, np.tanh, "fast"


def network():
    weights = np.linspace(-1, 1, 4, dtype=np.float32).reshape(2, 2)
    return chainer.Sequential(L.Linear(2, 2, initialW=weights), L.BatchNormalization(2), F.softplus)


class Tally:
    def __init__(self):
        self.rows, self.last = [np.ones(1, np.float32)], None

    def __call__(self, x, log, y):
        self.rows.append(x.ravel("K") * 1)
        x += 1 if self.last is None else self.last
        self.last = y.sum()
        log.append(len(self.rows))
        return x, np.concatenate(self.rows)


def tally_arguments(rows):
    return arguments(rows, 0)[0]["x"], [0], np.ones((rows, 1), np.float32)


if __name__ == "__main__":
    folder = Path(__file__).parent / sys.argv[1]
    folder.mkdir()
    py2onnx.generate_testcase(survey, arguments(3, 2), "survey", folder)
    py2onnx.generate_testcase(network, [arguments(3, 2)[0]["x"]], "gradient", folder, backprop=True)
    py2onnx.compile_model(Tally(), tally_arguments(2), stateful=True).save(folder / "tally.onnx")
