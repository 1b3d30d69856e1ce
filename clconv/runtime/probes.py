"""Find out by trying what a driver's own account does not tell."""

from dataclasses import replace
from math import log2
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.device import MatrixInstruction
from clconv.errors import DriverError, Error
from clconv.ops.gemm import mma, wgmma
from clconv.ops.gemm.mma.arithmetic import CHUNK_BYTES, SLICE_TERMS
from clconv.ops.gemm.mma.tilings import WARP
from clconv.ops.gemm.wgmma.tilings import WARPGROUP
from clconv.plan import Buffer, Launch, Plan, Work
from clconv.runtime.context import Context
from clconv.runtime.executor import Executor

PROBE_ITEMS = 8
TYPES: dict[str, int | str] = {"REAL": "float", "INDEX": "int"}
NO_WORK = Work(0, 0, 0, 0, 0)

TURNS, TRIES = 16, 3
SHAPES = {"mma": (16, 8), "wgmma": (64, 128)}
SUMS_IN_A_TURN = {"mma": 16 * 4, "wgmma": 16 * 64}  # that a work-item of the probe adds to


def check_usable(context: Context) -> None:
    sums = Buffer("sums", 4 * PROBE_ITEMS, "result")
    launch = Launch("probe.cl", "probe", "probe", TYPES, {}, (sums,), PROBE_ITEMS, 1, NO_WORK)
    if answer(context, launch).tolist() != [3 * i + 1 for i in range(PROBE_ITEMS)]:
        raise Error("The device gave wrong answers to a test kernel. Update its driver.")


def add_features(context: Context) -> Context:
    """Tell the context's device of the matrix instructions that work on it."""
    for core in (mma.CORE, wgmma.CORE) if mma.is_native(context.device) else ():
        if not (found := matrix_instructions(context, core.name, core.local_bytes)):
            break
        device = context.device
        context.device = replace(
            device,
            features=(*device.features, core.name),
            matrix_instructions=(*device.matrix_instructions, *found),
        )
    if wgmma.CORE.name in context.device.features and copies_boxes(context):
        context.device = replace(context.device, features=(*context.device.features, wgmma.TENSOR_MAPS))
    return context


def copies_boxes(context: Context) -> bool:
    """Whether a kernel can make a tensor map, and a copy through that strides, pads and rounds."""
    whole = np.arange(1, 1 + 2 * 3 * WARP, dtype=np.float32).reshape(2, 3, WARP)
    planes = np.nextafter(whole, np.float32(0))
    arguments = (
        Buffer("planes", planes.nbytes, "operand"),
        Buffer("map", wgmma.MAP_BYTES),
        Buffer("sums", 4 * 4 * WARP, "result"),
    )
    defines = {**TYPES, **mma.primitives(context.device), "WIDTH": 32}
    launch = Launch("gemm/wgmma/map_probe.cl", "probe", "probe", defines, {}, arguments, 1, WARP, NO_WORK)
    try:
        lines = answer(context, launch, planes=planes).reshape(2, 2, WARP)
    except DriverError:
        return False
    return not lines[:, 0].any() and np.array_equal(lines[:, 1], whole[:, 1])


def matrix_instructions(
    context: Context, name: str, local_bytes: int, turns: int = TURNS
) -> list[MatrixInstruction]:
    """One for each type, or none if the probe does not build or gives a wrong answer."""
    rows, cols = SHAPES[name]
    # These bits are 2 in float16 and in bfloat16 alike, and 2 + 2^-8 in TF32.
    twos = np.full(32 * WARPGROUP, 0x4000_4000, np.uint32)
    arguments = Buffer("words", twos.nbytes, "operand"), Buffer("sums", 4 * (3 + WARPGROUP), "result")
    defines = {**TYPES, **mma.primitives(context.device), "LOCAL_CHUNKS": local_bytes // CHUNK_BYTES}
    defines |= {"WIDTH": cols, "TURNS": turns, "TRIES": TRIES}
    launch = Launch(f"gemm/{name}/probe.cl", "probe", "probe", defines, {}, arguments, 1, WARPGROUP, NO_WORK)
    try:
        clocks, totals = np.split(answer(context, launch, words=twos), [3])
    except DriverError:
        return []
    sums = turns * SUMS_IN_A_TURN[name]
    if not np.allclose(totals, TRIES * sums * (2 * 16 * 2**2 + 8 * (2 + 2**-8) ** 2), rtol=1e-4, atol=0):
        return []
    # Tensor cores work at a power of two, of which a short loop reaches a little less.
    return [
        MatrixInstruction(
            name, type, f"m{rows}n{cols}k{terms}", 2 ** round(log2(WARPGROUP * sums * terms / (each or 1)))
        )
        for (type, terms), each in zip(SLICE_TERMS.items(), clocks, strict=True)
    ]


def answer(context: Context, launch: Launch, **operands: NDArray[Any]) -> NDArray[np.float32]:
    executor = Executor(context, Plan((launch,)))
    for name, array in operands.items():
        executor.upload(name, array)
    executor.run()
    sums = np.empty(executor.plan.buffers[-1].nbytes // 4, np.float32)
    executor.download("sums", sums)
    return sums
