"""A graph cannot raise on a floating-point error, so it cannot stand for Python in a process where NumPy does."""

from __future__ import annotations

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import CompileError
from py2onnx.ir import Graph
from py2onnx.ops import Trait


def require_quiet_errors(graph: Graph) -> None:
    """Refuse at the first arithmetic on floats, if `np.seterr` or an `np.errstate` around the compiler is in force."""
    loud = [f"{error}={mode!r}" for error, mode in np.geterr().items() if mode in ("raise", "call", "log")]
    for node in graph.body.walk() if loud else ():
        if op.has(node, Trait.SIGNALS) and node.outputs[0].type.dtype.kind == "f":
            raise CompileError(
                f"NumPy is set to react to floating-point errors ({', '.join(loud)}), which a graph cannot do",
                [node.location] if node.location else [],
                "compile inside `with np.errstate(all='ignore')`, and test results with `np.isfinite`",
            )
