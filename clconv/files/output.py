"""Where a result goes: checked before the work starts, and written so that nothing is lost."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from clconv import boxes, files
from clconv.describe.values import choice
from clconv.errors import InputError
from clconv.files import atomic, content_of, filters, hdf5, npy
from clconv.files.inherit import Heritage, Origin
from clconv.files.tensor import Tensor, Writer

if TYPE_CHECKING:
    import h5py

NEW_CHUNK_BYTES = 2**20
FORMAT_VERSION = 1  # of what an HDF5 output holds; kept in its attribute `clconv_format`


@dataclass(frozen=True)
class Output:
    """An npy file, or with a `dataset`, that one dataset of an HDF5 file."""

    path: Path
    dataset: str | None
    force: bool
    compression: str | None  # None keeps that of the dataset that is transposed
    nbytes: int
    command: str  # that made it

    @property
    def label(self) -> str:
        return Tensor(self.path, self.dataset).label

    def chunks_for(
        self, sides: Sequence[int], shape: Sequence[int], dtype: str, wished: tuple[int, ...] | None
    ) -> tuple[int, ...] | None:
        """Chunks that no two blocks of these sides share, if any are needed or wished for."""
        if self.dataset is None or not all(shape):
            return None
        if not (wished or self._compresses or boxes.runs(sides, shape) > 1):
            return None
        most = wished or boxes.slab(sides, NEW_CHUNK_BYTES // np.dtype(dtype).itemsize)
        return tuple(
            min(limit, side) if side == extent else next(n for n in range(limit, 0, -1) if side % n == 0)
            for limit, side, extent in zip(most, sides, shape, strict=True)
        )

    @contextmanager
    def writing(
        self, shape: tuple[int, ...], dtype: DTypeLike, chunks: tuple[int, ...] | None, origin: Origin
    ) -> Iterator[Writer]:
        """Write a box at a time. The output appears when all have been written."""
        # Another command may get there while this one works, so the checks are made again under the lock.
        with ExitStack() as until_renamed:
            if adding := self._adds_to_file():
                until_renamed.enter_context(atomic.locked(self.path))
                self.check_replaceable()
                self.check_room()
            with atomic.replacing(self.path) as draft:
                with ExitStack() as closing:
                    if self.dataset is None:
                        write_box = closing.enter_context(npy.write_blocks(draft, shape, np.dtype(dtype)))
                    else:
                        file = closing.enter_context(self._open_draft(draft, adding))
                        options = {"shape": shape, "dtype": dtype, "chunks": chunks}
                        dataset = self._create(file, options, origin, adding)
                        write_box = hdf5.writer_of(dataset)
                    yield closing.enter_context(atomic.flushing(draft, write_box, shape))
                if not adding:
                    until_renamed.enter_context(atomic.locked(self.path))
                    self.check_replaceable()
                    if self._adds_to_file():
                        self._merge(draft)

    def check_type(self, dtype: np.dtype[Any]) -> None:
        if self.dataset is not None:
            import h5py

            try:
                h5py.h5t.py_create(dtype, logical=True)
            except (TypeError, ValueError):
                raise InputError(f"HDF5 has no type for items of {dtype}. Write an .npy file.") from None

    def check_room(self) -> None:
        atomic.check_room(self.path, self.nbytes + (self.path.stat().st_size if self._adds_to_file() else 0))

    def check_replaceable(self, inputs: Sequence[Tensor] = (), or_else: str = "") -> None:
        if not self.path.exists():
            return
        if adding := self._adds_to_file():
            with files.reading(self.path), hdf5.open_file(self.path) as file:
                taken = self._is_taken(file)
                if (
                    taken
                    and self.force
                    and "REFERENCE_LIST" in getattr(hdf5.follow(file, str(self.dataset)), "attrs", ())
                ):
                    raise InputError(
                        f"{self.label} is a dimension scale that is in use. Write another name with -o."
                    )
                overwritten = [each for each in inputs if taken and self._is_same_dataset(file, each)]
        else:
            taken, overwritten = True, [each for each in inputs if each.path.samefile(self.path)]
        if overwritten:
            raise InputError(
                f"The output {self.label} is the same as {overwritten[0].label}, which would be lost. "
                f"Choose another output{or_else}."
            )
        if taken and not self.force:
            what = self.label if adding else self.path
            raise InputError(f"{what} exists. Add --force to replace it, or choose another output.")

    def _adds_to_file(self) -> bool:
        return self.dataset is not None and content_of(self.path) is hdf5

    def _is_taken(self, file: h5py.File) -> bool:
        """Whether the name is in use. It may lead only through this file's own groups, and end at none."""
        import h5py

        *parents, last = str(self.dataset).split("/")
        group = file
        for parent in parents:
            if group.get(parent, getlink=True) is None:
                return False
            group = hdf5.follow(group, parent)
            if not isinstance(group, h5py.Group) or group.file != file:
                raise InputError(
                    f"In {self.label}, {parent} is not a group of that file. Choose another name."
                )
        if isinstance(hdf5.follow(group, last), h5py.Group):
            raise InputError(f"{self.label} is a group. Name a dataset, such as {self.label}/data.")
        return group.get(last, getlink=True) is not None

    def _is_same_dataset(self, file: h5py.File, tensor: Tensor) -> bool:
        if content_of(tensor.path) is not hdf5:
            return False
        with hdf5.open_file(tensor.path) as source:
            return bool(hdf5.follow(source, str(tensor.name)) == hdf5.follow(file, str(self.dataset)))

    @property
    def _compresses(self) -> bool:
        return self.compression not in (None, "none")

    def _open_draft(self, draft: Path, adding: bool) -> h5py.File:
        """It has no dataset of the output's name."""
        import h5py

        if adding:
            shutil.copyfile(self.path, draft)
        # With a chunk cache, a full disk would surface while closing, where HDF5 crashes on it.
        file = h5py.File(draft, "r+" if adding else "w", rdcc_nbytes=0)
        if self._is_taken(file):
            self._remove(file)
        return file

    def _merge(self, draft: Path) -> None:
        """Another command has made the file meanwhile, so the draft becomes that plus our dataset."""
        self.check_room()
        with (
            atomic.replacing(draft) as both,
            self._open_draft(both, True) as file,
            hdf5.open_file(draft) as ours,
        ):
            file.copy(ours[self.dataset], self.dataset)

    def _create(self, file: h5py.File, options: dict[str, Any], origin: Origin, adding: bool) -> h5py.Dataset:
        if self._compresses and options["shape"] and all(options["shape"]):
            options |= filters.options_for(str(self.compression))
        if content_of(origin.tensor.path) is hdf5:
            with hdf5.open_file(origin.tensor.path) as source:
                heritage = Heritage(
                    hdf5.follow(source, str(origin.tensor.name)), origin.axes, origin.computed
                )
                options["track_order"] = True  # which lifts the limit on an attribute's size
                if not origin.computed:
                    options |= heritage.creation_options(keep_filters=self.compression is None)
                dataset = file.create_dataset(self.dataset, **options)
                home = Path(heritage.source.file.filename)
                heritage.annotate(dataset, same_file=adding and home.samefile(self.path))
        else:
            dataset = file.create_dataset(self.dataset, **options)
        dataset.attrs.update(clconv_format=FORMAT_VERSION, clconv_command=self.command)
        return dataset

    def _remove(self, file: h5py.File) -> None:
        """Dimension scales list the datasets that use them, and must not list one that is gone."""
        import h5py

        if isinstance(file.get(self.dataset, getlink=True), h5py.HardLink):
            old = file[self.dataset]
            if "DIMENSION_LIST" in old.attrs and h5py.h5o.get_info(old.id).rc == 1:
                for dimension in old.dims:
                    for scale in dimension.values():
                        dimension.detach_scale(scale)
        del file[self.dataset]


