"""The types of IR values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from py2onnx.ir.dims import Size


@dataclass(frozen=True)
class TensorType:
    dtype: np.dtype[Any]
    shape: tuple[Size, ...]

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class SequenceType:
    """Tensors of one dtype and rank. A size holds for every item; None marks an axis along which items may differ."""

    dtype: np.dtype[Any]
    shape: tuple[Size | None, ...]
    # What the example's items measure along each axis, where they agree; it lets an item's size be pinned.
    examples: tuple[int | None, ...] = ()

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __str__(self) -> str:
        return f"list[{self.dtype}[{','.join('*' if size is None else str(size) for size in self.shape)}]]"


@dataclass(frozen=True)
class OptionalType:
    """Appears only in the graph's outputs."""

    element: TensorType | SequenceType

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype

    @property
    def shape(self) -> tuple[Size | None, ...]:
        return self.element.shape

    @property
    def rank(self) -> int:
        return self.element.rank

    def __str__(self) -> str:
        return f"optional[{self.element}]"


Type: TypeAlias = TensorType | SequenceType | OptionalType
