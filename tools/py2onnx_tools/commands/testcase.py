"""`py2onnx testcase`: a model with inputs and the Python's outputs, in ONNX's own layout."""

from __future__ import annotations

import argparse
from pathlib import Path

from py2onnx.program.storage.cases import DataSet, check_replaceable, write_case
from py2onnx.reference.testcase import random_place
from py2onnx_tools import terminal
from py2onnx_tools.errors import REFUSED, CommandError
from py2onnx_tools.job import Job, prepare, resizing


def run(options: argparse.Namespace) -> int:
    folder = Path(options.output).absolute()  # the user's module may change the working directory
    check_replaceable(Path(options.output))
    job = prepare(options, runs_python=True)
    job.show_signature()
    if options.verify and (place := random_place(job.program.model)):
        raise CommandError(
            f"{place} draws random numbers, so no run could reproduce the expected outputs",
            "pass the numbers in or switch dropout off; --no-verify writes the case all the same",
            REFUSED,
        )
    numbers = terminal.progress(range(options.sets), "Running the Python")
    sets = [_other_set(job, number) if number else job.example() for number in numbers]
    if options.verify:
        job.verify(sets)
    write_case(folder, job.program.model, sets)
    terminal.say(("wrote", "bold green"), f" {options.output}, with {terminal.count(len(sets), 'data set')}")
    return 0


def _other_set(job: Job, number: int) -> DataSet:
    """Grow every dimension that can grow: all at once, or else one after another."""
    dimensions = [] if job.options.static_shapes else job.sampler.dimensions()
    best = None
    for change in (lambda size: size + number, lambda size: size * (number + 1)):
        if data := job.variation(number, resizing(dimensions, change)):
            return data
        grown: list[str] = []
        for dimension in dimensions:
            if data := job.variation(number, resizing([*grown, dimension], change)):
                best = data
                grown.append(dimension)
        if best:
            return best
    terminal.note(f"no other sizes are accepted, so test_data_set_{number} has those of the example")
    return job.variation(number, resizing([], int)) or job.example()
