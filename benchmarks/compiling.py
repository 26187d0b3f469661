"""How long compiling takes."""

import runpy
import tempfile
import tracemalloc
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import programs
from chainercv2.model_provider import get_model
from measuring import Figure, best_times, eager

import py2onnx

REPEATED = {
    "loops": """
    for t in range(n):
        x = np.sin(x + t * {k})""",
    "early returns": """
    if x.sum() > {k}:
        return x * {k}
    x = np.tanh(x) + {k}""",
}


def peak_memory(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def job(folder, source):
    path = Path(folder, f"program_{zlib.crc32(source.encode())}.py")
    path.write_text(source)
    return partial(py2onnx.compile_model, runpy.run_path(str(path))["program"], (np.ones(4), 3))


def growth(work, of, short, long):
    # Ten short runs are timed as one, so that both sides meet as many garbage collections and disturbances.
    ten_short, seconds = best_times(lambda: [short() for _ in range(10)], long, rounds=3)
    return Figure(work, 10 * seconds / ten_short, seconds, of, at_most=13)


def figures(threads):
    if threads > 1:  # the compiler uses one
        return
    model, args = get_model("resnet50"), (np.zeros((1, 3, 224, 224), np.float32),)
    ours, one_pass = best_times(partial(py2onnx.compile_model, model, args), eager(model, args))
    yield Figure("Compiling ResNet-50", ours / one_pass, ours, "one eager pass", at_most=7)
    with tempfile.TemporaryDirectory() as folder:
        jobs = [job(folder, programs.long_source(blocks)) for blocks in (10, 100)]
        yield growth("Compiling 800 lines: time", "80 lines", *jobs)
        short, long = map(peak_memory, jobs)
        yield Figure("Compiling 800 lines: memory", long / short, None, "80 lines", at_most=13)
        for name, block in REPEATED.items():
            sources = [programs.repeated_source(block, count) for count in (20, 200)]
            yield growth(f"Compiling 200 {name}", f"20 {name}", *(job(folder, source) for source in sources))
