"""Dicts and sets whose keys are known only at run time: a list of keys beside a list of values, searched in order.

The content of such a container is `{TABLE: a Table}`. The methods here are plain Python, which the parser compiles.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from py2onnx.libraries.python import searching
from py2onnx.libraries.python.common import MISSING
from py2onnx.libraries.python.library import library
from py2onnx.parser.interface import Interpreter, Marker, PyValue, lists

TABLE = Marker("table")


@library.define()
def _find(vm: Interpreter, keys: PyValue, key: PyValue) -> PyValue:
    return searching.find(vm, lists.content(vm, keys), key)


class Table:
    def __init__(self, keys: list[Any], values: list[Any]) -> None:
        self.keys, self.values = keys, values
        self.added: Any = None  # of a set that is as it was made from ints: those, which decide its order

    def copy(self) -> Table:
        return Table(list(self.keys), list(self.values))

    def get(self, key: Any, default: Any) -> Any:
        place = _find(self.keys, key)
        return self.values[place] if place < len(self.keys) else default

    def get_item(self, key: Any, missing: Any) -> Any:
        place = _find(self.keys, key)
        if place < len(self.keys):
            return self.values[place]
        if missing is None:
            raise KeyError("a key computed at run time")
        return missing(key)

    def get_or_make(self, key: Any, make: Any) -> Any:
        """The value is read back from the list, so that a write to it goes through."""
        place = _find(self.keys, key)
        if place == len(self.keys):
            self.values.append(make())
            self.keys.append(key)
        return self.values[place]

    def set_default(self, key: Any, default: Any) -> Any:
        return self.get_or_make(key, lambda: default)

    def put(self, key: Any, value: Any) -> None:
        place = _find(self.keys, key)
        if place < len(self.keys):
            self.values[place] = value
        else:
            self.keys.append(key)
            self.values.append(value)

    def add(self, key: Any) -> None:
        self.added = None
        if key not in self.keys:
            self.keys.append(key)
            self.values.append(None)

    def pop(self, key: Any, default: Any) -> Any:
        self.added = None
        place = _find(self.keys, key)
        if place < len(self.keys):
            del self.keys[place]
            return self.values.pop(place)
        if default is MISSING:
            raise KeyError("a key computed at run time")
        return default

    def pop_item(self, last: bool) -> Any:
        if not self.keys:
            raise KeyError("dictionary is empty")
        return self.keys.pop(-1 if last else 0), self.values.pop(-1 if last else 0)

    def move_to_end(self, key: Any, last: bool) -> None:
        place = _find(self.keys, key)
        if place == len(self.keys):
            raise KeyError("a key computed at run time")
        target = len(self.keys) if last else 0
        self.keys.insert(target, self.keys.pop(place))
        self.values.insert(target, self.values.pop(place))

    def walk(self, part: str, backwards: bool) -> Iterator[Any]:
        size = len(self.keys)

        def entry(place: int) -> Any:
            if len(self.keys) != size:
                raise RuntimeError("dictionary changed size during iteration")
            if part == "items":
                return self.keys[place], self.values[place]
            return self.keys[place] if part == "keys" else self.values[place]

        return map(entry, range(size - 1, -1, -1) if backwards else range(size))


Table.__name__ = "dict or set with run-time keys"  # for messages, as when the program returns one


def dicts_equal(a: dict[Any, Any], b: dict[Any, Any], in_order: bool) -> bool:
    if in_order:
        return list(a.items()) == list(b.items())
    return len(a) == len(b) and all(key in b and b[key] == value for key, value in a.items())


def combine(name: str, a: list[Any], b: list[Any]) -> Any:
    """A set operation or comparison, on the members of two sets. A new set comes back as a list of its members."""
    if name == "union":
        return a + b
    if name == "intersection":
        return [member for member in a if member in b]
    only_a, only_b = [member for member in a if member not in b], [member for member in b if member not in a]
    if name in ("difference", "symmetric_difference"):
        return only_a if name == "difference" else only_a + only_b
    within, around = len(only_a) == 0, len(only_b) == 0
    answers = {"isdisjoint": len(only_a) == len(a), "issubset": within, "issuperset": around}
    answers |= {"__le__": within, "__ge__": around, "__eq__": within & around, "__ne__": not (within & around)}
    return (answers | {"__lt__": within & (not around), "__gt__": around & (not within)})[name]
