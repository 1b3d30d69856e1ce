"""Unpack and pack a dataset's gzip chunks on all cores. HDF5 takes one at a time in the whole process."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from math import prod
from threading import Lock
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from clconv import boxes
from clconv.boxes import Box
from clconv.files.filters import GZIP, SHUFFLE, codes_of
from clconv.files.tensor import Bytes, Reader, Writer, flat_bytes

if TYPE_CHECKING:
    import h5py

LEAST_CHUNK = 2**15  # bytes; HDF5 is quicker with smaller ones
CHUNKS_PER_THREAD = 8  # of a box, so that the threads' own copies take a fraction of its memory


class Deflated:
    """`plainly` is HDF5's own way to read or write a box, which takes whatever is unusual."""

    def __init__(self, dataset: h5py.Dataset, plainly: Reader | Writer, cache_bytes: int) -> None:
        self.id, self.plainly, self.level = dataset.id, plainly, dataset.compression_opts
        self.shape, self.chunks, self.dtype = dataset.shape, dataset.chunks, dataset.dtype
        self.blank, self.chunk_bytes = dataset.fillvalue, prod(self.chunks) * self.dtype.itemsize
        # Shuffling puts the items' first bytes together, then their second ones, and so on.
        self.planes = self.dtype.itemsize if dataset.shuffle else 1
        self._cached: Callable[[Box], tuple[Lock, list[NDArray[Any] | None]]]
        self._cached = lru_cache(cache_bytes // self.chunk_bytes)(lambda _: (Lock(), []))

    @classmethod
    def of(cls, dataset: h5py.Dataset, plainly: Reader | Writer, cache_bytes: int = 0) -> Self | None:
        """For a dataset whose items are stored as NumPy's are."""
        is_gzip = codes_of(dataset) in ([GZIP], [SHUFFLE, GZIP])
        if is_gzip and prod(dataset.chunks) * dataset.dtype.itemsize >= LEAST_CHUNK:
            return cls(dataset, plainly, cache_bytes)
        return None

    def read(self, box: Box, data: Bytes) -> None:
        self._for_each_chunk(self._read_chunk, box, data)

    def write(self, box: Box, data: Bytes) -> None:
        self._for_each_chunk(self._write_chunk, box, data)

    def _for_each_chunk(self, move: Callable[[Box, Box, NDArray[Any]], None], box: Box, data: Bytes) -> None:
        array = data.view(self.dtype).reshape(boxes.shape_of(box))

        def move_part(chunk: Box) -> None:
            part = boxes.intersection(box, chunk)
            move(chunk, part, array[boxes.slices(boxes.within(box, part))])

        chunks = [*boxes.cut(self.shape, self.chunks, meeting=box)] if data.size else []
        with ThreadPoolExecutor(
            max(1, min(os.cpu_count() or 1, len(chunks) // CHUNKS_PER_THREAD))
        ) as threads:
            for _ in threads.map(move_part, chunks):
                pass

    def _read_chunk(self, chunk: Box, part: Box, into: NDArray[Any]) -> None:
        unpacking, found = self._cached(chunk)
        with unpacking:
            if not found:
                found.append(self._unpacked(chunk))
        if (whole := found[0]) is None:
            self.plainly(part, flat_bytes(values := np.empty(into.shape, self.dtype)))
        else:
            values = whole[boxes.slices(boxes.within(chunk, part))]
        into[...] = values

    def _unpacked(self, chunk: Box) -> NDArray[Any] | None:
        """None for a chunk that was never written, skipped a filter, or is damaged."""
        nbytes, unpacker = self.chunk_bytes, zlib.decompressobj()
        try:
            skipped, packed = self.id.read_direct_chunk([side.start for side in chunk])
            planes = np.frombuffer(unpacker.decompress(packed, nbytes + 1), np.uint8)
        except (OSError, RuntimeError, ValueError, zlib.error):
            return None
        if skipped or len(planes) != nbytes or not unpacker.eof:
            return None
        whole = np.empty(self.chunks, self.dtype)
        np.stack([*planes.reshape(self.planes, -1)], axis=1, out=flat_bytes(whole).reshape(-1, self.planes))
        return whole

    def _write_chunk(self, chunk: Box, part: Box, values: NDArray[Any]) -> None:
        if part != chunk:
            self.plainly(part, flat_bytes(values))
            return
        whole = np.full(self.chunks, self.blank, self.dtype)  # a chunk may reach past the dataset's end
        whole[tuple(map(slice, values.shape))] = values
        planes = np.ascontiguousarray(flat_bytes(whole).reshape(-1, self.planes).T)
        self.id.write_direct_chunk([side.start for side in chunk], zlib.compress(planes.data, self.level))
