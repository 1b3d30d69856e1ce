"""Set untuned `auto` beside the best plan, on random layers: `python -m benchmarks.untuned`.

It verifies and times each plan whose estimate is near that of `auto`'s, which is far quicker than the full
searches of `benchmarks.choices`. The fastest then meet `auto`'s in turns, so that luck counts for nothing.
"""

from dataclasses import replace
from itertools import cycle
from statistics import geometric_mean

from benchmarks.layers import print_cells
from benchmarks.random_layers import asked_layers, layer_parser
from clconv import selector
from clconv.problem import Conv
from clconv.runtime.context import Context
from clconv.runtime.discovery import open_device
from clconv.runtime.executor import Executor
from clconv.tuning import stopwatch
from clconv.tuning.fixtures import Fixture

FINALISTS = 3


def rivals(context: Context, problem: Conv, within: float) -> list[selector.Candidate]:
    """`auto`'s plan comes first."""
    planner = selector.Planner(problem, context.device)
    untuned = selector.choose(selector.guess(planner), selector.constraint()).as_tuned()
    others = planner.everything({each.name for each in planner.solvers if each.algo != "fft"})
    near = (each for each in others if each.estimate_ms <= within * untuned.estimate_ms)
    return [untuned, *(each for each in near if each.plan != untuned.plan)]


def row(context: Context, problem: Conv, within: float) -> float:
    """The speed of `auto`'s plan, as a share of the best one's."""
    fixture, (untuned, *others) = Fixture(context, problem), rivals(context, problem, within)

    def verified(candidate: selector.Candidate) -> Executor:
        fixture.verify(executor := fixture.executor(candidate.plan), candidate.accuracy.bound)
        return executor

    others.sort(key=lambda each: stopwatch.time_ms(verified(each)))
    final = [untuned, *others[:FINALISTS]]
    times = [each.ms for each in stopwatch.contest([*map(verified, final)])]
    best, share = final[times.index(min(times))], min(times) / times[0]
    names = best.solver.name, untuned.solver.name
    print_cells([problem.key, *names, str(1 + len(others)), f"{min(times):.3f}", f"{share:.2f}"])
    return share


def main() -> None:
    parser = layer_parser(__doc__)
    parser.add_argument("--channels-last", action="store_true", help="give every other layer NHWC tensors")
    parser.add_argument("--within", type=float, default=2, help="try estimates up to so many times auto's")
    arguments = parser.parse_args()
    context, shares = open_device(arguments.device), []
    print(f"{context.device.name}, driver {context.device.driver}\n")
    print_cells(["Layer", "Best", "auto", "Plans", "Best, ms", "Share"])
    print_cells([*["---"] * 3, *["---:"] * 3])
    for layer, last in zip(asked_layers(arguments, context.device), cycle((False, arguments.channels_last))):
        layouts = {"layout": f"n{layer.space}c", "weight_layout": f"o{layer.space}i"} if last else {}
        shares.append(row(context, replace(layer, **layouts), arguments.within))
    print(f"\n- Untuned: geometric mean {geometric_mean(shares):.3f}, least {min(shares):.2f}")


if __name__ == "__main__":
    main()
