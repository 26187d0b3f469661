"""Files of Chainer's `save_npz` and `save_hdf5`, opened so that nothing is unpickled and no other file is followed."""

from __future__ import annotations

import contextlib
import pickletools
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from chainer.serializers import HDF5Deserializer, NpzDeserializer

from py2onnx.frameworks.protocol import WeightsError

PICKLE = object()  # stands for an entry that only unpickling could read
_END_OF_A_PICKLED_NONE = ["EMPTY_LIST", "NONE", "APPEND", "TUPLE", "BUILD", "STOP"]  # `np.asarray(None)`


@dataclass(frozen=True)
class Snapshot:
    path: str
    keys: frozenset[str]
    read: Callable[[str], Any]  # an array, None or `PICKLE`
    load: Callable[[str, Any, Any], Any]  # of a key, what was read and the model's value: Chainer's own deserializer


@contextlib.contextmanager
def open_snapshot(path: str) -> Iterator[Snapshot]:
    """Snapshots often have no file ending, so the first bytes tell the format."""
    with open(path, "rb") as file:
        magic = file.read(8)
    if not magic.startswith((b"PK", b"\x89HDF")):
        raise WeightsError(f"{path} is neither an NPZ nor an HDF5 file", "save it with chainer.serializers.save_npz")
    with contextlib.ExitStack() as stack:
        with _readable(path):
            snapshot = (_open_npz if magic.startswith(b"PK") else _open_hdf5)(path, stack)
        yield snapshot


@contextlib.contextmanager
def _readable(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise WeightsError(f"{path} is truncated or damaged: {error}") from None


def _open_npz(path: str, stack: contextlib.ExitStack) -> Snapshot:
    file = stack.enter_context(zipfile.ZipFile(path))
    members = {name.removesuffix(".npy").lstrip("/"): name for name in file.namelist() if name.endswith(".npy")}

    def read(key: str) -> Any:
        with _readable(path), file.open(members[key]) as stream:
            try:
                return np.lib.format.read_array(stream, allow_pickle=False)
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                return None if _is_pickled_none(stream) else PICKLE

    def load(key: str, saved: Any, value: Any) -> Any:
        return NpzDeserializer({key: np.asarray(saved)})(key, value)

    return Snapshot(path, frozenset(members), read, load)


def _is_pickled_none(stream: IO[bytes]) -> bool:
    """Chainer saves None as a pickle. Listing its instructions runs none of them."""
    names = [code.name for code, _, _ in pickletools.genops(stream.read())]
    names = [name for name in names if name != "MEMOIZE" and not name.endswith("PUT")]
    return names[-len(_END_OF_A_PICKLED_NONE) :] == _END_OF_A_PICKLED_NONE


def _open_hdf5(path: str, stack: contextlib.ExitStack) -> Snapshot:
    try:
        import h5py
    except ImportError:
        raise WeightsError(f"{path} is an HDF5 file, and reading it needs h5py", "run `pip install h5py`") from None
    file = stack.enter_context(h5py.File(path, "r"))
    keys: list[str] = []
    file.visititems(lambda name, item: keys.append(name) if isinstance(item, h5py.Dataset) else None)

    def read(key: str) -> Any:
        with _readable(path):
            data = file[key]
            if data.external or data.is_virtual:
                raise WeightsError(f"{path} keeps {key} in another file, which is not followed")
            return None if data.shape is None else np.asarray(data[()])

    return Snapshot(path, frozenset(keys), read, lambda key, saved, value: HDF5Deserializer(file)(key, value))
