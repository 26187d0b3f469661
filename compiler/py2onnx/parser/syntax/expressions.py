"""Evaluating expressions."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from py2onnx.errors import Raised, Refusal
from py2onnx.parser.flow import branches
from py2onnx.parser.lists import lists
from py2onnx.parser.registry import DECLINE
from py2onnx.parser.state.heap import DEAD, UNBOUND
from py2onnx.parser.state.values import PyValue, Rows, Super, Text
from py2onnx.parser.syntax import attributes, calls, iteration, operators, statements

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.Mod: "mod",
    ast.FloorDiv: "floordiv",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}


def evaluate(vm: Interpreter, node: ast.expr) -> PyValue:
    frame = vm.frame
    handler = _HANDLERS.get(type(node))
    outer, frame.node = frame.node, node
    if handler is None:
        if isinstance(node, (ast.Yield, ast.YieldFrom)):
            raise Refusal("`yield` inside a larger expression is not supported", "give it a statement of its own")
        raise Refusal(f"`{type(node).__name__.lower()}` is not supported")
    value = handler(vm, node)
    frame.node = outer
    return value


def load(vm: Interpreter, name: str) -> PyValue:
    frame = vm.frame
    if frame.namespace and name in (members := vm.read(frame.namespace)):
        return members[name]
    if name in frame.cells and name not in frame.scope.globals:
        value = vm.heap.get(frame.cells[name])
        if value is DEAD:
            raise Refusal(f"`{name}` belongs to a call that has ended inside a run-time branch or loop")
        message = f"cannot access local variable '{name}' where it is not associated with a value"
        return attributes.bound_value(vm, vm.lift(value, name), UnboundLocalError, message)
    value = vm.settle(vm.heap.get(vm.heap.contents_cell(frame.globals))).get(name, UNBOUND)
    if value is UNBOUND:
        value = getattr(builtins, name, UNBOUND)
    return attributes.bound_value(vm, vm.lift(value, name), NameError, f"name '{name}' is not defined")


def _starred_items(vm: Interpreter, nodes: Sequence[ast.expr]) -> lists.Items:
    """The items of a tuple or list display."""
    items: lists.Items = ()
    run: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            spread = vm.items(evaluate(vm, node.value))
            items, run = lists.concatenate(vm, lists.concatenate(vm, items, tuple(run)), spread), []
        else:
            run.append(evaluate(vm, node))
    return lists.concatenate(vm, items, tuple(run))


def arguments(
    vm: Interpreter, positional: Sequence[ast.expr], keywords: Sequence[ast.keyword]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    args: list[Any] = []
    for node in positional:
        if isinstance(node, ast.Starred):
            args += vm.known_items(evaluate(vm, node.value), "passing arguments with `*`")
        else:
            args.append(evaluate(vm, node))
    return tuple(args), _keywords(vm, keywords)


def _keywords(vm: Interpreter, keywords: Sequence[ast.keyword]) -> dict[str, Any]:
    kwargs: dict[str, Any] = {}
    for keyword in keywords:
        value = evaluate(vm, keyword.value)
        for name, item in ({keyword.arg: value} if keyword.arg else _mapping(vm, value)).items():
            if name in kwargs:
                raise Raised(TypeError(f"got multiple values for keyword argument '{name}'"))
            kwargs[name] = item
    return kwargs


def _mapping(vm: Interpreter, value: PyValue) -> dict[Any, Any]:
    value = vm.settle(value)
    return vm.entries(value if isinstance(value, dict) else vm.call(dict, value))


def _call(vm: Interpreter, node: ast.Call) -> PyValue:
    function = evaluate(vm, node.func)
    if function is super and not node.args:
        parameters = vm.frame.scope.parameters
        if not parameters or "__class__" not in vm.frame.cells:
            raise Raised(RuntimeError("super(): no arguments"))
        return Super(load(vm, "__class__"), load(vm, parameters[0]))
    if not any(isinstance(argument, ast.Starred) for argument in node.args):
        return calls.call(vm, function, *arguments(vm, node.args, node.keywords))
    items, kwargs = _starred_items(vm, node.args), _keywords(vm, node.keywords)
    for hook in vm.registry.hooks["spread"] if isinstance(items, Rows) else ():
        if (result := hook(vm, vm.settle(function), items, kwargs)) is not DECLINE:
            return result
    return calls.call(vm, function, lists.unroll(vm, items, "passing arguments with `*`"), kwargs)


def _dict(vm: Interpreter, node: ast.Dict) -> PyValue:
    made = vm.new_dict({})
    for key, value in zip(node.keys, node.values, strict=True):
        pairs = [(evaluate(vm, key), evaluate(vm, value))] if key else _mapping(vm, evaluate(vm, value)).items()
        for pair in pairs:
            vm.setitem(made, *pair)
    return made


def _comprehension(vm: Interpreter, node: Any) -> PyValue:
    source = evaluate(vm, node.generators[0].iter)
    generator = vm.call(calls.define(vm, node), branches.deciding(vm, lambda: iteration.iterate(vm, source)))
    if isinstance(node, ast.ListComp):
        return branches.deciding(vm, lambda: vm.new_list(vm.items(generator)))
    return (
        generator
        if isinstance(node, ast.GeneratorExp)
        else vm.call(dict if isinstance(node, ast.DictComp) else set, generator)
    )


def _boolean(vm: Interpreter, node: ast.BoolOp, first: int = 0) -> PyValue:
    value = evaluate(vm, node.values[first])
    if first == len(node.values) - 1:
        return value
    truth = vm.truth(value)
    stops_on = isinstance(node.op, ast.Or)
    return _short_circuit(vm, value, truth, stops_on, lambda: _boolean(vm, node, first + 1))


def _short_circuit(vm: Interpreter, value: PyValue, truth: Any, stops_on: bool, rest: Callable[[], Any]) -> PyValue:
    def stopped() -> PyValue:
        is_flag = isinstance(value, type(truth)) and getattr(value, "value", None) is getattr(truth, "value", ())
        return (stops_on if value.weak else value.dtype.type(stops_on)) if is_flag else vm.narrow(value)

    return vm.branch(truth, stopped, rest) if stops_on else vm.branch(truth, rest, stopped)


def compare(vm: Interpreter, operator: ast.cmpop, left: PyValue, right: PyValue) -> PyValue:
    if isinstance(operator, (ast.Is, ast.IsNot)):
        result = operators.identical(vm, left, right)
    elif isinstance(operator, (ast.In, ast.NotIn)):
        result = operators.contains(vm, right, left)
    else:
        return vm.binary(OPERATORS[type(operator)], left, right)
    return operators.negate(result) if isinstance(operator, (ast.IsNot, ast.NotIn)) else result


def comparison(vm: Interpreter, node: ast.Compare, as_condition: bool = False) -> PyValue:
    def chain(left: PyValue, index: int) -> PyValue:
        right = evaluate(vm, node.comparators[index])
        value = compare(vm, node.ops[index], left, right)
        value = vm.truth(value) if as_condition else value
        if index == len(node.ops) - 1:
            return value
        return _short_circuit(vm, value, vm.truth(value), False, lambda: chain(right, index + 1))

    return chain(evaluate(vm, node.left), 0)


def _arithmetic(vm: Interpreter, node: ast.BinOp) -> PyValue:
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):  # a long sum is deeper than Python lets us recurse
        chain.append(chain[-1].left)
    value = evaluate(vm, chain[-1].left)
    for step in reversed(chain):
        right = evaluate(vm, step.right)
        vm.frame.node = step
        value = vm.binary(OPERATORS[type(step.op)], value, right)
    return value


def _unary(vm: Interpreter, node: ast.UnaryOp) -> PyValue:
    if isinstance(node.op, ast.Not):
        return operators.negate(statements.condition(vm, node.operand))
    return operators.unary(vm, OPERATORS[type(node.op)], evaluate(vm, node.operand))


def _conditional(vm: Interpreter, node: ast.IfExp) -> PyValue:
    return vm.branch(
        statements.condition(vm, node.test), lambda: evaluate(vm, node.body), lambda: evaluate(vm, node.orelse)
    )


def _walrus(vm: Interpreter, node: ast.NamedExpr) -> PyValue:
    value = evaluate(vm, node.value)
    statements.store(vm, node.target.id, value)
    return value


def _f_string(vm: Interpreter, node: ast.JoinedStr) -> PyValue:
    pieces = [evaluate(vm, piece) for piece in node.values]
    text = "".join(str(piece) if isinstance(piece, (str, Text)) else str(Text()) for piece in pieces)
    if all(isinstance(piece, str) for piece in pieces):
        return text
    if any(isinstance(piece, Text) for piece in pieces):
        return Text(text)
    joined = ""
    for piece in pieces:  # some are one of several known strings
        joined = vm.binary("add", joined, piece)
    return joined


def _formatted(vm: Interpreter, node: ast.FormattedValue) -> PyValue:
    value = evaluate(vm, node.value)
    if node.conversion != -1:
        value = vm.call({"s": str, "r": repr, "a": ascii}[chr(node.conversion)], value)
    return vm.call(format, value, evaluate(vm, node.format_spec) if node.format_spec else "")


def _slice(vm: Interpreter, node: ast.Slice) -> slice:
    return slice(*(part and evaluate(vm, part) for part in (node.lower, node.upper, node.step)))


_HANDLERS: dict[type, Callable[[Interpreter, Any], Any]] = {
    ast.Constant: lambda vm, node: node.value,
    ast.Name: lambda vm, node: load(vm, node.id),
    ast.Attribute: lambda vm, node: vm.getattr(evaluate(vm, node.value), node.attr),
    ast.Subscript: lambda vm, node: vm.getitem(evaluate(vm, node.value), evaluate(vm, node.slice)),
    ast.Slice: _slice,
    ast.Call: _call,
    ast.BinOp: _arithmetic,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: comparison,
    ast.IfExp: _conditional,
    ast.NamedExpr: _walrus,
    ast.Lambda: lambda vm, node: calls.define(vm, node),
    ast.Tuple: lambda vm, node: _starred_items(vm, node.elts),
    ast.List: lambda vm, node: vm.new_list(_starred_items(vm, node.elts)),
    ast.Set: lambda vm, node: vm.call(set, _starred_items(vm, node.elts)),
    ast.Dict: _dict,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.DictComp: _comprehension,
    ast.GeneratorExp: _comprehension,
    ast.JoinedStr: _f_string,
    ast.FormattedValue: _formatted,
}
