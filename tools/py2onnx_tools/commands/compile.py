"""`py2onnx compile`: from source to a verified model file."""

from __future__ import annotations

import argparse
from pathlib import Path

from py2onnx_tools import terminal
from py2onnx_tools.job import prepare
from py2onnx_tools.paths import check_output_file


def run(options: argparse.Namespace) -> int:
    output = Path(options.output).absolute()  # the user's module may change the working directory
    check_output_file(options.output, options.weights, options.target.rpartition(".py:")[0] + ".py")
    job = prepare(options, runs_python=options.verify)
    job.show_signature()
    if options.verify:
        job.report_gaps(job.verify(), "input")
    output.parent.mkdir(parents=True, exist_ok=True)
    job.program.save(output)
    terminal.say(("wrote", "bold green"), f" {options.output}")
    return 0
