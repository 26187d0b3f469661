"""Chainer: its tensors are Variables, and its modules links."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import chainer
import numpy as np

from py2onnx.errors import Refusal
from py2onnx.frameworks.chainer import dropout, loading
from py2onnx.frameworks.protocol import Framework, LoadedWeights, Weight


class Chainer(Framework):
    package, library = "chainer", "py2onnx.libraries.chainer"
    tensor_type, module_type = chainer.Variable, chainer.Link
    returns_tensors, takes_arrays, array_access = False, True, ".array"

    def to_numpy(self, tensor: Any) -> Any:
        if tensor.layout is not None:
            raise Refusal("this Variable is not in the standard layout", "call `model.to_cpu()` first")
        return tensor.raw_array

    def from_numpy(self, array: np.ndarray) -> Any:
        return chainer.Variable(array)

    def parts(self, module: Any) -> Iterable[Any]:
        return module.links() if "_params" in vars(module) else ()

    def layers(self, module: Any) -> Iterable[tuple[str, Any]]:
        return module.namedlinks(skipself=True) if "_params" in vars(module) else ()

    def without_dropout(self, modules: Sequence[Any]) -> contextlib.AbstractContextManager[dict[Any, Any]]:
        return dropout.switched_off(modules)

    def weights(self, module: Any) -> Iterator[Weight]:
        if "_params" not in vars(module):  # `Link.__init__` has not run: the program is making it, or its author forgot
            return
        for path, link in module.namedlinks():
            for name in (*sorted(link._params), *sorted(link._persistent)):
                yield Weight(f"{path.rstrip('/')}/{name}", link, name, name in link._params)

    def path_under(self, name: str, path: str) -> str:
        return f"/{name}{path}"

    @contextlib.contextmanager
    def mode(self, train: bool, gradient: bool) -> Iterator[None]:
        with chainer.using_config("train", train), chainer.using_config("enable_backprop", gradient):
            yield

    def checkpoint(self, tensor: Any) -> Callable[[], None]:
        """The graph behind a Variable is no state of the model's."""
        saved, data = [(part, dict(part)) for part in (vars(tensor), vars(tensor.node))], list(tensor._data)

        def undo() -> None:
            for attributes, before in saved:
                attributes.clear()
                attributes.update(before)
            tensor._data[:] = data

        return undo

    def kept_from_first_run(self, filled: Sequence[Weight], modules: Sequence[Any]) -> list[Any]:
        """A link may fill its other weights too (`L.LSTM`), and Chainer's own note their sizes and averages."""
        arrays = [getattr(link, name).array for link in modules for name in link._params]
        links = [weight.module for weight in filled]
        own = [link for link in links if getattr(link, "forward", link).__module__.startswith("chainer.")]
        return [*(weight.value for weight in filled), *arrays, *own]

    def gradients(self, outputs: Sequence[Any], tensors: Sequence[Any]) -> list[np.ndarray | None]:
        for tensor in tensors:
            tensor.cleargrad()
        if outputs:
            chainer.functions.sum(chainer.functions.stack([chainer.functions.sum(y) for y in outputs])).backward()
        return [tensor.grad for tensor in tensors]

    def load_weights(self, module: Any, path: str, prefix: str | None) -> LoadedWeights:
        link, prefix, unused = loading.load(module, path, prefix)
        unset = [weight for weight in self.weights(link) if weight.trainable and weight.value.array is None]
        return LoadedWeights(prefix, unused, unset)

    def vocabulary(self, module: Any) -> int | None:
        return len(module.W) if isinstance(module, chainer.links.EmbedID) and module.W.array is not None else None

    def input_width(self, module: Any) -> int | None:
        weight = getattr(module, "W", None)
        is_matrix = isinstance(weight, chainer.Variable) and weight.array is not None and weight.ndim > 1
        return weight.shape[1] if is_matrix and weight is not None else None


framework = Chainer()
