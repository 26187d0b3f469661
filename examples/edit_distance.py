"""Levenshtein's distance between two sequences of tokens, one table cell at a time."""

import numpy as np


def edit_distance(source, target):
    cost = np.add.outer(np.arange(len(source) + 1), np.arange(len(target) + 1))
    for i, a in enumerate(source):
        for j, b in enumerate(target):
            if a == b:
                cost[i + 1, j + 1] = cost[i, j]
            else:
                cost[i + 1, j + 1] = 1 + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
    return cost[-1, -1]
