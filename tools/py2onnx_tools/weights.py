"""Loading a model's weights from a file of Chainer's `save_npz` or `save_hdf5`, wherever in the file they are."""

from __future__ import annotations

import collections
import contextlib
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from py2onnx import eager
from py2onnx_tools import terminal
from py2onnx_tools.errors import CommandError, suggestion
from py2onnx_tools.target import Target, users_code


@dataclass(frozen=True)
class _Archive:
    path: str
    keys: frozenset[str]
    read: Callable[[str], Any]  # an array of numbers, or None for an entry that holds anything else


@dataclass(frozen=True)
class _Visitor:
    """Chainer's serializer protocol: a link hands over each of its values, and takes back what `visit` returns."""

    visit: Callable[[str, Any], Any]
    path: str = ""

    def __getitem__(self, key: str) -> _Visitor:
        return _Visitor(self.visit, f"{self.path}{key.strip('/')}/")

    def __call__(self, key: str, value: Any) -> Any:
        return self.visit(self.path + key.lstrip("/"), value)


def load_weights(target: Target, path: str, prefix: str | None) -> str:
    """Load the file into the target, and return the prefix under which its weights were found."""
    link = eager.root_link(target.model)
    if link is None:
        raise CommandError(f"--weights needs a Chainer link or one of its methods, and `{target.name}` is neither")
    with _open(path) as archive, users_code(f"loading {path}"):
        wanted = _entries(link)
        if not wanted:
            raise CommandError(f"`{target.name}` has no parameters to load")
        # The target may be a Classifier around the model that was saved.
        if not _prefixes(archive, wanted) and all(key.startswith("predictor/") for key in wanted):
            link, wanted = link.predictor, _entries(link.predictor)
        params = {name.lstrip("/") for name, _ in link.namedparams(include_uninit=True)}
        found = _find_prefix(archive, wanted, params) if prefix is None else f"{prefix.strip('/')}/".lstrip("/")
        if problems := _problems(archive, found, wanted, params):
            more = [f"... and {len(problems) - 8} more"] if len(problems) > 8 else []
            raise CommandError("\n  ".join([f"{path} does not fit `{target.name}`:", *problems[:8], *more]))
        link.serialize(_Visitor(lambda key, old: _assign(old, archive.read(found + key))))
        if unused := sorted(key for key in archive.keys if key.startswith(found) and key[len(found) :] not in wanted):
            terminal.warn(f"the model has no place for {terminal.count(len(unused), 'array')}, such as {unused[0]}")
    return found


def _entries(link: Any) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    link.serialize(_Visitor(entries.setdefault))
    return entries


def _prefixes(archive: _Archive, wanted: dict[str, Any]) -> list[str]:
    """The prefixes under which the most of the model's names are found."""
    votes = collections.Counter(
        key[:start]
        for key in archive.keys
        for start in (0, *(index + 1 for index, character in enumerate(key) if character == "/"))
        if key[start:] in wanted
    )
    most = max(votes.values(), default=0)
    return sorted(prefix for prefix, number in votes.items() if number == most)


def _find_prefix(archive: _Archive, wanted: dict[str, Any], params: set[str]) -> str:
    candidates = _prefixes(archive, wanted) or [""]
    if len(candidates) == 1:
        return candidates[0]
    fitting = [prefix for prefix in candidates if not _problems(archive, prefix, wanted, params)]
    if len(fitting) > 1:
        raise CommandError(
            f"the prefix is ambiguous: {archive.path} fits the model at {', '.join(p or '/' for p in fitting)}",
            f"choose one, as in --weights-prefix {fitting[0] or '/'}",
        )
    return (fitting or candidates)[0]


def _problems(archive: _Archive, prefix: str, wanted: dict[str, Any], params: set[str]) -> list[str]:
    problems = []
    spare = [key for key in archive.keys if key.removeprefix(prefix) not in wanted]
    for name, old in wanted.items():
        key = prefix + name
        if key not in archive.keys:
            problems.append(f"/{name} is missing (no {key} in the file){suggestion(key, spare)}")
        elif (new := archive.read(key)) is None:
            if old is not None or name in params:
                problems.append(f"/{name} was saved uninitialised, or as a pickle, which is never read")
        elif old is not None and new.shape != np.shape(old):
            problems.append(f"/{name} has shape {np.shape(old)} in the model, but {new.shape} in the file")
        elif isinstance(old, np.ndarray) and not np.can_cast(new.dtype, old.dtype, "same_kind"):
            problems.append(f"/{name} is {old.dtype} in the model, but {new.dtype} in the file")
    return problems


def _assign(old: Any, new: Any) -> Any:
    if old is None or new is None:
        return new
    if isinstance(old, np.ndarray):
        old[...] = new
        return old
    return type(old)(new)


@contextlib.contextmanager
def _open(path: str) -> Iterator[_Archive]:
    """Snapshots often have no file ending, so the first bytes tell the format."""
    with open(path, "rb") as file:
        magic = file.read(8)
    if not magic.startswith((b"PK", b"\x89HDF")):
        raise CommandError(f"{path} is neither an NPZ nor an HDF5 file", "save it with chainer.serializers.save_npz")
    with contextlib.ExitStack() as stack:
        with _readable(path):
            keys, read = (_open_npz if magic.startswith(b"PK") else _open_hdf5)(path, stack)

        def read_numbers(key: str) -> Any:
            with _readable(path):
                return read(key)

        yield _Archive(path, frozenset(keys), read_numbers)


@contextlib.contextmanager
def _readable(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise CommandError(f"{path} is truncated or damaged: {error}") from None


def _open_npz(path: str, stack: contextlib.ExitStack) -> tuple[list[str], Callable[[str], Any]]:
    file = stack.enter_context(zipfile.ZipFile(path))
    members = {name.removesuffix(".npy").lstrip("/"): name for name in file.namelist() if name.endswith(".npy")}

    def read(key: str) -> Any:
        with file.open(members[key]) as stream:
            try:
                array = np.lib.format.read_array(stream, allow_pickle=False)
            except ValueError as error:
                if "allow_pickle" in str(error):  # Chainer stores None in this way
                    return None
                raise
        return array if array.dtype.kind in "biuf" else None

    return list(members), read


def _open_hdf5(path: str, stack: contextlib.ExitStack) -> tuple[list[str], Callable[[str], Any]]:
    try:
        import h5py
    except ImportError:
        raise CommandError(f"{path} is an HDF5 file, and reading it needs h5py", "run `pip install h5py`") from None
    file = stack.enter_context(h5py.File(path, "r"))
    keys: list[str] = []
    file.visititems(lambda name, item: keys.append(name) if isinstance(item, h5py.Dataset) else None)

    def read(key: str) -> Any:
        data = file[key]
        if data.external or data.is_virtual:
            raise CommandError(f"{path} keeps {key} in another file, which is not followed")
        return np.asarray(data[()]) if data.shape is not None and data.dtype.kind in "biuf" else None

    return keys, read
