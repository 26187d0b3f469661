"""Naming a library's callable as its users write it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any


def is_installed(filename: str) -> bool:
    return any(folder.name in ("site-packages", "dist-packages") for folder in Path(filename).parents)


@functools.lru_cache(maxsize=4096)
def public_name(module: str, name: str) -> str:
    """`scipy.special.softmax` for `scipy.special._logsumexp.softmax`: under the shortest module that exports it."""
    top, parts = name.partition(".")[0], module.split(".")
    exports: Sequence[tuple[str, Any]] = [
        (prefix, getattr(sys.modules.get(prefix), "__dict__", {}).get(top))
        for prefix in (".".join(parts[:count]) for count in range(1, len(parts) + 1))
    ]
    own = exports[-1][1]
    shortest = next((prefix for prefix, found in exports if found is own and found is not None), module)
    if "._" in shortest and own is not None:
        return next(_aliases(parts[0], own), f"{shortest}.{top}") + name.removeprefix(top)
    return f"{shortest.lstrip('_')}.{name}"


def _aliases(package: str, exported: Any) -> Iterator[str]:
    """The public names in `package` of what a private module defines, those in the topmost modules first."""
    modules = [name for name in list(sys.modules) if name.partition(".")[0] == package and "._" not in name]
    for module in sorted(modules, key=lambda name: (name.count("."), name)):
        members = list(getattr(sys.modules.get(module), "__dict__", {}).items())
        yield from (f"{module}.{name}" for name, found in members if found is exported and not name.startswith("_"))
