"""`make portability`: the programs of the model tests, on OpenVINO.

The tests run as usual, which holds each graph against Python on ONNX Runtime. The graph then has to give the same
outputs on OpenVINO, in a process of its own, since a model can crash or hang a runtime.
"""

import argparse
import collections
import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS))

import py2onnx

py2onnx.compat.enable()

import oracle

_PATIENCE = 30  # seconds for one model


class Recorder:
    """A pytest plugin that tries on OpenVINO whatever a test gives to `assert_agrees`."""

    def __init__(self, static_shapes):
        self.static_shapes = static_shapes
        self.verdicts = []
        self._test, self._assert_agrees = "", oracle.assert_agrees

    def pytest_runtest_setup(self, item):
        self._test = f"{item.path.stem.removeprefix('test_')}: {item.name.removeprefix('test_')}"

    def assert_agrees(self, model, *inputs, **options):
        tried = program = self._assert_agrees(model, *inputs, **{**options, "settings": (True,)})
        if self.static_shapes:
            with warnings.catch_warnings(action="ignore"):
                tried = py2onnx.compile_model(
                    model, inputs[0], static_shapes=True, train=options.get("train", False), stateful=False
                )
        self.verdicts.append((self._test, *verdict(tried, inputs[:1] if self.static_shapes else inputs)))
        return program


def verdict(program, inputs):
    graph = program.model.graph
    if any(not port.type.HasField("tensor_type") for port in (*graph.input, *graph.output)):
        return "takes or returns a list or None", ""
    session = program.open_session()
    cases = [(feeds, session.run(None, feeds)) for feeds in (program.feeds(*args) for args in inputs)]
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.pickle")
        job.write_bytes(pickle.dumps((program.model.SerializeToString(), cases)))
        command = [sys.executable, str(Path(__file__).with_name("on_openvino.py")), str(job)]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE)
        except subprocess.TimeoutExpired:
            return "hangs", ""
    outcome, _, detail = done.stdout.strip().partition("\n")
    return (outcome, detail) if outcome else ("crashes", " ".join(done.stderr.split())[-200:])


def main():
    parser = argparse.ArgumentParser(description="Run the model tests' graphs on OpenVINO.")
    parser.add_argument("--static-shapes", action="store_true", help="compile for the example's sizes, and run that")
    parser.add_argument("-k", default="", help="only the tests that this pytest expression selects")
    options = parser.parse_args()
    recorder = Recorder(options.static_shapes)
    oracle.assert_agrees = recorder.assert_agrees
    status = pytest.main(["-q", "--tb=line", "-k", options.k, str(TESTS / "model")], plugins=[recorder])
    for test, outcome, detail in recorder.verdicts:
        print(f"{test:<60} {outcome}{': ' + detail if detail else ''}")
    counts = collections.Counter(outcome for _, outcome, _ in recorder.verdicts)
    print(f"\n{len(recorder.verdicts)} programs: " + "; ".join(f"{n} {outcome}" for outcome, n in counts.most_common()))
    return status or (0 if counts["agrees"] else 1)


if __name__ == "__main__":
    sys.exit(main())
