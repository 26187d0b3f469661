"""What each supported callable means. A library is a folder; all of its modules are found without being listed."""

from __future__ import annotations

import functools
import importlib
import pkgutil
import sys

from py2onnx.parser.registry import Registry

_ALWAYS = ("python", "numpy")


def registry() -> Registry:
    """The libraries that the program can be using. A framework is loaded only if the user has imported it."""
    folders = [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]
    return _load(tuple(name for name in folders if name in _ALWAYS or sys.modules.get(name) is not None))


@functools.cache
def _load(names: tuple[str, ...]) -> Registry:
    modules = [importlib.import_module(f"{__name__}.flags")]
    for name in names:
        package = importlib.import_module(f"{__name__}.{name}")
        found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        modules += [package, *(importlib.import_module(module.name) for module in found)]
    return Registry.collect(modules)
