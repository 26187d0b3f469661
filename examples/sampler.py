"""Sampling from a small recurrent language model, with a temperature and top-k, in plain NumPy."""

import numpy as np

START, END = 1, 0


def pick(logits, temperature, k):
    """One of the `k` likeliest words. A temperature of 0 always gives the best."""
    if temperature == 0:
        return np.argmax(logits)
    best = np.argsort(-logits)[:k]
    weights = np.exp((logits[best] - logits.max()) / temperature)
    return np.random.choice(best, p=weights / weights.sum())


def sampler(embedding, recurrent, output, temperature, k, limit):
    """A sentence of at most `limit` words. Each run of the graph draws another."""
    words, state = [START], np.zeros(len(recurrent), embedding.dtype)
    while len(words) <= limit and words[-1] != END:
        state = np.tanh(embedding[words[-1]] + state @ recurrent)
        words.append(int(pick(state @ output, temperature, k)))
    return np.array(words)[1:]
