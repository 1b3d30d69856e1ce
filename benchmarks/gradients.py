"""Time both gradients beside torch's, as calls on device arrays: `python -m benchmarks.gradients`.

Every result is checked against float64 before it is timed. Calls do not wait, and plans are untuned.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import clconv
from benchmarks import peers
from benchmarks.calls import RANDOM, kernels_ms, keywords_of, print_head, warm
from benchmarks.layers import PEER_ERRORS, RANDOM_SEED, REFERENCE_SHARE, print_cells, settle, verify
from benchmarks.random_layers import random_layers
from clconv import reference, selector
from clconv.job import call
from clconv.parse import tables
from clconv.problem import Conv, Problem, WeightGradient
from clconv.problem.gradient import adjoint
from clconv.reference.gradient import Summed
from clconv.runtime.context import Context
from clconv.runtime.discovery import open_device
from clconv.tuning.stopwatch import time_ms

GRADIENTS = ("input", "weights")
LOOSEST_PEER = 1e-2  # even with TF32 off, cuDNN's Winograd errs by 2e-3 on 5 x 5 weights


def row(context: Context, name: str, layer: Conv, wrt: str, device: str | None) -> float:
    """Print one gradient's times, and give its speed-up."""
    shapes = layer.input_shape, layer.weight_shape, layer.output_shape
    x, w, grad = (RANDOM.standard_normal(shape, np.float32).astype(layer.dtype) for shape in shapes)
    there = partial(clconv.to_device, device=device)
    problem: Problem
    work: Callable[..., object]
    if wrt == "input":
        problem = adjoint(layer)
        expected = reference.Expected(problem, grad, w, None, REFERENCE_SHARE)
        work = partial(clconv.conv_grad_input, x.shape, there(w), there(grad), **keywords_of(layer))
    else:
        problem = WeightGradient.of(layer)
        expected = Summed(problem, {"input": x, "grad": grad}, REFERENCE_SHARE)
        work = partial(clconv.conv_grad_weight, there(x), w.shape, there(grad), **keywords_of(layer))
    wanted = selector.constraint(kind=type(problem))
    chosen = selector.choose(selector.rank(problem, context.device), wanted)

    ours = peers.Contender(
        partial(work, wait=False), context.plain_queue.finish, lambda: clconv.to_host(work())
    )
    warm(context, work)
    verify(ours, expected, chosen.accuracy.bound, name)
    settle(context)
    call_ms, kernels = time_ms(ours), kernels_ms(context, problem, wanted, once=True)
    theirs = peers.torch_gradient(context, layer, x, w, grad, wrt)
    verify(theirs, expected, max(PEER_ERRORS[layer.precision], LOOSEST_PEER), f"torch on {name}")
    settle(context)
    peer_ms = time_ms(theirs)
    times = (f"{ms:.3f}" for ms in (peer_ms, call_ms, kernels))
    print_cells([name, chosen.solver.name, *times, f"{peer_ms / call_ms:.2f}"])
    return peer_ms / call_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the layers to time; all by default")
    parser.add_argument("--wrt", nargs="+", choices=GRADIENTS, default=GRADIENTS)
    parser.add_argument("--shapes", type=Path, default=Path(__file__).with_name("shapes.csv"))
    parser.add_argument("--random", type=int, metavar="COUNT", help="draw this many layers instead")
    parser.add_argument("--precision", nargs="+", choices=PEER_ERRORS, default=["fp32"])
    parser.add_argument("--batch", type=int, default=2**31, help="cut larger batches down to this")
    parser.add_argument("--device", help="as for `clconv run`")
    arguments = parser.parse_args()

    context = open_device(arguments.device)
    call.BACKGROUND_PRICE = 0  # or a small layer would take thousands of calls to reach its steady speed
    if arguments.random:
        listed = [(each.key, each) for each in random_layers(arguments.random, RANDOM_SEED, context.device)]
    else:
        listed = [each for each in tables.read(arguments.shapes) if each[0] in (arguments.names or each[:1])]
    print(f"{context.device.name}, driver {context.device.driver}; {peers.torch_title(context)}")
    for precision in arguments.precision:
        layers = {
            name: replace(each, batch=min(each.batch, arguments.batch), precision=precision)
            for name, each in listed
        }
        for wrt in arguments.wrt:
            print_head(
                f"Gradient of the {wrt}, {precision}",
                "Solver",
                "torch, ms",
                "Call, ms",
                "Kernels, ms",
                "Speed-up",
            )
            ratios = [row(context, name, layer, wrt, arguments.device) for name, layer in layers.items()]
            mean = geometric_mean(ratios)
            print(f"\n- {precision}, {wrt}: geometric mean {mean:.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
