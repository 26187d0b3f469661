"""A builder that emits only what ONNX Runtime computes correctly: each operator passes through its rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from py2onnx.backend.exposure import Exposure
from py2onnx.backend.loops import emit_loop
from py2onnx.backend.opsets.lowering import rules_for
from py2onnx.backend.rules import Call, lower
from py2onnx.backend.rules.call import RuleBuilder, first_result
from py2onnx.backend.sizes import SizeSources
from py2onnx.backend.targets import Target
from py2onnx.backend.targets.openvino.regions import as_output, make_dynamic
from py2onnx.ir import Failure, Region, Type, Value
from py2onnx.ir.loops import STEADY


class LoweringBuilder(RuleBuilder):
    """Rules are written with the ordinary builders, so what they emit is lowered in its turn."""

    exposure = Exposure.NONE  # of the node that is being lowered

    def __init__(self, region: Region, opset: int, target: Target) -> None:
        super().__init__(region)
        self.opset, self.target, self.sizes = opset, target, SizeSources()
        self.delayed = {}

    def emit_native(self, call: Call) -> list[Value]:
        older = first_result(call, *rules_for(call.name, self.opset))
        return older or super().emit(call.name, call.inputs, call.types, call.attributes, (), call.failure)

    def emit(
        self,
        op: str,
        inputs: Sequence[Value | None],
        types: Sequence[Type],
        attributes: Mapping[str, Any] | None = None,
        regions: Sequence[Region] = (),
        failure: Failure | None = None,
    ) -> list[Value]:
        if regions and self.target.shields_regions:
            make_dynamic(inputs, regions, int(op == "Loop"))
        if op == "Loop":
            return emit_loop(inputs, types, regions[0], self.target, STEADY in (attributes or {}))
        if regions:
            outputs = super().emit(op, inputs, types, attributes, regions, failure)
            return list(map(as_output, outputs)) if self.target.shields_regions else outputs
        call = Call(op, list(inputs), list(types), dict(attributes or {}), failure, self.exposure)
        return first_result(call, self.target.rules.get(op)) or lower(call)
