"""Context managers that steer the compiler, and do nothing in plain Python."""

from __future__ import annotations

__all__ = ["for_unroll", "ignore_branch"]


class for_unroll:
    """Force the loops under it to be unrolled, or with `unroll=False` to become `Loop` nodes."""

    def __init__(self, unroll: bool = True) -> None:
        self.unroll = unroll

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


class ignore_branch:
    """Leave the block under it out of the graph. Reading what the block assigns is a `CompileError`."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass
