"""Compile what `auto` chooses for the benchmarks with the GPU makers' compilers: `make test-compilers`.

No GPU is needed. A fault is a kernel that does not build, spills registers, or takes more local memory than
its device has. What the compilers say is kept in out/compilers, so a second run builds only what has changed.
"""

import argparse
import hashlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from support import ROOT, local_bytes_of, recorded_device

from benchmarks import filters, large_kernels, transposes
from clconv import selector
from clconv.device import Device
from clconv.errors import InputError, shape_text
from clconv.parse import deconvolution, keys, tables
from clconv.parse import filter as filtering
from clconv.parse.values import Header
from clconv.runtime.source import assemble

SAID = ROOT / "out" / "compilers"
CLANG = "clang-15 -x cl -cl-std=CL1.2 k.cl"
OTHERS = [
    "nchw=32x64x112x112/max=3x3/stride=2/pad=1",
    "nhwc=32x7x7x2048/mean=7x7/fp16",
    "nchw=32x64x56x56/oihw=256x64x1x1/bias/scale/residual/relu",
    "nchw=32x64x56x56/oihw=64x64x3x3/pad=1/pad-mode=reflect/scale/residual/gelu",
    "nhwc=32x56x56x64/ohwi=64x3x3x64/pad=1/bias/residual/silu/bf16",
    "nhwc=32x56x56x64/ohwi=64x3x3x64/pad=1/grad-weights/bf16",
    "nchw=32x64x56x56/oihw=64x64x3x3/pad=1/grad-bias",
]
DECONVOLUTIONS = [((2048, 2048), (31, 31)), ((64, 256, 256), (31, 31, 31))]


class Target(NamedTuple):
    """`command` builds k.cl. Each pattern finds a figure, for each of the program's kernels, in its words."""

    device: Device
    command: str
    registers: str = ""
    spilled: str = ""
    local_bytes: str = ""
    tolerated: float = 0  # a spill up to this is shown, but is no fault


def amd(chip, **facts):
    return Target(
        replace(recorded_device("amd"), name=chip, **facts),
        f"{CLANG} -w -O3 -S -o k.s -target amdgcn-amd-amdhsa -mcpu={chip} "
        "--rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode && grep -E '_(count|size):' k.s",
        r"\.vgpr_count: +(\d+)",
        r"\.vgpr_spill_count: +(\d+)",
        r"\.group_segment_fixed_size: +(\d+)",
    )


def unnamed(device):
    """Without its maker's compiler, the code is only held to the language, with no extensions."""
    return Target(recorded_device(device), f"{CLANG} -fsyntax-only -target spir64 -Xclang -cl-ext=-all")


TARGETS = {
    "gcn": amd("gfx906", compute_units=60),
    "cdna": amd("gfx90a", compute_units=104),
    "rdna": amd("gfx1030"),
    "xe": Target(
        recorded_device("intel"),
        "ocloc compile -file k.cl -device tgllp -options '-cl-std=CL1.2 -w'",
        spilled=r"spilled around (\d+)",
        # Some stencils spill this little, whatever their size. Smaller tiles for all would cost more.
        tolerated=8,
    ),
    # NVIDIA's own front end is only in its driver. This clang knows no later chip than sm_86.
    "h100": Target(
        recorded_device("h100"),
        f"{CLANG} -w -O3 -S -o k.ptx -target nvptx64-nvidia-nvcl -march=sm_80 -Xclang -target-feature "
        "-Xclang +ptx75 -Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/nvptx64--nvidiacl.bc "
        "&& sed -i 's|//sm_90a ||; s/^.target.*/.target sm_90a/; s/^.version.*/.version 8.6/' k.ptx "
        "&& ptxas --verbose --gpu-name sm_90a k.ptx",
        r"Used (\d+) registers",
        r"(\d+) bytes spill stores",
        r"(\d+) bytes smem",
        tolerated=inf,  # its choices were timed with the driver's own front end
    ),
    "apple": unnamed("apple"),
    "mali": unnamed("mali"),
}


