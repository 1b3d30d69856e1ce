"""Write a file so that it appears whole or not at all."""

import ctypes
import errno
import fcntl
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from clconv import boxes
from clconv.boxes import Box
from clconv.errors import Error, InputError, first_line, size_text
from clconv.files.tensor import Bytes, Writer

LIBC = ctypes.CDLL(None, use_errno=True)
SYNC_FILE_RANGE_WRITE = 2
LONG_RUN = 2**18
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, 524)  # the last is Linux's own ENOTSUPP


def check_writable(path: Path, as_folder: bool = False) -> None:
    """Refuse a place where a finished file, or folder, could not be put."""
    if "\0" in str(path):  # from a tensor's name, in --out-dir
        raise InputError(f"{path} cannot be the name of a file. Choose another, or another --out-format.")
    real = Path(os.path.realpath(path))
    try:
        if not real.parent.is_dir():
            raise InputError(f"The folder {real.parent} does not exist. Create it, or write elsewhere.")
        if os.path.lexists(real) and not (real.is_dir() if as_folder else real.is_file()):
            raise InputError(
                f"{path} is not a {'folder' if as_folder else 'regular file'}. Choose another name."
            )
        for place in (real.parent, real):
            if place.exists() and not os.access(place, os.W_OK):
                raise InputError(f"{place} is read-only. Change its permissions, or write elsewhere.")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Write elsewhere.") from error


def check_room(path: Path, nbytes: int) -> None:
    total, _, free = shutil.disk_usage(path.resolve().parent)
    if nbytes > total:
        raise InputError(
            f"Writing {path} takes {size_text(nbytes)}, more than its whole disk. "
            "Check the shapes, or write elsewhere."
        )
    if nbytes > free:
        raise Error(
            f"Writing {path} takes {size_text(nbytes)}, but its disk has {size_text(free)} free. "
            "Free some space, or write elsewhere."
        )


@contextmanager
def opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def lock_if_possible(descriptor: int, kind: int) -> None:
    """Some of the file systems that clusters share have no locks. HDF5 goes without them there too."""
    try:
        fcntl.flock(descriptor, kind)
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other clconv commands from replacing this file.

    The lock is on its folder: the file may not exist yet, and renaming swaps it for another.
    """
    with opened(path.resolve().parent) as folder:
        lock_if_possible(folder, fcntl.LOCK_EX)
        yield


@contextmanager
def claimed(path: Path) -> Iterator[Callable[[], None]]:
    """Be the only one to use an existing file, or fail at once.

    Readers take a shared lock, in this process too. The function that this gives admits them, and still
    bars a second claim.
    """
    check_writable(path)
    busy = InputError(f"{path} is in use by another command or program. Wait until that ends.")

    with path.open("r+b") as file:

        def lock(kind: int) -> None:
            try:
                fcntl.flock(file, kind | fcntl.LOCK_NB)
            except BlockingIOError:
                raise busy from None
            except OSError as error:
                raise InputError(f"{path} cannot be locked: {error.strerror}. Use -o.") from error
            if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                raise busy  # it has just been replaced

        lock(fcntl.LOCK_EX)
        yield lambda: lock(fcntl.LOCK_SH)


@contextmanager
def replacing(path: Path, settle: Callable[[Path], None] | None = None) -> Iterator[Path]:
    """Give a draft to write, which then takes the place of `path`, or of the file that it links to.

    `settle` gets the finished draft first, under a lock that is held until that has its name.
    """
    real = path.resolve()
    draft = draft_in(real.parent)
    try:
        with writing_errors(path):
            yield draft
            with opened(draft) as file:
                os.fsync(file)
            with locked(path) if settle else nullcontext():
                if settle:
                    settle(draft)
                if real.exists():
                    shutil.copymode(real, draft)
                draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(real)


@contextmanager
def replacing_folder(path: Path, store: Path, settle: Callable[[Path], None]) -> Iterator[Path]:
    """The same for a folder in a `store`, whose groups `settle` may have to create."""
    real = path.resolve()
    holder = draft_in(next(each for each in real.parents if each.exists()))
    draft, old = holder / "new", holder / "old"
    try:
        with writing_errors(path):
            draft.mkdir(parents=True)
            yield draft
            with opened(draft) as folder:
                # One call for all its files. Python lacks it, and only Linux has it.
                if hasattr(LIBC, "syncfs") and LIBC.syncfs(folder):
                    raise OSError(ctypes.get_errno(), "syncfs")
            with locked(store):
                settle(draft)
                try:
                    if real.exists():
                        shutil.copymode(real, draft)
                        real.rename(old)
                    draft.rename(real)
                finally:
                    if old.exists() and not real.exists():
                        old.rename(real)
    finally:
        with suppress(OSError):
            draft.rename(holder / "abandoned")  # at once, so that a worker that still writes can tell
        shutil.rmtree(holder, ignore_errors=True)
    sync_folder(real)


def draft_in(folder: Path) -> Path:
    return folder / f".clconv-{uuid.uuid4().hex}.tmp"


@contextmanager
def writing_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:  # h5py raises both for a full disk
        code = getattr(error, "errno", None) or getattr(error.__context__, "errno", None)
        cause = os.strerror(code) if code else first_line(error)
        raise Error(f"{path} could not be written: {cause}. Nothing was changed; check the disk.") from error


def start_flush(descriptor: int) -> None:
    """Send a file on its way to the disk, without waiting. Python lacks this call, and only Linux has it."""
    if hasattr(LIBC, "sync_file_range"):
        LIBC.sync_file_range(descriptor, ctypes.c_int64(0), ctypes.c_int64(0), SYNC_FILE_RANGE_WRITE)


@contextmanager
def flushing(draft: Path, write: Writer, shape: Sequence[int]) -> Iterator[Writer]:
    """Have the disk take a large draft while it is being written, rather than all of it in the last sync."""

    def write_and_flush(box: Box, data: Bytes) -> None:
        write(box, data)
        # Pages that short runs share would be written again and again.
        if data.nbytes >= LONG_RUN * boxes.runs(boxes.shape_of(box), shape):
            start_flush(descriptor)

    with opened(draft) as descriptor:
        yield write_and_flush


def sync_folder(path: Path) -> None:
    """Make a file's name last through a power cut."""
    with suppress(OSError), opened(path.parent) as folder:  # not every file system can sync a folder
        os.fsync(folder)
