"""Test-case folders in ONNX's own layout: `model.onnx`, and `test_data_set_N/input_N.pb` and `output_N.pb`."""

from __future__ import annotations

import errno
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from py2onnx.program.ports import required_inputs
from py2onnx.program.storage.files import FormatError, PathLike, reported_as, scratch_beside
from py2onnx.program.storage.models import read_external_data, weight_files, write_model

MODEL_FILE = "model.onnx"
_MESSAGES: dict[str, Any] = {"tensor": onnx.TensorProto, "sequence": onnx.SequenceProto, "optional": onnx.OptionalProto}


@dataclass(frozen=True)
class DataSet:
    """One run's values by name: arrays, lists of arrays for sequences, and None for empty optionals."""

    inputs: dict[str, Any]
    outputs: dict[str, Any]


def set_folders(folder: Path) -> list[Path]:
    return [path for path in _numbered(folder, r"test_data_set_(\d+)").values() if path.is_dir()]


def is_case(folder: Path) -> bool:
    return (folder / MODEL_FILE).is_file() and bool(set_folders(folder))


def _numbered(folder: Path, pattern: str) -> dict[int, Path]:
    found = {int(match[1]): path for path in folder.iterdir() if (match := re.fullmatch(pattern, path.name))}
    return dict(sorted(found.items()))


def check_replaceable(folder: Path) -> None:
    """Raise unless `folder` is missing, empty, or a test case."""
    if folder.exists() and (not folder.is_dir() or (any(folder.iterdir()) and not is_case(folder))):
        raise FileExistsError(errno.EEXIST, "it exists and is not a test case, so it is left alone", str(folder))


def write_case(path: PathLike, model: onnx.ModelProto, sets: Sequence[DataSet]) -> Path:
    """Write a test case in place of an older one. A failure leaves the old one whole, and other files are kept."""
    folder = Path(path)
    check_replaceable(folder)
    with reported_as(folder):
        exists = folder.exists()
        scratch = scratch_beside(folder / MODEL_FILE if exists else folder)
        new, old = scratch / "new", scratch / "old"
        try:
            new.mkdir(parents=True)
            write_model(model, new / MODEL_FILE)
            for index, data in enumerate(sets):
                _write_set(new / f"test_data_set_{index}", model.graph, data)
            if exists:
                _swap(folder, new, old)
            else:
                new.rename(folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return folder


def _swap(folder: Path, new: Path, old: Path) -> None:
    """Exchange the entries, not the folder itself, which may be someone's working directory."""
    old.mkdir()
    stale = [*folder.glob(MODEL_FILE), *weight_files(folder / MODEL_FILE), *set_folders(folder)]
    moves = [(path, old / path.name) for path in stale] + [(path, folder / path.name) for path in new.iterdir()]
    done = []
    try:
        for source, target in moves:
            os.rename(source, target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            os.rename(target, source)
        raise


def _write_set(folder: Path, graph: onnx.GraphProto, data: DataSet) -> None:
    folder.mkdir()
    for role, infos, values in ("input", required_inputs(graph), data.inputs), ("output", graph.output, data.outputs):
        for index, info in enumerate(infos):
            message = _to_message(values[info.name], info.type)
            message.name = info.name
            (folder / f"{role}_{index}.pb").write_bytes(message.SerializeToString())


def _to_message(value: Any, kind: onnx.TypeProto) -> Any:
    if kind.HasField("optional_type"):
        inner = kind.optional_type.elem_type
        is_sequence = inner.HasField("sequence_type")
        optional = onnx.OptionalProto()
        if value is not None:  # an empty one stays untyped, as ONNX's own `from_optional` writes it
            optional.elem_type = optional.SEQUENCE if is_sequence else optional.TENSOR
            getattr(optional, "sequence_value" if is_sequence else "tensor_value").CopyFrom(_to_message(value, inner))
        return optional
    if kind.HasField("sequence_type"):
        tensors = [onnx.numpy_helper.from_array(item) for item in value]
        return onnx.SequenceProto(elem_type=onnx.SequenceProto.TENSOR, tensor_values=tensors)
    return onnx.numpy_helper.from_array(value)


def read_set(folder: Path, graph: onnx.GraphProto) -> DataSet:
    """The values in one `test_data_set_N` folder. Files go with the graph's inputs and outputs by position."""
    required = required_inputs(graph)
    names = {info.name for info in required}
    inputs = [*required, *(info for info in graph.input if info.name not in names)]
    return DataSet(
        _read_role(folder, "input", inputs, len(required)),
        _read_role(folder, "output", list(graph.output), len(graph.output)),
    )


def _read_role(folder: Path, role: str, infos: list[onnx.ValueInfoProto], needed: int) -> dict[str, Any]:
    files = _numbered(folder, role + r"_(\d+)\.pb")
    for index in range(needed):
        if index not in files:
            raise FormatError(f"{folder} has no {role}_{index}.pb, for the {role} `{infos[index].name}`")
    if files and max(files) >= len(infos):
        raise FormatError(f"{files[max(files)]} has no place in the model, which has {len(infos)} {role}s")
    read = {index: read_value(path, infos[index].type) for index, path in files.items()}
    # Some exporters number their files in another order, but name the tensors.
    stored, known = [name for name, _ in read.values()], [info.name for info in infos]
    by_name = len(set(stored)) == len(stored) and set(known[:needed]) <= set(stored) <= set(known)
    return {name if by_name else known[index]: value for index, (name, value) in read.items()}


def read_value(path: Path, kind: onnx.TypeProto | None = None) -> tuple[str, Any]:
    """The name and the value in a `.pb` file. The file does not say which message it is, so without `kind` we try."""
    which = ((kind and kind.WhichOneof("value")) or "").removesuffix("_type")
    data = path.read_bytes()
    for message_type in [_MESSAGES[which]] if which in _MESSAGES else _MESSAGES.values():
        try:
            message = message_type.FromString(data)
            message.DiscardUnknownFields()
            if which in _MESSAGES or (data and message.ByteSize() >= len(data)):
                return message.name, _from_message(message, path)
        except FormatError:
            raise
        except (DecodeError, ValueError, TypeError, KeyError):
            continue
    raise FormatError(f"{path} is not an ONNX {which or 'tensor, sequence or optional'}, or is truncated")


def _from_message(message: Any, path: Path) -> Any:
    if isinstance(message, onnx.TensorProto):
        read_external_data(message, path)
        return onnx.numpy_helper.to_array(message)
    if isinstance(message, onnx.SequenceProto):
        if message.elem_type not in (message.TENSOR, message.SEQUENCE):
            raise ValueError("not a sequence of tensors")
        return [_from_message(item, path) for item in (*message.tensor_values, *message.sequence_values)]
    for field in ("tensor_value", "sequence_value"):
        if message.HasField(field):
            return _from_message(getattr(message, field), path)
    return None
