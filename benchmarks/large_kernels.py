"""Time filters with kernels of every size: `python -m benchmarks.large_kernels`. It prints a Markdown table.

Each call gets a new kernel, so its transform counts. On a CPU the peers are SciPy, on all cores, and OpenCV.
On a GPU they are CuPy's, and all arrays are on the device. The results must agree.
"""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from math import inf, prod
from multiprocessing import get_context
from statistics import geometric_mean
from time import perf_counter
from typing import Any

import numpy as np

import clconv
from benchmarks.calls import warm
from benchmarks.layers import print_cells
from clconv import selector
from clconv.errors import shape_text
from clconv.parse import filter as filters
from clconv.runtime.discovery import index_of, open_device

Shape = tuple[int, ...]
Call = Callable[[Any], Any]  # from a kernel to the result

IMAGE, VOLUME, SIGNAL = (4096, 4096), (128, 512, 512), (2**24,)
CASES: list[tuple[Shape, Shape, str]] = [
    *((IMAGE, (side, side), "noise") for side in (3, 15, 31, 63, 127, 255)),
    *((VOLUME, taps, "noise") for taps in ((7, 7, 7), (15, 31, 31), (31, 63, 63), (63, 63, 63))),
    *((SIGNAL, (taps,), "noise") for taps in (129, 1025, 4097, 65537)),
    *(
        (*each, kind)
        for kind in ("camera", "spots")
        for each in ((IMAGE, (127, 127)), (VOLUME, (31, 63, 63)))
    ),
]
MOST_DIRECT_TAPS = {"cpu": 50, "gpu": 5000}  # beyond which a peer's plain sum is hopeless, and takes minutes
BUILDERS = 8
PEER_ERROR = 1e-5
TURNS, REPEATS = 3, {"cpu": 1, "gpu": 6}


