"""Calls such as `max(0, *scores)`, whose number of arguments is known only at run time."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from py2onnx import ops as op
from py2onnx.libraries.python.library import library
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue, Rows, item_types, lists


def _transposed(sequences: Any) -> Iterator[Any]:
    place = 0
    while sequences and min([len(sequence) for sequence in sequences]) > place:
        yield tuple([sequence[place] for sequence in sequences])
        place += 1


@library.hook("spread")
def call_on_rows(vm: Interpreter, function: PyValue, rows: Rows, kwargs: Mapping[str, Any]) -> PyValue:
    if function is print:
        return None
    if function is zip and (fields := lists.fields(vm, rows)) is not None:
        return vm.branch(vm.truth(rows.length), lambda: parser.iterate(vm, fields), lambda: parser.iterate(vm, ()))
    if function is zip and not kwargs and isinstance(rows.form, (item_types.Nested, item_types.Data)):
        return vm.call(_transposed, rows)
    if function is itertools.chain:
        return vm.call_method(function, "from_iterable", rows, **kwargs)
    if function is min or function is max:
        vm.check(op.greater(rows.length, 1), TypeError, f"{function.__name__}() expected at least 2 numbers")
        return vm.apply(function, (rows,), kwargs)
    return DECLINE
