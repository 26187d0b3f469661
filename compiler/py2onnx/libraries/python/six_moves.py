"""`six.moves`, whose members are imported on first use. The rest of `six` compiles from its own source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from py2onnx.libraries.python.common import origin_of
from py2onnx.libraries.python.library import library
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue


@library.hook("call")
def resolve(vm: Interpreter, function: PyValue, args: Sequence[Any], kwargs: Mapping[str, Any]) -> PyValue:
    return args[0]._resolve() if origin_of(function) == ("six", "_LazyDescr.__get__") else DECLINE
