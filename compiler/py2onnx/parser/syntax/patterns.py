"""The patterns of `match`."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ops import Tensor
from py2onnx.parser.flow import branches
from py2onnx.parser.state.heap import DEAD, UNBOUND
from py2onnx.parser.state.values import PyValue
from py2onnx.parser.syntax import exceptions, iteration, operators, statements

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

Test = Callable[[], bool | Tensor]
_MATCH_THEMSELVES = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)


def matches(vm: Interpreter, pattern: ast.pattern, subject: PyValue, captures: list[tuple[str, Any]]) -> bool | Tensor:
    """Whether `subject` fits. `captures` has a name and a cell for each capture; see `bind`."""
    result: bool | Tensor = branches.deciding(vm, lambda: _matches(vm, pattern, vm.settle(subject), dict(captures)))
    return result


def test_case(vm: Interpreter, case: ast.match_case, subject: PyValue) -> bool | Tensor:
    """Whether `case` is the one. Names are bound once the whole pattern has matched, and before the guard."""
    names = [name for part in ast.walk(case.pattern) if (name := getattr(part, "name", getattr(part, "rest", None)))]
    captures = [(name, vm.heap.new(DEAD, name=name)) for name in dict.fromkeys(names)]

    def bind() -> bool | Tensor:
        for name, cell in captures:
            statements.store(vm, name, vm.read(cell))
        return statements.condition(vm, case.guard) if case.guard else True

    return _all(vm, [lambda: matches(vm, case.pattern, subject, captures), bind])


def _all(vm: Interpreter, tests: Iterable[Test]) -> bool | Tensor:
    first, *rest = tests
    result: bool | Tensor = vm.branch(first(), lambda: _all(vm, rest), lambda: False) if rest else first()
    return result


def _matches(vm: Interpreter, pattern: Any, subject: PyValue, captures: dict[str, Any]) -> bool | Tensor:
    def inner(part: Any, value: PyValue) -> Test:
        return lambda: matches(vm, part, value, list(captures.items()))

    def capture(name: str | None, value: PyValue) -> bool:
        if name:
            vm.heap.set(captures[name], value)
        return True

    match pattern:
        case ast.MatchValue():
            return vm.truth(vm.binary("eq", subject, vm.evaluate(pattern.value)))
        case ast.MatchSingleton():
            return operators.identical(vm, subject, pattern.value)
        case ast.MatchStar() | ast.MatchAs(pattern=None):
            return capture(pattern.name, subject)
        case ast.MatchAs():
            return _all(vm, [inner(pattern.pattern, subject), lambda: capture(pattern.name, subject)])
        case ast.MatchOr():
            misses = [lambda part=part: operators.negate(inner(part, subject)()) for part in pattern.patterns]
            return operators.negate(_all(vm, misses))
    kind, parts = vm.type_of(subject), pattern.patterns
    if isinstance(pattern, ast.MatchSequence):
        if not issubclass(kind, Sequence) or issubclass(kind, (str, bytes)):
            return False
        star = next((i for i, part in enumerate(parts) if isinstance(part, ast.MatchStar)), None)
        size = operators.special(vm, "__len__", subject)
        fits = op.equal(size, len(parts)) if star is None else op.tensor(size) >= len(parts) - 1

        def items() -> bool | Tensor:
            counts = (len(parts), None) if star is None else (star, len(parts) - star - 1)
            return _all(vm, [lambda: True, *map(inner, parts, iteration.unpack(vm, subject, *counts))])

        return _all(vm, [lambda: vm.truth(fits), items])
    if isinstance(pattern, ast.MatchMapping):
        keys = [vm.constant(vm.evaluate(key), "a key of a pattern") for key in pattern.keys]

        def entries() -> bool | Tensor:
            if pattern.rest:
                capture(pattern.rest, rest := vm.call(dict, subject))
                for key in keys:
                    operators.special(vm, "__delitem__", rest, key)
            return _all(vm, [lambda: True, *map(inner, parts, [vm.getitem(subject, key) for key in keys])])

        present = [functools.partial(operators.contains, vm, subject, key) for key in keys]
        return _all(vm, [lambda: issubclass(kind, Mapping), *present, entries])
    wanted = vm.evaluate(pattern.cls)
    if not issubclass(kind, wanted):
        return False
    names = getattr(wanted, "__match_args__", ("",) if issubclass(wanted, _MATCH_THEMSELVES) else ())
    if len(parts) > len(names):
        raise Raised(TypeError(f"{wanted.__name__}() accepts {len(names)} positional sub-patterns"))
    values = [
        exceptions.catching(vm, AttributeError, lambda: vm.getattr(subject, name), UNBOUND) if name else subject  # noqa: B023
        for name in (*names[: len(parts)], *pattern.kwd_attrs)
    ]
    return _all(
        vm, [lambda: all(v is not UNBOUND for v in values), *map(inner, [*parts, *pattern.kwd_patterns], values)]
    )
