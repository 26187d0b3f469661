"""How long compiling takes."""

import runpy
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import programs
from chainercv2.model_provider import get_model
from measuring import Figure, best_times, eager

import py2onnx


def peak_memory(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def figures(threads):
    if threads > 1:  # the compiler uses one
        return
    model, args = get_model("resnet50"), (np.zeros((1, 3, 224, 224), np.float32),)
    ours, one_pass = best_times(partial(py2onnx.compile_model, model, args), eager(model, args))
    yield Figure("Compiling ResNet-50", ours / one_pass, ours, "one eager pass", at_most=7)
    with tempfile.TemporaryDirectory() as folder:
        jobs = []
        for blocks in (10, 100):
            path = Path(folder, f"long_{blocks}.py")
            path.write_text(programs.long_source(blocks))
            jobs.append(partial(py2onnx.compile_model, runpy.run_path(str(path))["program"], (np.ones(4), 3)))
        # Ten short runs are timed as one, so that both sides meet as many garbage collections and disturbances.
        ten_short, long = best_times(lambda: [jobs[0]() for _ in range(10)], jobs[1], rounds=3)
        yield Figure("Compiling 800 lines: time", 10 * long / ten_short, long, "80 lines", at_most=13)
        short, long = map(peak_memory, jobs)
        yield Figure("Compiling 800 lines: memory", long / short, None, "80 lines", at_most=13)
