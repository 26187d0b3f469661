"""Arguments that a model keeps as state. Python keeps the caller's own array, and a graph a copy of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from py2onnx.program.aliasing import arrays_in
from py2onnx.program.arguments import Array
from py2onnx.program.runtime import RunError

_FEW = 8


@dataclass(frozen=True)
class _Kept:
    name: str
    line: str
    array: Array
    copy: Array

    def has_changed(self) -> bool:
        return not np.array_equal(self.array, self.copy, equal_nan=True)

    def may_be_in(self, firsts: Array) -> bool:
        """A piece of state that is this array, or a view of it, starts with one of its elements."""
        parts = (self.copy.real, self.copy.imag) if self.copy.dtype.kind == "c" else (self.copy,)
        has_nan = np.isnan(firsts).any()
        return any(np.isin(part, firsts).any() or (has_nan and np.isnan(part).any()) for part in parts)


class KeptArguments:
    """Notices when the caller writes to an array that an earlier call has kept, which Python's next call would see."""

    def __init__(self, lines: Mapping[str, str]) -> None:
        self._lines = lines
        self._kept: list[_Kept] = []
        self._limit = _FEW

    def check(self, state: Mapping[str, Any]) -> None:
        changed = [kept for kept in self._kept if kept.has_changed()]
        if changed or len(self._kept) > self._limit:
            firsts = np.array([piece.flat[0] for value in state.values() for piece in arrays_in(value) if piece.size])
            if kept := next((kept for kept in changed if kept.may_be_in(firsts)), None):
                cause = f"this has kept the argument `{kept.name}` of an earlier call, and you have written to it since"
                raise RunError(f"{kept.line}: {cause}; pass a copy of a buffer that you reuse")
            self._kept = [kept for kept in self._kept if kept.may_be_in(firsts)]
            self._limit = 2 * len(self._kept) + _FEW

    def add(self, given: Mapping[str, Any]) -> None:
        for name, line in self._lines.items():
            self._kept += [_Kept(name, line, array, array.copy()) for array in arrays_in(given[name])]
