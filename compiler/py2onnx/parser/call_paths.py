"""Which layers and functions are running. Nodes record it, so that people can find their way in a large graph."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from py2onnx.errors import Call, Location
from py2onnx.parser.state.frames import Frame

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_DEEPEST = 24  # a recursion's further levels tell nothing new
_NO_STEPS = ("forward", "__call__", "")  # a layer's call itself, and a comprehension


class Layers(dict[int, tuple[str, Any]]):
    """The paths of the model's layers, by identity. The layer is kept too, so that its identity stays its own."""


def locate(vm: Interpreter) -> Location | None:
    """Where a new node comes from."""
    place = vm.location()
    return replace(place, call=vm.frame.call) if place and vm.frame.call else place


def of_function(vm: Interpreter, name: str, filename: str) -> Call | None:
    """For the frame of a function that is being called. The entry point and libraries' functions add no step."""
    if not vm.frames:
        return None
    name, caller = name.rpartition(".")[2], vm.frame.call
    is_step = name not in _NO_STEPS and not vm.is_library(filename) and (not caller or caller.depth < _DEEPEST)
    return Call(caller, name) if is_step else caller


def method_of(vm: Interpreter, receiver: Any) -> AbstractContextManager[None]:
    """Around a call of a method: a step of its own, if `receiver` is another layer than the running one."""
    known = vm.scratch(Layers).get(id(receiver))
    if known is None or not vm.frames:
        return nullcontext()
    running = caller = vm.frame.call
    while running and not running.kind:
        running = running.caller
    if (running and running.name == known[0]) or (caller and caller.depth >= _DEEPEST):
        return nullcontext()
    return _during(vm.frame, Call(caller, known[0], type(receiver).__name__))


@contextmanager
def _during(frame: Frame, call: Call) -> Iterator[None]:
    frame.call = call
    try:
        yield
    finally:
        frame.call = call.caller
