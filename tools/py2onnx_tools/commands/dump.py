"""`py2onnx dump`: a model, a `.pb` file or a test case, as text or as a picture."""

from __future__ import annotations

import argparse
import contextlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from py2onnx.display import drawing
from py2onnx.display.notation import printable
from py2onnx.display.origins import NoSuchPart
from py2onnx.program.ports import required_inputs
from py2onnx.program.storage.cases import MODEL_FILE, read_set, read_value, set_folders
from py2onnx.program.storage.files import FormatError, replacing
from py2onnx.program.storage.models import read_model
from py2onnx_tools import terminal
from py2onnx_tools.errors import CommandError
from py2onnx_tools.listing import model_lines, value_lines
from py2onnx_tools.paths import check_output_file, model_at
from py2onnx_tools.terminal import Line

_ENDINGS = {".dot": "dot", ".gv": "dot", ".svg": "svg", ".png": "png", ".pdf": "pdf"}
_OTHER_PICTURES = (".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".eps", ".ps")


def run(options: argparse.Namespace) -> int:
    path, form = Path(options.path), _format(options)
    if options.output:
        check_output_file(options.output, options.path, str(path / MODEL_FILE))
    try:
        if form != "text":
            data = _picture(path, form, options)
        elif options.output:
            data = "".join(f"{terminal.plain(line)}\n" for line in _lines(path, options.full, options.only)).encode()
        else:
            terminal.show(list(_lines(path, options.full, options.only)))
            return 0
    except NoSuchPart as error:
        raise CommandError(f"--only: {error}") from None
    if options.output:
        Path(options.output).parent.mkdir(parents=True, exist_ok=True)
        with replacing(options.output) as file:
            file.write(data)
    else:
        sys.stdout.buffer.write(data)  # DOT and SVG are UTF-8, whatever the locale
        sys.stdout.flush()
    return 0


def _format(options: argparse.Namespace) -> str:
    ending = Path(options.output or "").suffix.lower()
    if ending in _OTHER_PICTURES and not options.format:
        raise CommandError(f"cannot write {ending} pictures", "end the name in .svg, .png or .pdf")
    form = options.format or _ENDINGS.get(ending, "text")
    if form in ("png", "pdf") and not options.output and sys.stdout.isatty():
        raise CommandError(f"a terminal cannot show {form.upper()}", f"add -o picture.{form}")
    if form == "text" and options.depth is not None:
        raise CommandError("--depth is for pictures", "add -o picture.svg, or choose a part of the text with --only")
    return form


def _picture(path: Path, form: str, options: argparse.Namespace) -> bytes:
    if _stored_value(path):
        raise CommandError(f"{path} holds data, not a graph, so there is nothing to draw", "use --format text")
    dot = drawing.to_dot(model_at(path), options.depth, options.only, options.full)
    try:
        return dot.encode() if form == "dot" else drawing.render(dot, form)
    except drawing.DrawingError as error:
        raise CommandError(str(error), "--format dot and --format text work without it") from None


def _lines(path: Path, full: bool, only: str | None) -> Iterator[Line]:
    if stored := _stored_value(path):
        yield from value_lines([printable(stored[0] or path.name)], stored[1], full)
        return
    model = model_at(path)
    yield from model_lines(model, full, only)
    for folder in set_folders(path) if path.is_dir() and only is None else ():
        data = read_set(folder, model.graph)
        yield [(folder.name, "bold")]
        for role, values in ("input  ", data.inputs), ("output ", data.outputs):
            for name, value in values.items():
                yield from value_lines([(role, "magenta"), printable(name)], value, full, "  ")


def _stored_value(path: Path) -> tuple[str, Any] | None:
    """The name and value in a `.pb` file; None if `path` is anything else, such as a model that is named so."""
    if path.suffix != ".pb" or path.is_dir():
        return None
    with contextlib.suppress(FormatError):
        read_model(path)
        return None
    return read_value(path, _declared_type(path))


def _declared_type(path: Path) -> Any:
    """An optional and a list of one are stored alike; the model of the test case around the file can tell."""
    with contextlib.suppress(FormatError, OSError, IndexError):
        if match := re.fullmatch(r"(input|output)_(\d+)\.pb", path.name):
            if path.absolute().parent.name.startswith("test_data_set_"):
                graph = read_model(path.absolute().parent.parent / MODEL_FILE).graph
                return (required_inputs(graph) if match[1] == "input" else graph.output)[int(match[2])].type
    return None
