"""Time clconv's transposes: `python -m benchmarks.transposes`.

On a GPU they are set beside a copy kernel and torch, and on a CPU beside NumPy. It prints Markdown tables.
Every result is checked before it is timed.
"""

import argparse
from collections.abc import Callable
from math import gcd, isqrt
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import clconv
from benchmarks import peers
from benchmarks.layers import print_cells
from clconv import boxes, selector
from clconv.errors import shape_text, size_text
from clconv.integers import ceil_div, round_up
from clconv.ops import peaks
from clconv.ops.c_types import c_type
from clconv.plan import Plan
from clconv.problem import Transpose
from clconv.problem.transpose import merge
from clconv.runtime.context import Context
from clconv.runtime.discovery import open_device
from clconv.runtime.executor import Executor
from clconv.runtime.opencl import cl
from clconv.tuning.stopwatch import time_ms

GROUP = 256
LARGEST_GRID = 2**30
TYPES = {1: "uint8", 2: "int16", 4: "float32", 8: "float64", 16: "complex128"}


def case(*shape: int, axes: tuple[int, ...] = (1, 0), dtype: str = "float32") -> Transpose:
    return Transpose(shape, axes, np.dtype(dtype))


CASES = [
    case(8192, 8192),
    case(16384, 16384),
    case(12001, 12001),
    case(64, 2048, 2048, axes=(0, 2, 1)),
    case(8192, 16384),
    case(24576, 4096),
    case(12000, 18000),
    case(10007, 15013),
    case(30011, 5003),
    case(30_000_001, 3),
    case(3, 30_000_001),
    case(1_000_003, 100),
    case(32, 64, 112, 112, axes=(0, 2, 3, 1)),
    case(4320, 7680, 3, axes=(2, 0, 1), dtype="uint8"),
    case(3, 4320, 7680, axes=(1, 2, 0), dtype="uint8"),
    case(8192, 16384, dtype="uint8"),
    case(10007, 15013, dtype="uint8"),
    case(1_000_003, 100, dtype="uint8"),
    case(601, 500_009, dtype="uint8"),
    case(10007, 15013, dtype="uint16"),
    case(500, 480, 640, axes=(1, 2, 0), dtype="uint16"),
]


def random_cases(count: int, seed: int, item_bytes: int) -> list[Transpose]:
    """Sides of 1000 to 20000, or less where items of more than 4 bytes would make the arrays larger."""
    sides = np.random.default_rng(seed).integers(1000, 20001, (count, 2)) * min(1, 4 / item_bytes) ** 0.5
    dtype = TYPES.get(item_bytes, f"V{item_bytes}")
    return [case(*each, dtype=dtype) for each in sides.astype(int).tolist()]


def title(problem: Transpose) -> str:
    axes = "" if problem.axes == (1, 0) else f", axes {','.join(map(str, problem.axes))}"
    return f"{shape_text(problem.shape)}{axes}" + f", {problem.dtype}" * (problem.dtype != "float32")


def pattern_kernel(context: Context, name: str, word: int) -> cl.Kernel:
    item = c_type(f"u{word}")
    source = Path(__file__).with_name("pattern.cl").read_text()
    return cl.Kernel(context.programs.get(f"#define ITEM {item}\n{source}"), name)


