"""The entry point: parse the command line, run one command, and turn its failure into a message and a status."""

from __future__ import annotations

import importlib
import io
import os
import sys
from collections.abc import Sequence

from py2onnx.errors import CompileError
from py2onnx.program.storage.files import FormatError
from py2onnx_tools import terminal
from py2onnx_tools.errors import REFUSED, WRONG_USAGE, CommandError, file_suggestion
from py2onnx_tools.options import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    parser = build_parser()
    if not words:
        parser.print_help(sys.stderr)
        return WRONG_USAGE
    options = parser.parse_args(words)
    try:
        command = importlib.import_module(f"py2onnx_tools.commands.{options.command.replace('-', '_')}")
        return int(command.run(options))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # `py2onnx dump ... | head`; Python would flush into the closed pipe once more at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0 if options.command == "dump" else REFUSED
    except Exception as error:
        if os.environ.get("PY2ONNX_TRACEBACK"):
            raise
        return report(error)


def report(error: Exception) -> int:
    """Print why a command failed, and return its exit status."""
    status = WRONG_USAGE
    if isinstance(error, CommandError):
        message, status = str(error), error.status
    elif isinstance(error, CompileError):
        message, status = str(error), REFUSED
    elif isinstance(error, FormatError):
        message = str(error)
    elif isinstance(error, OSError) and error.filename:
        near = file_suggestion(os.fspath(error.filename)) if isinstance(error, FileNotFoundError) else ""
        message = f"{error.filename}: {error.strerror}{near}"
    elif isinstance(error, (OSError, MemoryError)):
        message = str(error) or "out of memory"
    else:
        message = f"a fault in py2onnx itself: {type(error).__name__}: {error}\n  hint: PY2ONNX_TRACEBACK=1 shows where"
        status = REFUSED
    terminal.fail(message)
    return status
