"""From example arguments to layouts, and from a call's arguments to the values of the graph's inputs."""

from __future__ import annotations

import collections
import dataclasses
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from py2onnx import frameworks
from py2onnx.errors import Refusal
from py2onnx.program.fingerprints import Fingerprint, fingerprint, is_fixed, label
from py2onnx.program.layout import Constant, Group, Layout, Leaf
from py2onnx.program.record import Record, fields_of
from py2onnx.program.specs import DTYPES, NUMBER_DTYPES, Axis, Pattern, Spec, example_of

__all__ = ["Array", "as_array", "check_sizes", "describe", "example_of", "freeze", "labels", "leaf_values"]

Array: TypeAlias = np.ndarray[Any, Any]
Feed: TypeAlias = tuple[Leaf, Array | list[Array]]

_INT64 = range(-(2**63), 2**63)
_DTYPE_OBJECTS = {name: np.dtype(name) for name in DTYPES}
_PYTHON_NAMES = {"bool": "a bool", "int64": "an int", "float64": "a float", "complex128": "a complex number"}


def describe(names: Sequence[str], examples: Sequence[Any], *, static: bool = False) -> tuple[Layout, ...]:
    """The layout of each argument, from an example or a spec. With `static`, every size and length is fixed."""
    names = [isinstance(example, Spec) and example.name or name for name, example in zip(names, examples)]
    if static:
        examples = example_of(list(examples))
    describer = _Describer(static)
    return tuple(describer.layout(name, example) for name, example in zip(names, examples, strict=True))


class _Describer:
    def __init__(self, static: bool) -> None:
        self.static = static
        self.taken: set[str] = set()

    def layout(self, name: str, value: Any) -> Layout:
        while name in self.taken:  # the keys 1 and "1" are spelt alike
            name += "_"
        self.taken.add(name)
        if isinstance(value, Spec):
            value = value.value
        if leaf := self.leaf(name, value):
            return leaf
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return Group(
                "namedtuple", self.items(name, value._fields, value), value._fields, type(value).__name__, name
            )
        if type(value) is tuple:
            return Group("tuple", self.items(name, range(len(value)), value), name=name)
        if type(value) in (dict, collections.OrderedDict):
            return Group("dict", self.items(name, list(value), list(value.values())), tuple(value), name=name)
        if type(value) is list:
            return self.list_layout(name, value)
        if (fields := fields_of(value)) is not None and (isinstance(value, dict) or _holds_arrays(value)):
            keys = tuple(fields)
            return Group("record", self.items(name, keys, list(fields.values())), keys, type(value).__name__, name)
        for base in (tuple, list, dict):
            if isinstance(value, base):
                raise Refusal(f"the argument `{name}` is {label(value)}", f"pass a plain {base.__name__}")
        if isinstance(value, (numbers.Complex, Iterator)) and not isinstance(value, int):
            raise Refusal(
                f"the argument `{name}` is {label(value)}, which a graph cannot take",
                "pass arrays, bools, ints and floats, or lists, tuples and dicts of them",
            )
        return Constant(value, name)

    def items(self, name: str, keys: Sequence[Any], values: Sequence[Any]) -> tuple[Layout, ...]:
        spelt = [key if isinstance(key, str) else str(key) if isinstance(key, tuple) else label(key) for key in keys]
        return tuple(self.layout(f"{name}.{key}", value) for key, value in zip(spelt, values))

    def leaf(self, name: str, value: Any) -> Leaf | None:
        """The leaf for an array, a number or a pattern; None for anything else."""
        if isinstance(value, Pattern):
            return _pattern_leaf(name, value)
        if isinstance(value, np.generic) and not isinstance(value, (str, bytes)):
            return Leaf(name, "scalar", _checked_dtype(name, value))
        if type(value) in (bool, int, float, complex):
            if type(value) is int and value not in _INT64:
                raise Refusal(f"the argument `{name}` does not fit in 64 bits")
            return Leaf(name, "number", NUMBER_DTYPES[type(value).__name__])
        framework = frameworks.of(value) if frameworks.is_tensor(value) else None
        form: Literal["array", "variable"] = "variable" if framework else "array"
        array = frameworks.as_numpy(value)
        if type(array) in (np.ndarray, np.memmap):
            shape = array.shape if self.static else (None,) * array.ndim
            return Leaf(
                name, form, _checked_dtype(name, array), shape, framework=framework.package if framework else ""
            )
        if array is None and form == "variable":
            raise Refusal(f"the argument `{name}` is a {type(value).__name__} that holds no array")
        if form == "variable" or (hasattr(array, "__array__") and not isinstance(array, (type, str, bytes))):
            raise Refusal(
                f"the argument `{name}` is {label(array)}, not a plain NumPy array", "pass numpy.asarray of it"
            )
        return None

    def list_layout(self, name: str, values: list[Any]) -> Layout:
        if not self.static:
            if not values:
                raise Refusal(
                    f"the argument `{name}` is an empty list, which says nothing of its items",
                    'give an example with items, or a spec such as py2onnx.spec("list[float32[T,64]]")',
                )
            plain = [value.value if isinstance(value, Spec) else value for value in values]
            items = [self.leaf(f"{name}.{index}", value) for index, value in enumerate(plain)]
            if None not in items and (joined := _join(name, [item for item in items if item])):
                return joined
        return Group("list", self.items(name, range(len(values)), values), name=name)


