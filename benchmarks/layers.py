"""Time clconv beside cuDNN and CLBlast on network layers: `python -m benchmarks.layers`.

It prints a Markdown table. Every result is checked against float64 before it is timed.
"""

import argparse
import csv
import ctypes
import ctypes.util
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter

import numpy as np

from benchmarks import peers
from clconv import reference, selector
from clconv.problem import SPACE, Axis, Conv
from clconv.runtime.context import Context
from clconv.runtime.discovery import open_device

SAMPLES = 5
SAMPLE_SECONDS = 0.02
# A peer may use any algorithm, so it is only held to being float32 rather than TF32.
PEER_ERROR = 1e-4


@dataclass(frozen=True)
class Row:
    name: str
    problem: Conv
    auto: selector.Candidate
    ms: dict[str, float]
    errors: dict[str, float]

    @property
    def speedup(self) -> float:
        return self.ms["torch"] / self.ms["auto"]


def read_layers(path: Path, most_batch: int) -> dict[str, Conv]:
    layers = {}
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            stride, pad, dilation = (int(row[key]) for key in ("stride", "pad", "dilation"))
            extents = zip(row["size"].split("x"), row["kernel"].split("x"), strict=True)
            axes = tuple(Axis(int(size), int(taps), stride, dilation, pad, pad) for size, taps in extents)
            space = SPACE[-len(axes) :]
            counts = min(int(row["batch"]), most_batch), int(row["channels"]), int(row["filters"])
            layers[row["name"]] = Conv(*counts, axes, f"nc{space}", f"oi{space}", int(row["groups"]))
    return layers


def time_ms(contender: peers.Contender) -> float:
    """The median of five samples, each of calls that run back to back between two waits."""

    def seconds_per_call(calls: int) -> float:
        contender.wait()
        start = perf_counter()
        for _ in range(calls):
            contender.start()
        contender.wait()
        return (perf_counter() - start) / calls

    calls = max(3, round(SAMPLE_SECONDS / seconds_per_call(3)))
    return median(seconds_per_call(calls) for _ in range(SAMPLES)) * 1e3


def measure(name: str, problem: Conv, context: Context, clblast: ctypes.CDLL | None) -> Row:
    random = np.random.default_rng(0)
    x, w = (
        random.standard_normal(shape, np.float32) for shape in (problem.input_shape, problem.weight_shape)
    )
    ranking = selector.rank(problem, context.device)
    chosen = {algo: selector.choose(ranking, selector.wish(algo)) for algo in ("auto", "direct", "convgemm")}
    row = Row(name, problem, chosen["auto"], {}, {})

    def enter(title: str, contender: peers.Contender) -> None:
        contender.start()
        contender.wait()
        algo = chosen[title].solver.algo if title in chosen else "direct"
        row.errors[title] = error = reference.check(problem, algo, x, w, None, contender.result()).error
        if not error <= (problem.error_bound(algo) if title in chosen else PEER_ERROR):
            raise SystemExit(f"{title} is wrong on {name}: its error is {error:.2g}.")
        row.ms[title] = time_ms(contender)

    for algo, candidate in chosen.items():
        enter(algo, peers.ours(context, problem, candidate.plan, x, w))
    enter("torch", peers.torch_conv(context, problem, x, w))
    if clblast and (contender := peers.clblast_convgemm(clblast, context, problem, x, w)):
        enter("clblast", contender)
    return row


def print_cells(cells: Iterable[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_row(row: Row) -> None:
    ms = {title: f"{value:.3f}" for title, value in row.ms.items()}
    print_cells(
        [
            row.name,
            row.auto.solver.name,
            ms["auto"],
            ms["torch"],
            f"{row.speedup:.2f}",
            f"{row.errors['auto']:.1e}",
            f"{row.errors['torch']:.1e}",
            f"{row.auto.plan.workspace_bytes / 2**20:.0f}",
            ms["direct"],
            ms["convgemm"],
            ms.get("clblast", "-"),
        ]
    )


def is_wide_3x3(problem: Conv) -> bool:
    plain = [(a.taps, a.stride, a.dilation) for a in problem.axes] == [(3, 1, 1)] * 2
    return plain and problem.groups == 1 and problem.channels >= 128


def print_summary(rows: list[Row], peer: str) -> None:
    print()
    groups = {
        f"auto over {peer}, all layers": {row.name: row.speedup for row in rows},
        f"auto over {peer}, plain 3x3 layers of 128 channels or more": {
            row.name: row.speedup for row in rows if is_wide_3x3(row.problem)
        },
    }
    for algo in ("direct", "convgemm"):
        groups[f"{algo} over CLBlast"] = {
            row.name: row.ms["clblast"] / row.ms[algo] for row in rows if "clblast" in row.ms
        }
    for title, ratios in groups.items():
        if ratios:
            worst = min(ratios, key=ratios.__getitem__)
            mean = geometric_mean(ratios.values())
            print(f"- {title}: geometric mean {mean:.2f}, least {ratios[worst]:.2f} ({worst})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the layers to time; all by default")
    parser.add_argument("--shapes", type=Path, default=Path(__file__).with_name("shapes.csv"))
    parser.add_argument("--device", help="as for `clconv run`")
    parser.add_argument("--batch", type=int, default=2**31, help="cut larger batches down to this")
    parser.add_argument(
        "--clblast", default=ctypes.util.find_library("clblast"), help="the path of libclblast"
    )
    arguments = parser.parse_args()
    layers = read_layers(arguments.shapes, arguments.batch)
    if unknown := set(arguments.names) - set(layers):
        parser.error(f"{arguments.shapes} has no layer named {unknown.pop()}")

    context = open_device(arguments.device)
    clblast = ctypes.CDLL(arguments.clblast) if arguments.clblast else None
    peer = "torch" if context.device.type == "cpu" else "cuDNN"
    print(f"{context.device.name}, driver {context.device.driver}; {peers.torch_title(context)}\n")
    headings = ["Layer", "Solver", "auto, ms", f"{peer}, ms", "Speed-up", "Error", f"{peer}'s error"]
    headings += ["Workspace, MiB", "direct, ms", "convgemm, ms", "CLBlast, ms"]
    print_cells(headings)
    print_cells(["---"] * 2 + ["---:"] * (len(headings) - 2))
    rows = []
    for name in arguments.names or layers:
        rows.append(measure(name, layers[name], context, clblast))
        print_row(rows[-1])
    print_summary(rows, peer)


if __name__ == "__main__":
    main()
