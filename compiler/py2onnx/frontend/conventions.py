"""Whether a model takes NumPy's arrays or a framework's tensors, where a spec leaves that open."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import types
from collections.abc import Iterator, Sequence
from typing import Any

from py2onnx import frameworks
from py2onnx.frameworks import Framework
from py2onnx.program.specs import Pattern, Spec, substitute


def specs_for(model: Any, values: Sequence[Any]) -> list[Any]:
    """`values`, with the arrays of every spec among them as the tensors that `model` takes."""
    if all(substitute(value, lambda pattern: None) is value for value in values) or not (own := _framework(model)):
        return list(values)

    def as_tensor(pattern: Pattern) -> Pattern:
        is_open = pattern.package is None and pattern.shape is not None
        return dataclasses.replace(pattern, package=own.package) if is_open else pattern

    def convert(value: Any) -> Any:
        inner = substitute(value, as_tensor, own.from_numpy)
        return dataclasses.replace(value, value=inner) if isinstance(value, Spec) else inner

    return list(map(convert, values))


def _framework(model: Any) -> Framework | None:
    """That of the module; else the one that the code names; else, unless it names NumPy, one that its file imports."""
    candidates = {each.package: each for each in frameworks.active() if not each.takes_arrays}
    if own := frameworks.of(frameworks.root_module(model)):
        return candidates.get(own.package)
    reached = list(_reached(model, set())) if candidates else []
    named = set(map(_package, reached))
    if named.isdisjoint(["numpy", *frameworks.packages()]):
        functions = (value for value in reached if isinstance(value, types.FunctionType))
        named = {_package(value) for function in list(functions)[:1] for value in function.__globals__.values()}
    return next((framework for package, framework in candidates.items() if package in named), None)


def _package(value: Any) -> str:
    if framework := frameworks.of(value):
        return framework.package
    if isinstance(value, types.ModuleType):
        return value.__name__.partition(".")[0]
    return str(getattr(value if callable(value) else type(value), "__module__", "")).partition(".")[0]


def _reached(value: Any, seen: set[int]) -> Iterator[Any]:
    """`value`, and what its code names, through the functions and callable objects of the user's."""
    if id(value) in seen:
        return
    seen.add(id(value))
    yield value
    if isinstance(value, functools.partial):
        parts = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, types.MethodType):
        parts = [value.__func__, *getattr(value.__self__, "__dict__", {}).values()]
    elif hasattr(value, "__wrapped__") and not isinstance(value, types.ModuleType):
        parts = [value.__wrapped__]
    elif not callable(value) or isinstance(value, type) or _package(value) in ("numpy", *frameworks.packages()):
        parts = []
    elif isinstance(value, types.FunctionType):
        parts = [value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__]
        parts += [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
    else:
        parts = [inspect.getattr_static(value, "__call__", None), *getattr(value, "__dict__", {}).values()]
    for part in parts:
        yield from _reached(part, seen)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names(inner) if isinstance(inner, types.CodeType) else ()
