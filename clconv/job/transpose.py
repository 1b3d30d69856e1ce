"""Carry out one transpose. Arrays are flat bytes here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from clconv import selector
from clconv.files.tensor import Bytes
from clconv.job import passes
from clconv.problem import Transpose
from clconv.timing import Timeline

if TYPE_CHECKING:
    from clconv.runtime.context import Context
    from clconv.runtime.opencl import cl


@dataclass(frozen=True)
class TransposeJob:
    """A problem, with the device and the plan that will solve it."""

    problem: Transpose
    context: Context
    chosen: selector.Candidate

    def run(self, data: Bytes, timeline: Timeline, overwrite: bool = False, repeat: int = 1) -> Bytes:
        """The transposed data. With `overwrite` that is `data` itself, unless a CPU makes a copy."""
        from clconv.runtime.executor import Executor

        plan, in_place = self.chosen.plan, self.chosen.solver.algo == "inplace"
        if not plan.launches:
            return data if overwrite else data.copy()
        # A CPU works in the host's own memory, but further passes in place would scramble the result there.
        lends = self.context.device.type == "cpu" and data.ctypes.data % self.problem.alignment == 0
        lends &= not in_place or repeat == 1
        if lends and in_place:
            data = result = data if overwrite else data.copy()
        else:
            result = data if overwrite and not lends else np.empty_like(data)
        sources = dict(self._parts("operand", data))
        targets = dict(self._parts("operand" if in_place else "result", result))

        with timeline.stage("compile"):
            executor = Executor(self.context, plan, lent=sources | targets if lends else {})
        if not lends:
            with timeline.stage("upload", data.nbytes):
                for name, part in sources.items():
                    executor.upload(name, part)
        first = passes.first_pass(executor, timeline)
        with Timeline().stage("download", data.nbytes) as download:
            for name, part in targets.items():
                executor.download(name, part)
        passes.record_median(executor, first, repeat, timeline)
        if not lends:
            timeline.add(download)
        return result

    def run_on_device(self, resident: Mapping[str, cl.Buffer]) -> None:
        """Transpose the buffer `input`, in place or into `output`."""
        from clconv.runtime.executor import Executor

        if self.chosen.plan.launches:
            Executor(self.context, self.chosen.plan, resident).run()

    def _parts(self, role: str, array: Bytes) -> Iterator[tuple[str, Bytes]]:
        """The stretch of an array that each of its buffers holds."""
        start = 0
        for buffer in self.chosen.plan.buffers:
            if buffer.role == role:
                yield buffer.name, array[start : start + buffer.nbytes]
                start += buffer.nbytes
