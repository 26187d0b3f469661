"""Opsets other than the IR's own.

`lowering` spells out, while a graph is legalized, what an older opset lacks. `spelling` then writes each node that is
left as that opset does, and refuses the graph if one has no form there.
"""

from __future__ import annotations

from numbers import Integral

OPSETS = range(13, 24)
DEFAULT_OPSET = 21  # the IR's operators have the operands and attributes of this one


def checked_opset(opset: object) -> int:
    wanted = f"`opset` must be an integer from {OPSETS[0]} to {OPSETS[-1]}, not {opset!r}"
    if not isinstance(opset, Integral):
        raise TypeError(wanted)
    if int(opset) not in OPSETS:
        raise ValueError(wanted)
    return int(opset)
