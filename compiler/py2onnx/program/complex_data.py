"""Complex data at a graph's boundary: a real tensor with a last axis of 2, the real and the imaginary part."""

from __future__ import annotations

from typing import Any

import numpy as np


def packed(value: Any) -> Any:
    """`value`, an array or a list of them, as the graph holds it."""
    if isinstance(value, list):
        return list(map(packed, value))
    return np.stack([value.real, value.imag], -1) if np.iscomplexobj(value) else value


def unpacked(value: Any) -> Any:
    """The reverse, for a value that is known to be complex."""
    if isinstance(value, list):
        return list(map(unpacked, value))
    return np.ascontiguousarray(value).view(np.promote_types(value.dtype, np.complex64))[..., 0]
