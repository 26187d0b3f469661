"""A full garbage collection visits every object of every imported package, and a long compilation sets off many."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE = 200  # collections of young objects between two full ones: about a million and a half new objects


@contextmanager
def fewer_full_collections() -> Iterator[None]:
    young, middle, old = gc.get_threshold()
    if old >= _PATIENCE:  # the user, or a compilation in another thread, has seen to it
        yield
        return
    gc.set_threshold(young, middle, _PATIENCE)
    try:
        yield
    finally:
        gc.set_threshold(*gc.get_threshold()[:2], old)
