"""Convgemm by warpgroups that copy the input once for several taps: the host's side of patches.cl."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import gcd, prod

from clconv.device import Device
from clconv.errors import shape_text
from clconv.integers import ceil_div, round_up
from clconv.ops.convgemm.mma import multiply
from clconv.ops.convgemm.operands import Operands, packed, stepped_terms
from clconv.ops.gemm import Access, Binding, Product, wgmma
from clconv.ops.gemm.mma.arithmetic import CHUNK_BYTES, STEP_BYTES, Arithmetic
from clconv.ops.gemm.mma.tilings import effort
from clconv.ops.gemm.wgmma.tilings import NARROW, SMALLEST_TURNED, WIDE, Tiling
from clconv.ops.tensors import tensors_of
from clconv.plan import Launch, Plan, Solver, Unsupported
from clconv.problem import Conv

MOST_TAPS = 9  # of a patch, which the kernel unrolls
MASK_BITS = 32  # see windows.cl
LIKELY_TILINGS = 4


@dataclass(frozen=True)
class Patching:
    """A tiling, and the last axes along which taps share a patch."""

    tiling: Tiling
    axes: int

    def __str__(self) -> str:
        return f"{self.tiling}, patches of {'rows' if self.axes == 1 else 'planes'}"


@dataclass(frozen=True)
class PatchCore(wgmma.Core):
    """So many `taps` share a patch, and the last one's pixels lie `reach` beyond the first one's."""

    taps: int = 1
    reach: int = 0

    def general_tiling(self, arithmetic: Arithmetic, staged: bool = True) -> Tiling:
        return SMALLEST_TURNED

    def general(self) -> wgmma.Core:
        return PatchCore()

    def pixels(self, product: Product, tiling: Tiling) -> int:
        """With room to align its start, and for the zeros."""
        vector = 1 if product.b.across_columns else product.b.vector
        return round_up(tiling.cols + self.reach + 2 * vector - 1 - 8, 32) + 8

    def patches(self, tiling: Tiling) -> int:
        """Enough that the loader, which is at most its stages ahead, overwrites none that is in use."""
        return ceil_div(tiling.stages - 1, self.taps) + 1

    def stage_bytes(self, product: Product, tiling: Tiling, arithmetic: Arithmetic) -> int:
        return tiling.rows * STEP_BYTES * arithmetic.planes

    def operand_bytes(self, product: Product, tiling: Tiling, arithmetic: Arithmetic) -> int:
        patches = self.patches(tiling) * self.pixels(product, tiling) * STEP_BYTES
        return super().operand_bytes(product, tiling, arithmetic) + patches

    def step_counts(self, product: Product, tiling: Tiling, arithmetic: Arithmetic) -> tuple[float, float]:
        loads = 3 if product.b.across_columns else 4 if arithmetic.item_bytes == 4 else 12
        return self.pixels(product, tiling) / self.taps, loads * tiling.warp_cols / 4

    def launch(
        self, product: Product, binding: Binding, tiling: Tiling, device: Device, arithmetic: Arithmetic
    ) -> Launch:
        launch, pixels = (
            super().launch(product, binding, tiling, device, arithmetic),
            self.pixels(product, tiling),
        )
        defines = {
            "B_IN_PATCHES": 1,
            "SHARED_TAPS": self.taps,
            "PIXELS": pixels,
            "PATCHES": self.patches(replace(tiling, stages=int(launch.defines["STAGES"]))),
            "PATCH_CHUNKS": pixels * STEP_BYTES // CHUNK_BYTES,
        }
        return replace(launch, defines={**launch.defines, **defines})


class PatchConvgemm(Solver[Conv, Patching]):
    """It reads the input as it lies, with the channels first or last, and far less often."""

    name = "convgemm-patches"
    algo = "convgemm"
    shortlist = 2 * LIKELY_TILINGS

    def configs(self, problem: Conv, device: Device) -> Iterator[Patching]:
        if refusal(problem, device):
            yield Patching(SMALLEST_TURNED, 1)
            return
        taps = {axes: prod(axis.taps for axis in problem.volume[-axes:]) for axes in (2, 1)}
        choices = {count: axes for axes, count in taps.items() if 1 < count <= MOST_TAPS}
        for tiling in tilings_for(problem, device)[:LIKELY_TILINGS]:
            yield from (Patching(tiling, axes) for axes in choices.values())

    def plan(self, problem: Conv, device: Device, config: Patching) -> Plan | Unsupported:
        if refused := refusal(problem, device):
            return refused
        _, height, width = problem.volume
        taps = prod(axis.taps for axis in problem.volume[-config.axes :])
        core = PatchCore(taps, width.span - 1 + (config.axes - 1) * (height.span - 1) * width.size)
        order = {"CHANNELS_LAST": 1, "PATCH_TAPS": taps}
        launches = multiply(problem, device, core, operands_of(problem), config.tiling, "patches", order)
        return (
            launches
            if isinstance(launches, Unsupported)
            else core.plan(device, launches, problem.channels_last)
        )


def refusal(problem: Conv, device: Device) -> Unsupported | None:
    if refused := wgmma.CORE.refusal(device, problem.precision):
        return refused
    _, height, width = problem.volume
    chunk = CHUNK_BYTES // problem.item_bytes
    if any(axis.stride > 1 or axis.outputs != axis.size for axis in problem.axes):
        return Unsupported("needs a stride of 1, and an output of the input's extents")
    shared = width.taps if width.taps > 1 else height.taps
    if not 1 < shared <= MOST_TAPS or sum(axis.taps for axis in problem.volume) > MASK_BITS:
        kernel = shape_text(axis.taps for axis in problem.axes)
        return Unsupported(f"takes small kernels of 2 to {MOST_TAPS} taps in a row; this one is {kernel}")
    if problem.group_channels % chunk:
        return Unsupported(
            f"needs a multiple of {chunk} channels in a group; there are {problem.group_channels}"
        )
    return None


def tilings_for(problem: Conv, device: Device) -> Sequence[Tiling]:
    rows, cols = problem.group_filters, problem.batch * problem.plane
    steps = problem.terms * problem.item_bytes // STEP_BYTES
    return sorted(
        NARROW if problem.precision == "fp32" else (*WIDE, *NARROW),
        key=lambda each: effort(each, problem.groups * each.count(rows, cols), steps, device),
    )


def operands_of(problem: Conv) -> Operands:
    """An input whose channels come first stays as it lies, if copies of 4 bytes can take its pixels."""
    tensors, operands = tensors_of(problem), packed(problem)
    operands = replace(operands, extents=operands.extents | {"TERMS": stepped_terms(problem)})
    vector, least = gcd(CHUNK_BYTES // problem.item_bytes, problem.plane), 4 // problem.item_bytes
    if not problem.layout.endswith(problem.space) or vector < least:
        return operands
    return replace(
        operands,
        input=tensors.input,
        b=Access(vector, cost=3, general_vector=least, straddles=True),
        extents=operands.extents | tensors.pitch_extents("IN"),
        packing=(),
    )
