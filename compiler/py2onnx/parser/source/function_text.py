"""Finds the syntax tree of a live function, and makes sure that it is the text which Python compiled."""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import linecache
import re
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from py2onnx.errors import Refusal, quietly

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
# These depend on what else is in the compiled text, which differs between a notebook's statement and its cell.
_INCIDENTAL_OPCODES = frozenset({"PUSH_NULL", "NOP", "EXTENDED_ARG", "CACHE", "RESUME"})

_MAGIC_FILES = ("<timed exec>", "<timed eval>")


@dataclass(frozen=True)
class _File:
    functions: dict[tuple[str, int], list[FunctionNode]]  # by name and first line
    codes: dict[tuple[str, int], list[CodeType]]


def find(function: FunctionType) -> FunctionNode:
    code = function.__code__
    seen_text = False
    for text in _texts(code.co_filename, function.__globals__):
        seen_text = True
        if node := _match(code, text):
            return node
    if seen_text:
        cause = f"the source of `{code.co_qualname}` has changed since it was imported"
        raise Refusal(cause, "import the module again, or restart Python")
    cause = f"the source of `{code.co_qualname}` cannot be found"
    raise Refusal(cause, "define it in a file or a notebook cell; `exec` and the plain prompt keep no source")


def line_of(function: Any, lineno: int) -> str:
    """A line of the file that defines `function`."""
    lines: list[str] = function.lines
    return lines[lineno - 1] if 0 < lineno <= len(lines) else ""


def _texts(filename: str, module_globals: dict[str, Any]) -> Iterator[str]:
    """The cached text may be the one imported though the file has changed since, or the other way round."""
    try:
        if filename.startswith("<frozen "):  # parts of the standard library
            filename = module_globals.get("__file__", filename)
        if filename in _MAGIC_FILES:
            yield from _under_magics(module_globals)
        if cached := "".join(linecache.getlines(filename, module_globals)):
            yield cached
        with tokenize.open(filename) as file:
            yield file.read()
    except (OSError, SyntaxError, UnicodeError, ValueError):
        return


def _under_magics(namespace: dict[str, Any]) -> Iterator[str]:
    """The code that IPython has run under `%time`, newest first. Only its history keeps that text."""
    for cell in reversed(namespace.get("_ih", ()) if "get_ipython" in namespace else ()):
        with contextlib.suppress(SyntaxError):
            for node in ast.walk(ast.parse(cell)) if "_magic(" in cell else ():
                match node:
                    case ast.Call(
                        ast.Attribute(attr="run_cell_magic" | "run_line_magic"), [*_, ast.Constant(str(text))]
                    ):
                        yield namespace["get_ipython"]().transform_cell(text)


@functools.lru_cache(maxsize=4096)
def _match(code: CodeType, text: str) -> FunctionNode | None:
    file = _parse(text)
    key = (code.co_name, code.co_firstlineno)
    if file is None or not any(_same_code(code, other) for other in file.codes.get(key, ())):
        return None
    nodes = file.functions.get(key, [])
    if len(nodes) > 1:
        nodes = sorted((node for node in nodes if _encloses(node, code)), key=lambda node: -node.col_offset)
    return nodes[0] if nodes else None


@functools.lru_cache(maxsize=256)
def _parse(text: str) -> _File | None:
    try:
        with quietly():  # Python gave them when it imported the file
            tree = ast.parse(text)
            module = compile(tree, "<source>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return None
    file = _File({}, {})
    for code in _codes(module):
        file.codes.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    lines = re.split(r"\r\n|\r|\n", text)
    pending: list[tuple[Any, str]] = [(tree, "")]
    while pending:
        node, class_name = pending.pop()
        if isinstance(node, (FunctionNode, ast.ClassDef, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)):
            vars(node)["lines"] = lines
        if isinstance(node, FunctionNode):
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
            file.functions.setdefault((getattr(node, "name", "<lambda>"), first), []).append(node)
        if class_name:
            _mangle(node, class_name)
        inner = node.name.lstrip("_") if isinstance(node, ast.ClassDef) else class_name
        pending.extend((child, inner) for child in ast.iter_child_nodes(node))
    return file


def _mangle(node: Any, class_name: str) -> None:
    field = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.FunctionDef: "name"}.get(type(node))
    if field and (name := getattr(node, field)).startswith("__") and not name.endswith("__"):
        setattr(node, field, f"_{class_name}{name}")


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _encloses(node: FunctionNode, code: CodeType) -> bool:
    """Whether all of `code` comes from the body of `node`; this tells apart two lambdas on one line."""
    body: Any = node.body if isinstance(node, ast.Lambda) else node
    spans = [p for p in code.co_positions() if None not in p and (p[2], p[3]) != (0, 0)]
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return bool(spans) and all(start <= (p[0], p[2]) and (p[1], p[3]) <= end for p in spans)


def _same_code(live: CodeType, parsed: CodeType) -> bool:
    if live == parsed:
        return True
    if any("@pytest_ar" in code.co_names for code in _codes(live)):
        # pytest rewrites `assert` as it imports, which only adds names and constants.
        return _vocabulary(parsed) - {"AssertionError"} <= _vocabulary(live)
    return _fingerprint(live) == _fingerprint(parsed)


def _vocabulary(code: CodeType) -> set[Any]:
    return {name for inner in _codes(code) for name in (*inner.co_names, *inner.co_varnames, *inner.co_cellvars)}


def _fingerprint(code: CodeType) -> list[Any]:
    instructions = [i for i in dis.get_instructions(code) if i.opname not in _INCIDENTAL_OPCODES]
    steps: list[Any] = [code.co_varnames, code.co_argcount, code.co_kwonlyargcount]
    for instruction in instructions:
        argument = instruction.argval
        if isinstance(argument, CodeType):
            argument = _fingerprint(argument)
        elif instruction.opcode in dis.hasjrel:
            argument = sum(other.offset < argument for other in instructions)
        steps.append((instruction.opname.replace("LOAD_METHOD", "LOAD_ATTR"), type(argument), argument))
    return steps
