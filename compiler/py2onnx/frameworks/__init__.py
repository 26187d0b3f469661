"""Which framework a value belongs to. Outside this folder and `libraries`, no code names one.

A framework is a module here, named after its package, or an entry point in the group `py2onnx.frameworks`. It is loaded
only once the user has imported that package, so several can meet in one process and none is ever imported unasked.
"""

from __future__ import annotations

import functools
import importlib.util
import pkgutil
import sys
from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import numpy as np

from py2onnx.frameworks.protocol import Framework, Weight

__all__ = [
    "Framework",
    "Weight",
    "active",
    "as_numpy",
    "is_module",
    "is_tensor",
    "named",
    "of",
    "of_type",
    "packages",
    "root_module",
    "wrapping_arrays",
]

_GROUP = "py2onnx.frameworks"
_NO_FRAMEWORKS = frozenset({np.ndarray, bool, int, float, str, list, tuple, dict, type(None)})


@functools.cache
def _installed() -> Mapping[str, EntryPoint]:
    own = (module.name for module in pkgutil.iter_modules(__path__) if module.name != "protocol")
    points = [EntryPoint(name, f"{__name__}.{name}:framework", _GROUP) for name in own]
    return {point.name: point for point in (*points, *entry_points(group=_GROUP))}


@functools.cache
def _load(package: str) -> Framework:
    framework: Framework = _installed()[package].load()
    return framework


def packages() -> list[str]:
    """Of all the frameworks that py2onnx knows, installed or not."""
    return list(_installed())


def active() -> list[Framework]:
    """Those whose packages the user has imported."""
    return [_load(package) for package in _installed() if sys.modules.get(package) is not None]


def named(package: str) -> Framework | None:
    """For a stored program that returns this framework's tensors. None if it is not installed."""
    is_there = package in _installed() and (sys.modules.get(package) or importlib.util.find_spec(package))
    return _load(package) if is_there else None


def of(value: Any) -> Framework | None:
    """The framework of a tensor or a module."""
    if type(value) in _NO_FRAMEWORKS:
        return None
    return next((each for each in active() if isinstance(value, (each.tensor_type, each.module_type))), None)


@functools.cache
def of_type(tensor_type: type) -> Framework:
    return next(each for each in active() if issubclass(tensor_type, each.tensor_type))


def is_tensor(value: Any) -> bool:
    return (framework := of(value)) is not None and isinstance(value, framework.tensor_type)


def is_module(value: Any) -> bool:
    return (framework := of(value)) is not None and isinstance(value, framework.module_type)


def as_numpy(value: Any) -> Any:
    """The array that shares a tensor's memory, or None if it has none yet. Any other value is returned as it is."""
    framework = of(value)
    return framework.to_numpy(value) if framework and isinstance(value, framework.tensor_type) else value


def root_module(model: Any) -> Any:
    """The module whose paths name the weights of `model`: it, or the owner of the method that it is. Or None."""
    if isinstance(model, functools.partial):
        return next((found for found in map(root_module, (model.func, *model.args[:1])) if found is not None), None)
    owner = model if is_module(model) else getattr(model, "__self__", None)
    return owner if is_module(owner) else None


def wrapping_arrays(model: Any) -> Framework | None:
    """The framework whose tensor stands in for a bare array, where `model` is asked for that array's gradient."""
    own = of(root_module(model))
    return next((each for each in ([own] if own else active()) if each.takes_arrays), None)
