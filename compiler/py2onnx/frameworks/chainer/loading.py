"""Loading a model's weights from a snapshot, wherever in the file they are.

Chainer's own deserializers do the reading. We find the place, and object where they would leave a wrong value.
"""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Any

import chainer
import numpy as np
from chainer.serializers import DictionarySerializer

from py2onnx.errors import suggestion
from py2onnx.frameworks.chainer.snapshots import PICKLE, Snapshot, open_snapshot
from py2onnx.frameworks.protocol import WeightsError

_MOST_PROBLEMS = 8


def load(link: Any, path: str, prefix: str | None) -> tuple[Any, str, list[str]]:
    """The link that was filled, the prefix of its weights in the file, and the keys there that were not used."""
    with open_snapshot(path) as snapshot:
        wanted = _entries(link)
        if not wanted:
            raise WeightsError("the model has no parameters to load")
        # The target may be a Classifier around the model that was saved.
        if not _prefixes(snapshot, wanted) and all(key.startswith("predictor/") for key in wanted):
            link, wanted = link.predictor, _entries(link.predictor)
        params = {name.lstrip("/") for name, _ in link.namedparams(include_uninit=True)}
        if prefix is None:
            reading = _find_prefix(snapshot, wanted, params)
        else:
            reading = _Reading(snapshot, f"{prefix.strip('/')}/".lstrip("/"), wanted, params)
        try:
            reading.fill(link)
        except (_Missing, _Misfit) as error:
            problems = list(dict.fromkeys([error.args[0], *reading.problems()]))
            more = [f"... and {len(problems) - _MOST_PROBLEMS} more"] if len(problems) > _MOST_PROBLEMS else []
            lines = [f"{path} does not fit the model:", *problems[:_MOST_PROBLEMS], *more]
            raise WeightsError("\n  ".join(lines)) from None
        return (
            link,
            reading.prefix,
            sorted(key for key in snapshot.keys - reading.used if key.startswith(reading.prefix)),
        )


class _Missing(KeyError):
    """A KeyError, as in Chainer: a link's `serialize` may catch it, to accept older snapshots."""


class _Misfit(Exception):
    pass


@dataclass(frozen=True)
class _Reading:
    """The model's values, held against the snapshot's under one prefix."""

    snapshot: Snapshot
    prefix: str
    wanted: dict[str, Any]
    params: set[str]
    used: set[str] = field(default_factory=set)

    def fill(self, root: Any) -> None:
        root.serialize(self._deserializer(""))
        # A hook on a lazy link makes its own values at the first call. They must exist now, to be loaded too.
        for path, link in root.namedlinks():
            for hook in link.local_link_hooks.values():
                waits = hasattr(hook, "_prepare_parameters") and not hook._initialized
                if waits and getattr(link, hook.weight_name).array is not None:
                    hook._prepare_parameters(link)
                    link.serialize(self._deserializer(f"{path.strip('/')}/".lstrip("/")))

    def _deserializer(self, path: str) -> Any:
        reading = self

        class Checked(chainer.Deserializer):  # type: ignore[misc]
            def __getitem__(self, key: str) -> Any:
                return reading._deserializer(f"{path}{key.strip('/')}/")

            def __call__(self, key: str, value: Any) -> Any:
                return reading._load(path + key.lstrip("/"), value)

        return Checked()

    def _load(self, name: str, value: Any) -> Any:
        saved = self._saved(name, value)
        self.used.add(self.prefix + name)
        try:
            return self.snapshot.load(self.prefix + name, saved, value)
        except (TypeError, ValueError) as error:
            raise _Misfit(f"/{name} cannot be loaded: {error}") from None

    def _saved(self, name: str, old: Any) -> Any:
        """What the file has for `name`, if that can take the place of `old`."""
        key = self.prefix + name
        if key not in self.snapshot.keys:
            spare = [key for key in self.snapshot.keys if key.removeprefix(self.prefix) not in self.wanted]
            raise _Missing(f"/{name} is missing (no {key} in the file){suggestion(key, spare)}")
        new = self.snapshot.read(key)
        if new is PICKLE or (new is None and old is not None and name in self.params):
            raise _Misfit(f"/{name} was saved uninitialised, or as a pickle, which is never read")
        if new is None or not isinstance(old, (np.ndarray, np.number, int, float)):
            return new
        if new.shape != np.shape(old):  # Chainer would broadcast it
            raise _Misfit(f"/{name} has shape {np.shape(old)} in the model, but {new.shape} in the file")
        dtype = np.asarray(old).dtype
        if not np.can_cast(new.dtype, dtype, "same_kind") and not _survives(new, dtype):
            raise _Misfit(f"/{name} is {dtype} in the model, but {new.dtype} in the file")
        return new

    def problems(self) -> list[str]:
        found = []
        for name, old in self.wanted.items():
            try:
                self._saved(name, old)
            except (_Missing, _Misfit) as error:
                found.append(error.args[0])
        return found


def _survives(array: Any, dtype: Any) -> bool:
    with np.errstate(invalid="ignore"):
        return array.dtype.kind in "biuf" and np.array_equal(array.astype(dtype), array)


def _entries(link: Any) -> dict[str, Any]:
    """What saving `link` would write."""
    serializer = DictionarySerializer()
    link.serialize(serializer)
    return {key: None if np.asarray(value).dtype == object else value for key, value in serializer.target.items()}


def _prefixes(snapshot: Snapshot, wanted: dict[str, Any]) -> list[str]:
    """The prefixes under which the most of the model's names are found."""
    votes = collections.Counter(
        key[:start]
        for key in snapshot.keys
        for start in (0, *(index + 1 for index, character in enumerate(key) if character == "/"))
        if key[start:] in wanted
    )
    most = max(votes.values(), default=0)
    return sorted(prefix for prefix, number in votes.items() if number == most)


def _find_prefix(snapshot: Snapshot, wanted: dict[str, Any], params: set[str]) -> _Reading:
    candidates = [_Reading(snapshot, prefix, wanted, params) for prefix in _prefixes(snapshot, wanted) or [""]]
    if len(candidates) == 1:
        return candidates[0]
    fitting = [reading for reading in candidates if not reading.problems()]
    if len(fitting) > 1:
        places = [reading.prefix or "/" for reading in fitting]
        raise WeightsError(
            f"the prefix is ambiguous: {snapshot.path} fits the model at {', '.join(places)}",
            f"choose one, as in --weights-prefix {places[0]}",
        )
    return (fitting or candidates)[0]
