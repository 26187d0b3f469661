"""What a verification has shown. Equal inputs count once, and results that are all NaN show nothing."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from py2onnx.program.storage.cases import DataSet
from py2onnx_tools import terminal


@dataclass
class Evidence:
    largest_error: float = 0.0
    _telling: set[bytes] = field(default_factory=set)  # digests of inputs
    _all_nan: set[bytes] = field(default_factory=set)

    def add(self, data: DataSet, error: float) -> None:
        self.largest_error = max(self.largest_error, error)
        (self._all_nan if _is_all_nan(data) else self._telling).add(_digest(data))

    def report(self, random_place: str | None, backend: str) -> None:
        runs, blank = (terminal.count(len(inputs), "input") for inputs in (self._telling, self._all_nan))
        if not self._telling:
            terminal.warn(f"the results are all NaN on {blank}, so no value was compared; check the weights and inputs")
            return
        if random_place:
            limit = "the outputs that depend on them were verified by dtype and rank only"
            terminal.warn(f"{random_place} draws random numbers, so {limit}, on {runs}")
        else:
            where = f"{runs}, with {backend}" if backend else runs
            terminal.say(
                ("verified", "bold green"), f" against Python on {where}; largest error {self.largest_error:.2g}"
            )
        if self._all_nan:
            terminal.warn(f"not counted: {blank} whose results are all NaN")


def _arrays(values: Iterable[Any]) -> Iterator[np.ndarray[Any, Any]]:
    for value in values:
        if isinstance(value, list):
            yield from _arrays(value)
        elif value is not None:
            yield np.asarray(value)


def _is_all_nan(data: DataSet) -> bool:
    """Integers beside them, such as the `argmax` of NaNs, say nothing of the arithmetic."""
    floats = [array for array in _arrays(data.outputs.values()) if array.dtype.kind in "fc" and array.size]
    return bool(floats) and all(np.isnan(array).all() for array in floats)


def _digest(data: DataSet) -> bytes:
    digest = hashlib.sha256()
    for name, value in data.inputs.items():
        for array in _arrays([value]):
            digest.update(f"{name}{array.shape}".encode() + array.tobytes())
    return digest.digest()
