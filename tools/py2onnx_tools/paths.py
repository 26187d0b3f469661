"""The paths on the command line: what they hold, and whether they can be written."""

from __future__ import annotations

import os
from pathlib import Path

import onnx

from py2onnx.program.storage.cases import MODEL_FILE
from py2onnx.program.storage.models import read_model
from py2onnx_tools.errors import CommandError


def model_at(path: Path) -> onnx.ModelProto:
    """The model in a file, or in a test-case folder."""
    if path.is_dir():
        if not (path / MODEL_FILE).exists():
            raise CommandError(f"{path} is not a test case: it has no {MODEL_FILE}")
        path = path / MODEL_FILE
    return read_model(path)


def check_output_file(output: str, *inputs: str | None) -> None:
    """Fail now, before the work, where the result could not be written or would replace one of `inputs`."""
    path = Path(output)
    if path.is_dir() or output.endswith(("/", os.sep)):
        raise CommandError(f"cannot write {output}: it is a folder")
    nearest = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
    if not nearest.is_dir():
        raise CommandError(f"cannot write {output}: {nearest.name} is not a folder")
    if path.exists() and any(source and os.path.exists(source) and path.samefile(source) for source in inputs):
        raise CommandError(f"cannot write {output}: this command reads that file")
