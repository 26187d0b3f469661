"""`py2onnx profile`: where a model's time goes on ONNX Runtime, by the user's source lines."""

from __future__ import annotations

import argparse
import json
import re
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

import py2onnx
from py2onnx.program import runtime
from py2onnx.program.ports import required_inputs
from py2onnx.program.specs import example_of
from py2onnx.program.storage.cases import MODEL_FILE, read_set, set_folders
from py2onnx.program.storage.models import all_nodes
from py2onnx_tools import terminal
from py2onnx_tools.binding import parse_inputs
from py2onnx_tools.errors import REFUSED, CommandError
from py2onnx_tools.paths import model_at


@dataclass
class _Line:
    microseconds: Counter[str] = field(default_factory=Counter)  # by operator
    runs: int = 0  # of nodes
    trips: int | None = None


def run(options: argparse.Namespace) -> int:
    path = Path(options.path)
    model = model_at(path)
    feeds = _feeds(path, model, options.inputs)
    places = _number_nodes(model)
    try:
        seconds, events = _time(model, feeds), _events(model, feeds)
    except runtime.RunError as error:
        raise CommandError(str(error), status=REFUSED) from None
    if not any(event["name"] == "model_run" for event in events):
        terminal.warn("the profiler filled up, so this is only the start of the run; a smaller input shows all of it")
    terminal.show(_table(_by_line(events, places), options.top))
    terminal.say(f"A run takes {seconds * 1000:,.3f} ms on one thread, without the profiler.")
    return 0


def _feeds(path: Path, model: onnx.ModelProto, inputs: Sequence[str]) -> dict[str, Any]:
    if inputs:
        program = py2onnx.load(path / MODEL_FILE if path.is_dir() else path)
        try:
            return program.feeds(**{name: example_of(given) for name, given in parse_inputs(inputs).items()})
        except (TypeError, ValueError) as error:
            raise CommandError(f"--input does not fit {path}: {error}") from None
    if path.is_dir() and (folders := set_folders(path)):
        return read_set(folders[-1], model.graph).inputs
    if names := [f"`{info.name}`" for info in required_inputs(model.graph)]:
        hint = "give a test-case folder, or --input NAME=SPEC for each argument"
        raise CommandError(f"{path} has no data for {', '.join(names)}", hint)
    return {}


def _number_nodes(model: onnx.ModelProto) -> dict[str, str]:
    """Give the nodes names that can be found in those of fused ones. Gives the line of each, and of its outputs."""
    places = {}
    for number, node in enumerate(all_nodes(model.graph)):
        place, node.name = node.doc_string.partition("\n")[0] or node.name, f"<{number}>"
        places.update(dict.fromkeys([node.name, *node.output], place))
    return places


def _session(model: onnx.ModelProto, profile: Path | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile)
    return runtime.open_session(model, options)


def _run(session: Any, model: onnx.ModelProto, feeds: Mapping[str, Any]) -> float:
    start = time.perf_counter()
    try:
        session.run(None, feeds)
    except Exception as error:  # ONNX Runtime's exceptions share no base class
        raise runtime.explain(model, error) from None
    return time.perf_counter() - start


def _time(model: onnx.ModelProto, feeds: Mapping[str, Any]) -> float:
    session = _session(model)
    return min(_run(session, model, feeds) for _ in range(3))


def _events(model: onnx.ModelProto, feeds: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The profiler's records of one run, in the order in which they ended."""

    def brief(record: dict[str, Any]) -> dict[str, Any]:  # there can be a million
        return {key: record[key] for key in ("name", "ts", "dur", "args", "op_name") if key in record}

    with tempfile.TemporaryDirectory(prefix="py2onnx-") as folder:
        session = _session(model, Path(folder, "profile"))
        _run(session, model, feeds)
        return list(json.loads(Path(session.end_profiling()).read_bytes(), object_hook=brief))


def _by_line(events: Iterable[dict[str, Any]], places: Mapping[str, str]) -> dict[str, _Line]:
    lines: dict[str, _Line] = defaultdict(_Line)
    bodies: list[int] = []  # when each subgraph began whose node has not ended yet
    for event in events:
        if event["name"] == "SequentialExecutor::Execute":
            bodies.append(event["ts"])
        if not event["name"].endswith("_kernel_time"):
            continue
        operator, number = event["args"]["op_name"], re.search(r"<\d+>", event["name"])
        key = number[0] if number else event["name"].removesuffix("_kernel_time").removesuffix("_nchwc")
        line, entered = lines[places.get(key) or "(no line)"], 0
        line.runs += 1
        if operator not in ("If", "Loop", "Scan"):  # what is left of their time is mostly the profiler's own
            line.microseconds[operator] += event["dur"]
            continue
        while bodies and bodies[-1] >= event["ts"]:
            bodies.pop()
            entered += 1
        if operator != "If":
            line.trips = (line.trips or 0) + entered
    return lines


def _table(lines: Mapping[str, _Line], top: int) -> Iterable[terminal.Line]:
    """The slowest lines, and every loop."""
    ranked = sorted(lines.items(), key=lambda item: -item[1].microseconds.total())
    shown = ranked[:top] + [item for item in ranked[top:] if item[1].trips is not None]
    total = sum(line.microseconds.total() for line in lines.values()) or 1
    width = max(len(place) for place in ["line", *dict(shown)])
    yield [(f"{'own ms':>10} {'share':>5} {'nodes run':>10} {'trips':>9}  {'line':{width}}  slowest operators", "bold")]
    for place, line in shown:
        own, trips = line.microseconds.total(), "" if line.trips is None else f"{line.trips:,}"
        operators = ", ".join(name for name, _ in line.microseconds.most_common(3))
        yield [
            f"{own / 1000:10,.3f} {own / total:5.0%} {line.runs:10,} {trips:>9}  {place:{width}}  {operators}".rstrip()
        ]
    if len(shown) < len(ranked):
        yield [f"... and {terminal.count(len(ranked) - len(shown), 'more line')}; see --top"]
