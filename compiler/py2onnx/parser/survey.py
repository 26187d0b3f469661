"""Going on past a refusal to find the others. This runs only for a program that has been refused; its graph is junk.

A statement that fails is passed over, and whatever it may have changed becomes `_LOST`. To fail on that is no finding.
"""

from __future__ import annotations

import ast
import contextlib
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from py2onnx import frameworks
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import TensorType
from py2onnx.ops import Tensor
from py2onnx.parser.state.frames import Exit, Outcome
from py2onnx.parser.state.values import BoundMethod, Closure, Conflict, PyValue, Undecided, Unreadable

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_LOST = Conflict("this comes from a line that was refused")
_MOST_FAILURES = 2000
_HAS_OWN_FLOW = (ast.Lambda, ast.IfExp, ast.BoolOp, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_ENDINGS = (ast.Return, ast.Raise)


class Survey:
    def __init__(self, vm: Interpreter) -> None:
        self._vm = vm
        self.found: dict[tuple[str, int, str], Refusal] = {}
        self._searched: set[ast.stmt] = set()
        self._failures = 0

    def run(self, statement: ast.stmt, execute: Callable[[], Outcome]) -> Outcome:
        vm = self._vm
        try:
            with self._undone_on_failure():
                return execute()
        except (Refusal, Raised) as error:
            if isinstance(error, Raised) and (error.deliberate or vm.frame.catching or not self._failures):
                raise  # the program's own, which it may handle
            self._note(error)
        if statement not in self._searched:
            self._searched.add(statement)
            for part in _header(statement):
                self._value(part)
        self._lose_effects(statement)
        return Exit.RETURN if isinstance(statement, _ENDINGS) else Exit.NORMAL

    @contextlib.contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        vm = self._vm
        mark, checkpoint, nesting = vm.heap.mark(), vm.builder.checkpoint(), dict(vars(vm.nesting))
        try:
            yield
        except Refusal:
            vm.heap.rollback(mark)
            vm.builder.rewind(checkpoint)
            vars(vm.nesting).update(nesting)
            raise

    def _note(self, error: Exception) -> None:
        vm = self._vm
        self._failures += 1
        vm.budget.spend(vm.builder.nodes_built)  # once that is used up, every statement fails
        if self._failures > _MOST_FAILURES:
            raise error
        if isinstance(error, Refusal) and not isinstance(error, Unreadable):
            unrollable = vm.nesting.unrollable.values() if vm.nesting.loops else ()
            if vm.remedies.issuperset([*error.remedies, *unrollable, *vm.last_resorts]):  # or one may yet cure it
                error.stack = error.stack or vm.stack()
                self.found.setdefault((error.stack[0].filename, error.stack[0].lineno, error.cause), error)

    def _value(self, node: ast.expr) -> PyValue:
        """The value of `node`. Where it has none, its parts are tried, and then a call on what is left of them."""
        try:
            with self._undone_on_failure():
                return self._vm.evaluate(node)
        except (Refusal, Raised, Undecided) as error:
            self._note(error)
        if isinstance(node, ast.Call):
            function, args = self._value(node.func), [self._value(_unstarred(arg)) for arg in node.args]
            kwargs = {keyword.arg: self._value(keyword.value) for keyword in node.keywords}
            is_plain = None not in kwargs and all(arg is _unstarred(arg) for arg in node.args)
            if is_plain and function is not _LOST and any(value is _LOST for value in (*args, *kwargs.values())):
                self._vm.frame.node = node
                self._try_call(function, args, kwargs)
        elif not isinstance(node, _HAS_OWN_FLOW):
            for part in ast.iter_child_nodes(node):
                if isinstance(part, ast.expr):
                    self._value(_unstarred(part))
        return _LOST

    def _try_call(self, function: PyValue, args: list[PyValue], kwargs: dict[Any, PyValue]) -> None:
        """The user's own code is entered. Of a library's function we ask only whether it is supported at all."""
        vm, implementation = self._vm, self._vm.registry.find(function)
        if implementation and not implementation.refusal:
            return
        inner = function.function if isinstance(function, BoundMethod) else getattr(function, "__func__", function)
        is_own = isinstance(inner, types.FunctionType) and not vm.distance(inner.__code__.co_filename)
        is_own = is_own or isinstance(inner, Closure) or frameworks.is_module(function)
        if not is_own:
            some = vm.new_array(Tensor(vm.builder.emit("Placeholder", [], [TensorType(np.dtype("f4"), (2, 2))])[0]))
            args = [some if value is _LOST else value for value in args]
            kwargs = {key: some if value is _LOST else value for key, value in kwargs.items()}
        try:
            with self._undone_on_failure():
                vm.apply(function, args, kwargs)
        except Refusal as refusal:
            is_unknown = f"{getattr(function, '__name__', '')}` is not supported" in refusal.cause
            if not is_own and (implementation or is_unknown):
                self._note(refusal)
        except (Raised, Undecided):
            pass

    def _lose_effects(self, statement: ast.stmt) -> None:
        vm, frame = self._vm, self._vm.frame
        if isinstance(statement, _ENDINGS):
            vm.heap.set(frame.result, _LOST)
        for node in ast.walk(statement):
            changed: ast.AST | None = None
            if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                changed = node
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):  # such as `items.append(...)`
                changed = getattr(node.value.func, "value", None)
            if changed is node and isinstance(node, ast.Attribute) and self._lose_attribute(node):
                continue
            while isinstance(changed, ast.Attribute | ast.Subscript):
                changed = changed.value
            if isinstance(changed, ast.Name) and changed.id in frame.cells:
                vm.heap.set(frame.cells[changed.id], _LOST)

    def _lose_attribute(self, target: ast.Attribute) -> bool:
        """For `self.h = ...`, so that the rest of `self` stays of use."""
        heap, cells = self._vm.heap, self._vm.frame.cells
        owner = heap.get(cells[name]) if (name := getattr(target.value, "id", "")) in cells else None
        if not frameworks.is_module(owner) or not isinstance(held := heap.get(heap.attributes_cell(owner)), dict):
            return False
        heap.set(heap.attributes_cell(owner), {**held, target.attr: _LOST})
        return True


def _header(statement: ast.stmt) -> list[ast.expr]:
    """The expressions that are evaluated whenever `statement` is reached."""
    parts = (getattr(statement, name, None) for name in ("value", "test", "iter"))
    return [part for part in parts if isinstance(part, ast.expr) and not isinstance(part, ast.Yield | ast.YieldFrom)]


def _unstarred(node: ast.expr) -> ast.expr:
    return node.value if isinstance(node, ast.Starred) else node