def _holds_arrays(value: Any) -> bool:
    if isinstance(value, (np.ndarray, Spec, Pattern)) or frameworks.is_tensor(value):
        return True
    parts = value if isinstance(value, (tuple, list, dict)) else fields_of(value) or ()
    return any(map(_holds_arrays, parts.values() if isinstance(parts, dict) else parts))


def _pattern_leaf(name: str, pattern: Pattern) -> Leaf:
    if pattern.shape is None:
        item = Leaf(name, "number" if pattern.is_python else "scalar", pattern.dtype)
    else:
        shape = tuple(size.name if isinstance(size, Axis) else size for size in pattern.shape)
        package = pattern.package if pattern.package in frameworks.packages() else ""
        item = Leaf(name, "variable" if package else "array", pattern.dtype, shape, framework=package or "")
    return _join(name, [item]) or item if pattern.is_list else item


def _join(name: str, items: list[Leaf]) -> Leaf | None:
    """One leaf for a list of any length, if the items are of one kind."""
    form, dtype = items[0].form, items[0].dtype
    if len({(item.form, item.framework, item.dtype, len(item.shape)) for item in items}) > 1:
        return None
    if form == "number" or form == "scalar":
        return Leaf(name, "numbers", dtype, (None,), item_form=form)
    if form == "array" or form == "variable":
        shape = tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*(item.shape for item in items)))
        return Leaf(name, "arrays", dtype, shape, item_form=form, framework=items[0].framework)
    return None


def _checked_dtype(name: str, array: Any) -> str:
    if array.dtype.name not in DTYPES:
        raise Refusal(
            f"the argument `{name}` has dtype {array.dtype}, which is not supported",
            "use bool, an integer type, float16, float32, float64, complex64 or complex128",
        )
    return str(array.dtype.name)


def leaf_values(
    layouts: Sequence[Layout], args: Sequence[Any], *, sizes: bool = True, given: dict[str, Any] | None = None
) -> list[Feed]:
    """Each input's value in a call. An argument that does not fit is a TypeError or a ValueError that names it.

    `given` is filled with the caller's own object for each argument and each of its parts, by name.
    """
    given = {} if given is None else given
    feeds: list[Feed] = []
    for layout, value in zip(layouts, args, strict=True):
        _flatten(layout, value, feeds, given)
    if sizes:
        check_sizes(feeds)
    return feeds


def labels(layouts: Sequence[Layout]) -> list[str]:
    """What errors call each argument."""
    return [_name(layout, f"argument {index + 1}") for index, layout in enumerate(layouts)]


def _name(layout: Layout, default: str = "argument") -> str:
    return getattr(layout, "name", "") or default


def _flatten(layout: Layout, value: Any, feeds: list[Feed], given: dict[str, Any]) -> None:
    given[_name(layout)] = value
    if isinstance(layout, Leaf):
        feeds.append((layout, _convert(layout, value)))
    elif isinstance(layout, Group):
        for item, part in zip(layout.items, _parts(layout, value)):
            _flatten(item, part, feeds, given)
    elif isinstance(layout, Constant):
        if value is not layout.value and fingerprint(value) != fingerprint(layout.value):
            raise ValueError(
                f"`{_name(layout)}` is part of the program, which was compiled for {label(layout.value)}; "
                f"compile it again for another value (got {label(value)})"
            )


def freeze(layout: Layout) -> Layout:
    """`layout` with a fingerprint for each constant that could be changed in place, so that a call notices it."""
    if isinstance(layout, Group):
        return dataclasses.replace(layout, items=tuple(map(freeze, layout.items)))
    if isinstance(layout, Constant) and not is_fixed(layout.value):
        return Constant(fingerprint(layout.value), layout.name)
    return layout


def _parts(group: Group, value: Any) -> Sequence[Any]:
    name = _name(group)
    if group.kind == "record" and type(value) not in (dict, Record):
        if type(value).__name__ != group.type_name or (fields := fields_of(value)) is None:
            raise TypeError(f"`{name}` must be a {group.type_name} or a dict of its fields, not {_kind(value)}")
        value = fields
    if group.kind in ("dict", "record"):
        value = dict(dict.items(value)) if type(value) is Record else value
        if not isinstance(value, Mapping):
            raise TypeError(f"`{name}` must be a dict with the keys {list(group.keys)}, not {_kind(value)}")
        if any(isinstance(key, Fingerprint) for key in group.keys):
            value = {key if key in group.keys else fingerprint(key): item for key, item in value.items()}
        if value.keys() != set(group.keys):
            raise ValueError(f"`{name}` must have the keys {list(group.keys)}, not {list(value)}")
        return [value[key] for key in group.keys]
    if not isinstance(value, (tuple, list)):
        raise TypeError(f"`{name}` must be a {group.type_name or group.kind} of {len(group.items)}, not {_kind(value)}")
    if len(value) != len(group.items):
        raise ValueError(f"`{name}` must have length {len(group.items)}, not {len(value)}")
    if group.kind == "namedtuple" and (names := getattr(value, "_fields", group.keys)) != group.keys:
        raise ValueError(f"`{name}` must have the fields {group.keys}, not {names}")
    return value


