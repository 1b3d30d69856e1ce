"""Time the public functions by the wall clock: `python -m benchmarks.calls PART...`.

layers     `Convolution` on device arrays beside torch, and beside its own kernels
overheads  what a repeated call on device arrays takes beyond its kernels
arrays     Gaussians from NumPy to NumPy, beside CuPy on a GPU and SciPy on a CPU
fft        layers with long kernels, by `auto` and by `algo="fft"`
shapes     the first call with each new batch size or length

Every result is checked before it is timed.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter

import numpy as np
from scipy import ndimage

import clconv
from benchmarks import peers
from benchmarks.layers import PEER_ERRORS, RANDOM_SEED, REFERENCE_SHARE, print_cells, settle, verify
from benchmarks.random_layers import random_layers
from clconv import reference, selector
from clconv.job import call
from clconv.parse import conv, keys, tables, transpose
from clconv.parse import filter as filters
from clconv.problem import Conv, Problem
from clconv.reference.conv import arranged
from clconv.runtime.context import Context
from clconv.runtime.discovery import open_device
from clconv.tuning.fixtures import Fixture
from clconv.tuning.stopwatch import time_ms

RANDOM = np.random.default_rng(0)
WARM_SECONDS = {"gpu": 0.1, "cpu": 3}  # of calls, by when they have changed to specialised kernels
SAMPLE_SECONDS = 0.1
LONG_KERNELS = (
    "ncw=8x16x16384/oiw=16x16x1025/pad=512",
    "nchw=4x16x128x128/oihw=16x16x15x15/pad=7",
    "nchw=8x64x56x56/oihw=64x1x31x31/pad=15/groups=64",
)


def print_head(*headings: str) -> None:
    print()
    print_cells(headings)
    print_cells(["---", *["---:"] * (len(headings) - 1)])


def each_ms(work: Callable[[], object], least: int = 5, seconds: float = SAMPLE_SECONDS) -> float:
    """The median of single calls."""
    times: list[float] = []
    while len(times) < least or sum(times) < seconds:
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return median(times) * 1e3


def warm(context: Context, work: Callable[[], object], layers: int = 1) -> None:
    """Several `layers` each pay for their own builds."""
    work()
    each_ms(work, 2, layers * WARM_SECONDS[context.device.type])
    call.BUILDER.submit(int).result()
    settle(context)


def kernels_ms(context: Context, problem: Problem, wanted: selector.Constraint, once: bool) -> float:
    """Of a call's plan, back to back. `once` adds the launches that depend on the weights alone."""
    plan = selector.choose(selector.rank(problem, context.device), wanted).plan
    launches = tuple(each for each in plan.launches if once or not each.once)
    executor = Fixture(context, problem).executor(replace(plan, specialised=True))
    executor.run()
    settle(context)
    return time_ms(
        type(executor)(context, replace(plan, launches=launches, specialised=True), executor.buffers)
    )


def keywords_of(problem: Conv) -> dict[str, object]:
    stride, padding, dilation = zip(
        *((a.stride, (a.before, a.after), a.dilation) for a in problem.axes), strict=True
    )
    return {
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "groups": problem.groups,
        "precision": problem.precision,
        "layout": problem.layout,
        "weight_layout": problem.weight_layout,
    }


def layers(context: Context, arguments: argparse.Namespace) -> None:
    if arguments.random:
        listed = [(each.key, each) for each in random_layers(arguments.random, RANDOM_SEED, context.device)]
    else:
        listed = tables.read(arguments.shapes)
    print(f"\n{peers.torch_title(context)}")
    for precision in arguments.precision:
        print_head(
            f"Layer, {precision}", "torch, ms", "Call, ms", "Kernels, ms", "Speed-up", "Kernels' speed-up",
            "First calls, ms", "Waiting, us more",
        )  # fmt: skip
        rows = [
            layer_row(context, name, layer.varied(min(layer.batch, arguments.batch), precision), arguments)
            for name, layer in listed
        ]
        calls, kernels, waits = zip(*rows, strict=True)
        print(f"\n- calls: geometric mean {geometric_mean(calls):.2f}, least {min(calls):.2f}")
        print(f"- kernels: geometric mean {geometric_mean(kernels):.2f}, least {min(kernels):.2f}")
        print(f"- a waiting call beyond its kernels: median {median(waits):.0f} us, most {max(waits):.0f}")


