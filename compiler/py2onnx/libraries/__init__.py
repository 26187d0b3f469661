"""What each supported callable means. A library is a package whose module `library` has the `Library`.

All of its modules are found without being listed. Those here are named after the packages that they describe; a
framework from elsewhere names its own.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
import sys

from py2onnx import frameworks
from py2onnx.libraries import weights
from py2onnx.parser.interface import Registry

_ALWAYS = ("python", "numpy")


def registry() -> Registry:
    """The libraries that the program can be using: one is loaded only if the user has imported its package."""
    folders = [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]
    own = [f"{__name__}.{name}" for name in folders if name in _ALWAYS or sys.modules.get(name) is not None]
    return _load(tuple(dict.fromkeys([*own, *(framework.library for framework in frameworks.active())])))


@functools.cache
def _load(packages: tuple[str, ...]) -> Registry:
    for name in packages:
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            importlib.import_module(module.name)
    libraries = [importlib.import_module(f"{name}.library").library for name in packages]
    return Registry.union(library.registry for library in (*libraries, weights.library))