def _convert(leaf: Leaf, value: Any) -> Array | list[Array]:
    if leaf.form in ("array", "variable"):
        return as_array(leaf.name, value, leaf.dtype, len(leaf.shape))
    if leaf.form in ("number", "scalar"):
        return _as_numbers(leaf.name, [value], leaf.dtype, leaf.form == "number").reshape(())
    if not isinstance(value, (list, tuple, range)):
        items = "numbers" if leaf.form == "numbers" else "lists" if leaf.form == "lists" else "arrays"
        raise TypeError(f"`{leaf.name}` must be a list of {items}, not {_kind(value)}")
    is_python = leaf.item_form != "scalar"
    if leaf.form == "numbers":
        return _as_numbers(leaf.name, value, leaf.dtype, is_python, "each item of ")
    if leaf.form == "lists":
        rows: Sequence[Any] = value
        return [_as_numbers(leaf.name, row, leaf.dtype, is_python, "each number in ") for row in rows]
    return [as_array(f"{leaf.name}[{at}]", item, leaf.dtype, len(leaf.shape)) for at, item in enumerate(value)]


def as_array(name: str, value: Any, dtype: str, rank: int) -> Array:
    """`value`, an array or a tensor, as an array. It is never cast, since Python would compute in its own dtype."""
    array: Array = value
    if type(value) is not np.ndarray:
        inner = frameworks.as_numpy(value)
        if not isinstance(inner, (np.ndarray, np.generic)):
            raise TypeError(f"`{name}` must be a {dtype} array of rank {rank}, not {_kind(inner)}")
        if not _is_plain(inner):
            raise TypeError(f"`{name}` must be a plain array, not {_kind(inner)}; pass numpy.asarray of it")
        array = np.asarray(inner)
    if array.dtype != _DTYPE_OBJECTS[dtype]:
        if array.dtype.name != dtype:
            raise TypeError(f"`{name}` must have dtype {dtype}, not {array.dtype}")
        array = array.astype(dtype)  # the other byte order
    if array.ndim != rank:
        raise ValueError(f"`{name}` must have rank {rank}, but has shape {array.shape}")
    return array


def _is_plain(value: Any) -> bool:
    """A subclass has operators of its own: `*` of two `np.matrix` is their product, and a masked array skips values."""
    return isinstance(value, np.generic) or type(value) in (np.ndarray, np.memmap)


def _as_numbers(name: str, values: Sequence[Any], dtype: str, is_python: bool, subject: str = "") -> Array:
    kind = _DTYPE_OBJECTS[dtype].kind
    allowed = (bool, int, float, complex)[: {"b": 1, "f": 3, "c": 4}.get(kind, 2)]
    for value in values:
        if type(value) in allowed:
            continue
        if _is_plain(value) and value.ndim == 0:
            if type(value.item()) in allowed if is_python else value.dtype == dtype:
                continue
        wanted = _PYTHON_NAMES[dtype] if is_python else f"a {dtype} scalar"
        raise TypeError(f"{subject}`{name}` must be {wanted}, not {_kind(value)}")
    try:
        return np.array(values, dtype)
    except OverflowError:
        raise ValueError(f"{subject}`{name}` must fit in {dtype}") from None


def _kind(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{label(value)} of {value.dtype}{list(value.shape)}".replace("a ndarray", "an array")
    return "None" if value is None else type(value).__name__


def check_sizes(feeds: Sequence[Feed]) -> None:
    """Hold the values against their leaves' fixed sizes, and against each other where dimensions share a name."""
    named: dict[str, tuple[str, int]] = {}
    for leaf, value in feeds:
        for axis, wanted in enumerate(leaf.shape):
            if wanted is None:
                continue
            if isinstance(value, list):  # a name says nothing here, since the items may differ
                for index, item in enumerate(value if isinstance(wanted, int) else ()):
                    if item.shape[axis] != wanted:
                        raise _size_error(f"{leaf.name}[{index}]", item, axis, f"{wanted}")
            elif isinstance(wanted, str):
                other, size = named.setdefault(wanted, (leaf.name, value.shape[axis]))
                if value.shape[axis] != size:
                    raise _size_error(leaf.name, value, axis, f"{size} (`{wanted}`, as in `{other}`)")
            elif value.shape[axis] != wanted:
                raise _size_error(leaf.name, value, axis, f"{wanted}")


def _size_error(name: str, array: Array, axis: int, wanted: str) -> ValueError:
    return ValueError(f"`{name}` must have size {wanted} along axis {axis}, but has shape {array.shape}")
