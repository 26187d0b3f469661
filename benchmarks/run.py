"""`make bench`: every figure of docs/performance.md, on one thread and on all cores."""

import argparse
import importlib
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SUITES = ("inference", "products", "classics", "writing", "gradients", "compiling", "exporting", "generating")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def measure(suite, threads):
    importlib.import_module("measuring")  # first, since it makes Chainer importable
    importlib.import_module("numpy").random.seed(0)
    return list(importlib.import_module(suite).figures(threads))


def in_new_process(suite, threads):
    """NumPy reads its thread count once, when it is imported."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, suite, threads).result()


def times(ratio):
    return f"{ratio:.0f}x" if ratio >= 20 else f"{ratio:.1f}x" if ratio >= 3 else f"{ratio:.2f}x"


def row(figure, on_all_cores):
    target = (
        f"at least {figure.at_least}x" if figure.at_least else f"at most {figure.at_most}x" if figure.at_most else ""
    )
    cells = [
        figure.work,
        f"cost against {figure.of}" if figure.of else "speed-up over eager",
        times(figure.ratio),
        "" if figure.seconds is None else f"{figure.seconds * 1000:,.{2 if figure.seconds < 0.01 else 0}f} ms",
        target + ("" if figure.is_met else ": **missed**"),
        times(on_all_cores.ratio) if on_all_cores else "",
    ]
    return f"| {' | '.join(cells)} |"


def draw(figures, path):
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "py2onnx"})
    from matplotlib import pyplot

    speed_ups = [figure for figure in figures if figure.of is None and not figure.is_detail]
    shown = sorted(speed_ups, key=lambda figure: figure.ratio)
    chart, axes = pyplot.subplots(figsize=(8, 0.32 * len(shown) + 0.9), layout="constrained")
    colours = ["#2a6fb0" if figure.ratio >= 1 else "#c0504d" for figure in shown]
    labels = [figure.work.replace("`", "") for figure in shown]
    bars = axes.barh(labels, [figure.ratio - 1 for figure in shown], left=1, color=colours)
    axes.bar_label(bars, [times(figure.ratio) for figure in shown], padding=3)
    axes.set(xscale="log", xlabel="speed-up over eager Python, one thread")
    axes.set_xlim(min(shown[0].ratio / 3, 1), shown[-1].ratio * 2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.spines[["top", "right"]].set_visible(False)
    chart.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description="Measure py2onnx. The exit status is 1 if a target is missed.")
    parser.add_argument("--suite", action="append", choices=SUITES, help="only this one; may be repeated")
    parser.add_argument("--one-thread", action="store_true", help="leave out the figures on all cores")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups to this SVG file")
    options = parser.parse_args()
    cores, figures = os.cpu_count() or 1, []
    print(f"| Work | Ratio | One thread | Time | Target | {cores} threads |\n|---|---|--:|--:|---|--:|")
    for suite in options.suite or SUITES:
        alone = in_new_process(suite, 1)
        together = [] if options.one_thread or cores == 1 else in_new_process(suite, cores)
        others = {(figure.work, figure.of): figure for figure in together}
        for figure in alone:
            print(row(figure, others.get((figure.work, figure.of))), flush=True)
        figures += alone
    if options.chart:
        draw(figures, options.chart)
    return 0 if all(figure.is_met for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
