"""`--weights`: the target's framework reads the file."""

from __future__ import annotations

from py2onnx import frameworks
from py2onnx.frameworks.protocol import LoadedWeights, WeightsError
from py2onnx.reference import eager
from py2onnx_tools import terminal
from py2onnx_tools.errors import CommandError
from py2onnx_tools.target import Target, users_code


def load_weights(target: Target, path: str, prefix: str | None) -> LoadedWeights:
    module = frameworks.root_module(target.model)
    if (framework := frameworks.of(module)) is None:
        raise CommandError(f"--weights needs a link, a module or one of its methods, and `{target.name}` is none")
    with open(path, "rb"), users_code(f"loading {path}"):
        try:
            loaded = framework.load_weights(module, path, prefix)
        except WeightsError as error:
            raise CommandError(str(error), error.hint) from None
    if loaded.unused:
        unused = terminal.count(len(loaded.unused), "array")
        terminal.warn(f"the model has no place for {unused}, such as {loaded.unused[0]}")
    return loaded


def refuse_random_weights(loaded: LoadedWeights, path: str) -> None:
    """Call this once the model has run: that fills each unset parameter that it uses with random numbers."""
    if used := [weight.path for weight in loaded.unset if not eager.is_unset(weight)]:
        raise CommandError(f"{used[0]} was saved uninitialised in {path}, but the model uses it")
