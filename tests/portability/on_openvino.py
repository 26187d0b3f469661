"""Runs one pickled model and its cases on OpenVINO. Prints the verdict, and on a second line the reason."""

import pickle
import sys
from pathlib import Path

import numpy as np

sys.modules["openvino.tools"] = None  # importing it would start OpenVINO's telemetry

import openvino


def reason(error):
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and not line.startswith("Exception from")]
    return " ".join(lines)[-240:]


def agree(got, want):
    """OpenVINO computes float64 in float32."""
    if got.shape != want.shape:
        return False
    if want.dtype.kind != "f":
        return np.array_equal(got, want)
    scale = np.abs(want[np.isfinite(want)]).max(initial=1)
    return np.allclose(got, want, rtol=1e-3, atol=1e-3 * scale, equal_nan=True)


def verdict(model, cases):
    core = openvino.Core()
    try:
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        compiled = core.compile_model(core.read_model(model), "CPU", settings)
    except Exception as error:
        return f"does not load\n{reason(error)}"
    names = {name for port in compiled.inputs for name in port.names}
    for number, (feeds, wanted) in enumerate(cases):
        kind = "an input with an empty array" if any(not x.size for x in (*feeds.values(), *wanted[:1])) else "an input"
        try:
            outputs = compiled.create_infer_request().infer({name: x for name, x in feeds.items() if name in names})
        except Exception as error:
            return f"fails on {kind}\ninputs[{number}]: {reason(error)}"
        for position, (got, want) in enumerate(zip(outputs.to_tuple(), wanted, strict=True)):
            if not agree(got, want):
                return f"differs on {kind}\ninputs[{number}], output {position}: {got.shape} for {want.shape}"
    return "agrees"


if __name__ == "__main__":
    print(verdict(*pickle.loads(Path(sys.argv[1]).read_bytes())))
