"""The runtimes that a graph can be written for. Each one's graph is standard ONNX, and right on ONNX Runtime too.

A form that costs ONNX Runtime nothing is not here: every graph has it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from py2onnx.backend.rules.call import Rule
from py2onnx.backend.rules.recurrent import without_lengths
from py2onnx.backend.targets import openvino
from py2onnx.errors import suggestion

DEFAULT_TARGET = "onnxruntime"


@dataclass(frozen=True)
class Target:
    name: str
    rules: Mapping[str, Rule] = field(default_factory=dict)  # they come before those for ONNX Runtime
    skips_empty_loops: bool = False  # it mishandles a `Loop` that makes no trip
    joins_scans: bool = False  # it concatenates the rows of a scan output, which it should stack
    shields_regions: bool = False  # see `openvino.regions`
    prefers_scan: bool = False  # see `scans`
    has_any_rank: bool = True  # the arms of an `If` may differ in rank
    has_sequences: bool = True
    has_float64: bool = True
    tests_shapes: bool = True  # an operator fails where its operands do not fit
    tests_indices: bool = True  # its `Gather` fails on an index that is out of range


_WITHOUT_LENGTHS: dict[str, Rule] = dict.fromkeys(("GRU", "LSTM", "RNN"), without_lengths)
TARGETS = {
    target.name: target
    for target in (
        Target(DEFAULT_TARGET, prefers_scan=True),
        Target(
            "openvino",
            openvino.RULES,
            skips_empty_loops=True,
            shields_regions=True,
            has_any_rank=False,
            has_sequences=False,
            has_float64=False,
            tests_shapes=False,
            tests_indices=False,
        ),
        Target("reference", _WITHOUT_LENGTHS, skips_empty_loops=True, joins_scans=True),
    )
}


def checked_target(target: object) -> str:
    wanted = f"`target` must be one of {', '.join(map(repr, TARGETS))}, not {target!r}"
    if not isinstance(target, str):
        raise TypeError(wanted)
    if target.lower() not in TARGETS:
        raise ValueError(wanted + suggestion(target.lower(), TARGETS))
    return target.lower()