def in_words(problem: Transpose, word: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape and the order of the axes, where the words of an item make one more."""
    return merge((*problem.shape, problem.dtype.itemsize // word), (*problem.axes, len(problem.axes)))


def checked(context: Context, problem: Transpose, plan: Plan) -> Executor:
    """Run a plan once, on the pattern, and stop unless every item is right."""
    executor, word = Executor(context, plan), gcd(problem.dtype.itemsize, 4)

    def on_each_part(name: str, role: str, *arguments: object) -> None:
        kernel, first = pattern_kernel(context, name, word), 0
        for buffer in (each for each in plan.buffers if each.role == role):
            count = buffer.nbytes // word
            for start in range(0, count, LARGEST_GRID):
                grid = round_up(min(LARGEST_GRID, count - start), GROUP)
                place = executor.buffers[buffer.name], *map(np.uint64, (first, start, count))
                kernel(context.queue, (grid,), (GROUP,), *place, *arguments)
            first += count

    on_each_part("fill", "operand")
    executor.run()
    shape, order = in_words(problem, word)
    pitches = boxes.pitches(shape)
    axes = np.array([(shape[axis], pitches[axis]) for axis in reversed(order)], np.uint64)
    wrong = np.zeros(1, np.int32)
    table, flag = (context.buffer_of(each) for each in (axes, wrong))
    copies = any(each.role == "result" for each in plan.buffers)
    on_each_part("check", "result" if copies else "operand", table, np.int32(len(axes)), flag)
    cl.enqueue_copy(context.queue, wrong, flag)
    if wrong.any():
        raise SystemExit(f"clconv is wrong on {problem.key}.")
    return executor


def best(context: Context, problem: Transpose, algo: str) -> selector.Candidate:
    return selector.choose(
        selector.guess(selector.Planner(problem, context.device)), selector.constraint(algo, kind=Transpose)
    )


def kernel_ms(context: Context, problem: Transpose, plan: Plan) -> float:
    return peers.queued_ms(checked(context, problem, plan))


def copy_ms(context: Context, nbytes: int) -> float:
    plan = peaks.copying(context.device, nbytes)
    copied = plan.buffers[0].nbytes
    return kernel_ms(context, case(copied // 4, axes=(0,)), plan) * nbytes / copied


def torch_ms(problem: Transpose) -> float:
    import torch

    word = gcd(problem.dtype.itemsize, 16)
    shape, order = in_words(problem, word)
    array = torch.randint(0, 64, (problem.nbytes,), dtype=torch.uint8, device="cuda")  # no NaN
    permuted = array.view(getattr(torch, TYPES[word])).reshape(shape).permute(order)
    if not torch.equal(permuted.contiguous(), permuted):
        raise SystemExit(f"torch is wrong on {problem.key}.")
    return peers.graph_ms(permuted.contiguous)


def gpu_row(context: Context, problem: Transpose) -> tuple[list[str], list[float]]:
    """Words about the in-place plan, and the shares of the copy kernel's speed in per cent."""
    chosen = [best(context, problem, algo) for algo in ("inplace", "copy")]
    times = [*(kernel_ms(context, problem, each.plan) for each in chosen), torch_ms(problem)]
    yardstick = copy_ms(context, problem.nbytes)
    words = [chosen[0].solver.name, f"{100 * chosen[0].plan.workspace_bytes / problem.nbytes:.1f}"]
    shares = (100 * yardstick / ms for ms in times)
    return words, [*shares, times[2] / times[0], problem.least_bytes / yardstick / 1e6]


def call_ms(call: Callable[[], object]) -> float:
    return time_ms(SimpleNamespace(enqueue=call, wait=lambda: None))


def cpu_row(context: Context, problem: Transpose, device: str | None) -> tuple[list[str], list[float]]:
    """Words about the in-place plan, and the speeds of whole calls as multiples of NumPy's."""
    array = np.random.default_rng(0).integers(0, 256, problem.nbytes, np.uint8).view(problem.dtype)
    array = array.reshape(problem.shape)
    truth = np.ascontiguousarray(array.transpose(problem.axes)).view(np.uint8)
    numpy_ms = call_ms(lambda: np.ascontiguousarray(array.transpose(problem.axes)))

    def speed(inplace: bool) -> float:
        def call() -> np.ndarray:
            return clconv.transpose(array, problem.axes, inplace=inplace, device=device)

        if not np.array_equal(call().view(np.uint8), truth):
            raise SystemExit(f"clconv is wrong on {problem.key}.")
        return numpy_ms / call_ms(call)

    copying = speed(False)  # before the array is scrambled
    return [best(context, problem, "inplace").solver.name], [speed(True), copying, numpy_ms]


def fill_the_device(context: Context, share: float) -> None:
    items = int(share * context.device.memory_bytes) // 4
    rows = isqrt(items * 5 // 8) | 1
    problem = case(rows, ceil_div(items, rows) | 1)
    plan = best(context, problem, "inplace").plan
    ms = kernel_ms(context, problem, plan)
    print(
        f"\n{title(problem)}: {size_text(problem.nbytes)} of {size_text(context.device.memory_bytes)}, "
        f"in {sum(each.role == 'operand' for each in plan.buffers)} buffers, with "
        f"{100 * plan.workspace_bytes / problem.nbytes:.1f}% scratch: {ms:.0f} ms, "
        f"{problem.least_bytes / ms / 1e6:.0f} GB/s."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="as for `clconv transpose`")
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[4, 1, 2, 3, 8, 16], help="of the items to time, in bytes"
    )
    parser.add_argument("--random", type=int, default=12, help="the number of random shapes for each size")
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    parser.add_argument(
        "--fill", type=float, default=0.7, help="the share of the device's memory for the last array"
    )
    arguments = parser.parse_args()
    context = open_device(arguments.device)
    on_cpu = context.device.type == "cpu"

    def measure(problem: Transpose) -> tuple[list[str], list[float]]:
        return cpu_row(context, problem, arguments.device) if on_cpu else gpu_row(context, problem)

    def show(name: str, words: list[str], figures: list[float]) -> None:
        print_cells([name, *words, *(f"{each:.1f}" for each in figures[:-1]), f"{figures[-1]:.0f}"])

    print(f"{context.device.name}, driver {context.device.driver}\n")
    headings = (
        ["In place, times NumPy", "Copy, times NumPy", "NumPy, ms"]
        if on_cpu
        else [
            "Scratch, %",
            "In place, %",
            "Copy solver, %",
            "torch, %",
            "In place, times torch",
            "Copy kernel, GB/s",
        ]
    )
    print_cells(["Array", "In-place solver", *headings])
    print_cells(["---"] * 2 + ["---:"] * len(headings))
    for size in arguments.sizes:
        for problem in (each for each in CASES if each.dtype.itemsize == size):
            show(title(problem), *measure(problem))
        if rows := [measure(problem) for problem in random_cases(arguments.random, arguments.seed, size)]:
            for name, summary in (("median", np.median), ("least", np.min)):
                show(
                    f"{len(rows)} random shapes, {size}-byte items: {name}",
                    [""] * len(rows[0][0]),
                    summary([row[1] for row in rows], axis=0),
                )
    if arguments.fill:
        fill_the_device(context, arguments.fill)


if __name__ == "__main__":
    main()