def problems():
    """Each with its kind, its name, and the algorithms that the benchmarks ask for."""

    def filter_of(shape, extents, sigma=0):
        if sigma:
            return filtering.gaussian(Header(shape, np.dtype("f4")), sigma, filtering.Options())[0]
        return keys.parse(f"filter={shape_text(shape)}/kernel={shape_text(extents)}".replace(" ", ""))

    for shape, taps, _ in large_kernels.CASES:
        yield "ffts", (problem := filter_of(shape, taps)).key, problem, ("auto", "fft")
    for shape, taps in DECONVOLUTIONS:
        image, psf = Header(shape, np.dtype("u2")), np.ones(taps)
        for options in (deconvolution.Options(), deconvolution.Options(tv=0.002)):
            problem, _ = deconvolution.describe(
                image, psf, deconvolution.placed(image, psf, options), options
            )
            yield "ffts", problem.key, problem, ("auto",)
    for name, problem in tables.read(ROOT / "benchmarks" / "shapes.csv"):
        yield "layers", name, problem, ("auto",)
        for word in ("grad-input", "grad-weights"):
            yield "gradients", f"{name}, {word}", keys.parse(f"{problem.key}/{word}"), ("auto",)
        if len(problem.axes) == 1:
            yield "ffts", name, problem, ("fft",)
    for key in OTHERS:
        yield "gradients" if "grad" in key else "layers", key, keys.parse(key), ("auto",)
    for case in filters.CASES:
        yield "filters", (problem := filter_of(*case)).key, problem, ("auto",)
    for problem in transposes.CASES:
        yield "transposes", problem.key, problem, ("auto", "inplace")


def programs(device, kinds, general):
    """The text of each program that is chosen, with the first problem and launch that need it."""
    found = {}
    for kind, name, problem, algos in problems():
        for algo in algos if kind in kinds else ():
            try:
                ranking = selector.rank_by((), problem, device)
                chosen = selector.choose(ranking, selector.constraint(algo, kind=type(problem)))
            except InputError:  # it is too large for this device
                continue
            for launch in {id(each): each for each in chosen.plan.launches}.values():
                text = assemble(launch, chosen.plan.specialised and not general).text
                found.setdefault(text, (f"{name}, {chosen.title}", launch))
    return found


def build(command, text):
    """Whether it built, and what the compiler said."""
    path = SAID / hashlib.sha256(f"{command}\n{text}".encode()).hexdigest()
    if path.exists():
        return True, path.read_text()
    with TemporaryDirectory() as folder:
        Path(folder, "k.cl").write_text(text)
        done = subprocess.run(f"({command}) 2>&1", shell=True, cwd=folder, stdout=subprocess.PIPE, text=True)
    if not done.returncode:
        path.write_text(done.stdout)
    return not done.returncode, done.stdout


def most(pattern, said):
    return max(map(int, re.findall(pattern, said)), default=0) if pattern else 0


def finding(target, built, said):
    """What there is to say of a program, and whether that is a fault."""
    if not built:
        return "fails: " + next((line for line in said.splitlines() if "error" in line.lower()), said), True
    if (local_bytes := most(target.local_bytes, said)) > local_bytes_of(target.device):
        return f"takes {local_bytes} bytes of local memory", True
    spilled = most(target.spilled, said)
    return f"spills {spilled}" if spilled else None, spilled > target.tolerated


def count_faults(name, arguments):
    target, faults, all_said = TARGETS[name], 0, ""
    chosen = programs(target.device, arguments.kinds, arguments.general)
    with ThreadPoolExecutor(arguments.jobs) as threads:
        outcomes = threads.map(partial(build, target.command), chosen)
        for (title, launch), (built, said) in zip(chosen.values(), outcomes, strict=True):
            words, is_fault = finding(target, built, said)
            faults, all_said = faults + is_fault, all_said + said
            if words:
                print(f"{name}: {title}: {launch.file}, of {launch.work.registers} registers, {words}")
    registers, local_bytes = most(target.registers, all_said), most(target.local_bytes, all_said)
    largest = f" The largest take {registers} registers and {local_bytes} bytes of local memory."
    print(f"{name}: {faults} of {len(chosen)} programs have a fault.{largest * bool(registers)}", flush=True)
    return faults


def main():
    kinds = ["ffts", "layers", "gradients", "filters", "transposes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--general", action="store_true", help="the form that takes its extents as arguments")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    SAID.mkdir(parents=True, exist_ok=True)
    sys.exit(sum(count_faults(name, arguments) for name in arguments.targets) > 0)


if __name__ == "__main__":
    main()
