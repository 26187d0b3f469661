"""What libraries tell the parser. Everything is keyed by the callable's identity, never by its spelling."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

from py2onnx.parser.state.heap import Marker

DECLINE = Marker("decline")  # an implementation's or a hook's answer for "not mine: go on as if I were not here"

# call     (vm, function, args, kwargs) -> value or DECLINE; for callables without an implementation, before inlining
# spread   (vm, function, rows, kwargs) -> value or DECLINE; for a call whose number of arguments is not known
# lift     (vm, real object) -> value or DECLINE; for an object of the user's that stands for an array
# assign   (vm, descriptor, owner, value) -> None or DECLINE; for an attribute that a native class keeps
# start    (vm, model) -> None; before the program runs
# packages () -> modules whose source is not the user's own code
# constants () -> classes whose instances are immutable, and so count as plain data
Hook: TypeAlias = Literal["call", "spread", "lift", "assign", "start", "packages", "constants"]


@dataclass(frozen=True)
class Implementation:
    """The meaning of `target`: a callable, a method as its class holds it, or a descriptor (its getter)."""

    target: Any
    run: Callable[..., Any]  # (vm, args, kwargs) -> value or DECLINE
    refusal: str | None = None  # the reason, where all that `run` does is to refuse


@dataclass(frozen=True)
class Registry:
    """Filled while a library's modules are imported, and only read from then on."""

    implementations: dict[int, Implementation] = field(default_factory=dict)
    hooks: Mapping[Hook, list[Callable[..., Any]]] = field(default_factory=lambda: {k: [] for k in get_args(Hook)})

    @classmethod
    def union(cls, registries: Iterable[Registry]) -> Registry:
        whole = cls()
        for registry in registries:
            for implementation in registry.implementations.values():
                whole.add(implementation)
            for kind, hooks in registry.hooks.items():
                whole.hooks[kind].extend(hooks)
        return whole

    def add(self, implementation: Implementation) -> None:
        if self.implementations.setdefault(id(implementation.target), implementation) is not implementation:
            raise ValueError(f"{implementation.target!r} is implemented twice")

    def find(self, target: Any) -> Implementation | None:
        return self.implementations.get(id(target))
