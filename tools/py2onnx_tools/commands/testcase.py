"""`py2onnx testcase`: a model with inputs and the Python's outputs, in ONNX's own layout."""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path

from py2onnx.program.storage.cases import DataSet, check_replaceable, write_case
from py2onnx.reference.testcase import random_place, without_dropout
from py2onnx_tools import terminal
from py2onnx_tools.errors import REFUSED, CommandError
from py2onnx_tools.job import Job, prepare, resizing
from py2onnx_tools.trials import Trial


def run(options: argparse.Namespace) -> int:
    folder = Path(options.output).absolute()  # the user's module may change the working directory
    check_replaceable(Path(options.output))
    job = prepare(options, runs_python=True)
    with contextlib.ExitStack() as stack:
        if drawn_at := random_place(job.program.model):
            job.compile(stack.enter_context(without_dropout(job.target.model)))
            _require_reproducible(job, drawn_at)
        job.show_signature()
        sets = _data_sets(job)
        if options.verify:
            job.verify(sets)
    job.report_gaps(sets, "data set")
    write_case(folder, job.program.model, sets)
    terminal.say(("wrote", "bold green"), f" {options.output}, with {terminal.count(len(sets), 'data set')}")
    return 0


def _require_reproducible(job: Job, drawn_at: str) -> None:
    place = random_place(job.program.model)
    if place is None:
        terminal.note(f"dropout ({drawn_at}) keeps every element in this case, so that any run reproduces it")
    elif job.options.verify:
        raise CommandError(
            f"{place} draws random numbers, so no run could reproduce the expected outputs",
            "pass the numbers in as an argument; --no-verify writes the case all the same",
            REFUSED,
        )


def _data_sets(job: Job) -> list[DataSet]:
    """The example, then the trials that are accepted, then the example in other sizes up to `--sets`."""
    sets, wanted = [job.example()], job.options.sets
    if wanted and (asked := 1 + sum(bool(trial.asked_as) for trial in job.trials)) > wanted:
        raise CommandError(f"--sets {wanted} is too few: the examples and values make {asked}", "leave --sets out")
    for trial in terminal.progress(job.trials, "Running the Python"):
        if len(sets) != wanted and (data := job.attempt(trial, len(sets))):
            sets.append(data if trial.asked_as or not wanted else _grown(job, len(sets), trial) or data)
    for number in terminal.progress(range(len(sets), wanted or 0), "Running the Python"):
        if not (data := _grown(job, number, Trial(job.sampler))):
            terminal.note(f"no other sizes are accepted, so test_data_set_{number} has those of the example")
        sets.append(data or job.variation(number, resizing([], int)) or job.example())
    return sets


def _grown(job: Job, number: int, trial: Trial) -> DataSet | None:
    """Grow every dimension that can grow: all at once, or else one after another."""
    dimensions = job.free_dimensions()
    best = None
    for change in (lambda size: size + number, lambda size: size * (number + 1)):
        if data := job.variation(number, resizing(dimensions, change), trial):
            return data
        grown: list[str] = []
        for dimension in dimensions:
            if data := job.variation(number, resizing([*grown, dimension], change), trial):
                best = data
                grown.append(dimension)
        if best:
            break
    return best
