"""What a program returns in place of an object, whose class a stored model cannot hold."""

from __future__ import annotations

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
