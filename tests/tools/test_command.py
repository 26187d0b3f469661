"""What all commands share, through the installed script in a process of its own."""

import os
import pty
import subprocess
import sys

import numpy as np
import pytest

import py2onnx


@pytest.mark.parametrize("command", ["", "compile", "testcase", "run", "dump", "diff", "install-chainer"])
def test_help_has_examples(cli, command):
    assert f"examples:\n  py2onnx {command}" in cli(*command.split(), "--help").out


def test_help_and_compat_import_nothing_heavy():
    def imports(*args):
        return subprocess.run([sys.executable, "-X", "importtime", *args], capture_output=True, text=True, check=True)

    done = imports("-m", "py2onnx_tools", "compile", "--help")
    assert "usage: py2onnx compile" in done.stdout
    names = {
        line.rpartition("|")[2].strip()
        for line in (done.stderr + imports("-c", "import py2onnx.compat").stderr).splitlines()
    }
    assert "py2onnx.compat" in names and not names & {"numpy", "onnx", "onnxruntime", "chainer", "rich"}


def test_version(shell_env):
    assert (
        subprocess.check_output(["py2onnx", "--version"], env=shell_env, text=True)
        == f"py2onnx {py2onnx.__version__}\n"
    )


def test_a_mistyped_command(cli):
    assert "did you mean `compile`" in cli("compiel", status=2).err
    assert "usage:" in cli(status=2).err


def test_a_terminal_gets_colour_and_progress_and_brackets_stay(write, shell_env):
    # The tutorial's import of gradient_check needs pkg_resources, which compat lends it.
    write("from chainer import gradient_check\ndef f(x):\n    return F.relu(x)")
    ours, theirs = pty.openpty()
    command = ["py2onnx", "compile", "model.py:f", "--input", "x=float32[bold]", "-o", "m.onnx"]
    env = {key: value for key, value in shell_env.items() if key != "NO_COLOR"} | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        shown = b""
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(ours)
    assert process.returncode == 0, shown
    assert b"\x1b[1;32mverified" in shown and b"Verifying" in shown and b"float32[bold]" in shown


def test_a_closed_pipe_is_no_error(graph, shell_env):
    graph("m.onnx", "g (float[n] x) => (float[n] y) { y = Add(x, W) }", ("W", np.ones(50_000, np.float32)))
    done = subprocess.run("py2onnx dump --full m.onnx | head -c 5", shell=True, env=shell_env, capture_output=True)
    assert (done.stdout, done.stderr) == (b"model", b"")


def test_install_chainer_leaves_an_installed_one_alone(cli):
    assert "already installed" in cli("install-chainer").out


def test_install_chainer_constrains_the_build(cli, here):
    """A stand-in for pip records its calls, and one for Chainer hides the real package."""
    (here / "chainer.py").write_text("raise ImportError('still broken')")
    (here / "pip.py").write_text(
        "import os, sys, urllib.parse\n"
        "uris = [os.environ.get(name, 'x').split()[-1] for name in ('PIP_CONSTRAINT', 'PIP_BUILD_CONSTRAINT')]\n"
        "limits = [open(urllib.parse.unquote(uri[7:])).read().strip() for uri in uris if uri.startswith('file://')]\n"
        "print(*sys.argv[1:], *limits, file=open('calls', 'a'))\n"
    )
    assert "still broken" in cli("install-chainer", status=1, env={"PYTHONPATH": str(here)}).err
    first, second = (here / "calls").read_text().splitlines()
    assert first.endswith("--no-deps chainer==7.8.1 setuptools<81 setuptools<81")
    assert second.endswith("six filelock typing_extensions")
