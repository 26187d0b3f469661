"""Dropout that keeps every element, in a run of the Python and in a graph alike."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import chainer.functions as F
from chainer.functions.noise.dropout import Dropout

_RECURRENT = [f"n_step_{both}{cell}" for both in ("", "bi") for cell in ("rnn", "gru", "lstm")]


@contextlib.contextmanager
def switched_off(links: Sequence[Any]) -> Iterator[dict[Any, Callable[..., Any]]]:
    initialise = Dropout.__init__
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(Dropout, "__init__", lambda f, _, *a, **k: initialise(f, 0.0, *a, **k)))
        for link in links:
            if hasattr(link, "rnn") and isinstance(getattr(link, "dropout", None), float):  # `NStepLSTM` and its kin
                stack.enter_context(mock.patch.object(link, "dropout", 0.0))
        yield {F.dropout: _dropout, **{getattr(F, name): _recurrent(getattr(F, name)) for name in _RECURRENT}}


def _dropout(x: Any, ratio: float = 0.5, **options: Any) -> Any:
    return F.dropout(x, 0.0, **options)


def _recurrent(function: Callable[..., Any]) -> Callable[..., Any]:
    def replacement(n_layers: int, dropout_ratio: float, *args: Any, **options: Any) -> Any:
        return function(n_layers, 0.0, *args, **options)

    return replacement
