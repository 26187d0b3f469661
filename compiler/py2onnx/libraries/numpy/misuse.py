"""Calls with arguments of the wrong kind, such as a string for an axis.

Definitions do not test for all of these. Where one trips over its arguments, NumPy is asked whether it takes them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from py2onnx.errors import Refusal, quietly
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Interpreter, PyValue

TRIPPING = (TypeError, ValueError, AttributeError, LookupError, AssertionError)
_ANY_SIZE = 2


class _NoStandIn(Exception):
    pass


def _stand_in(vm: Interpreter, value: PyValue) -> Any:
    value = vm.narrow(vm.lift(value))
    if isinstance(value, Tensor):
        return value.dtype.type(1).item() if value.weak else value.dtype.type(1)
    if isinstance(value, Array):
        data = vm.data(value)
        return np.ones([size if isinstance(size, int) else _ANY_SIZE for size in data.dims], data.dtype)
    if type(value) in (list, tuple) and isinstance(items := vm.items(value), tuple):
        return type(value)(_stand_in(vm, item) for item in items)
    if not vm.is_known(value):
        raise _NoStandIn
    return vm.constant(value, "a call")


def refuse_if_rejected(vm: Interpreter, target: Any, args: Sequence[PyValue], kwargs: Mapping[str, PyValue]) -> None:
    """If NumPy does take them, the fault is the compiler's, and this does nothing."""
    try:
        given, named = [_stand_in(vm, arg) for arg in args], {key: _stand_in(vm, arg) for key, arg in kwargs.items()}
    except _NoStandIn:
        return
    try:
        with quietly(), np.errstate(all="ignore"):
            target(*given, **named)
    except np.linalg.LinAlgError:
        return  # it is about the stand-ins' values
    except TRIPPING as error:
        cause = f"`{parser.name_of(target)}` does not take these arguments: {type(error).__name__}: {error}"
        raise Refusal(cause) from None
