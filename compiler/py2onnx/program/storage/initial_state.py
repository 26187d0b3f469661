"""The values that a stateful program's `past/` inputs start from, in the model's metadata.

They are no initializers: a sequence cannot have one, and a caller who forgot to feed the state would get no error.
"""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Mapping
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from py2onnx.program.storage.files import FormatError
from py2onnx.program.storage.metadata import lookup

STATE_KEY = "py2onnx.initial_state"


def write_initial_state(model: onnx.ModelProto, state: Mapping[str, Any]) -> None:
    record = {name: _encode(value) for name, value in state.items()}
    model.metadata_props.add(key=STATE_KEY, value=json.dumps(record, separators=(",", ":")))


def read_initial_state(model: onnx.ModelProto) -> dict[str, Any]:
    try:
        return {name: _decode(record) for name, record in json.loads(lookup(model, STATE_KEY) or "{}").items()}
    except (ValueError, TypeError, AttributeError, zlib.error, DecodeError):
        raise FormatError(f"the model's `{STATE_KEY}` metadata is damaged") from None


def _encode(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_encode, value))
    return base64.b64encode(zlib.compress(onnx.numpy_helper.from_array(value).SerializeToString())).decode()


def _decode(record: Any) -> Any:
    if isinstance(record, list):
        return list(map(_decode, record))
    tensor = onnx.TensorProto.FromString(zlib.decompress(base64.b64decode(record)))
    if onnx.external_data_helper.uses_external_data(tensor):
        raise ValueError("a value of the state is in another file")
    return onnx.numpy_helper.to_array(tensor).copy()
