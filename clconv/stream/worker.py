"""Transpose the blocks of a file, one after the other, within a memory budget."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from clconv import reference, selector
from clconv.errors import Error, InputError, size_text
from clconv.files.tensor import Bytes
from clconv.job.memory import least_block, limited, usable_bytes
from clconv.job.transpose import TransposeJob
from clconv.ops.transpose.site import SCRATCH_SHARE
from clconv.problem import Transpose
from clconv.timing import Timeline

if TYPE_CHECKING:
    from clconv.runtime.context import Context

Advance = Callable[[float], None]  # is told the share of the work that is done

LARGEST_BLOCK = 2**31  # larger ones gain nothing, and the progress bar would stand still


@dataclass
class Worker:
    """`problem` is the whole file's, with the axes in the order in which they are stored."""

    problem: Transpose
    context: Context
    wanted: selector.Wish
    max_memory: int
    timeline: Timeline
    check: bool = False
    repeat: int = 1
    checked_items: int = 0
    jobs: dict[tuple[int, ...], TransposeJob] = field(default_factory=dict)

    @property
    def budget(self) -> int:
        return usable_bytes(self.context.device, self.max_memory)

    @property
    def kept_copies(self) -> int:
        """Beyond the plan's: a block's input to check against, and its result while passes repeat."""
        return self.check + (self.repeat > 1)

    def holds_all(self) -> bool:
        """Whether the whole array fits, in place if that is allowed."""
        copies = (
            2 if self.wanted.names == selector.wish("copy", kind=Transpose).names else 1 + 1 / SCRATCH_SHARE
        )
        return self.problem.nbytes * (copies + self.kept_copies) <= self.budget

    @property
    def block_bytes(self) -> int:
        """The size of a block that leaves room for its transpose, and for a third copy on its way."""
        return min(self.budget // (3 + self.check), LARGEST_BLOCK)

    def require_blocks(self, least_bytes: int = 0) -> None:
        """Refuse a budget that would cut the file into crumbs."""
        least = max(least_bytes, least_block(self.problem.nbytes), self.problem.dtype.itemsize)
        if self.block_bytes < least:
            raise InputError(
                f"This job needs {size_text(least * (3 + self.check))} of memory, but may use only "
                f"{size_text(self.budget)}. Raise --max-memory."
            )

    def prepare(self, shapes: Iterable[tuple[int, ...]]) -> None:
        """Plan for blocks of these shapes, so that a refusal comes before anything is written."""
        with self.timeline.stage("plan"):
            for shape in shapes:
                block = replace(self.problem, shape=shape)
                device = limited(self.context.device, self.budget - block.nbytes * self.kept_copies)
                self.jobs[shape] = TransposeJob(block, self.context, self.wanted, device)

    def transpose(self, shape: tuple[int, ...], data: Bytes) -> Bytes:
        """A block's transpose. Its data is used up."""
        job = self.jobs[shape]
        result = job.run(data, self.timeline, overwrite=not self.check, repeat=self.repeat)
        if self.check:
            with self.timeline.stage("check"):
                check = reference.check_transpose(job.problem, data, result)
            self.checked_items += check.outputs
            if check.fault:
                raise Error(
                    f"The check failed: {check.fault}. They were not written. Try another --algo or --device."
                )
        return result
