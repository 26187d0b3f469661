"""Timing that holds up on a busy machine: contenders take turns, and each counts with its best time."""

import os
import time
from dataclasses import dataclass

import onnxruntime

import py2onnx

py2onnx.compat.enable()

import chainer


@dataclass(frozen=True)
class Figure:
    """A ratio. It is a speed-up over eager Python unless `of` says what else it is a multiple of."""

    work: str
    ratio: float
    seconds: float | None = None
    of: str | None = None
    at_least: float | None = None
    at_most: float | None = None
    is_detail: bool = False  # left out of the chart

    @property
    def is_met(self):
        return (self.at_least or 0) <= self.ratio <= (self.at_most or float("inf"))


def best_times(*contenders, seconds=2.0, rounds=5):
    """The least time of each function. A turn lasts 20 ms or more, so that a short one runs with warm caches."""
    # On one thread, processor time is the same measure, less what other processes take.
    clock = time.process_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter
    best = [float("inf")] * len(contenders)
    deadline = time.perf_counter() + seconds
    while rounds > 0 or time.perf_counter() < deadline:
        rounds -= 1
        for index, run in enumerate(contenders):
            turn = end = clock()
            while end - turn < 0.02:
                start = clock()
                run()
                end = clock()
                best[index] = min(best[index], end - start)
    return best


def session_options(threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or idle threads slow the next contender
    return options


def runner(program, args, threads):
    """Runs `program` on a stock session."""
    session = onnxruntime.InferenceSession(program.model.SerializeToString(), session_options(threads))
    feeds = program.feeds(*args)
    return lambda: session.run(None, feeds)


def eager(model, args):
    def run():
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            return model(*args)

    return run
