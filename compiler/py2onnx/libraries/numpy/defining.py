"""Small helpers for NumPy's definitions."""

from __future__ import annotations

from typing import Any

from py2onnx.errors import Refusal
from py2onnx.libraries.numpy.library import library
from py2onnx.parser.interface import (
    Interpreter,
    PyValue,
)


def refuse(cause: str, hint: str | None = None) -> None:
    """For a definition in plain NumPy, where `raise` would mean that the program raises."""
    raise Refusal(cause, hint)


@library.define(refuse, plain=True)
def _refuse(cause: str, hint: str | None = None) -> PyValue:
    refuse(cause, hint)


def known(value: Any, why: str) -> Any:
    """For a definition in plain NumPy: `value` as a constant, pinned for the sake of `why` if need be."""
    return value


@library.define(known, plain=True)
def _known(vm: Interpreter, value: PyValue, why: str) -> PyValue:
    return vm.constant(value, why)


def only(value: Any, name: str, *supported: Any) -> None:
    """Refuse the values of the argument `name` that a definition does not handle."""
    if not any(value is option or (type(value) is type(option) and value == option) for option in supported):
        raise Refusal(f"`{name}={value!r}` is not supported here", f"use {' or '.join(map(repr, supported))}")
