"""Move an array's boxes. The library spends a millisecond on a chunk, so the usual ones go past it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, Self

import numpy as np

from clconv import boxes, system
from clconv.boxes import Box
from clconv.files import atomic
from clconv.files.chunks import Chunks, Numbers, Stretch, stretches
from clconv.files.codecs import Codec, codec, decoded, encoded
from clconv.files.tensor import Bytes, Reader, Tensor, Writer, flat_bytes
from clconv.files.zarr.store import folder_of, open_array

BLOSC_SHUFFLES = ("noshuffle", "shuffle", "bitshuffle")  # by their numbers
ABSENT = -1  # in a shard's index, which has two little-endian words for each chunk, and then a checksum
INDEX_CODECS = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]


@dataclass(frozen=True)
class Files:
    """An array's files. Each holds a chunk or, `per_shard`, so many along each axis and then an index."""

    folder: str
    key: str  # of a file, with a place for each of its numbers
    chunks: Chunks
    per_shard: tuple[int, ...] | None

    @classmethod
    def of(cls, array: Any, folder: Path) -> Self:
        if (codecs := codecs_of(array)) is None:
            raise ValueError("only the library knows how its chunks are stored")
        key = array.metadata.encode_chunk_key((0,) * array.ndim)
        blank = np.array(0 if array.fill_value is None else array.fill_value, array.dtype).tobytes()
        per_shard = array.shards and tuple(np.floor_divide(array.shards, array.chunks).tolist())
        return cls(
            str(folder),
            key.replace("0", "{}") if array.ndim else key,
            Chunks(array.shape, array.chunks, blank, codecs),
            per_shard,
        )

    def locate(self, cells: Box) -> Iterator[Stretch]:
        for path, places, slots in self._files(cells):
            with suppress(FileNotFoundError), system.opened(path) as descriptor:
                length = os.fstat(descriptor).st_size
                if slots is None:
                    yield Stretch(places, descriptor, 0, [length])
                    continue
                packed = np.empty(16 * prod(self.per_shard or ()) + 4, np.uint8)
                system.read_at(descriptor, packed.data, length - packed.size)
                index = np.frombuffer(decoded([codec("crc32c")], packed), "<i8").reshape(-1, 2)
                starts, sizes = index[slots].T
                there = sizes != ABSENT
                yield from stretches(descriptor, places[there], starts[there], sizes[there])

    def store(self, cells: Box, chunks: Sequence[Bytes] | Bytes) -> None:
        for path, places, slots in self._files(cells):
            if slots is None:
                self._put(path, [chunks[places]])
                continue
            parts, index = (
                [chunks[each] for each in places],
                np.full((prod(self.per_shard or ()), 2), ABSENT, "<i8"),
            )
            index[slots, 1] = sizes = [each.size for each in parts]
            index[slots, 0] = np.cumsum(sizes) - sizes
            self._put(path, [*parts, encoded([codec("crc32c")], index)])

    def _files(self, cells: Box) -> Iterator[tuple[str, Any, Numbers | None]]:
        """Each with the places of its chunks among these, and for a shard, their slots in its index."""
        if not self.per_shard:
            for place, cell in enumerate(product(*cells)):
                yield f"{self.folder}/{self.key.format(*cell)}", place, None
            return
        places = np.arange(prod(boxes.shape_of(cells))).reshape(boxes.shape_of(cells))
        slots = np.arange(prod(self.per_shard)).reshape(self.per_shard)
        for cell in product(*boxes.grid_cells(cells, self.per_shard)):
            shard = tuple(
                range(n * side, (n + 1) * side) for n, side in zip(cell, self.per_shard, strict=True)
            )
            part = boxes.intersection(shard, cells)
            here, there = (boxes.slices(boxes.within(each, part)) for each in (cells, shard))
            yield f"{self.folder}/{self.key.format(*cell)}", places[here].ravel(), slots[there].ravel()

    def _put(self, path: str, parts: Sequence[Bytes]) -> None:
        try:
            file = open(path, "wb")  # noqa: PTH123, SIM115
        except FileNotFoundError:
            # Only below the draft: once the client has given up, a worker must not bring that back.
            for folder in reversed(Path(path).relative_to(self.folder).parents[:-1]):
                Path(self.folder, folder).mkdir(exist_ok=True)
            file = open(path, "wb")  # noqa: PTH123, SIM115
        with file:
            file.writelines(each.data for each in parts)
            if file.tell() >= atomic.LONG_RUN:  # or the last sync would have to write them all
                file.flush()
                system.start_sync(file.fileno())

    @contextmanager
    def writing(self, given: np.dtype[Any], stored: np.dtype[Any]) -> Iterator[Writer]:
        """The types differ at most in their byte order, which format 3 does not take from an input."""

        def write(box: Box, data: Bytes) -> None:
            self.chunks.write(self.store, box, flat_bytes(data.view(given).astype(stored, copy=False)))

        yield write


def codecs_of(array: Any) -> list[Codec] | None:
    """None unless a chunk is its items in C order, as NumPy has them, passed through codecs that we know."""
    if array.filters or array.dtype.kind not in "biufc":
        return None
    if array.metadata.zarr_format == 2:
        return [*array.compressors] if array.order == "C" else None
    if array.shards:
        sharding = array.metadata.codecs[0].to_dict()["configuration"]
        is_usual = [*sharding["index_codecs"]] == INDEX_CODECS and sharding["index_location"] == "end"
        if len(array.metadata.codecs) > 1 or not is_usual:
            return None
    serializer, *compressors = (each.to_dict() for each in (array.serializer, *array.compressors))
    order = ">" if serializer.get("configuration", {}).get("endian") == "big" else "<"
    is_plain = serializer["name"] == "bytes" and array.dtype == array.dtype.newbyteorder(order)
    if not is_plain or any(each["name"] not in ("blosc", "crc32c", "gzip", "zstd") for each in compressors):
        return None
    return [codec_for(each["name"], **each.get("configuration", {})) for each in compressors]


def codec_for(name: str, **settings: Any) -> Codec:
    if name == "blosc":
        settings["shuffle"] = BLOSC_SHUFFLES.index(settings["shuffle"])
    return codec(name, **settings)


@contextmanager
def read_blocks(tensor: Tensor) -> Iterator[Reader]:
    array = open_array(folder := folder_of(tensor))

    def library(box: Box, data: Bytes) -> None:
        data.view(tensor.dtype).reshape(boxes.shape_of(box))[...] = array[boxes.slices(box)]

    if codecs_of(array) is None or not array.size:
        yield library
    else:
        files = Files.of(array, folder)
        yield files.chunks.reader(files.locate, library)
