"""`make portability`: the programs of the model tests, on OpenVINO or ONNX's reference evaluator.

Each is compiled for that runtime, and held against Python on ONNX Runtime. The graph then has to give the same outputs
on the other runtime, in a process of its own, since a model can crash or hang one. A silent difference fails the run.
`--edges` adds inputs with NaN, infinities, zeros and axes of 0 or 1, on which ONNX Runtime is the oracle.
"""

import argparse
import collections
import copy
import itertools
import json
import pickle
import select
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS))

import py2onnx

py2onnx.compat.enable()

import oracle

_PATIENCE = 60  # seconds for one model


class Recorder:
    """A pytest plugin that tries on another runtime whatever a test gives to `assert_agrees`."""

    def __init__(self, runtime, target, edges):
        self.worker, self.target, self.edges = Worker(runtime), target, edges
        self.verdicts = []
        self._test, self._assert_agrees = "", oracle.assert_agrees

    def pytest_runtest_setup(self, item):
        self._test = f"{item.path.stem.removeprefix('test_')}: {item.name.removeprefix('test_')}"

    def assert_agrees(self, model, *inputs, failing=(), rtol=1e-4, atol=1e-5, settings=(), **options):
        try:
            program = self._assert_agrees(
                model, *inputs, failing=failing, rtol=rtol, atol=atol, settings=(True,), target=self.target, **options
            )
            self.verdicts.append((self._test, *self.worker.verdict(program, inputs, failing, self.edges)))
        except py2onnx.CompileError as error:
            outcome = "BREAKS THE COMPILER" if "the compiler failed here" in str(error) else "is refused"
            self.verdicts.append((self._test, outcome, str(error).partition("\n")[0]))
        return py2onnx.compile_model(model, copy.deepcopy(inputs[0]), **options)  # the test may count its nodes


class Worker:
    """A process that runs the graphs, and is replaced when one of them crashes or hangs it."""

    def __init__(self, runtime):
        self.runtime, self._process = runtime, None

    def verdict(self, program, inputs, failing, edges):
        session, names = program.open_session(), [port.name for port in program.outputs]
        cases = [(feeds, dict(zip(names, session.run(names, feeds)))) for feeds in (program.feeds(*a) for a in inputs)]
        failing = [program.feeds(*args) for args in failing]
        for feeds in at_the_edges(cases[0][0]) if edges else ():
            try:
                cases.append((feeds, dict(zip(names, run_briefly(session, names, feeds)))))
            except Exception as error:  # a node has failed, unless the graph takes no such input or was stopped
                failing += [feeds] * ("Status Message" in str(error) and "terminate" not in str(error))
        if self._process is None:
            command = [sys.executable, str(Path(__file__).with_name("on_runtime.py"))]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        pickle.dump((self.runtime, program.model, cases, failing), self._process.stdin)
        self._process.stdin.flush()
        has_answered = select.select([self._process.stdout], [], [], _PATIENCE)[0]
        if has_answered and (line := self._process.stdout.readline()):
            return json.loads(line)
        self.close()
        return "crashes" if has_answered else "hangs", ""

    def close(self):
        if self._process is not None:
            with self._process:
                self._process.kill()
        self._process = None


def at_the_edges(feeds):
    random = np.random.default_rng(0)
    for special in ([np.nan], [np.inf, -np.inf], [0.0, -0.0]):
        spoiled = copy.deepcopy(feeds)
        for x in (x for x in spoiled.values() if x.dtype.kind == "f" and x.size):
            x.flat[random.integers(0, x.size, 2)] = random.choice(special, 2)
        yield spoiled
    for size, axis, chosen in itertools.product((0, 1), (0, -1), (feeds, list(feeds)[-1:])):
        cut = {name: x.take(range(min(size, x.shape[axis])), axis) for name, x in feeds.items() if x.ndim}
        yield feeds | {name: x for name, x in cut.items() if name in chosen}


def run_briefly(session, names, feeds):
    """A loop may never end on NaN."""
    options = onnxruntime.RunOptions()
    timer = threading.Timer(2, setattr, (options, "terminate", True))
    timer.start()
    try:
        return session.run(names, feeds, options)
    finally:
        timer.cancel()


def main():
    parser = argparse.ArgumentParser(description="Run the model tests' graphs on another runtime.")
    parser.add_argument("--runtime", choices=("openvino", "reference"), default="openvino")
    parser.add_argument("--target", help="compile for this one instead")
    parser.add_argument("--edges", action="store_true", help="also try odd values and empty axes")
    parser.add_argument("-k", default="", help="only the tests that this pytest expression selects")
    parser.add_argument("paths", nargs="*", default=[str(TESTS / "model")], help="other tests that use `assert_agrees`")
    options = parser.parse_args()
    recorder = Recorder(options.runtime, options.target or options.runtime, options.edges)
    oracle.assert_agrees = recorder.assert_agrees
    status = pytest.main(["-q", "--tb=line", "-k", options.k, *options.paths], plugins=[recorder])
    recorder.worker.close()
    for test, outcome, detail in recorder.verdicts:
        print(f"{test:<60} {outcome}{': ' + detail if detail else ''}")
    counts = collections.Counter(outcome for _, outcome, _ in recorder.verdicts)
    print(f"\n{len(recorder.verdicts)} programs: " + "; ".join(f"{n} {outcome}" for outcome, n in counts.most_common()))
    return status or int(any(outcome.isupper() for outcome in counts) or "agrees" not in counts)


if __name__ == "__main__":
    sys.exit(main())
