"""Lets the parser recurse as deeply as the program does, without touching Python's recursion limit."""

from __future__ import annotations

import contextvars
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Result = TypeVar("_Result")
_HEADROOM = 400  # frames that may be used between two calls of `with_room`


def with_room(action: Callable[[], _Result]) -> _Result:
    """`action()`, on the fresh stack of another thread if this one's is nearly used up."""
    try:
        sys._getframe(max(min(sys.getrecursionlimit(), 1000) - _HEADROOM, 50))
    except ValueError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(contextvars.copy_context().run, action).result()
    return action()
