"""An LSTM over a batch of sequences of different lengths, written with no thought of a compiler."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class MyLSTM(chainer.Chain):
    def __init__(self, width):
        super().__init__()
        self.width = width
        with self.init_scope():
            self.gates = L.Linear(2 * width, 4 * width)

    def forward(self, xs):
        lengths = [x.shape[0] for x in xs]
        steps = max(lengths)
        alive = (np.arange(steps)[None, :] < np.array(lengths)[:, None]).astype(np.float32)
        h = np.zeros((len(xs), self.width), dtype=np.float32)
        c = np.zeros_like(h)
        padded = F.pad_sequence(xs)
        for t in range(steps):
            i, o, f, g = F.split_axis(self.gates(F.concat((padded[:, t], h))), 4, axis=1)
            new_c = F.sigmoid(f) * c + F.sigmoid(i) * F.tanh(g)
            new_h = F.sigmoid(o) * F.tanh(new_c)
            keep = F.broadcast_to(F.expand_dims(alive[:, t], 1), h.shape)
            h = new_h * keep + h * (1.0 - keep)
            c = new_c * keep + c * (1.0 - keep)
        return h
