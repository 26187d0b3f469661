"""The failures that a command reports in a few lines, without a traceback."""

from __future__ import annotations

import os
import sys
import sysconfig
import traceback

from py2onnx.errors import suggestion

REFUSED = 1  # a refused program, a mismatch or a difference
WRONG_USAGE = 2  # or an unreadable file


class CommandError(Exception):
    def __init__(self, message: str, hint: str | None = None, status: int = WRONG_USAGE) -> None:
        super().__init__(f"{message}\n  hint: {hint}" if hint else message)
        self.status = status


def file_suggestion(path: str) -> str:
    folder, name = os.path.split(path)
    try:
        others = [other for other in os.listdir(folder or ".") if other != name]
        return suggestion(name, others, cutoff=0.75)  # a shared ending alone makes short names look alike
    except OSError:
        return ""


def is_users_file(filename: str) -> bool:
    ours = [os.path.dirname(sys.modules[name].__file__ or "") for name in ("py2onnx", "py2onnx_tools")]
    libraries = (*(os.path.join(path, "") for path in (*ours, *map(sysconfig.get_path, ("stdlib", "purelib")))), "<")
    return not filename.startswith(libraries) and f"site-packages{os.sep}" not in filename


def describe_exception(error: BaseException) -> str:
    """`model.py:3: NameError: ...` for an exception from the user's code, at the innermost line that is theirs."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{os.path.basename(error.filename)}:{error.lineno}: {type(error).__name__}: {error.msg}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(frame.filename)]
    place = f"{os.path.basename(frames[-1].filename)}:{frames[-1].lineno}: " if frames else ""
    message = " ".join(str(error).split())
    return f"{place}{type(error).__name__}" + (f": {message[:400]}" if message else "")
