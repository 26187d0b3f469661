"""Running a model on ONNX Runtime, and saying in the user's terms why a run failed."""

from __future__ import annotations

import difflib
import json
import re
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from py2onnx.program.storage.metadata import CHECKS_KEY, lookup
from py2onnx.program.storage.models import all_nodes, is_large, write_model


class RunError(RuntimeError):
    """The graph failed on these arguments, as a rule because the Python raises on them too."""


def open_session(model: onnx.ModelProto, options: Any = None, providers: Sequence[Any] | None = None) -> Any:
    """An `onnxruntime.InferenceSession` for a model of any size, on the providers that were asked for."""
    import onnxruntime

    providers = [providers] if isinstance(providers, str) else list(providers or ["CPUExecutionProvider"])
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers]
    _require_installed(names, onnxruntime.get_available_providers())
    if options is None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # a failure is raised, and need not be printed as well
    if any(node.op_type.startswith("Random") for node in all_nodes(model.graph)):
        onnxruntime.set_seed(secrets.randbits(31))  # or all sessions of one process would draw the same numbers
    session = _load(model, options, providers)
    if failed := [name for name in names if name not in session.get_providers()]:  # the runtime would use the CPU
        raise RunError(f"ONNX Runtime could not start {failed[0]}; are its drivers and libraries installed?")
    return session


def _require_installed(names: Sequence[str], installed: Sequence[str]) -> None:
    for name in names:
        if name not in installed:
            short = {other.removesuffix("ExecutionProvider").lower(): other for other in installed}
            near = difflib.get_close_matches(str(name).lower().removesuffix("executionprovider"), short, 1)
            hint = f"did you mean {short[near[0]]!r}?" if near else f"it has {', '.join(installed)}"
            raise ValueError(f"this ONNX Runtime has no provider {name!r}; {hint}")


def _load(model: onnx.ModelProto, options: Any, providers: Sequence[Any]) -> Any:
    from py2onnx.program.interrupting import InterruptibleSession

    try:
        if not is_large(model):
            return InterruptibleSession(model.SerializeToString(), options, providers, enable_fallback=False)
        folder = tempfile.TemporaryDirectory(prefix="py2onnx-", ignore_cleanup_errors=True)
        path = Path(folder.name, "model.onnx")
        write_model(model, path)
        session = InterruptibleSession(str(path), options, providers, enable_fallback=False)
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
    # A check is a Gather or a GatherND from one row, at an index that stands for its message.
    if site := re.search(r"idx=(\d+) must be within the inclusive range \[-1,0\]|found, index = (\d+)", text):
        if message := _checks(model).get(site[1] or site[2]):
            return RunError(message)
    reason = _reason(text)
    if index := re.search(r"idx=(-?\d+) must be within the inclusive range \[-?\d+,(-?\d+)\]", text):
        reason = f"IndexError: index {index[1]} is out of bounds for size {int(index[2]) + 1}"
    elif node and node.op_type in ("GatherElements", "GatherND") and node.name.startswith(f"{place}: "):
        return RunError(re.sub(r" #\d+$", "", node.name))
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
