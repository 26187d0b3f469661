"""PyTorch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from py2onnx.errors import Refusal
from py2onnx.frameworks.protocol import Framework, LoadedWeights, Weight
from py2onnx.frameworks.torch import dropout, loading


class Torch(Framework):
    package, library = "torch", "py2onnx.libraries.torch"
    tensor_type, module_type = torch.Tensor, torch.nn.Module
    member_tables = ("_modules", "_parameters", "_buffers")
    names_shared_weights_once = True

    def to_numpy(self, tensor: Any) -> Any:
        if torch.nn.parameter.is_lazy(tensor):
            return None
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
            raise Refusal("only dense tensors that hold data are supported", "convert it with `.to_dense()`")
        try:
            return tensor.numpy(force=True)
        except TypeError:
            hint = "convert the model and its inputs with `.float()`"
            raise Refusal(f"`{tensor.dtype}` is not supported", hint) from None

    def from_numpy(self, array: np.ndarray) -> Any:
        return torch.from_numpy(array)

    def parts(self, module: Any) -> Iterable[Any]:
        return module.modules() if "_modules" in vars(module) else ()

    def layers(self, module: Any) -> Iterable[tuple[str, Any]]:
        return [pair for pair in module.named_modules() if pair[0]] if "_modules" in vars(module) else ()

    def without_dropout(self, modules: Sequence[Any]) -> contextlib.AbstractContextManager[dict[Any, Any]]:
        return dropout.switched_off(modules)

    def weights(self, module: Any) -> Iterator[Weight]:
        if "_modules" not in vars(module):  # `Module.__init__` has not run: the program is making it
            return
        for prefix, part in module.named_modules(remove_duplicate=False):
            for name, tensor in (*part._parameters.items(), *part._buffers.items()):
                if tensor is not None:
                    yield Weight(f"{prefix}.{name}".lstrip("."), part, name, name in part._parameters)

    def mode(self, train: bool, gradient: bool) -> contextlib.AbstractContextManager[Any]:
        """A module keeps its own training mode."""
        return torch.enable_grad() if gradient else torch.no_grad()  # type: ignore[no-any-return]

    def checkpoint(self, tensor: Any) -> Callable[[], None]:
        if torch.nn.parameter.is_lazy(tensor):
            return lambda: None
        memory = tensor.data  # `tensor.data = ...` and `unsqueeze_` change where and how it lies
        return lambda: setattr(tensor, "data", memory)

    def checkpoint_generator(self) -> Callable[[], None]:
        state = torch.get_rng_state()
        return lambda: torch.set_rng_state(state)

    def seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def awaits_first_call(self, module: Any) -> bool:
        return "_initialize_hook" in vars(module)

    def kept_from_first_run(self, filled: Sequence[Weight], modules: Sequence[Any]) -> list[Any]:
        """A lazy module changes its class, and takes its hooks off."""
        lazy = [weight.module for weight in filled]
        return [*lazy, *(table for module in lazy for table in vars(module).values() if isinstance(table, dict))]

    def gradients(self, outputs: Sequence[Any], tensors: Sequence[Any]) -> list[np.ndarray | None]:
        sums = [output.sum() for output in outputs if output.requires_grad]
        wanted = [tensor for tensor in tensors if tensor.requires_grad]
        earlier = [(tensor, tensor.grad) for tensor in {id(tensor): tensor for tensor in wanted}.values()]
        try:
            for tensor in wanted:
                tensor.grad = None
            if sums and wanted:
                torch.autograd.backward(sums)  # a reentrant `checkpoint` takes no `autograd.grad`
            found = [tensor.grad for tensor in wanted]
        finally:
            for tensor, gradient in earlier:
                tensor.grad = gradient
        by_tensor = {id(tensor): gradient for tensor, gradient in zip(wanted, found) if gradient is not None}
        return [self.to_numpy(by_tensor[id(tensor)]) if id(tensor) in by_tensor else None for tensor in tensors]

    def load_weights(self, module: Any, path: str, prefix: str | None) -> LoadedWeights:
        return loading.load(module, path, prefix)

    def for_inference(self, module: Any) -> None:
        module.eval()

    def vocabulary(self, module: Any) -> int | None:
        return getattr(module, "num_embeddings", None)

    def input_width(self, module: Any) -> int | None:
        widths = (getattr(module, name, None) for name in ("in_features", "in_channels", "input_size"))
        return next((width for width in widths if isinstance(width, int) and width), None)


framework = Torch()
