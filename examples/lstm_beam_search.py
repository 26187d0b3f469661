"""Beam search through an LSTM language model. The beam's width and the length are inputs of the graph."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

END = 0


class BeamSearch(chainer.Chain):
    def __init__(self, words=12, width=8):
        super().__init__()
        with self.init_scope():
            self.embed, self.cell = L.EmbedID(words, width), L.StatelessLSTM(width, width)
            self.output = L.Linear(width, words)

    def forward(self, prompt, beam, limit):
        """The likeliest continuation of `prompt`, and its log-probability."""
        c = h = None
        for word in prompt:
            c, h = self.cell(c, h, self.embed(np.array([word])))

        paths, scores = np.zeros((1, 0), np.int64), np.zeros(1, np.float32)
        best, best_score = paths[0], np.float32(-np.inf)
        while paths.shape[1] < limit and scores.max() > best_score:
            totals = scores[:, None] + F.log_softmax(self.output(h)).array
            ending = totals[:, END].argmax()
            if paths.shape[1] > 0 and totals[ending, END] > best_score:
                best, best_score = paths[ending], totals[ending, END]
            totals[:, END] = -np.inf
            parents, words = np.unravel_index(np.argsort(-totals, axis=None, kind="stable")[:beam], totals.shape)
            paths, scores = np.column_stack([paths[parents], words]), totals[parents, words]
            c, h = self.cell(c[parents], h[parents], self.embed(words))
        return best, best_score


def example(length=3, beam=4, limit=6):
    return np.random.randint(1, 12, length), beam, limit
