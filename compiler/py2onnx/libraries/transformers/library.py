"""transformers' logging, and its questions about the installation."""

from __future__ import annotations

import types

import transformers
from transformers.utils import import_utils, logging

from py2onnx.libraries.library import Args, Keywords, Library
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue

library = Library()


@library.hook("packages")
def packages() -> list[types.ModuleType]:
    return [transformers]


@library.define(logging.warning_once, logging.info_once, logging.warning_advice)
def say_nothing(*args: object, **kwargs: object) -> None: ...


@library.hook("call")
def ask_the_installation(vm: Interpreter, function: PyValue, args: Args, kwargs: Keywords) -> PyValue:
    """Which packages and versions there are is settled when the program is compiled."""
    is_question = getattr(function, "__module__", None) == import_utils.__name__ and function.__name__.startswith("is_")
    if is_question and vm.is_known(*args, *kwargs.values()):
        return vm.call_now(function, args, kwargs)
    return DECLINE
