"""What a tensor hands on: attributes and labels that still hold, and from HDF5 to HDF5 also its storage."""

from __future__ import annotations

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clconv import files
from clconv.files import hdf5, packing, zarr
from clconv.files.filters import BITSHUFFLE, LOSSY, SCALE_OFFSET
from clconv.files.tensor import Notes, Tensor

if TYPE_CHECKING:
    import h5py

PER_AXIS = ("DIMENSION_LABELS", "_ARRAY_DIMENSIONS", "_ChunkSizes", "_Netcdf4Coordinates")
SCALE_LINKS = ("DIMENSION_LIST", "REFERENCE_LIST")
# A computed output has other values, and is another object, than these describe.
OF_VALUES = (
    *packing.ATTRIBUTES,
    *("valid_range", "valid_min", "valid_max", "actual_range", "IMAGE_MINMAXRANGE", "checksum"),
    *("MATLAB_class", "MATLAB_int_decode", "_ChunkSizes", "target", "CLASS", "NAME", "_Netcdf4Dimid"),
)
# These hold while every axis keeps its positions.
OF_POSITIONS = (*PER_AXIS, "axes", "coordinates", "grid_mapping", "element_size_um")
MATLAB_CLASSES = {"float32": "single", "float64": "double"}


class Origin(NamedTuple):
    """The tensor that an output comes from, and which of its axes each of the output's still is."""

    tensor: Tensor
    axes: Sequence[int | None]
    computed: bool = False  # rather than transposed

    def still_holds(self, name: str) -> bool:
        if self.computed and name in OF_VALUES:
            return False
        return name not in SCALE_LINKS and not (None in self.axes and name in OF_POSITIONS)

    def notes(self) -> Notes:
        """Those of the output, in the form that passes between formats."""
        tensor, kind = self.tensor, files.content_of(self.tensor.path)
        if kind is hdf5:
            with hdf5.open_file(tensor.path) as file:
                attributes, names = notes_of(hdf5.follow(file, str(tensor.name)))
        else:
            attributes, names = zarr.notes(tensor) if kind is zarr else ({}, [""] * len(tensor.shape))
        kept = {name: value for name, value in attributes.items() if self.still_holds(name)}
        return Notes(kept, ["" if axis is None else names[axis] for axis in self.axes])


def notes_of(dataset: h5py.Dataset) -> Notes:
    attributes = {}
    for name in (each for each in dataset.attrs if each not in (*PER_AXIS, *SCALE_LINKS)):
        values = np.asarray(dataset.attrs[name])
        if values.dtype.kind in "SO" and all(isinstance(each, str | bytes) for each in values.flat):
            texts = [
                each.decode(errors="replace") if isinstance(each, bytes) else each for each in values.flat
            ]
            values = np.reshape(np.array(texts, str), values.shape)
        if values.dtype.kind in "biufU" and values.dtype.char != "g":
            attributes[name] = values.item() if values.size == 1 else values.tolist()
        else:
            warnings.warn(
                f"The attribute {name} is neither numbers nor text, so it is left out.", stacklevel=1
            )
    return Notes(attributes, [name_of(dataset, axis) for axis in range(dataset.ndim)])


def scales_of(dataset: h5py.Dataset, axis: int) -> list[str]:
    """The paths of an axis' dimension scales."""
    return [each.name for each in dataset.dims[axis].values()] if "DIMENSION_LIST" in dataset.attrs else []


def name_of(dataset: h5py.Dataset, axis: int) -> str:
    """An axis' label, or else the name of its first scale."""
    return dataset.dims[axis].label or next(
        (path.rpartition("/")[2] for path in scales_of(dataset, axis)), ""
    )


def annotate_plainly(dataset: h5py.Dataset, notes: Notes) -> None:
    """What HDF5 has no type for, such as nested objects, is kept as JSON."""
    for name, value in notes.attributes.items():
        try:
            dataset.attrs[name] = value
        except (TypeError, ValueError):
            dataset.attrs[name] = json.dumps(value)
    for dimension, name in zip(dataset.dims, notes.axis_names, strict=True):
        if name:
            dimension.label = name


@dataclass(frozen=True)
class Heritage:
    """An origin whose dataset is open."""

    source: h5py.Dataset
    origin: Origin

    @property
    def axes(self) -> Sequence[int | None]:
        return self.origin.axes

    def creation_options(self, keep_filters: bool) -> dict[str, Any]:
        """Keywords for `create_dataset`, for a transpose."""
        import h5py

        source, properties = self.source, self.source.id.get_create_plist()
        options = {"dtype": h5py.Datatype(source.id.get_type().copy())}
        if properties.fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED:
            options["fillvalue"] = source.fillvalue
        if source.chunks:
            options["chunks"] = tuple(source.chunks[axis] for axis in self.axes)
            options["maxshape"] = tuple(source.maxshape[axis] for axis in self.axes)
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

    def annotate(self, target: h5py.Dataset, same_file: bool) -> None:
        """References lead into their own file, so only a dataset in (a copy of) that file can keep them."""
        import h5py

        attributes = self.source.attrs
        for name in filter(self.origin.still_holds, attributes):
            stored = attributes.get_id(name)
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
        if self.origin.computed and "MATLAB_class" in attributes and target.dtype != "float16":
            name = target.dtype.name
            target.attrs["MATLAB_class"] = np.bytes_(MATLAB_CLASSES.get(name, name))
        for dimension, axis in zip(target.dims, self.axes, strict=True):
            for path in () if axis is None else scales_of(self.source, axis):
                if same_file:
                    dimension.attach_scale(target.file[path])
                elif not dimension.label:
                    dimension.label = path.rpartition("/")[2]
