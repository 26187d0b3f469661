"""`torch.distributions` compile from their own source, with the checks of their arguments, but for this plumbing."""

from __future__ import annotations

from typing import Any

import torch
from torch.distributions import Distribution, constraints, kl, utils

from py2onnx.kernels.axes import every
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue, Text


@library.define(*native("_is_all_true"))
def _is_all_true(input: Tensor) -> Tensor:
    return every(input)


@library.define(*native("_is_any_true"))
def _is_any_true(input: Tensor) -> Tensor:
    return ~every(~input)


@library.inline(torch._C._infer_size, plain=True)
def _infer_size(first: Any, second: Any) -> Any:
    return torch.broadcast_shapes(first, second)


@library.define(utils.lazy_property.__get__, plain=True)
def _lazy_property(self: PyValue, instance: PyValue, obj_type: object = None) -> PyValue:
    """From the class, torch gives a native `property` in disguise, which only its documentation needs."""
    return self if instance is None else DECLINE


@library.define(Distribution.__repr__, constraints.Constraint.__repr__, plain=True)
def _representation(vm: Interpreter, self: PyValue) -> PyValue:
    return Text(f"{vm.type_of(self).__name__}({Text()})")


@library.define(kl._dispatch_kl, plain=True)
def _rule_for(type_p: type, type_q: type) -> PyValue:
    return kl._dispatch_kl(type_p, type_q)


@library.inline(torch.distributions.kl_divergence, plain=True)
def _kl_divergence(p: Any, q: Any) -> Any:
    """Without torch's memo, which would look like state."""
    rule = kl._dispatch_kl(type(p), type(q))
    if rule is NotImplemented:
        raise NotImplementedError(f"No KL(p || q) is implemented for {type(p).__name__} and {type(q).__name__}")
    return rule(p, q)