def random_cases(count: int) -> Iterator[tuple[Shape, Shape, str]]:
    """Every extent of the array is a prime, and the kernel's are anything."""
    random = np.random.default_rng(20)

    def prime_from(number: int) -> int:
        return (
            number
            if all(number % each for each in range(2, int(number**0.5) + 1))
            else prime_from(number + 1)
        )

    for number in range(count):
        rank = 1 + number % 3
        side, most = (2**23) ** (1 / rank), (65537, 255, 63)[rank - 1]
        shape = tuple(prime_from(int(side * random.uniform(0.6, 1.5))) for _ in range(rank))
        taps = tuple(int(most ** random.uniform(0.5, 1)) for _ in range(rank))
        yield shape, taps, ("noise", "camera", "spots")[number // 3 % 3]


def operands(shape: Shape, taps: Shape, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Noise gets a kernel of noise. Images get a bell whose tails are 1e-14 of its peak along each axis."""
    random = np.random.default_rng(0)
    kernel = random.standard_normal(taps, np.float32)
    if kind == "noise":
        return random.standard_normal(shape, np.float32), kernel
    squares = sum(np.ix_(*(np.linspace(-8, 8, each) ** 2 for each in taps)))
    bell = (np.exp(-squares / 2) * (1 + 0.1 * np.tanh(kernel))).astype(np.float32)
    array = random.poisson(100, shape).astype(np.float32) if kind == "camera" else np.zeros(shape, np.float32)
    array.flat[random.integers(0, array.size, array.size // 20_000)] = 65535  # hot pixels, or spots
    return array, bell / bell.sum()


def origin_of(taps: Shape) -> tuple[int, ...]:
    """The peers' "same" has an even kernel's centre one tap earlier."""
    return tuple(each % 2 - 1 for each in taps)


def cpu_peers(array: np.ndarray, taps: Shape) -> dict[str, Call]:
    import cv2
    from scipy import fft, ndimage, signal

    def on_all_cores(function: Callable[..., Any], kernel: np.ndarray) -> Any:
        with fft.set_workers(-1):
            return function(array, kernel, "same")

    peers: dict[str, Call] = {
        each.__name__: partial(on_all_cores, each) for each in (signal.fftconvolve, signal.oaconvolve)
    }
    if prod(taps) <= MOST_DIRECT_TAPS["cpu"]:
        peers["ndimage"] = partial(ndimage.convolve, array, mode="constant", origin=origin_of(taps))
    if len(taps) == 2:
        peers["OpenCV"] = lambda kernel: cv2.filter2D(
            array, -1, np.flip(kernel), borderType=cv2.BORDER_CONSTANT
        )
    return peers


def gpu_peers(array: np.ndarray, taps: Shape) -> dict[str, Call]:
    import cupy
    from cupyx.scipy import ndimage, signal

    def waiting(function: Callable[..., Any], kernel: np.ndarray, **keywords: Any) -> Any:
        result = function(resident, cupy.asarray(kernel), **keywords)
        cupy.cuda.Device().synchronize()
        return result

    resident = cupy.asarray(array)
    peers: dict[str, Call] = {
        each.__name__: partial(waiting, each, mode="same") for each in (signal.fftconvolve, signal.oaconvolve)
    }
    if prod(taps) <= MOST_DIRECT_TAPS["gpu"]:
        peers["ndimage"] = partial(waiting, ndimage.convolve, mode="constant", origin=origin_of(taps))
    return peers


def least_ms(calls: dict[str, Call], kernel: np.ndarray, repeats: int) -> dict[str, float]:
    """They take turns, so that all meet the same load.

    A turn on a GPU has several calls, since the first pays for the change from CUDA to OpenCL or back.
    """
    times = dict.fromkeys(calls, inf)
    for _ in range(TURNS):
        for name, call in calls.items():
            for _ in range(repeats):
                kernel = kernel * np.float32(1.001)
                start = perf_counter()
                call(kernel)
                times[name] = min(times[name], 1e3 * (perf_counter() - start))
    return times


def build(index: int, case: tuple[Shape, Shape, str]) -> None:
    """Leave a case's programs in the driver's cache."""
    shape, taps, _ = case
    array, kernel = np.zeros(shape, np.float32), np.random.default_rng(0).standard_normal(taps, np.float32)
    clconv.convolve(clconv.to_device(array, device=index), kernel, mode="constant", origin=origin_of(taps))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--random", type=int, default=9, metavar="N", help="add so many random cases")
    arguments = parser.parse_args()
    context = open_device(arguments.device)
    index, device, ratios = index_of(context), context.device, []
    digits = 1 if device.type == "cpu" else 3
    print(f"{device.name}, {device.compute_units} compute units.\n")
    print_cells(["Array", "Kernel", "Data", "Solver", "clconv, ms", "Best peer", "ms", "Speed-up"])
    print_cells(["---"] * 4 + ["---:", "---", "---:", "---:"])
    cases = [*CASES, *random_cases(arguments.random)]
    if device.type != "cpu":  # where each length of a transform is a program, which is never timed
        with ProcessPoolExecutor(BUILDERS, get_context("spawn")) as builders:
            list(builders.map(partial(build, index), cases))
    for shape, taps, kind in cases:
        array, kernel = operands(shape, taps, kind)
        origin = origin_of(taps)
        problem, _ = filters.with_kernel(array, kernel, filters.Options("constant", origin=origin))
        given = array if device.type == "cpu" else clconv.to_device(array, device=index)
        calls = (cpu_peers if device.type == "cpu" else gpu_peers)(array, taps)
        calls["clconv"] = partial(clconv.convolve, given, mode="constant", origin=origin, device=index)
        if device.type != "cpu":  # until the kernels that are specialised in the background have come
            warm(context, partial(calls["clconv"], kernel))
        ours = clconv.to_host(calls["clconv"](kernel))
        for name, call in calls.items():
            result = call(kernel)
            difference = (result.get() if hasattr(result, "get") else result) - ours
            if not np.linalg.norm(difference) <= PEER_ERROR * np.linalg.norm(ours):
                raise SystemExit(f"{name} and clconv disagree on {problem.key}.")
        times = least_ms(calls, kernel, REPEATS[device.type])
        ms, best = times.pop("clconv"), min(times, key=times.__getitem__)
        solver = selector.rank(problem, device).candidates[0].solver.name
        ratios.append(times[best] / ms)
        figures = f"{ms:,.{digits}f}", best, f"{times[best]:,.{digits}f}", f"{ratios[-1]:.1f}"
        print_cells([shape_text(shape), shape_text(taps), kind, f"`{solver}`", *figures])
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}; least {min(ratios):.2f}.")


if __name__ == "__main__":
    main()
