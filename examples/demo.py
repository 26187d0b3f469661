"""Compile MyLSTM once, check it against Chainer on other batches, time both, and save it. Run it with `make demo`."""

import os

# One thread for each side, so that the times compare. NumPy reads these as it loads.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import inspect
import shutil
import sys
import time
import timeit
from pathlib import Path

import numpy as np
import onnxruntime
from rich.console import Console
from rich.syntax import Syntax
from rich.table import Table

import py2onnx
from py2onnx.display.drawing import to_svg

py2onnx.compat.enable()
import chainer
from my_lstm import MyLSTM

WIDTH = 64
EXAMPLE = (4, 2, 3)
BATCHES = [(1,), (200,), (9, 30, 2, 7, 7), tuple(range(5, 101, 5))]


def sequences(lengths):
    return [np.random.uniform(-1, 1, (length, WIDTH)).astype(np.float32) for length in lengths]


def milliseconds(function, xs):
    return 1000 * min(timeit.repeat(lambda: function(xs), number=1, repeat=5))


def compare(model, program):
    """A table of the error and of both times on each batch, and whether all of them agree."""

    def eager(xs):
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            return model(xs).array

    table = Table("batch", "steps", "largest error", "Chainer", "ONNX Runtime", "speed-up")
    for column in table.columns:
        column.justify = "right"
    agrees = True
    for lengths in BATCHES:
        xs = sequences(lengths)
        error = np.abs(program(xs) - eager(xs)).max()
        agrees &= error < 1e-4
        slow, fast = milliseconds(eager, xs), milliseconds(program, xs)
        steps = f"{min(lengths)} to {max(lengths)}" if len(lengths) > 1 else f"{lengths[0]}"
        table.add_row(f"{len(xs)}", steps, f"{error:.1e}", f"{slow:.2f} ms", f"{fast:.2f} ms", f"{slow / fast:.0f}x")
    return table, agrees


def main():
    console = Console(markup=False, highlight=False)
    np.random.seed(0)
    model, example = MyLSTM(WIDTH), [sequences(EXAMPLE)]

    console.rule("The source: examples/my_lstm.py")
    console.print(Syntax(inspect.getsource(MyLSTM.forward), "python", dedent=True, word_wrap=True, theme="ansi_dark"))

    console.rule("Compiled once")
    start = time.perf_counter()
    program = py2onnx.compile_model(model, example)
    console.print(f"From {len(EXAMPLE)} sequences of lengths {EXAMPLE}, in {time.perf_counter() - start:.2f} s:")
    console.print(f"  {', '.join(map(str, program.inputs))}  ->  {', '.join(map(str, program.outputs))}\n")

    console.rule("The same graph on other batches, one thread")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    program.open_session(options)
    table, agrees = compare(model, program)
    console.print(table)
    if not agrees:
        sys.exit("The graph disagrees with Chainer.")

    console.rule("Saved")
    folder = py2onnx.generate_testcase(model, example, output_dir="out/my_lstm")
    program.save("out/my_lstm.onnx")
    console.print("out/my_lstm.onnx  the model:    .venv/bin/py2onnx dump out/my_lstm.onnx")
    console.print(f"{folder}/      a test case:  .venv/bin/py2onnx run {folder}")
    if shutil.which("dot"):
        Path("out/my_lstm.svg").write_text(to_svg(program.model), "utf-8")
        console.print("out/my_lstm.svg   its picture")


if __name__ == "__main__":
    main()
