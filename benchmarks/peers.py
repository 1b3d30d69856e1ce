"""The libraries that clconv is measured against, each behind the same small interface."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np

from clconv.ops import peaks
from clconv.plan import Plan
from clconv.problem import Conv
from clconv.reference.conv import arranged
from clconv.runtime.context import Context
from clconv.runtime.executor import Executor
from clconv.runtime.opencl import cl
from clconv.tuning.stopwatch import time_ms

CROSS_CORRELATION = 151  # CLBlastKernelMode
LAUNCH_MS = 0.03  # more than the host takes for a launch
LONG_STEPS = 2**16  # for a kernel of about a millisecond
GRAPH_CALLS = 4


@dataclass(frozen=True)
class Contender:
    """A convolution of tensors that are on the device already. `gpu_ms` times it without the host's part."""

    enqueue: Callable[[], object]
    wait: Callable[[], object]
    result: Callable[[], np.ndarray]
    gpu_ms: Callable[[], float] | None = None


def queued_ms(executor: Executor) -> float:
    """The host queues short passes while a long kernel keeps the GPU busy, so they run back to back."""
    context, launches = executor.context, len(executor.plan.launches)
    if (ms := time_ms(executor)) > launches * LAUNCH_MS:
        return ms
    long = Executor(context, peaks.multiplying(context.device, 4, 1, 1, LONG_STEPS))
    passes = max(1, int(time_ms(long) / (launches * LAUNCH_MS)))

    def enqueue() -> None:
        for each in (long, *[executor] * passes):
            each.enqueue()

    return (time_ms(SimpleNamespace(enqueue=enqueue, wait=executor.wait)) - time_ms(long)) / passes


def graph_ms(start: Callable[[], object]) -> float:
    import torch

    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(GRAPH_CALLS):
            start()
    return time_ms(SimpleNamespace(enqueue=graph.replay, wait=torch.cuda.synchronize)) / GRAPH_CALLS


def ours(context: Context, problem: Conv, plan: Plan, x: np.ndarray, w: np.ndarray) -> Contender:
    """The operands and the result are NCHW and OIHW here, and in the problem's layouts on the device."""
    usual, usual_weights = f"nc{problem.space}", f"{'io' if problem.transposed else 'oi'}{problem.space}"
    executor = Executor(context, plan)
    executor.poison(each for each in plan.buffers if each.role == "result")
    executor.upload("input", np.ascontiguousarray(arranged(x, usual, problem.layout), problem.dtype))
    executor.upload(
        "weights", np.ascontiguousarray(arranged(w, usual_weights, problem.weight_layout), problem.dtype)
    )

    def result() -> np.ndarray:
        output = np.empty(problem.output_shape, problem.dtype)
        executor.download("output", output)
        return arranged(output, problem.output_layout, usual)

    return Contender(executor.enqueue, executor.wait, result, partial(queued_ms, executor))


def torch_title(context: Context) -> str:
    import torch

    if context.device.type == "cpu":
        return f"torch {torch.__version__} on the CPU"
    return f"cuDNN {torch.backends.cudnn.version()} through torch {torch.__version__}"


def torch_place(context: Context, precision: str) -> str:
    """Where torch is to work. It searches for its best algorithm, and uses TF32 only for tf32."""
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    return "cpu" if context.device.type == "cpu" else "cuda"


def torch_conv(
    context: Context, problem: Conv, x: np.ndarray, w: np.ndarray, channels_last: bool
) -> Contender:
    """cuDNN beside a GPU, and torch's own CPU convolution beside a CPU."""
    import torch

    place = torch_place(context, problem.precision)
    # torch has no channels-last form for one axis, so that becomes a single row.
    axes = problem.volume[1:] if channels_last and len(problem.axes) == 1 else problem.axes
    operands = [torch.from_numpy(each).to(place, getattr(torch, problem.dtype)) for each in (x, w)]
    if channels_last:
        order = torch.channels_last if len(axes) == 2 else torch.channels_last_3d
        operands = [each.unsqueeze(2) if each.ndim == 3 else each for each in operands]
        operands = [each.contiguous(memory_format=order) for each in operands]
    stride, padding, dilation = zip(*((a.stride, a.before, a.dilation) for a in axes), strict=True)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": problem.groups}
    if problem.transposed:
        options["output_padding"] = [axis.before - axis.after for axis in axes]
    convolve = getattr(torch.nn.functional, f"conv{'_transpose' * problem.transposed}{len(axes)}d")
    start = partial(convolve, *operands, **options)
    return Contender(
        start,
        getattr(torch, place).synchronize,
        lambda: start().cpu().numpy().reshape(problem.output_shape),
        partial(graph_ms, start),
    )


def torch_gradient(
    context: Context, layer: Conv, x: np.ndarray, w: np.ndarray, grad: np.ndarray, wrt: str
) -> Contender:
    """The operator that autograd calls, asked for one gradient only."""
    import torch

    place, number = torch_place(context, layer.precision), ("input", "weights").index(wrt)
    operands = [
        torch.from_numpy(each.astype("f4")).to(place, getattr(torch, layer.dtype)) for each in (grad, x, w)
    ]
    stride, padding, dilation = zip(*((a.stride, a.before, a.dilation) for a in layer.axes), strict=True)
    options = stride, padding, dilation, False, [0] * len(stride), layer.groups
    start = partial(
        torch.ops.aten.convolution_backward, *operands, None, *options, [n == number for n in range(3)]
    )
    return Contender(start, getattr(torch, place).synchronize, lambda: start()[number].float().cpu().numpy())


def clblast_convgemm(
    library: ctypes.CDLL, context: Context, problem: Conv, x: np.ndarray, w: np.ndarray
) -> Contender | None:
    """CLBlast's convgemm, in float32 and where it applies: it has no groups and no third axis."""
    if problem.precision != "fp32" or problem.transposed or problem.groups > 1 or len(problem.axes) > 2:
        return None
    output = np.full(problem.output_shape, np.nan, np.float32)
    buffers = [context.buffer_of(each) for each in (x, w, output)]
    sizes = [problem.channels]
    for field in ("size", "taps", "before", "stride", "dilation"):
        sizes += [getattr(axis, field) for axis in problem.volume[1:]]
    arguments = [
        ctypes.c_int(CROSS_CORRELATION),
        *map(ctypes.c_size_t, [*sizes, problem.filters, problem.batch]),
    ]
    for buffer in buffers:
        arguments += [ctypes.c_void_p(buffer.int_ptr), ctypes.c_size_t(0)]
    queue = ctypes.c_void_p(context.plain_queue.int_ptr)

    def start() -> None:
        if status := library.CLBlastSconvgemm(*arguments, ctypes.byref(queue), None):
            raise RuntimeError(f"CLBlastSconvgemm returned {status}")

    def result() -> np.ndarray:
        cl.enqueue_copy(context.queue, output, buffers[-1])
        return output

    return Contender(start, context.plain_queue.finish, result)
