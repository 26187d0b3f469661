"""How the parts of any ONNX model are spelt for people, in the text dump, the picture and the diff."""

from __future__ import annotations

import copy
import re
import sys
from typing import Any, TypeAlias

import numpy as np
import onnx

from py2onnx.program.ports import dtype_name, type_text
from py2onnx.program.storage.files import FormatError
from py2onnx.program.storage.models import all_nodes, is_large, subgraphs

Array: TypeAlias = np.ndarray[Any, Any]

SMALL = 8  # an array of at most this many elements is written out

_CONSTANT_DTYPES = {"value_int": "int64", "value_float": "float32", "value_string": "object"}


def printable(text: str | bytes) -> str:
    """`text` with control characters spelt out, so that a name in a file cannot steer the terminal."""
    if isinstance(text, bytes):  # protobuf hands over a name that is not valid UTF-8 as bytes
        text = text.decode(errors="backslashreplace")
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def operator_name(node: onnx.NodeProto) -> str:
    return printable(node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}")


def source_line(node: onnx.NodeProto) -> str:
    """`model.py:14` in our models; in others, the start of whatever the node says of itself."""
    line = printable(node.doc_string).partition("\\n")[0]
    return line if len(line) <= 80 else line[:77] + "..."


def to_array(tensor: onnx.TensorProto) -> Array:
    try:
        return np.asarray(onnx.numpy_helper.to_array(tensor))
    except (ValueError, TypeError, KeyError) as error:
        raise FormatError(f"the tensor `{tensor.name}` is damaged: {error}") from None


def constant_of(node: onnx.NodeProto) -> Array | None:
    """The value of a `Constant` node; None for any other."""
    if node.op_type != "Constant" or node.domain not in ("", "ai.onnx") or len(node.attribute) != 1:
        return None
    attribute = node.attribute[0]
    if attribute.HasField("t"):
        return to_array(attribute.t)
    dtype = _CONSTANT_DTYPES.get(attribute.name.removesuffix("s"))
    return (
        np.array(onnx.helper.get_attribute_value(attribute), dtype) if dtype and not attribute.ref_attr_name else None
    )


def is_literal(array: Array) -> bool:
    """Whether a constant is plumbing, such as a factor or a list of axes, that reads best where it is used."""
    return array.ndim == 0 or (array.size <= SMALL and array.ndim == 1 and array.dtype.kind in "iub")


def array_type(array: Array) -> str:
    return f"{'string' if array.dtype.kind in 'OSU' else array.dtype.name}[{','.join(map(str, array.shape))}]"


def element_text(item: Any) -> str:
    if isinstance(item, bytes):
        item = item.decode(errors="backslashreplace")
    return repr(str(item)) if isinstance(item, str) else str(item)


def array_values(array: Array, full: bool = False) -> str:
    """The elements on one line, or a summary of them."""
    if full or array.size <= SMALL:
        if not array.size:
            return "[]"
        text = np.array2string(
            array, sys.maxsize, threshold=sys.maxsize, separator=",", formatter={"all": element_text}
        )
        return re.sub(r"\n+ *", "", text)
    if array.dtype.kind in "OSUc":
        return f"[{','.join(map(element_text, array.flat[:3]))},...]"
    numbers = array if array.dtype.kind in "iuf" else array.astype(np.float32)
    with np.errstate(all="ignore"):
        return f"(min {numbers.min():.4g}, max {numbers.max():.4g}, mean {numbers.mean(dtype=np.float64):.4g})"


def attribute_text(attribute: onnx.AttributeProto, full: bool = False) -> str:
    if attribute.ref_attr_name:
        return f"@{printable(attribute.ref_attr_name)}"
    try:
        return _value_text(onnx.helper.get_attribute_value(attribute), full)
    except ValueError:
        return "?"


def _value_text(value: Any, full: bool) -> str:
    if isinstance(value, list):
        shown = value if full or len(value) <= 2 * SMALL else value[:SMALL]
        rest = [f"... {len(value) - len(shown)} more"] if len(shown) < len(value) else []
        return f"[{','.join([_value_text(item, full) for item in shown] + rest)}]"
    if isinstance(value, onnx.SparseTensorProto):
        return f"sparse{list(value.dims)} {_value_text(value.values, full)} at {_value_text(value.indices, full)}"
    if isinstance(value, onnx.TensorProto):
        array = to_array(value)
        return f"{array_type(array)} {array_values(array, full)}"
    if isinstance(value, onnx.TypeProto):
        return printable(type_text(value))
    return element_text(np.float32(value) if isinstance(value, float) else value)


def settings(node: onnx.NodeProto, full: bool = False) -> list[str]:
    """The attributes as `name=value`. Unless `full`, those that only repeat the operator's default are left out."""
    texts = []
    for attribute in plain_attributes(node):
        text = attribute_text(attribute, full)
        if not full and text == _default_text(node, attribute.name):
            continue
        is_dtype = attribute.name in ("to", "dtype") and attribute.type == attribute.INT and not node.domain
        texts.append(f"{printable(attribute.name)}={dtype_name(attribute.i) if is_dtype else text}")
    return texts


def _default_text(node: onnx.NodeProto, name: str) -> str | None:
    # An `axis` is always shown: it says much, and its default has changed between operator sets.
    if name == "axis" or node.domain or not onnx.defs.has(operator_name(node)):
        return None
    known = onnx.defs.get_schema(node.op_type).attributes.get(name)
    return attribute_text(known.default_value) if known and known.default_value.type else None


def plain_attributes(node: onnx.NodeProto) -> list[onnx.AttributeProto]:
    """The attributes that are not bodies."""
    return [attribute for attribute in node.attribute if not attribute.HasField("g") and not attribute.graphs]


def with_types(model: onnx.ModelProto) -> onnx.ModelProto:
    """`model` with the types that ONNX can infer, or as it is where inference fails."""
    if is_large(model):
        return model
    typed = copy.deepcopy(model)
    _declare_loop_results(typed.graph)
    try:
        typed = onnx.shape_inference.infer_shapes(typed)
    except Exception:  # a foreign or broken model is still worth showing
        return model
    for graph in (typed.graph, *(body for node in all_nodes(typed.graph) for _, body in subgraphs(node))):
        for info in (*graph.input, *graph.output, *graph.value_info):
            _forget_made_up_names(info.type)
    return typed


def _declare_loop_results(graph: onnx.GraphProto) -> None:
    """Inference drops the shape of a carried value after the loop, although the body declares one for every trip."""
    declared = {info.name for info in (*graph.value_info, *graph.output)}
    for node in graph.node:
        for _, body in subgraphs(node):
            _declare_loop_results(body)
            for name, info in zip(node.output, body.input[2:] if node.op_type == "Loop" else ()):
                if isinstance(name, str) and name not in declared:
                    graph.value_info.add(name=name, type=info.type)


def _forget_made_up_names(kind: onnx.TypeProto) -> None:
    which = kind.WhichOneof("value")
    if which in ("sequence_type", "optional_type"):
        _forget_made_up_names(getattr(kind, which).elem_type)
    elif which == "tensor_type":
        for dim in kind.tensor_type.shape.dim:
            if printable(dim.dim_param).startswith("unk__"):
                dim.ClearField("dim_param")


def declared_types(graph: onnx.GraphProto) -> dict[str, str]:
    infos = (*graph.value_info, *graph.input, *graph.output)
    return {info.name: text for info in infos if (text := printable(type_text(info.type)))}
