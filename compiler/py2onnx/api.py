"""`compile_model`: the whole pipeline, from a Python callable to a `Program`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from py2onnx import backend, passes
from py2onnx.frontend import driver
from py2onnx.frontend.request import Request
from py2onnx.program.program import Program


def compile_model(
    model: Callable[..., Any],
    inputs: Sequence[Any],
    static_shapes: bool = False,
    train: bool = False,
    *,
    optimize: bool = True,
    kwargs: Mapping[str, Any] | None = None,
    stateful: bool | None = None,
    output_names: Sequence[str] | None = None,
    opset: int = backend.DEFAULT_OPSET,
    target: str = backend.DEFAULT_TARGET,
    substitutions: Mapping[Any, Callable[..., Any]] | None = None,
) -> Program:
    """Compile `model` to an ONNX graph that agrees with it on every input of the same kinds as `inputs`.

    `inputs` lists example arguments, or `spec`s of them. `static_shapes` pins every size to the example's. `train` is
    the value of `chainer.config.train` in the program. `optimize=False` leaves out the optimiser.

    `kwargs` holds example keyword arguments, which become inputs too. `output_names` names the result's leaves, in
    order. `substitutions` maps callables to the Python functions that are compiled in their place. `opset` is
    ONNX's operator set, from 13 to 23. `target` is the runtime that the graph is for: "onnxruntime", "openvino" or
    "reference".

    A model that keeps state between calls needs `stateful`: True carries the state as inputs and outputs (see
    `Program.stream`), and False starts every call from the model as it is now.

    Raises `CompileError`, at the user's line, for a program that has no such graph.
    """
    opset, target = backend.checked_opset(opset), backend.checked_target(target)
    request = Request(model, inputs, kwargs, static_shapes, stateful, output_names, substitutions)
    with driver.reporting(model) as progress:
        parsed = driver.parse(request, progress, train=train)
        graph = passes.canonicalize(parsed.graph)
        if optimize:
            graph = passes.optimize(graph)
        progress.now("writing the model")
        return parsed.program(backend.to_model(graph, opset=opset, target=target))
