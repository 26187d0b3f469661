"""Runs pickled models and their cases on another runtime. Prints each verdict and its reason, as a line of JSON."""

import json
import pickle
import sys

import numpy as np
import onnx

from py2onnx.program.runtime import RunError, open_session
from py2onnx.program.storage.cases import DataSet
from py2onnx.program.storage.models import all_nodes
from py2onnx_tools.backends import find_backend

DOUBLE, FLOAT = onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT


def agree(got, want):
    """OpenVINO computes float64 in float32."""
    if isinstance(want, list):
        return len(got) == len(want) and all(map(agree, got, want))
    if want is None or got is None:
        return want is got
    if got.shape != want.shape:
        return False
    if want.dtype.kind != "f":
        return np.array_equal(got, want)
    scale = np.abs(want[np.isfinite(want)]).max(initial=1)
    return np.allclose(got, want, rtol=1e-3, atol=1e-3 * scale, equal_nan=True)


def in_float32(model):
    narrow = onnx.load_from_string(model.SerializeToString())
    attributes = [attribute for node in all_nodes(narrow.graph) for attribute in node.attribute]
    graphs = [narrow.graph, *(attribute.g for attribute in attributes if attribute.HasField("g"))]
    for tensor in [attribute.t for attribute in attributes] + [x for graph in graphs for x in graph.initializer]:
        if tensor.data_type == DOUBLE:
            tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype("f4"), tensor.name))
    for port in (port for graph in graphs for port in (*graph.input, *graph.output)):
        if port.type.tensor_type.elem_type == DOUBLE:
            port.type.tensor_type.elem_type = FLOAT
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == DOUBLE:
            attribute.i = FLOAT
    return narrow


def needs_float64(model, data, name):
    """Whether ONNX Runtime too gives another value for that output, once the graph is in float32."""
    feeds = {key: x.astype("f4") if x.dtype == np.float64 else x for key, x in data.inputs.items()}
    return not agree(open_session(in_float32(model)).run([name], feeds)[0], data.outputs[name])


def verdict(runtime, model, cases, failing):
    try:
        run = find_backend(runtime)(model)
    except RunError as error:
        return "does not load", str(error)
    outcome = "agrees", ""
    for number, data in enumerate(DataSet(*case) for case in cases):
        try:
            outputs = run(data)
        except RunError as error:
            outcome = "fails", f"inputs[{number}]: {error}"
            continue
        for name in (name for name, want in data.outputs.items() if not agree(outputs[name], want)):
            if runtime != "openvino" or not needs_float64(model, data, name):
                return "DIFFERS", f"inputs[{number}], {name}"
            outcome = "needs float64", f"inputs[{number}], {name}"
    for number, feeds in enumerate(failing):
        try:
            run(DataSet(feeds, {}))
        except RunError:
            continue
        return "DIFFERS", f"failing[{number}] does not fail"
    return outcome


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        while sys.stdin.buffer.peek():
            print(json.dumps(verdict(*pickle.load(sys.stdin.buffer))), flush=True)
