"""Random layers of the kinds and sizes that networks have."""

import argparse
import random
from dataclasses import replace
from itertools import cycle

from clconv.device import Device
from clconv.problem import PRECISIONS, SPACE, Axis, Conv

LEAST_FLOPS = 10**6
MOST_FLOPS = {"cpu": 2 * 10**9, "gpu": 6 * 10**10}  # so that a full search of a layer takes under a minute
MOST_BYTES = {"cpu": 2**26, "gpu": 2**29}

BATCHES = (1, 1, 2, 4, 8, 12, 16, 24, 32, 64)
WIDTHS = (16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 512, 640, 768, 1024)
SIDES = {1: (250, 16000), 2: (7, 230), 3: (8, 64)}
# How often each kind is drawn, and its kernel, stride, dilation and channels in a group (0 for all).
KINDS = {
    ((3, 3), 1, 1, 0): 10,
    ((3, 3), 2, 1, 0): 3,
    ((3, 3), 1, 2, 0): 2,
    ((1, 1), 1, 1, 0): 8,
    ((1, 1), 2, 1, 0): 1,
    ((5, 5), 1, 1, 0): 2,
    ((1, 7), 1, 1, 0): 1,
    ((7, 7), 2, 1, 0): 2,
    ((3, 3), 1, 1, 1): 2,
    ((3, 3), 2, 1, 1): 1,
    ((5, 5), 1, 1, 1): 1,
    ((7, 7), 1, 1, 1): 1,
    ((3, 3), 1, 1, 4): 1,
    ((3, 3), 1, 1, 8): 1,
    ((3, 3), 1, 1, 16): 1,
    ((3,), 1, 1, 0): 1,
    ((9,), 1, 1, 0): 1,
    ((3, 3, 3), 1, 1, 0): 2,
}


def layer_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", help="as for `clconv run`")
    parser.add_argument("--layers", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0, help="the shipped rates were fitted on seeds from 101")
    parser.add_argument("--precision", nargs="+", choices=PRECISIONS, default=["fp32"], help="taken in turn")
    return parser


def asked_layers(arguments: argparse.Namespace, device: Device) -> list[Conv]:
    drawn = zip(random_layers(arguments.layers, arguments.seed, device), cycle(arguments.precision))
    return [replace(layer, precision=precision) for layer, precision in drawn]


def random_layers(count: int, seed: int, device: Device) -> list[Conv]:
    draw, kind = random.Random(seed), "cpu" if device.type == "cpu" else "gpu"
    layers = []
    for taps, stride, dilation, group in draw.choices(list(KINDS), list(KINDS.values()), k=count):
        while True:
            layer = sized(draw, taps, stride, dilation, group)
            divides = layer.channels % (group or 1) == 0
            if (
                divides
                and LEAST_FLOPS < layer.flops < MOST_FLOPS[kind]
                and layer.least_bytes < MOST_BYTES[kind]
            ):
                layers.append(layer)
                break
    return layers


def sized(draw: random.Random, taps: tuple[int, ...], stride: int, dilation: int, group: int) -> Conv:
    least, most = SIDES[len(taps)]
    side = round(least * (most / least) ** draw.random())
    channels = draw.choice(WIDTHS)
    filters = channels if group else draw.choice([each for each in WIDTHS if 1 / 6 <= each / channels <= 6])
    if taps == (7, 7) and not group:  # a first layer
        channels, filters, side = 3, draw.choice(WIDTHS[:7]), 64 + 2 * side
    axes = tuple(Axis(side, each, stride, dilation, *[each // 2 * dilation] * 2) for each in taps)
    space = SPACE[-len(axes) :]
    groups = max(1, channels // (group or channels))
    return Conv(draw.choice(BATCHES), channels, filters, axes, f"nc{space}", f"oi{space}", groups)
