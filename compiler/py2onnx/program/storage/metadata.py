"""The layouts of a program, as JSON in the model's metadata. `docs/formats.md` describes the format."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx

from py2onnx.program.fingerprints import Fingerprint, fingerprint
from py2onnx.program.layout import Constant, Given, Group, Interface, Layout, Leaf, Maybe, Separate, Table, Written
from py2onnx.program.signature import Signature
from py2onnx.program.specs import DTYPES
from py2onnx.program.storage.files import FormatError

LAYOUT_KEY = "py2onnx.layout"
CHECKS_KEY = "py2onnx.checks"
VERSION = 2
_FIELDS = frozenset(
    {"version", "arguments", "result", "written", "separate", "ordered", "state"}
    | {"kind", "name", "form", "dtype", "shape", "optional", "item_form", "tuples", "value", "items", "keys"}
    | {"type_name", "row", "inner", "argument", "framework", "params", "kept", "signature"}
)
_FORMS = frozenset({"array", "variable", "scalar", "number", "arrays", "numbers", "lists"})


class _Unknown(Exception):
    """A field, a kind or a form that a later release has added. To pass over it could give a wrong result."""


def lookup(model: onnx.ModelProto, key: str) -> str | None:
    return next((str(entry.value) for entry in model.metadata_props if entry.key == key), None)


def write_interface(model: onnx.ModelProto, interface: Interface) -> None:
    effects = {
        "written": [{**vars(written), "layout": _encode(written.layout)} for written in interface.written],
        "separate": [vars(pair) for pair in interface.separate],
        "ordered": dict(interface.ordered),
        "params": interface.params,
        "kept": dict(interface.kept),
        "signature": _encode_signature(interface.signature),
    }
    record = {
        "version": VERSION,
        "arguments": [_encode(layout) for layout in interface.arguments],
        "result": _encode(interface.result),
        **_given(effects),
        **({} if interface.state is None else {"state": interface.state}),
    }
    entry = next((entry for entry in model.metadata_props if entry.key == LAYOUT_KEY), None)
    (entry or model.metadata_props.add(key=LAYOUT_KEY)).value = json.dumps(record, separators=(",", ":"))


def read_interface(model: onnx.ModelProto, source: str) -> Interface:
    """`source` names the model in errors. Version 1 is version 2 with only `arguments` and `result`."""
    text = lookup(model, LAYOUT_KEY)
    if text is None:
        raise FormatError(f"{source} was not written by py2onnx, or is truncated: it has no `{LAYOUT_KEY}` metadata")
    try:
        record = json.loads(text)
        if record["version"] <= VERSION:
            return _decode_interface(record)
    except _Unknown as unknown:
        raise FormatError(f"{source} uses `{unknown}`, which this version does not know; upgrade py2onnx") from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise FormatError(f"{source}: its `{LAYOUT_KEY}` metadata is damaged") from None
    raise FormatError(f"{source} has format version {record['version']}, newer than {VERSION}; upgrade py2onnx")


def _require_known(words: Iterable[str], known: frozenset[str]) -> None:
    for word in words:
        if word not in known:
            raise _Unknown(word)


def _decode_interface(record: Any) -> Interface:
    _require_known(record.keys(), _FIELDS)
    return Interface(
        tuple(map(_decode, record["arguments"])),
        _decode(record["result"]),
        tuple(Written(**{**item, "layout": _decode(item["layout"])}) for item in record.get("written", ())),
        tuple(Separate(**item) for item in record.get("separate", ())),
        tuple(record.get("ordered", {}).items()),
        tuple(record["state"]) if "state" in record else None,
        tuple(record.get("params", ())),
        tuple(record.get("kept", {}).items()),
        _decode_signature(record.get("signature", {})),
    )


def _encode_signature(signature: Signature) -> dict[str, Any]:
    defaults = {name: _encode_value(value) for name, value in signature.defaults.items()}
    return _given({**vars(signature), "defaults": defaults})


def _decode_signature(record: Any) -> Signature:
    _require_known(record.keys(), frozenset(vars(Signature())))
    return Signature(
        tuple(record.get("positional", ())),
        record.get("positional_only", 0),
        tuple(record.get("keywords", ())),
        {name: _decode_value(value) for name, value in record.get("defaults", {}).items()},
    )


def _encode(layout: Layout) -> dict[str, Any]:
    match layout:
        case Leaf(name, form, dtype, shape, optional, item_form, tuples, framework):
            extra = {"optional": optional, "item_form": item_form, "tuples": tuples, "framework": framework}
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
        case Given(argument, copy):
            return {"kind": "given", "argument": argument, **_given({"inner": copy and _encode(copy)})}


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _decode(record: Any) -> Any:
    _require_known(record.keys(), _FIELDS)
    _require_known([record[key] for key in ("form", "item_form") if key in record], _FORMS)
    match record["kind"]:
        case "leaf" if record["dtype"] in DTYPES:
            name, form, dtype, shape = (record[key] for key in ("name", "form", "dtype", "shape"))
            extra = {key: record[key] for key in ("optional", "item_form", "tuples", "framework") if key in record}
            return Leaf(name, form, dtype, tuple(shape), **extra)
        case "constant":
            return Constant(_decode_value(record["value"]), record.get("name", ""))
        case "tuple" | "list" | "dict" | "namedtuple" | "record" as kind:
            items, keys = tuple(map(_decode, record["items"])), tuple(map(_decode_value, record.get("keys", ())))
            return Group(kind, items, keys, record.get("type_name", ""), record.get("name", ""))
        case "table":
            return Table(_decode(record["row"]))
        case "maybe":
            return Maybe(_decode(record["inner"]))
        case "given":
            return Given(record["argument"], _decode(record["inner"]) if "inner" in record else None)
    raise _Unknown(record["dtype"] if record["kind"] == "leaf" else record["kind"])


def _encode_value(value: Any) -> Any:
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return {"float": repr(value)}  # JSON has no infinity and no NaN
    if type(value) is complex:
        return {"complex": repr(value)}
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
        case {"complex": text}:
            return complex(text)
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
