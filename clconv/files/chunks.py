"""Move a box a chunk at a time, on all cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from math import prod
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv import boxes
from clconv.boxes import Box
from clconv.files.tensor import Bytes

CHUNKS_PER_THREAD = 8  # of a box, so that the threads' own copies take a fraction of its memory


class Chunks(NamedTuple):
    """How a tensor is cut."""

    shape: tuple[int, ...]
    sides: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return prod(self.sides) * self.dtype.itemsize

    def for_each(self, move: Callable[[Box, Box, NDArray[Any]], None], box: Box, data: Bytes) -> None:
        """`move` gets a chunk, the part of it that is in the box, and that part of the data."""
        array = data.view(self.dtype).reshape(boxes.shape_of(box))

        def move_part(chunk: Box) -> None:
            part = boxes.intersection(box, chunk)
            move(chunk, part, array[boxes.slices(boxes.within(box, part))])

        chunks = [*boxes.cut(self.shape, self.sides, meeting=box)] if data.size else []
        count = max(1, min(os.cpu_count() or 1, len(chunks) // CHUNKS_PER_THREAD))
        with ThreadPoolExecutor(count) as threads:
            for _ in threads.map(move_part, chunks):
                pass


class ChunkReader:
    """It keeps the chunks that it has unpacked last, which neighbouring blocks need for their halos."""

    def __init__(self, chunks: Chunks, unpack: Callable[[Box], NDArray[Any]], cache_bytes: int) -> None:
        self.chunks, self.unpack = chunks, unpack
        self._cached: Callable[[Box], tuple[Lock, list[NDArray[Any]]]]
        self._cached = lru_cache(cache_bytes // chunks.nbytes)(lambda _: (Lock(), []))

    def read(self, box: Box, data: Bytes) -> None:
        self.chunks.for_each(self._read_chunk, box, data)

    def _read_chunk(self, chunk: Box, part: Box, into: NDArray[Any]) -> None:
        unpacking, found = self._cached(chunk)
        with unpacking:
            if not found:
                found.append(self.unpack(chunk))
        into[...] = found[0][boxes.slices(boxes.within(chunk, part))]
