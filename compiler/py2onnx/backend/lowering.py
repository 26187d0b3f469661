"""A builder that emits only what ONNX Runtime computes correctly: each operator passes through its rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from py2onnx.backend.exposure import Exposure
from py2onnx.backend.rules import Call, lower
from py2onnx.ir import Failure, Region, Type, Value
from py2onnx.ops import Builder


class LoweringBuilder(Builder):
    """Rules are written with the ordinary builders, so what they emit is lowered in its turn."""

    exposure = Exposure.NONE  # of the node that is being lowered

    def emit(
        self,
        op: str,
        inputs: Sequence[Value | None],
        types: Sequence[Type],
        attributes: Mapping[str, Any] | None = None,
        regions: Sequence[Region] = (),
        failure: Failure | None = None,
    ) -> list[Value]:
        if regions:
            return super().emit(op, inputs, types, attributes, regions, failure)
        return lower(Call(op, list(inputs), list(types), dict(attributes or {}), failure, self.exposure))
