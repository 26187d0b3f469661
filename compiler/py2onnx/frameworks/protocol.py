"""All that the rest of py2onnx needs from a framework. What its functions mean is the business of its library."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


def first_name(path: str) -> str:
    """`l1`, of `/l1/W` or `l1.weight`."""
    return path.strip("/").replace("/", ".").partition(".")[0]


@dataclass(frozen=True)
class Weight:
    """The attribute `name` of `module`: a parameter, or stored data such as a running average."""

    path: str  # from the module that was asked, as its framework spells it
    module: Any
    name: str
    trainable: bool

    @property
    def value(self) -> Any:
        return getattr(self.module, self.name)


@dataclass(frozen=True)
class LoadedWeights:
    prefix: str  # under which they were found in the file
    unused: Sequence[str] = ()  # the file's arrays that the model has no place for
    unset: Sequence[Weight] = field(default=())  # those that were saved before their first use


class WeightsError(Exception):
    """A file of weights cannot be read, or does not fit the model."""

    def __init__(self, cause: str, hint: str | None = None) -> None:
        super().__init__(cause)
        self.hint = hint


class Framework(abc.ABC):
    package: str
    library: str  # the package with its definitions; see `py2onnx.libraries`
    tensor_type: type
    module_type: type
    # Whether a compiled program returns this framework's tensors, rather than their arrays.
    returns_tensors = True
    # Whether its functions take bare arrays too. Then an array that is wrapped on some paths only is one value.
    takes_arrays = False
    # Whether a parameter that several modules share has a gradient under its first path alone.
    names_shared_weights_once = False
    array_access = ".numpy()"  # for hints: how a program gets at a tensor's array
    member_tables: tuple[str, ...] = ()  # the dicts in which a module keeps what reads as its attributes

    @abc.abstractmethod
    def to_numpy(self, tensor: Any) -> Any:
        """The array that shares its memory; None if it waits for the first call to get one."""

    @abc.abstractmethod
    def from_numpy(self, array: np.ndarray) -> Any:
        """A tensor that shares its memory."""

    def parts(self, module: Any) -> Iterable[Any]:
        """`module`, and the modules that it is made of."""
        return [module]

    def layers(self, module: Any) -> Iterable[tuple[str, Any]]:
        """The modules that `module` is made of, each with its path. Pictures name and group nodes by them."""
        return ()

    def without_dropout(self, modules: Sequence[Any]) -> contextlib.AbstractContextManager[dict[Any, Any]]:
        """In which dropout keeps every element. It gives the substitutions that make a graph do the same."""
        return contextlib.nullcontext({})

    def weights(self, module: Any) -> Iterator[Weight]:
        """Those of `module` and all its parts. One that is shared comes once for each path."""
        return iter(())

    def path_under(self, name: str, path: str) -> str:
        """The path of a weight of a module that is no part of the model, and has been given `name`."""
        return f"{name}.{path}".rstrip(".")

    def mode(self, train: bool, gradient: bool) -> contextlib.AbstractContextManager[Any]:
        """In which to run the user's Python, so that it does what the graph does."""
        return contextlib.nullcontext()

    def checkpoint(self, tensor: Any) -> Callable[[], None]:
        """The undo for what a run may change of `tensor` besides its array's elements."""
        return lambda: None

    def checkpoint_generator(self) -> Callable[[], None]:
        """The undo for draws from its own global generator."""
        return lambda: None

    def seed(self, seed: int) -> None:
        """Seed its own global generator, if it has one."""
        return None

    def awaits_first_call(self, module: Any) -> bool:
        """Whether the first call will change `module` itself, even if its weights have been loaded."""
        return False

    def kept_from_first_run(self, filled: Sequence[Weight], modules: Sequence[Any]) -> list[Any]:
        """The objects that must stay as a run left them, because it initialised the weights `filled`."""
        return []

    def gradients(self, outputs: Sequence[Any], tensors: Sequence[Any]) -> list[np.ndarray | None]:
        """Of the sum of `outputs`. None for a tensor that they do not depend on."""
        raise NotImplementedError(f"{self.package} has no gradients")

    def load_weights(self, module: Any, path: str, prefix: str | None) -> LoadedWeights:
        raise WeightsError(f"weights cannot be loaded into a module of {self.package}")

    def for_inference(self, module: Any) -> None:
        """Prepare a module that the command line has built."""
        return None

    def vocabulary(self, module: Any) -> int | None:
        """Of an embedding: the number of words that it knows. Generated inputs stay below it."""
        return None

    def input_width(self, module: Any) -> int | None:
        """Of a layer whose weight fixes a size of its input: that size."""
        return None
