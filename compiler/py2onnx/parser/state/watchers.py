"""Aliases that are no objects of the program's. They go wherever aliases do, and are told of writes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from py2onnx.parser.state.heap import Cell, Heap

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter


class Watcher(Cell):
    def __init__(self, heap: Heap) -> None:
        super().__init__(heap, initial=None, old=True)

    def after_write(self, vm: Interpreter, cell: Cell) -> None:
        """`cell`, which may be one that is watched, has a new content."""
