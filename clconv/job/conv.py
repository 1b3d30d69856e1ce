"""Carry out one convolution."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clconv.errors import InputError
from clconv.job import passes
from clconv.job.base import Job
from clconv.problem import Conv
from clconv.timing import Timeline

if TYPE_CHECKING:
    from clconv.runtime.executor import Executor
    from clconv.runtime.opencl import cl

Array = NDArray[Any]
CALLER_LEVEL = 5  # of the stack, from a warning in `execute` to whoever called the public function


class ConvJob(Job[Conv]):
    """Operands are named `input`, `weights` and perhaps `bias`.

    The first run prepares the weights and the bias. Later runs keep those, and take only a new input.
    """

    _prepared: Executor | None = None

    def run(self, operands: Mapping[str, Array], timeline: Timeline, repeat: int = 1) -> Array:
        output = np.empty(self.problem.output_shape, self.problem.dtype)
        if output.size:
            executor = self.execute(operands, {}, timeline, repeat)
            with timeline.stage("download", output.nbytes):
                executor.download("output", output)
            if self.problem.precision == "fp16" and overflowed(output, operands.values()):
                warnings.warn(
                    "Some outputs are too large for float16, and became Inf. Use --precision fp32.",
                    RuntimeWarning,
                    stacklevel=CALLER_LEVEL - 1,
                )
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
                    executor.upload(name, self.as_stored(name, array))
            passes.record_median(executor, passes.first_pass(executor, timeline), repeat, timeline)
            for name in resident:
                del executor.buffers[name]  # they are the caller's to free
            return executor

        if (executor := self._prepared) is None:
            executor = self._prepared = self.attempt(work)
        else:
            if "input" in operands:
                executor.upload("input", self.as_stored("input", operands["input"]))
            executor.replay(resident)
        if self.wanted.flag and executor.alarmed():
            warnings.warn(
                "The data holds NaN or Inf, or a sum overflowed. Winograd would spread that over whole "
                "tiles, so those tiles were recomputed by the plain sum, which is slower.",
                RuntimeWarning,
                stacklevel=CALLER_LEVEL,
            )
        return executor

    def as_stored(self, name: str, array: Array) -> Array:
        """A buffer takes raw bytes, so byte order, item type and strides are settled here."""
        dtype = self.problem.dtype
        try:
            with np.errstate(over="raise", under="ignore"):
                return np.ascontiguousarray(array, dtype)
        except FloatingPointError:
            raise InputError(
                f"Some values of the {name} are too large for {dtype}, which ends at "
                f"{np.finfo(dtype).max:.5g}. Use --precision {'fp32' if dtype == 'float16' else 'fp64'}."
            ) from None


def overflowed(halves: Array, operands: Iterable[Array]) -> bool:
    # NumPy compares halves slowly, but as integers, Inf and NaN are the largest of either sign.
    non_finite = halves.view(np.int16).max() >= 0x7C00 or halves.view(np.uint16).max() >= 0xFC00
    return bool(non_finite) and all(np.isfinite(each).all() for each in operands)
