"""Compress chunks outside the formats' own libraries, which would use only one core.

Both formats store the codecs' usual frames. numcodecs has them, and lets other threads run meanwhile.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from clconv.files.tensor import Bytes

BLOSC_COMPRESSORS = ("blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd")  # by their numbers
SHIFTED = (2, 4)  # sizes of items that NumPy shuffles faster by shifts, which it vectorises


class Codec(Protocol):
    """As numcodecs has it. Both take and give anything that has a buffer."""

    def encode(self, data: Any, /) -> Any: ...

    def decode(self, data: Any, /) -> Any: ...


def shuffled(chunks: Bytes, item_bytes: int) -> Bytes:
    """In each row, the items' first bytes, then their second ones, and so on. numcodecs' holds the GIL."""
    if item_bytes not in SHIFTED:
        return np.ascontiguousarray(chunks.reshape(len(chunks), -1, item_bytes).mT).reshape(chunks.shape)
    words = chunks.view(f"<u{item_bytes}")
    planes = np.empty((len(chunks), item_bytes, words.shape[1]), np.uint8)
    for number in range(item_bytes):
        np.right_shift(words, 8 * number, out=planes[:, number], casting="unsafe")
    return planes.reshape(chunks.shape)


def unshuffle(chunks: Bytes, item_bytes: int, into: Bytes) -> None:
    planes = chunks.reshape(len(chunks), item_bytes, -1).swapaxes(0, 1)
    if item_bytes not in SHIFTED:
        np.stack([*planes], axis=2, out=into.reshape(len(into), -1, item_bytes))
        return
    words = into.view(f"<u{item_bytes}")
    for number, (higher, plane) in enumerate(pairwise(planes[::-1])):
        np.left_shift(words if number else higher, 8, out=words, dtype=words.dtype)
        words |= plane


def codec(name: str, **settings: Any) -> Codec:
    import numcodecs

    found: Codec = numcodecs.get_codec({"id": name, **settings})
    return found


def encoded(codecs: Sequence[Codec], data: Any) -> Bytes:
    for each in codecs:
        data = each.encode(data)
    return np.frombuffer(data, np.uint8)


def decoded(codecs: Sequence[Codec], data: Any) -> Any:
    for each in reversed(codecs):
        data = each.decode(data)
    return data
