"""Writing files so that a failure leaves the old one whole."""

from __future__ import annotations

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


class FormatError(ValueError):
    """A file is truncated, or is not what it was taken for."""


def scratch_beside(path: Path) -> Path:
    """An unused name in the same folder, from which a rename to `path` is atomic."""
    return path.parent / f".py2onnx-{uuid.uuid4().hex[:12]}.tmp"


@contextlib.contextmanager
def reported_as(path: PathLike) -> Iterator[None]:
    """Make an OSError name the path that the user gave, not a scratch file."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error."""
    with reported_as(path):
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe must not be renamed over
            with open(path, "wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        scratch = scratch_beside(target)
        try:
            with open(scratch, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            os.replace(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)
