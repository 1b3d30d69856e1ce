"""Find and read tensors named `FILE` or `FILE::NAME`."""

import difflib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from clconv.boxes import Box
from clconv.errors import Error, InputError, one_of, shape_text
from clconv.files import hdf5, npy, npz, safetensors
from clconv.files.tensor import Bytes, Format, Leeway, Reader, Tensor

FORMATS: tuple[Format, ...] = (npy, npz, safetensors, hdf5)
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
        is_whole = Path(spec).is_file()
    except OSError:
        is_whole = False
    return (Path(spec), None) if is_whole else (Path(file), name or None)


def recognise(path: Path) -> Format | None:
    """A file's format by its content."""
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
        return recognise(path) if path.is_file() else None


def format_of(path: Path) -> Format:
    """A file's format, or an error that says what the file is instead."""
    with reading(path):
        if not path.is_file():
            state = "is not a regular file" if path.exists() else "does not exist"
            raise InputError(f"{path} {state}. Check the path.")
        if known := recognise(path):
            return known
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
        cause = (str(error).splitlines() or [type(error).__name__])[0][:200]
        raise InputError(f"{path} is damaged or cut short ({cause}). Copy or export it again.") from error


def list_tensors(path: Path) -> list[Tensor]:
    with reading(path):
        return format_of(path).tensors(path)


def look_up(path: Path, name: str) -> Tensor:
    with reading(path):
        tensor = format_of(path).find(path, name)
    if tensor is None:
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
    if tensor.fault:
        raise InputError(f"{tensor.label} {tensor.fault}")
    return tensor


def candidates(tensors: list[Tensor]) -> list[Tensor]:
    """Those that a user may mean. A broken one counts, or another would silently stand in for it."""
    return [
        each
        for each in tensors
        if not each.is_alias and (each.fault or (each.shape and each.dtype.kind in "biufc"))
    ]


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
def read_blocks(tensor: Tensor, leeway: Leeway) -> Iterator[Reader]:
    with ExitStack() as closing:
        with reading(tensor.path):
            read_box = closing.enter_context(format_of(tensor.path).read_blocks(tensor, leeway))

        def guarded(box: Box, data: Bytes) -> None:
            with reading(tensor.path):
                read_box(box, data)

        yield guarded
