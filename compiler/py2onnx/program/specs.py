"""Specs: short texts such as `float32[batch,3]` that stand for example arguments."""

from __future__ import annotations

import ast
import copy
import difflib
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from py2onnx import frameworks
from py2onnx.errors import suggestion
from py2onnx.program.record import fields_of

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
# How Python's own numbers cross the boundary
NUMBER_DTYPES = {"bool": "bool", "int": "int64", "float": "float64", "complex": "complex128"}
DEFAULT_SIZE = 4  # of a free dimension, and of a list, in a made-up example

_FORMS = "write float32[batch,3], list[float32[T,64]], list[int], a Python literal such as 5, or @sample.npy"
_QUOTED = r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_QUOTED_OR_SUBSCRIPT = re.compile(_QUOTED + r"|(?<=\w)\s*\[([^][]*)\]")
_QUOTED_OR_CALL = re.compile(_QUOTED + r"|\b((?i:bool|u?int\d*|float\d*|complex\d*))\s*\(([^()]*)\)")  # `float32(n,8)`


@dataclass(frozen=True)
class Axis:
    """A free dimension. `size` is its size in the example, where the spec gives one (`H=224`)."""

    name: str | None
    size: int | None = None


@dataclass(frozen=True)
class Pattern:
    """A value of which only the type is given: an array, or without a shape a single number, or a list of either."""

    dtype: str
    shape: tuple[int | Axis, ...] | None
    is_python: bool = False  # Python's own bool, int or float
    is_list: bool = False
    package: str | None = None  # whose array or tensor it is; None leaves that to the model


@dataclass(frozen=True)
class Spec:
    """What `spec` returns. `value` is a Python value that may hold `Pattern`s at any depth."""

    text: str
    value: Any = field(compare=False)
    name: str | None = None  # for the input, in place of its parameter's; an item of `*args` has none of its own

    def __repr__(self) -> str:
        return f"spec({self.text!r})"


def spec(text: str) -> Spec:
    """Describe an argument, in place of an example of it.

    `float32[batch,3]` is an array: a name is a free dimension, and a number a fixed one. `list[float32[T,64]]` and
    `list[int]` are lists of any length. A Python literal is itself, and `@sample.npy` is the array in that file.
    """
    if not isinstance(text, str):
        raise TypeError(f"spec() takes a string such as 'float32[batch,3]', not {type(text).__name__}")
    text = text.strip()
    if text.startswith("@"):
        return Spec(text, _read_file(text[1:].strip()))
    python = _QUOTED_OR_SUBSCRIPT.sub(_as_python, _QUOTED_OR_CALL.sub(lambda m: m[1] or f"{m[2]}[{m[3]}]", text))
    try:
        return Spec(text, _parse(ast.parse(python, mode="eval").body))
    except (SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"cannot read the spec {text!r}: {_FORMS}") from None
    except ValueError as error:
        raise ValueError(f"cannot read the spec {text!r}: {error}") from None


def _as_python(match: re.Match[str]) -> str:
    """Respell the dimensions that Python's grammar lacks: `[]`, `[?]` and `[H=224]`."""
    return match[1] or f"[{match[2].strip().replace('=', ':').replace('?', '_') or '()'}]"


def _read_file(text: str) -> np.ndarray[Any, Any]:
    """`sample.npy`, `data.npz:key`, or an archive of one array."""
    match = re.fullmatch(r"(.+?\.npz)(?::(.*))?", text, re.IGNORECASE)
    if not match:
        return _read_array(Path(text).expanduser())
    path, key = Path(match[1]).expanduser(), match[2]
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            keys = archive.files
            if key in keys or (not key and len(keys) == 1):
                return np.asarray(archive[key or keys[0]])
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a .npz file of numbers: {error}") from None
    problem = f"has no array `{key}`{suggestion(key, keys)}" if key else f"needs a key, as in @{path}:KEY"
    raise ValueError(f"{path} {problem} (it holds {', '.join(keys[:12]) or 'nothing'})")


