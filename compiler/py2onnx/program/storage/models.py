"""Reading and writing ONNX models of any size."""

from __future__ import annotations

import math
import os
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message

from py2onnx.program.storage.files import FormatError, PathLike, replacing, reported_as, scratch_beside

# Protobuf stops at 2 GiB; the margin is for the nodes.
INLINE_LIMIT = 2**31 - 2**26
_SMALL_TENSOR = 1024  # bytes; these stay in the model, since shape inference cannot read external data
_ALIGNMENT = 4096  # lets a runtime map the weights instead of reading them


def subgraphs(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    """The bodies of a node, each with the name of its attribute."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.name, attribute.g
        for index, graph in enumerate(attribute.graphs):
            yield f"{attribute.name}[{index}]", graph


def all_nodes(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for _, body in subgraphs(node):
            yield from all_nodes(body)


def all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    nodes = [node for root in (model.graph, *model.functions) for node in all_nodes(root)]
    sparse = []
    for graph in (model.graph, *(body for node in nodes for _, body in subgraphs(node))):
        yield from graph.initializer
        sparse += list(graph.sparse_initializer)
    defaults = [attribute for function in model.functions for attribute in function.attribute_proto]
    for attribute in (*(attribute for node in nodes for attribute in node.attribute), *defaults):
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("sparse_tensor"):
            sparse.append(attribute.sparse_tensor)
        yield from attribute.tensors
        sparse += list(attribute.sparse_tensors)
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def _byte_count(tensor: onnx.TensorProto) -> int:
    """From the shape, since reading `raw_data` would copy it."""
    if not tensor.HasField("raw_data"):
        return 0
    return int(math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize)


def is_large(model: onnx.ModelProto) -> bool:
    return sum(map(_byte_count, all_tensors(model))) > INLINE_LIMIT


def write_model(model: onnx.ModelProto, path: PathLike) -> None:
    """Write `model` atomically, and leave it as it is. A large one gets its weights in a second file."""
    target = Path(path)
    data_name = None
    if is_large(model):
        with reported_as(path):
            model, data_name = _write_weights(model, target)
    with replacing(path) as file:
        file.write(model.SerializeToString(deterministic=True))
    for old in weight_files(target):
        if old.name != data_name:
            old.unlink()


def weight_files(path: Path) -> list[Path]:
    """The files of weights that `write_model` has put beside `path`."""
    ours = re.compile(re.escape(path.name) + r"\.[0-9a-f]{8}\.data")
    return [file for file in path.parent.glob("*.data") if ours.fullmatch(file.name)]


def _write_weights(model: onnx.ModelProto, path: Path) -> tuple[onnx.ModelProto, str]:
    """Write the weights one at a time, and return a copy of the model that refers to them.

    The file is named after its contents, so the old model keeps its own weights until the new one has replaced it.
    """
    skeleton, moved, checksum = onnx.ModelProto(), [], 0
    scratch = scratch_beside(path)
    try:
        with open(scratch, "xb") as file:

            def move(tensor: onnx.TensorProto, copy: onnx.TensorProto) -> None:
                nonlocal checksum
                data = tensor.raw_data
                file.write(bytes(-file.tell() % _ALIGNMENT))
                copy.name, copy.data_type, copy.data_location = tensor.name, tensor.data_type, tensor.EXTERNAL
                copy.dims.extend(tensor.dims)
                copy.external_data.add(key="offset", value=str(file.tell()))
                copy.external_data.add(key="length", value=str(len(data)))
                file.write(data)
                checksum = zlib.crc32(data, checksum)
                moved.append(copy)

            _copy(model, skeleton, move)
            file.flush()
            os.fsync(file.fileno())
        name = f"{path.name}.{checksum:08x}.data"
        os.replace(scratch, path.parent / name)
    finally:
        scratch.unlink(missing_ok=True)
    for tensor in moved:
        tensor.external_data.add(key="location", value=name)
    return skeleton, name


def _copy(source: Any, copy: Any, move: Callable[[onnx.TensorProto, onnx.TensorProto], None]) -> None:
    """Copy a message, but hand each large tensor in it to `move`."""
    if isinstance(source, onnx.TensorProto) and _byte_count(source) > _SMALL_TENSOR:
        return move(source, copy)
    if not isinstance(source, (onnx.ModelProto, onnx.GraphProto, onnx.NodeProto, onnx.AttributeProto)):
        copy.CopyFrom(source)
        return None
    copy.SetInParent()
    for field, value in source.ListFields():
        if isinstance(value, Message):
            _copy(value, getattr(copy, field.name), move)
        elif field.message_type:
            for item in value:
                _copy(item, getattr(copy, field.name).add(), move)
        elif isinstance(value, (str, bytes, int, float)):
            setattr(copy, field.name, value)
        else:
            getattr(copy, field.name).extend(value)
    return None


def read_model(path: PathLike) -> onnx.ModelProto:
    """The model in `path` with all of its weights, which must lie in the same folder or below it."""
    model = onnx.ModelProto()
    try:
        model.ParseFromString(Path(path).read_bytes())
    except DecodeError:
        raise FormatError(f"{path} is not an ONNX model, or is truncated") from None
    # A file cut between two fields still parses, but lacks the operator sets, which follow the graph.
    if not model.HasField("graph") or not model.ir_version or (model.ir_version >= 3 and not model.opset_import):
        raise FormatError(f"{path} is not an ONNX model, or is truncated")
    # Protobuf hands over bytes in place of a text that is not UTF-8.
    words = [item.domain for item in model.opset_import]
    words += [attribute.name for node in all_nodes(model.graph) for attribute in node.attribute]
    if not all(isinstance(word, str) for word in words):
        raise FormatError(f"{path} is damaged: it holds names that are not text")
    for tensor in all_tensors(model):
        read_external_data(tensor, Path(path))
    return model


def read_external_data(tensor: onnx.TensorProto, owner: Path) -> None:
    """Bring the data of `tensor`, which is stored in the file `owner`, into the message."""
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        return
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, folder = str(entries.get("location", "")), owner.parent.resolve()
    subject = f"{owner}: the external data of `{tensor.name}`"
    file = Path(os.path.realpath(folder / location.replace("\0", "")))
    if os.path.isabs(location) or not file.is_relative_to(folder):
        raise FormatError(f"{subject} lies outside the model's folder ({location}), so it is not read")
    if not file.is_file():
        raise FormatError(f"{subject} should be in {location!r}, which is missing")
    size = file.stat().st_size
    try:
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", size - offset))
    except ValueError:
        raise FormatError(f"{subject} has an offset or a length that is not a number") from None
    if min(offset, length) < 0 or offset + length > size:
        raise FormatError(f"{subject} reaches past the end of {location}, which may be truncated")
    with open(file, "rb") as stream:
        stream.seek(offset)
        tensor.raw_data = stream.read(length)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
