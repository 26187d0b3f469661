"""Holding a graph's draws against Python's own. Both generators are seeded, so no test here flakes."""

import random

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import py2onnx


def session_of(program, seed=1):
    """A stock session: unlike a program's own, it keeps the runtime's seed."""
    onnx.checker.check_model(program.model, full_check=True)
    onnxruntime.set_seed(seed)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(program.model.SerializeToString(), options)


def leaves(value):
    if isinstance(value, (tuple, list)):
        return [leaf for item in value for leaf in leaves(item)]
    return [np.asarray(value)]


def distance(a, b):
    """Kolmogorov and Smirnov's statistic, scaled so that equal distributions pass 2.7 about once in a million."""
    a, b = np.sort(a), np.sort(b)
    both = np.concatenate([a, b])
    gap = np.abs(np.searchsorted(a, both, "right") / len(a) - np.searchsorted(b, both, "right") / len(b)).max()
    return gap * np.sqrt(len(a) * len(b) / (len(a) + len(b)))


def assert_same_distribution(model, *inputs, calls=400, pooled=False, failing=()):
    """Each element of the result, and their sum, is distributed as in Python over `calls` calls.

    With `pooled`, each call draws many independent rows, and one call is enough.
    """
    program = py2onnx.compile_model(model, inputs[0])
    session = session_of(program)
    names = [port.name for port in program.outputs if port.name != "checks"]
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)

    def table(draw):
        if pooled:
            return np.hstack([x.reshape(len(x), -1).astype(float) for x in leaves(draw())])
        return np.array([np.concatenate([x.ravel().astype(float) for x in leaves(draw())]) for _ in range(calls)])

    for args in inputs:
        feeds = program.feeds(*args)
        assert [(x.shape, x.dtype) for x in leaves(program(*args))] == [
            (x.shape, x.dtype) for x in leaves(model(*args))
        ]
        got, want = table(lambda: session.run(names, feeds)), table(lambda: model(*args))  # noqa: B023
        for column, (a, b) in enumerate(zip([*got.T, got.sum(1).round(5)], [*want.T, want.sum(1).round(5)])):
            assert distance(a, b) < 2.7, f"column {column}: mean {a.mean()}, Python gives {b.mean()}"
    for args in failing:
        with pytest.raises(Exception):
            model(*args)
        with pytest.raises(py2onnx.RunError):
            program(*args)
    return program
