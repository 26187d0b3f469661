"""`py2onnx diff`: what differs between two models or test cases, apart from names, source lines and node order."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

import onnx

from py2onnx.program.storage.cases import read_set, set_folders
from py2onnx_tools import terminal
from py2onnx_tools.differences.alignment import Difference, model_differences, value_change
from py2onnx_tools.errors import REFUSED
from py2onnx_tools.paths import model_at

_COLOURS = {"~": "yellow", "-": "red", "+": "green"}


def run(options: argparse.Namespace) -> int:
    first, second = Path(options.first), Path(options.second)
    old, new = model_at(first), model_at(second)
    differences = model_differences(old, new)
    if first.is_dir() and second.is_dir():
        differences += _data_differences(first, old.graph, second, new.graph)
    terminal.show(
        [(f"{item.sign} {item.text}", _COLOURS[item.sign]), (f"  # {item.place}" if item.place else "", "dim")]
        for item in differences
    )
    terminal.say(terminal.count(len(differences), "difference") if differences else "no differences")
    return REFUSED if differences else 0


def _data_differences(first: Path, old: onnx.GraphProto, second: Path, new: onnx.GraphProto) -> Iterator[Difference]:
    for a, b in itertools.zip_longest(set_folders(first), set_folders(second)):
        if a is None or b is None:
            yield Difference("+" if a is None else "-", (a or b).name)
            continue
        before, after = read_set(a, old), read_set(b, new)
        for role, olds, news in ("input", before.inputs, after.inputs), ("output", before.outputs, after.outputs):
            for value, (name, other) in zip(olds.values(), news.items()):
                if change := value_change(value, other):
                    yield Difference("~", f"{b.name}, {role} `{name}`: {change}")
