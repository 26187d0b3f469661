"""The layouts of a program, as JSON in the model's metadata. `docs/formats.md` describes the format."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import onnx

from py2onnx.constants import Fingerprint, fingerprint
from py2onnx.layout import Constant, Group, Layout, Leaf, Maybe, Table
from py2onnx.specs import DTYPES
from py2onnx.storage.files import FormatError

LAYOUT_KEY = "py2onnx.layout"
CHECKS_KEY = "py2onnx.checks"
VERSION = 1


def lookup(model: onnx.ModelProto, key: str) -> str | None:
    return next((str(entry.value) for entry in model.metadata_props if entry.key == key), None)


def write_layouts(model: onnx.ModelProto, arguments: tuple[Layout, ...], result: Layout) -> None:
    record = {"version": VERSION, "arguments": [_encode(layout) for layout in arguments], "result": _encode(result)}
    entry = next((entry for entry in model.metadata_props if entry.key == LAYOUT_KEY), None)
    (entry or model.metadata_props.add(key=LAYOUT_KEY)).value = json.dumps(record, separators=(",", ":"))


def read_layouts(model: onnx.ModelProto, source: str) -> tuple[tuple[Layout, ...], Layout]:
    """The layouts of the arguments and of the result. `source` names the model in errors."""
    text = lookup(model, LAYOUT_KEY)
    if text is None:
        raise FormatError(f"{source} was not written by py2onnx, or is truncated: it has no `{LAYOUT_KEY}` metadata")
    try:
        record = json.loads(text)
        if record["version"] <= VERSION:
            return tuple(map(_decode, record["arguments"])), _decode(record["result"])
    except (ValueError, TypeError, LookupError, RecursionError):
        raise FormatError(f"{source}: its `{LAYOUT_KEY}` metadata is damaged") from None
    raise FormatError(f"{source} has format version {record['version']}, newer than {VERSION}; upgrade py2onnx")


def _encode(layout: Layout) -> dict[str, Any]:
    match layout:
        case Leaf(name, form, dtype, shape, optional, item_form, tuples):
            extra = {"optional": optional, "item_form": item_form, "tuples": tuples}
            sizes = [size if size is None or isinstance(size, str) else int(size) for size in shape]
            return {"kind": "leaf", "name": name, "form": form, "dtype": dtype, "shape": sizes, **_given(extra)}
        case Constant(value, name):
            return {"kind": "constant", "value": _encode_value(value), **_given({"name": name})}
        case Group(kind, items, keys, type_name, name):
            described = {"keys": list(map(_encode_value, keys)), "type_name": type_name, "name": name}
            return {"kind": kind, "items": list(map(_encode, items)), **_given(described)}
        case Table(row):
            return {"kind": "table", "row": _encode(row)}
        case Maybe(inner):
            return {"kind": "maybe", "inner": _encode(inner)}


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _decode(record: Any) -> Any:
    match record["kind"]:
        case "leaf" if record["dtype"] in DTYPES:
            name, form, dtype, shape = (record[key] for key in ("name", "form", "dtype", "shape"))
            extra = {key: record[key] for key in ("optional", "item_form", "tuples") if key in record}
            return Leaf(name, form, dtype, tuple(shape), **extra)
        case "constant":
            return Constant(_decode_value(record["value"]), record.get("name", ""))
        case "tuple" | "list" | "dict" | "namedtuple" as kind:
            items, keys = tuple(map(_decode, record["items"])), tuple(map(_decode_value, record.get("keys", ())))
            return Group(kind, items, keys, record.get("type_name", ""), record.get("name", ""))
        case "table":
            return Table(_decode(record["row"]))
        case "maybe":
            return Maybe(_decode(record["inner"]))
    raise ValueError(record["kind"])


def _encode_value(value: Any) -> Any:
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return {"float": repr(value)}  # JSON has no infinity and no NaN
    if type(value) is bytes:
        return {"bytes": value.hex()}
    if type(value) is tuple:
        return {"tuple": list(map(_encode_value, value))}
    if isinstance(value, np.dtype) and value.name in DTYPES:
        return {"dtype": value.name}
    if isinstance(value, np.generic) and value.dtype.name in DTYPES:
        return {"scalar": _encode_value(value.item()), "dtype": value.dtype.name}
    mark = fingerprint(value)
    return {"object": mark.description, "digest": mark.digest}


def _decode_value(record: Any) -> Any:
    match record:
        case {"float": text}:
            return float(text)
        case {"bytes": text}:
            return bytes.fromhex(text)
        case {"tuple": items}:
            return tuple(map(_decode_value, items))
        case {"scalar": value, "dtype": name}:
            return np.dtype(name).type(_decode_value(value))
        case {"dtype": name}:
            return np.dtype(name)
        case {"object": description, "digest": digest}:
            return Fingerprint(description, digest)
        case dict() | list():
            raise ValueError(record)
    return record
