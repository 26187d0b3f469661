"""Running a model on ONNX Runtime, and saying in the user's terms why a run failed."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from py2onnx.storage.metadata import CHECKS_KEY, lookup
from py2onnx.storage.models import all_nodes, is_large, write_model


class RunError(RuntimeError):
    """The graph failed on these arguments, as a rule because the Python raises on them too."""


def open_session(model: onnx.ModelProto, options: Any = None, providers: Sequence[Any] | None = None) -> Any:
    """An `onnxruntime.InferenceSession` for a model of any size."""
    import onnxruntime

    if options is None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # a failure is raised, and need not be printed as well
    providers = providers or ["CPUExecutionProvider"]
    try:
        if not is_large(model):
            return onnxruntime.InferenceSession(model.SerializeToString(), options, providers)
        folder = tempfile.TemporaryDirectory(prefix="py2onnx-", ignore_cleanup_errors=True)
        path = Path(folder.name, "model.onnx")
        write_model(model, path)
        session = onnxruntime.InferenceSession(str(path), options, providers)
    except Exception as error:  # ONNX Runtime's exceptions share no base class
        raise RunError(f"ONNX Runtime cannot load the model: {_reason(str(error))}") from error
    session.weights_folder = folder  # the runtime maps the weights, so the files must last as long as the session
    return session


def explain(model: onnx.ModelProto, error: Exception) -> RunError:
    """The error of a failed run, with the source line and the message that the model records for it."""
    text = str(error)
    names = re.findall(r"Name:'(.*?)' Status Message", text)
    node = next((node for node in all_nodes(model.graph) if names and node.name == names[-1]), None)
    place = node.doc_string if node else ""
    # A check is a Gather from one row, at an index that stands for its message.
    if site := re.search(r"idx=(\d+) must be within the inclusive range \[-1,0\]", text):
        if message := _checks(model).get(site[1]):
            return RunError(message)
    reason = _reason(text)
    if index := re.search(r"idx=(-?\d+) must be within the inclusive range \[-?\d+,(-?\d+)\]", text):
        reason = f"IndexError: index {index[1]} is out of bounds for size {int(index[2]) + 1}"
    elif node:
        reason = f"{node.op_type} failed: {reason}"
    place = place or (names[-1] if names else "")
    return RunError(f"{place}: {reason}" if place else reason)


def _checks(model: onnx.ModelProto) -> dict[str, Any]:
    try:
        return dict(json.loads(lookup(model, CHECKS_KEY) or "{}"))
    except (ValueError, TypeError):
        return {}


def _reason(text: str) -> str:
    """The runtime's message without its status codes and its own C++ source positions."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text.rpartition("Status Message: ")[2])
    text = re.sub(r"\S+\.(?:cc|h|cpp):\d+ .*? was false\. ", "", text)
    text = re.sub(r"\S+\.(?:cc|h|cpp):\d+ (?:[^()]*\(.*?\)(?: const)?(?: \[with .*?\])? |\w+ )", "", text)
    return " ".join(text.split())
