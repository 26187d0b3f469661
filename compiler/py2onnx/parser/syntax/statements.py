"""Running statements. Each gives an `Outcome`: the ways in which it can end."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from py2onnx.errors import Raised, Refusal
from py2onnx.ops import Tensor
from py2onnx.parser.flow import branches
from py2onnx.parser.state.frames import Exit, Outcome
from py2onnx.parser.state.heap import DEAD, UNBOUND
from py2onnx.parser.state.values import Array, Conflict, PyValue
from py2onnx.parser.syntax import calls, classes, control, exceptions, expressions, generators, iteration, operators

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_JUMPS = (ast.Return, ast.Break, ast.Continue)
_COMPOUND = (ast.If, ast.For, ast.While, ast.With, ast.Try, ast.Match)
_SHALLOW = 4  # the depth to which the rest of a block becomes the other arm of a guard clause
_MANY_EXITS = 8  # statements of one block that may leave it
_EXITS_OF_A_GROUP = 4
_GROUPS = 16  # side by side


def block(
    vm: Interpreter, body: Sequence[ast.stmt], end: Callable[[], Outcome] | None = None, first: int = 0
) -> Outcome:
    """Run `body`, and then `end` on the path that reaches its end."""
    frame = vm.frame
    if frame.seeking:
        first = next(index for index, statement in enumerate(body) if statement in frame.seeking)
    elif len(body) > _MANY_EXITS and len(exits := _exits(body, first)) > _MANY_EXITS and not vm.survey:
        outcome = _in_groups(vm, body, [first, *exits[_EXITS_OF_A_GROUP::_EXITS_OF_A_GROUP], len(body)], _SHALLOW)
        return branches.resume(vm, outcome, Exit.NORMAL, end) if end else outcome
    return _in_turn(vm, body, end, first, len(body), _SHALLOW)


def _exits(body: Sequence[ast.stmt], first: int) -> list[int]:
    compound = [index for index in range(first, len(body)) if isinstance(body[index], _COMPOUND)]
    return [index for index in compound if any(isinstance(node, _JUMPS) for node in ast.walk(body[index]))]


def _in_groups(vm: Interpreter, body: Sequence[ast.stmt], cuts: Sequence[int], shallow: int) -> Outcome:
    """The stretches between `cuts`. A path drags along all that earlier joins made for it, until its group ends."""
    if len(cuts) == 2:
        return _in_turn(vm, body, None, cuts[0], cuts[1], shallow)
    step = 1
    while step * _GROUPS < len(cuts) - 1:
        step *= _GROUPS
    outcome: Outcome = Exit.NORMAL
    for start in range(0, len(cuts) - 1, step):
        group = partial(_in_groups, vm, body, cuts[start : start + step + 1], shallow + isinstance(outcome, dict))
        outcome = branches.resume(vm, outcome, Exit.NORMAL, group)
    return outcome


def _in_turn(
    vm: Interpreter, body: Sequence[ast.stmt], end: Callable[[], Outcome] | None, first: int, stop: int, shallow: int
) -> Outcome:
    frame = vm.frame
    outcome: Outcome = Exit.NORMAL
    for index in range(first, stop):
        statement = body[index]
        if body is frame.scope.body:
            frame.statement = statement
        if outcome is Exit.NORMAL and not frame.catching and _is_guard_clause(vm, statement, shallow):
            assert isinstance(statement, ast.If)
            frame.node = statement
            test = condition(vm, statement.test)
            if test is not False:  # the rest is the other arm, which spares an `If`
                rest = partial(_in_turn, vm, body, end, index + 1, stop, shallow)
                return branches.fork(vm, test, partial(block, vm, statement.body), rest)
        else:
            execute = partial(_execute, vm, statement, statement is body[-1])
            if vm.survey and not vm.distance(frame.filename):
                execute = partial(vm.survey.run, statement, execute)
            outcome = branches.resume(vm, outcome, Exit.NORMAL, execute)
        if Exit.NORMAL not in branches.exits(outcome):
            return outcome
    return branches.resume(vm, outcome, Exit.NORMAL, end) if end else outcome


def _is_guard_clause(vm: Interpreter, statement: ast.stmt, shallow: int) -> bool:
    if not isinstance(statement, ast.If) or statement.orelse or vm.frame.seeking or vm.nesting.depth > shallow:
        return False
    return isinstance(statement.body[-1], _JUMPS) and not vm.survey


def _execute(vm: Interpreter, statement: ast.stmt, last: bool) -> Outcome:
    frame = vm.frame
    frame.node = statement
    vm.budget.spend(vm.builder.nodes_built)
    if statement in frame.scope.suspending and (node := generators.yielding(statement)):
        return generators.execute_yield(vm, statement, node)
    handler = _HANDLERS.get(type(statement))
    if handler is None:
        raise Refusal(f"`{ast.unparse(statement).split()[0]}` ({type(statement).__name__}) is not supported")

    def run() -> Outcome:
        return handler(vm, statement) or Exit.NORMAL

    outcome: Outcome = branches.deciding(vm, partial(frame.catching, run) if frame.catching else run, branches.fork_on)
    if last and outcome is Exit.NORMAL:
        retain(vm, frame.scope.liveness.after[statement])
    return outcome


def retain(vm: Interpreter, live: Collection[str]) -> None:
    """Forget the variables that nothing will read, so that no join has to merge them."""
    frame, heap = vm.frame, vm.heap
    # Paths can differ only in what the current statement assigns, until the function returns or pauses.
    names = (
        frame.scope.assigned_in[frame.statement]
        if live and frame.statement and not frame.resume_point
        else frame.scope.private
    )
    for name in () if frame.namespace else names:
        if name not in live and heap.get(cell := frame.cells[name]) is not DEAD:
            heap.set(cell, DEAD)


def condition(vm: Interpreter, node: ast.expr) -> bool | Tensor:
    """The truth of an expression. Its value is not built, so the operands of `and` and `or` need no common type."""
    if isinstance(node, ast.Compare):
        outer, vm.frame.node = vm.frame.node, node
        result: bool | Tensor = branches.deciding(vm, lambda: expressions.comparison(vm, node, as_condition=True))
        vm.frame.node = outer
        return result
    if not isinstance(node, ast.BoolOp):
        return branches.deciding(vm, lambda: vm.truth(vm.evaluate(node)))  # type: ignore[no-any-return]
    result = condition(vm, node.values[0])
    for operand in node.values[1:]:
        if isinstance(node.op, ast.And):
            result = vm.branch(result, lambda: condition(vm, operand), lambda: False)  # noqa: B023
        else:
            result = vm.branch(result, lambda: True, lambda: condition(vm, operand))  # noqa: B023
    return result


# Binding


def store(vm: Interpreter, name: str, value: PyValue) -> None:
    frame = vm.frame
    if frame.namespace and name in frame.scope.locals:
        vm.heap.set(frame.namespace, vm.read(frame.namespace) | {name: value})
    elif name in frame.scope.globals or name not in frame.cells:
        cell = vm.heap.contents_cell(frame.globals)
        vm.write(cell, vm.settle(vm.heap.get(cell)) | {name: value})
    else:
        _suggest_name(vm, name, value)
        vm.write(frame.cells[name], value)


def _suggest_name(vm: Interpreter, name: str, value: PyValue) -> None:
    if not vm.is_library(vm.frame.filename):
        data = vm.heap.get(value.storage) if isinstance(value, Array) and not value.views else value
        if isinstance(data, Tensor) and data.value.node and not data.value.name:
            data.value.name = name


def assign(vm: Interpreter, target: ast.expr, value: PyValue) -> None:
    match target:
        case ast.Name():
            store(vm, target.id, value)
        case ast.Attribute():
            vm.setattr(vm.evaluate(target.value), target.attr, value)
        case ast.Subscript():
            vm.setitem(vm.evaluate(target.value), vm.evaluate(target.slice), value)
        case ast.Starred():
            assign(vm, target.value, value)
        case ast.Tuple() | ast.List():
            parts = target.elts
            star = next((index for index, part in enumerate(parts) if isinstance(part, ast.Starred)), None)
            counts = (len(parts), None) if star is None else (star, len(parts) - star - 1)
            items = branches.deciding(vm, lambda: tuple(iteration.unpack(vm, value, *counts)))
            for part, item in zip(parts, items, strict=True):
                assign(vm, part, item)


def _assign(vm: Interpreter, node: ast.Assign) -> None:
    value = vm.evaluate(node.value)
    for target in node.targets:
        assign(vm, target, value)


def _annotated_assign(vm: Interpreter, node: ast.AnnAssign) -> None:
    if node.value:
        assign(vm, node.target, vm.evaluate(node.value))
    if (namespace := vm.frame.namespace) and isinstance(node.target, ast.Name):  # the fields of a dataclass
        text = ast.unparse(node.annotation)
        annotation = (
            vm.evaluate(node.annotation) if text.split("[")[0].endswith(("ClassVar", "InitVar", "KW_ONLY")) else object
        )
        members = vm.read(namespace)
        vm.heap.set(
            namespace, members | {"__annotations__": members.get("__annotations__", {}) | {node.target.id: annotation}}
        )


def _augmented_assign(vm: Interpreter, node: ast.AugAssign) -> None:
    target = node.target

    def updated(value: PyValue) -> PyValue:
        return vm.binary("i" + expressions.OPERATORS[type(node.op)], value, vm.evaluate(node.value))

    if isinstance(target, ast.Name):
        store(vm, target.id, updated(expressions.load(vm, target.id)))
    elif isinstance(target, ast.Attribute):
        owner = vm.evaluate(target.value)
        vm.setattr(owner, target.attr, updated(vm.getattr(owner, target.attr)))
    else:
        owner, index = vm.evaluate(target.value), vm.evaluate(target.slice)
        vm.setitem(owner, index, updated(vm.getitem(owner, index)))


def _delete(vm: Interpreter, node: Any) -> None:
    for target in node.targets if isinstance(node, ast.Delete) else node.elts:
        if isinstance(target, ast.Name):
            expressions.load(vm, target.id)
            store(vm, target.id, UNBOUND)
        elif isinstance(target, ast.Attribute):
            vm.setattr(vm.evaluate(target.value), target.attr, UNBOUND)
        elif isinstance(target, ast.Subscript):
            operators.special(vm, "__delitem__", vm.evaluate(target.value), vm.evaluate(target.slice))
        else:
            _delete(vm, target)


def _define(vm: Interpreter, node: ast.FunctionDef | ast.ClassDef) -> None:
    decorators = [vm.evaluate(decorator) for decorator in node.decorator_list]
    value = classes.define(vm, node) if isinstance(node, ast.ClassDef) else calls.define(vm, node)
    for decorator in reversed(decorators):
        value = vm.call(decorator, value)
    store(vm, node.name, value)


def _import(vm: Interpreter, node: ast.Import | ast.ImportFrom) -> None:
    try:
        for alias in node.names:
            if isinstance(node, ast.Import):
                module = importlib.import_module(alias.name)
                root = alias.name.partition(".")[0]
                store(vm, alias.asname or root, module if alias.asname else importlib.import_module(root))
                continue
            module = __import__(node.module or "", vm.frame.globals, None, [alias.name], node.level)
            if not hasattr(module, alias.name):
                raise ImportError(f"cannot import name '{alias.name}' from '{module.__name__}'")
            store(vm, alias.asname or alias.name, vm.getattr(module, alias.name))
    except ImportError as error:
        raise Raised(error) from None


def leave_out(vm: Interpreter, node: ast.With) -> Outcome:
    """Skip the body of `node`. What it would have assigned must not be read."""
    for part in (part for statement in node.body for part in ast.walk(statement)):
        if isinstance(getattr(part, "ctx", None), (ast.Store, ast.Del)):
            while isinstance(part, ast.Subscript):
                part = part.value
            cause = f"`{ast.unparse(part)}` is assigned in a block that `ignore_branch()` leaves out of the graph"
            conflict = Conflict(cause, "assign it outside the block, or do not read it afterwards")
            if isinstance(part, ast.Name) and part.id in vm.frame.cells:
                vm.heap.set(vm.frame.cells[part.id], conflict)
            elif (
                isinstance(part, ast.Attribute) and isinstance(part.value, ast.Name) and part.value.id in vm.frame.cells
            ):
                owner = vm.heap.get(vm.frame.cells[part.value.id])
                if isinstance(getattr(owner, "__dict__", None), dict) and not isinstance(owner, Conflict):
                    cell = vm.heap.attributes_cell(owner)
                    vm.heap.set(cell, {**vm.read(cell), part.attr: conflict})
    return Exit.NORMAL


# Jumps


def give_back(vm: Interpreter, node: ast.stmt, value: PyValue) -> Outcome:
    vm.heap.set(vm.frame.result, value)
    return _jump(vm, node, Exit.RETURN)


def _jump(vm: Interpreter, node: ast.stmt, way: Exit) -> Outcome:
    retain(vm, vm.frame.scope.liveness.after[node])
    return way


def _evaluate(vm: Interpreter, node: ast.Expr) -> None:
    vm.evaluate(node.value)


_HANDLERS: dict[type, Callable[[Interpreter, Any], Outcome | None]] = {
    ast.Expr: _evaluate,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated_assign,
    ast.AugAssign: _augmented_assign,
    ast.Delete: _delete,
    ast.FunctionDef: _define,
    ast.AsyncFunctionDef: _define,
    ast.ClassDef: _define,
    ast.Import: _import,
    ast.ImportFrom: _import,
    ast.Pass: lambda vm, node: None,
    ast.Global: lambda vm, node: None,
    ast.Nonlocal: lambda vm, node: None,
    ast.Return: lambda vm, node: give_back(vm, node, vm.evaluate(node.value) if node.value else None),
    ast.Break: lambda vm, node: _jump(vm, node, Exit.BREAK),
    ast.Continue: lambda vm, node: _jump(vm, node, Exit.CONTINUE),
    ast.If: lambda vm, node: control.execute_if(vm, node),
    ast.Match: lambda vm, node: control.execute_match(vm, node),
    ast.For: lambda vm, node: control.execute_for(vm, node),
    ast.While: lambda vm, node: control.execute_while(vm, node),
    ast.Raise: lambda vm, node: exceptions.execute_raise(vm, node),
    ast.Assert: lambda vm, node: exceptions.execute_assert(vm, node),
    ast.Try: lambda vm, node: exceptions.execute_try(vm, node),
    ast.With: lambda vm, node: exceptions.execute_with(vm, node),
}
