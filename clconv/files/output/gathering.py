"""Many outputs for one HDF5 file, which is built once for all of them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from clconv.errors import Interrupted
from clconv.files import atomic
from clconv.files.output.base import Form, Output, Sink
from clconv.files.output.to_hdf5 import Hdf5Output, drafting

if TYPE_CHECKING:
    import h5py


class NothingGathered(Exception):
    """So the file stays as it is."""


@dataclass
class Gathering:
    """`finished` has the outputs that are whole in the draft, which after a `failure` cannot be trusted."""

    file: h5py.File
    finished: list[Hdf5Output]
    failure: OSError | RuntimeError | None = None

    def admit(self, output: Output) -> Output:
        return Gathered(**vars(output), gathering=self)


@dataclass(frozen=True)
class Gathered(Hdf5Output):
    gathering: Gathering = field(compare=False)

    @contextmanager
    def writing(self, form: Form) -> Iterator[Sink]:
        gathering = self.gathering
        with atomic.writing_errors(self.path):
            if gathering.failure:
                raise gathering.failure
            try:
                with self.writing_into(gathering.file, form) as sink:
                    yield sink
            except (OSError, RuntimeError) as error:
                gathering.failure = error
                raise
            except BaseException:
                self.make_way(gathering.file)
                raise
        gathering.finished.append(self)


@contextmanager
def gathering(path: Path) -> Iterator[Gathering]:
    """The outputs appear together at the end. Ctrl-C keeps those that are finished."""
    finished: list[Hdf5Output] = []
    interrupt = None
    with suppress(NothingGathered), drafting(path, finished) as file:
        gathered = Gathering(file, finished)
        try:
            yield gathered
        except (KeyboardInterrupt, Interrupted) as error:
            interrupt = error
        if gathered.failure:
            raise gathered.failure
        if not finished:
            raise NothingGathered
    if interrupt:
        raise interrupt
