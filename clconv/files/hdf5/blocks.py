"""Move a dataset's boxes.

h5py serves one thread at a time in the whole process. So wherever the filters allow, it only says where the
bytes are, and they are moved and unpacked outside it.
"""

from __future__ import annotations

import os
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import product
from operator import mul
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clconv import boxes, system
from clconv.boxes import Box
from clconv.files.chunks import Chunks, Locate, Numbers, Stretch, stretches
from clconv.files.format import version_of
from clconv.files.hdf5 import filters
from clconv.files.hdf5.objects import follow, open_file
from clconv.files.raw import RawArray
from clconv.files.tensor import Bytes, Reader, Tensor, Writer
from clconv.integers import ceil_div

if TYPE_CHECKING:
    import h5py

TRUE_ADDRESSES = (1, 14, 4)  # older versions of HDF5 leave the user block out of a chunk's address


class ChunkIndex(NamedTuple):
    """The chunks that are stored, by their numbers in C order. The size of one that skipped a filter is 0."""

    counts: tuple[int, ...]
    numbers: Numbers
    starts: Numbers
    sizes: Numbers

    def locate(self, descriptor: int, cells: Box) -> Iterator[Stretch]:
        wanted = np.zeros(1, np.int64)
        for span, count in zip(cells, self.counts, strict=True):
            wanted = np.add.outer(wanted * count, span).ravel()
        if not self.numbers.size:
            return iter(())
        found = np.searchsorted(self.numbers, wanted).clip(max=self.numbers.size - 1)
        places = np.flatnonzero(self.numbers[found] == wanted)
        return stretches(descriptor, places, self.starts[found[places]], self.sizes[found[places]])


def index_of(dataset: h5py.Dataset) -> ChunkIndex:
    listed = array("q")

    def note(chunk: Any) -> None:
        listed.extend((chunk.byte_offset, 0 if chunk.filter_mask else chunk.size, *chunk.chunk_offset))

    dataset.id.chunk_iter(note)
    table = np.array(listed, np.int64).reshape(-1, 2 + dataset.ndim)
    table = table[(table[:, 2:] < dataset.shape).all(axis=1)]
    counts = tuple(map(ceil_div, dataset.shape, dataset.chunks))
    numbers = table[:, 2:] // dataset.chunks @ boxes.pitches(counts)
    order = np.argsort(numbers)
    return ChunkIndex(counts, numbers[order], table[order, 0], table[order, 1])


@lru_cache(maxsize=1)
def index_in(path: Path, name: str, version: tuple[int, ...]) -> ChunkIndex:
    """Kept, since a worker opens the input anew for each piece."""
    with open_file(path) as file:
        return index_of(follow(file, name))


def is_addressable(dataset: h5py.Dataset) -> bool:
    """Whether its chunks can be found and unpacked without HDF5."""
    import h5py

    # For a dataset that grows along a later axis, HDF5 has reported chunks at the wrong places.
    return bool(
        dataset.chunks
        and h5py.version.hdf5_version_tuple >= TRUE_ADDRESSES
        and None not in dataset.maxshape[1:]
        and is_as_in_numpy(dataset)
        and filters.has_codecs(dataset)
    )


def is_plain(dataset: h5py.Dataset) -> bool:
    """Whether a part of a chunk can be read alone."""
    return not filters.codes_of(dataset) and is_addressable(dataset)


def chunks_of(dataset: h5py.Dataset) -> Chunks:
    blank = np.array(dataset.fillvalue, dataset.dtype).tobytes()
    shuffles = filters.SHUFFLE in filters.codes_of(dataset)
    return Chunks(dataset.shape, dataset.chunks, blank, filters.codecs_of(dataset), shuffles)


@contextmanager
def read_blocks(tensor: Tensor) -> Iterator[Reader]:
    with open_file(tensor.path, tensor.is_live) as file:
        dataset = follow(file, str(tensor.name))
        library = partial(transfer, dataset.id.read, dataset)
        with system.opened(Path(dataset.file.filename)) as descriptor:  # a link may lead to another file
            if (start := plain_start(dataset)) is not None:
                yield RawArray(descriptor, start, dataset.shape, dataset.dtype.itemsize).read
            elif is_addressable(dataset) and not tensor.is_live:
                index = index_in(tensor.path, str(tensor.name), version_of(os.fstat(descriptor)))
                yield chunks_of(dataset).reader(partial(index.locate, descriptor), library)
            else:
                yield library


def allocating_at_once(options: dict[str, Any]) -> dict[str, Any]:
    """Further keywords for `create_dataset`, which give plain data its addresses before it is written."""
    import h5py

    properties = options.get("dcpl") or h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    # A dataset that may grow has to be filled as it does.
    if (
        properties.get_nfilters()
        or "compression" in options
        or options.get("maxshape", options["shape"]) != options["shape"]
    ):
        return {}
    if np.dtype(getattr(options["dtype"], "dtype", options["dtype"])).hasobject:
        return {}
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return {"dcpl": properties, "fill_time": "never"}


@contextmanager
def write_blocks(dataset: h5py.Dataset) -> Iterator[Writer]:
    with Path(dataset.file.filename).open("r+b", buffering=0) as file:
        if (start := plain_start(dataset)) is not None:
            yield RawArray(file.fileno(), start, dataset.shape, dataset.dtype.itemsize).write
        elif not is_addressable(dataset):
            yield partial(transfer, dataset.id.write, dataset)
        elif (index := index_of(dataset)).numbers.size:
            yield partial(chunks_of(dataset).write, partial(overwrite, partial(index.locate, file.fileno())))
        else:
            yield partial(chunks_of(dataset).write, partial(append, dataset.id, dataset.chunks))


def overwrite(locate: Locate, cells: Box, stack: Any) -> None:
    for first, descriptor, start, sizes in locate(cells):
        system.write_at(descriptor, stack[first : first + len(sizes)].reshape(-1).data, start)


def append(
    dataset: h5py.h5d.DatasetID, sides: Sequence[int], cells: Box, chunks: Sequence[Bytes] | Bytes
) -> None:
    for cell, chunk in zip(product(*cells), chunks, strict=True):
        dataset.write_direct_chunk([*map(mul, cell, sides)], chunk)


def is_as_in_numpy(dataset: h5py.Dataset) -> bool:
    """Whether the items are numbers or bare bytes, which need no conversion."""
    import h5py

    dtype = dataset.dtype
    is_simple = dtype.kind in "biufc" or (dtype.kind == "V" and not (dtype.names or dtype.shape))
    return is_simple and bool(dataset.id.get_type() == h5py.h5t.py_create(dtype, logical=True))


def plain_start(dataset: h5py.Dataset) -> int | None:
    """Where the data starts in its file, if it lies there in one piece."""
    is_whole = (
        not dataset.chunks and dataset.id.get_storage_size() == dataset.nbytes > 0 and not dataset.external
    )
    return dataset.id.get_offset() if is_whole and is_as_in_numpy(dataset) else None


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
