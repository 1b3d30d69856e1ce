"""Move the boxes of a chunked array past its library, on as many threads as there are boxes.

Python's time for each chunk would be more than a small chunk's own. So neighbours in a file are read in one
call, into a stack with a row for each chunk, and the whole stack is rearranged in a few copies.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv import boxes, system
from clconv.boxes import Box
from clconv.files.codecs import Codec, decoded, encoded, shuffled, unshuffle
from clconv.files.grid import Grid
from clconv.files.raw import run_offsets
from clconv.files.tensor import Bytes, Reader

Numbers = NDArray[np.int64]

# Each long call hands the GIL to another thread, which takes about as long as unpacking 100 kB. So the work
# around a codec is done for this much at a time.
BATCH_BYTES = 2**22


class Stretch(NamedTuple):
    """Chunks that follow one another in an open file. `first` counts among those that were asked for."""

    first: int
    descriptor: int
    start: int
    sizes: list[int]


# Both are given a box of chunk numbers, and count those chunks in C order.
Locate = Callable[[Box], Iterator[Stretch]]  # leaves out those that were never written
Store = Callable[[Box, Sequence[Bytes] | Bytes], None]


def stretches(descriptor: int, places: Numbers, starts: Numbers, sizes: Numbers) -> Iterator[Stretch]:
    """Join neighbours. `places` are the chunks' among those that were asked for."""
    breaks = (np.diff(places) != 1) | (np.diff(starts) != sizes[:-1])
    for first, end in pairwise(
        [0, *(np.flatnonzero(breaks) + 1).tolist(), len(places)] if len(places) else []
    ):
        yield Stretch(int(places[first]), descriptor, int(starts[first]), sizes[first:end].tolist())


