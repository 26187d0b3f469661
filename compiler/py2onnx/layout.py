"""The structure of a program's arguments and result: how Python values map to the graph's flat inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias


@dataclass(frozen=True)
class Leaf:
    """One input or output of the graph.

    `form` says what it is in Python: an `array`, a `variable`, a NumPy `scalar`, a Python `number`, a list of `arrays`
    (a sequence), a list of `numbers` (a 1-D tensor), or a list of `lists` of numbers (a sequence of 1-D tensors).
    """

    name: str
    form: Literal["array", "variable", "scalar", "number", "arrays", "numbers", "lists"]
    dtype: str
    # Of the tensor, or of a sequence's items: a fixed size, the name of a free one, or None for a free one unnamed.
    shape: tuple[int | str | None, ...] = ()
    optional: bool = False  # a result that may be None
    item_form: Literal["array", "variable", "scalar", "number"] | None = None  # of a list's items
    tuples: bool = False  # the `lists` are tuples in Python: shapes


@dataclass(frozen=True)
class Constant:
    """A value that is part of the program: None, a string, a callable. As an argument it has no input."""

    value: Any
    name: str = field(default="", compare=False)  # of an argument, for error messages


@dataclass(frozen=True)
class Group:
    """A container of fixed size, flattened in order. `keys` are a dict's keys or a named tuple's fields."""

    kind: Literal["tuple", "list", "dict", "namedtuple"]
    items: tuple[Layout, ...]
    keys: tuple[Any, ...] = ()
    type_name: str = ""
    name: str = field(default="", compare=False)  # of an argument, for error messages


@dataclass(frozen=True)
class Table:
    """A result list of any length whose items are containers. Each leaf of `row` is a list that holds one field."""

    row: Group


@dataclass(frozen=True)
class Maybe:
    """A result container that may be None; then all of its leaves are empty optionals."""

    inner: Group | Table


Layout: TypeAlias = Leaf | Constant | Group | Table | Maybe


def leaves(*layouts: Layout) -> Iterator[Leaf]:
    """The graph's inputs or outputs that `layouts` stand for, in order."""
    for layout in layouts:
        match layout:
            case Leaf():
                yield layout
            case Group():
                yield from leaves(*layout.items)
            case Table():
                yield from leaves(layout.row)
            case Maybe():
                yield from leaves(layout.inner)
