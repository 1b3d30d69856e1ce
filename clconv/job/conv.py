"""Carry out one convolution."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clconv import selector
from clconv.errors import InputError, size_text
from clconv.job import passes
from clconv.problem import Conv
from clconv.timing import Timeline

if TYPE_CHECKING:
    from clconv.runtime.context import Context
    from clconv.runtime.executor import Executor
    from clconv.runtime.opencl import cl

Array = NDArray[Any]


def check_host_memory(problem: Conv, max_memory: int | None = None) -> None:
    """Refuse a job that is too large before a file is read or a device opened."""
    needs = f"The input, weights and output take {size_text(problem.least_bytes)}"
    if max_memory is not None and problem.least_bytes > max_memory:
        raise InputError(
            f"{needs}, but --max-memory is {size_text(max_memory)}. Raise it, or split the batch."
        )
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if problem.least_bytes > installed:
        raise InputError(f"{needs}, but this machine has {size_text(installed)} of memory. Split the input.")


@dataclass(frozen=True)
class ConvJob:
    """A problem, with the device and the plan that will solve it."""

    problem: Conv
    context: Context
    chosen: selector.Candidate
    named: bool  # whether the user asked for this algorithm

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

        with timeline.stage("compile"):
            executor = Executor(self.context, self.chosen.plan, resident)
        with timeline.stage("upload", sum(self.problem.tensor_bytes[name] for name in operands)):
            for name, array in operands.items():
                # A buffer takes raw bytes, so byte order, item type and strides are settled here.
                executor.upload(name, np.ascontiguousarray(array, self.problem.dtype))

        passes.record_median(executor, passes.first_pass(executor, timeline), repeat, timeline)

        if self.named and executor.alarmed():
            warnings.warn(
                "The data holds NaN or Inf, or a sum overflowed. Winograd would spread that over whole "
                "tiles, so those tiles were recomputed by the plain sum, which is slower.",
                RuntimeWarning,
                stacklevel=4,
            )
        return executor
