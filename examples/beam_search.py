"""Beam search over a small recurrent language model, in plain NumPy."""

import numpy as np

START, END = 1, 0


def log_softmax(x):
    shifted = x - x.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def beam_search(embedding, recurrent, output, width, limit):
    """The likeliest sentence that the beam finds, and its log-probability. It stops once the best one has ended."""
    sentences = np.full((1, 1), START)
    states = np.zeros((1, len(recurrent)), embedding.dtype)
    scores = np.zeros(1, embedding.dtype)
    while sentences.shape[1] <= limit and sentences[0, -1] != END:
        states = np.tanh(embedding[sentences[:, -1]] + states @ recurrent)
        extended = scores[:, None] + log_softmax(states @ output)
        best = np.argsort(-extended, axis=None, kind="stable")[:width]
        parents, words = np.unravel_index(best, extended.shape)
        sentences = np.column_stack([sentences[parents], words])
        states, scores = states[parents], extended[parents, words]
    return sentences[0, 1:], scores[0]
