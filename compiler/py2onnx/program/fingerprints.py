"""Recognising an argument that is part of the program, even in a copy or after the program is saved and loaded."""

from __future__ import annotations

import enum
import functools
import hashlib
import logging
import re
import reprlib
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from py2onnx import frameworks

_PLAIN = (type(None), bool, int, float, str, bytes, range, slice, type(...))


@dataclass(frozen=True)
class Fingerprint:
    """What is kept of a value that cannot be stored: a name for messages, and a digest of its contents."""

    description: str = field(compare=False)
    digest: str

    def __repr__(self) -> str:
        return self.description


def fingerprint(value: Any) -> Fingerprint:
    """The same for equal values in any process, so it holds no address and no path."""
    if isinstance(value, Fingerprint):
        return value
    digest = hashlib.sha256()
    for part in _parts(value, {}):
        digest.update(part.encode(errors="backslashreplace") + b"\0" if isinstance(part, str) else part)
    return Fingerprint(label(value), digest.hexdigest()[:32])


def label(value: Any) -> str:
    """A short name for `value` in a message."""
    if isinstance(value, (*_PLAIN, np.dtype, enum.Enum, Fingerprint)):
        return reprlib.repr(value) if isinstance(value, (str, bytes)) else repr(value)
    name = getattr(value, "__name__", None)
    return name if isinstance(name, str) else f"a {type(value).__name__}"


def is_fixed(value: Any) -> bool:
    """Whether the very same object is sure to mean the same. A callable's state is frozen, as the model's is."""
    return isinstance(value, (*_PLAIN, np.dtype, enum.Enum, frozenset, types.ModuleType)) or callable(value)


def _parts(value: Any, seen: dict[int, tuple[int, Any]]) -> Iterator[str | bytes]:
    yield type(value).__name__
    if isinstance(value, (*_PLAIN, np.dtype, enum.Enum)):
        yield repr(value)
    elif isinstance(value, (np.ndarray, np.generic)) and value.dtype != object:
        yield f"{value.dtype}{value.shape}"
        yield value.tobytes()
    elif isinstance(value, (type, types.ModuleType, np.ufunc)):
        yield value.__name__
    elif isinstance(value, logging.Logger):  # it leads to every other logger in the process
        yield value.name
    elif isinstance(value, (set, frozenset)):
        yield from sorted(fingerprint(item).digest for item in value)
    elif id(value) in seen:
        yield f"again {seen[id(value)][0]}"
    else:
        if not isinstance(value, tuple):  # whether two equal tuples are one object is Python's own choice
            seen[id(value)] = len(seen), value  # holding `value` keeps its id from being reused
        for item in _contents(value):
            yield from _parts(item, seen)
        yield "end"


def _contents(value: Any) -> list[Any]:
    if isinstance(value, (tuple, list)):
        return list(value)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, types.FunctionType):
        # Bytecode differs between Python versions, so a function goes by its name; only a lambda has none.
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
        body = [value.__code__] if value.__name__ == "<lambda>" else []
        return [value.__qualname__, value.__defaults__, value.__kwdefaults__, cells, *body]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, (types.MethodType, types.BuiltinFunctionType)):
        return [value.__name__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if frameworks.is_tensor(value):
        return [frameworks.as_numpy(value)]
    slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ()) if name[:2] != "__"]
    state = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
    return sorted(state.items()) or [re.sub(r" at 0x\w+", "", repr(value)).rpartition("__main__.")[2]]
