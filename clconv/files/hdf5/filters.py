"""HDF5's filters, which compress chunks. hdf5plugin, which has most of them, is loaded only where needed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from clconv.files.codecs import BLOSC_COMPRESSORS, Codec, codec

if TYPE_CHECKING:
    import h5py

GZIP, SHUFFLE, CHECKSUM, SCALE_OFFSET = 1, 2, 3, 6
BLOSC, BITSHUFFLE, ZSTD = 32001, 32008, 32015
LOSSY = {SCALE_OFFSET: "scale-offset", 32013: "zfp", 32017: "SZ", 32024: "SZ3", 32028: "SPERR"}
NAMES = LOSSY | {
    GZIP: "gzip",
    4: "szip",
    307: "bzip2",
    32000: "lzf",
    BLOSC: "blosc",
    32004: "lz4",
    BITSHUFFLE: "bitshuffle",
    ZSTD: "zstd",
    32026: "blosc2",
}


def codes_of(dataset: h5py.Dataset) -> list[int]:
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(i)[0] for i in range(properties.get_nfilters())]


def compressors_of(dataset: h5py.Dataset) -> dict[int, str]:
    codes = (code for code in codes_of(dataset) if code not in (CHECKSUM, SHUFFLE))
    return {code: NAMES.get(code, f"filter {code}") for code in codes}


def lacking(dataset: h5py.Dataset) -> str | None:
    """The name of a filter that the dataset needs, and that is not to be had."""
    import h5py

    for code, name in compressors_of(dataset).items():
        if not h5py.h5z.filter_avail(code):
            import hdf5plugin  # noqa: F401  (importing it registers its filters)

            if not h5py.h5z.filter_avail(code):
                return name
    return None


def has_codecs(dataset: h5py.Dataset) -> bool:
    """Whether we can do its filters' work. Only a compressor would show that an edge chunk skipped them."""
    codes = codes_of(dataset)
    compressors = codes[codes[:1] == [SHUFFLE] : -1 if codes[-1:] == [CHECKSUM] else None]
    return not codes or compressors in ([GZIP], [ZSTD], [BLOSC])


def codecs_of(dataset: h5py.Dataset) -> list[Codec]:
    """Those of all its filters but the shuffle."""
    properties = dataset.id.get_create_plist()

    def codec_for(code: int, values: tuple[int, ...]) -> Codec:
        if code == GZIP:
            return codec("zlib", level=values[0])
        if code == ZSTD:
            return codec("zstd", level=np.uint32(values[0]).view(np.int32).item() if values else 3)
        if code == BLOSC:
            level, shuffle, compressor = values[4:7] + (5, 1, 0)[len(values[4:7]) :]  # the filter's defaults
            return codec(
                "blosc",
                cname=BLOSC_COMPRESSORS[compressor],
                clevel=level,
                shuffle=shuffle,
                typesize=values[2],
            )
        return codec("fletcher32")

    filters = map(properties.get_filter, range(properties.get_nfilters()))
    return [codec_for(code, values) for code, _, values, _ in filters if code != SHUFFLE]


def options_for(compression: str) -> dict[str, Any]:
    """Keywords for `create_dataset`."""
    if compression in ("gzip", "lzf"):
        return {"compression": compression, "shuffle": True}
    import hdf5plugin

    return {**hdf5plugin.Zstd(), "shuffle": True} if compression == "zstd" else {**hdf5plugin.Blosc()}
