"""An npy file as the output."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from clconv.errors import InputError
from clconv.files import atomic, npy_header
from clconv.files.output.base import Form, Output, Sink
from clconv.files.raw import RawArray
from clconv.files.tensor import Writer


@dataclass(frozen=True)
class NpyOutput(Output):
    def __post_init__(self) -> None:
        if self.name is not None or self.compresses:
            raise InputError(
                f"{self.path} is an npy file, which has neither names nor compression. Write an .h5 file."
            )

    def check_form(self, rank: int, dtype: np.dtype[Any]) -> None:
        """It holds whatever NumPy does."""

    @contextmanager
    def writing(self, form: Form) -> Iterator[Sink]:
        with atomic.replacing(self.path, self._settle) as draft:
            draft.write_bytes(header := npy_header.new(form.shape, form.dtype))
            opener = partial(opened, draft, len(header), form.shape, form.dtype.itemsize)
            with opener() as write:
                yield Sink(write, opener)

    def _settle(self, _: Path) -> None:
        self.check_replaceable()


@contextmanager
def opened(draft: Path, start: int, shape: tuple[int, ...], item_bytes: int) -> Iterator[Writer]:
    with (
        draft.open("r+b", buffering=0) as file,
        atomic.flushing(draft, RawArray(file.fileno(), start, shape, item_bytes).write, shape) as write,
    ):
        yield write
