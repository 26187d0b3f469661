"""Refusing complex operands by default: most formulas for real numbers would lack a conjugate, or an error."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from py2onnx.errors import Refusal
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Choice, Interpreter, PyValue, Rows


def refusal(target: Any) -> Refusal:
    cause = f"`{parser.name_of(target)}` is not supported on complex numbers"
    return Refusal(cause, "apply it to `.real`, `.imag` or `abs()` of them")


def any_complex(vm: Interpreter, values: Iterable[PyValue]) -> bool:
    """Whether a complex number, array or dtype is among `values`, or in their lists. It counts as no read."""
    return any(_is_complex(vm, value) for value in values if type(value) not in (int, float, bool, str))


def _is_complex(vm: Interpreter, value: PyValue) -> bool:
    if isinstance(value, Array):
        if value.views:
            return (value.cache[1] if value.cache else vm.data(value)).is_complex
        return _is_complex(vm, vm.heap.peek(value.storage))
    if isinstance(value, (Tensor, np.ndarray, np.generic)):
        return value.dtype.kind == "c"
    if isinstance(value, np.dtype):
        return value.kind == "c"
    if isinstance(value, Choice):
        return any_complex(vm, (option for _, option in value.options))
    if isinstance(value, Rows):
        return any(column.type.dtype.kind == "c" for column in value.columns)
    if isinstance(value, (list, deque)):
        return _is_complex(vm, vm.heap.peek(vm.heap.contents_cell(value)))
    if isinstance(value, tuple):
        return any_complex(vm, tuple.__iter__(value))
    return issubclass(value if isinstance(value, type) else type(value), (complex, np.complexfloating))
