"""Dropout that keeps every element, in a run of the Python and in a graph alike."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

_FUNCTIONS = [
    getattr(nn.functional, name)
    for name in ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")
]


@contextlib.contextmanager
def switched_off(modules: Sequence[Any]) -> Iterator[dict[Any, Callable[..., Any]]]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(_Keeping())
        for module in modules:
            if isinstance(module, nn.RNNBase | nn.MultiheadAttention):  # these drop inside one native call
                stack.enter_context(mock.patch.object(module, "dropout", 0.0))
        yield dict.fromkeys(_FUNCTIONS, _keep)


def _keep(input: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> torch.Tensor:
    return input


class _Keeping(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_keep if function in _FUNCTIONS else function)(*args, **(kwargs or {}))