@dataclass(frozen=True)
class Chunks:
    """`blank` is the item that stands in absent chunks, and in a chunk's cells past the array's end."""

    shape: tuple[int, ...]
    sides: tuple[int, ...]
    blank: bytes
    codecs: Sequence[Codec] = ()
    shuffles: bool = False  # before the codecs

    @property
    def nbytes(self) -> int:
        return prod(self.sides) * len(self.blank)

    def reader(self, locate: Locate, library: Reader) -> Reader:
        grain = Grid(self.shape, len(self.blank), self.sides, whole_chunks=bool(self.codecs)).grain

        def read(box: Box, data: Bytes) -> None:
            if not data.size:
                return
            wide = boxes.rounded_out(box, grain, self.shape)
            try:
                if wide == boxes.rounded_out(box, self.sides, self.shape):
                    self._read_whole(locate, box, data)
                else:
                    self._read_parts(locate, box, grain, data)
            except (OSError, RuntimeError, ValueError, EOFError, zlib.error):
                library(box, data)  # which knows the rarer ways of storing a chunk, and the words for damage

        return read

    def write(self, store: Store, box: Box, data: Bytes) -> None:
        """The box is whole chunks."""
        if not data.size:
            return
        if box != boxes.rounded_out(box, self.sides, self.shape):
            raise ValueError(f"{box} cuts through chunks of {self.sides}")
        cells, stack = self._stack_for(box, data)
        if stack.size > data.size:
            self._erase(stack)
        for in_stack, in_box in self._pairs(stack, box, data):
            in_stack[...] = in_box
        store(cells, [*self._packed(stack)] if self.codecs else stack)

    def _batches(self, count: int) -> Iterator[slice]:
        size = max(1, BATCH_BYTES // self.nbytes)
        return (slice(first, first + size) for first in range(0, count, size))

    def _packed(self, stack: Bytes) -> Iterator[Bytes]:
        for batch in self._batches(len(stack)):
            rows = shuffled(stack[batch], len(self.blank)) if self.shuffles else stack[batch]
            yield from (encoded(self.codecs, each) for each in rows)

    def _unpack(self, packed: Sequence[Bytes], stack: Bytes) -> None:
        for batch in self._batches(len(packed)):
            plain = [decoded(self.codecs, each) for each in packed[batch]]
            self._require_plain([memoryview(each).nbytes for each in plain])
            rows = np.frombuffer(b"".join(plain), np.uint8).reshape(len(plain), -1)
            if self.shuffles:
                unshuffle(rows, len(self.blank), stack[batch])
            else:
                stack[batch] = rows

    def _read_whole(self, locate: Locate, box: Box, data: Bytes) -> None:
        cells, stack = self._stack_for(box, data)
        is_absent = np.ones(len(stack), bool)
        for first, descriptor, start, sizes in locate(cells):
            rows = stack[first : first + len(sizes)]
            is_absent[first : first + len(sizes)] = False
            if self.codecs:
                system.read_at(descriptor, (packed := np.empty(sum(sizes), np.uint8)).data, start)
                self._unpack(np.split(packed, np.cumsum(sizes[:-1], dtype=int)), rows)
            else:
                self._require_plain(sizes)
                system.read_at(descriptor, rows.reshape(-1).data, start)
        for number in np.flatnonzero(is_absent):
            self._erase(stack[number])
        for in_stack, in_box in self._pairs(stack, box, data):
            in_box[...] = in_stack

    def _read_parts(self, locate: Locate, box: Box, grain: tuple[int, ...], data: Bytes) -> None:
        """Of chunks that are not compressed. A halo then costs only its own bytes."""
        into = data.reshape(*boxes.shape_of(box), len(self.blank))
        for segments in product(*map(segments_of, box, self.sides)):
            # These chunks all give the same part, so they are read as if they had only that.
            wanted = tuple(range(each.start, each.start + each.length) for each in segments)
            wide = boxes.rounded_out(wanted, grain, self.sides)
            cells = tuple(map(Segment.cells, segments, boxes.grid_cells(box, self.sides)))
            place = into[tuple(each.place for each in segments)]
            is_stack = wide == wanted and place.flags.c_contiguous
            is_stack &= boxes.runs(boxes.shape_of(wanted), place.shape[:-1]) == 1
            shape = (*boxes.shape_of(cells), *boxes.shape_of(wide), len(self.blank))
            stack = place.reshape(shape) if is_stack else np.empty(shape, np.uint8)
            self._read_alike(locate, cells, wide, stack.reshape(prod(boxes.shape_of(cells)), -1))
            if not is_stack:
                where: Any = (..., *boxes.slices(boxes.within(wide, wanted)), slice(None))
                parts = stack[where].transpose(*np.arange(2 * len(box)).reshape(2, -1).T.flat, -1)
                place.reshape(parts.shape)[...] = parts

    def _read_alike(self, locate: Locate, cells: Box, part: Box, stack: Bytes) -> None:
        offsets, is_absent = [*run_offsets(part, self.sides, len(self.blank))], np.ones(len(stack), bool)
        runs = stack.reshape(len(stack), len(offsets), -1)
        for first, descriptor, start, sizes in locate(cells):
            self._require_plain(sizes)
            is_absent[first : first + len(sizes)] = False
            for number in range(len(sizes)):
                for run, offset in zip(runs[first + number], offsets, strict=True):
                    system.read_at(descriptor, run.data, start + number * self.nbytes + offset)
        for absent in np.flatnonzero(is_absent):
            self._erase(stack[absent])

    def _require_plain(self, sizes: list[int]) -> None:
        if sizes.count(self.nbytes) != len(sizes):
            raise ValueError("a chunk has the wrong size")

    def _erase(self, chunks: Bytes) -> None:
        if any(self.blank):
            chunks.view((np.void, len(self.blank)))[...] = np.void(self.blank)
        else:
            chunks.fill(0)  # many times as fast

    def _stack_for(self, box: Box, data: Bytes) -> tuple[Box, Bytes]:
        """The numbers of the box's chunks, and a row for each: the data itself, if that has their order."""
        cells = boxes.grid_cells(box, self.sides)
        count = prod(boxes.shape_of(cells))
        is_stack = count * self.nbytes == data.size and boxes.runs(self.sides, boxes.shape_of(box)) == 1
        return cells, (data if is_stack else np.empty(count * self.nbytes, np.uint8)).reshape(count, -1)

    def _pairs(self, stack: Bytes, box: Box, data: Bytes) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        """Like views of a stack and of a box's data, which between them show all of the box."""
        if np.may_share_memory(stack, data):
            return
        item_bytes, counts = len(self.blank), boxes.shape_of(boxes.grid_cells(box, self.sides))
        pitches = boxes.pitches(counts), boxes.pitches(self.sides), boxes.pitches(boxes.shape_of(box))
        for segments in product(*map(segments_of, box, self.sides)):
            in_stack = in_box = 0
            axes = []  # each with its extent, and its strides in the stack and in the box
            for (chunk, start, count, length, offset), side, chunk_pitch, pitch, box_pitch in zip(
                segments, self.sides, *pitches, strict=True
            ):
                chunk_stride, stride, box_stride = (
                    chunk_pitch * self.nbytes,
                    pitch * item_bytes,
                    box_pitch * item_bytes,
                )
                in_stack, in_box = (
                    in_stack + chunk * chunk_stride + start * stride,
                    in_box + offset * box_stride,
                )
                axes += [(count, chunk_stride, side * box_stride), (length, stride, box_stride)]
            # With a row as one item, NumPy's inner loop is long however short the rows are.
            row = np.dtype((np.void, item_bytes * (axes.pop()[0] if axes else 1)))
            shape, strides, box_strides = zip(*(each for each in axes if each[0] > 1), (1, 0, 0), strict=True)
            yield (
                np.ndarray(shape, row, stack, in_stack, strides),
                np.ndarray(shape, row, data, in_box, box_strides),
            )


class Segment(NamedTuple):
    """Along one axis of a box, from `offset` on: `length` items from `start` on, in each of some chunks."""

    first_chunk: int
    start: int
    count_of_chunks: int
    length: int
    offset: int

    @property
    def place(self) -> slice:
        return slice(self.offset, self.offset + self.count_of_chunks * self.length)

    def cells(self, of_box: range) -> range:
        return of_box[self.first_chunk : self.first_chunk + self.count_of_chunks]


def segments_of(span: range, side: int) -> list[Segment]:
    """The part of a chunk at the beginning, the whole chunks, and the part at the end."""
    head = min(len(span), -span.start % side)
    whole, tail = divmod(len(span) - head, side)
    first = int(head > 0)
    segments = (
        Segment(0, span.start % side, 1, head, 0),
        Segment(first, 0, whole, side, head),
        Segment(first + whole, 0, 1, tail, head + whole * side),
    )
    return [each for each in segments if each.count_of_chunks and each.length]
