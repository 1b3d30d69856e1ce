"""Time clconv beside cuDNN and CLBlast on network layers: `python -m benchmarks.layers`.

It prints a Markdown table for each precision. Every result is checked against float64 before it is timed.
Plans come from the cost model alone, as they do for a layer that no record knows.
On a GPU the times are the device's own: cuDNN runs in a CUDA graph, and our kernels are queued ahead.
"""

import argparse
import ctypes
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import geometric_mean
from time import sleep

import numpy as np

from benchmarks import peers
from benchmarks.random_layers import random_layers
from clconv import reference, selector
from clconv.device import Device
from clconv.parse import tables
from clconv.problem import Conv
from clconv.runtime.context import Context
from clconv.runtime.discovery import open_device
from clconv.tuning.stopwatch import time_ms

# A peer may use any algorithm, so it is only held to the precision that it was asked for.
PEER_ERRORS = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 3e-2}
REFERENCE_SHARE = 1 / 4  # of the positions that --check compares
MANY_CHANNELS = 128
RANDOM_SEED = 7  # no fit has seen these layers


@dataclass(frozen=True)
class Row:
    """`ms` and `errors` are by contender: `auto`, `torch`, and those that the flags add."""

    name: str
    solver: str
    suits_winograd: bool
    ms: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Contest:
    context: Context
    channels_last: bool
    clblast: ctypes.CDLL | None

    def rows(self, name: str, layer: Conv, precisions: Iterable[str]) -> Iterator[Row]:
        random = np.random.default_rng(0)
        x, w = (
            random.standard_normal(shape, np.float32) for shape in (layer.input_shape, layer.weight_shape)
        )
        expected = reference.Expected(layer, x, w, None, REFERENCE_SHARE)
        for precision in precisions:
            problem = replace(layer, precision=precision)
            row = Row(name, choice(problem, self.context.device).solver.name, suits_winograd(problem))
            for title, bound, contender in self.contenders(problem, x, w):
                row.errors[title] = verify(contender, expected, bound, f"{title} on {name} in {precision}")
                settle(self.context)
                on_gpu = self.context.device.type != "cpu" and contender.gpu_ms
                row.ms[title] = on_gpu() if on_gpu else time_ms(contender)
            yield row

    def contenders(
        self, problem: Conv, x: np.ndarray, w: np.ndarray
    ) -> Iterator[tuple[str, float, peers.Contender]]:
        """Each one's title, and the error that it is allowed."""

        def ours(problem: Conv, algo: str = "auto") -> tuple[float, peers.Contender]:
            chosen = choice(problem, self.context.device, algo)
            return chosen.accuracy.bound, peers.ours(self.context, problem, chosen.plan, x, w)

        bound = PEER_ERRORS[problem.precision]
        yield "auto", *ours(problem)
        yield "torch", bound, peers.torch_conv(self.context, problem, x, w, channels_last=False)
        if self.channels_last:
            first, second, *_ = problem.weight_layout
            last = replace(
                problem, layout=f"n{problem.space}c", weight_layout=f"{first}{problem.space}{second}"
            )
            yield "auto, last", *ours(last)
            yield "torch, last", bound, peers.torch_conv(self.context, problem, x, w, channels_last=True)
        if self.clblast and (contender := peers.clblast_convgemm(self.clblast, self.context, problem, x, w)):
            yield "clblast", bound, contender
            yield from ((algo, *ours(problem, algo)) for algo in ("direct", "convgemm"))


def choice(layer: Conv, device: Device, algo: str = "auto", solver: str | None = None) -> selector.Candidate:
    return selector.choose(selector.guess(selector.Planner(layer, device)), selector.constraint(algo, solver))


def verify(contender: peers.Contender, expected: reference.Expected, bound: float, title: str) -> float:
    """Run it once, and return its error."""
    contender.enqueue()
    contender.wait()
    if not (error := expected.judge(contender.result(), bound).error) <= bound:
        raise SystemExit(f"{title} is wrong: its error is {error:.2g}.")
    return error


def suits_winograd(layer: Conv) -> bool:
    is_plain_3x3 = [(axis.taps, axis.stride, axis.dilation) for axis in layer.axes] == [(3, 1, 1)] * 2
    return is_plain_3x3 and layer.groups == 1 and layer.channels >= MANY_CHANNELS


