"""The user's tuning records: a file for each device name and problem, so that a job reads only its own."""

import hashlib
import warnings
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path

from clconv.errors import Error
from clconv.files import atomic
from clconv.runtime.binaries import cache_directory
from clconv.selector import records
from clconv.selector.records import Identity, Record, TooNew, Trial, Unreadable

parse = lru_cache(maxsize=64)(records.parse)  # a program may call with one shape many times


def directory() -> Path:
    return cache_directory() / "records"


def path_of(device_name: str, problem: str) -> Path:
    digest = hashlib.sha256(ascii((device_name, problem)).encode()).hexdigest()
    return directory() / f"{digest[:32]}.json"


def read(path: Path) -> list[Record]:
    """A file's records. One that cannot be read costs a warning."""
    try:
        return parse(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except TooNew as error:
        fault = f"{error}. It is ignored; upgrade clconv to use it"
    except Unreadable as error:
        fault = f"{error}. It is ignored; delete it, or tune again"
    except OSError as error:
        fault = f"cannot be read ({error.strerror}). It is ignored; check its permissions"
    warnings.warn(f"{path} {fault}.", RuntimeWarning, stacklevel=1)
    return []


def trials_by_device(device_name: str, problem: str) -> dict[Identity, tuple[Trial, ...]]:
    return {record.device: record.trials for record in read(path_of(device_name, problem))}


def everything() -> list[Record]:
    return sorted(
        (record for path in directory().glob("*.json") for record in read(path)), key=lambda each: each[:2]
    )


def add(record: Record, outdated: Collection[Trial] = ()) -> None:
    """Merge a record with the stored one, under a lock so that two tuners lose nothing."""
    path = path_of(record.device.name, record.problem)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic.locked(path):
            kept = [
                each._replace(trials=tuple(trial for trial in each.trials if trial not in outdated))
                if each.device == record.device
                else each
                for each in replaceable(path)
            ]
            with atomic.replacing(path) as draft:
                draft.write_text(records.dump(records.merged([*kept, record])), encoding="utf-8")
    except OSError as error:
        raise Error(
            f"{path.parent} cannot be written: {error.strerror}. Set CLCONV_CACHE_DIR to a folder that can."
        ) from error


def replaceable(path: Path) -> list[Record]:
    try:
        return parse(path.read_bytes())
    except TooNew as error:
        raise Error(f"{path} {error}. Upgrade clconv, or set another CLCONV_CACHE_DIR.") from error
    except (FileNotFoundError, Unreadable):
        return []


def clear(paths: Iterable[Path] | None = None) -> int:
    """Delete these files, or all, and count them."""
    present = [path for path in (directory().glob("*.json") if paths is None else paths) if path.exists()]
    for path in present:
        path.unlink(missing_ok=True)
    return len(present)
