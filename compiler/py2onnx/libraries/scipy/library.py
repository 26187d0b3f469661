"""What all of SciPy's functions have in common: NumPy's conventions, and being called outright on constants.

Most of SciPy's packages are slow to import, and few programs use more than one. So a definition may name its function,
as in `@library.define(*named("signal.lfilter"))`, and `fallback` finds it by that name when the program calls it.
"""

from __future__ import annotations

import collections
import copy
import functools
import inspect
import pkgutil
from dataclasses import dataclass
from typing import Any

import numpy as np

from py2onnx.errors import Refusal
from py2onnx.libraries.library import Args, Keywords
from py2onnx.libraries.numpy.library import NumpyLibrary, in_any_order
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Interpreter, PyValue


@dataclass(eq=False)
class Named:
    """Stands for one of SciPy's public callables, without importing it."""

    path: str

    def __post_init__(self) -> None:
        self.__module__, _, self.__name__ = f"scipy.{self.path}".rpartition(".")

    @property
    def real(self) -> Any:
        return pkgutil.resolve_name(f"scipy.{self.path}")

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.real)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.real(*args, **kwargs)


_named = functools.cache(Named)  # the registry goes by identity


def named(*paths: str) -> list[Named]:
    return [_named(path) for path in paths]


def _as_named_tuple(result: Any) -> Any:
    """SciPy's result tuples keep their fields in a dictionary beside the items, which the parser's tuples lack."""
    if not isinstance(result, tuple) or not hasattr(result, "_extra_fields"):
        return result
    name = type(result).__name__
    fields: Any = collections.namedtuple(name, result._fields)  # type: ignore[misc, attr-defined]
    extras = {key: value for key, value in vars(result).items() if key not in fields._fields}
    return type(name, (fields,), extras)(*result)


class ScipyLibrary(NumpyLibrary):
    defined_on_known = "call"  # type: ignore[assignment]  # mypy narrows the base's to its one value

    def wrap(self, vm: Interpreter, data: Tensor) -> PyValue:
        """Much of SciPy gives its results in Fortran's order."""
        return in_any_order(vm, data)

    def can_call_now(self, vm: Interpreter, target: Any, args: Args, kwargs: Keywords) -> bool:
        is_ufunc_with_out = isinstance(target, np.ufunc) and len(args) > target.nin
        return not is_ufunc_with_out and super().can_call_now(vm, target, args, kwargs)

    def call_now(self, vm: Interpreter, target: Any, args: Args, kwargs: Keywords) -> PyValue:
        """On copies, since SciPy may write into an argument. Only where the caller has given it up is that harmless."""
        name = parser.name_of(target)

        def call(*real: Any, **options: Any) -> Any:
            given = [*real, *options.values()]
            copies = [copy.copy(x) if isinstance(x, np.ndarray) else x for x in given]
            result = target(*copies[: len(real)], **dict(zip(options, copies[len(real) :])))
            is_changed = any(a is not b and a.tobytes() != b.tobytes() for a, b in zip(given, copies))
            if is_changed and not any(key.startswith("overwrite") for key in options):
                raise Refusal(f"`{name}` is not supported where it writes into an argument", "use its result instead")
            is_view = isinstance(result, np.ndarray) and any(
                a is not b and np.may_share_memory(result, b) for a, b in zip(given, copies)
            )
            return target(*real, **options) if is_view and not is_changed else _as_named_tuple(result)

        call.__name__ = call.__qualname__ = name
        call.__module__ = "builtins"
        return super().call_now(vm, call, args, kwargs)


library = ScipyLibrary()
