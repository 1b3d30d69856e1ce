"""Time a whole ResNet from image to logits, beside eager torch: `python -m benchmarks.networks MODEL`.

MODEL is a safetensors file with torchvision's names. torch's batch norms are folded into its weights.
The logits are checked against torch's in float64 before they are timed. For the first run with no compiled
programs, set CLCONV_CACHE_DIR to a new folder.
"""

import argparse
from collections.abc import Mapping
from functools import partial
from time import perf_counter

import numpy as np
import torch
from safetensors.numpy import load_file
from torch.nn import functional

import clconv
from benchmarks import peers
from benchmarks.calls import RANDOM, print_head, warm
from benchmarks.layers import print_cells, settle
from clconv.problem.base import type_of
from clconv.runtime.discovery import open_device
from clconv.tuning.stopwatch import time_ms
from samples.resnet import EPSILON, SIDE, ResNet

ERRORS = {"fp32": 1e-4, "tf32": 2e-2, "fp16": 2e-2, "bf16": 0.1}  # of the logits, after all layers
WARM_LAYERS = {"cpu": 10, "gpu": 50}


class TorchResNet:
    def __init__(
        self, state: Mapping[str, np.ndarray], place: str, dtype: torch.dtype, order: torch.memory_format
    ) -> None:
        given = {name: torch.from_numpy(each).double() for name, each in state.items()}
        self.layers = {"fc": (given["fc.weight"].to(place, dtype), given["fc.bias"].to(place, dtype))}
        for conv in (name.removesuffix(".weight") for name, each in given.items() if each.ndim == 4):
            norm = conv.replace("conv", "bn").replace("downsample.0", "downsample.1")
            scale = given[f"{norm}.weight"] / (given[f"{norm}.running_var"] + EPSILON).sqrt()
            w = (given[f"{conv}.weight"] * scale.view(-1, 1, 1, 1)).to(place, dtype, memory_format=order)
            self.layers[conv] = (
                w,
                (given[f"{norm}.bias"] - scale * given[f"{norm}.running_mean"]).to(place, dtype),
            )
        self.blocks = sorted(
            {name.removesuffix(".conv1") for name in self.layers if name.endswith(".conv1")},
            key=lambda name: (name[:6], len(name), name),
        )

    def conv(self, x: torch.Tensor, name: str, stride: int = 1) -> torch.Tensor:
        w, bias = self.layers[name]
        return functional.conv2d(x, w, bias, stride, w.shape[-1] // 2)

    @torch.inference_mode()
    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(self.conv(x, "conv1", 2).relu_(), 3, 2, 1)
        for block in self.blocks:
            stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
            *first, last = (name for n in (1, 2, 3) if (name := f"{block}.conv{n}") in self.layers)
            shortcut = f"{block}.downsample.0"
            residual = self.conv(x, shortcut, stride) if shortcut in self.layers else x
            for name in first:
                x = self.conv(x, name, stride if name == first[-1] else 1).relu_()
            x = self.conv(x, last).add_(residual).relu_()
        return functional.linear(x.mean((2, 3)), *self.layers["fc"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--precision", choices=ERRORS, default="fp32")
    parser.add_argument("--channels-last", action="store_true", help="give both sides NHWC tensors")
    parser.add_argument("--device", help="as for `clconv run`")
    arguments = parser.parse_args()
    state, precision, last = load_file(arguments.model), arguments.precision, arguments.channels_last
    images = RANDOM.standard_normal((arguments.batch, 3, SIDE, SIDE), np.float32)

    start = perf_counter()
    context, dtype = open_device(arguments.device), type_of(precision)
    there = clconv.to_device(
        (images.transpose(0, 2, 3, 1) if last else images).astype(dtype), device=arguments.device
    )
    net = partial(ResNet(state, "nhwc" if last else "nchw", precision=precision), there)
    ours = peers.Contender(net, there.queue.finish, lambda: clconv.to_host(net()))
    ours.result()
    first_ms = (perf_counter() - start) * 1e3

    place, order = (
        peers.torch_place(context, precision),
        torch.channels_last if last else torch.contiguous_format,
    )
    x = torch.from_numpy(images).to(place, getattr(torch, dtype), memory_format=order)
    peer = partial(TorchResNet(state, place, x.dtype, order), x)
    theirs = peers.Contender(peer, getattr(torch, place).synchronize, lambda: peer().float().cpu().numpy())
    truth = TorchResNet(state, place, torch.float64, order)(x.double()).cpu().numpy()

    print(f"{context.device.name}, driver {context.device.driver}; {peers.torch_title(context)}")
    print_head(f"Batch {arguments.batch}, {precision}", "ms", "Error")
    warm(context, ours.result, WARM_LAYERS[context.device.type])
    for title, contender in (("clconv", ours), ("torch", theirs)):
        if (
            not (
                error := np.linalg.norm(contender.result().astype(np.float64) - truth) / np.linalg.norm(truth)
            )
            <= ERRORS[precision]
        ):
            raise SystemExit(f"{title} is wrong: its error is {error:.2g}.")
        settle(context)
        print_cells([title, f"{time_ms(contender):.2f}", f"{error:.1e}"])
    print(f"\n- clconv's first run, from opening the device: {first_ms:.0f} ms")


if __name__ == "__main__":
    main()
