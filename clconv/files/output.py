"""Where a result goes: checked before the work starts, and written so that nothing is lost."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from clconv import files
from clconv.errors import InputError
from clconv.files import atomic, hdf5, npy
from clconv.files.tensor import Tensor

if TYPE_CHECKING:
    import h5py

COMPRESSIONS = ("none", "gzip", "lzf")
FORMAT_VERSION = 1  # of what an HDF5 output holds; kept in its attribute `clconv_format`


@dataclass(frozen=True)
class Output:
    """An npy file, or with a `dataset`, that one dataset of an HDF5 file."""

    path: Path
    dataset: str | None
    force: bool
    compression: str | None

    @property
    def label(self) -> str:
        return Tensor(self.path, self.dataset).label

    def write(self, array: NDArray[Any]) -> None:
        # Another command may have got there while this one worked, so the checks are made again.
        if self.dataset is None:
            with ExitStack() as until_renamed, atomic.replacing(self.path) as draft:
                npy.write(draft, array)
                until_renamed.enter_context(atomic.locked(self.path))
                self.check_replaceable()
            return
        with atomic.locked(self.path):
            self.check_replaceable()
            self.check_room(array.nbytes)
            with atomic.replacing(self.path) as draft:
                self._write_dataset(draft, array)

    def check_room(self, nbytes: int) -> None:
        atomic.check_room(self.path, nbytes + (self.path.stat().st_size if self._adds_to_file() else 0))

    def check_replaceable(self, inputs: Sequence[Tensor] = ()) -> None:
        if not self.path.exists():
            return
        if adding := self._adds_to_file():
            with files.reading(self.path), hdf5.open_file(self.path) as file:
                taken = self._is_taken(file)
                overwritten = [each for each in inputs if taken and self._is_same_dataset(file, each)]
        else:
            taken, overwritten = True, [each for each in inputs if each.path.samefile(self.path)]
        if overwritten:
            raise InputError(
                f"The output {self.label} is the same as {overwritten[0].label}, which would be lost. "
                "Choose another output."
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

    def _write_dataset(self, draft: Path, array: NDArray[Any]) -> None:
        import h5py

        if adding := self._adds_to_file():
            shutil.copyfile(self.path, draft)
        # With a chunk cache, a full disk would surface while closing, where HDF5 crashes on it.
        with h5py.File(draft, "r+" if adding else "w", rdcc_nbytes=0) as file:
            if self._is_taken(file):
                del file[self.dataset]
            compression = self.compression if array.size else None
            dataset = file.create_dataset(
                self.dataset, data=array, compression=compression, shuffle=compression is not None
            )
            dataset.attrs["clconv_format"] = FORMAT_VERSION


def content_of(path: Path) -> object:
    with files.reading(path):
        return files.recognise(path) if path.is_file() else None


def prepare(spec: str, inputs: Sequence[Tensor], nbytes: int, force: bool, compression: str) -> Output:
    """Settle the format, by an existing file's content and then by the suffix, and check the place."""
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
    elif name is not None or compression != "none":
        raise InputError(
            f"{path} is an npy file, which has neither names nor compression. Write an .h5 file."
        )
    else:
        dataset = None
    output = Output(path, dataset, force, None if compression == "none" else compression)
    output.check_replaceable(inputs)
    output.check_room(nbytes)
    return output
