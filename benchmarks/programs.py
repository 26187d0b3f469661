"""What the benchmark compiles: ordinary code, with nothing done for the compiler's sake."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class Unrolled(chainer.Chain):
    """A cell over time. Past its length, a row's state freezes and its outputs are zero."""

    def __init__(self, cell):
        super().__init__()
        with self.init_scope():
            self.cell = cell

    def forward(self, xs, states, lengths):
        outputs = []
        for t, x in enumerate(xs):
            stepped = self.cell(*states, x)
            stepped = stepped if isinstance(stepped, tuple) else (stepped,)
            alive = np.broadcast_to((t < lengths)[:, None], stepped[-1].shape)
            outputs.append(stepped[-1] * alive.astype(np.float32))
            states = tuple(F.where(alive, new, old) for new, old in zip(stepped, states))
        return F.stack(outputs), states


class PeepholeCell(chainer.Chain):
    """An LSTM with peepholes and layer normalisation, for which ONNX has no operator."""

    def __init__(self, width):
        super().__init__()
        self.width = width
        with self.init_scope():
            self.gates = L.Linear(2 * width, 4 * width)
            self.norm = L.LayerNormalization(4 * width)
            self.cell_norm = L.LayerNormalization(width)
            self.peep = chainer.Parameter(chainer.initializers.Normal(0.1), (3, width))

    def forward(self, xs):
        h = c = np.zeros((xs.shape[1], self.width), np.float32)
        for x in xs:
            i, f, g, o = F.split_axis(self.norm(self.gates(F.concat((x, h)))), 4, axis=1)
            c = F.sigmoid(f + self.peep[1] * c) * c + F.sigmoid(i + self.peep[0] * c) * F.tanh(g)
            h = F.sigmoid(o + self.peep[2] * c) * F.tanh(self.cell_norm(c))
        return h


class GreedyDecoder(chainer.Chain):
    def __init__(self, words, width):
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(words, width)
            self.cell = L.StatelessLSTM(width, width)
            self.output = L.Linear(width, words)

    def forward(self, h, limit):
        c, word, words = None, np.ones(len(h), np.int32), []
        for _ in range(limit):
            c, h = self.cell(c, h, self.embed(word))
            word = self.output(h).array.argmax(axis=1).astype(np.int32)
            words.append(word)
            if (word == 0).all():
                break
        return np.stack(words, axis=1)


def fill_rows(xs):
    out, h = np.empty_like(xs), np.zeros_like(xs[0])
    for t in range(len(xs)):
        h = np.sin(h + xs[t])
        out[t] = h
    return out


def append_rows(xs):
    out, h = [], np.zeros_like(xs[0])
    for x in xs:
        h = np.sin(h + x)
        out.append(h)
    return np.stack(out)


def row_statistics(xs):
    return np.array([np.sqrt(((x - x.mean()) ** 2).sum()) for x in xs])


def beam_search(transitions, width, steps):
    paths, scores = np.zeros((1, 1), np.int64), np.zeros(1, transitions.dtype)
    for _ in range(steps):
        totals = (scores[:, None] + transitions[paths[:, -1]]).ravel()
        best = np.argsort(-totals, kind="stable")[:width]
        paths = np.concatenate([paths[best // len(transitions)], (best % len(transitions))[:, None]], axis=1)
        scores = totals[best]
    return paths[0], scores[0]


def viterbi(emissions, transitions):
    best, origins = emissions[0], []
    for emission in emissions[1:]:
        totals = best[:, None] + transitions
        origins.append(totals.argmax(axis=0))
        best = totals.max(axis=0) + emission
    path = [int(best.argmax())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return path[::-1]


def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    table[:, 0], table[0] = np.arange(len(a) + 1), np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            change = table[i - 1, j - 1] + (a[i - 1] != b[j - 1])
            table[i, j] = min(change, table[i - 1, j] + 1, table[i, j - 1] + 1)
    return table[-1, -1]


def long_source(blocks):
    """The text of a function `program(x, n)` with a loop, a branch and plain arithmetic in each block."""
    block = """
    x = np.tanh(x * {k} + 1) - x.mean()
    if x.sum() > {k}:
        x = x - np.exp(x * 0.01)
    rows = [x]
    for t in range(n):
        x = np.sin(x + t * {k})
        rows.append(x)
    x = np.stack(rows).mean(axis=0)"""
    return repeated_source(block, blocks)


def repeated_source(block, count):
    body = "".join(block.format(k=k + 2) for k in range(count))
    return f"import numpy as np\n\ndef program(x, n):{body}\n    return x\n"
