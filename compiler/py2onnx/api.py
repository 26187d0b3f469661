"""`compile_model`: the whole pipeline, from a Python callable to a `Program`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from py2onnx import backend, passes
from py2onnx.frontend import driver
from py2onnx.program.program import Program


def compile_model(
    model: Callable[..., Any],
    inputs: Sequence[Any],
    static_shapes: bool = False,
    train: bool = False,
    *,
    optimize: bool = True,
    stateful: bool | None = None,
) -> Program:
    """Compile `model` to an ONNX graph that agrees with it on every input of the same kinds as `inputs`.

    `inputs` lists example arguments, or `spec`s of them. `static_shapes` pins every size to the example's. `train` is
    the value of `chainer.config.train` in the program. `optimize=False` leaves out the optimiser.

    A model that keeps state between calls needs `stateful`: True carries the state as inputs and outputs (see
    `Program.stream`), and False starts every call from the model as it is now.

    Raises `CompileError`, at the user's line, for a program that has no such graph.
    """
    with driver.reporting(model):
        parsed = driver.parse(model, inputs, static_shapes=static_shapes, train=train, stateful=stateful)
        graph = passes.canonicalize(parsed.graph)
        if optimize:
            graph = passes.optimize(graph)
        return parsed.program(backend.to_model(graph))
