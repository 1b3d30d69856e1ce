"""`clconv.conv_grad_input` and `clconv.conv_grad_weight`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clconv import boxes, selector
from clconv.api import on_host
from clconv.api.conv import run_layer
from clconv.api.findings import Findings
from clconv.api.keywords import naming_keywords
from clconv.api.kinds import is_on_device
from clconv.api.operands import as_input, as_operand, check_out, delivered
from clconv.api.request import CALLS, Request, remembered
from clconv.errors import InputError
from clconv.job.memory import default_budget
from clconv.parse import conv as convs
from clconv.parse.conv import Padding, PerAxis
from clconv.parse.gradient import describe, header
from clconv.problem import BiasGradient, Conv, WeightGradient
from clconv.problem.gradient import adjoint
from clconv.runtime import discovery
from clconv.runtime.transfers import transfers_of
from clconv.stream.slabs import Slab, Slabs, total_of

if TYPE_CHECKING:
    from clconv.api.operands import Out
    from clconv.runtime.arrays import DeviceArray

SMALL_BYTES = 2**24


@naming_keywords
def conv_grad_input(
    input_shape: Sequence[int],
    w: ArrayLike | DeviceArray,
    grad: ArrayLike | DeviceArray,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    layout: str | None = None,
    weight_layout: str | None = None,
    transposed: bool = False,
    output_padding: PerAxis = 0,
    algo: str = "auto",
    solver: str | None = None,
    precision: str | None = None,
    device: int | str | None = None,
    out: Out | None = None,
    wait: bool = True,
) -> Any:
    """The gradient of a layer's input, as `torch.nn.grad.conv2d_input` gives it, for 1 to 3 axes.

    The keywords are those of the forward pass: of `conv`, or with `transposed=True` of `conv_transpose`.

    Args:
        input_shape: That of the layer's input, and so of the result.
        w: The layer's weights.
        grad: The gradient of the layer's plain sum, before any bias or activation. It takes the place that
            `x` has in `conv`: the result is an array of its kind, and its type sets the default precision.

    >>> conv_grad_input([4], [1, 10], [1, 2, 3])
    array([ 1., 12., 23., 30.], dtype=float32)
    """
    options = convs.Options(
        stride, padding, dilation, groups, None, layout, weight_layout, precision, transposed, output_padding
    )
    data, weights = as_input(grad, "gradient"), as_operand("weights", w)

    def parse() -> Request[Conv]:
        x = header("input_shape", input_shape, data.dtype)
        dtype = np.dtype((problem := adjoint(describe(x, weights, data, options))).dtype)
        return Request(problem, selector.constraint(algo, solver), dtype, dtype)

    tensors = "input's gradient", weights.shape, weights.dtype, data.shape, data.dtype
    request = remembered(parse, tensors, (input_shape, vars(options), algo, solver))
    return run_layer(request, data, {"weights": weights}, None, device, out, wait, like=grad)


@naming_keywords
def conv_grad_weight(
    x: ArrayLike | DeviceArray,
    weight_shape: Sequence[int],
    grad: ArrayLike | DeviceArray,
    *,
    with_bias: bool = False,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    layout: str | None = None,
    weight_layout: str | None = None,
    transposed: bool = False,
    output_padding: PerAxis = 0,
    algo: str = "auto",
    solver: str | None = None,
    precision: str | None = None,
    device: int | str | None = None,
    out: Out | None = None,
    wait: bool = True,
) -> Any:
    """The gradient of a layer's weights, as `torch.nn.grad.conv2d_weight` gives it, for 1 to 3 axes.

    The keywords are as for `conv_grad_input`. The same call gives the same bits every time.

    Args:
        x: The layer's input. An h5py, Zarr or Dask array is read a slab at a time.
        weight_shape: That of the layer's weights, and so of the result.
        grad: The gradient of the layer's plain sum. It is on the device if `x` is, and otherwise on the host.
        with_bias: Also give the gradient of the bias. `out` is for that of the weights.
        algo: "auto", "direct", "convgemm" or "winograd".

    Returns:
        A NumPy array, or for pyopencl arrays one of those. With `with_bias`, a pair of them.

    >>> conv_grad_weight([1, 2, 3, 4], [2], [1, 0, 10], with_bias=True)
    (array([31., 42.], dtype=float32), array([11.], dtype=float32))
    """
    options = convs.Options(
        stride, padding, dilation, groups, None, layout, weight_layout, precision, transposed, output_padding
    )
    data, given = as_input(x), as_input(grad, "gradient")
    if is_on_device(data) != is_on_device(given):
        raise InputError(
            "Only one of the input and the gradient is on a device. Move the other with clconv.to_device."
        )

    def summed(kind: type[WeightGradient], algo: str, solver: str | None, out: Out | None) -> Any:
        def parse() -> Request[WeightGradient]:
            w = header("weight_shape", weight_shape, data.dtype)
            dtype = np.dtype((problem := kind.of(describe(data, w, given, options))).dtype)
            return Request(problem, selector.constraint(algo, solver, kind), dtype, dtype)

        tensors = kind, data.shape, data.dtype, given.shape, given.dtype
        request = remembered(parse, tensors, (weight_shape, vars(options), algo, solver))
        if out is not None:
            check_out(
                out, data if is_on_device(data) else None, request.problem.output_shape, request.output_type
            )
        operands = kind.operands(data, given, transposed)
        if is_on_device(data):
            return on_the_device(request, operands, device, out, wait)
        return delivered(on_the_host(request, operands, device), out)

    weights = summed(WeightGradient, algo, solver, out)
    return (weights, summed(BiasGradient, "auto", None, None)) if with_bias else weights


def on_the_device(
    request: Request[WeightGradient],
    operands: Mapping[str, DeviceArray],
    device: int | str | None,
    out: Any,
    wait: bool,
) -> DeviceArray:
    from clconv.api import on_device
    from clconv.runtime import arrays

    if request.problem.terms:
        return on_device.run(request, CALLS, operands, device, out, wait)
    queue = arrays.queue_for(operands, device).handle
    zeros = (
        arrays.DeviceArray(queue, request.problem.output_shape, request.output_type) if out is None else out
    )
    zeros.set(np.zeros(zeros.shape, zeros.dtype), queue)
    return zeros


def on_the_host(
    request: Request[WeightGradient], operands: Mapping[str, Any], device: int | str | None
) -> NDArray[Any]:
    problem, transfers = request.problem, transfers_of(discovery.open_device(device))
    # Asking for the free memory takes longer than a small job.
    budget = default_budget() if problem.least_bytes > SMALL_BYTES else transfers.context.device.memory_bytes

    def result_of(slab: Slab) -> NDArray[Any]:
        parts: dict[str, Any] = {
            name: as_operand(name, operands[name][boxes.slices(box)]) for name, box in slab.boxes.items()
        }
        result = np.empty(problem.output_shape, slab.problem.dtype)
        on_host.run(
            request._replace(problem=slab.problem), CALLS, transfers, parts.pop("input"), result, others=parts
        )
        return result

    total, overflowed = total_of(problem, map(result_of, Slabs.of(problem, transfers.context.device, budget)))
    Findings(overflows=overflowed).warn(problem.layer)
    return total
