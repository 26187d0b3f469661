"""Loading a module's weights from a `state_dict`, wherever in a checkpoint it is. No code of a pickle ever runs."""

from __future__ import annotations

import collections
import contextlib
import pickle
import re
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from py2onnx.errors import suggestion
from py2onnx.frameworks.protocol import LoadedWeights, WeightsError

_MOST_PROBLEMS = 8
_WRAPPED = ("module", "_orig_mod")  # where `DataParallel` and `torch.compile` keep the model
_BYSTANDERS = ("argparse.", "numpy.", "pathlib.", "types.SimpleNamespace")  # options and scores beside the weights


def load(module: Any, path: str, prefix: str | None) -> LoadedWeights:
    saved = dict(_tensors(_read(path), ""))
    while len(parts := dict(module.named_children())) == 1 and (name := next(iter(parts))) in _WRAPPED:
        if any(not key.startswith(f"{name}.") for key in module.state_dict()):
            break
        module = parts[name]
    wanted = module.state_dict(keep_vars=True)
    if not wanted:
        raise WeightsError("the model has no parameters to load")
    prefix = _find_prefix(path, saved, wanted) if prefix is None else _completed(prefix, saved)
    found = _under(prefix, saved)
    if problems := _problems(found, wanted):
        more = [f"... and {len(problems) - _MOST_PROBLEMS} more"] if len(problems) > _MOST_PROBLEMS else []
        raise WeightsError("\n  ".join([f"{path} does not fit the model:", *problems[:_MOST_PROBLEMS], *more]))
    # The model's own entries fill in for those that may be absent, and tell each layer the version of its format.
    state = module.state_dict()
    for key in state.keys() - found.keys():
        del state[key]
    state.update({key: tensor for key, tensor in found.items() if key in wanted})
    module.load_state_dict(state, strict=False)
    return LoadedWeights(prefix, [prefix + key for key in found if key not in wanted and "/" not in key])


class _Unread:
    """Stands for an object in a checkpoint that is no weight. Its own class is never loaded."""

    def __init__(self, *args: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


def _read(path: str) -> Any:
    with open(path, "rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"  # after the length of its header, which is JSON
    try:
        return _read_safetensors(path) if is_safetensors else _read_pickle(path)
    except WeightsError:
        raise
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError) and (name := re.search(r"GLOBAL (\S+)", str(error))):
            cause = f"{path} holds a pickled `{name[1]}`, which is never read, since that could run any code"
            raise WeightsError(cause, "save the weights alone: torch.save(model.state_dict(), path)") from None
        cause = f"{path} is not a file of torch.save or of safetensors that holds weights, or it is damaged"
        raise WeightsError(cause) from None


def _read_safetensors(path: str) -> Any:
    try:
        from safetensors.torch import load_file
    except ImportError:
        raise WeightsError(f"reading {path} needs the package safetensors", "pip install safetensors") from None
    return load_file(path)


def _read_pickle(path: str) -> Any:
    others: list[str] = []
    with contextlib.suppress(ValueError):  # the format from before torch 1.6 cannot be searched
        others = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(_Unread, name) for name in others if name.startswith(_BYSTANDERS)]):
        return torch.load(path, map_location="cpu", weights_only=True)


def _tensors(value: Any, key: str) -> Iterator[tuple[str, torch.Tensor]]:
    """With a slash between the keys of nested containers: `state_dict/module.fc.weight`."""
    if isinstance(value, torch.Tensor):
        yield key.removesuffix("/"), value
    elif isinstance(value, (Mapping, list, tuple)):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors(item, f"{key}{name}/")


def _under(prefix: str, saved: dict[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): tensor for key, tensor in saved.items() if key.startswith(prefix)}


def _completed(prefix: str, saved: dict[str, Any]) -> str:
    """`prefix` as the user typed it, with what may be left out: its separator, and a wrapper's name."""
    stem = prefix.strip("/.")
    start = next((stem + mark for mark in "/." if any(key.startswith(stem + mark) for key in saved)), stem)
    keys = _under(start, saved)
    return next((f"{start}{name}." for name in _WRAPPED if keys and all(k.startswith(f"{name}.") for k in keys)), start)


def _problems(found: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    present = {id(tensor) for key, tensor in wanted.items() if key in found}  # safetensors saves tied weights once
    spare, problems = [key for key in found if key not in wanted], []
    for key, old in wanted.items():
        new = found.get(key)
        if not isinstance(old, torch.Tensor):
            problems.append(f"{key} is not a tensor; load the weights in a function that builds the model")
        elif new is None:
            if id(old) not in present and not key.endswith("num_batches_tracked"):
                problems.append(f"{key} is missing{suggestion(key, spare)}")
        elif not torch.nn.parameter.is_lazy(old) and old.shape != new.shape:
            problems.append(f"{key} has shape {tuple(old.shape)} in the model, but {tuple(new.shape)} in the file")
        elif not torch.can_cast(new.dtype, old.dtype) and not torch.equal(new.to(old.dtype).to(new.dtype), new):
            problems.append(f"{key} is {old.dtype} in the model, but {new.dtype} in the file")
    return problems


def _find_prefix(path: str, saved: dict[str, Any], wanted: dict[str, Any]) -> str:
    votes = collections.Counter(
        key[:start]
        for key in saved
        for start in (0, *(match.end() for match in re.finditer("[./]", key)))
        if key[start:] in wanted
    )
    candidates = [prefix for prefix, count in votes.items() if count == max(votes.values())]
    fitting = [prefix for prefix in candidates if not _problems(_under(prefix, saved), wanted)]
    if len(fitting) > 1:
        places = [prefix or "/" for prefix in fitting]
        cause = f"the prefix is ambiguous: {path} fits the model at {', '.join(places)}"
        raise WeightsError(cause, f"choose one, as in --weights-prefix {places[0]}")
    return (fitting or candidates or [""])[0]
