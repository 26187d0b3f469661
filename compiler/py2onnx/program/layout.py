"""The structure of a program's arguments and result: how Python values map to the graph's flat inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from py2onnx.program.signature import Signature

PAST_PREFIX = "past"  # the input "past/lstm/h" is the state as the last call left it
STATE_PREFIX = "state"  # the output "state/lstm/h" is its new value, as "state/bn/avg_mean" is a running average's
WRITTEN_PREFIX = "written"  # the output "written/x" is the argument `x` after the call
PARAM_PREFIX = "param"  # the input "param/l1/W" overrides the parameter "/l1/W"
GRADIENT_PREFIX = "grad"  # the output "grad/l1/W" is its gradient


def port_name(prefix: str, path: str) -> str:
    """`grad/l1/W` for the path `/l1/W`, and `grad/l1.weight` for `l1.weight`."""
    return f"{prefix}/{path.removeprefix('/')}"


@dataclass(frozen=True)
class Leaf:
    """One input or output of the graph.

    `form` says what it is in Python: an `array`, a framework's tensor (`variable`), a NumPy `scalar`, a Python
    `number`, a list of `arrays` (a sequence), a list of `numbers` (a 1-D tensor), or a list of `lists` of numbers or
    of arrays (a sequence of those lists, each stacked).
    """

    name: str
    form: Literal["array", "variable", "scalar", "number", "arrays", "numbers", "lists"]
    dtype: str
    # Of the tensor, or of a sequence's items: a fixed size, the name of a free one, or None for a free one unnamed.
    shape: tuple[int | str | None, ...] = ()
    optional: bool = False  # a result that may be None
    item_form: Literal["array", "variable", "scalar", "number"] | None = None  # of a list's items
    tuples: bool = False  # the `lists` are tuples in Python: shapes
    framework: str = ""  # the package whose tensor a `variable` is

    @property
    def is_complex(self) -> bool:
        """The graph's tensor then has the dtype of the parts, and one more axis, of 2."""
        return self.dtype.startswith("complex")


@dataclass(frozen=True)
class Constant:
    """A value that is part of the program: None, a string, a callable. As an argument it has no input."""

    value: Any
    name: str = field(default="", compare=False)  # of an argument, for error messages


@dataclass(frozen=True)
class Group:
    """A container of fixed size, flattened in order. `keys` are a dict's keys, or the names of the fields.

    A `record` stands for an object: a dataclass, an instance of a subclass of dict, or any other.
    """

    kind: Literal["tuple", "list", "dict", "namedtuple", "record"]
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


@dataclass(frozen=True)
class Given:
    """A result that is the caller's own array, list or dict. `inner` are the outputs that hold a copy of it, if any."""

    argument: str
    inner: Layout | None = None


Layout: TypeAlias = Leaf | Constant | Group | Table | Maybe | Given


@dataclass(frozen=True)
class Written:
    """An argument, or a part of one, that the program changes at `line`.

    With `in_place`, `layout` holds the new values of an array, or of each array of a list. Otherwise it is the new
    content of a list or a dict.
    """

    name: str
    layout: Layout
    in_place: bool
    line: str


@dataclass(frozen=True)
class Separate:
    """Two arguments that, for the sake of `line`, must not be one object, nor share memory if `by_memory`."""

    first: str
    second: str  # the same name stands for any two items of that list
    by_memory: bool
    line: str


@dataclass(frozen=True)
class Interface:
    """All that a call needs to know besides the graph."""

    arguments: tuple[Layout, ...]
    result: Layout
    written: tuple[Written, ...] = ()
    separate: tuple[Separate, ...] = ()
    ordered: tuple[tuple[str, str], ...] = ()  # each argument that must be in C order, and the line that needs it
    state: tuple[str, ...] | None = None  # of a stateful program: K, for each `past/K` and `state/K`
    params: tuple[str, ...] = ()  # of a gradient program: the weights' paths that do not start with a slash
    kept: tuple[tuple[str, str], ...] = ()  # each argument whose memory the state may go on using, and the line
    signature: Signature = field(default_factory=Signature)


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
            case Maybe() | Given() if layout.inner is not None:
                yield from leaves(layout.inner)
