"""Find and read tensors named `FILE` or `FILE::NAME`."""

import difflib
import errno
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from clconv.boxes import Box
from clconv.errors import Error, InputError, first_line, one_of, shape_text
from clconv.files import atomic, hdf5, npy, npz, safetensors, zarr
from clconv.files.tensor import Bytes, Format, Reader, Tensor

FORMATS: tuple[Format, ...] = (npy, npz, safetensors, hdf5, zarr)
CHOICES_SHOWN = 12
LOOKALIKES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the data. Fetch the data with `git lfs pull`.",
    b"MATLAB 5": "is a MATLAB file older than 7.3. Save it again with -v7.3.",
    b"CDF": "is a classic netCDF file. Convert it with `nccopy -k nc4`.",
    b"\x1f\x8b": "is compressed with gzip as a whole. Unpack it first.",
}


def split(spec: str) -> tuple[Path, str | None]:
    """The file and the name. A file that really has `::` in its own name is taken as it is."""
    file, _, name = spec.partition("::")
    try:
        is_whole = Path(spec).exists()
    except OSError:
        is_whole = False
    return (Path(spec), None) if is_whole else (Path(file), name or None)


def recognise(path: Path) -> Format | None:
    """A file's format by its content."""
    if path.is_dir():
        return zarr if zarr.recognises(path, b"") else None
    with path.open("rb") as file:
        head = file.read(16)
    if head.startswith(npy.UNFINISHED):
        raise InputError(
            f"{path} is an unfinished transpose. Unless that is still running, {npy.resume_advice(path)}"
        )
    return next((each for each in FORMATS if each.recognises(path, head)), None)


def content_of(path: Path) -> Format | None:
    """The same for a file that may not exist."""
    with reading(path):
        return recognise(path) if path.is_file() or path.is_dir() else None


def format_of(path: Path) -> Format:
    """A file's format, or an error that says what the file is instead."""
    with reading(path):
        if known := content_of(path):
            return known
        if not path.is_file():
            state = "is not a regular file or a Zarr store" if path.exists() else "does not exist"
            raise InputError(f"{path} {state}. Check the path.")
        with path.open("rb") as file:
            head = file.read(32)
    if not head:
        raise InputError(f"{path} is empty. Copy or export it again.")
    for start, verdict in LOOKALIKES.items():
        if head.startswith(start):
            raise InputError(f"{path} {verdict}")
    for each in FORMATS:
        if path.suffix.lower() in each.SUFFIXES:
            raise InputError(f"{path} does not start as {each.TITLE} files do. Copy or export it again.")
    raise InputError(f"{path} is not an {one_of(each.TITLE for each in FORMATS)} file. Convert it to one.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """A damaged file can make a library raise nearly anything, and it all means the same to the user."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{path} may not be read. Check its permissions.") from error
    except BlockingIOError as error:
        raise InputError(f"{path} is being written by another program. Close it there first.") from error
    except Exception as error:
        if getattr(error, "errno", None) == errno.ENAMETOOLONG:
            raise InputError(f"{path} is too long a name. Check the path.") from error
        raise InputError(
            f"{path} is damaged or cut short ({first_line(error)}). Copy or export it again."
        ) from error


def list_tensors(path: Path) -> list[Tensor]:
    with reading(path):
        return format_of(path).tensors(path)


def look_up(path: Path, name: str) -> Tensor:
    with reading(path):
        tensor = format_of(path).find(path, name)
    if tensor is None:
        if "*" in name:
            raise InputError(
                f"{name} is a pattern. `run` and `filter` take one as their input, with --out-dir."
            )
        numeric = candidates(list_tensors(path))
        numeric.sort(key=lambda each: -difflib.SequenceMatcher(None, name, str(each.name)).quick_ratio())
        raise InputError(f"{path} has no tensor named {name}. {choices(path, numeric)}")
    return tensor


def locate(spec: str) -> Tensor:
    """The readable tensor that `spec` names. The name may be left out where the file holds only one."""
    path, name = split(spec)
    if name is not None:
        tensor = look_up(path, name)
    else:
        everything = list_tensors(path)
        found = candidates(everything) or everything
        if len(found) != 1:
            raise InputError(f"{path} holds {len(found) or 'no'} tensors. {choices(path, found)}")
        tensor = found[0]
    return readable(tensor)


def readable(tensor: Tensor) -> Tensor:
    if tensor.fault:
        raise InputError(f"{tensor.label} {tensor.fault}")
    return tensor


def may_be_meant(tensor: Tensor) -> bool:
    """A broken one counts, or another would silently stand in for it."""
    return bool(tensor.fault or (tensor.shape and tensor.dtype.kind in "biufc"))


def candidates(tensors: list[Tensor]) -> list[Tensor]:
    return [each for each in tensors if may_be_meant(each) and not each.is_alias]


def choices(path: Path, tensors: list[Tensor]) -> str:
    if not tensors:
        return "Check that it is the right file."
    shown = [
        f"{each.name} ({'unreadable' if each.fault else shape_text(each.shape)})"
        for each in tensors[:CHOICES_SHOWN]
    ]
    if len(tensors) > CHOICES_SHOWN:
        shown.append(f"one of {len(tensors) - CHOICES_SHOWN} more that `clconv info` lists")
    return f"Choose as {path}::NAME from {one_of(shown)}."


@contextmanager
def in_any_order(tensor: Tensor, folder: Path) -> Iterator[Tensor]:
    """The tensor, or if it can only be read whole, a copy in this folder whose boxes can be read."""
    if format_of(tensor.path) is not npz:
        yield tensor
        return
    atomic.check_room(folder / tensor.path.name, 2 * tensor.nbytes)
    with tempfile.NamedTemporaryFile(prefix=".clconv-", suffix=".tmp", dir=folder) as copy:
        with reading(tensor.path):
            npz.unpack(tensor, copy)
        yield npy.tensors(Path(copy.name))[0]


@contextmanager
def read_blocks(tensor: Tensor, cache_bytes: int = 0) -> Iterator[Reader]:
    with ExitStack() as closing:
        with reading(tensor.path):
            read_box = closing.enter_context(format_of(tensor.path).read_blocks(tensor, cache_bytes))

        def guarded(box: Box, data: Bytes) -> None:
            with reading(tensor.path):
                read_box(box, data)

        yield guarded
