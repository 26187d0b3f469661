"""Objects as their fields, since a stored model cannot hold their classes."""

from __future__ import annotations

import dataclasses
from typing import Any


class Record(dict[str, Any]):
    """A dict that also has its keys as attributes, and its values by position.

    A key hides the method of its name, as a field does in the object that this stands for.
    """

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        return self[name] if name in self else super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def __getitem__(self, key: Any) -> Any:
        return Record.to_tuple(self)[key] if isinstance(key, (int, slice)) else super().__getitem__(key)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (list(dict.items(self)),)

    def to_tuple(self) -> tuple[Any, ...]:
        return tuple(dict.values(self))


def fields_of(value: Any) -> dict[str, Any] | None:
    """All the state of a dataclass's instance, or of a dict whose attributes only repeat its entries. Else None."""
    attributes = getattr(value, "__dict__", {})
    if isinstance(value, dict):
        entries = dict(dict.items(value) if type(value) is Record else value.items())
        is_all = all(entries.get(name) is item for name, item in attributes.items())
        return entries if is_all and all(type(key) is str for key in entries) else None
    if not dataclasses.is_dataclass(type(value)):
        return None
    names = (field.name for field in dataclasses.fields(value) if hasattr(value, field.name))
    return {name: getattr(value, name) for name in names} | attributes
