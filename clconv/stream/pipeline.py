"""Carry a job's blocks through the device, while others are being read and written."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clconv import boxes
from clconv.boxes import Box
from clconv.errors import CheckFailed
from clconv.files.values import Fill
from clconv.job.sums import SumJob, converting
from clconv.reference import Check
from clconv.stream.cutting import Cut
from clconv.stream.worker import Advance
from clconv.timing import Stage, Timeline

if TYPE_CHECKING:
    from clconv.runtime.lanes import Lane

Store = Callable[[Box, NDArray[Any]], None]


class Pipeline:
    """Threads empty and refill the lanes. The kernels run in the caller's thread, which hears Ctrl-C.

    `job` solves one block.
    """

    def __init__(self, cut: Cut, job: SumJob[Any], timeline: Timeline, repeat: int = 1, check: bool = False):
        self.cut, self.blocks, self.job = cut, cut.blocks, job
        self.timeline, self.repeat, self.checks_blocks = timeline, repeat, check
        self.checks: list[Check] = []

    def run(self, fill: Fill, store: Store, advance: Advance = lambda _: None) -> None:
        """`fill` reads the input and `store` writes the output, both from several threads."""
        from clconv.runtime.lanes import Lane

        def start(box: Box) -> tuple[Lane, Box | None]:
            with self.timeline.stage("upload"):
                lane = Lane(self.job.context, self.blocks.problem)
            self._load(lane, box, fill)
            return lane, box

        def turn_over(lane: Lane, computed: Box, following: Box | None) -> tuple[Lane, Box | None]:
            self._unload(lane, computed, store)
            if following is not None:
                self._load(lane, following, fill)
            return lane, following

        for name in ("read", "compile", "upload"):
            self.timeline.add(Stage(name))  # in this order, whichever thread is first
        waiting, done = iter(self.blocks), 0
        with ThreadPoolExecutor(self.cut.lanes) as threads:
            under_way = deque(
                threads.submit(start, box) for _, box in zip(range(self.cut.lanes), waiting, strict=False)
            )
            while under_way:
                lane, box = under_way.popleft().result()
                if box is not None:
                    self.job.execute_timed(lane.buffers, self.timeline, self.repeat)
                    under_way.append(threads.submit(turn_over, lane, box, next(waiting, None)))
                    advance((done := done + 1) / len(self.blocks))

    def run_in_memory(self, x: NDArray[Any]) -> NDArray[Any]:
        output = np.empty(self.blocks.whole.output_shape, self.blocks.whole.dtype)
        self.run(
            lambda box, into: np.copyto(into, x[boxes.slices(box)], "unsafe"),
            lambda box, values: np.copyto(output[boxes.slices(box)], values),
        )
        return output

    def _load(self, lane: Lane, box: Box, fill: Fill) -> None:
        x = lane.arrays["input"]
        with self.timeline.stage("read", x.nbytes), converting("input", x.dtype):
            self.blocks.gather(fill, box, x)
        lane.hand_over(self.timeline)

    def _unload(self, lane: Lane, box: Box, store: Store) -> None:
        lane.take_back(self.timeline)
        x, y = lane.arrays["input"], lane.arrays["output"]
        if self.checks_blocks:
            with self.timeline.stage("check"):
                self.checks.append(check := self.job.check(x, y, 1 / len(self.blocks)))
            if check.fault:
                raise CheckFailed(check.fault)
        wanted = y[tuple(slice(len(side)) for side in box)]
        self.job.warn_of_overflow(x, wanted)
        with self.timeline.stage("write", wanted.nbytes):
            store(box, wanted)
