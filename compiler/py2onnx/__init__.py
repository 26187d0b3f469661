"""py2onnx compiles Python source, with its loops and branches, to standard ONNX."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from py2onnx import compat, flags
from py2onnx.errors import CompileError, CompileWarning

if TYPE_CHECKING:
    from py2onnx.api import compile_model
    from py2onnx.frontend.gradient import compile_gradient
    from py2onnx.program.program import Program, RunError, load
    from py2onnx.program.specs import spec
    from py2onnx.reference.testcase import generate_testcase

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "CompileWarning",
    "Program",
    "RunError",
    "compat",
    "compile_gradient",
    "compile_model",
    "flags",
    "generate_testcase",
    "load",
    "spec",
]

# These import NumPy and ONNX, which `py2onnx --help` should not wait for.
_LAZY = {
    "compile_model": "api",
    "compile_gradient": "frontend.gradient",
    "generate_testcase": "reference.testcase",
    "spec": "program.specs",
    **dict.fromkeys(["Program", "RunError", "load"], "program.program"),
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'py2onnx' has no attribute '{name}'")
    return getattr(importlib.import_module(f"py2onnx.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
