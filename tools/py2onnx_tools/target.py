"""Finding the user's function or model from `file.py:NAME` or `package.module:NAME`."""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import linecache
import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from py2onnx import compat, frameworks
from py2onnx.errors import suggestion
from py2onnx.program.signature import parameters_of
from py2onnx.reference import eager
from py2onnx_tools.commands import install_chainer
from py2onnx_tools.errors import CommandError, describe_exception, file_suggestion

_NAME_FORMS = "a function, a model, a class, or an expression such as MyLSTM(64)"


@dataclass(frozen=True)
class Target:
    module: ModuleType
    source: str  # the file or module, as the user wrote it
    name: str
    model: Any
    is_fresh: bool  # built by us, rather than found in the module
    keywords: tuple[str, ...] = ()  # as which the last of its arguments are passed


@contextlib.contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Report an exception from the user's code in one line."""
    try:
        yield
    except CommandError:
        raise
    except SystemExit as error:
        hint = 'put the script\'s own work under `if __name__ == "__main__":`'
        raise CommandError(f"{doing} failed: {describe_exception(error)}", hint) from error
    except Exception as error:
        raise CommandError(f"{doing} failed: {describe_exception(error)}", install_chainer.hint_for(error)) from error


def load_target(text: str, given: Sequence[str], has_arguments: bool) -> Target:
    """`given` has the names of the arguments that the options give by name."""
    match = re.fullmatch(r"(.+?\.py):(.+)", text, re.DOTALL) or re.fullmatch(r"([^:]+):(.+)", text, re.DOTALL)
    if not match:
        raise CommandError(
            f"the target {text!r} does not say what to compile",
            f"write file.py:NAME or package.module:NAME, where NAME is {_NAME_FORMS}",
        )
    source, name = match[1], match[2].strip()
    expression = _parse(name)
    compat.enable()
    sys.dont_write_bytecode = True  # a cached file can outlive an edit made within the same second
    sys.argv = [source]  # a script that parses its options on import must not see ours
    is_file = source.endswith(".py") or not all(part.isidentifier() for part in source.split("."))
    module = _import_file(source) if is_file else _import_module(source)

    model = _evaluate(expression, module, source)
    is_fresh = any(isinstance(node, ast.Call) for node in ast.walk(expression))
    _require_instance(expression, model, module, source)
    if _builds_the_model(model, given, has_arguments):
        model, is_fresh = _call(model, name, [], {}), True
    if not callable(model):
        raise CommandError(f"`{name}` gives {type(model).__name__}, which cannot be called", f"name {_NAME_FORMS}")
    for part in eager.modules_of(model) if is_fresh else ():
        if framework := frameworks.of(part):
            framework.for_inference(part)
    return Target(module, source, name, model, is_fresh)


def load_example(target: Target, name: str) -> list[Any] | dict[str, Any]:
    """The arguments that `--example NAME` stands for, in order or by name."""
    example = _evaluate(_parse(name), target.module, target.source)
    if callable(example):
        example = _call(example, name, [], {})
    if isinstance(example, Mapping) and all(isinstance(key, str) for key in example):
        return dict(example)
    if not isinstance(example, (tuple, list)):
        raise CommandError(
            f"the example `{name}` is {type(example).__name__}, not a tuple of arguments", "write (x,) for one argument"
        )
    return list(example)


def _parse(name: str) -> ast.expr:
    try:
        return ast.parse(name, mode="eval").body
    except (SyntaxError, ValueError):
        raise CommandError(f"cannot read the name {name!r}", f"name {_NAME_FORMS}") from None


def _import_file(source: str) -> ModuleType:
    path = Path(source).absolute()
    if not path.is_file():
        raise CommandError(f"{source}: no such file{file_suggestion(source)}")
    root, packages = path.parent, list[str]()
    while (root / "__init__.py").is_file() and root.name.isidentifier():  # so that relative imports work
        root, packages = root.parent, [root.name, *packages]
    sys.path[:0] = dict.fromkeys([str(path.parent), str(root)])

    name = ".".join([*packages, path.stem.replace(".", "_")])
    while name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path, loader=_FreshLoader(name, str(path)))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with users_code(f"importing {source}"):
        spec.loader.exec_module(module)
    return module