def layer_row(
    context: Context, name: str, usual: Conv, arguments: argparse.Namespace
) -> tuple[float, float, float]:
    x, w = (RANDOM.standard_normal(shape, np.float32) for shape in (usual.input_shape, usual.weight_shape))
    expected = reference.Expected(usual, x, w, None, REFERENCE_SHARE)
    problem = replace(usual, layout=f"n{usual.space}c") if arguments.channels_last else usual
    given = np.ascontiguousarray(arranged(x, usual.layout, problem.layout), problem.dtype)
    layer = clconv.Convolution(w, **keywords_of(problem))
    there = clconv.to_device(given, device=arguments.device)
    ours = peers.Contender(
        partial(layer, there, wait=False),
        there.queue.finish,
        lambda: arranged(clconv.to_host(layer(there)), problem.layout, usual.layout),
    )
    first = ours.result()
    general = each_ms(partial(layer, there), 3, 0)
    warm(context, partial(layer, there))
    chosen = selector.choose(selector.rank(problem, context.device), selector.constraint())
    verify(ours, expected, chosen.accuracy.bound, name)
    if not np.array_equal(first, ours.result()):
        raise SystemExit(f"The specialised kernels change the result of {name}.")
    settle(context)
    call_ms, waiting = time_ms(ours), each_ms(partial(layer, there))
    kernels = kernels_ms(context, problem, selector.constraint(), once=False)

    theirs = peers.torch_conv(context, usual, x, w, arguments.channels_last)
    verify(theirs, expected, PEER_ERRORS[problem.precision], f"torch on {name}")
    settle(context)
    peer = time_ms(theirs)
    figures = peer / call_ms, peer / kernels, (waiting - kernels) * 1e3
    times = (f"{ms:.3f}" for ms in (peer, call_ms, kernels))
    print_cells(
        [name, *times, f"{figures[0]:.2f}", f"{figures[1]:.2f}", f"{general:.3f}", f"{figures[2]:.0f}"]
    )
    return figures


