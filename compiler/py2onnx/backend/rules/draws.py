"""Random nodes that are independent of each other.

ONNX Runtime gives each node a linear congruential generator, seeded with the process's seed plus the node's position
in its graph. So the first draws of all nodes are nearly equal, and nodes at one position in two subgraphs give the
same numbers for ever. A `seed` attribute would make every process repeat the last. Instead, each node's numbers go
through a hash of its own, which keeps an ideal generator's numbers uniform.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, Rule
from py2onnx.ops import Tensor

_FLOAT64 = np.dtype(np.float64)
_BITS = 53
_HASHED_BITS = 30  # few enough that no product below overflows int64


def _random_bits(call: Call) -> Tensor:
    """Integers below 2 ** 53: the runtime's, plus a hash of their lowest bits."""
    salts = np.random.default_rng(op.current().nodes_built)  # differs between nodes, but not between compilations
    offset, stride = (int(salt) | 1 for salt in salts.integers(2 ** (_HASHED_BITS - 1), 2**_HASHED_BITS, 2))
    modulus = int(salts.integers(2**31, 2**32)) | 1
    attributes = {"dtype": _FLOAT64, "low": 0.0, "high": float(2**_BITS)}
    [drawn] = replace(call.giving(_FLOAT64), name="RandomUniformLike", attributes=attributes).native()
    bits = op.Cast(drawn, np.int64)
    key = op.Add(op.Mod(bits, 2**_HASHED_BITS), offset)
    return op.Mod(op.Add(bits, op.Mul(op.Mod(op.Mul(key, key), modulus), stride)), 2**_BITS)


def _fraction(call: Call, dtype: np.dtype) -> Tensor:
    """In [0, 1). It has no more bits than `dtype`, since rounding could give 1."""
    kept = np.finfo(dtype).nmant + 1
    bits = _random_bits(call)
    return op.Cast(bits if kept == _BITS else op.Div(bits, 2 ** (_BITS - kept)), dtype) * 2.0**-kept


def _stretched(x: Tensor, scale: float, shift: float) -> Tensor:
    x = x if scale == 1 else x * scale
    return x + shift if shift else x


def uniform(call: Call) -> Tensor:
    low, high = call.attributes["low"], call.attributes["high"]
    return _stretched(_fraction(call, call.types[0].dtype), high - low, low)


def normal(call: Call) -> Tensor:
    """Box and Muller's transform."""
    dtype = call.types[0].dtype
    working = np.promote_types(dtype, np.float32)
    radius = op.Cast(op.Sqrt(op.Log(1.0 - _fraction(call, _FLOAT64)) * -2.0), working)
    standard = radius * op.Cos(_fraction(call, working) * math.tau)
    return op.Cast(_stretched(standard, call.attributes["scale"], call.attributes["mean"]), dtype)


RULES: dict[str, Rule] = {"RandomUniformLike": uniform, "RandomNormalLike": normal}
