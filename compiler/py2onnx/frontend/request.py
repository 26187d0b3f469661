"""What the user asks to have compiled, checked before any work is done."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from py2onnx.frontend.conventions import specs_for
from py2onnx.program import signature
from py2onnx.program.arguments import describe
from py2onnx.program.layout import Layout


class UsageError(TypeError):
    """The compiler was called wrongly, whatever the program."""


@dataclass(frozen=True)
class Request:
    """The arguments of `compile_model` that concern the front end."""

    model: Callable[..., Any]
    inputs: Sequence[Any]
    kwargs: Mapping[str, Any] | None = None
    static_shapes: bool = False
    stateful: bool | None = None
    output_names: Sequence[str] | None = None
    substitutions: Mapping[Any, Callable[..., Any]] | None = None

    def __post_init__(self) -> None:
        model = self.model
        if not callable(model):
            raise UsageError(f"the model must be callable, not {type(model).__name__}")
        if isinstance(model, type) and any("__call__" in vars(base) for base in model.__mro__):
            raise UsageError(f"`{model.__name__}` is a class; pass an instance of it")
        check_arguments(self.inputs, self.kwargs)
        if not isinstance(self.stateful, bool | None):
            raise UsageError(f"`stateful` must be True, False or None, not {self.stateful!r}")
        names = () if self.output_names is None else self.output_names
        if not isinstance(names, (list, tuple)) or not all(isinstance(name, str) and name for name in names):
            raise UsageError(f"`output_names` must be a list of names, such as ['logits'], not {names!r}")
        table = {} if self.substitutions is None else self.substitutions
        if not isinstance(table, Mapping) or not all(map(callable, (*table, *table.values()))):
            raise UsageError("`substitutions` must be a dict from each callable itself to the function in its place")

    @property
    def keywords(self) -> tuple[str, ...]:
        return tuple(self.kwargs or ())

    @property
    def examples(self) -> list[Any]:
        """The positional arguments, and then the values of the keywords."""
        return specs_for(self.model, [*self.inputs, *(self.kwargs or {}).values()])

    def layouts(self) -> tuple[Layout, ...]:
        names = signature.input_names(self.model, len(self.inputs), self.keywords)
        return describe(names, self.examples, static=self.static_shapes)


def check_arguments(inputs: Any, kwargs: Any) -> None:
    if not isinstance(inputs, (list, tuple)):
        advice = "pass keywords as `kwargs`" if isinstance(inputs, Mapping) else "write `[x]`"
        raise UsageError(f"`inputs` must be a list or tuple of arguments, not {type(inputs).__name__}; {advice}")
    if kwargs is not None and not (isinstance(kwargs, Mapping) and all(isinstance(key, str) for key in kwargs)):
        raise UsageError("`kwargs` must be a dict from the names of parameters to example values")
