"""The runtimes that `--backend` names. Each turns a model into a function from a data set to the graph's outputs."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import onnx

from py2onnx.errors import suggestion
from py2onnx.program import runtime
from py2onnx.program.storage.cases import DataSet
from py2onnx_tools.comparison import run_graph
from py2onnx_tools.errors import CommandError
from py2onnx_tools.options import RUNTIMES
from py2onnx_tools.target import users_code

Runner: TypeAlias = Callable[[DataSet], dict[str, Any]]
Backend: TypeAlias = Callable[[onnx.ModelProto], Runner]
_Run: TypeAlias = Callable[[dict[str, Any]], Any]  # from inputs by name to outputs in order

DEFAULT = "onnxruntime"
# Its own source lines, and the regions around the node that failed, would crowd out the cause.
_OPENVINOS_TRAIL = re.compile(r"Exception from src/\S+|Caught exception:|Node \S+ of type (?:If|Loop)\b")


def find_backend(name: str) -> Backend:
    """Loading and running fail with `RunError`, whatever the runtime raises."""
    if name.lower() == DEFAULT:
        return lambda model: functools.partial(run_graph, runtime.open_session(model), model)
    if name.lower() == "reference":
        return functools.partial(_open, name, _reference)
    if name.lower() == "openvino":
        sys.modules.setdefault("openvino.tools", None)  # type: ignore[arg-type]  # its import starts sending telemetry
        return functools.partial(_open, name, functools.partial(_openvino, _import("openvino")))
    module = _import(name)
    if not hasattr(module, "prepare"):
        raise CommandError(f"`{name}` lacks ONNX's backend interface: it has no `prepare(model, device)`")
    return functools.partial(_open, name, functools.partial(_standard, module))


def _import(name: str) -> Any:
    """`package.module`, or `package.module:Class`."""
    path, _, member = name.partition(":")
    path = path.removesuffix(".py")
    sys.path.append(os.getcwd())
    with users_code(f"importing the backend `{name}`"):
        try:
            module = importlib.import_module(path)
        except ModuleNotFoundError as error:
            if not f"{path}.".startswith(f"{error.name}."):
                raise
            if name in RUNTIMES:
                raise CommandError(f"the backend `{name}` is not installed", f"pip install {name}") from None
            hint = f"name {', '.join(RUNTIMES)}, or a module with ONNX's backend interface"
            raise CommandError(f"there is no backend `{name}`{suggestion(name, RUNTIMES)}", hint) from None
        return getattr(module, member) if member else module


def _open(name: str, load: Callable[[onnx.ModelProto], _Run], model: onnx.ModelProto) -> Runner:
    with _failing(f"{name} cannot load the model"):
        run = load(model)
    names = [info.name for info in model.graph.output]

    def runner(data: DataSet) -> dict[str, Any]:
        with _failing(f"{name} failed"), np.errstate(all="ignore"):
            results = run(data.inputs)
            values = [results[key] for key in names] if isinstance(results, dict) else results
            outputs = dict(zip(names, map(_plain, values), strict=True))
        return {key: outputs[key] for key in data.outputs}

    return runner


@contextlib.contextmanager
def _failing(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each runtime has exceptions of its own
        reason = " ".join(_OPENVINOS_TRAIL.sub("", str(error)).split())
        raise runtime.RunError(f"{what}: {type(error).__name__}: {reason[:400]}") from error


def _plain(value: Any) -> Any:
    """A copy, since a runtime may use its buffers again, or want to write to ours."""
    return value if value is None else [*map(_plain, value)] if isinstance(value, list) else np.array(value)


def _reference(model: onnx.ModelProto) -> _Run:
    from onnx.reference import ReferenceEvaluator

    return functools.partial(ReferenceEvaluator(model).run, None)


def _openvino(openvino: Any, model: onnx.ModelProto) -> _Run:
    core = openvino.Core()

    def load() -> Any:
        options = {"INFERENCE_PRECISION_HINT": "f32"}  # left alone, it computes in 16 bits on processors that can
        return core.compile_model(core.read_model(model.SerializeToString()), "CPU", options).create_infer_request()

    sound = [load()]  # after a failure it skips what it thinks it has done, so the model is then loaded again

    def run(inputs: dict[str, Any]) -> list[Any]:
        request = sound.pop() if sound else load()
        read = {name for port in request.model_inputs for name in port.names}  # it drops inputs that nothing reads
        # On one thread, `infer` hides a failure and returns what the last call left.
        request.start_async({name: _plain(inputs[name]) for name in read & inputs.keys()})
        request.wait()
        sound.append(request)
        return [_with_infinities(tensor.data) for tensor in request.output_tensors]

    return run


def _with_infinities(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """OpenVINO returns an infinite float64 as the largest float32."""
    if array.dtype != np.float64:
        return array
    return np.where(abs(array) == np.finfo(np.float32).max, np.copysign(np.inf, array), array)


def _standard(module: Any, model: onnx.ModelProto) -> _Run:
    prepared = module.prepare(model, "CPU")
    return lambda inputs: prepared.run([inputs[info.name] for info in model.graph.input if info.name in inputs])
