"""A transformer encoder over padded sentences, for any batch size and length."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

PADDING = -1


def positions(length, width):
    angles = np.arange(length)[:, None] / 10000 ** (np.arange(0, width, 2) / width)
    table = np.empty((length, width), np.float32)
    table[:, 0::2], table[:, 1::2] = np.sin(angles), np.cos(angles)
    return table


def per_token(link, x):
    return link(x.reshape(-1, x.shape[2])).reshape(*x.shape[:2], -1)


class Layer(chainer.Chain):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        with self.init_scope():
            self.project, self.mix = L.Linear(width, 3 * width), L.Linear(width, width)
            self.feed = chainer.Sequential(L.Linear(width, 4 * width), F.relu, L.Linear(4 * width, width))
            self.norm1, self.norm2 = L.LayerNormalization(width), L.LayerNormalization(width)

    def attention(self, x, penalty):
        batch, length, width = x.shape
        parts = F.split_axis(per_token(self.project, x), 3, axis=2)
        q, k, v = (F.swapaxes(part.reshape(batch, length, self.heads, -1), 1, 2) for part in parts)
        weights = F.softmax(F.matmul(q, k, transb=True) * q.shape[3] ** -0.5 + penalty, axis=3)
        return per_token(self.mix, F.swapaxes(F.dropout(weights, 0.1) @ v, 1, 2).reshape(batch, length, width))

    def forward(self, x, penalty):
        x = per_token(self.norm1, x + self.attention(x, penalty))
        return per_token(self.norm2, x + per_token(self.feed, x))


class Encoder(chainer.Chain):
    def __init__(self, words=50, width=16, heads=4, depth=2):
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(words, width, ignore_label=PADDING)
            self.layers = chainer.ChainList(*[Layer(width, heads) for _ in range(depth)])

    def forward(self, tokens):
        x = self.embed(tokens)
        x = x + positions(*x.shape[1:])
        penalty = np.where(tokens == PADDING, -1e9, 0)[:, None, None]
        for layer in self.layers:
            x = layer(x, penalty)
        return x


def example(lengths=(6, 3)):
    tokens = np.random.randint(0, 50, (len(lengths), max(lengths)), np.int32)
    tokens[np.arange(max(lengths)) >= np.array(lengths)[:, None]] = PADDING
    return (tokens,)
