"""The default folder of a test case: named after the script and the model, and never that of another case."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import itertools
import json
import os
import pickle
import re
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import onnx

from py2onnx.program.storage.cases import DataSet, check_replaceable, is_case, write_case

_ROOT = Path("out")
_ORIGIN_FILE = ".origin.json"
_THIS_RUN = uuid.uuid4().hex


def script_of(caller: FrameType) -> Path | None:
    """The script that is running, or the caller's file under a launcher such as pytest. None in a console."""
    frame: FrameType | None = caller
    while frame is not None:
        file = frame.f_globals.get("__file__")
        if frame.f_globals.get("__name__") == "__main__" and file and not _is_installed(Path(file)):
            break
        frame = frame.f_back
    file = (frame or caller).f_globals.get("__file__")
    return Path(file) if file and Path(file).is_file() else None


def _is_installed(file: Path) -> bool:
    folders = file.absolute().parents
    return Path(sys.executable).parent in folders or any(folder.name.endswith("-packages") for folder in folders)


def default_folder(script: Path | None, model: Any, *suffixes: str | None) -> Path:
    name = model.__name__ if inspect.isroutine(model) else type(model).__name__
    return _ROOT / "_".join(filter(None, [script.stem if script else None, re.sub(r"\W", "", name), *suffixes]))


def write_beside_others(first: Path, script: Path | None, model: onnx.ModelProto, sets: Sequence[DataSet]) -> Path:
    """Write to `first`, or to `first_2`, `first_3`... if another case is there.

    A case gives way only to itself, or to a later run of the script that wrote it.
    """
    digest = hashlib.sha256(pickle.dumps(([node.SerializeToString() for node in model.graph.node], list(sets))))
    origin = {"script": script and os.path.relpath(script, _ROOT), "run": _THIS_RUN, "case": digest.hexdigest()}
    folders = (first if number == 1 else first.with_name(f"{first.name}_{number}") for number in itertools.count(1))
    folder = next(folder for folder in folders if _gives_way(folder, origin))
    write_case(folder, model, sets)
    (folder / _ORIGIN_FILE).write_text(json.dumps(origin), "utf-8")
    return folder


def _gives_way(folder: Path, origin: dict[str, Any]) -> bool:
    check_replaceable(folder)
    if not folder.exists() or not is_case(folder):
        return True
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # a case of unknown origin stays
        old = json.loads((folder / _ORIGIN_FILE).read_bytes())
        is_rerun = origin["script"] is not None and old["run"] != origin["run"]
        return bool(old["script"] == origin["script"] and (is_rerun or old["case"] == origin["case"]))
    return False
