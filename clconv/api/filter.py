"""`clconv.convolve`, `clconv.correlate` and `clconv.gaussian`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from clconv import selector
from clconv.api.arrays import fetched
from clconv.api.keywords import naming_keywords
from clconv.api.kinds import numbered
from clconv.api.operands import as_input, as_operand
from clconv.api.request import Request, remembered
from clconv.api.windowed import compute
from clconv.job.filter import packed_taps, whole_taps
from clconv.parse import filter as filters
from clconv.parse.axis_names import Axes
from clconv.problem import Filter, Taps
from clconv.problem.taps import traits_of

if TYPE_CHECKING:
    from clconv.api.operands import Operand, Out
    from clconv.runtime.arrays import DeviceArray


@naming_keywords
def convolve(
    a: ArrayLike | DeviceArray,
    kernel: ArrayLike | DeviceArray,
    *,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    axes: Axes | None = None,
    normalize: bool = False,
    nan: str = "keep",
    dtype: DTypeLike | None = None,
    algo: str = "auto",
    solver: str | None = None,
    precision: str | None = None,
    device: int | str | None = None,
    out: Out | None = None,
    wait: bool = True,
) -> Any:
    """Convolve `a` with `kernel`, as `scipy.ndimage.convolve` does.

    Args:
        a: An array of real numbers, of any rank.
        kernel: It has an axis for each of `axes`, in the array's order. Up to three have several taps.
        mode: What lies past the ends: "reflect", "mirror", "nearest", "wrap" or "constant". One for all of
            `axes`, or one for each.
        cval: That constant.
        origin: Moves the kernel's centre: one number, or one for each of `axes`. As in SciPy, if `axes`
            names all, the origins go in the array's order.
        axes: The axes that the kernel lies along. By default, all. A `DataArray`'s may be named.
        normalize: Divide the kernel by its sum first.
        nan: With "keep", a NaN spoils each window that holds it. Otherwise a window takes its numbers alone,
            scaled up to the kernel's sum. "ignore" leaves the NaN cells NaN, and "fill" computes them too.
        dtype: The result's type; an integer type rounds and clips. By default that of a float input, and
            otherwise float32.
        algo: As `--algo` of `clconv filter`, such as "direct" or "fft". By default the fastest.
        solver: One exact solver, such as "stencil-direct".
        precision: That of the sums, "fp32" or "fp64". By default fp64 if the input or `dtype` is float64.
        device: An index into `devices()`, "cpu", "gpu", or part of a name.
        out: An array of the result's shape and type, on the input's side, to fill and return. On the host,
            that may be an h5py or Zarr array.
        wait: With False and a pyopencl array, return once the work is queued. The result's `events` hold it.

    Returns:
        A NumPy array of `a`'s shape. If `a` is a `pyopencl.array.Array`, so is the result, on the same queue.
        A `DataArray` gives a `DataArray`, and a Dask array a Dask array.

    Raises:
        Error: For bad arguments, and when the device fails.

    >>> convolve(np.array([100, 100, 90, 80, 80], np.uint16), [1, 0, -1])
    array([  0., -10., -20., -10.,   0.], dtype=float32)
    """
    array = as_input(a)
    options = filters.Options(mode, cval, origin, numbered(axes, a), dtype, precision, False, normalize, nan)
    request = with_kernel(array, kernel, options, algo, solver, wait)
    return compute(request, array, {}, device=device, out=out, wait=wait, like=a)


@naming_keywords
def correlate(
    a: ArrayLike | DeviceArray,
    kernel: ArrayLike | DeviceArray,
    *,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    axes: Axes | None = None,
    normalize: bool = False,
    nan: str = "keep",
    dtype: DTypeLike | None = None,
    algo: str = "auto",
    solver: str | None = None,
    precision: str | None = None,
    device: int | str | None = None,
    out: Out | None = None,
    wait: bool = True,
) -> Any:
    """As `convolve`, but the kernel is not flipped: `scipy.ndimage.correlate`.

    >>> correlate([1, 2, 4], [-1, 1], mode="nearest")
    array([0., 1., 2.], dtype=float32)
    """
    array = as_input(a)
    options = filters.Options(mode, cval, origin, numbered(axes, a), dtype, precision, True, normalize, nan)
    request = with_kernel(array, kernel, options, algo, solver, wait)
    return compute(request, array, {}, device=device, out=out, wait=wait, like=a)


@naming_keywords
def gaussian(
    a: ArrayLike | DeviceArray,
    sigma: float | Sequence[float],
    *,
    order: int | Sequence[int] = 0,
    truncate: float = 4.0,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    axes: Axes | None = None,
    nan: str = "keep",
    dtype: DTypeLike | None = None,
    algo: str = "auto",
    solver: str | None = None,
    precision: str | None = None,
    device: int | str | None = None,
    out: Out | None = None,
    wait: bool = True,
) -> Any:
    """Blur `a` as `scipy.ndimage.gaussian_filter` does. The other arguments are those of `convolve`.

    Args:
        sigma: The standard deviation in items: one number, or one for each of `axes`, of which there may be
            any number.
        order: Take this derivative of the Gaussian: likewise one number, or one for each axis.
        truncate: The kernel reaches so many sigmas to each side.

    >>> gaussian([0, 0, 100, 0, 0], 0.5, dtype="uint8")
    array([ 0, 11, 79, 11,  0], dtype=uint8)
    """
    array, window = as_input(a), (mode, cval, 0, numbered(axes, a), dtype, precision)

    def parse() -> Request[Filter]:
        options = filters.Options(*window, nan=nan)
        return request_for(*filters.gaussian(array, sigma, options, order, truncate), algo, solver)

    request = remembered(
        parse, ("gaussian", array.shape, array.dtype), (sigma, order, truncate, window, nan, algo, solver)
    )
    return compute(request, array, {}, device=device, out=out, wait=wait, like=a)


def with_kernel(
    array: Operand,
    kernel: ArrayLike | DeviceArray,
    options: filters.Options,
    algo: str,
    solver: str | None,
    wait: bool,
) -> Request[Filter]:
    """The kernel's values choose the plan, so one that is on a device is fetched.

    Most kernels have so little say that a new one can take the request of another.
    """
    taps = as_operand("kernel", kernel)
    filters.check_kernel(taps)
    values = taps if isinstance(taps, np.ndarray) else fetched(taps, after_its_queue=wait)

    def request_by(contents: Hashable) -> Request[Filter]:
        return remembered(
            lambda: request_for(*filters.with_kernel(array, values, options), algo, solver),
            ("kernel", array.shape, array.dtype, values.shape, values.dtype, contents),
            (vars(options), algo, solver),
            values.nbytes + 8 * values.size,
        )

    if not options.normalize and (traits := traits_of(values)):
        request = request_by(traits)
        if type(request.problem) is Filter and request.output_type.kind == "f":
            weights = whole_taps(request.problem, values, not options.correlate, request.outside)
            return request._replace(parameters={"weights": weights}.__getitem__)
    return request_by(values.tobytes())


def request_for(problem: Filter, taps: Taps, algo: str, solver: str | None) -> Request[Filter]:
    wanted, parameters = selector.constraint(algo, solver, Filter), partial(packed_taps, problem, taps)
    return Request(
        problem, wanted, np.dtype(problem.stored), np.dtype(problem.dtype), parameters, taps.outside
    )
