"""`clconv filter`: a kernel from a file, a Gaussian or a box."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from numpy.typing import NDArray

from clconv import files
from clconv.commands import shared
from clconv.commands.sums import Command
from clconv.describe import filter as filters
from clconv.describe import grids
from clconv.files import values
from clconv.files.tensor import Tensor
from clconv.job.filter import FilterJob
from clconv.problem import Filter


def apply(
    spec: str,
    kernel: str | None,
    sigmas: Sequence[float] | None,
    sizes: Sequence[int] | None,
    destination: str | None,
    options: filters.Options,
    settings: shared.Settings,
) -> None:
    """One of `kernel`, `sigmas` and `sizes` is given."""
    command = Command(Filter, destination, settings)
    inputs = [source := values.locate(spec)]
    if kernel is not None:
        tensor, array = kernel_in(kernel, len(filters.axes_of(source, options)))
        inputs.append(tensor)
        problem, taps = filters.with_kernel(source, array, options)
    elif sigmas is not None:
        problem, taps = filters.gaussian(source, sigmas, options)
    else:
        problem, taps = filters.box(source, sizes or (), options)
    problem = problem.widened() if source.packing else problem
    command.carry_out(problem, inputs, partial(FilterJob, taps=taps), taps.outside)


def kernel_in(spec: str, axes: int) -> tuple[Tensor, NDArray[Any]]:
    """A table with one row or one column also serves as a kernel of one axis."""
    path, name = files.split(spec)
    if name is None and path.suffix.lower() in grids.SUFFIXES and files.content_of(path) is None:
        table = grids.read(path)
        return Tensor(path, None), table.ravel() if axes == 1 and 1 in table.shape else table
    tensor = values.locate(spec)
    filters.check_kernel(tensor)
    return tensor, values.read(tensor)