def settle(context: Context) -> None:
    """The threads of NumPy and torch spin for a while after a call, on the cores that are to be timed."""
    sleep(0.3 if context.device.type == "cpu" else 0)


def print_cells(cells: Iterable[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_table(rows: list[Row], precision: str, peer: str) -> None:
    last = {"auto, last": "NHWC, ms", "torch, last": f"{peer} NHWC, ms"} if "auto, last" in rows[0].ms else {}
    headings = ["auto, ms", f"{peer}, ms", "Speed-up", "Error", f"{peer}'s error", *last.values()]
    print_cells([f"Layer, {precision}", "Solver", *headings])
    print_cells(["---"] * 2 + ["---:"] * len(headings))
    for row in rows:
        ms = [f"{row.ms[title]:.3f}" for title in ("auto", "torch", *last)]
        errors = [f"{row.errors[title]:.1e}" for title in ("auto", "torch")]
        print_cells(
            [row.name, row.solver, *ms[:2], f"{row.ms['torch'] / row.ms['auto']:.2f}", *errors, *ms[2:]]
        )


def print_summary(rows: list[Row], precision: str, peer: str) -> None:
    pairs: Mapping[str, tuple[str, str]] = {
        f"auto over {peer}": ("auto", "torch"),
        f"auto over {peer}, both NHWC": ("auto, last", "torch, last"),
        "auto over CLBlast": ("auto", "clblast"),
        "direct over CLBlast": ("direct", "clblast"),
        "convgemm over CLBlast": ("convgemm", "clblast"),
    }
    for title, (ours, theirs) in pairs.items():
        print_ratios(f"{precision}, {title}", rows, ours, theirs)
    title = f"{precision}, auto over {peer}, plain 3 x 3 from {MANY_CHANNELS} channels"
    print_ratios(title, [row for row in rows if row.suits_winograd], "auto", "torch")


def print_ratios(title: str, rows: list[Row], ours: str, theirs: str) -> None:
    if ratios := {row.name: row.ms[theirs] / row.ms[ours] for row in rows if theirs in row.ms}:
        worst, mean = min(ratios, key=ratios.__getitem__), geometric_mean(ratios.values())
        print(f"- {title}: geometric mean {mean:.2f}, least {ratios[worst]:.2f} ({worst})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the layers to time; all by default")
    parser.add_argument("--shapes", type=Path, default=Path(__file__).with_name("shapes.csv"))
    parser.add_argument("--random", type=int, metavar="COUNT", help="draw this many layers instead")
    parser.add_argument("--precision", nargs="+", choices=("fp32", "tf32", "fp16"), default=["fp32"])
    parser.add_argument("--channels-last", action="store_true", help="also time both sides on NHWC tensors")
    parser.add_argument("--clblast", help="the path of libclblast, to time that too")
    parser.add_argument("--device", help="as for `clconv run`")
    parser.add_argument("--batch", type=int, default=2**31, help="cut larger batches down to this")
    arguments = parser.parse_args()

    context = open_device(arguments.device)
    if arguments.random:
        listed = [(each.key, each) for each in random_layers(arguments.random, RANDOM_SEED, context.device)]
    else:
        listed = tables.read(arguments.shapes)
    layers = {name: replace(layer, batch=min(layer.batch, arguments.batch)) for name, layer in listed}
    if unknown := set(arguments.names) - set(layers):
        parser.error(f"{arguments.shapes} has no layer named {unknown.pop()}")

    contest = Contest(
        context, arguments.channels_last, ctypes.CDLL(arguments.clblast) if arguments.clblast else None
    )
    peer = "torch" if context.device.type == "cpu" else "cuDNN"
    print(f"{context.device.name}, driver {context.device.driver}; {peers.torch_title(context)}")
    results = [[*contest.rows(name, layers[name], arguments.precision)] for name in arguments.names or layers]
    for precision, *rows in zip(arguments.precision, *results, strict=True):
        print()
        print_table(rows, precision, peer)
        print()
        print_summary(rows, precision, peer)


if __name__ == "__main__":
    main()
