"""NumPy's .npy files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from clconv.errors import InputError
from clconv.files.tensor import Tensor, require_length

TITLE = "npy"
SUFFIXES: tuple[str, ...] = (".npy",)


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(b"\x93NUMPY")


def tensors(path: Path) -> list[Tensor]:
    with path.open("rb") as file:
        return [read_header(file, path.stat().st_size, Tensor(path, None))]


def find(path: Path, name: str) -> Tensor | None:
    raise InputError(f"{path} is an npy file, whose one tensor has no name. Leave out ::{name}.")


def read(tensor: Tensor) -> NDArray[Any]:
    with tensor.path.open("rb") as file:
        return read_array(file)


def write(path: Path, array: NDArray[Any]) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        # Unlike NumPy's own writer, this reports why a write failed.
        file.write(array.reshape(-1).view(np.uint8).data)


def read_header(file: IO[bytes], length: int, place: Tensor) -> Tensor:
    """Complete `place` from the header of an npy stream that is `length` bytes long."""
    with old_headers_allowed():
        # Version 3 differs from 2 only in how the field names of a structured type are encoded.
        is_first = np.lib.format.read_magic(file) == (1, 0)
        parse = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        shape, _, dtype = parse(file)
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape is {shape}")
    tensor = replace(place, shape=shape, dtype=dtype)
    if dtype.hasobject:
        fault = "holds pickled Python objects, which could run code when loaded. Save it as a numeric array."
        return replace(tensor, fault=fault)
    require_length(tensor.label, tensor.nbytes, length - file.tell())
    return tensor


def read_array(file: IO[bytes]) -> NDArray[Any]:
    with old_headers_allowed():
        return np.lib.format.read_array(file, allow_pickle=False)


@contextmanager
def old_headers_allowed() -> Iterator[None]:
    """NumPy reads Python 2's headers well, but warns."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield
