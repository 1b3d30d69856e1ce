"""The libraries that clconv is measured against, each behind the same small interface."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clconv.plan import Plan
from clconv.problem import Conv
from clconv.runtime.context import Context
from clconv.runtime.executor import Executor
from clconv.runtime.opencl import cl

CROSS_CORRELATION = 151  # CLBlastKernelMode


@dataclass(frozen=True)
class Contender:
    """A convolution of tensors that are on the device already."""

    enqueue: Callable[[], object]
    wait: Callable[[], object]
    result: Callable[[], np.ndarray]


def ours(context: Context, problem: Conv, plan: Plan, x: np.ndarray, w: np.ndarray) -> Contender:
    output = np.full(problem.output_shape, np.nan, problem.dtype)
    executor = Executor(context, plan)
    for name, array in (("input", x), ("weights", w), ("output", output)):
        executor.upload(name, array)

    def result() -> np.ndarray:
        executor.download("output", output)
        return output

    return Contender(executor.enqueue, executor.wait, result)


def torch_title(context: Context) -> str:
    import torch

    if context.device.type == "cpu":
        return f"torch {torch.__version__} on the CPU"
    return f"cuDNN {torch.backends.cudnn.version()} through torch {torch.__version__}, TF32 off, NCHW"


def torch_conv(context: Context, problem: Conv, x: np.ndarray, w: np.ndarray) -> Contender:
    """cuDNN beside a GPU, and torch's own CPU convolution beside a CPU."""
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    place = "cpu" if context.device.type == "cpu" else "cuda"
    convolve = getattr(torch.nn.functional, f"conv{len(problem.axes)}d")
    stride, padding, dilation = zip(*((a.stride, a.before, a.dilation) for a in problem.axes), strict=True)
    operands = torch.from_numpy(x).to(place), torch.from_numpy(w).to(place)

    def start() -> torch.Tensor:
        return convolve(*operands, None, stride, padding, dilation, problem.groups)

    return Contender(start, getattr(torch, place).synchronize, lambda: start().cpu().numpy())


def clblast_convgemm(
    library: ctypes.CDLL, context: Context, problem: Conv, x: np.ndarray, w: np.ndarray
) -> Contender | None:
    """CLBlast's convgemm, where it applies: it has no groups and no third axis."""
    if problem.groups > 1 or len(problem.axes) > 2:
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
