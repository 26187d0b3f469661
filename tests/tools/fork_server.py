"""Runs the installed `py2onnx` command in a forked process for each request, to pay for the imports only once."""

import importlib.metadata
import json
import os
import sys
import traceback

import onnxruntime  # noqa: F401

import py2onnx.compat

py2onnx.compat.enable()
import chainer  # noqa: F401

import py2onnx.api  # noqa: F401
import py2onnx.frontend.gradient  # noqa: F401
import py2onnx.libraries
import py2onnx_tools.job  # noqa: F401

py2onnx.libraries.registry()
(entry_point,) = importlib.metadata.entry_points(group="console_scripts", name="py2onnx")
main = entry_point.load()


def run(request):
    os.chdir(request["cwd"])
    os.environ.update(request["env"])
    for descriptor, path in enumerate(request["streams"], 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    sys.argv = ["py2onnx", *request["args"]]
    try:
        return main()
    except SystemExit as stop:
        return stop.code
    except BaseException:
        traceback.print_exc()
        return 99
    finally:
        sys.stdout.flush()
        sys.stderr.flush()


for line in sys.stdin:
    if (child := os.fork()) == 0:
        os._exit(run(json.loads(line)))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
