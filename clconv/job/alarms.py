"""What kernels tell the host of the data that they met, and the warnings that follow from it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv import selector
from clconv.ops.deconvolution import tallies
from clconv.ops.outputs import CLIPPED, clipped_in, none_clipped
from clconv.plan import NON_FINITE

# By their buffers' names. They go to the device before a pass, and come back after it.
Alarms = Mapping[str, NDArray[Any]]

REPAIRED = (
    "The data holds NaN or Inf, or a sum overflowed. Winograd would spread that over whole tiles, so those "
    "tiles were repaired, which can be far slower."
)
NEGATIVE_DATA = (
    "The image has negative values, which were taken as 0. If a background was subtracted from it, "
    "deconvolve the original with --background."
)


def watched(
    chosen: selector.Candidate,
    wanted: selector.Constraint,
    shape: Sequence[int],
    kept: Sequence[int] | None = None,
) -> Alarms:
    """Of an output of this shape, the caller may keep only a corner.

    A repaired result is right, so only a user who asked for the solver hears of it.
    """
    alarms = {}
    if NON_FINITE in chosen.plan.alarms and wanted.flag is not None:
        alarms[NON_FINITE.name] = np.zeros(1, np.int32)
    if CLIPPED in chosen.plan.alarms:
        alarms[CLIPPED.name] = none_clipped(shape, kept or shape)
    for each in (each for each in chosen.plan.alarms if each.name in tallies.REPORTS):
        alarms[each.name] = tallies.empty(each)
    return alarms


def were_repaired(alarms: Alarms) -> bool:
    return bool(alarms.get(NON_FINITE.name))


def clipped(alarms: Alarms) -> int:
    return clipped_in(alarms[CLIPPED.name]) if CLIPPED.name in alarms else 0


def has_negatives(alarms: Alarms) -> bool:
    return any(alarms[name]["least"][0] < 0 for name in tallies.REPORTS if name in alarms)


def divergences(alarms: Alarms) -> NDArray[np.float64] | None:
    """A deconvolution's after each iteration, over the numbers of their cells. Both add up over tiles."""
    report = next((alarms[name] for name in tallies.REPORTS if name in alarms), None)
    return None if report is None else np.array([report["sum"][1:], report["count"][1:]], np.float64)


def clipping_warning(count: int, dtype: str, output: str = "the output") -> str:
    limits = np.iinfo(dtype)
    return (
        f"{count:,} {'value' if count == 1 else 'values'} of {output} did not fit {dtype}, and "
        f"{'was' if count == 1 else 'were'} clipped to {limits.min} or {limits.max}. Use --dtype float32."
    )
