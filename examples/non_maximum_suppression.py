"""Greedy non-maximum suppression, as object detectors use it."""

import numpy as np


def area(boxes):
    return np.prod(np.maximum(boxes[..., 2:] - boxes[..., :2], 0), axis=-1)


def overlap(box, others):
    """Intersection over union. A box is (left, top, right, bottom)."""
    shared = area(np.hstack([np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])]))
    return shared / (area(box) + area(others) - shared)


def non_maximum_suppression(boxes, scores, threshold):
    """The indices of the boxes that no better box overlaps by more than `threshold`, best first."""
    waiting = np.argsort(-scores)
    kept = []
    while len(waiting):
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        waiting = waiting[overlap(boxes[best], boxes[waiting]) <= threshold]
    return np.array(kept, dtype=np.int64)
