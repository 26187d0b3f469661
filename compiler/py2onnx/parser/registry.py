"""What libraries tell the parser. Everything is keyed by the callable's identity, never by its spelling."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal, TypeAlias, TypeVar, get_args

from py2onnx.parser.heap import Marker

DECLINE = Marker("decline")  # an implementation's or a hook's answer for "not mine: go on as if I were not here"

# call     (vm, function, args, kwargs) -> value or DECLINE; for callables without an implementation, before inlining
# spread   (vm, function, rows, kwargs) -> value or DECLINE; for a call whose number of arguments is not known
# lift     (vm, real object) -> value or DECLINE; for an object of the user's that stands for an array
# start    (vm, model) -> None; before the program runs
# packages () -> modules whose source is not the user's own code
Hook: TypeAlias = Literal["call", "spread", "lift", "start", "packages"]
_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Implementation:
    """The meaning of `target`: a callable, a method as its class holds it, or a descriptor (its getter)."""

    target: Any
    run: Callable[..., Any]  # (vm, args, kwargs) -> value or DECLINE
    refusal: str | None = None  # the reason, where all that `run` does is to refuse


def declare(function: _Function, entry: Implementation | Hook) -> _Function:
    """Leave `entry` on a module-level function, for `Registry.collect` to find."""
    vars(function).setdefault("_py2onnx_entries", []).append(entry)
    return function


def hook(kind: Hook) -> Callable[[_Function], _Function]:
    return lambda function: declare(function, kind)


@dataclass(frozen=True)
class Registry:
    implementations: Mapping[int, Implementation]
    hooks: Mapping[Hook, tuple[Callable[..., Any], ...]]

    @classmethod
    def collect(cls, modules: Iterable[ModuleType]) -> Registry:
        """Gather the declared functions of `modules`, and those in a module's `GENERATED` tuple."""
        implementations: dict[int, Implementation] = {}
        hooks: dict[Hook, tuple[Callable[..., Any], ...]] = dict.fromkeys(get_args(Hook), ())
        members = [m for module in modules for m in (*vars(module).values(), *getattr(module, "GENERATED", ()))]
        for function in dict.fromkeys(m for m in members if type(m) is type(declare)):
            for entry in vars(function).get("_py2onnx_entries", ()):
                if not isinstance(entry, Implementation):
                    hooks[entry] += (function,)
                elif implementations.setdefault(id(entry.target), entry).run is not entry.run:
                    raise ValueError(f"{entry.target!r} is implemented twice; one is {function.__module__}")
        return cls(implementations, hooks)

    def find(self, target: Any) -> Implementation | None:
        return self.implementations.get(id(target))