class _FreshLoader(importlib.machinery.SourceFileLoader):
    """Runs the text that is in the file now, never cached bytecode."""

    def get_code(self, fullname: str) -> Any:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def _import_module(source: str) -> ModuleType:
    sys.path.insert(0, os.getcwd())
    with users_code(f"importing {source}"):
        try:
            return importlib.import_module(source)
        except ModuleNotFoundError as error:
            if not error.name or not f"{source}.".startswith(f"{error.name}."):
                raise
            near = file_suggestion(error.name.replace(".", os.sep) + ".py")
            raise CommandError(f"there is no module `{error.name}` here or on Python's path{near}") from None


def _evaluate(node: ast.expr, module: ModuleType, source: str) -> Any:
    """Any expression. Names, attributes and calls are taken one by one, so that a mistake gets its own advice."""
    match node:
        case ast.Name(id=name):
            return _attribute(builtins if name not in vars(module) and name in vars(builtins) else module, name, source)
        case ast.Attribute(value=owner, attr=name):
            return _attribute(_evaluate(owner, module, source), name, f"`{ast.unparse(owner)}`")
        case ast.Call(func=function, args=args, keywords=keywords) if not _unpacks(node):
            callee = _evaluate(function, module, source)
            values = [_evaluate(arg, module, source) for arg in args]
            options = {keyword.arg or "": _evaluate(keyword.value, module, source) for keyword in keywords}
            return _call(callee, ast.unparse(function), values, options)
    text, filename = ast.unparse(node), f"<target {id(node)}>"
    linecache.cache[filename] = (len(text), None, [f"{text}\n"], filename)  # the compiler needs a lambda's source
    with users_code(f"evaluating `{text}`"):
        return eval(compile(text, filename, "eval"), vars(module))


def _unpacks(call: ast.Call) -> bool:
    return any(isinstance(arg, ast.Starred) for arg in call.args) or any(not item.arg for item in call.keywords)


def _attribute(owner: Any, name: str, description: str) -> Any:
    with users_code(f"reading `{name}`"):
        if hasattr(owner, name):
            return getattr(owner, name)
    public = [known for known in dir(owner) if not known.startswith("_")]
    members = vars(owner) if inspect.ismodule(owner) else {}
    own = [known for known, value in members.items() if getattr(value, "__module__", "") == owner.__name__]
    advice = suggestion(name, public) or (f"; it defines {', '.join(own[:12])}" if own else "")
    raise CommandError(f"{description} has no `{name}`{advice}")


def _builds_the_model(function: Any, given: Sequence[str], has_arguments: bool) -> bool:
    """Whether `function` is a factory. One with defaults for all is, if it has no parameter for what is `given`."""
    if eager.is_factory(function, has_arguments):
        return True
    if not inspect.isroutine(function) or not has_arguments:
        return False
    parameters = parameters_of(function)
    if any(p.default is p.empty and p.kind is not p.VAR_KEYWORD for p in parameters):
        return False
    if given:
        return not any(p.name in given or (p.kind is p.VAR_KEYWORD and len(parameters) == 1) for p in parameters)
    with contextlib.suppress(Exception):  # an --example names no parameter, so only a call can tell
        return callable(eager.run(function, []))  # which undoes what the call writes
    return False


def _require_instance(expression: ast.expr, model: Any, module: ModuleType, source: str) -> None:
    """Refuse `Class.method`, with the target that was meant."""
    if not isinstance(expression, ast.Attribute) or not inspect.isfunction(model):
        return
    owner, name = _evaluate(expression.value, module, source), ast.unparse(expression.value)
    if inspect.isclass(owner) and inspect.isfunction(inspect.getattr_static(owner, expression.attr, None)):
        made = next((key for key, value in vars(module).items() if isinstance(value, owner)), None)
        needed = [] if made else _required(inspect.signature(owner))
        instance = made or f"{name}({', '.join(f'{key}=...' for key in needed)})"
        hint = f"write {shlex.quote(f'{source}:{instance}.{expression.attr}')}" + ", with values for the dots" * bool(
            needed
        )
        raise CommandError(f"`{name}.{expression.attr}` is a method, and needs an instance of `{name}`", hint)


def _required(signature: inspect.Signature) -> list[str]:
    named = (p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return [p.name for p in named if p.default is p.empty]


def _call(function: Any, name: str, args: list[Any], options: dict[str, Any]) -> Any:
    try:
        signature = inspect.signature(function)
        signature.bind(*args, **options)
    except TypeError as error:
        hint = f"give its arguments, as in '{name}{signature}'" if callable(function) else None
        raise CommandError(f"cannot call `{name}`: {error}", hint) from None
    except ValueError:  # it has no signature to check against
        pass
    with users_code(f"calling `{name}`"):
        return function(*args, **options)