def overheads(context: Context, arguments: argparse.Namespace) -> None:
    scale = 8 if context.device.type == "cpu" else 1
    shapes = (4096 // scale,) * 2, (8 // scale, 128, 56, 56), (128, 128, 3, 3), (5, 5)
    image, x, w, kernel = (RANDOM.standard_normal(shape, np.float32) for shape in shapes)
    picture, features, weights = (clconv.to_device(each, device=arguments.device) for each in (image, x, w))
    layer = conv.describe(x, w, None, conv.Options(padding=1))
    is_layer = lambda result: not reference.Expected(layer, x, w, None).judge(result, layer.error_bound).fault  # noqa: E731
    is_near = lambda truth: lambda result: np.allclose(result, truth, atol=1e-4)  # noqa: E731
    cases = {
        "conv, weights on the device": (partial(clconv.conv, features, weights, padding=1), layer, is_layer),
        "conv, weights on the host": (partial(clconv.conv, features, w, padding=1), layer, is_layer),
        "gaussian": (
            partial(clconv.gaussian, picture, 2),
            filters.gaussian(image, 2, filters.Options())[0],
            is_near(ndimage.gaussian_filter(image, 2)),
        ),
        "convolve": (
            partial(clconv.convolve, picture, kernel),
            filters.with_kernel(image, kernel, filters.Options())[0],
            is_near(ndimage.convolve(image, kernel)),
        ),
        "transpose": (
            partial(clconv.transpose, picture),
            transpose.describe(image, transpose.Options()),
            is_near(image.T),
        ),
    }
    print_head("Repeated call", "Call, ms", "Kernels, ms", "Beyond them, ms", "Without waiting, ms")
    for name, (work, problem, is_right) in cases.items():
        warm(context, work)
        if not is_right(clconv.to_host(work())):
            raise SystemExit(f"{name} is wrong.")
        wanted = selector.constraint("auto" if problem.flops else "copy", kind=type(problem))
        ms, kernels = each_ms(work), kernels_ms(context, problem, wanted, once="host" not in name)
        ahead = time_ms(peers.Contender(partial(work, wait=False), picture.queue.finish, work))
        print_cells([name, *(f"{each:.3f}" for each in (ms, kernels, ms - kernels, ahead))])


def arrays(context: Context, arguments: argparse.Namespace) -> None:
    """Both sides give float32."""
    if context.device.type == "cpu":
        title, cases = (
            "SciPy",
            [((64, 64), "f4", 2), ((64, 64), "f4", 1), ((512, 512), "f4", 2), ((64, 512, 512), "u2", 2)],
        )
        peer = partial(ndimage.gaussian_filter, output=np.float32)
    else:
        import cupy
        from cupyx.scipy.ndimage import gaussian_filter

        title = f"CuPy {cupy.__version__}"
        large = [
            ((200, 1000, 1000), 2),
            ((200, 1000, 1000), (0, 2, 2)),
            ((14142, 14142), 2),
            ((2048, 2048), 2),
            ((64, 64), 2),
        ]
        cases = [(shape, "u2", sigma) for shape, sigma in large]

        def peer(array: np.ndarray, sigma: object) -> np.ndarray:
            return gaussian_filter(cupy.asarray(array), sigma, output=np.float32).get()

    print_head("Gaussian", "clconv, ms", f"{title}, ms", "Speed-up")
    for shape, dtype, sigma in cases:
        array = RANDOM.integers(0, 4096, shape, np.uint16).astype(dtype)
        ours, theirs = (
            partial(clconv.gaussian, array, sigma, device=arguments.device),
            partial(peer, array, sigma),
        )
        warm(context, ours)
        if np.abs(ours() - theirs()).max() > 0.01:
            raise SystemExit(f"The Gaussian of {shape} is wrong.")
        ms, peer_ms = each_ms(ours, seconds=0.5), each_ms(theirs, seconds=0.5)
        name = f"{' x '.join(map(str, shape))} {array.dtype}, sigma {sigma}"
        print_cells([name, f"{ms:.3f}", f"{peer_ms:.3f}", f"{peer_ms / ms:.2f}"])


def fft(context: Context, arguments: argparse.Namespace) -> None:
    print_head("Layer", "auto, ms", "fft, ms")
    for problem in map(keys.parse, LONG_KERNELS):
        x, w = (
            RANDOM.standard_normal(shape, np.float32) for shape in (problem.input_shape, problem.weight_shape)
        )
        expected, times = reference.Expected(problem, x, w, None, 1 / 64), []
        for algo in ("auto", "fft"):
            work = partial(
                clconv.Convolution(w, **keywords_of(problem), algo=algo, device=arguments.device), x
            )
            warm(context, work)
            if expected.judge(work(), 1e-5).fault:
                raise SystemExit(f"{algo} is wrong on {problem.key}.")
            settle(context)
            times.append(each_ms(work))
        print_cells([problem.key, *(f"{each:.1f}" for each in times)])


def shapes(context: Context, arguments: argparse.Namespace) -> None:
    """For an empty cache of programs, set CLCONV_CACHE_DIR to a new folder, and CUDA_CACHE_DISABLE to 1."""
    resnet18 = [(3, 64, 224, 7, 2), (64, 64, 56, 3, 1)]
    for width, side in ((64, 56), (128, 28), (256, 14)):
        resnet18 += [(width, 2 * width, side, taps, 2) for taps in (3, 1)] + [
            (2 * width, 2 * width, side // 2, 3, 1)
        ]
    runs = {
        f"ResNet-18, batch {batch}": [
            ((batch, c, side, side), (k, c, taps, taps), s) for c, k, side, taps, s in resnet18
        ]
        for batch in (1, 2, 3, 4, 8)
    }
    runs |= {
        f"Audio, {length:,} samples": [((1, 32, length), (32, 32, 9), 1)]
        for length in (16000, 16001, 22050, 48000, 96001)
    }
    print_head("New shape", "First run, ms", "Second run, ms")
    for name, sizes in runs.items():
        seconds = np.zeros(2)
        for x_shape, w_shape, stride in sizes:
            x, w = (RANDOM.standard_normal(shape, np.float32) for shape in (x_shape, w_shape))
            options = {"stride": stride, "padding": w_shape[-1] // 2}
            for number in range(2):
                start = perf_counter()
                result = clconv.conv(x, w, **options, device=arguments.device)
                seconds[number] += perf_counter() - start
            problem = conv.describe(x, w, None, conv.Options(**options))
            if reference.Expected(problem, x, w, None, 1 / 64).judge(result, 1e-5).fault:
                raise SystemExit(f"{problem.key} is wrong.")
            settle(context)
        print_cells([name, *(f"{each * 1e3:.0f}" for each in seconds)])


def main() -> None:
    parts = {each.__name__: each for each in (layers, overheads, arrays, fft, shapes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--shapes", type=Path, default=Path(__file__).with_name("shapes.csv"))
    parser.add_argument("--random", type=int, metavar="COUNT", help="draw this many layers instead")
    parser.add_argument("--precision", nargs="+", choices=("fp32", "tf32", "fp16"), default=["fp32"])
    parser.add_argument("--batch", type=int, default=2**31, help="cut larger batches down to this")
    parser.add_argument("--channels-last", action="store_true", help="give both sides' layers NHWC tensors")
    parser.add_argument("--device", help="as for `clconv run`")
    arguments = parser.parse_args()
    context = open_device(arguments.device)
    print(f"{context.device.name}, driver {context.device.driver}")
    for part in arguments.parts:
        parts[part](context, arguments)


if __name__ == "__main__":
    main()
