"""Time clconv beside cuDNN and CLBlast on network layers: `python -m benchmarks.layers`.

It prints a Markdown table. Every result is checked against float64 before it is timed. Plans come from the
cost model alone, as they do for a layer that no record knows.
"""

import argparse
import ctypes
import ctypes.util
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks import peers
from clconv import reference, selector
from clconv.describe import tables
from clconv.problem import Conv
from clconv.runtime.context import Context
from clconv.runtime.discovery import open_device
from clconv.trials.stopwatch import time_ms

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


def measure(name: str, problem: Conv, context: Context, clblast: ctypes.CDLL | None) -> Row:
    random = np.random.default_rng(0)
    x, w = (
        random.standard_normal(shape, np.float32) for shape in (problem.input_shape, problem.weight_shape)
    )
    ranking = selector.guess(selector.Planner(problem, context.device))
    chosen = {algo: selector.choose(ranking, selector.wish(algo)) for algo in ("auto", "direct", "convgemm")}
    row = Row(name, problem, chosen["auto"], {}, {})

    def enter(title: str, contender: peers.Contender) -> None:
        contender.enqueue()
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
    layers = {
        name: replace(layer, batch=min(layer.batch, arguments.batch))
        for name, layer in tables.read(arguments.shapes)
    }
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
