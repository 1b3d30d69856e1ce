"""Read HDF5 files. h5py is imported on first use, so that other formats do not wait for it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clconv import boxes
from clconv.boxes import Box
from clconv.files.tensor import Bytes, Reader, Tensor

if TYPE_CHECKING:
    import h5py

TITLE = "HDF5"
SUFFIXES: tuple[str, ...] = (".h5", ".hdf5", ".hdf", ".he5", ".nxs")
CHECKSUM, SHUFFLE = 3, 2  # filters that do not compress
FILTER_NAMES = {
    1: "gzip",
    4: "szip",
    32000: "lzf",
    32001: "blosc",
    32004: "lz4",
    32008: "bitshuffle",
    32015: "zstd",
}


def recognises(path: Path, head: bytes) -> bool:
    import h5py

    # The signature may come after a user block, as in MATLAB's files.
    return head.startswith(b"\x89HDF\r\n\x1a\n") or bool(h5py.is_hdf5(path))


def open_file(path: Path) -> h5py.File:
    import h5py

    return h5py.File(path, "r")


def tensors(path: Path) -> list[Tensor]:
    names: list[str | bytes] = []  # bytes where a name is not UTF-8
    found, seen = [], set()
    with open_file(path) as file:
        file.visit_links(names.append)
        for name in map(os.fsdecode, names):
            if tensor := describe(file, path, name):
                identity = name if tensor.fault else follow(file, name).id
                found.append(replace(tensor, is_alias=identity in seen))
                seen.add(identity)
    return found


def find(path: Path, name: str) -> Tensor | None:
    with open_file(path) as file:
        return describe(file, path, name)


def describe(file: h5py.File, path: Path, name: str) -> Tensor | None:
    import h5py

    dataset = follow(file, name)
    if dataset is None and (target := broken_link(file, name)):
        return Tensor(
            path,
            name,
            stored_as="link",
            fault=f"links to {target}, which is missing. Put that back in place.",
        )
    if not isinstance(dataset, h5py.Dataset):
        return None
    properties = dataset.id.get_create_plist()
    codes = [properties.get_filter(i)[0] for i in range(properties.get_nfilters())]
    filters = {
        code: FILTER_NAMES.get(code, f"filter {code}") for code in codes if code not in (CHECKSUM, SHUFFLE)
    }
    fault = None
    if dataset.shape is None:
        fault = "holds no data. Name another dataset."
    elif lacking := [title for code, title in filters.items() if not h5py.h5z.filter_avail(code)]:
        fault = (
            f"is compressed with {lacking[0]}, for which HDF5 has no plugin here. "
            "Point HDF5_PLUGIN_PATH at one, or save the data with gzip."
        )
    elif source := missing_source(dataset):
        fault = f"is a virtual dataset whose source {source} is missing. Put that back in place."
    compression = "+".join(filters.values()) or None
    return Tensor(
        path, name, dataset.shape or (), dataset.dtype, None, dataset.chunks, compression, fault=fault
    )


def follow(file: h5py.File, name: str) -> Any:
    """The object of this name, or None: also where links run in a circle."""
    try:
        return file[os.fsencode(name)]
    except (KeyError, RuntimeError, UnicodeDecodeError):  # the last where h5py quotes such a name
        return None


def broken_link(file: h5py.File, name: str) -> str | None:
    """Where the first link on the way to `name` that leads nowhere points."""
    import h5py

    parts = name.split("/")
    for depth in range(1, len(parts) + 1):
        prefix = "/".join(parts[:depth]) or "/"
        if follow(file, prefix) is None:
            link = file.get(os.fsencode(prefix), getlink=True)
            if isinstance(link, h5py.ExternalLink):
                return f"{link.filename}::{link.path}"
            return str(link.path) if isinstance(link, h5py.SoftLink) else None
    return None


def missing_source(dataset: h5py.Dataset, depth: int = 0) -> str | None:
    """A source of a virtual dataset that is not there. HDF5 would silently read fill values for it."""
    import h5py

    if not dataset.is_virtual:
        return None
    home = Path(dataset.file.filename)
    for file_name, name in {(each.file_name, each.dset_name) for each in dataset.virtual_sources()}:
        # A numbered series of sources must at least have its first.
        file_name, name = (text.replace("%b", "0").replace("%%", "%") for text in (file_name, name))
        # These are the places where HDF5 looks, in its order.
        given = Path(file_name)
        relative = Path(given.name) if given.is_absolute() else given
        places = [home] if file_name == "." else [home.parent / given, home.parent / relative, relative]
        place = next((place for place in places if place.is_file()), None)
        if place is None or depth > 16:
            return f"{file_name}::{name}"
        with open_file(place) as file:
            source = follow(file, name)
            if not isinstance(source, h5py.Dataset):
                return f"{file_name}::{name}"
            if deeper := missing_source(source, depth + 1):
                return deeper
    return None


def read(tensor: Tensor) -> NDArray[Any]:
    with open_file(tensor.path) as file:
        dataset = follow(file, str(tensor.name))
        return unpack(np.asarray(dataset[()]), dataset.attrs)


@contextmanager
def read_blocks(tensor: Tensor, spill: Path | None) -> Iterator[Reader]:
    with open_file(tensor.path) as file:
        dataset = follow(file, str(tensor.name))

        def read_box(box: Box) -> Bytes:
            data = np.zeros(prod(boxes.shape_of(box)) * dataset.dtype.itemsize, np.uint8)
            transfer(dataset.id.read, dataset, box, data)
            return data

        yield read_box


def transfer(read_or_write: Callable[..., None], dataset: h5py.Dataset, box: Box, data: Bytes) -> None:
    """Move a box between a dataset and flat bytes."""
    import h5py

    if not data.size:
        return
    shape, in_file = boxes.shape_of(box), dataset.id.get_space()
    if box:
        in_file.select_hyperslab(tuple(side.start for side in box), shape)
    # Text and records go as they are stored, since a conversion would redo their padding.
    stored = dataset.id.get_type()
    as_stored = dataset.dtype.kind in "SV" and stored.get_size() == dataset.dtype.itemsize
    read_or_write(
        h5py.h5s.create_simple(shape),
        in_file,
        data,
        stored if as_stored else h5py.h5t.py_create(dataset.dtype),
    )


def unpack(stored: NDArray[Any], attributes: h5py.AttributeManager) -> NDArray[Any]:
    """Apply netCDF's conventions for packed and missing values, where the dataset follows them."""
    scale, offset, fill = (attributes.get(name) for name in ("scale_factor", "add_offset", "_FillValue"))
    values = stored
    if stored.dtype.kind == "i" and attributes.get("_Unsigned") in ("true", b"true"):
        values = stored.view(stored.dtype.str.replace("i", "u"))
    if scale is not None:
        values = values * np.asarray(scale, float).item()
    if offset is not None:
        values = values + np.asarray(offset, float).item()
    return values if fill is None else np.where(stored == np.asarray(fill).item(), np.nan, values)
