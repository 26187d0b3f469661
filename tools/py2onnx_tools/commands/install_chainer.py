"""`py2onnx install-chainer`: Chainer's source package needs `pkg_resources` to build, which setuptools has dropped."""

from __future__ import annotations

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from py2onnx_tools import terminal
from py2onnx_tools.errors import REFUSED, CommandError

_VERSION = "7.8.1"
_NEEDS = ("six", "filelock", "typing_extensions")
_PROBE = "import py2onnx.compat as c; c.enable(); import chainer; print(chainer.__version__)"


def run(options: argparse.Namespace) -> int:
    if _probe().stdout.strip() == _VERSION:
        terminal.say(f"Chainer {_VERSION} is already installed")
        return 0
    terminal.say(f"installing Chainer {_VERSION} for {sys.executable}")
    with tempfile.TemporaryDirectory() as folder:
        constraint = Path(folder, "constraint.txt")
        constraint.write_text("setuptools<81\n")
        # Older pips hand the first to the build, and newer ones the second. A URI survives spaces in the path.
        names = ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "UV_BUILD_CONSTRAINT")
        limits = {name: f"{os.environ.get(name, '')} {constraint.as_uri()}".strip() for name in names}
        _install(["--no-deps", f"chainer=={_VERSION}"], limits)
    _install(list(_NEEDS), {})
    if (probe := _probe()).returncode:
        raise CommandError(f"Chainer was installed, but fails to import: {_tail(probe.stderr, 1)}", status=REFUSED)
    terminal.say(("installed", "bold green"), f" Chainer {_VERSION}")
    return 0


def _probe() -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, "-P", "-c", _PROBE], capture_output=True, text=True, errors="replace")


def _install(arguments: list[str], environment: dict[str, str]) -> None:
    if importlib.util.find_spec("pip"):
        # Without isolation the build would use whatever setuptools is installed, and no constraint would apply.
        command = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--use-pep517"]
    elif uv := shutil.which("uv"):
        command = [uv, "pip", "install", "--python", sys.executable]
    else:
        raise CommandError("this Python has no pip", f"run `{sys.executable} -m ensurepip`, then try again")
    done = subprocess.run(
        command + arguments, env=os.environ | environment, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise CommandError(f"installing {arguments[-1]} failed:\n{_tail(done.stderr, 12)}", status=REFUSED)


def _tail(text: str, lines: int) -> str:
    return "\n".join(text.strip().splitlines()[-lines:])


def hint_for(error: Exception) -> str | None:
    """For an exception from the user's code that this command would cure."""
    is_missing = isinstance(error, ModuleNotFoundError) and error.name == "chainer"
    return "run `py2onnx install-chainer`" if is_missing else None