def compression_named(name: str | None) -> str | None:
    return None if name is None else choice("--compress", name, filters.COMPRESSIONS)


def prepare(
    spec: str,
    inputs: Sequence[Tensor],
    nbytes: int,
    force: bool,
    compression: str | None,
    command: str,
    or_else: str = "",
) -> Output:
    """Settle the format, by an existing file's content and then by the suffix, and check the place.

    `or_else` ends the advice for an output that is one of the inputs.
    """
    path, name = files.split(spec)
    atomic.check_writable(path)
    kind = content_of(path) or next(
        (each for each in (npy, hdf5) if path.suffix.lower() in each.SUFFIXES), None
    )
    if kind is hdf5:
        dataset = "/".join(part for part in (name or "data").split("/") if part not in ("", "."))
        if not dataset or not dataset.isprintable():
            raise InputError(f"{spec} does not name a dataset. Write it as {path}::NAME.")
    elif kind is not npy:
        raise InputError(f"{path} would be neither an npy nor an HDF5 file. Choose a new .npy or .h5 name.")
    elif name is not None or compression not in (None, "none"):
        raise InputError(
            f"{path} is an npy file, which has neither names nor compression. Write an .h5 file."
        )
    else:
        dataset = None
    output = Output(path, dataset, force, compression, nbytes, command)
    output.check_replaceable(inputs, or_else)
    output.check_room()
    return output
