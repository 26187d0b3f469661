"""The likeliest sequence of tags under a linear-chain model."""

import numpy as np


def viterbi(emissions, transitions):
    """`emissions[t, tag]` and `transitions[previous, tag]` are scores. Returns the tags and their total score."""
    best = emissions[0]
    came_from = []
    for emission in emissions[1:]:
        candidates = best[:, None] + transitions
        came_from.append(np.argmax(candidates, axis=0))
        best = np.max(candidates, axis=0) + emission
    tags = [int(np.argmax(best))]
    while came_from:
        tags.append(int(came_from.pop()[tags[-1]]))
    tags.reverse()
    return tags, np.max(best)
