"""`py2onnx run`: run test cases on a runtime, and compare with their expected outputs."""

from __future__ import annotations

import argparse
import errno
import os
from pathlib import Path

from py2onnx.program import runtime
from py2onnx.program.storage.cases import MODEL_FILE, read_set, set_folders
from py2onnx.program.storage.files import FormatError
from py2onnx_tools import terminal
from py2onnx_tools.backends import DEFAULT, Backend, find_backend
from py2onnx_tools.comparison import Mismatch, Tolerance, compare
from py2onnx_tools.errors import REFUSED, CommandError
from py2onnx_tools.main import report
from py2onnx_tools.paths import model_at


def run(options: argparse.Namespace) -> int:
    cases = [case for folder in options.folders for case in _cases_in(Path(folder))]
    backend, statuses = find_backend(options.backend or DEFAULT), []
    for case in cases:
        try:
            statuses.append(_run_case(case, backend, Tolerance(options.rtol, options.atol)))
        except BrokenPipeError:
            raise
        except (CommandError, FormatError, OSError) as error:
            statuses.append(report(error))
    passed = statuses.count(0)
    terminal.say((f"{passed} passed, {len(cases) - passed} failed", "green" if passed == len(cases) else "red"))
    return max(statuses)


def _cases_in(folder: Path) -> list[Path]:
    """The folder itself, or else the test cases below it."""
    if not folder.is_dir() or (folder / MODEL_FILE).exists():
        return [folder]
    return sorted(path.parent for path in folder.rglob(MODEL_FILE) if set_folders(path.parent)) or [folder]


def _run_case(case: Path, backend: Backend, tolerance: Tolerance) -> int:
    if not case.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(case))
    if not case.is_dir():
        raise CommandError(f"{case} is a file, not a test-case folder", "`py2onnx testcase` writes one")
    model, folders = model_at(case), set_folders(case)
    if not folders:
        raise CommandError(f"{case} is not a test case: it has no test_data_set_0")
    try:
        runner = backend(model)
    except runtime.RunError as error:
        terminal.say(("FAIL", "bold red"), f" {case}: {error}")
        return REFUSED

    errors, failures = [], []
    for folder in terminal.progress(folders, "Running"):
        data = read_set(folder, model.graph)
        try:
            errors.append(compare(runner(data), data.outputs, tolerance))
        except (Mismatch, runtime.RunError) as error:
            failures.append(f" {folder}: {error}")
    if failures:
        terminal.show([("FAIL", "bold red"), failure] for failure in failures)
        return REFUSED
    sets = terminal.count(len(folders), "data set")
    terminal.say(("ok", "bold green"), f"   {case}: {sets}, largest error {max(errors):.2g}")
    return 0
