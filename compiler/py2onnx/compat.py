"""Lets Chainer 7.8.1, last released in 2022, import and run on today's NumPy and Python."""

from __future__ import annotations

import importlib.machinery
import sys
import types
from collections.abc import Sequence

__all__ = ["enable"]


def enable() -> None:
    """Call this before `import chainer`. It imports no Chainer itself, and is safe to call twice.

    It only adds what has been removed since; nothing that NumPy still has is changed.
    """
    _restore_numpy_names()
    _skip_environment_check()
    if not any(isinstance(finder, _TestHelperFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _TestHelperFinder())


def _restore_numpy_names() -> None:
    import numpy as np

    scalar_types = {
        "int": [np.int8, np.int16, np.int32, np.int64],
        "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
        "float": [np.float16, np.float32, np.float64, np.longdouble],
        "complex": [np.complex64, np.complex128, np.clongdouble],
        "others": [bool, object, bytes, str, np.void],
    }
    # F.as_strided reads `sctypes`, F.resize_images `float`, and chainercv2 `int`.
    for name, value in {"sctypes": scalar_types, "float": float, "int": int}.items():
        vars(np).setdefault(name, value)


def _skip_environment_check() -> None:
    """The check only warns about old CuPy versions, but imports numpy.distutils and pkg_resources, which are gone."""
    stub = types.ModuleType("chainer._environment_check")
    vars(stub)["check"] = lambda: None
    sys.modules.setdefault(stub.__name__, stub)


class _TestHelperFinder:
    """Lends a `pkg_resources` to the two modules of `chainer.testing` that import it, and to nobody else.

    Many model files reach them through the tutorial's `from chainer import gradient_check`.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in ("chainer.testing.helper", "chainer.testing.doctest_helper") or "pkg_resources" in sys.modules:
            return None
        found = importlib.machinery.PathFinder.find_spec(name, path)
        if found and found.origin:
            found.loader = _LendingLoader(name, found.origin)
        return found


class _LendingLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        stub = types.ModuleType("pkg_resources")
        vars(stub).update(WorkingSet=_WorkingSet, ResolutionError=ImportError)
        sys.modules[stub.__name__] = stub
        try:
            super().exec_module(module)
        finally:
            del sys.modules[stub.__name__]


class _WorkingSet:
    def require(self, *requirements: str) -> None:
        from importlib.metadata import version

        from packaging.requirements import Requirement

        for wanted in map(Requirement, requirements):
            if not wanted.specifier.contains(version(wanted.name), prereleases=True):
                raise ImportError(f"{wanted} is not installed")
