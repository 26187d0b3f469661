"""`--seed`: fresh weights are drawn from global generators, and the same command should give the same bytes."""

from __future__ import annotations

import contextlib
import importlib.abc
import importlib.machinery
import random
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from py2onnx import frameworks


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed every generator. A framework that the block imports is seeded as soon as it is there."""
    random.seed(seed)
    np.random.seed(seed)
    for framework in frameworks.active():
        framework.seed(seed)
    finder = _SeedOnImport(seed)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _SeedOnImport(importlib.abc.MetaPathFinder):
    """The user's file may build its model right after `import torch`, and we must not import that unasked."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name) if name in frameworks.packages() else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_seed(module: ModuleType) -> None:
                execute(module)
                if framework := frameworks.named(name):
                    framework.seed(self._seed)

            spec.loader.exec_module = execute_then_seed  # type: ignore[method-assign]
        return spec
