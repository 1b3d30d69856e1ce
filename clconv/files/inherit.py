"""What an HDF5 dataset hands on to its transpose: its type, chunks, filters, attributes and labels."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from clconv.problem.transpose import permuted

if TYPE_CHECKING:
    import h5py

PER_AXIS = ("DIMENSION_LABELS", "_ARRAY_DIMENSIONS", "_ChunkSizes", "_Netcdf4Coordinates")
SCALE_LINKS = ("DIMENSION_LIST", "REFERENCE_LIST")
SCALE_OFFSET, BITSHUFFLE = 6, 32008
LOSSY = {32013: "zfp", 32017: "SZ", 32024: "SZ3", 32028: "SPERR", SCALE_OFFSET: "scale-offset"}


@dataclass(frozen=True)
class Heritage:
    """An open dataset, and the order of its axes in the new one."""

    source: h5py.Dataset
    axes: Sequence[int]

    def creation_options(self, keep_filters: bool) -> dict[str, Any]:
        """Keywords for `create_dataset`."""
        import h5py

        source, properties = self.source, self.source.id.get_create_plist()
        options = {"dtype": h5py.Datatype(source.id.get_type().copy()), "track_order": True}
        if properties.fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED:
            options["fillvalue"] = source.fillvalue
        if source.chunks:
            options["chunks"] = permuted(source.chunks, self.axes)
            options["maxshape"] = permuted(source.maxshape, self.axes)
            if keep_filters:
                options["dcpl"] = self._filters(properties)
        return options

    def _filters(self, properties: h5py.h5p.PropDCID) -> h5py.h5p.PropDCID:
        import h5py

        filters = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        for code, flags, values, _ in map(properties.get_filter, range(properties.get_nfilters())):
            if code in LOSSY and (code != SCALE_OFFSET or self.source.dtype.kind == "f"):
                warnings.warn(
                    f"The output is written without {LOSSY[code]}, which would round the values again.",
                    stacklevel=1,
                )
            else:
                # Bitshuffle puts three values of its own in front of those that it is given.
                filters.set_filter(code, flags, values[3:] if code == BITSHUFFLE else values)
        return filters

    def scale_names(self) -> list[list[str]]:
        """The paths of the dimension scales of each of the new dataset's axes."""
        if "DIMENSION_LIST" not in self.source.attrs:
            return [[] for _ in self.axes]
        return [[scale.name for scale in self.source.dims[axis].values()] for axis in self.axes]

    def annotate(self, target: h5py.Dataset, same_file: bool) -> None:
        """References lead into their own file, so only a dataset in (a copy of) that file can keep them."""
        import h5py

        attributes = self.source.attrs
        for name in attributes:
            stored = attributes.get_id(name)
            if name in SCALE_LINKS:
                continue
            if stored.get_type().detect_class(h5py.h5t.REFERENCE) and not same_file:
                warnings.warn(
                    f"The attribute {name} refers to other objects in its file, so it is left out.",
                    stacklevel=1,
                )
                continue
            value = attributes[name]
            if name in PER_AXIS and stored.shape == (len(self.axes),):
                value = value[list(self.axes)]
            target.attrs.create(name, value, dtype=stored.dtype)
        for dimension, paths in zip(target.dims, self.scale_names(), strict=True):
            for path in paths:
                if same_file:
                    dimension.attach_scale(target.file[path])
                elif not dimension.label:
                    dimension.label = path.rpartition("/")[2]
