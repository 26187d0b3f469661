"""Which names a function binds, shares with nested functions, and takes from outside."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from py2onnx.parser.source.liveness import Liveness

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
FIRST_ITERABLE = ".0"  # the parameter of a comprehension's function


@dataclass(eq=False)
class Scope:
    node: Any
    body: list[ast.stmt]
    parameters: list[str]
    locals: dict[str, None] = field(default_factory=dict)  # in a fixed order, parameters first
    globals: set[str] = field(default_factory=set)
    free: dict[str, None] = field(default_factory=dict)
    shared: set[str] = field(default_factory=set)  # locals that other code may read or write at any time
    around_yield: dict[ast.AST, frozenset[ast.AST]] = field(default_factory=dict)  # each yield's enclosing nodes
    suspending: set[ast.AST] = field(default_factory=set)  # the nodes with a yield inside

    @functools.cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.body, names_read)

    @functools.cached_property
    def private(self) -> list[str]:
        """The locals whose every use is in plain sight, so that liveness can tell when they are dead."""
        return [name for name in self.locals if name not in self.shared]

    @functools.cached_property
    def assigned_in(self) -> dict[ast.stmt, list[str]]:
        """For each statement at the top of the body, the private locals that it may bind."""
        private = set(self.private)
        bound = ((s, (name for part in ast.walk(s) for name in _names_bound(part))) for s in self.body)
        return {statement: [name for name in dict.fromkeys(names) if name in private] for statement, names in bound}


def hidden_name(statement: ast.AST) -> str:
    """The variable that holds the iterator of a `for`, or the manager of a `with`, while a generator is paused."""
    return f".{id(statement)}"


def scope_of(node: Any) -> Scope:
    """The scope of a function, a lambda, a class body or a comprehension."""
    if "scope" not in vars(node):
        vars(node).setdefault("scope", _analyse(node))
    scope: Scope = node.scope
    return scope


def _analyse(node: Any) -> Scope:
    scope = Scope(node, _body(node), _parameters(node))
    bound = dict.fromkeys(scope.parameters)
    used: dict[str, None] = {}
    outer: set[str] = set()
    pending: list[tuple[Any, tuple[ast.AST, ...]]] = [(statement, ()) for statement in reversed(scope.body)]
    while pending:
        part, around = pending.pop()
        bound.update(dict.fromkeys(_names_bound(part)))
        if isinstance(part, ast.Name):
            used[part.id] = None
            if part.id == "super":
                used["__class__"] = None
                scope.shared.update(scope.parameters[:1])
        elif isinstance(part, (ast.Global, ast.Nonlocal)):
            (scope.globals if isinstance(part, ast.Global) else outer).update(part.names)
        elif isinstance(part, ast.NamedExpr):
            (outer if isinstance(node, COMPREHENSIONS) else scope.shared).add(part.target.id)
        elif isinstance(part, (ast.Yield, ast.YieldFrom)):
            scope.around_yield[part] = frozenset((*around, part))
            scope.suspending.update(around, [part])
        elif isinstance(part, (*_DEFINITIONS, *COMPREHENSIONS)):
            free = scope_of(part).free
            used.update(free)
            scope.shared.update(_kept_by(part))
            for target in _walrus_targets(part):
                bound[target] = None
                (outer if isinstance(node, COMPREHENSIONS) else scope.shared).add(target)
        around = (*around, part) if isinstance(part, (ast.stmt, ast.withitem, ast.ExceptHandler)) else around
        pending.extend((child, around) for child in reversed(list(_children(part))))
    scope.locals = {name: None for name in bound if name not in scope.globals and name not in outer}
    for holder in sorted((n for n in scope.suspending if hasattr(n, "lineno")), key=_position):
        if isinstance(holder, (ast.For, ast.With, ast.YieldFrom)):
            scope.locals[hidden_name(holder)] = None
            scope.shared.add(hidden_name(holder))
    own = {"__class__"} if isinstance(node, ast.ClassDef) else scope.locals.keys() | scope.globals
    scope.free = {name: None for name in (*used, *sorted(outer)) if name not in own}
    return scope


def _position(node: Any) -> tuple[int, int, str]:
    return node.lineno, node.col_offset, type(node).__name__


def _kept_by(node: Any) -> set[str]:
    """The outer variables that `node` may read after it has been evaluated."""
    scope = scope_of(node)
    if isinstance(node, (*_DEFINITIONS, ast.GeneratorExp)):
        return set(scope.free)
    return scope.shared & scope.free.keys()


def _walrus_targets(node: Any) -> list[str]:
    if not isinstance(node, COMPREHENSIONS):
        return []
    return [part.target.id for part in ast.walk(node) if isinstance(part, ast.NamedExpr)]


def _children(node: Any) -> Iterator[ast.AST]:
    """The parts of `node` that run in the scope where `node` stands."""
    if isinstance(node, COMPREHENSIONS):
        yield node.generators[0].iter
    elif isinstance(node, ast.ClassDef):
        yield from (*node.decorator_list, *node.bases, *node.keywords)
    elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
        yield from getattr(node, "decorator_list", ())
        yield from filter(None, (*node.args.defaults, *node.args.kw_defaults))
    else:
        yield from ast.iter_child_nodes(node)


def names_read(node: ast.AST) -> set[str]:
    """The variables that evaluating `node` may read."""
    names, pending = set(), [node]
    while pending:
        part = pending.pop()
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Store):
            names.add(part.id)
        elif isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Name):
            names.add(part.target.id)
        elif isinstance(part, COMPREHENSIONS):
            names.update(scope_of(part).free)
        pending.extend(_children(part))
    return names


def _names_bound(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if isinstance(node, ast.MatchMapping):
        return [node.rest] if node.rest else []
    if isinstance(
        node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)
    ):
        return [node.name] if node.name else []
    return []


def _parameters(node: Any) -> list[str]:
    if isinstance(node, COMPREHENSIONS):
        return [FIRST_ITERABLE]
    if isinstance(node, ast.ClassDef):
        return []
    spec = node.args
    return [arg.arg for arg in (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg) if arg]


def _body(node: Any) -> list[ast.stmt]:
    if isinstance(node, ast.Lambda):
        return [ast.copy_location(ast.Return(node.body), node.body)]
    if not isinstance(node, COMPREHENSIONS):
        return list(node.body)
    # A comprehension is a generator function over its first iterable; a dict's yields pairs.
    item = ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
    statement: Any = ast.Expr(ast.copy_location(ast.Yield(ast.copy_location(item, getattr(node, "key", item))), node))
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            statement = ast.If(test, [ast.copy_location(statement, node)], [])
        first = clause is node.generators[0]
        iterable = ast.copy_location(ast.Name(FIRST_ITERABLE, ast.Load()), clause.iter) if first else clause.iter
        statement = ast.For(clause.target, iterable, [ast.copy_location(statement, node)], [])
    return [ast.copy_location(statement, node)]
