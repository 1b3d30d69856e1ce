"""Carry out one convolution."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clconv.job import passes
from clconv.job.base import Job
from clconv.problem import Conv
from clconv.timing import Timeline

if TYPE_CHECKING:
    from clconv.runtime.executor import Executor
    from clconv.runtime.opencl import cl

Array = NDArray[Any]


class ConvJob(Job[Conv]):
    def run(self, operands: Mapping[str, Array], timeline: Timeline, repeat: int = 1) -> Array:
        """Compute the output from the arrays named `input`, `weights` and perhaps `bias`."""
        output = np.empty(self.problem.output_shape, self.problem.dtype)
        if output.size:
            executor = self.execute(operands, {}, timeline, repeat)
            with timeline.stage("download", output.nbytes):
                executor.download("output", output)
        return output

    def execute(
        self,
        operands: Mapping[str, Array],
        resident: Mapping[str, cl.Buffer],
        timeline: Timeline,
        repeat: int = 1,
    ) -> Executor:
        """Leave the output on the device. `resident` holds the tensors that are there already."""
        from clconv.runtime.executor import Executor

        def work() -> Executor:
            with timeline.stage("compile"):
                executor = Executor(self.context, self.chosen.plan, resident)
            with timeline.stage("upload", sum(self.problem.tensor_bytes[name] for name in operands)):
                for name, array in operands.items():
                    # A buffer takes raw bytes, so byte order, item type and strides are settled here.
                    executor.upload(name, np.ascontiguousarray(array, self.problem.dtype))
            passes.record_median(executor, passes.first_pass(executor, timeline), repeat, timeline)
            return executor

        executor = self.attempt(work)
        if self.wanted.flag and executor.alarmed():
            warnings.warn(
                "The data holds NaN or Inf, or a sum overflowed. Winograd would spread that over whole "
                "tiles, so those tiles were recomputed by the plain sum, which is slower.",
                RuntimeWarning,
                stacklevel=4,
            )
        return executor