def _read_array(path: Path) -> np.ndarray[Any, Any]:
    with open(path, "rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, EOFError, SyntaxError, MemoryError) as error:
            raise ValueError(f"{path} is not a .npy file of numbers: {error}") from None


def _parse(node: ast.expr) -> Any:
    match node:
        case ast.Subscript(value=ast.Name(id="list" | "List"), slice=inner):
            item = _parse(inner)
            if not isinstance(item, Pattern) or item.is_list:
                raise ValueError("a list holds arrays or numbers of one type, as in list[float32[T,64]] or list[int]")
            return replace(item, is_list=True)
        case ast.Subscript(value=ast.Attribute(value=ast.Name(id=package), attr=name), slice=dims):
            return replace(_parse(ast.Subscript(ast.Name(name), dims)), package=_package(package))
        case ast.Subscript(value=ast.Name(id=name), slice=dims):
            return Pattern(_dtype(name), tuple(map(_dimension, dims.elts if isinstance(dims, ast.Tuple) else [dims])))
        case ast.Attribute(value=ast.Name(id="np" | "numpy"), attr=name):
            return Pattern(_dtype(name), None)
        case ast.Name(id=name) if name in NUMBER_DTYPES:
            return Pattern(NUMBER_DTYPES[name], None, is_python=True)
        case ast.Name(id=name):
            return Pattern(_dtype(name), None)
        case ast.Tuple(elts=items):
            return tuple(map(_parse, items))
        case ast.List(elts=items):
            return list(map(_parse, items))
        case ast.Dict(keys=keys, values=values):
            return {_literal(key): _parse(value) for key, value in zip(keys, values)}
    return _literal(node)


def _literal(node: ast.expr | None) -> Any:
    try:
        return ast.literal_eval(node or "")
    except ValueError:
        raise ValueError(_FORMS) from None


def _package(name: str) -> str:
    if name in ("np", "numpy"):
        return "numpy"
    if frameworks.named(name) is None:
        raise ValueError(f"`{name}` is neither NumPy nor a framework that is installed")
    return name


def _dtype(name: str) -> str:
    if name.lower() in DTYPES:
        return name.lower()
    if name in NUMBER_DTYPES:
        narrow, wide = (64, 128) if name == "complex" else (32, 64)
        raise ValueError(f"`{name}` has no width; write {name}{narrow} or {name}{wide}")
    if near := difflib.get_close_matches(name.lower(), DTYPES, 1):
        raise ValueError(f"`{name}` is not a dtype; did you mean `{near[0]}`?")
    raise ValueError(f"`{name}` is not a dtype ({', '.join(DTYPES)}); a string needs quotes")


def _dimension(node: ast.expr) -> int | Axis:
    match node:
        case ast.Constant(value=None) | ast.Name(id="_"):
            return Axis(None)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=1)):
            return Axis(None)
        case ast.Constant(value=size) if type(size) is int:
            return size
        case ast.Name(id=name):
            return Axis(name)
        case ast.Slice(lower=ast.Name(id=name), upper=ast.Constant(value=size), step=None) if type(size) is int:
            return Axis(None if name == "_" else name, size)
    raise ValueError(f"`{ast.unparse(node)}` is not a dimension; write a size such as 3, or a name such as batch")


def substitute(value: Any, make: Callable[[Pattern], Any], read: Callable[[Any], Any] = np.asarray) -> Any:
    """`value` with `make(pattern)` in place of every pattern, and `read(array)` of every file.

    A part that holds no spec stays the same object.
    """
    if isinstance(value, Spec):
        return read(value.value) if isinstance(value.value, np.ndarray) else substitute(value.value, make, read)
    if isinstance(value, Pattern):
        return make(value)
    if not isinstance(value, (tuple, list, dict)):
        fields = fields_of(value) or {}
        if (changed := substitute(fields, make, read)) is not fields:
            value = copy.copy(value)
            for name, item in changed.items():
                object.__setattr__(value, name, item)
        return value
    old = list(value.values() if isinstance(value, dict) else value)
    new = [substitute(item, make, read) for item in old]
    if all(a is b for a, b in zip(old, new)):
        return value
    if isinstance(value, dict):
        return type(value)(zip(value, new))
    return type(value)(*new) if hasattr(value, "_fields") else type(value)(new)


def axes(value: Any) -> Iterator[Axis]:
    """The free dimensions of every spec in `value`."""
    patterns: list[Pattern] = []
    substitute(value, patterns.append)
    return (axis for pattern in patterns for axis in pattern.shape or () if isinstance(axis, Axis))


def example_of(value: Any) -> Any:
    """`value`, a spec or a container, with made-up data in place of every spec in it. Always the same data."""
    given = {axis.name: axis.size for axis in axes(value) if axis.name and axis.size is not None}
    random = np.random.default_rng(0)

    def size_of(axis: Axis, item: int | None) -> int:
        return given.get(axis.name or "", DEFAULT_SIZE) if axis.size is None else axis.size

    return substitute(value, lambda pattern: generate(pattern, random, size_of))


def generate(
    pattern: Pattern,
    random: np.random.Generator,
    size_of: Callable[[Axis, int | None], int],
    length: int = DEFAULT_SIZE,
    integers: range = range(2),
    floats: tuple[float, float] = (-1.0, 1.0),
) -> Any:
    """Random data that fits `pattern`. `size_of` gets a free dimension and, in a list, the item's position."""

    def one(item: int | None) -> Any:
        shape = [size_of(size, item) if isinstance(size, Axis) else size for size in pattern.shape or ()]
        data: Any
        if pattern.dtype.startswith("float"):
            data = random.uniform(*floats, shape)
        elif pattern.dtype.startswith("complex"):
            data = random.uniform(*floats, shape) + 1j * random.uniform(*floats, shape)
        elif pattern.dtype == "bool":
            data = random.integers(0, 2, shape)
        else:
            data = random.integers(integers.start, integers.stop, shape)
        array = np.asarray(data).astype(pattern.dtype)
        if framework := frameworks.named(pattern.package or ""):
            return framework.from_numpy(array)
        return array.item() if pattern.is_python else array[()] if pattern.shape is None else array

    return [one(item) for item in range(length)] if pattern.is_list else one(None)
