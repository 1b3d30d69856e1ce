"""Judge the selector and the tuner on random layers: `python -m benchmarks.choices`.

Each layer is tuned for 20 seconds from empty caches, and then searched afresh in full. The three plans are
timed again, in turns, so that a lucky time in a search counts for nothing. Your own records are not touched.
"""

import os
from contextlib import closing
from math import inf
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.layers import print_cells
from benchmarks.random_layers import asked_layers, layer_parser, random_layers
from clconv import selector
from clconv.child import Child
from clconv.device import Device
from clconv.problem import Conv
from clconv.runtime.discovery import open_device
from clconv.selector import records, store
from clconv.selector.knowledge import knowledge_of
from clconv.tuning.lab import Lab
from clconv.tuning.search import USUAL_SECONDS, Search

TURNS = 5


def choosing_ms(problem: Conv, device: Device) -> float:
    knowledge_of(device)  # as a job does when it opens the device
    start = perf_counter()
    selector.choose(selector.rank(problem, device), selector.constraint())
    return (perf_counter() - start) * 1e3


def first_choosing_ms(problem: Conv, device: Device) -> float:
    from benchmarks import choices  # a child cannot find the functions of __main__

    with closing(Child()) as child:
        return child.begin(60, choices.choosing_ms, problem, device)()


def searched(lab: Lab, problem: Conv, device: Device, seconds: float) -> Search:
    store.clear([store.path_of(device.name, problem.record_key)])
    search = Search(problem, device, selector.constraint())
    search.run(lab, seconds, lambda _: None)
    return search


def judge(lab: Lab, device: Device, problem: Conv, seconds: float) -> tuple[list[str], list[float]]:
    """Words about the layer, and the speeds of the untuned and the tuned plan as shares of the best."""
    quick, full = (searched(lab, problem, device, each) for each in (seconds, inf))
    if not (quick.timed and full.timed):
        raise SystemExit("The machine is too busy to time anything.")
    (best_ms, best), (_, tuned) = full.timed[0], quick.timed[0]

    def time_over_best(candidate: selector.Candidate) -> float:
        if candidate.plan == best.plan:
            return 1
        contests = (lab.contest(problem, [candidate, best]) for _ in range(TURNS))
        return median(own.ms / other.ms for own, other in contests)

    times = [time_over_best(full.untuned)]
    times.append(times[0] if tuned.plan == full.untuned.plan else time_over_best(tuned))
    tried = f"{len(quick.timed)} of {len(full.timed)}"
    words = [problem.key, f"{best_ms:.3f}", best.solver.name, full.untuned.solver.name, tried]
    return words, [min(1, *times) / each for each in times]


def main() -> None:
    parser = layer_parser(__doc__)
    parser.add_argument("--export", type=Path, help="save the full searches, for benchmarks.fit")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        os.environ.update(dict.fromkeys(("CLCONV_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"), folder))
        context = open_device(arguments.device)
        device = context.device
        layers = asked_layers(arguments, device)
        if known := [each.key for each in layers if knowledge_of(device).trials(each.record_key)]:
            raise SystemExit(f"A shipped record knows {known[0]}. Take another --seed.")
        firsts = [first_choosing_ms(layer, device) for layer in layers]
        laters = [choosing_ms(layer, device) for layer in (*random_layers(1, -1, device), *layers)][1:]

        print(f"{device.name}, driver {device.driver}\n")
        print_cells(["Layer", "Best, ms", "Best", "auto", "Tried in 20 s", "Untuned", "Tuned for 20 s"])
        print_cells(["---", "---:", "---", "---", *["---:"] * 3])
        shares = []
        with Lab(context) as lab:
            start = perf_counter()
            lab.prepare(random_layers(1, -1, device)[0], len(lab.children))
            seconds = USUAL_SECONDS - (perf_counter() - start)  # each layer pays for starting the children
            for layer in layers:
                words, figures = judge(lab, device, layer, seconds)
                shares.append(figures)
                print_cells([*words, *(f"{each:.2f}" for each in figures)])
                if arguments.export:
                    arguments.export.write_text(records.dump(store.everything()))
    print()
    for title, column in zip(("Untuned", "Tuned for 20 s"), zip(*shares, strict=True), strict=True):
        print(f"- {title}: geometric mean {geometric_mean(column):.3f}, least {min(column):.3f}")
    for title, times in (("A choice", laters), ("A process's first choice", firsts)):
        print(f"- {title}: median {median(times):.1f} ms, most {max(times):.1f} ms")


if __name__ == "__main__":
    main()
